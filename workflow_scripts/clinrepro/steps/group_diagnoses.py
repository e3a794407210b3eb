"""Turn one piece of a source's diagnoses into (patient, day, condition), and count what is left out.

Each batch is written in order of patient, so that a shard's job reads only its own stretch of it.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clinrepro.errors import UserError
from clinrepro.groups.code_map import CodeMap
from clinrepro.jobs import Job, Json, write_json
from clinrepro.text.documents import Integers, offsets_of, spans
from clinrepro.visits.days import days_of
from clinrepro.visits.register import Register

SCHEMA = pa.schema(dict.fromkeys(("patient", "day", "condition"), pa.int32()))
MAX_CONDITIONS = 50_000


class Grouper:
    """Looks each distinct code up once."""

    def __init__(self, code_map: CodeMap) -> None:
        self._map = code_map
        self.conditions: dict[str, int] = {}  # numbered as they are met
        self._numbers: dict[str, int] = {}  # of codes
        self._groups: list[list[int]] = []  # by code
        self._events = np.zeros(0, np.int64)  # by code

    def _learn(self, code: str) -> int:
        names = self._map.groups_of(code)
        self._groups.append([self.conditions.setdefault(name, len(self.conditions)) for name in names])
        if len(self.conditions) > MAX_CONDITIONS:
            raise UserError(f"there are more than {MAX_CONDITIONS:,} conditions. Give the source `groups`.")
        return self._numbers.setdefault(code, len(self._numbers))

    def __call__(self, codes: pa.DictionaryArray) -> tuple[Integers, Integers, Integers]:
        """The rows that map, how many conditions each has, and those conditions end to end."""
        known = self._numbers
        numbers = [
            known[code] if code in known else self._learn(code) for code in codes.dictionary.to_pylist()
        ]
        indices = codes.indices.to_numpy()
        self._events = np.pad(self._events, (0, len(known) - len(self._events)))
        np.add.at(self._events, numbers, np.bincount(indices, minlength=len(numbers)))
        groups = [self._groups[number] for number in numbers]
        sizes = np.fromiter(map(len, groups), np.int64, len(groups))
        flat = np.array([condition for group in groups for condition in group], np.int32)
        rows = np.flatnonzero((sizes > 0)[indices])
        indices = indices[rows]
        return rows, sizes[indices], flat[spans(offsets_of(sizes)[indices], sizes[indices])]

    def coverage(self) -> Json:
        events, mapped = Counter[str](), Counter[str]()
        for code, groups, count in zip(self._numbers, self._groups, self._events.tolist(), strict=True):
            events[code.partition("//")[0]] += count
            mapped[code.partition("//")[0]] += count * bool(groups)
        return {"events": dict(events), "mapped": dict(mapped)}


def _batches(file: pq.ParquetFile) -> Iterator[pa.Table]:
    for index in range(file.num_row_groups):
        table = file.read_row_group(index, ["subject_id", "time", "code"], use_threads=False)
        yield from (pa.table(batch) for batch in table.to_batches() if len(batch))


def group_diagnoses(job: Job) -> Json:
    register = Register.load(job.need("patients").output("register"))
    group, left_out = Grouper(CodeMap.load(job.need("groups").output("groups"))), Counter[str]()
    file = pq.ParquetFile(job.need("diagnoses").output("table"), pre_buffer=False)
    with pa.ipc.new_file(job.output("events"), SCHEMA) as writer:
        for batch in _batches(file):
            rows, sizes, conditions = group(batch["code"].chunk(0))
            subjects = batch["subject_id"].chunk(0)
            patient = register.rows_of(subjects.dictionary)[subjects.indices.to_numpy()[rows]]
            day = days_of(batch["time"].take(rows))
            is_kept = np.ones(len(rows), bool)
            for reason, is_unwanted in {
                "of patients who are not listed": patient < 0,
                "of patients who are left out": ~register.is_eligible[patient],
                "dated before birth": day < register.born[patient],
                "dated after follow-up": day > register.observed_until[patient],
            }.items():
                left_out[reason] += int((is_kept & is_unwanted).sum())
                is_kept &= ~is_unwanted
            columns = np.repeat(patient, sizes), np.repeat(day, sizes), conditions
            kept = np.flatnonzero(np.repeat(is_kept, sizes))
            order = kept[np.argsort(columns[0][kept], kind="stable")]
            writer.write_batch(pa.record_batch([column[order] for column in columns], schema=SCHEMA))
    write_json(job.output("conditions"), list(group.conditions))
    return group.coverage() | {"left_out": dict(left_out)}

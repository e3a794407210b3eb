"""Gather one shard of patients from every piece, and put their conditions in order as visits."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from safetensors.numpy import save_file

from clinrepro.jobs import Job, Json, read_json, write_json
from clinrepro.text.documents import Integers
from clinrepro.visits.days import whole_months
from clinrepro.visits.histories import Histories
from clinrepro.visits.register import Register

FIRST_DAY, DAYS = -(2**20), 2**22  # spans the years 1 to 9999


def _stretches(piece: Job, first: int, end: int) -> Iterator[list[Integers]]:
    with pa.memory_map(str(piece.output("events"))) as mapped:
        file = pa.ipc.open_file(mapped)
        for index in range(file.num_record_batches):
            columns = [column.to_numpy() for column in file.get_batch(index).columns]
            own = slice(*np.searchsorted(columns[0], np.array([first, end], np.int32)))
            yield [column[own] for column in columns]


def _starts(values: Integers) -> Integers:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.append(len(values) > 0, values[1:] != values[:-1]))


def sequence_visits(job: Job) -> Json:
    born = Register.load(job.need("patients").output("register")).born
    shard, shards = int(job.names["shard"]), job.settings["shards"]
    first, end = len(born) * shard // shards, len(born) * (shard + 1) // shards
    pieces = [job.need(role) for role in job.needs if role != "patients"]
    met = [read_json(piece.output("conditions")) for piece in pieces]
    number = {name: index for index, name in enumerate(sorted(set[str]().union(*met)))}

    # One integer an event, so that one sort orders patients, dates and conditions.
    shape, parts = (max(end - first, 1), DAYS, max(len(number), 1)), [np.zeros(0, np.int64)]
    for piece, names in zip(pieces, met, strict=True):
        numbers = np.array([number[name] for name in names], np.int64)
        for patient, day, condition in _stretches(piece, first, end):
            parts.append(np.ravel_multi_index((patient - first, day - FIRST_DAY, numbers[condition]), shape))
    keys = np.concatenate(parts)
    del parts
    keys.sort()
    visit_keys, conditions = np.divmod(keys[_starts(keys)], shape[2])
    starts = _starts(visit_keys)
    patient, day = np.divmod(visit_keys[starts], DAYS)
    day += FIRST_DAY

    histories = Histories(
        np.bincount(patient, minlength=end - first),
        np.diff(starts, append=len(conditions)),
        day,
        whole_months(born[first + patient], day),
        conditions,
    )
    save_file(histories.arrays("all"), job.output("histories"))
    write_json(job.output("conditions"), list(number))
    return {"patients": end - first, "visits": len(starts)}

"""Dates each diagnosis on the last day of its visit, in flat memory, whatever the order of the rows."""

import itertools
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clinrepro.planning.modules import declared
from clinrepro.reading.contract import SCHEMAS, Counts, table_of
from clinrepro.reading.distinct import encoded, mapped

SHARD_BYTES, MAX_SHARDS = 2**25, 500  # each shard is an open file
_SPILLED = pa.schema(
    (field.name, getattr(field.type, "value_type", field.type)) for field in SCHEMAS["diagnoses"]
)


def _redated(events: pa.Table, counts: Counts) -> pa.Table:
    subject, visit = (encoded(events[name]).indices.to_numpy() for name in ("subject_id", "visit_id"))
    stay = encoded(pa.array(subject.astype(np.int64) << 32 | visit)).indices.to_numpy()
    time = events["time"].to_numpy()
    last = np.full(stay.max() + 1, time.min())
    np.maximum.at(last.view(np.int64), stay, time.view(np.int64))
    moved = last[stay] - time
    counts["diagnoses_moved_to_their_visits_end"] += int(np.count_nonzero(moved))
    counts["diagnoses_moved_over_a_year"] += int(np.count_nonzero(moved > np.timedelta64(365, "D")))
    columns = dict(zip(events.column_names, events.columns, strict=True))
    return table_of("diagnoses", **columns | {"time": pa.array(last[stay])})


def _by_patient(batches: Iterable[pa.Table], shards: int) -> Iterator[pa.Table]:
    """The same rows, with all of a patient's in one table."""
    if shards == 1:
        yield pa.concat_tables([_SPILLED.empty_table(), *(batch.cast(_SPILLED) for batch in batches)])
        return
    private = Path(declared("clinrepro.planning.layout", "PRIVATE"))
    private.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        # These have no name, so a killed job leaves no record behind.
        files = [stack.enter_context(tempfile.TemporaryFile(dir=private)) for _ in range(shards)]
        writers = [stack.enter_context(pa.ipc.new_stream(file, _SPILLED)) for file in files]
        for batch in filter(len, batches):
            subjects = batch["subject_id"]
            shard = mapped(subjects, lambda text: zlib.crc32(text.encode()) % shards, pa.int16()).to_numpy()
            ordered = batch.take(np.argsort(shard, kind="stable")).cast(_SPILLED)
            sizes = np.bincount(shard, minlength=shards)
            for index in np.flatnonzero(sizes):
                writers[index].write_table(ordered.slice(sizes[:index].sum(), sizes[index]))
        for file in files:
            file.seek(0)
            if file.read(1):  # a stream is empty until its first batch
                file.seek(0)
                yield pa.ipc.open_stream(file).read_all()


def at_visit_ends(batches: Iterable[pa.Table], size: int, counts: Counts) -> Iterator[pa.Table]:
    """`size` is the bytes that the events take as text. A diagnosis with no visit keeps its date."""
    batches = iter(batches)
    for first in batches:
        if first["visit_id"].null_count < len(first):
            break
        yield first
    else:
        return
    shards = min(size // SHARD_BYTES + 1, MAX_SHARDS)
    for events in _by_patient(itertools.chain([first], batches), shards):
        has_visit = events["visit_id"].is_valid()
        if len(alone := events.filter(pc.invert(has_visit))):
            yield alone.cast(SCHEMAS["diagnoses"])
        if len(alone) < len(events):
            yield _redated(events.filter(has_visit), counts)

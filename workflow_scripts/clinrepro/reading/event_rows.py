"""Makes a batch of events, leaving out and counting the rows that cannot be one."""

import pyarrow as pa
import pyarrow.compute as pc

from clinrepro.reading.contract import REPEATED, Counts, table_of


def events_of(kind: str, counts: Counts, written: pa.Array, **columns: pa.Array) -> pa.Table:
    """`written` is the code as the source has it, and `code` is null where that could not be spelled."""
    needed = {
        "without_code": written,
        "with_odd_code": columns["code"],
        "without_patient": columns["subject_id"],
        "without_date": columns["time"],
    }
    is_kept, rows = pa.repeat(True, len(written)), len(written)
    counts[f"{kind}_rows"] += rows
    for reason, column in needed.items():
        is_kept = pc.and_(is_kept, column.is_valid())
        counts[f"{kind}_rows_{reason}"] += rows - is_kept.true_count
        rows = is_kept.true_count
    counts[f"{kind}_events"] += rows
    if rows < len(written):
        columns = {name: column.filter(is_kept) for name, column in columns.items()}
    kinds = pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, REPEATED.index_type), rows), [kind])
    return table_of("diagnoses", kind=kinds, **columns)

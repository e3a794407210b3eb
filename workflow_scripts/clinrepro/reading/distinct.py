"""Work on a column's distinct values, which are few beside its rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clinrepro.reading.contract import TEXT


def encoded(column: pa.Array | pa.ChunkedArray) -> pa.DictionaryArray:
    return pc.dictionary_encode(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)


def mapped(column: pa.Array, function: Callable[[Any], Any], kind: pa.DataType = TEXT) -> pa.Array:
    """Call the function once for each distinct value. Null stays null."""
    values = encoded(column)
    results = [None if value is None else function(value) for value in values.dictionary.to_pylist()]
    return pa.array(results, kind).take(values.indices)


class Tally:
    """Counts values over many batches, in memory that follows the number of distinct ones."""

    def __init__(self) -> None:
        self._merged = pa.schema({"value": TEXT, "rows": pa.int64()}).empty_table()
        self._pending: list[pa.Table] = []

    def add(self, column: pa.Array) -> None:
        values, rows = pc.value_counts(column.drop_null()).flatten()
        self._pending.append(pa.table({"value": values.cast(TEXT), "rows": rows}))
        if sum(map(len, self._pending)) > len(self._merged):
            self.table()

    def table(self) -> pa.Table:
        """Each `value` and its `rows`."""
        # Not `group_by`, whose imports take longer than a small source's counting.
        every = pa.concat_tables([self._merged, *self._pending])
        values = encoded(every["value"])
        rows = np.bincount(values.indices.to_numpy(), every["rows"].to_numpy()).astype(np.int64)
        self._merged = pa.table({"value": values.dictionary, "rows": rows})
        self._pending = []
        return self._merged

    def repeated(self) -> int:
        """How many values occur twice or more."""
        return int(pc.sum(pc.greater(self.table()["rows"], 1), min_count=0).as_py())

    def counts(self) -> dict[str, int]:
        return dict(zip(*self.table().to_pydict().values(), strict=True))

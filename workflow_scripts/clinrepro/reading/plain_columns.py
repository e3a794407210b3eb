"""Reads a large table that people made, a batch of columns at a time, knowing each row's line.

Arrow parses a block of text whose every line is one whole row. Any other block goes to the strict parser of
`plain_table`, since Arrow would let a stray quote swallow the rows after it.
"""

import io
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json

from clinrepro.errors import UserError
from clinrepro.reading import plain_table
from clinrepro.reading.contract import TEXT
from clinrepro.reading.distinct import encoded
from clinrepro.reading.plain_table import Header, Row, column_name

BLOCK_CHARACTERS = 2**23
BATCH_ROWS = 2**18
# How databases, R, pandas, SAS and spreadsheets write an empty cell, in upper case.
MISSING = ("", "NA", "N/A", "#N/A", "<NA>", "NAN", "NAT", "NULL", "NONE", "\\N", ".", "-")
_SPACE = " \t\r\n\u00a0\u202f\u200b\ufeff"

Columns = dict[str, pa.Array]


class BadValue(Exception):
    """Raised by a conversion, with the value at fault and what the column must be told."""


@dataclass(frozen=True)
class Cells:
    """A batch of rows. A column that the table lacks is all null."""

    path: Path
    numbers: pa.Array  # of lines, or of Parquet's rows
    columns: Columns  # dictionaries of text: trimmed, and null where empty
    numeric: frozenset[str] = frozenset()  # the columns that were stored as numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def where(self, mask: pa.Array) -> "Cells":
        if mask.true_count == len(self):
            return self
        columns = {name: column.filter(mask) for name, column in self.columns.items()}
        return replace(self, numbers=self.numbers.filter(mask), columns=columns)

    def place(self, mask: pa.Array) -> str:
        """Of the first row that is marked."""
        return f"{self.path}, {plain_table.unit_of(self.path)} {self.numbers.filter(mask)[0].as_py()}"

    def convert(
        self, name: str, function: Callable[[pa.Array], pa.Array] = lambda values: values
    ) -> pa.Array:
        """Apply a function to the column's distinct values."""
        column = self.columns[name]
        used = encoded(column.indices)  # a filter leaves values that no row has in the dictionary
        try:
            return function(column.dictionary.take(used.dictionary)).take(used.indices)
        except BadValue as error:
            value, complaint = error.args
            place = self.place(pc.equal(column.cast(TEXT), value))
            raise UserError(f"{place}: column '{name}' {complaint}") from None


def _cleaned(column: pa.Array) -> pa.DictionaryArray:
    values = encoded(column)
    distinct = values.dictionary
    if pa.types.is_timestamp(distinct.type):
        distinct = distinct.cast(pa.date32())
    text = pc.utf8_trim(distinct.cast(TEXT), _SPACE)
    is_missing = pc.is_in(pc.ascii_upper(text), pa.array(MISSING))
    indices = values.indices
    if is_missing.true_count:
        indices = pc.if_else(is_missing.take(indices), pa.scalar(None, indices.type), indices)
    return pa.DictionaryArray.from_arrays(indices, text, safe=False)


def _cells(path: Path, numbers: pa.Array, found: Columns, names: Sequence[str]) -> Cells:
    columns = {}
    for name in names:
        try:
            columns[name] = _cleaned(found[name] if name in found else pa.nulls(len(numbers), TEXT))
        except pa.ArrowException:
            raise UserError(f"{path}: column '{name}' must hold one plain value a row.") from None
    is_filled = pa.repeat(False, len(numbers))
    for column in columns.values():
        is_filled = pc.or_(is_filled, column.is_valid())
    return Cells(path, numbers, columns).where(is_filled)


def _parquet(path: Path, required: Sequence[str], names: Sequence[str]) -> Iterator[Cells]:
    with plain_table.open_parquet(path) as file:
        fields = {column_name(field.name): field for field in file.schema_arrow}
        if not fields.keys() >= set(required):
            raise plain_table.missing_columns(path, list(fields), required)
        stored = {name: fields[name].name for name in names if name in fields}
        tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
        numeric = frozenset(name for name in stored if any(test(fields[name].type) for test in tests))
        above = 0
        for batch in file.iter_batches(BATCH_ROWS, columns=list(stored.values()), use_threads=False):
            numbers = pa.arange(above + 1, above + len(batch) + 1)
            found = {name: batch[own] for name, own in stored.items()}
            yield replace(_cells(path, numbers, found, names), numeric=numeric)
            above += len(batch)


def _is_tidy(block: bytes, separator: str) -> bool:
    """Whether each quoted value is closed on its line, with nothing between its quotes and the separators."""
    if b'"' not in block and b"\r" not in block:
        return True
    value = rf'"([^"\r\n]|"")*"| *([^ "{separator}\r\n][^{separator}\r\n]*)?'
    return bool(pc.match_substring_regex(pa.scalar(block), rf"^(({value})([{separator}]|\r?\n))*$").as_py())


def _parse_delimited(block: bytes, header: Header, names: Sequence[str]) -> pa.Table | None:
    if not _is_tidy(block, header.separator):
        return None
    wanted = [name for name in names if name in header.names]
    return pyarrow.csv.read_csv(
        pa.py_buffer(block),
        pyarrow.csv.ReadOptions(column_names=header.names, block_size=len(block) + 1, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=header.separator),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(wanted, TEXT), include_columns=wanted),
    )


def _parse_json(block: bytes) -> pa.Table | None:
    """With the first line's types. Left to itself, Arrow would move times to UTC and round long ids."""
    first = json.loads(block[: block.find(b"\n")])
    if not isinstance(first, dict):
        return None
    types = {name: pa.int64() if isinstance(value, int) else TEXT for name, value in first.items()}
    table = pyarrow.json.read_json(
        pa.py_buffer(block),
        pyarrow.json.ReadOptions(block_size=len(block) + 1, use_threads=False),
        pyarrow.json.ParseOptions(explicit_schema=pa.schema(types), unexpected_field_behavior="error"),
    )
    return table.rename_columns(list(map(column_name, table.column_names)))


def _gathered(path: Path, rows: Iterable[Row], names: Sequence[str]) -> tuple[pa.Array, Columns]:
    numbers, columns, seen = list[int](), {name: list[Any]() for name in names}, set[str]()
    for number, row in rows:
        numbers.append(number)
        seen.update(row)
        for name, values in columns.items():
            if not isinstance(value := row.get(name), str | None):
                raise UserError(f"{path}, line {number}: column '{name}' must hold one plain value.")
            values.append(value)
    try:
        return pa.array(numbers, pa.int64()), {
            name: pa.array(columns[name], TEXT) for name in seen & {*names}
        }
    except UnicodeError:
        raise UserError(
            f"{path} holds an escape that is no character, after line {numbers[0] - 1}."
        ) from None


class _Blocks:
    """Parses the text below a header. JSON Lines has none."""

    def __init__(self, path: Path, file: IO[str], header: Header | None, names: Sequence[str]) -> None:
        self._path, self._file, self._header, self._names = path, file, header, names
        self._above = header.line if header else 0

    def _quickly(self, text: str) -> tuple[pa.Array, Columns] | None:
        block = text.encode() if text.endswith("\n") else f"{text}\n".encode()
        try:
            table = _parse_delimited(block, self._header, self._names) if self._header else _parse_json(block)
        except (ValueError, RecursionError):
            return None
        if table is None or len(table) != block.count(b"\n"):
            return None
        first, self._above = self._above + 1, self._above + len(table)
        return pa.arange(first, self._above + 1), dict(zip(table.column_names, table.columns, strict=True))

    def _strictly(self, text: str) -> Iterator[Row]:
        """Reads past the block's end to finish a row."""
        lines, above = io.StringIO(text, newline="").readlines(), self._above

        def counted() -> Iterator[str]:
            for line in itertools.chain(lines, self._file):
                self._above += 1
                yield line

        path, header = self._path, self._header
        for row in (
            plain_table.delimited_rows(path, counted(), header, above)
            if header
            else plain_table.json_rows(path, counted(), above)
        ):
            yield row
            if self._above >= above + len(lines):
                return

    def __iter__(self) -> Iterator[tuple[pa.Array, Columns]]:
        while text := self._file.read(BLOCK_CHARACTERS) + self._file.readline():
            yield self._quickly(text) or _gathered(self._path, self._strictly(text), self._names)


def read_cells(
    path: Path, required: Sequence[str], optional: Sequence[str], encoding: str
) -> Iterator[Cells]:
    """Yield the rows that have a value in any of those columns."""
    names, layout = [*required, *optional], plain_table.layout_of(path)
    if layout == "parquet":
        yield from _parquet(path, required, names)
        return
    with plain_table.open_text(path, encoding) as file:
        header = plain_table.find_header(path, file, required) if layout == "delimited" else None
        for index, (numbers, found) in enumerate(_Blocks(path, file, header, names)):
            # JSON's writers may leave a null out, so a key is missing only if the whole first block lacks it.
            if index == 0 and len(numbers) and not found.keys() >= set(required):
                raise plain_table.missing_columns(path, list(found), required)
            yield _cells(path, numbers, found, names)

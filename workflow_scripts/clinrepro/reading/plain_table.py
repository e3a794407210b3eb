"""Reads tables that people made: CSV with any common separator, Parquet or JSON Lines. Text may be gzipped.

Values stay as written, so an id or a code is never turned into a number.
"""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Annotated, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import AfterValidator

from clinrepro.errors import UserError
from clinrepro.reading.release_csv import opened

SEPARATORS = ",\t;|"
TITLE_LINES = 50  # the header must lie within this many lines
MAX_FIELD_CHARACTERS = 2_000_000

Row = tuple[int, dict[str, Any]]  # its number, and its values by column


def _check_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except LookupError:
        raise ValueError("not the name of a text encoding, such as utf-8, cp1252 or utf-16.") from None
    return encoding


Encoding = Annotated[str, AfterValidator(_check_encoding)]


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


@lru_cache(maxsize=1024)
def column_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def missing_columns(path: Path, names: Sequence[str], required: Sequence[str]) -> UserError:
    absent = ", ".join(f"'{name}'" for name in required if name not in names)
    return UserError(f"{path} has no column {absent}. It needs the columns {', '.join(required)}.")


def layout_of(path: Path) -> str:
    """parquet, json or delimited."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        raise UserError(f"{path} is a workbook. Save its sheet as 'CSV UTF-8' and name that file.")
    if suffix in (".zip", ".bz2", ".xz", ".zst"):
        raise UserError(f"{path} is compressed. Unpack it, or save the table as Parquet.")
    if suffix in (".parquet", ".pq"):
        return "parquet"
    return "json" if suffix in (".jsonl", ".ndjson", ".json") else "delimited"


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    try:
        with opened(path) as file:
            yield io.TextIOWrapper(file, encoding, newline="")
    except UnicodeError:
        raise UserError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as 'CSV UTF-8', or set the "
            "source's `encoding`, such as cp1252 (Windows) or utf-16 (Excel's 'Unicode Text')."
        ) from None


@contextmanager
def open_parquet(path: Path, **settings: Any) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20, **settings) as file:
            yield file
    except pa.ArrowInvalid:
        raise UserError(f"{path} is cut off or is not a Parquet file.") from None


def find_header(path: Path, file: IO[str], required: Sequence[str]) -> Header:
    """The first line that names all the required columns."""
    nearest: list[str] = []
    for number, line in enumerate(itertools.islice(file, TITLE_LINES), start=1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line[: 2**16]], delimiter=separator, skipinitialspace=True))
            names = list(map(column_name, cells))
            if set(required) <= set(names):
                for name in filter(None, names):
                    if names.count(name) > 1:
                        raise UserError(f"{path}, line {number}: two columns are named '{name}'.")
                return Header(number, separator, names)
            nearest = max(nearest, names, key=lambda found: len(set(found) & set(required)))
    raise missing_columns(path, nearest, required)


def delimited_rows(path: Path, lines: Iterable[str], header: Header, above: int) -> Iterator[Row]:
    """`above` is the number of lines before these."""
    csv.field_size_limit(MAX_FIELD_CHARACTERS)
    _, separator, names = header
    named = max(index for index, name in enumerate(names) if name) + 1

    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    start = above + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                if len(cells) < named or any(cell.strip() for cell in cells[len(names) :]):
                    raise UserError(
                        f"{path}, line {start}: {len(cells)} values under {len(names)} column names. "
                        f"A value that holds {separator!r} or a line break needs double quotes around it."
                    )
                yield start, dict(zip(names, cells, strict=False))
            start = above + reader.line_num + 1
    except csv.Error:
        raise UserError(
            f"{path}, line {start}: a quote is not closed or not doubled, "
            f"or a value is longer than {MAX_FIELD_CHARACTERS:,} characters."
        ) from None


def json_rows(path: Path, lines: Iterable[str], above: int) -> Iterator[Row]:
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
    for number, line in enumerate(lines, start=above + 1):
        if line.strip():
            try:
                values = decoder.decode(line).items()
            except (ValueError, AttributeError, RecursionError):
                raise UserError(f"{path}, line {number}: not one JSON object on one line.") from None
            yield number, {column_name(name): value for name, value in values}


def _rows(path: Path, required: Sequence[str], encoding: str) -> Iterator[Row]:
    if layout_of(path) == "parquet":
        with open_parquet(path) as table:
            rows = (row for batch in table.iter_batches(batch_size=1000) for row in batch.to_pylist())
            for number, row in enumerate(rows, start=1):
                yield number, {column_name(name): value for name, value in row.items()}
        return
    with open_text(path, encoding) as file:
        if layout_of(path) == "json":
            yield from json_rows(path, file, 0)
        else:
            header = find_header(path, file, required)
            yield from delimited_rows(path, file, header, header.line)


def unit_of(path: Path) -> str:
    return "row" if layout_of(path) == "parquet" else "line"


def read_rows(path: Path, required: Sequence[str], encoding: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each row that is not empty, with where it is ("line 7") and column names in lower case."""
    unit = unit_of(path)
    for number, row in _rows(path, required, encoding):
        if not all(name in row for name in required):
            raise UserError(f"{unit} {number} of {missing_columns(path, list(row), required)}")
        yield f"{unit} {number}", row

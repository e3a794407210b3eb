"""CPRD's spellings of identifiers, dates and codes. Dates and codes are converted once a distinct value."""

import datetime
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clinrepro.reading.contract import TEXT, TIME
from clinrepro.reading.cprd_text import Text, bad_value

_DAY_FIRST = re.compile(r"(\d\d?)/(\d\d?)/(\d{4})([ T][\d:.]+Z?)?")
_YEAR_FIRST = re.compile(r"(\d{4})[/-](\d\d?)[/-](\d\d?)([ T][\d:.]+Z?)?")

Encoded = tuple[NDArray[np.int32], pa.Array]  # each row's place among a column's distinct values, and those


def encoded(column: pa.ChunkedArray) -> Encoded:
    if not len(column):
        return np.zeros(0, np.int32), pa.array([], TEXT)
    chunks = pc.dictionary_encode(column).chunks
    return np.concatenate([chunk.indices.to_numpy() for chunk in chunks]), chunks[0].dictionary


def present(written: pa.Array) -> pa.Array:
    """Null for empty, and for the NA of a file that went through R."""
    values = pc.ascii_trim_whitespace(written)
    return pc.if_else(pc.is_in(values, pa.array(["", "NA"])), None, values)


def identifiers(text: Text, column: str, written: pa.Array) -> pa.Array:
    """They reach 19 digits, which a spreadsheet, R or pandas may have rounded to 9.00719925474099e+15."""
    values = present(written)
    if len(bad := written.filter(pc.invert(pc.ascii_is_decimal(pc.ascii_ltrim(values, "-"))))):
        raise bad_value(text, column, bad[0].as_py(), "a whole number. Use the file as delivered")
    return values


def _times(
    text: Text, column: str, written: pa.Array, parse: Callable[[str], datetime.datetime], expected: str
) -> pa.Array:
    times: list[datetime.datetime | None] = []
    try:
        for value in present(written).to_pylist():
            times.append(None if value is None else parse(value))
    except (ValueError, OverflowError):
        raise bad_value(text, column, written[len(times)].as_py(), expected) from None
    return pa.array(times, TIME)


def _day(value: str) -> datetime.datetime:
    if match := _DAY_FIRST.fullmatch(value):
        return datetime.datetime(int(match[3]), int(match[2]), int(match[1]))
    if match := _YEAR_FIRST.fullmatch(value):
        return datetime.datetime(int(match[1]), int(match[2]), int(match[3]))
    raise ValueError


class Calendar:
    """Parses each spelling once. Arrow's strptime would turn 31/02 into a day in March."""

    def __init__(self) -> None:
        self._written, self._days = pa.array([], TEXT), pa.array([], TIME)

    def __call__(self, text: Text, column: str, distinct: pa.Array) -> pa.Array:
        new = distinct.filter(pc.invert(pc.is_in(distinct, self._written)))
        days = _times(text, column, new, _day, "a date written dd/mm/yyyy or yyyy/mm/dd")
        self._written = pa.concat_arrays([self._written, new])
        self._days = pa.concat_arrays([self._days, days])
        return self._days.take(pc.index_in(distinct, self._written))


def _new_year(yob: str) -> datetime.datetime:
    """GOLD counts years from 1800."""
    year = int(yob)
    return datetime.datetime(year + 1800 if year < 1800 else year, 1, 1)


def birth_dates(text: Text, years: pa.Array) -> pa.Array:
    return _times(text, "yob", years, _new_year, "a year")


def read_codes(written: pa.Array) -> pa.Array:
    """Five characters name a concept and two more its term, of which 00 is the preferred one."""
    codes = present(written)
    return pc.if_else(pc.equal(pc.utf8_length(codes), 5), pc.binary_join_element_wise(codes, "00", ""), codes)


def icd_codes(written: pa.Array) -> pa.Array:
    """HES fills a three-character code with X or a dash, and can add a fifth character, a D or an A."""
    parts = pc.extract_regex(pc.ascii_upper(written), r"^\s*(?P<stem>[A-Z]\d\d)\.?(?P<digit>\d?)")
    codes = pc.binary_join_element_wise(pc.struct_field(parts, "stem"), pc.struct_field(parts, "digit"), ".")
    return pc.ascii_rtrim(codes, ".")

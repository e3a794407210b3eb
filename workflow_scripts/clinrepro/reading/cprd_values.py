"""CPRD's spellings of dates and codes. Each function takes distinct values, which are few."""

import datetime
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clinrepro.reading import cprd_text
from clinrepro.reading.contract import TIME
from clinrepro.reading.cprd_text import Text

_DAY_FIRST = re.compile(r"(\d\d?)/(\d\d?)/(\d{4})([ T][\d:.]+Z?)?")
_YEAR_FIRST = re.compile(r"(\d{4})[/-](\d\d?)[/-](\d\d?)([ T][\d:.]+Z?)?")


def encoded(column: pa.ChunkedArray) -> tuple[NDArray[np.int32], pa.Array]:
    """Each row's place among the column's distinct values, and those values as written."""
    chunks = pc.dictionary_encode(column).chunks
    if not chunks:
        return np.zeros(0, np.int32), pa.array([], pa.string())
    return np.concatenate([chunk.indices.to_numpy() for chunk in chunks]), chunks[0].dictionary


class Calendar:
    """Parses each spelling once. Arrow's strptime would turn 31/02 into a day in March."""

    def __init__(self) -> None:
        self.written, self.days = pa.array([], pa.string()), pa.array([], TIME)

    def __call__(self, text: Text, column: str, distinct: pa.Array) -> pa.Array:
        new = distinct.filter(pc.invert(pc.is_in(distinct, self.written)))
        days = converted(text, column, new, _day, "a date written dd/mm/yyyy or yyyy/mm/dd", TIME)
        self.written, self.days = pa.concat_arrays([self.written, new]), pa.concat_arrays([self.days, days])
        return self.days.take(pc.index_in(distinct, self.written))


def _day(value: str) -> datetime.datetime:
    if match := _DAY_FIRST.fullmatch(value):
        return datetime.datetime(int(match[3]), int(match[2]), int(match[1]))
    if match := _YEAR_FIRST.fullmatch(value):
        return datetime.datetime(int(match[1]), int(match[2]), int(match[3]))
    raise ValueError


def converted(
    text: Text, column: str, distinct: pa.Array, convert: Callable[[str], object], expected: str, kind: object
) -> pa.Array:
    values: list[object] = []
    try:
        for value in cprd_text.present(distinct).to_pylist():
            values.append(None if value is None else convert(value))
    except (ValueError, OverflowError):
        raise cprd_text.bad_value(text, column, distinct[len(values)].as_py(), expected) from None
    return pa.array(values, kind)


def identifiers(text: Text, column: str, distinct: pa.Array) -> pa.Array:
    """A spreadsheet, R or pandas may have rounded a long one to 9.00719925474099e+15."""
    values = cprd_text.present(distinct)
    if len(bad := distinct.filter(pc.invert(pc.ascii_is_decimal(values)))):
        raise cprd_text.bad_value(text, column, bad[0].as_py(), "digits alone. Use the file as delivered")
    return values


def birth_date(yob: str) -> datetime.datetime:
    """GOLD counts years from 1800."""
    year = int(yob)
    return datetime.datetime(year + 1800 if year < 1800 else year, 1, 1)


def read_codes(written: pa.Array) -> pa.Array:
    """Five characters name a concept and two more its term, of which 00 is the preferred one."""
    codes = cprd_text.present(written)
    return pc.if_else(pc.equal(pc.utf8_length(codes), 5), pc.binary_join_element_wise(codes, "00", ""), codes)


def icd_codes(written: pa.Array) -> pa.Array:
    """HES fills a three-character code with X or a dash, and can add a fifth character, a D or an A."""
    parts = pc.extract_regex(pc.ascii_upper(written), r"^\s*(?P<stem>[A-Z]\d\d)\.?(?P<digit>\d?)")
    codes = pc.binary_join_element_wise(pc.struct_field(parts, "stem"), pc.struct_field(parts, "digit"), ".")
    return pc.ascii_rtrim(codes, ".")

"""Gives an id one spelling, although it passed through a program that took it for a number."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from clinrepro.reading.contract import TEXT
from clinrepro.reading.plain_columns import BadValue

EXACT_DIGITS = 15  # of a floating-point number


def _whole(text: str) -> str:
    """pandas writes 7.0 for 7, and R 1e+05 for 100000. A spreadsheet's 1.23E+11 has been rounded."""
    number = Decimal(text.replace(",", "."))
    if "E" in text or number.adjusted() >= EXACT_DIGITS or number != int(number):
        raise BadValue(text, "holds an id that was rounded as a number. Export ids as text.")
    return str(int(number))


def ids(values: pa.Array) -> pa.Array:
    is_float = pc.match_substring_regex(values, r"^-?(\d+\.0+|\d([.,]\d+)?[eE]\+\d\d?)$")
    if not is_float.true_count:
        return values
    return pc.replace_with_mask(
        values, is_float, pa.array(map(_whole, values.filter(is_float).to_pylist()), TEXT)
    )


def loosely(values: pa.Array) -> pa.Array:
    """Without what a spreadsheet or a database may add or drop: case, leading zeros, thousands' marks."""
    return pc.ascii_ltrim(
        pc.replace_substring_regex(pc.utf8_lower(values), r"[,.'\s\x{a0}\x{202f}]", ""), "0"
    )

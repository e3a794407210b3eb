"""Reads dates as databases and spreadsheets export them. The day is taken as written, whatever the zone."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from clinrepro.reading.contract import TIME
from clinrepro.reading.distinct import encoded
from clinrepro.reading.plain_columns import BadValue

DateOrder = Literal["dmy", "mdy"]

MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(MONTHS.split(), start=1) for length in (3, 4, 9)
}
_ZONE = r" ?[A-Z]{0,4} ?(?:[+-][\d:]{2,5})?"
_CLOCK = rf"(?i)(?:(?:,? +|T|:)\d\d?[:.]\d\d(?:[:.,]\d+)*(?: ?[AP]M)?|T\d{{6}}){_ZONE}$"
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_PLACEHOLDERS = re.compile(r"0000\D?00\D?00|0001\D?01\D?01|9999\D?12\D?31|(31\D12|12\D31)\D9999")
_EITHER_ORDER = re.compile(r"(\d\d?) ?[-/.] ?(\d\d?) ?[-/.] ?(\d{4})")
_SHAPES = [
    re.compile(shape.format(y=r"(?P<y>\d{4})", d=r"(?P<d>\d\d?)(?:st|nd|rd|th)?", name=r"(?P<m>[a-z]+)"))
    for shape in (
        r"{y}[-/.](?P<m>\d\d?)[-/.]{d}z?",
        r"{y}(?P<m>\d\d)(?P<d>\d\d)(?:\d{{6}}|\.0)?",
        r"{d}[-/. ]*{name}[-/., ]*{y}",
        r"{name}[-/. ]*{d}[-/., ]+{y}",
        r"{y}[-/. ]{name}[-/. ]{d}",
    )
]
_YEAR_OR_MONTH = re.compile(r"(?P<y>\d{4})(?:\.0|[-/](?P<m>\d\d?))?")
_TWO_DIGIT_YEAR = re.compile(r"\d\d?([-/.]\d\d?[-/.]|[-/. ]*[a-z]+[-/., ]*)\d\d|[a-z]+ \d\d?,? \d\d")
_EXPORT = "Export dates as 2009-04-12."


def _day_text(values: pa.Array) -> pa.DictionaryArray:
    """Less the time of day, so that few distinct values remain."""
    return encoded(pc.replace_substring_regex(values, _CLOCK, ""))


def _order_shown(text: str) -> DateOrder | None:
    if (match := _EITHER_ORDER.fullmatch(text)) and not _PLACEHOLDERS.fullmatch(text):
        first, second = int(match[1]), int(match[2])
        if second <= 12 < first:
            return "dmy"
        if first <= 12 < second:
            return "mdy"
    return None


class Dates:
    """The dates of one file. `columns` yields all of them again, and is called only if the order matters."""

    def __init__(self, order: DateOrder | None, columns: Callable[[], Iterable[pa.Array]]) -> None:
        self._given, self._columns = order, columns
        self._known: dict[tuple[str, bool], datetime | None] = {}

    @cached_property
    def _order(self) -> DateOrder | None:
        days = (text for values in self._columns() for text in _day_text(values).dictionary.to_pylist())
        return self._given or next(filter(None, map(_order_shown, days)), None)

    def _in_order(self, text: str, first: str, second: str) -> tuple[str, str]:
        """The month and the day."""
        if int(first) == int(second):
            return first, second
        if self._order is None:
            raise ValueError(
                "could have the day or the month first, and no date in the file shows which. "
                "Set `date_order` to dmy or mdy."
            )
        if _order_shown(text) not in (None, self._order):
            other = "`date_order`" if self._given else "an earlier date"
            raise ValueError(f"has its day and month in another order than {other}. {_EXPORT}")
        return (second, first) if self._order == "dmy" else (first, second)

    def _parse(self, text: str, may_be_partial: bool) -> datetime | None:
        text = _WEEKDAY.sub("", text.lower())
        if _PLACEHOLDERS.fullmatch(text):
            return None
        shapes = [*_SHAPES, _YEAR_OR_MONTH] if may_be_partial else _SHAPES
        if match := _EITHER_ORDER.fullmatch(text):
            year, (month, day) = match[3], self._in_order(text, match[1], match[2])
        elif match := next(filter(None, (shape.fullmatch(text) for shape in shapes)), None):
            year, month, day = match["y"], match["m"] or "1", match.groupdict().get("d", "1")
        elif _TWO_DIGIT_YEAR.fullmatch(text):
            raise ValueError(f"has a two-digit year, which could be of any century. {_EXPORT}")
        elif re.fullmatch(r"-?\d+([.,]\d+)?", text):
            raise ValueError(f"holds a number, such as a year alone or a spreadsheet's serial day. {_EXPORT}")
        else:
            raise ValueError(f"holds something that is not a date. {_EXPORT}")
        try:
            date = datetime(int(year), _MONTH_NUMBERS.get(month) or int(month), int(day))
        except ValueError:
            raise ValueError(f"holds a day that no calendar has. {_EXPORT}") from None
        if not 1700 <= date.year <= 2500:  # wide enough for dates that were shifted to hide them
            raise ValueError(f"holds a year before 1700 or after 2500. {_EXPORT}")
        return date

    def __call__(self, values: pa.Array, may_be_partial: bool = False) -> pa.Array:
        """A partial date is a year, or a year and a month, and stands for its first day."""
        days, dates = _day_text(values), []
        for index, text in enumerate(days.dictionary.to_pylist()):
            if (key := (text, may_be_partial)) not in self._known:
                try:
                    self._known[key] = self._parse(*key)
                except ValueError as error:
                    raise BadValue(values[pc.index(days.indices, index).as_py()], str(error)) from None
            dates.append(self._known[key])
        return pa.array(dates, TIME).take(days.indices)

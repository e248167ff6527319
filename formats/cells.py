"""Numbers and dates as spreadsheets write them. Where a cell can be read two ways, its column or an option decides."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache

from dateutil import parser

_NO_VALUE = re.compile(r"|[-–—]+|[-+]?(nan|inf(inity)?)|n/?a|null|none|failed|skipped|#[a-z/0]+[!?]?", re.IGNORECASE)
_PLAIN = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'’"


def _number(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d{{2,3}})*[{group}{_SPACES}]\d{{3}}"
    return re.compile(rf"[-+−]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?", re.ASCII)


_NUMBERS = {
    "point": (_number(".", ","), str.maketrans("−", "-", "," + _SPACES)),
    "comma": (_number(",", "."), str.maketrans("−,", "-.", "." + _SPACES)),
}
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?\d{2,4}(?!\d)", re.ASCII)
_YEAR_FIRST = re.compile(r"\d{4}\D")
_COMPACT_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?")
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC)(?=[-+]\d)")
ROUNDED = re.compile(r"\d([.,]\d{1,5})?E\+\d\d")
"""What a spreadsheet makes of a long run of digits."""

_SPREADSHEET_DAYS = (25_569, 73_051)
"""1970 and 2100, in days since 1900."""
_LAST_SECOND = 4_102_444_800


def _readings(text: str) -> dict[str, float]:
    return {mark: float(text.translate(table)) for mark, (form, table) in _NUMBERS.items() if form.fullmatch(text)}


def decimal_mark(column: Iterable[str]) -> str | None:
    """That of the first cell that can be read in one way only."""
    marked = (_readings(text) for text in column if not text.isdigit())
    return next((mark for marks in marked if len(marks) == 1 for mark in marks), None)


def parse_number(text: str, mark: str | None) -> float:
    """NaN for a cell that says there is no value."""
    if mark == "point" and _PLAIN.fullmatch(text):
        return float(text)
    if _NO_VALUE.fullmatch(text):
        return math.nan
    if mark and _NUMBERS[mark][0].fullmatch(text):
        return float(text.translate(_NUMBERS[mark][1]))
    readings = _readings(text)
    if not readings:
        raise ValueError("is not a number; give digits only, and the unit in its own column")
    if mark:
        raise ValueError(f"does not fit this file's decimal {mark}; write every value the same way")
    if len(set(readings.values())) > 1:
        raise ValueError(
            f"could be {readings['point']:g} or {readings['comma']:g}; set the option decimal to point or comma"
        )
    return next(iter(readings.values()))


def date_order(column: Iterable[str]) -> str | None:
    """How the column's dates are written, if any of them shows it."""
    days = True
    for text in column:
        if match := _DAY_AND_MONTH.match(text):
            if int(match[1]) > 12 or match[2] == ".":
                return "day-first"
            if int(match[3]) > 12:
                return "month-first"
        if text and days:
            days = any(_SPREADSHEET_DAYS[0] < number < _SPREADSHEET_DAYS[1] for number in _readings(text).values())
    return "spreadsheet-days" if days else None


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise LookupError(name)
    if abs(offset or 0) >= 86_400:
        raise ValueError(offset)
    return offset


def _parse_date(text: str, order: str | None) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    day_first = order == "day-first" and not _YEAR_FIRST.match(text)
    if (match := _DAY_AND_MONTH.match(text)) and (first := int(match[1])) != (second := int(match[3])):
        if order not in ("day-first", "month-first"):
            if max(first, second) <= 12:
                raise ValueError(
                    "could have the day or the month first; set the option dates to day-first or month-first"
                )
        elif (second if day_first else first) > 12:
            raise ValueError(f"does not fit this file's {order} dates; write every date the same way")
    # dateutil reads GMT+2 as POSIX does, with the sign reversed, and fills in whatever part of a date is missing.
    text = _NAMED_OFFSET.sub("", text)
    try:
        moment, other = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
    except (ValueError, ArithmeticError):
        raise ValueError("is not a date; write it as 2024-01-31T12:00:00Z, or as seconds since 1970") from None
    except LookupError:
        raise ValueError(
            "names its time zone by letters, which are not unique; give an offset such as -05:00"
        ) from None
    if moment != other:
        raise ValueError("lacks its year, month or day; write it as 2024-01-31")
    return moment


@lru_cache(maxsize=4096)
def parse_time(text: str, order: str | None) -> float:
    """Seconds since 1970. A time without a zone is in UTC."""
    if ROUNDED.fullmatch(text):
        raise ValueError("was rounded by a spreadsheet; format the column as whole numbers and save it again")
    if len(text) > 100:
        raise ValueError("is too long for a date")
    if not _COMPACT_DATE.fullmatch(text) and (readings := _readings(text)):
        if order == "spreadsheet-days":
            return round((min(readings.values()) - _SPREADSHEET_DAYS[0]) * 86_400)
        seconds = next(iter(readings.values()))
        for _ in ("ms", "µs", "ns"):
            seconds /= 1000 if seconds >= 1e11 else 1
    else:
        moment = _parse_date(text, order)
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not 0 <= seconds < _LAST_SECOND:
        raise ValueError("is not between 1970 and 2100")
    return seconds

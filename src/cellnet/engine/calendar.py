"""Excel's date serials: 1 is 1 January 1900, and 1900 is incorrectly a leap year."""

import datetime
import math
import re
from contextvars import ContextVar

from cellnet.engine.signals import UnsupportedFormulaError

MAX_SERIAL = 2_958_465  # 31 December 9999
DAYS_BEFORE_1904 = 1462

# The serial of the current workbook's day 0. A context variable, because any operator may parse text as a date.
DATE_ORIGIN: ContextVar[int] = ContextVar("origin", default=0)

_EPOCH = datetime.date(1899, 12, 30).toordinal()
_FALSE_LEAP_DAY = 60
_MONTHS = "january february march april may june july august september october november december".split()
_MONTH_NAME = "(?P<month>" + "|".join(f"{name}|{name[:3]}" for name in _MONTHS) + ")"
_DATE_FORMATS = (
    r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)",
    r"(?P<month>\d\d?)[-/](?P<day>\d\d?)[-/](?P<year>\d{4}|\d\d)",
    r"(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/](?P<year>\d{4}|\d\d)",
    rf"(?P<day>\d\d?)[-/ ]*{_MONTH_NAME}[-/, ]+(?P<year>\d{{4}}|\d\d)",
    rf"{_MONTH_NAME} +(?P<day>\d\d?), +(?P<year>\d{{4}}|\d\d)",
)
_TIME_FORMAT = r"(?:^| )(\d+)(?::(\d+)(?::(\d+(?:\.\d*)?))?(?: ([ap])m?)?| ([ap])m?)$"
_PARTIAL_DATE = rf"\d+[-/]\d+|\d*[-/ ]*{_MONTH_NAME}[-/, ]*\d*"


def to_serial(year: int, month: int, day: int) -> int:
    """Return the serial of a date. `month` and `day` may overflow. Raises ValueError outside the years 1 to 9999."""
    year, month = divmod(year * 12 + month - 1, 12)
    month_start = datetime.date(year, month + 1, 1).toordinal() - _EPOCH
    return (month_start - 1 if month_start <= _FALSE_LEAP_DAY else month_start) + day - 1


def from_serial(serial: int) -> tuple[int, int, int]:
    """Return the (year, month, day) of `serial`."""
    if serial in (0, _FALSE_LEAP_DAY):
        return (1900, 2, 29) if serial else (1900, 1, 0)
    date = datetime.date.fromordinal(_EPOCH + (serial + 1 if serial < _FALSE_LEAP_DAY else serial))
    return date.year, date.month, date.day


def text_to_serial(text: str) -> float:
    """Parse a date or time, or return NaN. Raises UnsupportedFormulaError if the result depends on the locale."""
    if re.match(r" +\d{4}-", text) or not re.search(r"\d", text):  # Excel allows no space before the year
        return math.nan
    text = " ".join(text.lower().split())
    date, time = text, 0.0
    if match := re.search(_TIME_FORMAT, text):
        date, time = text[: match.start()], _parse_time(*match.groups(""))
    if not date:
        return time
    matches = [match for pattern in _DATE_FORMATS if (match := re.fullmatch(pattern, date))]
    serials = {serial for match in matches if not math.isnan(serial := _parse_date(**match.groupdict()))}
    if len(serials) > 1 or (not matches and re.fullmatch(_PARTIAL_DATE, date)):
        raise UnsupportedFormulaError(f'reads "{text}" as a date that depends on the locale or the current year')
    return min(serials) - DATE_ORIGIN.get() + time if serials and min(serials) >= DATE_ORIGIN.get() else math.nan


def _parse_time(hours: str, minutes: str, seconds: str, *meridiem_groups: str) -> float:
    """Return the time as a fraction of a day, or NaN if it is invalid."""
    hour, meridiem = int(hours), "".join(meridiem_groups)
    if meridiem and hour > 12:
        return math.nan
    if meridiem:
        hour = hour % 12 + (12 if meridiem == "p" else 0)
    return (hour * 3600 + int(minutes or 0) * 60 + float(seconds or 0)) / 86_400


def _parse_date(year: str, month: str, day: str) -> float:
    """Return the serial of a date, or NaN if it is invalid."""
    month_number = int(month) if month.isdigit() else 1 + [name[:3] for name in _MONTHS].index(month[:3])
    century = 2000 if int(year) < 30 else 1900
    date = century + int(year) if len(year) == 2 else int(year), month_number, int(day)
    if date[0] < 1900 or not 1 <= month_number <= 12 or not 1 <= date[2] <= 31:
        return math.nan
    serial = to_serial(*date)
    return serial if serial <= MAX_SERIAL and from_serial(serial) == date else math.nan

"""Parse dates and times into Excel serial numbers."""

import datetime
import re
from contextlib import suppress
from typing import NamedTuple

from cellnet.engine.calendar import to_serial

_SECONDS_PER_DAY = 86_400
_MAX_LENGTH = 60
_MONTH_NAMES = "january february march april may june july august september october november december".split()
_MONTHS = {alias: number for number, name in enumerate(_MONTH_NAMES, 1) for alias in (name, name[:3])} | {"sept": 9}
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<year>\d{4}|\d\d)"
_DATE_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<year>19\d\d|20\d\d)[-/](?P<month>\d\d)",
        r"(?P<year>\d{4})年(?P<month>\d\d?)月(?:(?P<day>\d\d?)日)?",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",  # no locale puts the month first with periods
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
        rf"{_DAY}[-/ ]?{_MONTH}[-/, ]*{_YEAR}",
        rf"{_MONTH}[-/ ]{_DAY}[-/, ]+{_YEAR}",
        rf"{_MONTH}[-/, ]+(?P<year>\d{{4}})",
    )
]
_AMBIGUOUS_ORDER = re.compile(rf"(\d\d?)([-/])(\d\d?)\2{_YEAR}")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_TIME = re.compile(
    r"(?:^|,? |t)(\d\d?):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?([ap]m)? ?(?:z|utc|gmt|[-+]\d\d:?\d\d|[-+]\d\d)?$"
)


class DateCandidates(NamedTuple):
    """The serial number under each order of day and month, or None where that order gives no valid date."""

    day_first: float | None
    month_first: float | None


def parse_date(text: str) -> DateCandidates | None:
    """Parse a date, a time or both; return None for other text. A UTC offset is ignored: cells hold local time."""
    if len(text) > _MAX_LENGTH:
        return None
    text, time = _WEEKDAY.sub("", " ".join(text.lower().split())), 0.0
    if match := _TIME.search(text):
        hours, minutes, seconds, meridiem = match.groups("0")
        hour = int(hours) if meridiem == "0" else int(hours) % 12 + (12 if meridiem == "pm" else 0)
        time = _get_day_fraction(hour, int(minutes), float(seconds.replace(",", ".")))
        if not (text := text[: match.start()]):
            return DateCandidates(time, time)
    if match := _AMBIGUOUS_ORDER.fullmatch(text):
        first, _, second, year = match.groups()
        days = _parse_day(year, second, first), _parse_day(year, first, second)
    elif match := next(filter(None, (pattern.fullmatch(text) for pattern in _DATE_PATTERNS)), None):
        day = _parse_day(**match.groupdict("1"))
        days = day, day
    else:
        return None
    return None if days == (None, None) else DateCandidates(*(None if day is None else day + time for day in days))


def convert_datetime(value: datetime.date | datetime.time | datetime.timedelta) -> float:
    """Return the serial number of `value`, in its own time zone. A duration is a number of days."""
    if isinstance(value, datetime.timedelta):
        return value.total_seconds() / _SECONDS_PER_DAY
    serial = float(to_serial(value.year, value.month, value.day)) if isinstance(value, datetime.date) else 0.0
    if isinstance(value, datetime.datetime | datetime.time):
        serial += _get_day_fraction(value.hour, value.minute, value.second + value.microsecond / 1e6)
    return serial


def _get_day_fraction(hours: int, minutes: int, seconds: float) -> float:
    return (hours * 3600 + minutes * 60 + seconds) / _SECONDS_PER_DAY


def _parse_day(year: str, month: str, day: str = "1") -> float | None:
    century = 0 if len(year) == 4 else 2000 if int(year) < 30 else 1900  # as in Excel
    with suppress(ValueError):
        return convert_datetime(datetime.date(century + int(year), _MONTHS.get(month) or int(month), int(day)))
    return None

"""Date and time functions. A serial is a number of days from the workbook's date origin."""

import datetime
import math

from cellnet.engine.calendar import DATE_ORIGIN, MAX_SERIAL, from_serial, text_to_serial, to_serial
from cellnet.engine.functions.declaration import register_function
from cellnet.engine.functions.parameters import Float, Int, Scalar
from cellnet.engine.functions.text import parse_number
from cellnet.engine.signals import FunctionError, require_condition
from cellnet.formula.values import CellError

_SECONDS_PER_DAY = 86_400


def _to_day_number(serial: float) -> int:
    """Return the day of `serial`, rounded to the second, in the 1900 date system."""
    day_number = math.floor(serial + 0.5 / _SECONDS_PER_DAY) + DATE_ORIGIN.get()
    require_condition(serial >= 0 and day_number <= MAX_SERIAL, CellError.NUM)
    return day_number


def _to_workbook_serial(year: int, month: int, day: int) -> int:
    day_number = to_serial(year, month, day)
    require_condition(DATE_ORIGIN.get() <= day_number <= MAX_SERIAL, CellError.NUM)
    return day_number - DATE_ORIGIN.get()


@register_function("DATE")
def build_date(year: Float, month: Float, day: Float) -> int:
    require_condition(0 <= year < 10_000, CellError.NUM)
    return _to_workbook_serial(int(year) + 1900 if year < 1900 else int(year), math.floor(month), math.floor(day))


@register_function("TIME")
def build_time(hours: Int, minutes: Int, seconds: Int) -> float:
    total_seconds = hours * 3600 + minutes * 60 + seconds
    require_condition(total_seconds >= 0 and max(hours, minutes, seconds) <= 32_767, CellError.NUM)
    return total_seconds % _SECONDS_PER_DAY / _SECONDS_PER_DAY


def _register_components(index: int, date_name: str, time_name: str, unit_seconds: int, modulus: int) -> None:
    @register_function(date_name)
    def get_date_component(serial: Float) -> int:
        return from_serial(_to_day_number(serial))[index]

    @register_function(time_name)
    def get_time_component(serial: Float) -> int:
        _to_day_number(serial)  # raises if `serial` is out of range
        return math.floor(serial % 1 * _SECONDS_PER_DAY + 0.5) // unit_seconds % modulus


_register_components(0, "YEAR", "HOUR", unit_seconds=3600, modulus=24)
_register_components(1, "MONTH", "MINUTE", unit_seconds=60, modulus=60)
_register_components(2, "DAY", "SECOND", unit_seconds=1, modulus=60)


@register_function("WEEKDAY")
def get_weekday(serial: Float, return_type: Int = 1) -> int:
    require_condition(return_type in (1, 2, 3) or 11 <= return_type <= 17, CellError.NUM)
    first_day = min(return_type, 2) if return_type < 11 else return_type - 9  # 1 is Sunday
    return (_to_day_number(serial) - first_day) % 7 + (0 if return_type == 3 else 1)


@register_function("ISOWEEKNUM")
def get_iso_week(serial: Float) -> int:
    """A week belongs to the year of its Thursday."""
    thursday = _to_day_number(serial) - get_weekday(serial, return_type=3) + 3
    return 52 if thursday < 1 else (thursday - to_serial(from_serial(thursday)[0], 1, 1)) // 7 + 1


@register_function("DAYS")
def count_days(end: Float, start: Float) -> int:
    return _to_day_number(math.floor(end)) - _to_day_number(math.floor(start))


def _shift_month(start: Scalar, months: Scalar) -> tuple[int, int, int]:
    """Return the year, the month plus `months`, and the day of `start`. The month is not wrapped to 1..12."""
    year, month, day = from_serial(_to_day_number(parse_number(start)))
    return year, month + int(parse_number(months)), day


@register_function("EOMONTH")
def find_month_end(start: Scalar, months: Scalar) -> int:
    year, month, _ = _shift_month(start, months)
    return _to_workbook_serial(year, month, 1) + _get_month_length(year, month) - 1


@register_function("EDATE")
def add_months(start: Scalar, months: Scalar) -> int:
    year, month, day = _shift_month(start, months)
    return _to_workbook_serial(year, month, min(day, _get_month_length(year, month)))


def _get_month_length(year: int, month: int) -> int:
    return 31 if month % 12 == 0 else to_serial(year, month + 1, 1) - to_serial(year, month, 1)


def _parse_serial(text: Scalar) -> float:
    if not isinstance(text, str) or math.isnan(serial := text_to_serial(text)):
        raise FunctionError(CellError.VALUE)
    return serial


@register_function("DATEVALUE")
def parse_date(text: Scalar) -> int:
    return math.floor(_parse_serial(text))


@register_function("TIMEVALUE")
def parse_time(text: Scalar) -> float:
    return _parse_serial(text) % 1


@register_function("NOW")
def get_current_time() -> float:
    now = datetime.datetime.now()
    return _to_workbook_serial(now.year, now.month, now.day) + build_time(now.hour, now.minute, now.second)


@register_function("TODAY")
def get_current_date() -> int:
    return int(get_current_time())

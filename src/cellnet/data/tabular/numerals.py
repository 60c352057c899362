"""Parse numbers as tables format them: with grouping, currency symbols, percent signs and accounting negatives."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

_PLAIN = re.compile(r"(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.I)
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.' ])(?:\d{3}\1|\d\d,)*\d{3}((?!\1)[.,]\d+)?")  # also 1,23,456
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_CURRENCY = (
    r"(?:US|AU|CA|NZ|HK|MX|NT|[ACRS])?\$|[£¥\\\u20a0-\u20c0฿円元]|kr\.?|zł|Kč"
    r"|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK"
)  # Shift-JIS has the yen sign at the code of the backslash
_FORMATTED = re.compile(
    rf"(?P<prefix>[-+( ]*(?:(?P<leading>{_CURRENCY})[-+( ]*)?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?(?:[.,]-?)?(?:[eE][-+]?\d+)?)"
    rf"(?P<suffix>[-) ]*(?:(?:(?P<trailing>{_CURRENCY})|%)[-) ]*)?)"
)
_CURRENCY_DASH = re.compile(rf"(?:{_CURRENCY}) *-|- *(?:{_CURRENCY})")
# The characters of a prefix and a suffix that give the sign.
_SIGNS = {("", ""): 1, ("+", ""): 1, ("-", ""): -1, ("", "-"): -1, ("(", ")"): -1}
_TO_ASCII = str.maketrans("−–—’\xa0\u202f\u2009\u3000￥￡", "---'    ¥£") | {
    code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)
}
_TO_PATTERN = str.maketrans("23456789", "11111111")
_MAX_LENGTH = 400
_MISSING_MARKERS = {"", "na", "n/a", "n.a.", "nan", "#n/a", "#na", "<na>", "null", "?"}
_MISSING_NUMBER_MARKERS = {"none", "-", "–", "—", ".", "missing"}  # elsewhere these may be categories
DASHES = ("-", "–", "—")
BOOLEANS = {"true": True, "false": False}


class Numeral(NamedTuple):
    digits: str  # unsigned, with its separators and exponent
    sign: int = 1
    currency: str | None = None
    is_percent: bool = False
    is_parenthesized: bool = False

    @property
    def ambiguous_mark(self) -> str | None:
        """The separator of `1,234` or `1.234`, which may be a decimal mark or a thousands separator."""
        return self.digits[-4] if _AMBIGUOUS.fullmatch(self.digits) else None

    def to_float(self, is_thousands: bool = False) -> float | None:
        """Return the value, or None on overflow. `is_thousands` resolves `ambiguous_mark`."""
        digits = self.digits
        if (is_thousands or not _PLAIN.fullmatch(digits)) and (grouped := _GROUPED.fullmatch(digits)):
            digits = digits.replace(grouped[1], "")
        digits = digits.replace(",", ".")
        if self.is_percent:  # shifting the exponent avoids the rounding error of a division
            mantissa, _, exponent = digits.lower().partition("e")
            digits = f"{mantissa}e{int(exponent or 0) - 2}"
        number = self.sign * float(digits)
        return number if math.isfinite(number) else None


def parse_numeral(text: str) -> Numeral | None:
    """Split a formatted number into its digits, sign and unit. Return None if `text` is not a number."""
    if len(text := text.strip()) > _MAX_LENGTH:
        return None
    if _PLAIN.fullmatch(text := text if text.isascii() else text.translate(_TO_ASCII)):
        return Numeral(text)
    if not (match := _FORMATTED.fullmatch(text)):
        dash = _CURRENCY_DASH.fullmatch(text)
        return dash and Numeral("0", currency=text.strip("- "))
    digits = re.sub("[.,]-$", "", match["digits"])  # `5,-` is an amount without cents
    prefix, suffix = (re.sub("[^-+()]", "", match[name]) for name in ("prefix", "suffix"))
    sign, grouped = _SIGNS.get((prefix, suffix)), _GROUPED.fullmatch(digits)
    if sign is None or not (_PLAIN.fullmatch(digits) or (grouped and digits.replace(grouped[1], "").count(",") < 2)):
        return None
    return Numeral(digits, sign, match["leading"] or match["trailing"], "%" in match["suffix"], prefix == "(")


def is_numeral(text: str) -> bool:
    return parse_numeral(text) is not None


def is_missing(text: str, is_numeric: bool) -> bool:
    """Return whether `text` marks a missing value. A numeric column has more such markers."""
    marker = text.strip().lower()
    return marker in _MISSING_MARKERS or (is_numeric and marker in _MISSING_NUMBER_MARKERS)


def parse_boolean(text: str) -> bool | None:
    return BOOLEANS.get(text.strip().lower())


class NumberStyle(NamedTuple):
    """The number formatting that is observed in the values of a column or a table."""

    decimal_marks: frozenset[str] = frozenset()  # from values such as 1.5
    group_separators: frozenset[str] = frozenset()  # from values such as 1,234,567
    has_short_integer: bool = False  # 1 to 999
    has_long_integer: bool = False  # 1000 or more, without grouping
    has_trailing_zero: bool = False  # in an ambiguous value, such as 16.100
    is_accounting: bool = False  # a currency symbol or a negative in parentheses

    def merge(self, other: NumberStyle) -> NumberStyle:
        return NumberStyle(*(left | right for left, right in zip(self, other, strict=True)))  # type: ignore[operator]


def infer_style(texts: Iterable[str]) -> NumberStyle:
    """Return the merged style of `texts`. Each distinct digit pattern is parsed once."""
    patterns = set("\0".join(texts).translate(_TO_PATTERN).split("\0"))
    style = NumberStyle()
    for other in set(map(_infer_pattern_style, patterns)):
        style = style.merge(other)
    return style


@lru_cache(4096)
def _infer_pattern_style(text: str) -> NumberStyle:
    if (numeral := parse_numeral(text)) is None:
        return NumberStyle()
    digits, style = numeral.digits, NumberStyle(is_accounting=bool(numeral.currency) or numeral.is_parenthesized)
    if numeral.ambiguous_mark:
        return style._replace(has_trailing_zero=digits.endswith("0"))
    if grouped := _GROUPED.fullmatch(digits):
        return style._replace(decimal_marks=frozenset((grouped[2] or "")[:1]), group_separators=frozenset(grouped[1]))
    if digits.isdecimal() and not numeral.is_percent:
        length = len(digits.lstrip("0"))
        return style._replace(has_short_integer=0 < length <= 3, has_long_integer=length > 3)
    return style._replace(decimal_marks=frozenset(re.findall(r"[.,](?=\d)", digits)))


def is_thousands(numeral: Numeral, column: NumberStyle, table: NumberStyle, delimiter: str) -> bool | None:
    """Return whether `numeral.ambiguous_mark` separates thousands, or None if neither style determines it."""
    mark = numeral.digits[-4]
    if mark in column.decimal_marks:
        is_mixed = len(column.decimal_marks) > 1 or mark in column.group_separators
        return None if is_mixed else False
    if mark in column.group_separators:
        return True
    if numeral.currency:  # amounts never have three decimals, except for unit prices such as $3.459
        return None if numeral.currency in "$£" and mark == "." and mark in table.decimal_marks else True
    # A program that writes 129 for 129.000 would write 16.1 for 16.100.
    is_likely_grouped = column.has_short_integer and not column.has_long_integer
    if mark in table.decimal_marks:
        is_ambiguous = len(table.decimal_marks) > 1 or (is_likely_grouped and column.has_trailing_zero)
        return None if is_ambiguous else False
    if column.decimal_marks or mark in table.group_separators:
        return True
    if table.decimal_marks:  # some programs write a decimal point in every locale, but none a decimal comma
        return True if mark == "," else None
    if mark != get_default_decimal_mark(delimiter):
        return None
    return None if is_likely_grouped and (column.has_trailing_zero or delimiter not in ",;") else False


def get_default_decimal_mark(delimiter: str) -> str:
    return "," if delimiter == ";" else "."

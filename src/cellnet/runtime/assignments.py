"""Parse the `REF=VALUE` arguments of `recalc --set`."""

import re
from typing import Any

from cellnet.errors import CellnetError
from cellnet.formula.address import Area
from cellnet.formula.values import CellValue
from cellnet.runtime.workbook import Workbook

_ASSIGNMENT = re.compile(r"((?:'[^']*'|[^'=])+)=(.*)", re.DOTALL)
_NUMERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?%?", re.IGNORECASE)
_KEYWORDS = {"": None, "TRUE": True, "FALSE": False}


def parse_assignment(book: Workbook, text: str) -> tuple[Area, Any]:
    """Return the area, and one value or, for a range written as `1,2;3,4`, rows of values."""
    if not (match := _ASSIGNMENT.fullmatch(text)):
        raise CellnetError(f"--set {text} gives no value", "write it as --set Sheet!B2=0.5")
    area, value = book.get_area(match[1]), match[2]
    if area.size > 1 and re.search("[,;]", value):
        rows = re.split(r";|\] *, *\[", value)
        return area, [list(map(_parse_value, row.strip("[] ").split(","))) for row in rows]
    if re.fullmatch(r" *[-+]?[\d.]*\d,[\d,.]+ *", value):
        raise CellnetError(
            f"--set {text}: `{value}` is not one number",
            "write decimals with a point and without separators; put text in double quotes",
        )
    return area, _parse_value(value)


def _parse_value(text: str) -> CellValue:
    """Read `text` as a spreadsheet reads typed input, except that a formula stays text."""
    token = text.strip()
    if _NUMERAL.fullmatch(token):
        return float(token[:-1]) / 100 if token.endswith("%") else float(token)
    if len(token) > 1 and token[0] == token[-1] == '"':
        return token[1:-1]
    return _KEYWORDS.get(token.upper(), text)

"""Serialize values and formulas to cell XML, in bulk."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from xml.sax.saxutils import escape as escape_markup

from cellnet.formula.values import CellError, CellValue
from cellnet.xlsx.strings import escape_xstring

_CLASSIC_ERRORS = list(CellError)[:7]
_SEPARATOR = "\0"  # invalid in XML, so it can delimit strings that are joined for bulk processing


class SerializedCells(NamedTuple):
    """For each cell, its `t` attribute, or "" if it needs none, and its child elements."""

    types: list[str]
    contents: list[str]


def serialize_formulas(formulas: Sequence[str]) -> SerializedCells:
    """Return an `f` element for each formula, without its leading "="."""
    joined = escape_markup(_SEPARATOR.join(formulas))[1:].replace(_SEPARATOR + "=", f"</f>{_SEPARATOR}<f>")
    return SerializedCells([""] * len(formulas), f"<f>{joined}</f>".split(_SEPARATOR) if formulas else [])


def serialize_values(values: Sequence[Any], are_results: bool) -> SerializedCells:
    """Serialize constants or, if `are_results`, the cached results of formulas."""
    numbers = [value if type(value) is float else 0.0 for value in values]
    serialized = SerializedCells([""] * len(values), _serialize_numbers(numbers))
    for index, value in enumerate(values):
        if type(value) is not float:
            serialized.types[index], serialized.contents[index] = _serialize_value(value, are_results)
    return serialized


def _serialize_numbers(numbers: Sequence[float]) -> list[str]:
    """Return a `v` element for each number, with the shortest representation that round-trips."""
    joined = "<v>" + f"</v>{_SEPARATOR}<v>".join(map(repr, numbers)) + "</v>"
    return joined.replace(">-0.0<", ">0<").replace(".0<", "<").split(_SEPARATOR) if numbers else []


def _serialize_value(value: CellValue, is_result: bool) -> tuple[str, str]:
    match value:
        case None:
            return "", ""
        case str() if is_result:
            return ' t="str"', f"<v>{escape_markup(escape_xstring(value))}</v>"
        case str():
            return ' t="inlineStr"', f'<is><t xml:space="preserve">{escape_markup(escape_xstring(value))}</t></is>'
        case bool():
            return ' t="b"', f"<v>{value:d}</v>"
        case CellError():
            # Excel stores its newer errors as #VALUE!, and restores them when it recalculates.
            return ' t="e"', f"<v>{value if value in _CLASSIC_ERRORS else CellError.VALUE}</v>"
    return "", _serialize_numbers([float(value)])[0]

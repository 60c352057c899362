"""Validate and convert the arguments of Book's methods: references and cell values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cellnet.engine.signals import MAX_ARRAY_CELLS
from cellnet.engine.source import WorkbookSource
from cellnet.engine.storage.values import Values
from cellnet.errors import CellnetError, suggest_choice
from cellnet.formula import tree
from cellnet.formula.address import Area
from cellnet.formula.parser import FormulaSyntaxError, parse_formula

_SYNTAX_HINT = "write a cell as Sheet!B2 or 'My sheet'!B2, a range as Sheet!A1:C2, or use a defined name"


def resolve_reference(source: WorkbookSource, reference: str) -> Area:
    """Return the area of a cell, range or defined name. Raises CellnetError if it is invalid or too large."""
    expr = _parse_reference(reference)
    if isinstance(expr, tree.Name):
        expr = _parse_definition(source, expr)
    if not isinstance(expr, tree.Reference):
        raise CellnetError(f"`{reference}` is not a cell or a range", _SYNTAX_HINT)
    if expr.sheet is None and len(source.sheet_names) > 1:
        example = Area(source.sheet_names[0], 1, 1, 1, 1)
        raise CellnetError(f"`{reference}` does not say which sheet it is on", f"write it like {example}")
    sheet = source.sheet_names[0 if expr.sheet is None else source.get_sheet_index(expr.sheet)]
    area = expr.to_area(sheet)
    if area.size > MAX_ARRAY_CELLS:
        raise CellnetError(f"`{reference}` has {area.size:,} cells; the limit is {MAX_ARRAY_CELLS:,}")
    return area


def _parse_reference(reference: str) -> tree.Expr | None:
    """Return the tree of `reference`, or None for a syntax error."""
    if not isinstance(reference, str):
        raise CellnetError(f"a reference must be a string, not {reference!r:.40}", _SYNTAX_HINT)
    text = reference.strip().removeprefix("=")
    sheet, _, cells = text.rpartition("!")
    if sheet and not sheet.startswith("'"):  # a shell strips the quotes of 'Layer 1'!B2
        text = "'" + sheet.replace("'", "''") + "'!" + cells
    try:
        return parse_formula(text)
    except FormulaSyntaxError:
        return None


def _parse_definition(source: WorkbookSource, name: tree.Name) -> tree.Expr | None:
    """Return the tree of a defined name. A sheet-scoped name needs no sheet prefix if it is unique."""
    formula = source.find_definition(name.name, None if name.sheet is None else source.get_sheet_index(name.sheet))
    user_names = [entry for entry in source.document.names if not entry.name.startswith("_xl")]
    if formula is None and name.sheet is None:
        local_formulas = [entry.formula for entry in user_names if entry.name.lower() == name.name.lower()]
        if len(local_formulas) > 1:
            raise CellnetError(f"several sheets define `{name.name}`", f"write it as Sheet!{name.name}")
        formula = next(iter(local_formulas), None)
    if formula is None:
        hint = suggest_choice(name.name, (entry.name for entry in user_names)) if user_names else _SYNTAX_HINT
        raise CellnetError(f"{source.document.name} does not define the name `{name.name}`", hint)
    return _parse_reference(formula)


def _to_array(data: Any) -> np.ndarray:
    """Preserve the Python types in lists: numpy would convert [1, "a"] to strings and [1, True] to integers."""
    if hasattr(data, "__array__"):
        return np.asarray(data)
    if isinstance(data, list | tuple) and data and all(isinstance(item, np.ndarray) for item in data):
        layouts = {(item.shape, item.dtype) for item in data}
        return np.stack(data) if len(layouts) == 1 else np.fromiter(data, object)
    return np.array(data, object)


def is_compatible_shape(shape: tuple[int, ...], area_shape: tuple[int, int]) -> bool:
    """Return whether `shape` is `area_shape` or its flattened form, ignoring axes of length 1."""
    squeezed = [length for length in shape if length != 1]
    return squeezed in ([length for length in area_shape if length != 1], [math.prod(area_shape)])


def _format_shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "1"


def to_cell_values(data: Any, area: Area) -> Values:
    """Convert `data` to Values of shape (area.size,), in row-major order. A scalar is broadcast."""
    array = _to_array(data)
    if array.ndim and not is_compatible_shape(array.shape, area.shape):
        expected, actual = _format_shape(area.shape), _format_shape(array.shape)
        raise CellnetError(f"{area} is {expected} cells, but the values are {actual}")
    try:
        return Values.from_data(array.reshape(-1)).broadcast_to((area.size,))
    except CellnetError as error:
        raise CellnetError(f"cannot set {area}: {error.message}", error.hint) from None


def to_sample_arrays(inputs: Sequence[Any], areas: Sequence[Area]) -> list[np.ndarray]:
    """Convert each of `inputs` to an array of shape (samples, height, width) for its area."""
    if not inputs:
        raise CellnetError("a sweep requires at least one input")
    arrays = [_to_array(data) for data in inputs]
    for array, area in zip(arrays, areas, strict=True):
        if array.ndim == 0 or (len(array) and not is_compatible_shape(array.shape[1:], area.shape)):
            expected, actual = _format_shape(area.shape), _format_shape(array.shape)
            message = f"{area} takes samples of shape {expected}, but the array has shape {actual}"
            raise CellnetError(message, "the first axis counts the samples")
        if len(array) != len(arrays[0]):
            raise CellnetError(f"{areas[0]} is given {len(arrays[0])} samples, but {area} is given {len(array)}")
    return [array.reshape(len(array), *area.shape) for array, area in zip(arrays, areas, strict=True)]

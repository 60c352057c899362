"""Functions that test the type of a value."""

from collections.abc import Callable

import numpy as np

from cellnet.engine.closures import Lambda
from cellnet.engine.frame import get_result_shape
from cellnet.engine.functions.declaration import mask_with_error, register_function
from cellnet.engine.functions.parameters import Cells, Context, FirstCell, StrictNumber, ValueOrError
from cellnet.engine.storage.values import BLANK, BOOLEAN, ERROR_KIND, FIRST_ERROR, NUMBER, OMITTED, TEXT, Values
from cellnet.formula.values import CellError


def _register_predicate(name: str, predicate: Callable[[np.ndarray], np.ndarray]) -> None:
    @register_function(name)
    def has_kind(value: ValueOrError) -> np.ndarray:
        return predicate(value.kinds)


_register_predicate("ISNUMBER", lambda kind: kind == NUMBER)
_register_predicate("ISBLANK", lambda kind: kind == BLANK)
_register_predicate("ISLOGICAL", lambda kind: kind == BOOLEAN)
_register_predicate("ISTEXT", lambda kind: kind == TEXT)
_register_predicate("ISNONTEXT", lambda kind: kind != TEXT)
_register_predicate("ISERROR", lambda kind: kind >= FIRST_ERROR)
_register_predicate("ISNA", lambda kind: kind == ERROR_KIND[CellError.NA])
_register_predicate("ISERR", lambda kind: (kind >= FIRST_ERROR) & (kind != ERROR_KIND[CellError.NA]))


@register_function("N")
def to_number_or_zero(value: FirstCell) -> Values:
    return Values(value.number)


@register_function("NA")
def get_na_error() -> CellError:
    return CellError.NA


@register_function("ISEVEN")
def is_even(number: StrictNumber) -> np.ndarray:
    return np.trunc(number) % 2 == 0


@register_function("ISODD")
def is_odd(number: StrictNumber) -> np.ndarray:
    return ~is_even(number)


@register_function("ERROR.TYPE")
def get_error_code(value: ValueOrError) -> Values:
    return mask_with_error(value.kinds - (FIRST_ERROR - 1.0), value.kinds < FIRST_ERROR, CellError.NA)


@register_function("TYPE")
def get_type_code(value: Cells, *, context: Context) -> np.ndarray | int:
    """Return 1 for a number or blank, 2 for text, 4 for a boolean, 16 for an error, 64 for an array, 128 for LAMBDA."""
    if isinstance(value, Lambda):
        return 128
    if get_result_shape(value) != (1, 1):
        return 64
    return np.array([1, 1, 4, 2, 16]).take(context.frame.read_array(value).kinds, mode="clip")


@register_function("ISOMITTED")
def is_omitted(value: Cells) -> bool:
    return value is OMITTED

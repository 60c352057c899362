"""`@register_function` declares a spreadsheet function. Its signature determines arity, coercion and broadcasting.

An implementation receives arrays of shape (cells, rows, columns, samples). It returns floats (NaN and infinity become
#NUM!), booleans, Python values in an object array, `Values` or a `Range`. Errors in its arguments are propagated
automatically. With parameters such as `Str` and `Int`, it is instead called with Python values, once per element.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import numpy as np

from cellnet.engine.coercion import to_texts
from cellnet.engine.frame import EvaluationFrame, FormulaResult
from cellnet.engine.functions.parameters import Context, Form, Parameter
from cellnet.engine.signals import MAX_ARRAY_TEXT, FunctionError, LaneDivergence, check_array_size, check_text_size
from cellnet.engine.storage.ranges import Range
from cellnet.engine.storage.values import MAX_TEXT_LENGTH, Values, broadcast_values, mark_errors, merge_errors
from cellnet.formula.values import CellError, CellValue

FUNCTIONS: dict[str, SheetFunction] = {}


class _ParameterList(NamedTuple):
    positional: list[Parameter]
    required_count: int
    variadic: list[Parameter]  # of `*args`; the arguments cycle through them
    has_context: bool


@dataclass(eq=False)
class SheetFunction:
    """A registered spreadsheet function or operator."""

    name: str
    implementation: Callable[..., Any]
    computes_references: bool  # it may read cells that the formula's text does not reference
    reads_any_sheet: bool

    @cached_property
    def _parameters(self) -> _ParameterList:
        declared = inspect.signature(self.implementation).parameters
        fixed = [entry for entry in declared.values() if entry.kind is entry.POSITIONAL_OR_KEYWORD]
        starred = [entry.annotation for entry in declared.values() if entry.kind is entry.VAR_POSITIONAL]
        positional = [_parse_annotation(entry.annotation)[0] for entry in fixed]
        required_count = sum(entry.default is entry.empty for entry in fixed)
        variadic = _parse_annotation(starred[0]) if starred else []
        return _ParameterList(positional, required_count, variadic, "context" in declared)

    def accepts_argument_count(self, count: int) -> bool:
        positional, required_count, variadic, _ = self._parameters
        return count >= max(required_count, 1) if variadic else required_count <= count <= len(positional)

    def get_parameter(self, index: int) -> Parameter:
        positional, _, variadic, _ = self._parameters
        return positional[index] if index < len(positional) else variadic[(index - len(positional)) % len(variadic)]

    def build_caller(
        self, count: int, is_array_context: bool, form: Form = Form.SCALAR
    ) -> Callable[..., FormulaResult]:
        """Return a callable that takes a frame and `count` evaluated arguments, and returns the function's result."""
        parameters = [self.get_parameter(index) for index in range(count)]
        is_elementwise = any(parameter.is_elementwise for parameter in parameters)
        implementation = partial(_apply_elementwise, self.implementation) if is_elementwise else self.implementation
        converters = [(index, parameter.convert) for index, parameter in enumerate(parameters) if parameter.convert]
        scalar_indices = [index for index, parameter in enumerate(parameters) if parameter.form is Form.SCALAR]
        must_align, has_context = is_array_context and len(scalar_indices) > 1, self._parameters.has_context

        def call_function(frame: EvaluationFrame, *evaluated: Any) -> FormulaResult:
            arguments, errors = list(evaluated), None
            if must_align:
                _align_arguments(arguments, scalar_indices)
            for index, convert in converters:
                if arguments[index] is not None:
                    if convert is to_texts:
                        arguments[index] = frame.clear_inactive_lanes(arguments[index])
                    arguments[index], argument_errors = convert(arguments[index])
                    if argument_errors is not None:
                        errors = merge_errors(errors, argument_errors)
            try:
                if has_context:
                    result = _to_result(implementation(*arguments, context=Context(frame, form, is_array_context)))
                else:
                    result = _to_result(implementation(*arguments))
            except FunctionError as failure:
                result = Values.from_scalar(failure.error)
            return result if errors is None else _propagate_errors(frame, result, errors)

        return call_function


def register_function[Implementation: Callable[..., Any]](
    *names: str, computes_references: bool = False, reads_any_sheet: bool = False
) -> Callable[[Implementation], Implementation]:
    """Return a decorator that adds an implementation to `FUNCTIONS` under each of `names`."""

    def add_implementation(implementation: Implementation) -> Implementation:
        for name in names:
            FUNCTIONS[name] = SheetFunction(name, implementation, computes_references, reads_any_sheet)
        return implementation

    return add_implementation


def _propagate_errors(frame: EvaluationFrame, result: FormulaResult, errors: np.ndarray) -> FormulaResult:
    """Apply the arguments' `errors` to `result`. An error in a scalar argument replaces a result of any size."""
    if errors.shape[1:3] == (1, 1) and not (isinstance(result, Values) and result.is_scalar):
        if not errors.all():
            raise LaneDivergence
        result = Values.from_scalar(None)
    values, error_values = align_arrays([frame.read_array(result), Values(np.zeros(errors.shape), errors)])
    return values.with_errors(error_values.errors)


def _apply_elementwise(implementation: Callable[..., CellValue], *arguments: Any, **context: Context) -> np.ndarray:
    """Call `implementation` for each element of the broadcast `arguments`. Returns an object array."""
    character_count = 0

    @lru_cache(2**12, typed=True)  # a table column usually has few distinct strings
    def compute_element(*elements: Any) -> CellValue:
        nonlocal character_count
        try:
            result = implementation(*elements, **context)
            if isinstance(result, str):
                if (character_count := character_count + len(result)) > MAX_ARRAY_TEXT:
                    check_text_size(character_count, np.broadcast_shapes(*map(np.shape, arguments)))
                return result if len(result) <= MAX_TEXT_LENGTH else CellError.VALUE
            return CellError.NUM if isinstance(result, int | float) and not math.isfinite(result) else result
        except FunctionError as failure:
            return failure.error
        except OverflowError, ValueError:
            return CellError.NUM

    return np.asarray(np.frompyfunc(compute_element, len(arguments), 1)(*arguments), object)


def _to_result(returned: Any) -> FormulaResult:
    if isinstance(returned, np.ndarray):
        return to_values(returned)
    return returned if isinstance(returned, (Values, Range)) else Values.from_scalar(returned)


def to_values(array: np.ndarray) -> Values:
    """Convert an array of any dtype to `Values` of the same shape. NaN and infinity become #NUM!."""
    match array.dtype.kind:
        case "f":
            flat = array.ravel("K")
            if flat.dot(flat) < math.inf:  # numpy's fastest test that all elements are finite
                return Values(array)
            return Values(array).with_errors(mark_errors(~np.isfinite(array), CellError.NUM))
        case "b":
            return Values.from_booleans(array)
    return Values.from_data(array)


def mask_with_error(array: np.ndarray, condition: np.ndarray, error: CellError) -> Values:
    """Return `array` as `Values`, with `error` where `condition` is true."""
    return to_values(array).with_errors(mark_errors(condition, error))


def _parse_annotation(annotation: Any) -> list[Parameter]:
    if get_origin(annotation) is Annotated:
        return list(get_args(annotation)[1:])
    return [_parse_annotation(get_args(annotation)[0])[0]._replace(may_be_omitted=True)]  # `Number | None`


def align_arrays(arrays: Sequence[Values]) -> list[Values]:
    """Broadcast the operands of an elementwise operation to the largest height and width among them."""
    height, width = (max((array.shape[axis] for array in arrays), default=1) for axis in (1, 2))
    check_array_size(height, width, *(array.number for array in arrays))
    return [broadcast_values(array, height, width) for array in arrays]


def _align_arguments(arguments: list[Any], indices: list[int]) -> None:
    """Align the arguments at `indices` in place, skipping omitted ones."""
    indices = [index for index in indices if arguments[index] is not None]
    for index, array in zip(indices, align_arrays([arguments[index] for index in indices]), strict=True):
        arguments[index] = array

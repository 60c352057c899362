"""Parameter types. A function's annotations declare how each argument is evaluated and converted."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Annotated, Any, NamedTuple

import numpy as np

from cellnet.engine.coercion import replace_blanks, to_booleans, to_numbers, to_strict_numbers, to_texts
from cellnet.engine.frame import EvaluationFrame, FormulaResult
from cellnet.engine.signals import LaneDivergence, require_uniform
from cellnet.engine.storage.ranges import GatheredRange, Range, read_packed
from cellnet.engine.storage.values import BOOLEAN, NUMBER, TEXT, ErrorKinds, Values, concatenate, find_first_error
from cellnet.formula.values import CellValue


class Form(Enum):
    """The form in which the consumer of an expression needs its result."""

    SCALAR = auto()  # one value; an array argument broadcasts the function over its elements
    ARRAY = auto()  # an entire range or array
    ADDRESS = auto()  # a reference whose values are not read
    REFERENCE = auto()  # like ARRAY, but the function treats a range differently from an array
    BRANCH = auto()  # evaluated lazily, in the form that the function's own consumer needs


class ArrayMode(Enum):
    """Whether operators inside the argument apply to entire ranges in a formula not entered as an array."""

    INHERIT = auto()  # SUM(A1:A3*2) does not
    ARRAY = auto()  # SUMPRODUCT(A1:A3*2) does
    AS_ENTERED = auto()  # IF's condition does not, even inside SUMPRODUCT


class Parameter(NamedTuple):
    """How one argument is evaluated, read from the grid and converted."""

    form: Form
    mode: ArrayMode = ArrayMode.INHERIT
    read: Callable[[EvaluationFrame, FormulaResult], Any] | None = None
    convert: Callable[[Any], tuple[Any, ErrorKinds]] | None = None  # its errors become the function's result
    may_be_omitted: bool = False  # an empty argument, as in F(1,,3), is then passed as None instead of a blank
    is_elementwise: bool = False  # the function takes Python values, and is called for each element


class Context(NamedTuple):
    """The call site. It is passed to an implementation that has the keyword parameter `context`."""

    frame: EvaluationFrame
    form: Form
    is_array: bool  # whether ranges are evaluated as arrays, without implicit intersection


class AggregateArgument(NamedTuple):
    """The values of an argument that an aggregate function treats as a flat list."""

    values: Values
    is_direct: bool = False  # a scalar that is not a reference: "2" and TRUE then count as numbers

    @staticmethod
    def from_parts(parts: Sequence[AggregateArgument]) -> AggregateArgument:
        """Concatenate `parts` into one column, of shape (cells, elements, 1, samples)."""
        columns = [part.values.reshape(part.values.shape[0], -1, 1, part.values.shape[3]) for part in parts]
        return AggregateArgument(concatenate(columns, axis=1))


class MaskedNumbers(NamedTuple):
    """Numbers of shape (elements, cells, 1, 1, samples), so that reducing axis 0 leaves the standard four axes."""

    numbers: np.ndarray  # 0 where `is_present` is false
    is_present: np.ndarray | None  # None if all are present

    @property
    def size(self) -> np.ndarray:
        """The count of present numbers in each lane."""
        return np.full((1, 1, 1, 1), len(self.numbers)) if self.is_present is None else self.is_present.sum(axis=0)

    def fill_missing(self, fill_value: float) -> np.ndarray:
        return self.numbers if self.is_present is None else np.where(self.is_present, self.numbers, fill_value)

    @staticmethod
    def from_parts(parts: Sequence[MaskedNumbers]) -> MaskedNumbers:
        """Concatenate `parts` along the element axis, broadcasting the other axes."""
        if len(parts) == 1:
            return parts[0]
        lane_shape = np.broadcast_shapes(*(part.numbers.shape[1:] for part in parts))

        def concatenate_arrays(arrays: list[Any]) -> np.ndarray:
            shapes = [(len(part.numbers), *lane_shape) for part in parts]
            return np.concatenate(list(map(np.broadcast_to, arrays, shapes, strict=True)))

        masks = [True if part.is_present is None else part.is_present for part in parts]
        return MaskedNumbers(concatenate_arrays([part.numbers for part in parts]), concatenate_arrays(masks))


def flatten_elements(array: np.ndarray) -> np.ndarray:
    """Reshape (cells, rows, columns, samples) to (rows * columns, cells, 1, 1, samples)."""
    cell_count, _, _, sample_count = array.shape
    return array.reshape(cell_count, -1, 1, 1, sample_count).swapaxes(0, 1)


def read_aggregate_argument(frame: EvaluationFrame, result: FormulaResult) -> AggregateArgument:
    return AggregateArgument(frame.read_array(result, read_packed), not isinstance(result, Range) and result.is_scalar)


def _build_kind_filter(*kinds: int) -> Callable[[AggregateArgument], tuple[MaskedNumbers, ErrorKinds]]:
    """Return a converter that keeps only the values of these `kinds` from ranges and arrays."""

    def filter_values(argument: AggregateArgument) -> tuple[MaskedNumbers, ErrorKinds]:
        values = argument.values
        if values.kind is None:
            return MaskedNumbers(flatten_elements(values.number), None), None
        if argument.is_direct:
            numbers, errors = to_numbers(values)
            return MaskedNumbers(numbers[None], None), errors
        mask = np.isin(values.kind, kinds)
        return MaskedNumbers(flatten_elements(values.number * mask), flatten_elements(mask)), find_first_error(values)

    return filter_values


def _to_masked_booleans(argument: AggregateArgument) -> tuple[MaskedNumbers, ErrorKinds]:
    if not argument.is_direct:
        return _build_kind_filter(NUMBER, BOOLEAN)(argument)
    booleans, errors = to_booleans(argument.values)
    is_present = None if errors is None else (errors == 0)[None]  # other text is skipped, as in a cell
    return MaskedNumbers(booleans[None], is_present), argument.values.errors


def _to_integers(values: Values) -> tuple[np.ndarray, ErrorKinds]:
    numbers, errors = to_numbers(values)
    return np.clip(numbers, -(2**53), 2**53).astype(np.int64), errors


def _to_uniform_int(values: Values) -> tuple[int, ErrorKinds]:
    integers, errors = _to_integers(values)
    if errors is not None:
        require_uniform(errors)
    return require_uniform(integers), errors


def _to_objects(values: Values) -> tuple[np.ndarray, ErrorKinds]:
    return values.to_array().astype(object), values.errors


def _read_single_lane(frame: EvaluationFrame, result: FormulaResult) -> Values:
    values = frame.read_array(result)
    if values.shape[0] * values.shape[3] > 1:
        raise LaneDivergence
    return values


def _read_first_cell(frame: EvaluationFrame, result: FormulaResult) -> Values:
    """Read only the first cell of a range. An array is returned unchanged."""
    return frame.read_array(Range(result.corners, 1, 1, result.is_scheduled)) if isinstance(result, Range) else result


def _to_lookup_value(values: Values) -> tuple[Values, ErrorKinds]:
    return replace_blanks(values), values.errors


def _extract_errors(values: Values) -> tuple[Values, ErrorKinds]:
    return values, values.errors


# Scalar parameters, passed as arrays. `UniformInt` determines a shape or a mode, so all lanes must agree on it.
Number = Annotated[np.ndarray, Parameter(Form.SCALAR, convert=to_numbers)]
StrictNumber = Annotated[np.ndarray, Parameter(Form.SCALAR, convert=to_strict_numbers)]
Integer = Annotated[np.ndarray, Parameter(Form.SCALAR, convert=_to_integers)]
UniformInt = Annotated[int, Parameter(Form.SCALAR, convert=_to_uniform_int)]
Logical = Annotated[np.ndarray, Parameter(Form.SCALAR, convert=to_booleans)]
Text = Annotated[np.ndarray, Parameter(Form.SCALAR, convert=to_texts)]
Value = Annotated[Values, Parameter(Form.SCALAR, convert=_extract_errors)]
LookupValue = Annotated[Values, Parameter(Form.SCALAR, convert=_to_lookup_value)]
FirstCell = Annotated[Values, Parameter(Form.REFERENCE, ArrayMode.INHERIT, _read_first_cell, _extract_errors)]
ValueOrError = Annotated[Values, Parameter(Form.SCALAR)]
Condition = Annotated[Values, Parameter(Form.SCALAR, ArrayMode.AS_ENTERED)]
Branch = Annotated[Callable[[], FormulaResult], Parameter(Form.BRANCH)]

# Scalar parameters, passed as Python values, one element per call.
Float = Annotated[float, Parameter(Form.SCALAR, convert=to_numbers, is_elementwise=True)]
Int = Annotated[int, Parameter(Form.SCALAR, convert=_to_integers, is_elementwise=True)]
Str = Annotated[str, Parameter(Form.SCALAR, convert=to_texts, is_elementwise=True)]
Bool = Annotated[bool, Parameter(Form.SCALAR, convert=to_booleans, is_elementwise=True)]
Scalar = Annotated[CellValue, Parameter(Form.SCALAR, convert=_to_objects, is_elementwise=True)]

# Parameters of aggregate functions.
_AGGREGATE = Parameter(Form.ARRAY, ArrayMode.INHERIT, read_aggregate_argument)
Aggregate = Annotated[AggregateArgument, _AGGREGATE]
Numbers = Annotated[MaskedNumbers, _AGGREGATE._replace(convert=_build_kind_filter(NUMBER))]
NonBlanks = Annotated[MaskedNumbers, _AGGREGATE._replace(convert=_build_kind_filter(NUMBER, BOOLEAN, TEXT))]
Booleans = Annotated[MaskedNumbers, _AGGREGATE._replace(convert=_to_masked_booleans)]

# Arrays and references. The values of a `LaneArray` determine a shape, so it is evaluated one lane at a time.
LookupRange = Annotated[GatheredRange, Parameter(Form.ARRAY, ArrayMode.INHERIT, EvaluationFrame.read_range)]
ArrayRange = Annotated[GatheredRange, Parameter(Form.ARRAY, ArrayMode.ARRAY, EvaluationFrame.read_range)]
Array = Annotated[Values, Parameter(Form.ARRAY, ArrayMode.ARRAY, EvaluationFrame.read_array)]
LaneArray = Annotated[Values, Parameter(Form.ARRAY, ArrayMode.ARRAY, _read_single_lane)]
EnteredArray = Annotated[Values, Parameter(Form.ARRAY, ArrayMode.AS_ENTERED, EvaluationFrame.read_array)]
Cells = Annotated[FormulaResult, Parameter(Form.ARRAY, ArrayMode.ARRAY)]
Address = Annotated[FormulaResult, Parameter(Form.ADDRESS, ArrayMode.ARRAY)]

# For `*args` that alternate between two types.
ConditionPairs = Annotated[Any, Parameter(Form.SCALAR, ArrayMode.AS_ENTERED), Parameter(Form.BRANCH)]
CriteriaPairs = Annotated[Any, Parameter(Form.ARRAY, ArrayMode.ARRAY), Parameter(Form.SCALAR)]
_SORT_DIRECTION = Parameter(Form.SCALAR, convert=_to_uniform_int, may_be_omitted=True)
SortKeyPairs = Annotated[Any, Parameter(Form.ARRAY, ArrayMode.ARRAY, _read_single_lane), _SORT_DIRECTION]

"""Logical functions. A branch is evaluated only if some lane selects it."""

from collections.abc import Callable, Sequence

import numpy as np

from cellnet.engine.coercion import replace_blanks, to_booleans
from cellnet.engine.frame import FormulaResult
from cellnet.engine.functions.declaration import align_arrays, mask_with_error, register_function
from cellnet.engine.functions.operators import compare_values
from cellnet.engine.functions.parameters import (
    Booleans,
    Branch,
    Condition,
    ConditionPairs,
    Context,
    Form,
    Logical,
    Number,
    ValueOrError,
)
from cellnet.engine.signals import LaneDivergence, StaleReferenceError, UnsupportedFormulaError, require_condition
from cellnet.engine.storage.ranges import Range
from cellnet.engine.storage.values import (
    ERROR_KIND,
    FIRST_ERROR,
    ErrorKinds,
    Values,
    broadcast_values,
    mark_errors,
    merge_errors,
    select_values,
)
from cellnet.formula.values import CellError

type Case = tuple[np.ndarray, Callable[[], FormulaResult]]  # a mask and the branch that it selects


def select_branches(cases: Sequence[Case], errors: ErrorKinds, context: Context) -> FormulaResult:
    """Return, for each element, its error or else the result of the one branch whose mask is true there."""
    frame, shape = context.frame, cases[0][0].shape
    is_array = shape[1:3] != (1, 1)
    if errors is not None:
        cases = [(mask & (errors == 0), branch) for mask, branch in cases]
    active_cases = [(mask, branch) for mask, branch in cases if np.count_nonzero(mask)]
    if not active_cases:
        return Values(np.zeros(shape)).with_errors(errors)
    if len(active_cases) == 1 and errors is None and not is_array:
        return active_cases[0][1]()

    try:
        results = [branch() if is_array else frame.evaluate_branch(mask, branch) for mask, branch in active_cases]
        arrays = [frame.read_array(result) for result in results]
    except UnsupportedFormulaError, StaleReferenceError:
        if shape[0] == shape[3] == 1:
            raise
        raise LaneDivergence from None  # the exception may come only from lanes that do not select that branch
    if not is_array and not _is_mergeable(results, arrays, errors, context):
        raise LaneDivergence

    height, width = (max(shape[axis], *(array.shape[axis] for array in arrays)) for axis in (1, 2))
    merged = broadcast_values(arrays[-1], height, width)
    for (mask, _), array in zip(active_cases[:-1], arrays, strict=False):
        full_mask = broadcast_values(Values(mask), height, width).number.astype(bool, copy=False)
        merged = select_values(full_mask, broadcast_values(array, height, width), merged)
    if not is_array:
        return merged.with_errors(errors)
    # An array of conditions sets the size of the result, with #N/A where it is smaller than a branch.
    conditions = broadcast_values(Values(np.zeros(shape)).with_errors(errors), height, width)
    return merged.broadcast_to(np.broadcast_shapes(merged.shape, conditions.shape)).with_errors(conditions.errors)


def _is_mergeable(results: list[FormulaResult], arrays: list[Values], errors: ErrorKinds, context: Context) -> bool:
    """Return whether one array is equivalent to the `results` that the lanes would get if evaluated separately."""
    if len({array.shape[1:3] for array in arrays} | ({(1, 1)} if errors is not None else set())) > 1:
        return False
    referenced = [array for result, array in zip(results, arrays, strict=True) if isinstance(result, Range)]
    if context.form is Form.REFERENCE and not all(array.is_scalar for array in referenced):
        return False
    return not referenced or (context.form is not Form.ADDRESS and all(array.kind is None for array in referenced))


@register_function("IF")
def evaluate_if(
    condition: Condition, if_true: Branch, if_false: Branch = lambda: Values.from_scalar(False), *, context: Context
) -> FormulaResult:
    is_true, errors = to_booleans(condition)
    return select_branches([(is_true, if_true), (~is_true, if_false)], errors, context)


@register_function("CHOOSE")
def select_by_index(index: Number, first: Branch, *others: Branch, context: Context) -> FormulaResult:
    index = np.trunc(index)
    cases = [(index == branch_index, branch) for branch_index, branch in enumerate((first, *others), 1)]
    return select_branches(cases, mark_errors((index < 1) | (index > len(cases)), CellError.VALUE), context)


@register_function("IFS")
def evaluate_ifs(*pairs: ConditionPairs, context: Context) -> FormulaResult:
    require_condition(len(pairs) % 2 == 0)
    return _select_first_true(list(map(to_booleans, pairs[::2])), pairs[1::2], None, context)


@register_function("SWITCH")
def evaluate_switch(value: ValueOrError, *rest: Branch, context: Context) -> FormulaResult:
    """`rest` alternates keys and results, and may end with a default."""
    operands = align_arrays([value, *(context.frame.read_array(key()) for key in rest[:-1:2])])
    value, *keys = map(replace_blanks, operands)  # unlike with "=", a blank equals 0 but neither FALSE nor ""
    conditions = [(compare_values(value, key) == 0, merge_errors(value.errors, key.errors)) for key in keys]
    return _select_first_true(conditions, rest[1::2], rest[-1] if len(rest) % 2 else None, context)


def _select_first_true(
    conditions: list[tuple[np.ndarray, ErrorKinds]],
    branches: Sequence[Branch],
    default: Branch | None,
    context: Context,
) -> FormulaResult:
    """Select the branch of the first true condition, or else `default` or #N/A. Errors after it are ignored."""
    is_pending = np.ones(np.broadcast_shapes(*(is_true.shape for is_true, _ in conditions), (1, 1, 1, 1)), bool)
    cases, errors = [], None
    for (is_true, condition_errors), branch in zip(conditions, branches, strict=True):
        if condition_errors is not None:
            errors = merge_errors(errors, condition_errors * is_pending)
            is_pending = is_pending & (condition_errors == 0)
        cases.append((is_pending & is_true, branch))
        is_pending = is_pending & ~is_true
    cases.append((is_pending, default or (lambda: Values.from_scalar(CellError.NA))))
    return select_branches(cases, errors if errors is not None and errors.any() else None, context)


def _apply_fallback(is_error: np.ndarray, value: Values, fallback: Branch, context: Context) -> FormulaResult:
    value_case: Case = ~is_error, lambda: replace_blanks(value)
    fallback_case: Case = is_error, lambda: replace_blanks(context.frame.read_array(fallback()))
    return select_branches([value_case, fallback_case], None, context)


@register_function("IFERROR")
def replace_errors(value: Condition, fallback: Branch, *, context: Context) -> FormulaResult:
    return _apply_fallback(value.kinds >= FIRST_ERROR, value, fallback, context)


@register_function("IFNA")
def replace_na_errors(value: Condition, fallback: Branch, *, context: Context) -> FormulaResult:
    return _apply_fallback(value.kinds == ERROR_KIND[CellError.NA], value, fallback, context)


def _register_connective(name: str, predicate: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> None:
    """`predicate` takes the count of true arguments and the count of all arguments."""

    @register_function(name)
    def combine_booleans(*arguments: Booleans) -> Values:
        total_count = sum((argument.size for argument in arguments), np.array(0))
        true_count = sum((np.count_nonzero(argument.numbers, axis=0) for argument in arguments), np.array(0))
        return mask_with_error(predicate(true_count, total_count), total_count == 0, CellError.VALUE)


_register_connective("AND", lambda true_count, total_count: true_count == total_count)
_register_connective("OR", lambda true_count, total_count: true_count > 0)
_register_connective("XOR", lambda true_count, total_count: true_count % 2 == 1)


@register_function("NOT")
def negate_boolean(condition: Logical) -> np.ndarray:
    return ~condition


register_function("TRUE")(lambda: True)
register_function("FALSE")(lambda: False)

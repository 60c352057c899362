"""Closures: the values of LAMBDA expressions."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from cellnet.engine.frame import EvaluationFrame, Evaluator, FormulaResult
from cellnet.engine.signals import UnsupportedFormulaError
from cellnet.engine.storage.values import OMITTED, Values
from cellnet.formula.values import CellError

MAX_DEPTH = 512
MAX_CALLS = 1_000_000

_RECURSION_LIMIT = 8000
_VALUE_ERROR = Values.from_scalar(CellError.VALUE)


class Lambda(Values):
    """A function value. Used as anything other than a function, it is #VALUE!."""

    __slots__ = ("_body", "_parameters", "_required_count", "_scope")

    def __init__(
        self, parameters: Sequence[str], required_count: int, body: Evaluator, scope: Mapping[str, FormulaResult]
    ) -> None:
        super().__init__(_VALUE_ERROR.number, _VALUE_ERROR.kind)
        self._parameters, self._required_count, self._body, self._scope = parameters, required_count, body, scope

    def accepts_argument_count(self, count: int) -> bool:
        return self._required_count <= count <= len(self._parameters)

    def __call__(self, frame: EvaluationFrame, *arguments: FormulaResult) -> FormulaResult:
        if not self.accepts_argument_count(len(arguments)):
            return _VALUE_ERROR
        frame.call_count += 1
        if frame.call_depth >= MAX_DEPTH or frame.call_count > MAX_CALLS:
            raise UnsupportedFormulaError(f"calls LAMBDA more than {MAX_DEPTH} deep, or more than {MAX_CALLS:,} times")
        bindings = dict.fromkeys(self._parameters, OMITTED) | dict(zip(self._parameters, arguments, strict=False))
        saved_state = frame.scope, frame.call_depth, frame.active_lanes
        frame.scope, frame.call_depth = {**self._scope, **bindings}, frame.call_depth + 1
        frame.active_lanes = None  # MAP and similar functions redefine the lanes
        try:
            if frame.call_depth > 1:
                return self._body(frame)
            with increase_recursion_limit():
                return self._body(frame)
        except RecursionError:
            raise UnsupportedFormulaError("nests LAMBDA calls too deeply") from None
        finally:
            frame.scope, frame.call_depth, frame.active_lanes = saved_state


def limit_call_count(body: Evaluator) -> Evaluator:
    """Count evaluations of a defined name as calls: names that each use the next twice take exponential time."""

    def evaluate(frame: EvaluationFrame) -> FormulaResult:
        frame.call_count += 1
        if frame.call_count > MAX_CALLS:
            raise UnsupportedFormulaError(f"uses defined names or LAMBDA more than {MAX_CALLS:,} times")
        return body(frame)

    return evaluate


def invoke_lambda(frame: EvaluationFrame, function: FormulaResult, *arguments: FormulaResult) -> FormulaResult:
    """Call `function`. If it is not a Lambda, return its error value, or else #VALUE!."""
    if isinstance(function, Lambda):
        return function(frame, *arguments)
    return _VALUE_ERROR.with_errors(frame.read_scalar(function).errors)


@contextmanager
def increase_recursion_limit() -> Iterator[None]:
    """Temporarily increase Python's recursion limit enough for MAX_DEPTH nested calls."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)

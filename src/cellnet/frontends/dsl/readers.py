"""Parse a statement's values and options into Python values."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from cellnet.errors import suggest_choice
from cellnet.frontends.dsl.diagnostics import Span, SpecError
from cellnet.frontends.dsl.spec import FileReference
from cellnet.frontends.dsl.syntax import Statement, Value, ValueKind
from cellnet.frontends.options import validate_interval
from cellnet.nn.shapes import format_shape

type ValueParser = Callable[[Value], Any]

# Other libraries' terms, which are seldom close in spelling to cellnet's.
_SYNONYMS = {
    **{"mse": "squared_error", "squared": "squared_error", "ce": "cross_entropy", "crossentropy": "cross_entropy"},
    **{"lr": "rate", "learning_rate": "rate", "batch_size": "batch", "biases": "bias", "decay": "weight_decay"},
    **{"swish": "silu", "identity": "linear", "logistic": "sigmoid", "layer": "dense", "classes": "labels"},
    **{"conv2d": "conv", "pool": "maxpool", "globalpool": "avgpool", "skip": "add"},
    **{"onnx": "model", "deviation": "std"},
}


def build_unknown_error(span: Span, word: str, noun: str, choices: Collection[str]) -> SpecError:
    """Return the error for a `word` that is not in `choices`, with a suggestion."""
    synonym = _SYNONYMS.get(word.lower(), word)
    return span.build_error(
        f"unknown {noun} `{word}`", suggest_choice(synonym if synonym in choices else word, choices)
    )


def _build_type_error(value: Value, expected: str, example: str) -> SpecError:
    actual = "a list" if value.kind is ValueKind.LIST else f"`{value.span.text}`"
    return value.span.build_error(f"expected {expected}, found {actual}", f"for example `{example}`")


def _to_float(text: str, span: Span) -> float:
    if not math.isfinite(number := float(text.replace("−", "-"))):
        raise span.build_error("this number is too large for a cell")
    return number


def flatten_values(values: Sequence[Value], depth: int = 1) -> list[Value]:
    """Replace each list by its items, `depth` times."""
    for _ in range(depth):
        values = [item for value in values for item in value.items or [value]]
    return list(values)


def parse_number(value: Value) -> float:
    if value.kind is not ValueKind.NUMBER:
        raise _build_type_error(value, "a number", "0.5")
    return _to_float(value.text, value.span)


def create_number_parser(is_valid: Callable[[float], bool], expected: str, example: str) -> Callable[[Value], float]:
    """Return a parser for the numbers that satisfy `is_valid`, which `expected` describes."""

    def parse_valid_number(value: Value) -> float:
        if value.kind is not ValueKind.NUMBER or not is_valid(parse_number(value)):
            raise _build_type_error(value, expected, example)
        return parse_number(value)

    return parse_valid_number


parse_positive = create_number_parser(lambda x: x > 0, "a number above 0", "0.01")
parse_fraction = create_number_parser(lambda x: 0 <= x < 1, "a number from 0 to below 1", "0.1")


def create_integer_parser(minimum: int, maximum: int) -> Callable[[Value], int]:
    expected = f"an integer from {minimum} to {maximum:,}"
    parse_integer = create_number_parser(lambda x: x.is_integer() and minimum <= x <= maximum, expected, "10")
    return lambda value: int(parse_integer(value))


def create_choice_parser(noun: str, choices: Collection[str]) -> Callable[[Value], str]:
    """Return a parser for one of `choices`, in any case and with `-` for `_`."""

    def parse_choice(value: Value) -> str:
        if (word := value.text.lower().replace("-", "_")) not in choices:
            raise build_unknown_error(value.span, value.text[:40], noun, choices)
        return word

    return parse_choice


def create_list_parser(parse_item: Callable[[Value], float]) -> Callable[[Value], tuple[float, ...]]:
    """Return a parser for a list of items, or for a single item."""
    return lambda value: tuple(map(parse_item, flatten_values([value])))


def parse_boolean(value: Value) -> bool:
    return create_choice_parser("value", ["yes", "no", "true", "false"])(value) in ("yes", "true")


def parse_text(value: Value) -> str:
    if value.kind is ValueKind.LIST or not value.text.strip() or not value.text.isprintable():
        raise _build_type_error(value, "a word, or text in quotes", '"my text"')
    return value.text


def parse_file_reference(value: Value) -> FileReference:
    return FileReference(parse_text(value), value.span)


def parse_interval(value: Value) -> tuple[float, float]:
    if value.kind is not ValueKind.RANGE:
        raise _build_type_error(value, "a range", "0..255")
    minimum, maximum = (_to_float(bound, value.span) for bound in value.text.split(".."))
    with value.span.annotate_errors():
        return validate_interval(minimum, maximum)


def parse_shape(value: Value) -> tuple[float, ...]:
    """Return the lengths as floats, since they have not been checked against any limit."""
    if value.kind is ValueKind.SHAPE:
        return tuple(map(float, re.findall(r"\d+", value.text)))
    return (create_number_parser(float.is_integer, "a size or a shape", "28x28")(value),)


def parse_array(value: Value, max_rank: int = 4) -> np.ndarray:
    """Parse a number, or nested lists of numbers."""
    if value.kind is not ValueKind.LIST or not max_rank:
        return np.array(parse_number(value))
    if not any(item.kind is ValueKind.LIST for item in value.items):
        return np.array(list(map(parse_number, value.items)))
    rows = [parse_array(item, max_rank - 1) for item in value.items]
    for row, item in zip(rows, value.items, strict=True):
        if not row.ndim:
            raise _build_type_error(item, "a row in brackets", "[[1, 2], [3, 4]]")
        if row.shape != rows[0].shape:
            actual = f"{format_shape(row.shape)} {'number' if row.size == 1 else 'numbers'}"
            raise item.span.build_error(f"this row has {actual}, but the first has {format_shape(rows[0].shape)}")
    return np.array(rows)


class Arguments:
    """A statement's parsed options, and its `min_count` to `max_count` positional values."""

    def __init__(
        self,
        statement: Statement,
        example: str,
        min_count: int,
        max_count: float,
        parsers: Mapping[str, ValueParser] | None = None,
    ) -> None:
        self.statement, self.values = statement, statement.values
        self._options: dict[str, Any] = {}
        self._spans: dict[str, Span] = {}
        hint = f"for example `{example}`"
        if statement.arrow and statement.name != "sample":
            raise statement.arrow.build_error("only `sample` takes an arrow", hint)
        for key, value in statement.options:
            name = key.text.lower().replace("-", "_")
            if not parsers:
                raise key.build_error(f"`{statement.name}` takes no options", hint)
            if name not in parsers:
                raise build_unknown_error(key, key.text, f"`{statement.name}` option", parsers)
            if name in self._options:
                raise key.build_error(f"`{name}` is given twice", "remove one of them")
            self._options[name], self._spans[name] = parsers[name](value), value.span
        if len(self.values) < min_count:
            raise statement.keyword.build_error(f"`{statement.name}` is incomplete", hint)
        if len(self.values) > max_count:
            span, hint = self.values[int(max_count)].span, f"options are written key=value; {hint}"
            if span.source.text[: span.start].endswith(","):
                hint = "decimals take a point, as in 0.5, and several values take brackets, as in [0.2, 0.5]"
            raise span.build_error(f"`{statement.name}` does not take this", hint)

    def get_option(self, name: str, default: Any = None) -> Any:
        return self._options.get(name, default)

    def get_span(self, name: str) -> Span:
        """Return the location of an option's value, or of the statement if the option is absent."""
        return self._spans.get(name, self.statement.keyword)

"""The options of `compile` that determine a model, parsed from Python values or from command-line strings."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cellnet.errors import CellnetError, suggest_choice
from cellnet.ir.tensor import Shape
from cellnet.model.model import LANGUAGES
from cellnet.nn.labels import Label, format_label, to_label
from cellnet.nn.layers import InputLayer
from cellnet.nn.limits import MAX_IMAGE_SIDE, MAX_WIDTH
from cellnet.nn.shapes import find_channel_axis
from cellnet.nn.signature import InputSpec, Signature, TabularInput
from cellnet.utils.formatting import format_count

MAX_SAMPLES = 10_000
MAX_NAME_LENGTH = 100
IMPORT_OPTIONS = ("shape", "range", "sees", "mean", "std")  # a spec states these on its `input` line

_LABEL_TOKEN = re.compile(r""""[^"]*"|'[^']*'|“[^”]*”|-?\d+\s*\.\.\s*-?\d+|,|[^\s,\[\]]+""")


class Task(StrEnum):
    CLASSIFICATION = "classification"
    MULTILABEL = "multilabel"
    REGRESSION = "regression"


class Options(NamedTuple):
    shape: Shape | None = None
    range: tuple[float, float] | None = None
    sees: tuple[float, float] | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    labels: tuple[Label, ...] | None = None
    language: str | None = None
    samples: int | None = None
    task: Task | None = None
    threshold: float | None = None
    columns: tuple[str, ...] | None = None
    outputs: tuple[str, ...] | None = None

    def to_strings(self) -> dict[str, str]:
        """Serialize the options that are set, for the manifest. `parse_options` is the inverse."""
        return {key: _serialize_option(key, value) for key, value in self._asdict().items() if value is not None}


class LoadRequest(NamedTuple):
    """The arguments of a frontend."""

    path: Path
    options: Options = Options()
    content: bytes | None = None  # replaces the file at `path`, for a model in memory
    signature: Signature | None = None  # of a workbook from before signatures, to be reproduced


def parse_options(values: Mapping[str, object]) -> Options:
    """Parse Python values, command-line strings or the strings of a manifest. None means that an option is unset."""
    parsed = {}
    for key, value in values.items():
        if key not in _PARSERS:
            raise CellnetError(f"unknown option `{key:.40}`", suggest_choice(key, _PARSERS))
        if value is not None:
            parse, description = _PARSERS[key]
            try:
                with _annotate_errors(key):
                    parsed[key] = parse(value)
            except ValueError, TypeError, OverflowError:
                raise CellnetError(f"`{key}` must be {description}, not `{value!s:.60}`") from None
    return Options(**parsed)


def validate_input_shape(lengths: Sequence[float]) -> Shape:
    """Return `lengths` as integers, or raise CellnetError if they exceed the limits of an input."""
    if not 0 < min(lengths) <= math.prod(lengths) <= MAX_WIDTH:
        raise CellnetError(f"an input has from 1 to {MAX_WIDTH:,} cells")
    if len(lengths) > 1 and max(lengths) > MAX_IMAGE_SIDE:
        raise CellnetError(f"an image's sides are at most {MAX_IMAGE_SIDE:,} cells long")
    return tuple(map(int, lengths))


def validate_interval(minimum: float, maximum: float) -> tuple[float, float]:
    if not 0 < maximum - minimum < math.inf:
        raise CellnetError(
            f"in the range `{minimum:g}..{maximum:g}`, the minimum must be less than the maximum",
            "write the smaller number first, as in `0..255`",
        )
    return minimum, maximum


def validate_scaling(values: Sequence[float] | None, shape: Shape) -> None:
    """Raise CellnetError unless `mean` or `std` has one value, or one for each channel or element of the input."""
    axis = 0 if len(shape) == 1 else find_channel_axis(shape)
    expected_count = 1 if axis is None else shape[axis]
    if values and len(values) not in (1, expected_count):
        unit = "input" if len(shape) == 1 else "channel"
        message = f"{format_count(len(values), 'number')} for {format_count(expected_count, unit)}"
        raise CellnetError(message, f"give one, or one for each {unit}")


def create_input_layer(shape: Shape, options: Options) -> InputLayer:
    """Return the layer that scales an input of `shape` by the options `range`, `sees`, `mean` and `std`."""
    for key, values in ("mean", options.mean), ("std", options.std):
        with _annotate_errors(key):
            validate_scaling(values, shape)
    if options.sees and not options.range:
        raise CellnetError("`sees` needs a `range` to map from", "for example range=0..255 sees=-1..1")
    return InputLayer("input", shape, options.range, options.sees, options.mean, options.std)


def validate_sample_count(sample_count: int | None, input_spec: InputSpec, in_workbook: bool) -> None:
    if sample_count is not None and in_workbook:
        raise CellnetError("`samples` cannot limit in=workbook, which stores every training row", "remove one of them")
    if sample_count and isinstance(input_spec, TabularInput):
        raise CellnetError(
            "`samples` fills the sample picker, which a table model does not have",
            "to copy rows into the scoring sheet, run `cellnet recalc BOOK --input FILE -o scored.xlsx`",
        )


def _validate_names(names: Sequence[Label], noun: str) -> None:
    """Raise CellnetError if `names` is empty, or if a name is blank, unprintable, too long or repeated."""
    if not names:
        raise CellnetError(f"there are no {noun}s")
    seen_names = set()
    for name in map(format_label, names):
        if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
            raise CellnetError(f"a {noun} has at most {MAX_NAME_LENGTH} printable characters, and is not blank")
        if name in seen_names:
            raise CellnetError(f"the {noun} `{name}` is given twice")
        seen_names.add(name)


def expand_label_range(minimum: float, maximum: float) -> list[Label]:
    """Return the integers from `minimum` to `maximum`, inclusive."""
    if not (minimum.is_integer() and maximum.is_integer() and maximum - minimum < MAX_WIDTH):
        raise CellnetError(f"a range of labels has at most {MAX_WIDTH:,} integers", "for example `0..9`")
    return list(map(float, range(int(minimum), int(maximum) + 1)))


@contextmanager
def _annotate_errors(key: str) -> Iterator[None]:
    try:
        yield
    except CellnetError as error:
        raise CellnetError(f"`{key}`: {error.message}", error.hint) from None


def _serialize_option(key: str, value: object) -> str:
    if key in ("labels", "columns", "outputs"):
        return json.dumps(value, ensure_ascii=False)
    separator = {"shape": "x", "range": "..", "sees": ".."}.get(key, ",")
    return separator.join(map(str, value)) if isinstance(value, tuple) else str(value)


def _split_items(value: Any, separator: str = ",") -> list[Any]:
    """Return the items of a collection, of a scalar, of a JSON list, or of a string split at the regex `separator`."""
    if isinstance(value, str):
        if _is_json_list(value):
            return list(json.loads(value))
        is_bracketed = value.strip().startswith(("[", "("))
        return [item.strip() for item in re.split(separator, value.strip("[]() ") if is_bracketed else value)]
    if isinstance(value, Mapping):
        return _sort_by_index(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Iterable) and not isinstance(value, set | frozenset) else [value]


def _sort_by_index(mapping: Mapping[Any, Any]) -> list[Any]:
    """Return the names in a mapping from index to name, or from name to index. For another mapping, return its keys."""
    indices = list(map(str, range(len(mapping))))
    for keys, names in (mapping.keys(), mapping.values()), (mapping.values(), mapping.keys()):
        names_by_index = dict(zip(map(str, keys), names, strict=True))
        if names_by_index.keys() == set(indices):
            return [names_by_index[index] for index in indices]
    return list(mapping)


def _parse_number(value: Any) -> float:
    number = float(value.replace("−", "-") if isinstance(value, str) else value)
    if isinstance(value, bool) or not math.isfinite(number):
        raise ValueError(value)
    return number


def _parse_numbers(value: object, separator: str = ",", lower_bound: float = -math.inf) -> tuple[float, ...]:
    numbers = tuple(map(_parse_number, _split_items(value, separator)))
    if min(numbers) <= lower_bound:
        raise ValueError(value)
    return numbers


def _parse_shape(value: object) -> Shape:
    lengths = _parse_numbers(value, "[xX×,]")
    if not all(length.is_integer() for length in lengths):
        raise ValueError(value)
    return validate_input_shape(lengths)


def _parse_interval(value: object) -> tuple[float, float]:
    minimum, maximum = _parse_numbers(value, r"\.\.|,")
    return validate_interval(minimum, maximum)


def _parse_threshold(value: object) -> float:
    if not 0 < (threshold := _parse_number(value)) < 1:
        raise ValueError(value)
    return threshold


def _parse_sample_count(value: object) -> int:
    if not 0 <= (count := int(str(value))) <= MAX_SAMPLES:
        raise ValueError(value)
    return count


def _parse_language(value: object) -> str:
    return LANGUAGES[LANGUAGES.index(str(value).lower())]


def _to_labels(items: Sequence[object]) -> tuple[Label, ...]:
    if not all(isinstance(item, str | bytes | int | float | np.generic) for item in items):
        raise TypeError(items)
    return tuple(map(to_label, items))


def _parse_names(value: object) -> tuple[str, ...]:
    names = tuple(format_label(label).strip() for label in _to_labels(_split_items(value)))
    _validate_names(names, "name")
    return names


def _parse_labels(value: object) -> tuple[Label, ...]:
    """A string is a JSON list, a comma-separated list, or the values of a spec's `labels` line."""
    items = _split_items(value)
    if isinstance(value, str):
        tokens = _LABEL_TOKEN.findall(value)
        if "," not in tokens:
            items = [label for token in tokens for label in _parse_label_token(token)]
        elif not _is_json_list(value):
            items = [_parse_label_word(item) if item.removeprefix("-").isdecimal() else item for item in items]
    labels = _to_labels(items)
    _validate_names(labels, "label")
    return labels


def _is_json_list(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(text), list)
    return False


def _parse_label_token(token: str) -> list[Label]:
    if token[0] + token[-1] in ('""', "''", "“”"):
        return [token[1:-1]]
    if re.fullmatch(r"-?\d+\s*\.\.\s*-?\d+", token):
        return expand_label_range(*_parse_interval(token))
    return [_parse_label_word(token)]


def _parse_label_word(word: str) -> Label:
    """Return a number only if it is displayed as `word`, so that 007 stays text."""
    with suppress(ValueError):
        if format_label(number := _parse_number(word)) == word:
            return number
    return word


_PARSERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "shape": (_parse_shape, "a size or a shape, such as 3x32x32"),
    "range": (_parse_interval, "a minimum and a maximum, such as 0..255"),
    "sees": (_parse_interval, "a minimum and a maximum, such as -1..1"),
    "mean": (_parse_numbers, "one or more numbers"),
    "std": (partial(_parse_numbers, lower_bound=0), "one or more numbers above 0"),
    "labels": (_parse_labels, "a list of labels"),
    "language": (_parse_language, "`en`, `de` or `ja`"),
    "samples": (_parse_sample_count, f"an integer from 0 to {MAX_SAMPLES:,}"),
    "task": (lambda value: Task(str(value).lower()), "`classification`, `multilabel` or `regression`"),
    "threshold": (_parse_threshold, "a probability above 0 and below 1"),
    "columns": (_parse_names, "a list of names"),
    "outputs": (_parse_names, "a list of names"),
}

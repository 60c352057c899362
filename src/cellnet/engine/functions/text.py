"""Text functions."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from cellnet.engine.coercion import get_text_lengths, map_texts, text_to_number, to_texts
from cellnet.engine.functions.declaration import mask_with_error, register_function
from cellnet.engine.functions.matching import compile_wildcards
from cellnet.engine.functions.parameters import (
    Aggregate,
    AggregateArgument,
    Array,
    FirstCell,
    Float,
    Int,
    LaneArray,
    Logical,
    Scalar,
    Str,
    Text,
    UniformInt,
    Value,
    flatten_elements,
)
from cellnet.engine.functions.rounding import round_number
from cellnet.engine.signals import (
    FunctionError,
    UnsupportedFormulaError,
    check_array_size,
    check_text_size,
    require_condition,
    require_uniform,
)
from cellnet.engine.storage.values import MAX_TEXT_LENGTH, Values, find_first_error
from cellnet.formula.values import CellError
from cellnet.utils.numbers import format_number


def _to_code_units(text: str) -> str:
    """Return one character per UTF-16 code unit, which is how Excel indexes text: an emoji is two."""
    if text.isascii():
        return text
    return "".join(map(chr, np.frombuffer(text.encode("utf-16-le", "surrogatepass"), "<u2")))


def _from_code_units(code_units: str) -> str:
    return code_units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


@register_function("LEN")
def get_length(text: Str) -> int:
    return len(_to_code_units(text))


@register_function("LEFT")
def get_prefix(text: Str, count: Float = 1) -> str:
    require_condition(count >= 0)
    return text[: int(count)]


@register_function("RIGHT")
def get_suffix(text: Str, count: Float = 1) -> str:
    require_condition(count >= 0)
    return text[max(len(text) - int(count), 0) :]


@register_function("MID")
def get_substring(text: Str, start: Int, count: Float) -> str:
    require_condition(start >= 1 and count >= 0)
    return _from_code_units(_to_code_units(text)[start - 1 : start - 1 + int(count)])


@register_function("REPLACE")
def replace_substring(text: Str, start: Int, count: Int, new: Str) -> str:
    require_condition(start >= 1 and count >= 0)
    return _from_code_units(_to_code_units(text)[: start - 1] + new + _to_code_units(text)[start - 1 + count :])


@register_function("UPPER")
def to_upper_case(text: Str) -> str:
    return "".join(character if len(character.upper()) > 1 else character.upper() for character in text)


@register_function("LOWER")
def to_lower_case(text: Str) -> str:
    return text.lower()


@register_function("PROPER")
def to_title_case(text: Str) -> str:
    return re.sub(r"[^\W\d_]+", lambda word: to_upper_case(word[0][0]) + word[0][1:].lower(), text)


@register_function("TRIM")
def collapse_spaces(text: Str) -> str:
    return " ".join(filter(None, text.split(" ")))


@register_function("CLEAN")
def remove_control_characters(text: Str) -> str:
    return re.sub(r"[\x00-\x1f]", "", text)


@register_function("REPT")
def repeat_text(text: Str, count: Float) -> str:
    require_condition(count >= 0 and len(text) * int(count) <= MAX_TEXT_LENGTH)
    return text * int(count) if text else ""  # a huge count overflows even for an empty string


@register_function("EXACT")
def is_identical(first: Text, second: Text) -> np.ndarray:
    return first == second


@register_function("SUBSTITUTE")
def substitute_text(text: Str, old: Str, new: Str, occurrence: Int | None = None) -> str:
    require_condition(occurrence is None or occurrence >= 1)
    parts = text.split(old) if old else [text]
    if occurrence is None:
        require_condition(len(new) * (len(parts) - 1) <= MAX_TEXT_LENGTH)
        return new.join(parts)
    return text if occurrence >= len(parts) else old.join(parts[:occurrence]) + new + old.join(parts[occurrence:])


def _search_text(pattern: re.Pattern[str], text: str, start: int) -> int:
    """Return the 1-based position of the first match at or after `start`, or raise #VALUE!."""
    if not 1 <= start <= get_length(text) + 1 or not (match := pattern.search(_to_code_units(text), start - 1)):
        raise FunctionError(CellError.VALUE)
    return match.start() + 1


@register_function("FIND")
def find_substring(substring: Str, text: Str, start: Int = 1) -> int:
    return _search_text(re.compile(re.escape(_to_code_units(substring))), text, start)


@register_function("SEARCH")
def find_pattern(pattern: Str, text: Str, start: Int = 1) -> int:
    return _search_text(compile_wildcards(_to_code_units(pattern)), text, start)


@register_function("CHAR")
def from_cp1252_code(code: Int) -> str:
    require_condition(1 <= code <= 255)
    return bytes([code]).decode("cp1252", "ignore") or chr(code)


@register_function("CODE")
def to_cp1252_code(text: Str) -> int:
    require_condition(text)
    return text[0].encode("cp1252", "replace")[0]


@register_function("UNICHAR")
def from_code_point(code: Int) -> str:
    require_condition(1 <= code <= 0x10FFFF)
    require_condition(not 0xD800 <= code <= 0xDFFF, CellError.NA)
    return chr(code)


@register_function("UNICODE")
def to_code_point(text: Str) -> int:
    require_condition(text)
    return ord(text[0])


@register_function("T")
def to_text_or_empty(value: FirstCell) -> np.ndarray:
    return map_texts(value, str)


@register_function("HYPERLINK")
def get_link_text(target: Value, label: Value | None = None) -> Values:
    return target if label is None else label


@register_function("VALUE")
def parse_number(value: Scalar) -> float:
    """A blank is 0, and a boolean is #VALUE!."""
    number = value if isinstance(value, float) else 0.0
    if isinstance(value, str):
        number = text_to_number(value)
    require_condition(not isinstance(value, bool) and not math.isnan(number))
    return number


@register_function("TEXT")
def format_value(value: Scalar, number_format: Str) -> str:
    """Supports only digits, thousands separators, decimals and percent in `number_format`."""
    if not (match := re.fullmatch(r"(#,##)?(0+)(?:\.(0+))?(%?)", number_format)):
        raise UnsupportedFormulaError(f'uses TEXT with the format "{number_format}", which cellnet does not support')
    number = text_to_number(value) if isinstance(value, str) else value or 0.0
    if isinstance(value, bool) or not isinstance(number, float) or math.isnan(number):
        return str(value).upper() if isinstance(value, bool) else str(value)
    grouping, digits, decimals, percent = match.groups("")
    rounded = float(round_number(np.array(number * (100 if percent else 1)), np.array(len(decimals))))
    format_spec = f"{',' if grouping else ''}.{len(decimals)}f"
    integer_part, point, fraction = format(Decimal(format_number(abs(rounded))), format_spec).partition(".")
    return ("-" if rounded < 0 else "") + integer_part.zfill(len(digits)) + point + fraction + percent


@register_function("CONCATENATE")
def concatenate_texts(*texts: Str) -> str:
    return "".join(texts)


def _join_arguments(arguments: Sequence[AggregateArgument], separators: Sequence[str], skips_empty: bool) -> Values:
    """Join all elements of `arguments` in each lane, cycling through `separators`."""

    def join_lane(texts: np.ndarray) -> str:
        items = [text for text in texts if text or not skips_empty]
        return "".join(separators[(i - 1) % len(separators)] + text if i else text for i, text in enumerate(items))

    values = AggregateArgument.from_parts(arguments).values
    lanes = np.moveaxis(flatten_elements(to_texts(values)[0]), 0, -1)
    check_text_size(int(get_text_lengths(lanes).sum()) + lanes.size * max(map(len, separators)), values.shape)
    joined = np.array(list(map(join_lane, lanes.reshape(-1, lanes.shape[-1]))), object).reshape(lanes.shape[:-1])
    is_too_long = get_text_lengths(joined) > MAX_TEXT_LENGTH
    result = mask_with_error(np.where(is_too_long, "", joined), is_too_long, CellError.VALUE)
    return result.with_errors(find_first_error(values))


@register_function("CONCAT")
def concatenate_ranges(*arguments: Aggregate) -> Values:
    return _join_arguments(arguments, [""], skips_empty=True)


@register_function("TEXTJOIN")
def join_texts(separator: LaneArray, ignore_empty: Logical | None, *arrays: Array) -> Values:
    require_condition(arrays)
    skips_empty = ignore_empty is None or require_uniform(ignore_empty)
    joined = _join_arguments(list(map(AggregateArgument, arrays)), to_texts(separator)[0].ravel().tolist(), skips_empty)
    return joined.with_errors(find_first_error(separator))


@register_function("TEXTSPLIT")
def split_text(
    text: LaneArray,
    column_separators: LaneArray | None,
    row_separators: LaneArray | None = None,
    skips_empty: UniformInt | None = None,
    ignores_case: UniformInt | None = None,
    fill_value: LaneArray | None = None,
) -> Values:
    def split_string(string: str, separators: Values | None) -> list[str]:
        delimiters = [] if separators is None else to_texts(separators)[0].ravel().tolist()
        require_condition(all(delimiters))
        pattern, flags = "|".join(map(re.escape, delimiters)), re.IGNORECASE if ignores_case else re.NOFLAG
        parts = re.split(pattern, string, flags=flags) if delimiters else [string]
        return [part for part in parts if part or not skips_empty]

    for argument in text, column_separators, row_separators:
        if argument is not None and argument.errors is not None:
            return Values.from_scalar(None).with_errors(find_first_error(argument))
    string = require_uniform(to_texts(text)[0])
    require_condition(string and (column_separators or row_separators))
    rows = [row for line in split_string(string, row_separators) if (row := split_string(line, column_separators))]
    require_condition(rows, CellError.CALC)
    width, padding = max(map(len, rows)), CellError.NA if fill_value is None else fill_value.item()
    check_array_size(len(rows), width)
    return Values.from_data([[*row, *[padding] * (width - len(row))] for row in rows]).reshape(1, len(rows), width, 1)

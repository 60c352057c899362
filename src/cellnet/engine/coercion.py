"""Excel's type coercion. Each `to_` function returns a numpy array and its ErrorKinds, in the shape of its argument."""

import math
import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from cellnet.engine.calendar import text_to_serial
from cellnet.engine.storage.values import (
    BLANK,
    BOOLEAN,
    NUMBER,
    OMITTED,
    TEXT,
    ErrorKinds,
    Values,
    mark_errors,
    merge_errors,
)
from cellnet.formula.values import CellError

_NUMERAL = re.compile(
    r" *([+-]?) *(?:[$€] *([+-]?))?((?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(e[+-]?\d+)? *(%?|€) *", re.I | re.A
)
_SYMBOL_RANKS = {ord(symbol): rank for rank, symbol in enumerate(' !"#$%&()*,./:;?@[\\]^_`{|}~+<=>', 1)}
_COLLATION_TABLE = _SYMBOL_RANKS | {ord("'"): None, ord("-"): None}


def text_to_number(text: str) -> float:
    """Parse a number, date or time, or return NaN."""
    if not (match := _NUMERAL.fullmatch(re.sub(r"^ *\((.*)\) *$", r"-\1", text))):
        return text_to_serial(text)
    sign, sign_after_currency, digits, exponent, percent = match.groups("")
    number = float((sign or sign_after_currency) + digits.replace(",", "") + exponent) / (100 if percent == "%" else 1)
    return number if math.isfinite(number) and not (sign and sign_after_currency) else math.nan


def convert_number_to_text(number: float) -> str:
    """Format 15 significant digits, in scientific notation if positional notation would exceed 20 characters."""
    if "e" not in (general := f"{number + 0.0:.15g}"):
        return general
    positional = np.format_float_positional(number + 0.0, precision=15, fractional=False, trim="-")
    if len(positional.lstrip("-")) <= 20:
        return positional
    return np.format_float_scientific(float(general), trim="-").upper()


def to_numbers(values: Values) -> tuple[np.ndarray, ErrorKinds]:
    """Coerce to floats. Text that is not a number, date or time is #VALUE!."""
    if values.kind is None:
        return values.number, None
    if values.text is None:
        return values.number, values.errors
    is_text = values.kind == TEXT
    numbers = values.number.copy()
    numbers[is_text] = list(map(cache(text_to_number), values.text[is_text].tolist()))
    is_invalid = np.isnan(numbers)
    numbers[is_invalid] = 0
    return numbers, merge_errors(values.errors, mark_errors(is_invalid, CellError.VALUE))


def to_strict_numbers(values: Values) -> tuple[np.ndarray, ErrorKinds]:
    """Coerce as the Analysis ToolPak functions do: a boolean is #VALUE!, and an omitted argument is #N/A."""
    if values is OMITTED:
        return values.number, Values.from_scalar(CellError.NA).errors
    numbers, errors = to_numbers(values)
    return numbers, merge_errors(errors, mark_errors(values.kinds == BOOLEAN, CellError.VALUE))


def to_booleans(values: Values) -> tuple[np.ndarray, ErrorKinds]:
    """Coerce to booleans. Text other than TRUE or FALSE is #VALUE!."""
    booleans = values.number != 0
    if values.text is None:
        return booleans, values.errors
    lowercase = map_texts(values, str.lower)
    is_invalid = (values.kind == TEXT) & (lowercase != "true") & (lowercase != "false")
    return booleans | (lowercase == "true"), merge_errors(values.errors, mark_errors(is_invalid, CellError.VALUE))


def to_texts(values: Values) -> tuple[np.ndarray, ErrorKinds]:
    """Coerce to an object array of strings. Blanks and errors become empty strings."""
    kinds = values.kinds
    texts = np.where(kinds == TEXT, values.texts, "")
    texts[kinds == NUMBER] = list(map(convert_number_to_text, values.number[kinds == NUMBER].tolist()))
    is_true = values.number[kinds == BOOLEAN] != 0
    texts[kinds == BOOLEAN] = np.where(is_true, "TRUE", "FALSE")
    return texts, values.errors


def get_text_lengths(texts: np.ndarray) -> np.ndarray:
    return np.fromiter(map(len, texts.ravel().tolist()), np.int64, texts.size).reshape(texts.shape)


def map_texts(values: Values, transform: Callable[[str], str]) -> np.ndarray:
    """Return an object array with `transform` applied to each text, and "" for all other values."""
    mapped = np.full(values.shape, "", object)
    if values.text is not None:
        is_text = values.kind == TEXT
        mapped[is_text] = list(map(transform, values.text[is_text].tolist()))
    return mapped


@lru_cache(2**16)
def get_collation_key(text: str) -> str:
    """Return a sort key. Case is ignored; accents, hyphens and apostrophes only break ties; symbols precede digits."""
    letters = lower = text.lower()
    if not lower.isascii():
        letters = "".join(c for c in unicodedata.normalize("NFD", lower) if not unicodedata.combining(c))
    return letters.translate(_COLLATION_TABLE) + "\0" + lower if text else ""


def replace_blanks(values: Values) -> Values:
    """Replace blanks with 0, which is what a formula that returns a blank cell displays."""
    if values.kind is None:
        return values
    return Values(values.number, values.kind * (values.kind != BLANK), values.text)

"""Labels of classes and categories."""

import unicodedata
from collections.abc import Iterable

import numpy as np

type Label = str | float | bool


def to_label(value: object) -> Label:
    """Convert a class value of another library, such as a numpy scalar or bytes, to a Label."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | float | np.number) and abs(float(value)) < 1e15:
        return float(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def is_null(value: object) -> bool:
    """Whether `value` is None, NaN, or pandas' NA or NaT."""
    return value is None or type(value).__name__ in ("NAType", "NaTType") or bool(value != value)


def find_near_duplicates(labels: Iterable[Label]) -> tuple[str, str] | None:
    """Return the first two labels that differ only in case, Unicode form, or surrounding spaces and punctuation."""
    text_by_key: dict[str, str] = {}
    for text in map(format_label, labels):
        key = unicodedata.normalize("NFKC", text).casefold().strip(" .,")
        if (first := text_by_key.setdefault(key, text)) != text:
            return first, text
    return None


def format_label(label: Label) -> str:
    """Return `label` as a spreadsheet displays it."""
    if isinstance(label, bool):
        return str(label).upper()
    return label if isinstance(label, str) else f"{label:.15g}"


def normalize_text(label: Label) -> str:
    """Return the text without surrounding whitespace, and with composed accents (NFC), as in typed text."""
    return unicodedata.normalize("NFC", format_label(label).strip())

"""Source locations, and errors that quote them."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from cellnet.errors import CellnetError

_CONTEXT_LENGTH = 60  # characters displayed on either side, since inline weights make long lines


class SourceText(NamedTuple):
    name: str
    text: str


class Span(NamedTuple):
    source: SourceText
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    def extend_to(self, other: Span) -> Span:
        return Span(self.source, self.start, other.end)

    def build_error(self, message: str, hint: str | None = None) -> SpecError:
        return SpecError(f"{message}\n{self._format_excerpt()}", hint)

    @contextmanager
    def annotate_errors(self) -> Iterator[None]:
        """Add this location to each CellnetError that is raised in the context."""
        try:
            yield
        except CellnetError as error:
            raise self.build_error(error.message, error.hint) from None

    def _format_excerpt(self) -> str:
        text = self.source.text
        prefix = text[: self.start].rpartition("\n")[2]
        suffix = text[self.start :].partition("\n")[0]
        underlined = suffix[: min(self.end - self.start, _CONTEXT_LENGTH)]
        visible_prefix = prefix if len(prefix) <= _CONTEXT_LENGTH else "..." + prefix[-_CONTEXT_LENGTH:]
        visible_suffix = suffix if len(suffix) <= 2 * _CONTEXT_LENGTH else suffix[: 2 * _CONTEXT_LENGTH] + "..."
        margin = " " * len(str(self.line))
        return (
            f"{margin}--> {self.source.name}:{self.line}:{len(prefix) + 1}\n"
            f"{self.line} | {_replace_unprintable(visible_prefix + visible_suffix)}\n"
            f"{margin} | {' ' * _measure_width(visible_prefix)}{'^' * max(_measure_width(underlined), 1)}"
        )


class SpecError(CellnetError):
    """An error with an excerpt of the spec."""


def _replace_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _measure_width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)

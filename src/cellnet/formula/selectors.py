"""The selector of a structured reference: the text inside the outer brackets of Sales[[#This Row],[Price]]."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_BRACKETED_ITEM = r"\[(?P<bracketed>(?:'.|[^\]'])*)\]"
_BARE_ITEM = r"(?P<bare>(?:'.|[^\[\]',:\s])(?:\s*+(?:'.|[^\[\]',:\s]))*+)"
_ITEM = re.compile(f"{_BRACKETED_ITEM}|{_BARE_ITEM}", re.S)
_ESCAPE = re.compile("'(.)", re.S)


class SelectorColumn(NamedTuple):
    """A column's unescaped name, and its slice of the selector, including its brackets."""

    name: str
    start: int
    stop: int

    def find_index(self, column_names: Sequence[str]) -> int | None:
        """Return this column's index or None, ignoring case, and surrounding whitespace if there is no exact match."""
        lowercase_names = [name.lower() for name in column_names]
        candidates = self.name.lower(), self.name.lower().strip()
        return next((lowercase_names.index(name) for name in candidates if name in lowercase_names), None)


class Selector(NamedTuple):
    specifiers: frozenset[str]  # lowercase, such as "#headers"
    columns: list[SelectorColumn]


def parse_selector(selector: str) -> Selector:
    """Split `selector` into specifiers and columns.

    The brackets of an item are optional. A selector without any is one item, even if it contains "," or ":".
    """
    specifiers = {"#this row"} if selector.startswith("@") else set()
    start = len("@") if specifiers else 0
    if "[" in _ESCAPE.sub("", selector):
        items = [(match["bracketed"] or match["bare"], *match.span()) for match in _ITEM.finditer(selector, start)]
    else:
        items = [(selector[start:], start, len(selector))]
    columns = []
    for text, start, stop in items:
        if text and text.lstrip().startswith("#"):
            specifiers.add(text.strip().lower())
        elif text:
            columns.append(SelectorColumn(_ESCAPE.sub(r"\1", text), start, stop))
    return Selector(frozenset(specifiers), columns)


def rename_selector_columns(selector: str, old_names: Sequence[str], new_names: Sequence[str]) -> str:
    """Return `selector` with its columns renamed. `old_names` and `new_names` each list all columns of the table."""
    for column in reversed(parse_selector(selector).columns):
        if (index := column.find_index(old_names)) is None or old_names[index] == new_names[index]:
            continue
        item = re.sub(r"[\[\]#'@]", r"'\g<0>", new_names[index])
        is_whole_selector = column.stop - column.start == len(selector)
        if not (is_whole_selector and re.fullmatch(r"\w+( \w+)*", item)):
            item = f"[{item}]"
        selector = selector[: column.start] + item + selector[column.stop :]
    return selector

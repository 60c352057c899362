"""An LALR parser that runs the tables that lark generates from a grammar."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

SKIPPED = "SKIPPED"


class UnexpectedTokenError(Exception):
    def __init__(self, offset: int) -> None:
        self.offset = offset


class _Production(NamedTuple):
    name: str
    symbol_count: int
    child_indices: list[int | None]  # indices into its symbols; None for an absent [optional] symbol
    callback: str | None  # a method of the builder; None inlines the children into the parent


class Automaton:
    def __init__(self, tokens: list[list[str]], rules: list[list[Any]], states: list[dict[str, int]]) -> None:
        """Each state maps a symbol to an action: shift to state `action` or, if negative, reduce by rule `~action`."""
        self._lexer = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in tokens) + "|(?P<INVALID>.)")
        self._rules = [_Production(*rule) for rule in rules]
        self._states = states

    def parse_text(self, text: str, builder: object) -> Any:
        """Parse `text`, calling a method of `builder` for each reduction. Returns the value of the start rule."""
        state_stack = [0]
        value_stack: list[list[Any]] = []  # for each symbol, the children that it contributes to its parent
        for terminal, lexeme, offset in self.iterate_tokens(text):
            while (action := self._states[state_stack[-1]].get(terminal)) is not None and action < 0:
                rule = self._rules[~action]
                start = len(value_stack) - rule.symbol_count
                children: list[Any] = []
                for index in rule.child_indices:
                    children += [None] if index is None else value_stack[start + index]
                if rule.name == "start":
                    return children[0]
                value_stack[start:] = [[getattr(builder, rule.callback)(*children)] if rule.callback else children]
                state_stack[start + 1 :] = [self._states[state_stack[start]][rule.name]]
            if action is None:
                raise UnexpectedTokenError(offset)
            state_stack.append(action)
            value_stack.append([lexeme])
        raise AssertionError("the $END token is never shifted")

    def iterate_tokens(self, text: str) -> Iterator[tuple[str, str, int]]:
        """Yield the terminal name, text and offset of each token, and finally $END."""
        for match in self._lexer.finditer(text):
            if match.lastgroup and match.lastgroup != SKIPPED:
                yield match.lastgroup, match[0], match.start()
        yield "$END", "", len(text)

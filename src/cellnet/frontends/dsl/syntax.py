"""Parse a spec into statements, by grammar/cellnet.lark. No lark tree or token leaves this module."""

import re
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer_NonRecursive, UnexpectedCharacters, UnexpectedToken, v_args

from cellnet.frontends.dsl.diagnostics import SourceText, Span, SpecError
from cellnet.utils.files import get_resource_directory


class ValueKind(Enum):
    NUMBER = "a number"
    SHAPE = "a shape"
    RANGE = "a range"
    WORD = "a word"
    STRING = "text"
    LIST = "a list"


class Value(NamedTuple):
    kind: ValueKind
    span: Span
    items: tuple[Value, ...] = ()

    @property
    def text(self) -> str:
        return self.span.text[1:-1] if self.kind is ValueKind.STRING else self.span.text


class Option(NamedTuple):
    key: Span
    value: Value


class Statement(NamedTuple):
    keyword: Span
    values: list[Value]
    options: list[Option]
    arrow: Span | None
    results: list[Value]  # the values after the arrow

    @property
    def name(self) -> str:
        return self.keyword.text.lower()

    @property
    def span(self) -> Span:
        """The keyword and the positional values."""
        return self.keyword.extend_to(self.values[-1].span) if self.values else self.keyword


def parse_statements(source: SourceText) -> list[Statement]:
    try:
        return _StatementBuilder(source).transform(_load_parser().parse(source.text))
    except UnexpectedCharacters as error:
        raise _build_syntax_error(source, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        raise _build_syntax_error(
            source, len(source.text) if error.token.type == "$END" else error.token.start_pos
        ) from None


@cache
def _load_parser() -> Lark:
    return Lark((get_resource_directory("grammar") / "cellnet.lark").read_text(encoding="utf-8"), parser="lalr")


def _build_syntax_error(source: SourceText, offset: int) -> SpecError:
    span, character = Span(source, offset, offset + 1), source.text[offset : offset + 1]
    if character and character in '"“”':
        return span.build_error("this quotation mark is never closed", "text in quotes must end on the same line")
    if character == "]":
        return span.build_error("this `]` closes nothing", "remove it, or add the `[` that it belongs to")
    if (opening := _find_unclosed_bracket(source.text[:offset])) is not None and character != ",":
        return Span(source, opening, opening + 1).build_error(
            "this `[` is never closed", "add a `]` where the list ends"
        )
    if source.text[:offset].rstrip(" \t").endswith("="):
        return span.build_error("this option has no value", "options are written key=value, as in `epochs=30`")
    if not source.text[:offset].rpartition("\n")[2].strip():
        return span.build_error("a line must start with a statement", "for example `dense 10 softmax`")
    return span.build_error(
        f"unexpected `{character}`", "a statement is a word, then its values, then options as key=value"
    )


def _find_unclosed_bracket(text: str) -> int | None:
    opening_offsets = []
    for match in re.finditer(r'"[^"\n]*"|#.*|[][]', text):
        if match[0] == "[":
            opening_offsets.append(match.start())
        elif match[0] == "]" and opening_offsets:
            opening_offsets.pop()
    return opening_offsets[-1] if opening_offsets else None


@v_args(inline=True)
class _StatementBuilder(Transformer_NonRecursive[Token, Any]):
    """lark calls the method that has the name of each grammar rule."""

    def __init__(self, source: SourceText) -> None:
        super().__init__()
        self._source = source

    def _to_span(self, token: Token) -> Span:
        assert token.start_pos is not None and token.end_pos is not None
        return Span(self._source, token.start_pos, token.end_pos)

    def _to_value(self, node: Token | Value) -> Value:
        return Value(ValueKind[node.type], self._to_span(node)) if isinstance(node, Token) else node

    def start(self, *statements: Statement | None) -> list[Statement]:
        return [statement for statement in statements if statement]

    def statement(self, keyword: Token, arguments: Any, arrow: Token | None, results: Any) -> Statement:
        values, options = arguments
        result_values, result_options = results or ([], [])
        arrow_span = None if arrow is None else self._to_span(arrow)
        return Statement(self._to_span(keyword), values, options + result_options, arrow_span, result_values)

    def arguments(self, *nodes: Token | Value | Option) -> tuple[list[Value], list[Option]]:
        options = [node for node in nodes if isinstance(node, Option)]
        return [self._to_value(node) for node in nodes if not isinstance(node, Option)], options

    def option(self, key: Token, value: Token | Value) -> Option:
        return Option(self._to_span(key), self._to_value(value))

    def bracketed(self, opening: Token, *rest: Any) -> Value:
        return Value(
            ValueKind.LIST,
            self._to_span(opening).extend_to(self._to_span(rest[-1])),
            tuple(map(self._to_value, rest[:-1])),
        )

"""The `repr` of a workbook, as text and as HTML for notebooks. Neither calculates a formula."""

from collections.abc import Sequence
from html import escape

from cellnet.errors import CellnetError
from cellnet.nn.labels import format_label
from cellnet.nn.shapes import format_shape
from cellnet.nn.signature import LabeledOutput, OutputSpec, TabularInput, VectorInput
from cellnet.runtime.workbook import Workbook

_MAX_ITEMS = 12


def format_summary(book: Workbook) -> str:
    lines = [f"  {title}: {text}" for title, text in _list_facts(book)]
    return "\n".join([f"<cellnet.Workbook {str(book.path)!r}", *lines]) + ">"


def format_html_summary(book: Workbook) -> str:
    rows = [
        f'<tr><th>{escape(title)}</th><td style="text-align:left">{escape(text)}</td></tr>'
        for title, text in _list_facts(book)
    ]
    return f"<table><caption>{escape(str(book.path))}</caption>{''.join(rows)}</table>"


def _list_facts(book: Workbook) -> list[tuple[str, str]]:
    facts = []
    try:
        signature = book.signature
    except CellnetError as error:  # a repr must not fail
        signature = None
        facts.append(("signature", error.message))
    if signature:
        spec = signature.input
        columns = spec.element_names if isinstance(spec, VectorInput | TabularInput) else []
        facts.append(("input", _format_spec(spec.KIND, spec.shape, columns)))
        facts.append(("output", _format_output(signature.output)))
        facts += [(f"output {output.name}", _format_output(output)) for output in signature.outputs[1:]]
    facts.append(("sheets", _join_items(book.sheet_names)))
    if book.document.names:
        facts.append(("names", _join_items([entry.name for entry in book.document.names])))
    return facts


def _format_output(spec: OutputSpec) -> str:
    if not isinstance(spec, LabeledOutput):
        return _format_spec(spec.KIND, spec.shape, spec.targets)
    text = _format_spec(spec.KIND, spec.shape, list(map(format_label, spec.labels)))
    return text if spec.threshold is None else f"{text}, threshold {spec.threshold:g}"


def _format_spec(kind: str, shape: tuple[int, ...], element_names: Sequence[str]) -> str:
    return f"{kind} {format_shape(shape)}" + (f" ({_join_items(element_names)})" if element_names else "")


def _join_items(items: Sequence[str]) -> str:
    remainder = f" and {len(items) - _MAX_ITEMS:,} more" if len(items) > _MAX_ITEMS else ""
    return ", ".join(items[:_MAX_ITEMS]) + remainder

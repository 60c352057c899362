"""Lazy loading: read the requested sheets, and only those that their formulas can refer to."""

from collections.abc import Iterable

from cellnet.engine.functions import FUNCTIONS, normalize_function_name
from cellnet.engine.source import WorkbookSource
from cellnet.formula import tree
from cellnet.formula.parser import FormulaSyntaxError
from cellnet.formula.patterns import group_by_pattern, parse_pattern
from cellnet.utils.garbage_collection import pause_garbage_collection


@pause_garbage_collection()
def load_sheets(source: WorkbookSource, sheet_indices: Iterable[int]) -> None:
    """Add these sheets and their transitive references to `source.loaded_sheets`."""
    sheets = dict(source.loaded_sheets)
    pending = set(sheet_indices) - sheets.keys()
    while pending:
        sheet_index = pending.pop()
        sheets[sheet_index] = sheet = source.read_sheet(sheet_index)
        pending |= _find_referenced_sheets(source, [group.pattern for group in sheet.groups]) - sheets.keys()
    source.loaded_sheets = dict(sorted(sheets.items()))


def _find_referenced_sheets(source: WorkbookSource, patterns: list[str]) -> set[int]:
    """Return the indices of all sheets that `patterns` may read. Appends the patterns of the names that they use."""
    sheet_indices: set[int | None] = set()
    visited_names: set[str] = set()
    for pattern in patterns:
        try:
            expr = parse_pattern(pattern)
        except FormulaSyntaxError:  # reported if the formula is evaluated
            continue
        for node in tree.walk_tree(expr):
            match node:
                case tree.Reference(str(sheet_name)) if ":" not in sheet_name:
                    sheet_indices.add(source.find_sheet_index(sheet_name))
                case tree.Call(name) if function := FUNCTIONS.get(normalize_function_name(name)):
                    if function.reads_any_sheet:
                        return set(range(len(source.sheet_names)))
                case tree.Reference(str()) | tree.TableReference():
                    return set(range(len(source.sheet_names)))
                case tree.Name(name) | tree.Call(name) if name.lower() not in visited_names:
                    visited_names.add(name.lower())
                    if table := source.find_table(name):
                        sheet_indices.add(table.sheet)
                    definitions = [
                        entry.formula for entry in source.document.names if entry.name.lower() == name.lower()
                    ]
                    patterns += [group.pattern for group in group_by_pattern(definitions)]
    return {sheet_index for sheet_index in sheet_indices if sheet_index is not None}

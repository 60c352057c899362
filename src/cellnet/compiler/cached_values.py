"""Store the value of each formula in a workbook that the compiler has just written.

`Workbook.save` parses every cell, because it must preserve any program's markup. The compiler's own cells are in
row-major order and have one form, so a regex split finds all formulas, several times faster.
"""

import io
import re
from itertools import chain

import numpy as np

from cellnet.engine.storage.keys import pack_key
from cellnet.engine.storage.values import TEXT, Values
from cellnet.formula.spans import find_unique
from cellnet.runtime.workbook import Workbook
from cellnet.xlsx.cell_xml import serialize_values

_FORMULA = re.compile(rb"(><f>[^<]*+</f>)")  # from the end of the cell's start tag
_CHUNK_SIZE = 2**18  # in bytes; splitting a whole sheet at once would need several times its size


def build_calculated_parts(draft: Workbook) -> dict[str, bytes]:
    """Calculate `draft`, and return its package parts by name."""
    calculator = draft.calculate_all()
    if calculator.error_causes:  # some formulas have no value, which needs a warning and a recalculation flag
        return draft.build_parts()
    grid, parts = calculator.grid, draft.document.package.read_parts()
    for index, sheet in enumerate(draft.document.sheets):
        assert sheet.part
        start, stop = grid.index.keys.searchsorted([pack_key(index, 0, 0), pack_key(index + 1, 0, 0)])
        formula_slots = start + np.flatnonzero(grid.owners[start:stop] >= 0)
        if formula_slots.size:
            values = grid.values[formula_slots, 0]
            parts[sheet.part] = _insert_values(parts[sheet.part], values)
    return parts


def _insert_values(markup: bytes, values: Values) -> bytes:
    """Return a sheet's `markup` with one of `values`, of shape (formulas,), after each formula."""
    type_attributes, elements = (iter(fragments) for fragments in _serialize_results(values))
    output, start = io.BytesIO(), 0
    while start < len(markup):
        end = markup.find(b"<row ", start + _CHUNK_SIZE)
        end = len(markup) if end < 0 else end
        *fragments, tail = _FORMULA.split(markup[start:end])
        cells = zip(fragments[::2], type_attributes, fragments[1::2], elements, strict=False)
        output.write(b"".join(chain.from_iterable(cells)) + tail)
        start = end
    return output.getvalue()


def _serialize_results(values: Values) -> list[list[bytes]]:
    """Return the `t` attribute of each value, and its `v` element. Equal values are serialized once."""
    codes, is_text = values.number.copy(), values.kinds == TEXT
    _, _, codes[is_text] = find_unique(values.texts[is_text].tolist())
    keys = codes + 1j * values.kinds  # a pair that np.unique sorts quickly
    _, first_indices, inverse_indices = np.unique(keys, return_index=True, return_inverse=True)
    serialized = serialize_values(values[first_indices].to_array().tolist(), are_results=True)
    return [np.array(list(map(str.encode, texts)), object)[inverse_indices].tolist() for texts in serialized]

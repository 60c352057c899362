"""Copy the last row of a worksheet down, in the markup that cellnet, Excel and LibreOffice write."""

import re
from collections.abc import Sequence

from cellnet.xlsx.document import Document

_ROW_START = re.compile(rb"(?=<row )")
_ROW_NUMBER = re.compile(rb' r="(\d+)"')
_CELL_CONTENT = re.compile(rb"<(?:f|v|is)\b")
_SHARED_RANGE = re.compile(rb'<f [^>]*\bref="[^"]*"')


def fill_down(
    document: Document, sheet: str, last_row: int, new_last_row: int, names: Sequence[str]
) -> dict[str, bytes] | None:
    """Return the parts with `last_row` copied down to `new_last_row`, and the defined `names` extended to match.

    Every row in the formulas but `last_row` must be anchored, so that a copy differs only in that row's number.
    Return None if a later row has content, or if the row holds the text of a shared formula.
    """
    parts = document.package.read_parts()
    part = next(entry.part for entry in document.sheets if entry.name == sheet) or ""
    before, opening, rest = parts[part].rpartition(b'<row r="%d"' % last_row)
    rest, closing, after = rest.partition(b"</sheetData>")
    row, *later_rows = _ROW_START.split(rest)
    if not opening or _SHARED_RANGE.search(row) or any(map(_CELL_CONTENT.search, later_rows)):
        return None
    kept_rows = [later for later in later_rows if (match := _ROW_NUMBER.search(later)) and int(match[1]) > new_last_row]
    row_number = re.compile(rb"(?<=[A-Z])%d\b" % last_row)
    pieces = [b'<row r="', *row_number.split(b'"' + row)]
    copies = ((b"%d" % number).join(pieces) for number in range(last_row + 1, new_last_row + 1))
    head, _, rows = before.partition(b"<sheetData")
    # Outside the rows are the sheet's dimension, conditional formats and data validations.
    head, after = (row_number.sub(b"%d" % new_last_row, text) for text in (head, after))
    rows = _SHARED_RANGE.sub(lambda match: row_number.sub(b"%d" % new_last_row, match[0]), rows)
    parts[part] = b"".join([head, b"<sheetData", rows, opening, row, *copies, *kept_rows, closing, after])

    definition = rb'(name="(?:%b)"[^>]*>[^<]*!)(\$[A-Z]+)(\$\d+)(?::(\$[A-Z]+)\$\d+)?<' % "|".join(names).encode()

    def extend_name(match: re.Match[bytes]) -> bytes:
        return b"%b%b%b:%b$%d<" % (match[1], match[2], match[3], match[4] or match[2], new_last_row)

    parts[document.part] = re.sub(definition, extend_name, parts[document.part])
    return parts

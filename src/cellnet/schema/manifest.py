"""What a compiled workbook records about itself, in its custom document properties."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from cellnet.engine.book import Book
from cellnet.errors import CellnetError
from cellnet.nn.signature import Signature
from cellnet.schema.properties import join_property, split_property
from cellnet.schema.signature_format import parse_signature, serialize_signature
from cellnet.xlsx.document import Document

FORMAT = 2

_PROPERTY = "cellnet"


class Manifest(NamedTuple):
    source: str  # the encoded path from the workbook to its source
    fingerprint: str
    signature: Signature
    is_untrained: bool
    options: Mapping[str, str]  # the arguments of `compile` that affect the workbook's content
    format_version: int = FORMAT


def serialize_manifest(manifest: Manifest) -> dict[str, str]:
    """Return the custom document properties that hold the manifest."""
    fields = {
        "format": FORMAT,
        "source": manifest.source,
        "fingerprint": manifest.fingerprint,
        "untrained": manifest.is_untrained,
        "options": manifest.options,
        "signature": serialize_signature(manifest.signature),
    }
    # Spreadsheet programs may trim a space at either end of a property, and read `_x0020_` as an escape.
    text = json.dumps(fields, separators=(",", ":")).replace(" ", r"\u0020").replace("_x", r"\u005fx")
    return split_property(_PROPERTY, text)


def has_manifest(document: Document) -> bool:
    return bool(join_property(_PROPERTY, document.properties))


def read_manifest(book: Book) -> Manifest | None:
    """Return None for a workbook that cellnet did not compile."""
    if not has_manifest(document := book.document):
        return None
    try:
        fields = json.loads(join_property(_PROPERTY, document.properties))
        if fields["format"] > FORMAT:
            raise CellnetError(f"{document.name} was compiled by a newer cellnet", "upgrade cellnet to use it")
        if fields["format"] == 1:
            from cellnet.schema.migration import migrate_signature

            signature = migrate_signature(fields, book)
        else:
            signature = parse_signature(fields["signature"])
        options = {str(key): str(value) for key, value in fields.get("options", {}).items()}
        source, fingerprint = str(fields["source"]), str(fields["fingerprint"])
        return Manifest(source, fingerprint, signature, bool(fields["untrained"]), options, fields["format"])
    except ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError:
        raise CellnetError(f"{document.name} has damaged cellnet properties", "compile it again") from None

"""A digest of all parts of a workbook, by which `compile` tells whether anyone has saved the file since."""

import hashlib
from collections.abc import Mapping

from cellnet.schema.properties import PROPERTIES_PART, serialize_properties
from cellnet.xlsx.document import Document

_PROPERTY = "cellnet.seal"
_PLACEHOLDER = "0" * 64  # stands for the digest while that is computed


def seal_parts(parts: Mapping[str, bytes], properties: Mapping[str, str]) -> dict[str, bytes]:
    """Return the parts with `properties` and the seal as their custom document properties."""
    content = serialize_properties({**properties, _PROPERTY: _PLACEHOLDER})
    digest = _compute_digest({**parts, PROPERTIES_PART: content})
    return {**parts, PROPERTIES_PART: serialize_properties({**properties, _PROPERTY: digest})}


def is_seal_intact(document: Document) -> bool:
    seal, parts = document.properties.get(_PROPERTY), document.package.read_parts()
    if not seal or PROPERTIES_PART not in parts:
        return False
    parts[PROPERTIES_PART] = parts[PROPERTIES_PART].replace(seal.encode(), _PLACEHOLDER.encode())
    return _compute_digest(parts) == seal


def _compute_digest(parts: Mapping[str, bytes]) -> str:
    hasher = hashlib.sha256()
    for name, content in sorted(parts.items()):
        hasher.update(f"{name}:{len(content)}:".encode())
        hasher.update(content)
    return hasher.hexdigest()

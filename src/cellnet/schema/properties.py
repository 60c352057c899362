"""Long text in custom document properties, which Excel and LibreOffice preserve when they save."""

from collections.abc import Mapping
from typing import Any

PROPERTIES_PART = "docProps/custom.xml"

_MAX_LENGTH = 250  # Excel truncates a property at 255 characters


def split_property(name: str, text: str) -> dict[str, str]:
    """Return `text` as the properties `name.0`, `name.1`, and so on."""
    starts = range(0, len(text), _MAX_LENGTH)
    return {f"{name}.{index}": text[start : start + _MAX_LENGTH] for index, start in enumerate(starts)}


def join_property(name: str, properties: Mapping[str, str]) -> str:
    """Reverse `split_property`. Return "" if there is no such property."""
    return "".join(properties.get(f"{name}.{index}", "") for index in range(len(properties)))


def serialize_properties(properties: Mapping[str, str]) -> bytes:
    """Return the content of `PROPERTIES_PART`."""
    from lxml.etree import tostring
    from openpyxl.packaging.custom import CustomPropertyList, StringProperty

    entries: Any = CustomPropertyList()
    for name, value in properties.items():
        entries.append(StringProperty(name=name, value=value))
    return tostring(entries.to_tree())

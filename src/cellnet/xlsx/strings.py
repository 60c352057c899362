"""SpreadsheetML strings (ST_Xstring), in which a character that is invalid in XML is escaped as `_xHHHH_`."""

import re
from xml.etree.ElementTree import Element

_ESCAPE_SEQUENCE = re.compile(r"_x([0-9A-Fa-f]{4})_")
# An underscore is escaped if it would start an escape sequence, which the next character's own escape can complete.
_NEEDS_ESCAPE = re.compile(
    r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}[_\x00-\x1f\ud800-\udfff\ufffe\uffff])"
)


def unescape_xstring(text: str) -> str:
    return _ESCAPE_SEQUENCE.sub(lambda match: chr(int(match[1], 16)), text) if "_x" in text else text


def escape_xstring(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def get_namespace(tag: str) -> str:
    """Return the `{...}` prefix of `tag`, or "". Transitional and strict files use different namespaces."""
    return tag[: tag.find("}") + 1]


def get_text_runs(item: Element) -> list[str]:
    """Return the text of each run of a shared or inline string, excluding phonetic runs."""
    namespace = get_namespace(item.tag)
    return [run.findtext(namespace + "t", "") for run in (item, *item.findall(namespace + "r"))]


def read_rich_text(item: Element) -> str:
    return unescape_xstring("".join(get_text_runs(item)))

"""The zip container of a workbook, and the relationships between its parts."""

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

from cellnet.errors import CellnetError

MAX_UNPACKED_BYTES = 2**30
MAX_COMPRESSION_RATIO = 200  # sheets compress by a factor of 10 to 20; only padding compresses much better
MAX_TAGS = 2**24  # in one tree

UTF8_PROLOG = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:<\?xml version=.1\.0.(?: encoding=.utf-8.)?(?: standalone=.\w+.)? ?\?>)?\s*(?=<\w)", re.I
)
NON_ELEMENT_MARKUP = re.compile(rb"<[!?]")

_RATIO_CHECK_MIN_BYTES = 2**26
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError),  # the container
    *(SyntaxError, ValueError, LookupError, TypeError, OverflowError),  # the XML syntax and content
)


class PartTooLargeError(Exception):
    """A part exceeds a limit. The message is a predicate whose subject is the part."""


class Relationship(NamedTuple):
    id: str
    kind: str  # the last segment of its type URI: "worksheet", "sharedStrings", ...
    part: str


class Package:
    """A zip archive that has passed the size checks. `name` identifies it in error messages."""

    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        if content.startswith(_OLE_SIGNATURE):
            raise CellnetError(f"{name} is an .xls file or is encrypted", "save it as .xlsx, without a password")
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(content))
        except _CORRUPTION_ERRORS:
            cause = "it is cut short or is another kind of file" if content else "it is empty"
            raise CellnetError(f"{name} is not an .xlsx workbook: {cause}") from None
        self._parts = {part.lower(): part for part in self._zip.namelist()}  # part names are case-insensitive
        if "mimetype" in self._parts and "_rels/.rels" not in self._parts:
            raise CellnetError(f"{name} is not an .xlsx workbook: it is an OpenDocument file", "save it as .xlsx")
        unpacked_size = sum(entry.file_size for entry in self._zip.infolist())
        if unpacked_size > MAX_UNPACKED_BYTES:
            raise CellnetError(f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB")
        if unpacked_size > max(_RATIO_CHECK_MIN_BYTES, MAX_COMPRESSION_RATIO * len(content)):
            raise CellnetError(f"{name} unpacks to more than the limit of {MAX_COMPRESSION_RATIO} times its size")

    @contextmanager
    def open_part(self, part: str) -> Iterator[Callable[[], bytes]]:
        """Yield a function that reads `part`. A parsing exception in the block becomes a CellnetError that names it."""
        if part.lower() not in self._parts:
            raise CellnetError(f"{self.name} is damaged: its part {part} is missing")
        entry = self._zip.getinfo(self._parts[part.lower()])
        try:
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"compression method {entry.compress_type} is not valid in a workbook")
            with self._zip.open(entry) as stream:
                yield lambda: stream.read(entry.file_size)  # at most the declared size, which has been checked
        except PartTooLargeError as error:
            raise CellnetError(f"{self.name} is too large: its part {part} {error}") from None
        except _CORRUPTION_ERRORS as error:
            raise CellnetError(f"{self.name} is damaged: cannot read its part {part} ({error!s:.200})") from None

    @contextmanager
    def open_xml(self, part: str) -> Iterator[ElementTree.Element]:
        """Like `open_part`, but yield the root element."""
        with self.open_part(part) as read:
            yield parse_xml(read())

    def read_part(self, part: str) -> bytes:
        with self.open_part(part) as read:
            return read()

    def read_parts(self) -> dict[str, bytes]:
        return {part: self.read_part(part) for part in self._parts.values()}

    def read_relationships(self, source: str) -> list[Relationship]:
        """Return the internal relationships of the part `source`, or of the package itself if it is ""."""
        relationships_part = get_relationships_part(source)
        if relationships_part.lower() not in self._parts:
            return []
        with self.open_xml(relationships_part) as root:
            links = [link.attrib for link in root if link.get("TargetMode") != "External"]
            return [self._parse_relationship(source, attributes) for attributes in links]

    def find_related_parts(self, source: str, kind: str) -> list[str]:
        return [link.part for link in self.read_relationships(source) if link.kind == kind]

    def _parse_relationship(self, source: str, attributes: dict[str, str]) -> Relationship:
        target = posixpath.normpath(posixpath.join("/" + posixpath.dirname(source), attributes["Target"])).lstrip("/")
        part = self._parts.get(target.lower()) or self._parts.get(unquote(target).lower(), target)
        return Relationship(attributes["Id"], attributes["Type"].rpartition("/")[2], part)


class _NoDoctypeTreeBuilder(ElementTree.TreeBuilder):
    def doctype(self, *declaration: str | None) -> None:
        """Reject a DTD: the format forbids it, and its entities could name other files or expand exponentially."""
        raise ValueError("it declares a document type")


def check_tree_size(content: bytes) -> None:
    if len(content) > MAX_TAGS and content.count(b"<") > MAX_TAGS:
        raise PartTooLargeError(f"has more than the limit of {MAX_TAGS:,} tags, not counting repeated cell markup")


def parse_xml(content: bytes) -> ElementTree.Element:
    """Return the root element of untrusted XML, after checking its size and that it has no DTD."""
    check_tree_size(content)
    return ElementTree.fromstring(content, ElementTree.XMLParser(target=_NoDoctypeTreeBuilder()))


def get_relationships_part(source: str) -> str:
    directory, name = posixpath.split(source)
    return posixpath.join(directory, "_rels", name + ".rels")


def pack_parts(parts: Mapping[str, bytes]) -> bytes:
    """Return a zip archive of `parts`. Its bytes depend on neither the clock nor the operating system."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for part, content in parts.items():
            entry = zipfile.ZipInfo(part)
            entry.create_system = 0
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, compresslevel=4)
    return buffer.getvalue()

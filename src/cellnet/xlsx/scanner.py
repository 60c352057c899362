"""Scan a worksheet with very many similar elements, at the cost of parsing one of each pattern.

The XML is split into fragments before each cell. Two fragments have the same pattern if they differ only in digits
and upper-case letters, as most cells of a sheet do. The XML parser receives the first fragment of each pattern, its
prototype, with the attribute values and texts replaced by numbered placeholders. All fragments of a pattern have the
same sequence of delimiters (angle brackets and quotes), so a placeholder's value is between the same two delimiters
in each of them, and numpy extracts it from all at once.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element, ParseError

import numpy as np

from cellnet.formula.spans import Spans, compute_offsets, concatenate_ranges, find_unique
from cellnet.xlsx.package import NON_ELEMENT_MARKUP, UTF8_PROLOG, PartTooLargeError, check_tree_size, parse_xml
from cellnet.xlsx.strings import get_namespace

MAX_CELLS = 10_000_000

_DELIMITERS_PER_CELL = 14
_CELL_PATH = "sheetData/row/c"
_VARIABLE_BYTES = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ$.+-"
_CHUNK_BYTES = 2**18  # searched at a time, so that they stay in the CPU cache
_DECODE_BATCH_SIZE = 2**11  # values decoded at a time, for the same reason
_CELL_START = re.compile(rb"<(?:[\w.-]+:)?c\s")
_VALUE = re.compile(rb"""(\sxmlns\b[^=<>]*=\s*)?(?:"([^"<]*)"|'([^'<]*)')|>(?!\s*\Z)([^<]*)""")
_NEEDS_PARSER = bytes(range(32)) + b"&"


class _NotNormalizedError(ValueError):
    """The document must be normalized before it can be split into fragments."""


class SheetXmlScanner:
    """`root` is the tree of the prototypes, whose attribute values and texts are placeholder numbers."""

    content: bytes
    root: Element
    delimiter_offsets: np.ndarray  # into `content`
    placeholder_bounds: np.ndarray  # (placeholders, 2): the enclosing delimiters, counted from the fragment's first
    _placeholder_patterns: np.ndarray
    _fragment_patterns: np.ndarray
    _fragment_starts: np.ndarray  # the index of each fragment's first delimiter

    def __init__(self, content: bytes) -> None:
        try:
            self._split_fragments(content)
        except _NotNormalizedError, ParseError:
            from cellnet.xlsx.normalization import strip_namespaces  # imports lxml, which few sheets need

            self._split_fragments(strip_namespaces(content))

    def _split_fragments(self, content: bytes) -> None:
        if not (prolog := UTF8_PROLOG.match(content)):
            raise _NotNormalizedError("it has an unsupported XML prolog")
        self.content, self.delimiter_offsets = content, _find_delimiters(content, prolog.end())
        separator = cell[0].translate(None, _VARIABLE_BYTES) if (cell := _CELL_START.search(content)) else b"<c "
        fragments = content.translate(None, _VARIABLE_BYTES).split(separator)
        # No other fragment contains the separator, so this gives the first a pattern of its own.
        fragments[0] = separator + fragments[0].removeprefix(prolog[0].translate(None, _VARIABLE_BYTES))
        patterns, first_indices, self._fragment_patterns = find_unique(fragments)
        del fragments

        counts = np.array([len(pattern) - len(pattern.translate(None, b"<>\"'")) + 1 for pattern in patterns])
        counts[0] -= 2  # no separator precedes the first fragment, and the one that it was given is not in `content`
        self._fragment_starts = compute_offsets(counts[self._fragment_patterns])
        starts = self._fragment_starts[first_indices]
        prototypes = Spans(content, self.delimiter_offsets[starts], self.delimiter_offsets[starts + counts])
        self._parse_prototypes(b"".join(prototypes.to_bytes_list()), compute_offsets(counts))

    def _parse_prototypes(self, prototypes: bytes, starts: np.ndarray) -> None:
        """`starts` has the index of each prototype's first delimiter."""
        if NON_ELEMENT_MARKUP.search(prototypes):  # such markup is part of a pattern, so none has been dropped
            raise _NotNormalizedError("it has comments, CDATA sections or processing instructions")
        check_tree_size(prototypes)
        spans: list[tuple[int, int]] = []

        def insert_placeholder(match: re.Match[bytes]) -> bytes:
            if match[1]:  # a namespace declaration is part of the pattern
                return match[0]
            spans.append(match.span(match.lastindex or 0))
            return (b">%d" if match.lastindex == 4 else b'"%d"') % len(spans)

        self.root = parse_xml(_VALUE.sub(insert_placeholder, prototypes))
        namespace = get_namespace(self.root.tag)
        for element in self.root.iter():  # elements of other namespaces keep theirs
            element.tag = element.tag.removeprefix(namespace)
        # Placeholder 0 represents a missing value. It starts where it ends.
        bounds = _find_delimiters(prototypes, 0).searchsorted(np.array([(1, 0), *spans]) - [1, 0])
        self._placeholder_patterns = starts.searchsorted(bounds[:, 0], "right") - 1
        self.placeholder_bounds = bounds - starts[self._placeholder_patterns, None]
        first_placeholders = np.flatnonzero(np.diff(self._placeholder_patterns)) + 1
        if not set(map(_get_first_placeholder, self.root.iterfind(_CELL_PATH))).issuperset(first_placeholders.tolist()):
            raise _NotNormalizedError("it has a cell outside its rows")

    def find_elements(self, path: str) -> Elements:
        """Return all elements of the document that match the ElementTree `path`, in document order."""
        prototypes = self.root.findall(path)
        prototype_patterns = self._placeholder_patterns[list(map(_get_first_placeholder, prototypes))]
        counts_by_pattern = np.bincount(prototype_patterns, minlength=self._placeholder_patterns[-1] + 1)
        fragments = np.flatnonzero((counts_by_pattern > 0)[self._fragment_patterns])
        patterns = self._fragment_patterns[fragments]
        counts = counts_by_pattern[patterns]
        prototype_indices = concatenate_ranges(compute_offsets(counts_by_pattern)[patterns], counts)
        return Elements(self, prototypes, prototype_indices, np.repeat(self._fragment_starts[fragments], counts))


@dataclass
class Elements:
    """An array of elements, each with the markup of one of a few prototypes. A missing value reads as empty."""

    scanner: SheetXmlScanner
    prototypes: list[Element]
    prototype_indices: np.ndarray
    fragment_starts: np.ndarray  # the index of the first delimiter of each element's fragment

    @property
    def size(self) -> int:
        return len(self.prototype_indices)

    def __getitem__(self, index: np.ndarray) -> Elements:
        return Elements(self.scanner, self.prototypes, self.prototype_indices[index], self.fragment_starts[index])

    def find_parents(self, tag: str) -> np.ndarray:
        """Return the indices of the elements that have a child with this `tag`."""
        has_child = np.array([prototype.find(tag) is not None for prototype in self.prototypes], bool)
        return np.flatnonzero(has_child[self.prototype_indices])

    def get_child(self, tag: str) -> Elements:
        return replace(self, prototypes=[next(prototype.iterfind(tag), Element(tag)) for prototype in self.prototypes])

    def get_attribute(self, name: str) -> RawValues:
        return self._get_values([prototype.get(name) for prototype in self.prototypes])

    def get_text(self) -> RawValues:
        return self._get_values([prototype.text for prototype in self.prototypes])

    def join_texts(self, select_texts: Callable[[Element], Iterable[str]]) -> list[str]:
        """Return, for each element, the concatenation of the texts that `select_texts` selects from it."""
        placeholders = [list(select_texts(prototype)) for prototype in self.prototypes]
        counts_by_prototype = np.array(list(map(len, placeholders)), np.int64)
        counts = counts_by_prototype[self.prototype_indices]
        indices = concatenate_ranges(compute_offsets(counts_by_prototype)[self.prototype_indices], counts)
        runs = Elements(self.scanner, [], indices, np.repeat(self.fragment_starts, counts))
        texts = runs._get_values([placeholder for group in placeholders for placeholder in group]).to_strings()
        starts = compute_offsets(counts).tolist()
        return ["".join(texts[start : start + count]) for start, count in zip(starts, counts.tolist(), strict=True)]

    def get_positions(self) -> np.ndarray:
        """Return a delimiter index within each element, which gives the document order."""
        bounds = self.scanner.placeholder_bounds[list(map(_get_first_placeholder, self.prototypes))]
        return self.fragment_starts + bounds[self.prototype_indices, 0]

    def _get_values(self, placeholders: list[str | None]) -> RawValues:
        """`placeholders` has one entry for each prototype."""
        opening, closing = self.scanner.placeholder_bounds[[int(number or 0) for number in placeholders]].T
        offsets = self.scanner.delimiter_offsets
        stops = offsets[self.fragment_starts + closing[self.prototype_indices]]
        starts = np.minimum(offsets[self.fragment_starts + opening[self.prototype_indices]] + 1, stops)
        return RawValues(Spans(self.scanner.content, starts, stops))


@dataclass
class RawValues:
    """An array of attribute values or texts, as undecoded spans of the document."""

    spans: Spans

    @property
    def is_present(self) -> np.ndarray:
        return self.spans.lengths > 0

    def __getitem__(self, index: np.ndarray) -> RawValues:
        return RawValues(self.spans.take(index))

    def to_strings(self) -> list[str]:
        starts = range(0, len(self.spans.starts), _DECODE_BATCH_SIZE)
        batches = (self.spans.take(slice(start, start + _DECODE_BATCH_SIZE)) for start in starts)
        return [text for batch in batches for text in _decode_values(batch.to_bytes_list())]

    def to_tokens(self) -> np.ndarray:
        """Return short values, such as numbers and addresses, as an array of byte strings."""
        tokens = self.spans.to_bytes_array()
        if tokens.dtype == object or b"&" in tokens.tobytes():
            return np.array([text.strip().encode() for text in self.to_strings()], object)
        return tokens


def _decode_values(values: list[bytes]) -> list[str]:
    """Decode UTF-8. The XML parser is needed only for character references and control characters."""
    joined = b"".join(values)
    if len(joined.translate(None, _NEEDS_PARSER)) == len(joined):
        return list(map(bytes.decode, values))
    return [item.text or "" for item in parse_xml(b"<all><t>%b</t></all>" % b"</t><t>".join(values))]


def _find_delimiters(content: bytes, start: int) -> np.ndarray:
    """Return the offsets of all angle brackets and quotes from `start` on, followed by `len(content)`."""
    characters, offsets, count = np.frombuffer(content, np.uint8), [], 0
    for chunk_start in range(start, len(content), _CHUNK_BYTES):
        chunk = characters[chunk_start : chunk_start + _CHUNK_BYTES]
        is_delimiter = ((chunk | 2) == ord(">")) | (chunk == ord('"')) | (chunk == ord("'"))  # "<" | 2 is ">"
        offsets.append(np.add(np.flatnonzero(is_delimiter), chunk_start, dtype=np.int32))
        if (count := count + len(offsets[-1])) > MAX_CELLS * _DELIMITERS_PER_CELL:
            raise PartTooLargeError(f"has the markup of more than {MAX_CELLS:,} cells, which is the limit")
    return np.concatenate([*offsets, np.array([len(content)], np.int32)])


def _get_first_placeholder(element: Element) -> int:
    return int(next(iter(element.attrib.values()), element.text or element.tail or 0))

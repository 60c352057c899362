"""Detect the character encoding of a text file."""

import codecs
import re
from typing import BinaryIO

# Spreadsheet programs save text in these encodings. With more candidates, short samples are misidentified.
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be cp1250 cp1251 cp1252 cp932 cp949 gb18030 big5".split()
# A few words fit several code pages about equally well, and Windows-1252 is by far the most common.
_PRIORS: dict[str | None, float] = {"Windows-1252": 3}
_BLOCK_BYTES = 2**16
_MAX_SAMPLE_WORDS = 2000
_WORD_DELIMITERS = re.compile(rb"[\x00-\x2f;]+")  # none is a trailing byte in any of the multibyte encodings


def detect_encoding(file: BinaryIO) -> str | None:
    """Return the codec name for `file`, or None if it is binary. Valid UTF-8 is never passed to the detector."""
    head = file.read(_BLOCK_BYTES)
    file.seek(0)
    if b"\0" not in head[:2] and (encoding := _validate_utf8(file)):
        return "utf-8-sig" if head.startswith(b"\xef\xbb\xbf") else encoding
    import chardet

    file.seek(0)
    sample = head if b"\0" in head else _sample_non_ascii_words(file)
    results = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_ENCODINGS, prefer_superset=True)
    return max(results, key=lambda result: result["confidence"] * _PRIORS.get(result["encoding"], 1))["encoding"]


def _validate_utf8(file: BinaryIO) -> str | None:
    """Return "ascii" or "utf-8", or None if `file` is neither."""
    decoder, is_ascii = codecs.getincrementaldecoder("utf-8")(), True
    try:
        while block := file.read(_BLOCK_BYTES):
            is_ascii &= decoder.decode(block).isascii()
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return None
    return "ascii" if is_ascii else "utf-8"


def _sample_non_ascii_words(file: BinaryIO) -> bytes:
    """Return the distinct non-ASCII words. A table's digits and repetitions mislead a detector trained on prose."""
    words: dict[bytes, None] = {}
    while len(words) < _MAX_SAMPLE_WORDS and (block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES)):
        if not block.isascii():
            words |= {word: None for word in dict.fromkeys(_WORD_DELIMITERS.split(block)) if not word.isascii()}
    return b" ".join(words)

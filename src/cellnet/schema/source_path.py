"""The path from a workbook to its source, in a form that does not disclose directory names.

A relative path such as `../home/name/client/net.cellnet` discloses as much as an absolute one. Each directory name is
therefore stored as a 16-bit digest, which selects an entry of a known directory but is too short to be inverted.
"""

import os
import zlib
from contextlib import suppress
from pathlib import Path, PurePosixPath

_DIGEST_PREFIX = "?"  # not valid in a Windows file name


def encode_source_path(source: Path, workbook: Path) -> str:
    source, directory = source.resolve(), workbook.resolve().parent
    if source.drive != directory.drive:  # Windows has no relative path between drives
        return source.name
    directories = source.parent.relative_to(directory, walk_up=True).parts
    return "/".join([*(name if name == ".." else _hash_name(name) for name in directories), source.name])


def find_source(encoded_path: str, workbook: Path) -> Path | None:
    """The existing file that `encoded_path` refers to. Components without a digest are literal names."""
    candidates = [workbook.resolve().parent]
    for component in PurePosixPath(encoded_path).parts:
        candidates = [path for directory in candidates for path in _match_component(directory, component)]
    return next(filter(os.path.isfile, candidates), None)


def _hash_name(name: str) -> str:
    return f"{_DIGEST_PREFIX}{zlib.crc32(os.fsencode(name)) & 0xFFFF:04x}"


def _match_component(directory: Path, component: str) -> list[Path]:
    matches = [directory / component] if os.path.lexists(directory / component) else []
    if component.startswith(_DIGEST_PREFIX):
        with suppress(OSError):
            matches += sorted(path for path in directory.iterdir() if _hash_name(path.name) == component)
    return matches

"""Read users' files, replace them atomically, and locate the package's resource files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cellnet.errors import CellnetError

type PathLike = str | os.PathLike[str]

# Only Windows locks an open file. Elsewhere, the only evidence is the lock file that the program creates beside it.
_LOCK_FILE_PATTERNS = {"Excel": "~${}", "LibreOffice": ".~lock.{}#"}


def to_path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise CellnetError(f"expected the path of a file, not {type(value).__name__}")
    return Path(value)


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert an OSError into a CellnetError that names `path`."""
    try:
        yield
    except OSError as error:
        raise CellnetError(f"cannot read {path}: {error.strerror}") from None


def read_bytes(path: Path) -> bytes:
    with translate_read_errors(path):
        return path.read_bytes()


def read_text(path: Path) -> str:
    """Return the content of a UTF-8 file, without its byte order mark."""
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CellnetError(f"{path}:{line}: this is not UTF-8 text", "save the file as UTF-8") from None


def check_replaceable(path: Path) -> None:
    """Raise if `path` is not a regular file, is read-only, or is open in a program that would later overwrite it."""
    if not path.exists():
        return
    if not path.is_file():
        raise CellnetError(f"cannot write {path}: it is {'a directory' if path.is_dir() else 'not a regular file'}")
    if not os.access(path, os.W_OK):
        raise CellnetError(f"cannot write {path}: it is read-only")
    target = path.resolve()
    for program, pattern in _LOCK_FILE_PATTERNS.items():
        if os.path.lexists(lock_path := target.with_name(pattern.format(target.name))):
            hint = f"close it; if it is not open, delete {lock_path}"
            raise CellnetError(f"cannot write {path}: it is open in {program}", hint)


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` on success. On any failure, `path` keeps its old content."""
    target = Path(os.path.realpath(path))
    temporary_path = target.parent / f".cellnet-{os.urandom(6).hex()}.tmp"
    try:
        check_replaceable(path)
        with temporary_path.open("xb") as file:
            if target.exists():
                temporary_path.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    except OSError as error:
        hint = "close the file if it is open in Excel" if isinstance(error, PermissionError) else None
        raise CellnetError(f"cannot write {path}: {error.strerror}", hint) from None
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_atomic(path: Path, content: bytes) -> None:
    with open_atomic(path) as file:
        file.write(content)


def get_resource_directory(name: str) -> Path:
    """Return the directory `grammar` or `examples`: inside the installed package, or at the root of a checkout."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name

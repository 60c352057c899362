"""MNIST. The test set and `mnist-small` are bundled; the full training set is read from a cache or downloaded."""

import gzip
import hashlib
import os
import sys
import zlib
from pathlib import Path

import numpy as np

from cellnet.errors import CellnetError
from cellnet.utils import files

NAMES = ("mnist", "mnist-small")
SHAPE = (28, 28)
ATTRIBUTION = "MNIST, by Yann LeCun, Corinna Cortes and Christopher Burges, from NIST data (CC BY-SA 3.0)"
MIRRORS = ("https://ossci-datasets.s3.amazonaws.com/mnist/", "https://storage.googleapis.com/cvdf-datasets/mnist/")

_BUNDLED_DIRECTORY = Path(__file__).with_name("mnist-files")
_IMAGES_FILE, _LABELS_FILE = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
# Digests of the decompressed content, since the mirrors compress it differently.
_SHA256 = {
    _IMAGES_FILE: "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    _LABELS_FILE: "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
}
_MAX_FILE_BYTES = 47_040_016
_OFFLINE_HINT = (
    "train with data=mnist-small, which ships with cellnet, "
    f"or set CELLNET_DATA to a directory that contains {_IMAGES_FILE}.gz and {_LABELS_FILE}.gz"
)


def load_test_set() -> tuple[np.ndarray, np.ndarray]:
    """Return uint8 images of shape (10000, 28, 28), and labels of shape (10000,)."""
    return _load_bundled("t10k")


def load_training_set(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return uint8 images of shape (n, 28, 28), and labels of shape (n,). `name` is one of NAMES."""
    if name == "mnist-small":
        return _load_bundled("small")
    return _decode_idx(_fetch_file(_IMAGES_FILE), _fetch_file(_LABELS_FILE))


def _load_bundled(prefix: str) -> tuple[np.ndarray, np.ndarray]:
    paths = (_BUNDLED_DIRECTORY / f"{prefix}-{kind}-ubyte.gz" for kind in ("images-idx3", "labels-idx1"))
    return _decode_idx(*(gzip.decompress(path.read_bytes()) for path in paths))


def _decode_idx(images: bytes, labels: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Skip the IDX headers, which have four bytes for the type and four for each axis."""
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, *SHAPE), np.frombuffer(labels, np.uint8, offset=8)


def _read_verified(path: Path, name: str) -> bytes | None:
    """Return the decompressed content of `path`, or None if it is unreadable or lacks the checksum of `name`."""
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError, EOFError, zlib.error:
        return None
    return content if hashlib.sha256(content).hexdigest() == _SHA256[name] else None


def _fetch_file(name: str) -> bytes:
    """Return the decompressed content of the file `name` from the cache, downloading it if it is absent."""
    import pooch

    cache = Path(os.environ.get("CELLNET_DATA") or pooch.os_cache("cellnet")).expanduser()
    candidates = [directory / (name + suffix) for directory in (cache, cache / "mnist") for suffix in (".gz", "")]
    existing_paths = [path for path in candidates if path.is_file()]
    for path in existing_paths:
        if content := _read_verified(path, name):
            return content
    if existing_paths:
        hint = f"delete it to download it again, {_OFFLINE_HINT}"
        raise CellnetError(f"{existing_paths[0]} is damaged, or is not MNIST", hint)
    return _download_file(name, candidates[0])


def _download_file(name: str, destination: Path) -> bytes:
    import tempfile

    import pooch

    causes = []
    with tempfile.TemporaryDirectory() as directory:
        temporary_path = Path(directory) / destination.name
        for mirror in MIRRORS:
            print(f"downloading {mirror}{destination.name}", file=sys.stderr)
            try:
                pooch.HTTPDownloader(timeout=20)(mirror + destination.name, str(temporary_path), None)
            except OSError as error:  # the base class of all exceptions in `requests`
                response = getattr(error, "response", None)
                cause = "no connection" if response is None else f"HTTP status {response.status_code}"
                causes.append(f"{mirror}: {cause}")
                continue
            if content := _read_verified(temporary_path, name):
                _write_cache_file(destination, temporary_path.read_bytes())
                return content
            causes.append(f"{mirror}: the file has the wrong checksum")
    raise CellnetError("\n  ".join([f"cannot download MNIST's {name}", *causes]), _OFFLINE_HINT)


def _write_cache_file(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CellnetError(f"cannot create the directory {path.parent}: {error.strerror}", _OFFLINE_HINT) from None
    files.write_atomic(path, content)

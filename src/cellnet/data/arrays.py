"""Read .npy, .npz and .safetensors files. Only finite numbers are accepted, and nothing is unpickled."""

import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from cellnet.errors import CellnetError
from cellnet.utils import files

MAX_ARRAY_BYTES = 2**30
_SAFETENSORS_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "I64": "<i8", "I32": "<i4"}


def read_array(path: Path) -> np.ndarray:
    """Return the array in an .npy file."""
    with _translate_errors(path, ".npy"):
        return _read_npy(io.BytesIO(files.read_bytes(path)), str(path))


def read_arrays(path: Path) -> tuple[dict[str, np.ndarray], bytes]:
    """Return the arrays of an .npz file by name, and the archive's comment."""
    with _translate_errors(path, ".npz"), zipfile.ZipFile(io.BytesIO(files.read_bytes(path))) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_ARRAY_BYTES:
            raise CellnetError(f"{path} unpacks to more than the limit of {MAX_ARRAY_BYTES >> 30} GiB")
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        return {name: _read_npy(archive.open(name + ".npy"), f"`{name}` in {path}") for name in names}, archive.comment


def read_safetensors(path: Path) -> dict[str, np.ndarray]:
    """Return the tensors of a .safetensors file by name. bfloat16 is converted to float32."""
    from safetensors import SafetensorError, deserialize

    if path.is_file() and path.stat().st_size > MAX_ARRAY_BYTES:
        raise CellnetError(f"{path} is larger than the limit of {MAX_ARRAY_BYTES >> 30} GiB")
    try:
        tensors = deserialize(files.read_bytes(path))  # type: ignore[no-untyped-call]
    except SafetensorError:
        raise CellnetError(f"{path} is not a complete .safetensors file") from None
    arrays = {}
    for name, tensor in tensors:
        if (dtype := tensor["dtype"]) not in _SAFETENSORS_DTYPES:
            raise CellnetError(f"`{name}` in {path} holds {dtype} values", "save them as float32")
        array = np.frombuffer(tensor["data"], _SAFETENSORS_DTYPES[dtype]).reshape(tensor["shape"])
        if dtype == "BF16":  # the upper 16 bits of a float32; numpy has no such dtype
            array = (array.astype(np.uint32) << 16).view(np.float32)
        arrays[name] = _require_finite(array, f"`{name}` in {path}")
    return arrays


@contextmanager
def _translate_errors(path: Path, suffix: str) -> Iterator[None]:
    try:
        yield
    except ValueError, EOFError, SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error, RuntimeError:
        raise CellnetError(f"{path} is not a complete {suffix} file", "numpy.save and numpy.savez write them") from None


def _read_npy(stream: IO[bytes], location: str) -> np.ndarray:
    """Validate the header before allocating the array. `location` names the array in error messages."""
    major_version, _ = np.lib.format.read_magic(stream)
    read_header = np.lib.format.read_array_header_1_0 if major_version == 1 else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.kind not in "biuf":
        raise CellnetError(f"{location} holds {dtype.name} values, not numbers")
    if math.prod(shape) * dtype.itemsize > MAX_ARRAY_BYTES:
        raise CellnetError(f"{location} is larger than the limit of {MAX_ARRAY_BYTES >> 30} GiB")
    stream.seek(0)
    return _require_finite(np.lib.format.read_array(stream, allow_pickle=False), location)


def _require_finite(array: np.ndarray, location: str) -> np.ndarray:
    """Return `array`, with booleans converted to 0 and 1. Raise if it contains NaN or infinity."""
    if not (is_finite := np.isfinite(array)).all():
        index = np.argwhere(~is_finite)[0].tolist()
        raise CellnetError(f"{location} holds {array[~is_finite][0]} at {index}, but a cell requires a finite number")
    return array.astype(np.uint8) if array.dtype.kind == "b" else array

"""Weights files. A checkpoint is an ordinary .npz archive with cellnet's metadata in the archive comment."""

import hashlib
import io
import json
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cellnet.data.arrays import read_arrays, read_safetensors
from cellnet.errors import CellnetError
from cellnet.nn.base import LAYER_TYPES, Layer
from cellnet.nn.network import Network, Weights
from cellnet.nn.parameter_keys import get_parameter_name
from cellnet.training.state_dict import convert_state_dict, is_state_dict
from cellnet.utils import files

_FORMAT_VERSION = 1


class Checkpoint(NamedTuple):
    weights: Weights
    fingerprint: str  # of everything that determined the weights


def compute_digest(arrays: Weights, *texts: str) -> str:
    """Return the SHA-256 of `texts` and of the names, shapes and values of `arrays`."""
    hasher = hashlib.sha256("\n".join(texts).encode())
    for name, array in sorted(arrays.items()):
        hasher.update(f"\n{name}{array.shape}".encode())
        for chunk in np.array_split(array.ravel(), 1 + array.size // 2**18):  # an array may be a whole data set
            hasher.update(chunk.astype("<f8").tobytes())
    return hasher.hexdigest()


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    buffer = io.BytesIO()
    weights, fingerprint = checkpoint
    np.savez(buffer, **weights)  # type: ignore[arg-type]
    with zipfile.ZipFile(buffer, "a") as archive:
        metadata = {"cellnet": _FORMAT_VERSION, "fingerprint": fingerprint, "digest": compute_digest(weights)}
        archive.comment = json.dumps(metadata).encode()
    files.write_atomic(path, buffer.getvalue())


def read_checkpoint(path: Path) -> Checkpoint | None:
    """Return None if `path` does not exist. Any file but an intact checkpoint is an error, so that it is preserved."""
    if not path.exists():
        return None
    foreign_file_error = CellnetError(
        f"{path} is not an unmodified cellnet checkpoint, so training will not replace it",
        f'move it away to train again, or use it with `weights "{path.name}"` in place of `train`',
    )
    try:
        weights, comment = read_arrays(path)
        metadata = json.loads(comment)
        is_newer, is_intact = metadata["cellnet"] > _FORMAT_VERSION, metadata["digest"] == compute_digest(weights)
        checkpoint = Checkpoint(weights, metadata["fingerprint"])
    except CellnetError, ValueError, LookupError, TypeError:
        raise foreign_file_error from None
    if is_newer:
        raise CellnetError(f"{path} was written by a newer cellnet", "upgrade cellnet to use it")
    if not is_intact:
        raise foreign_file_error
    return checkpoint


def read_weights(path: Path, layers: Sequence[Layer], inline_keys: Collection[str]) -> Weights:
    """Read the parameters of `layers`, except `inline_keys`, from an .npz or .safetensors file."""
    all_shapes = Network("", tuple(layers)).parameter_shapes
    shapes = {key: shape for key, shape in all_shapes.items() if key not in inline_keys}
    is_npz = path.suffix.lower() != ".safetensors"
    arrays = read_arrays(path)[0] if is_npz else read_safetensors(path)
    if is_state_dict(arrays):
        arrays = convert_state_dict(arrays, [layer for layer in layers if layer.parameter_shapes], path, is_npz)
    if missing := [key for key in shapes if key not in arrays]:
        required = ", ".join(f"{key} {shape}" for key, shape in shapes.items())
        raise CellnetError(
            f"{path} has no array `{missing[0]}`",
            f"it holds {', '.join(arrays) or 'nothing'}; the network needs {required}",
        )
    if unused := [key for key in arrays if _is_parameter_key(key) and key not in {*shapes, *inline_keys}]:
        raise CellnetError(f"{path} has `{unused[0]}`, which is no parameter of the network", "is a layer missing?")
    for key, shape in shapes.items():
        if arrays[key].shape != shape:
            hint = "transpose it: each row belongs to one neuron" if arrays[key].shape == shape[::-1] else None
            raise CellnetError(f"`{key}` in {path} has the shape {arrays[key].shape}, but needs {shape}", hint)
        if get_parameter_name(key) == "variance" and (arrays[key] < 0).any():
            raise CellnetError(f"`{key}` in {path} is negative")
    return {key: arrays[key].astype(float) for key in shapes}


def _is_parameter_key(key: str) -> bool:
    """Whether `key` has the form of a parameter of a registered layer kind, as `dense3.bias` has."""
    kinds = tuple(kind for kind, cls in LAYER_TYPES.items() if cls.parameter_shapes is not Layer.parameter_shapes)
    return "." in key and key.startswith(kinds)

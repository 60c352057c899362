"""Match the arrays of a PyTorch state dict to a network's layers."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cellnet.errors import CellnetError
from cellnet.ir.tensor import Shape
from cellnet.nn.base import Layer
from cellnet.nn.network import Weights
from cellnet.nn.parameter_keys import format_parameter_key, get_parameter_name, parse_parameter_key
from cellnet.nn.shapes import format_shape


def is_state_dict(arrays: Weights) -> bool:
    return any(get_parameter_name(key) == "weight" for key in arrays)


def convert_state_dict(arrays: Weights, layers: Sequence[Layer], path: Path, is_ordered: bool) -> Weights:
    """Return `arrays` under the parameter keys of `layers`. `is_ordered` says whether the file keeps their order."""
    modules: dict[str, Weights] = defaultdict(dict)
    for key in arrays if is_ordered else sorted(arrays, key=_get_natural_sort_key):
        module, name = parse_parameter_key(key)
        modules[module][name] = arrays[key]
    weight_shapes = {module: np.shape(parameters.get("weight", ())) for module, parameters in modules.items()}
    weights: Weights = {}
    for layer, module in _match_modules(weight_shapes, layers, path, is_ordered).items():
        names = layer.STATE_DICT_KEYS
        parameters = {names[name]: array for name, array in modules[module].items() if name in names}
        if "bias" in layer.parameter_shapes:  # optional in a PyTorch module
            parameters.setdefault("bias", np.zeros(layer.parameter_shapes["bias"]))
        weights |= {format_parameter_key(layer.name, name): array for name, array in parameters.items()}
    return weights


def _match_modules(shapes: dict[str, Shape], layers: Sequence[Layer], path: Path, is_ordered: bool) -> dict[Layer, str]:
    """Match each layer to the module of its name, or else to the next module whose weight has the layer's shape."""
    by_name = {_to_layer_name(module): module for module in shapes}
    matches = {layer: by_name[layer.name] for layer in layers if layer.is_named and layer.name in by_name}
    unmatched = [module for module in shapes if module not in matches.values()]
    for layer in (layer for layer in layers if layer not in matches):
        shape = next(iter(layer.parameter_shapes.values()))
        candidates = [module for module in unmatched if shapes[module] == shape]
        if not candidates:
            description = ", ".join(f"{module} ({format_shape(shapes[module])})" for module in unmatched)
            raise CellnetError(
                f"{path} has no weights of {format_shape(shape)} for {layer.name}",
                f"unmatched modules: {description or 'none'}",
            )
        if not is_ordered and len({re.sub(r"\d+", "", module) for module in candidates}) > 1:
            raise CellnetError(
                f"{layer.name} could be any of {', '.join(candidates)} in {path}, which keeps no order",
                f"name the layer after its module, as in name={_to_layer_name(candidates[0])}",
            )
        matches[layer] = candidates[0]
        unmatched.remove(candidates[0])
    if unmatched:
        raise CellnetError(f"{path} has `{unmatched[0]}`, which matches no layer of the network", "is a layer missing?")
    return matches


def _to_layer_name(module: str) -> str:
    return module.replace(".", "_").lower()


def _get_natural_sort_key(name: str) -> list[str]:
    return [part.zfill(12) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]

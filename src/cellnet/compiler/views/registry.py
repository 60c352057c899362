"""The view of each kind of layer, and the policy for which of a layer's tensors get cells."""

from collections.abc import Callable, Sequence
from itertools import count, pairwise

from cellnet.compiler.views.deskew import DeskewSheet
from cellnet.compiler.views.maps import build_convolution_sheet, build_map_sheet
from cellnet.compiler.views.neurons import build_dense_sheets, build_neuron_sheet
from cellnet.compiler.views.shapes import LayerContext, list_numbered_layers
from cellnet.compiler.views.tensors import build_tensor_sheet
from cellnet.compiler.worksheet.sheet import Sheet
from cellnet.ir.ops import Op
from cellnet.ir.tensor import Tensor, topological_sort
from cellnet.nn.base import Layer, TensorDict
from cellnet.nn.intermediates import find_intermediates
from cellnet.nn.network import LayerTrace

type LayerView = Callable[[LayerContext], list[Sheet]]


def _build_elementwise_sheet(context: LayerContext) -> list[Sheet]:
    return build_neuron_sheet(context) if len(context.trace.layer.output_shape) == 1 else build_map_sheet(context)


# By Layer.KIND. A layer with an entry names every tensor that needs cells; for other layers, cellnet finds the rest.
LAYER_VIEWS: dict[str, LayerView] = {
    "dense": build_dense_sheets,
    "conv": build_convolution_sheet,
    "pool": build_map_sheet,
    "activation": _build_elementwise_sheet,
    "add": _build_elementwise_sheet,
    "batchnorm": _build_elementwise_sheet,
    "deskew": lambda context: [DeskewSheet(context).sheet],
    "custom": build_tensor_sheet,
}


def get_view(layer: Layer) -> LayerView:
    return LAYER_VIEWS.get(layer.KIND, build_tensor_sheet)


def select_sheet_tensors(entry: LayerTrace) -> TensorDict:
    """Return the tensors that get cells on the layer's sheet, in evaluation order and ending with its output."""
    *named, (output_name, output) = entry.intermediates.items()
    names: dict[Tensor, str] = {}
    for name, tensor in named:
        if tensor not in entry.inputs:
            names.setdefault(tensor, name)  # in a softmax of one value, several names have one tensor
    tensors = list(names)
    if entry.layer.KIND not in LAYER_VIEWS:
        results = [output, *reversed(tensors)]  # topological_sort visits the last one first
        unnamed = find_intermediates(results, entry.inputs)
        names |= zip(unnamed, (f"step{number}" for number in count(1)), strict=False)
        tensors = [node for node in topological_sort(results, entry.inputs) if node in names]
    return {names[tensor]: tensor for tensor in tensors if tensor is not output} | {output_name: output}


def select_row_tensors(entry: LayerTrace, inlines_z: bool = True) -> TensorDict:
    """Return the subset of `select_sheet_tensors` that gets columns on a sheet with one row for each sample.

    With `inlines_z`, an activation that reads z only once shares a cell with it.
    """
    if not entry.layer.STAGES:
        return {}
    inlined = list(entry.layer.INLINE_TENSORS)
    if inlines_z and entry.layer.HAS_ACTIVATION:
        z = entry.intermediates["z"]
        consumers = [node for node in topological_sort([entry.output], [z]) if node.op is not Op.WITH_GRADIENT]
        if sum(node.inputs.count(z) for node in consumers) <= 1:
            inlined.append("z")
    tensors = select_sheet_tensors(entry).items()
    return {name: tensor for name, tensor in tensors if name not in inlined and tensor.op is not Op.CONSTANT}


def select_hidden_layers(trace: Sequence[LayerTrace]) -> list[tuple[int, LayerTrace]]:
    """Return the layers that the front sheet summarizes, with their sheet numbers. Their outputs have 1 or 3 axes.

    Of consecutive layers that transform the same neurons or feature maps, only the last is selected.
    """
    candidates = [item for item in list_numbered_layers(trace) if get_view(item[1].layer) is not build_tensor_sheet]
    followed_by_new_units = [item for item, (_, successor) in pairwise(candidates) if "weights" in successor.parameters]
    return followed_by_new_units + candidates[-1:]

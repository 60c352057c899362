"""Find the nodes of a layer's graph that need cells of their own."""

from collections import Counter
from collections.abc import Collection, Sequence

from cellnet.ir.ops import REDUCTION_OPS, VIEW_OPS, Op
from cellnet.ir.precision import strip_precision
from cellnet.ir.tensor import Tensor, find_dependents, topological_sort

CELL_FREE_OPS = VIEW_OPS | {Op.CONCATENATE, Op.CONSTANT, Op.VARIABLE}

_MAX_DEPTH = 24  # Excel allows 64 levels of nested functions


def find_intermediates(results: Sequence[Tensor], inputs: Collection[Tensor]) -> list[Tensor]:
    """Return the nodes between `inputs` and `results` that need cells, given that both of those have cells.

    These are scans, reductions, operands of reductions, nodes that are read more than once, and nodes that would nest
    too deeply. Each comes after the nodes that it depends on.
    """
    nodes = [node for node in topological_sort(results, inputs) if node not in inputs]
    input_dependent = find_dependents(nodes, inputs)
    read_counts: Counter[Tensor] = Counter()
    for node in nodes:
        for source in () if node.op in VIEW_OPS else map(strip_precision, node.inputs):
            is_repeated = node.op in REDUCTION_OPS or source.size < node.size or source.op in REDUCTION_OPS
            read_counts[_strip_views(source, inputs)] += 2 if is_repeated else 1
    argmax_operands = {node.inputs[0] for node in nodes if node.op is Op.ARGMAX}  # MATCH needs exactly these cells
    intermediates, depths = [], Counter[Tensor]()
    for node in nodes:
        if node in results:
            continue
        depths[node] = 1 + max((depths[strip_precision(source)] for source in node.inputs), default=0)
        is_costly = read_counts[node] > 1 or depths[node] > _MAX_DEPTH
        requires_cells = node in argmax_operands or node.op is Op.SCAN
        if requires_cells or (is_costly and node in input_dependent and node.op not in CELL_FREE_OPS):
            intermediates.append(node)
            depths[node] = 0
    return intermediates


def _strip_views(node: Tensor, inputs: Collection[Tensor]) -> Tensor:
    while node.op in VIEW_OPS and node not in inputs:
        node = node.inputs[0]
    return node

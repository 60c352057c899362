"""Sort nodes topologically. ONNX requires sorted nodes, but onnxruntime also runs unsorted ones."""

from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import onnx

from cellnet.errors import CellnetError
from cellnet.frontends.onnx.nodes import describe_node

_MAX_LISTED_NODES = 10


def sort_nodes(graph: onnx.GraphProto | onnx.FunctionProto, path: Path) -> None:
    """Sort `graph.node` in place. A graph that is already sorted keeps its order."""
    nodes = list(graph.node)
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    dependencies = {
        index: [producers[name] for name in node.input if name in producers] for index, node in enumerate(nodes)
    }
    if all(source < index for index, sources in dependencies.items() for source in sources):
        return
    try:
        order = list(TopologicalSorter(dependencies).static_order())
    except CycleError as error:
        cycle = [describe_node(nodes[index]) for index in error.args[1]]
        if len(cycle) > _MAX_LISTED_NODES:
            cycle[_MAX_LISTED_NODES:] = ["..."]
        raise CellnetError(f"{path} is not a valid ONNX model: it has a cycle, {' -> '.join(cycle)}") from None
    graph.ClearField("node")
    graph.node.extend(nodes[index] for index in order)

"""Layers that are defined by an arbitrary graph for one sample, such as imported operators."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from cellnet.ir.ops import REDUCTION_OPS, VIEW_OPS, Op
from cellnet.ir.tensor import Shape, Tensor, get_axis_lengths, topological_sort
from cellnet.ir.vmap import vmap
from cellnet.nn.base import Layer, TensorDict
from cellnet.nn.intermediates import CELL_FREE_OPS, find_intermediates


def is_rearrangement(result: Tensor, inputs: Collection[Tensor]) -> bool:
    """Whether `result` only copies elements of `inputs` and of constants."""
    return all(node.op in CELL_FREE_OPS or node in inputs for node in topological_sort([result], inputs))


@dataclass(frozen=True)
class Custom(Layer):
    """Applies the graph from `variables` to `result` to each sample."""

    KIND = "custom"

    description: str
    variables: tuple[Tensor, ...]  # the node for each source
    constants: tuple[tuple[str, Tensor], ...]  # the name and the node of each parameter
    result: Tensor
    shape: Shape

    @property
    def output_shape(self) -> Shape:
        return self.shape

    @property
    def parameter_shapes(self) -> dict[str, Shape]:
        return {name: node.shape for name, node in self.constants}

    @property
    def term_count(self) -> int:
        nodes = topological_sort([self.result], self.variables)
        return sum(_count_terms(node) for node in nodes if node not in self.variables and node.op not in VIEW_OPS)

    def apply(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        batches = dict(zip(self.variables, inputs, strict=True))
        shared = {node: parameters[name] for name, node in self.constants}
        *steps, result = vmap([*find_intermediates([self.result], self.variables), self.result], batches, shared)
        tensors = {f"step{number}": step for number, step in enumerate(steps, 1)}
        return tensors | {"result": result.reshape(inputs[0].shape[0], *self.shape)}

    def format_statement(self) -> str:
        return self.description

    def __str__(self) -> str:
        return f"{self.description} of {', '.join(self.sources)}" if self.sources else self.description


@dataclass(frozen=True)
class Rearrange(Custom):
    """A custom layer whose graph satisfies `is_rearrangement`, and therefore needs no cells."""

    KIND = "rearrange"
    STAGES: ClassVar[tuple[str, ...]] = ()


def _count_terms(node: Tensor) -> int:
    if node.op is not Op.CONTRACT:
        return node.inputs[0].size if node.op in REDUCTION_OPS else node.size
    return math.prod(get_axis_lengths(node).values())

"""The `Layer` base class, and the registry of layer types.

A subclass with a `KIND`, an `EXAMPLE` and `apply` is a complete declaration: its statement, its fingerprint, its
gradients and its sheet are derived from it.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, Field, dataclass, fields
from typing import Any, ClassVar

import numpy as np

from cellnet.ir.tensor import Shape, Tensor
from cellnet.nn.activations import ACTIVATIONS, Activation
from cellnet.nn.shapes import format_shape
from cellnet.utils.numbers import format_number

type TensorDict = dict[str, Tensor]

# Field types that restrict what a statement accepts.
type Count = int  # at least 1
type Rate = float  # at least 0 and less than 1

LAYER_TYPES: dict[str, type[Layer]] = {}  # by KIND


@dataclass(frozen=True)
class Layer(ABC):
    """Maps a batch of inputs to named tensors, of which the last is the output."""

    KIND: ClassVar[str] = "layer"  # the key in LAYER_TYPES, and the keyword of the derived statement
    EXAMPLE: ClassVar[str | None] = None  # a spec that ends with the layer; without one, no statement is derived
    STAGES: ClassVar[tuple[str, ...]] = ("result",)  # tensors with defined names; without any, the layer has no cells
    INLINE_TENSORS: ClassVar[tuple[str, ...]] = ()  # tensors without columns on sheets that have one row a sample
    HAS_ACTIVATION: ClassVar[bool] = False  # whether its tensors include "z" and "activation"
    IS_PREPROCESSING: ClassVar[bool] = False  # its output is displayed as the input of the network
    IS_IDENTITY: ClassVar[bool] = False  # outside training, it returns its input values in the same order
    IS_FULLY_CONNECTED: ClassVar[bool] = False  # z = weights @ flattened input + bias
    READS_BY_COLUMN: ClassVar[bool] = False  # it indexes columns of its input, which must be contiguous in cells
    STATE_DICT_KEYS: ClassVar[Mapping[str, str]] = {"weight": "weights", "bias": "bias"}  # PyTorch's parameter names

    name: str  # such as "dense1": the prefix of its parameters and of its defined names
    input_shape: Shape  # of one sample; the output of the first source is reshaped to this
    _: KW_ONLY
    sources: tuple[str, ...] = ()  # the layers that it reads; empty for just the preceding layer
    is_named: bool = False  # whether the spec gives its name

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "KIND" in vars(cls):
            # A class may be declared again, as in a notebook, but must not replace a different class.
            if (existing := LAYER_TYPES.get(cls.KIND, cls).__name__) != cls.__name__:
                raise TypeError(f"{cls.__name__}.KIND is {cls.KIND!r}, which {existing} already uses")
            LAYER_TYPES[cls.KIND] = cls

    @classmethod
    def get_statement_fields(cls) -> tuple[list[Field[Any]], list[Field[Any]]]:
        """Return the statement's positional values (fields without a default; an activation last) and its options."""
        declared = fields(cls)[len(fields(Layer)) :]
        required = [field for field in declared if field.default is MISSING]
        options = [field for field in declared if field.default is not MISSING]
        return sorted(required, key=lambda field: field.type is Activation), options

    @property
    def output_shape(self) -> Shape:
        return self.input_shape

    @property
    def parameter_shapes(self) -> dict[str, Shape]:
        return {}

    @property
    def parameter_count(self) -> int:
        return sum(map(math.prod, self.parameter_shapes.values()))

    @property
    def term_count(self) -> int:
        """The approximate number of terms in its formulas, for one sample."""
        return max(math.prod(self.output_shape), self.parameter_count)

    @property
    def output_activation(self) -> Activation:
        return ACTIVATIONS["linear"]

    @property
    def dropout_rate(self) -> float:
        """The fraction of its inputs that training sets to 0."""
        return 0

    @property
    def is_mlp_layer(self) -> bool:
        """Whether it can be part of a network that is drawn and explained neuron by neuron."""
        return self.IS_IDENTITY or self.IS_PREPROCESSING

    def initialize_parameters(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Return random values for "weights", ones for "scale" and "variance", and zeros for other parameters.

        "weights" has shape (outputs, inputs, *kernel). Rectifiers use He's uniform initialization, others Glorot's.
        """
        arrays = {}
        for name, shape in self.parameter_shapes.items():
            if name == "weights":
                fan_out, fan_in, *kernel = *shape, 1, 1
                fan = fan_in if self.output_activation.is_rectifier else fan_in + fan_out
                limit = math.sqrt(6 / fan / math.prod(kernel))
                arrays[name] = rng.uniform(-limit, limit, shape)
            else:
                arrays[name] = np.ones(shape) if name in ("scale", "variance") else np.zeros(shape)
        return arrays

    @abstractmethod
    def apply(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        """Return named tensors that include STAGES and end with the output, of shape (samples, *output_shape).

        `inputs[0]` has shape (samples, *input_shape).
        """

    def apply_in_training(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        """`apply` for a training step. A tensor named `next_NAME` replaces the parameter `NAME` after the step."""
        return self.apply(inputs, parameters)

    def format_statement(self) -> str:
        """Return the layer's statement without `name=` and `from=`. Options that have their default are omitted."""
        required, options = self.get_statement_fields()
        words = [self.KIND, *(_format_value(getattr(self, field.name)) for field in required)]
        for field in options:
            if (value := getattr(self, field.name)) != field.default:
                words.append(f"{field.name}={_format_value(value)}")
        return " ".join(words)

    @property
    def fingerprint_key(self) -> str:
        """Everything that determines the layer's function, except the values of its parameters."""
        return str(self)

    def __str__(self) -> str:
        name_option = f" name={self.name}" if self.is_named else ""
        source_option = f" from={self.sources[0]}" if self.sources else ""
        return self.format_statement() + name_option + source_option


@dataclass(frozen=True)
class LayerWithActivation(Layer):
    """A layer that computes z and then applies an activation function to it."""

    STAGES: ClassVar[tuple[str, ...]] = ("z", "activation")
    HAS_ACTIVATION = True

    activation: Activation

    @property
    def output_activation(self) -> Activation:
        return self.activation

    def apply_activation(self, z: Tensor) -> TensorDict:
        return {"z": z, **self.activation.apply(z)}


def _format_value(value: Activation | Shape | float) -> str:
    if isinstance(value, Activation):
        return value.name
    if isinstance(value, bool):
        return "yes" if value else "no"
    return format_number(value) if isinstance(value, int | float) else format_shape(value)

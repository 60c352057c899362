"""The basic layers: input scaling, reshaping, activations, dense layers, joins and batch normalization."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np

from cellnet.ir.tensor import Shape, Tensor, concatenate, einsum, sqrt
from cellnet.nn.base import Count, Layer, LayerWithActivation, Rate, TensorDict
from cellnet.nn.shapes import find_channel_axis, format_shape

type Interval = tuple[float, float]

_BATCH_NORM_MOMENTUM = 0.1


def flatten_samples(tensor: Tensor) -> Tensor:
    """Return `tensor` with shape (samples, values)."""
    return tensor.reshape(tensor.shape[0], -1)


@dataclass(frozen=True)
class BaseInputLayer(Layer):
    """The first layer of a network, which maps the values of the input cells to the normalized input."""

    STAGES = ("seen",)
    IS_PREPROCESSING = True

    @property
    def size(self) -> int:
        return math.prod(self.input_shape)

    @property
    def feature_names(self) -> list[str] | None:
        """The name of each output value, if the layer defines any."""
        return None

    def to_cell_values(self, samples: np.ndarray) -> np.ndarray:
        """Convert `samples` from the graph's encoding to the values that a user types."""
        return samples


@dataclass(frozen=True)
class InputLayer(BaseInputLayer):
    """Maps numbers from `value_range` linearly onto the range `sees`, and standardizes them with `mean` and `std`."""

    KIND = "input"

    value_range: Interval | None = None
    sees: Interval | None = None
    mean: tuple[float, ...] | None = None  # one value, one for each channel, or one for each element of a vector
    std: tuple[float, ...] | None = None

    @property
    def is_rescaled(self) -> bool:
        """Whether `value_range` maps onto a range other than 0..1."""
        return self.sees not in (None, (0, 1)) or any(self.mean or ()) or set(self.std or (1,)) != {1}

    def from_brightness(self, pixels: np.ndarray, white: float) -> np.ndarray:
        """Map `pixels` from 0..`white` onto `value_range`."""
        low, high = self.value_range or (0, 1)
        return pixels if (low, high) == (0, white) else low + pixels * (high - low) / white

    def apply(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        (x,) = inputs
        source, target = self.value_range or (0, 1), self.sees or (0, 1)
        if source != target:
            fraction = _subtract_constant(x, source[0]) / (source[1] - source[0])
            x = _subtract_constant(fraction * (target[1] - target[0]), -target[0])
        centered = _subtract_constant(x, self._to_broadcastable(self.mean or (0,)))
        return {"seen": centered / self._to_broadcastable(self.std or (1,))}

    def _to_broadcastable(self, values: tuple[float, ...]) -> float | np.ndarray:
        if len(set(values)) == 1:
            return values[0]
        return np.reshape(values, (-1, 1, 1) if find_channel_axis(self.input_shape) == 0 else -1)

    def format_statement(self) -> str:
        ranges, statistics = {"range": self.value_range, "sees": self.sees}, {"mean": self.mean, "std": self.std}
        options = [f"{key}={bounds[0]:.15g}..{bounds[1]:.15g}" for key, bounds in ranges.items() if bounds]
        options += [f"{key}={_format_numbers(values)}" for key, values in statistics.items() if values]
        return " ".join(["input", format_shape(self.input_shape), *options])


def _subtract_constant(x: Tensor, amount: float | np.ndarray) -> Tensor:
    """Return `x - amount`, as an addition if that avoids a double minus in the formula."""
    return x + -amount if np.all(np.less(amount, 0)) else x - amount


def _format_numbers(numbers: Sequence[float]) -> str:
    text = ", ".join(f"{number:.15g}" for number in numbers)
    return text if len(numbers) == 1 else f"[{text}]"


@dataclass(frozen=True)
class _IdentityLayer(Layer):
    STAGES = ()
    IS_IDENTITY = True

    def apply(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        return {"result": inputs[0]}


@dataclass(frozen=True)
class Reshape(_IdentityLayer):
    """Gives its input the shape `input_shape`."""

    KIND = "reshape"

    def format_statement(self) -> str:
        return "flatten" if len(self.input_shape) == 1 else f"reshape {format_shape(self.input_shape)}"


@dataclass(frozen=True)
class Dropout(_IdentityLayer):
    """The identity, except in training, which masks its input."""

    KIND = "dropout"
    EXAMPLE = "input 4\ndense 3\ndropout 0.25"

    rate: Rate

    @property
    def dropout_rate(self) -> float:
        return self.rate


@dataclass(frozen=True)
class Concatenate(Layer):
    """Concatenates vectors, or feature maps along their channel axis."""

    KIND = "concat"
    STAGES = ()

    length: int  # of the first output axis

    @property
    def output_shape(self) -> Shape:
        return self.length, *self.input_shape[1:]

    def apply(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        return {"result": concatenate([x.reshape(x.shape[0], -1, *self.input_shape[1:]) for x in inputs], 1)}

    def format_statement(self) -> str:
        return " ".join(["concat", *self.sources[1:]])


@dataclass(frozen=True)
class ActivationLayer(LayerWithActivation):
    """An activation function as a layer of its own."""

    KIND = "activation"
    STAGES = ("activation",)

    @property
    def is_mlp_layer(self) -> bool:
        return len(self.output_shape) == 1

    def apply(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        return self.apply_activation(inputs[0])

    def format_statement(self) -> str:
        return self.activation.name


@dataclass(frozen=True)
class Dense(LayerWithActivation):
    KIND = "dense"
    EXAMPLE = "input 4\ndense 30 sigmoid"
    STAGES = ("sum", "z", "activation")
    INLINE_TENSORS = ("sum",)
    IS_FULLY_CONNECTED = True
    is_mlp_layer = True

    size: Count

    @property
    def output_shape(self) -> Shape:
        return (self.size,)

    @property
    def parameter_shapes(self) -> dict[str, Shape]:
        return {"weights": (self.size, math.prod(self.input_shape)), "bias": (self.size,)}

    def apply(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        weighted_sum = einsum("bi,ni->bn", flatten_samples(inputs[0]), parameters["weights"])
        return {"sum": weighted_sum, **self.apply_activation(weighted_sum + parameters["bias"])}


@dataclass(frozen=True)
class Add(LayerWithActivation):
    """A skip connection: z is the sum of its sources."""

    KIND = "add"

    def apply(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        return self.apply_activation(reduce(operator.add, (x.reshape(*inputs[0].shape) for x in inputs)))

    def format_statement(self) -> str:
        return " ".join(["add", *self.sources[1:], self.activation.name])


@dataclass(frozen=True)
class BatchNorm(LayerWithActivation):
    """Standardizes each neuron or channel with batch statistics in training, and with running averages otherwise."""

    KIND = "batchnorm"
    STATE_DICT_KEYS: ClassVar = {"weight": "scale", "bias": "shift", "running_mean": "mean", "running_var": "variance"}

    epsilon: float = 1e-5

    @property
    def parameter_shapes(self) -> dict[str, Shape]:
        return dict.fromkeys(("mean", "variance", "scale", "shift"), self.input_shape[:1])

    def apply(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        return self.apply_activation(batch_normalize(inputs[0], self.epsilon, **parameters))

    def apply_in_training(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> TensorDict:
        (x,) = inputs
        axes = 0, *range(2, len(x.shape))
        mean = x.mean(*axes)
        centered = x - mean
        variance, count = (centered * centered).mean(*axes), x.size // mean.size
        batch_statistics = {"mean": mean, "variance": variance * (count / max(count - 1, 1))}
        running_averages = {
            f"next_{name}": parameters[name] + _BATCH_NORM_MOMENTUM * (value.reshape(-1) - parameters[name])
            for name, value in batch_statistics.items()
        }
        factor = parameters["scale"].reshape(*mean.shape) / sqrt(variance + self.epsilon)
        return running_averages | self.apply_activation(centered * factor + parameters["shift"].reshape(*mean.shape))

    def format_statement(self) -> str:
        return f"batchnorm {self.activation.name}"  # stored fingerprints do not include an imported `epsilon`


def batch_normalize(x: Tensor, epsilon: float, mean: Tensor, variance: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Normalize `x` of shape (samples, channels, ...). The other tensors have shape (channels,)."""
    shape = [-1] + [1] * (len(x.shape) - 2)
    mean, variance, scale, shift = (tensor.reshape(*shape) for tensor in (mean, variance, scale, shift))
    return (x - mean) / sqrt(variance + epsilon) * scale + shift

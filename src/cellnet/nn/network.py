"""A network: its layers in order, and its signature."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from cellnet.ir.interpreter import Function
from cellnet.ir.tensor import Shape, Tensor, variable
from cellnet.nn.activations import Activation
from cellnet.nn.base import Layer, TensorDict
from cellnet.nn.labels import Label
from cellnet.nn.layers import BaseInputLayer
from cellnet.nn.parameter_keys import format_parameter_key
from cellnet.nn.signature import (
    ClassificationOutput,
    RegressionOutput,
    Signature,
    VectorInput,
)

type Weights = dict[str, np.ndarray]  # by "layer.parameter"

OUTPUT = "output"  # as a tensor name: the last of a layer's intermediates

_VALUES_PER_BATCH, _MIN_BATCH_SIZE = 2**18, 16
_UNDECLARED = Signature(VectorInput(shape=()), ())


class LayerTrace(NamedTuple):
    """The tensors of a layer that was applied to a batch."""

    layer: Layer
    inputs: list[Tensor]
    parameters: TensorDict
    intermediates: TensorDict

    @property
    def input(self) -> Tensor:
        return self.inputs[0]

    @property
    def output(self) -> Tensor:
        return next(reversed(self.intermediates.values()))

    @property
    def stages(self) -> TensorDict:
        """The intermediates that get a defined name."""
        return {name: self.intermediates[name] for name in self.layer.STAGES}


@dataclass(frozen=True)
class Network:
    """Frontends declare the signature. A network without one, such as a part of another, is a plain regression."""

    name: str
    layers: tuple[Layer, ...]
    signature: Signature = _UNDECLARED
    output_layers: tuple[str, ...] = ()  # the layer that gives each output after the first
    shared_parameters: tuple[tuple[str, str], ...] = ()  # pairs of a key and the earlier key that it reuses

    def __post_init__(self) -> None:
        if self.signature is _UNDECLARED:
            input_spec = VectorInput(shape=self.layers[0].input_shape)
            object.__setattr__(self, "signature", Signature(input_spec, (RegressionOutput(shape=self.output_shape),)))

    @property
    def input(self) -> BaseInputLayer:
        assert isinstance(self.layers[0], BaseInputLayer)
        return self.layers[0]

    @property
    def output_size(self) -> int:
        return math.prod(self.output_shape)

    @property
    def output_shape(self) -> Shape:
        return self.layers[-1].output_shape

    @property
    def labels(self) -> tuple[Label, ...] | None:
        """The classes of the first output, or None unless it is a `ClassificationOutput`."""
        output = self.signature.output
        return output.labels if isinstance(output, ClassificationOutput) else None

    @property
    def last_compute_index(self) -> int:
        """The index of the layer that computes the output values. Later layers only reshape them."""
        return max(index for index, layer in enumerate(self.layers) if layer.sources or not layer.IS_IDENTITY)

    @property
    def is_dense_chain(self) -> bool:
        """Whether the input's preprocessing is followed only by a chain of dense layers and activations."""
        return all(layer.is_mlp_layer and not layer.sources for layer in self.layers)

    @property
    def output_activation(self) -> Activation:
        return self.layers[self.last_compute_index].output_activation

    @property
    def parameter_shapes(self) -> dict[str, Shape]:
        return {
            key: layer.parameter_shapes[name]
            for layer in self.layers
            for name, key in self.get_parameter_keys(layer).items()
        }

    @property
    def parameter_count(self) -> int:
        return sum(map(math.prod, self.parameter_shapes.values()))

    def get_parameter_keys(self, layer: Layer) -> dict[str, str]:
        """Return the key of each of the layer's parameters, by name. A shared parameter has its first user's key."""
        shared_keys = dict(self.shared_parameters)
        keys = {name: format_parameter_key(layer.name, name) for name in layer.parameter_shapes}
        return {name: shared_keys.get(key, key) for name, key in keys.items()}

    def create_parameter_variables(self) -> TensorDict:
        return {name: variable(name, shape) for name, shape in self.parameter_shapes.items()}

    def initialize_weights(self, rng: np.random.Generator) -> Weights:
        weights = {
            format_parameter_key(layer.name, name): array
            for layer in self.layers
            for name, array in layer.initialize_parameters(rng).items()
        }
        keys = self.parameter_shapes
        return {key: array for key, array in weights.items() if key in keys}

    def trace_layers(
        self, x: Tensor, parameters: TensorDict, masks: Mapping[str, Tensor] | None = None
    ) -> list[LayerTrace]:
        """Apply the layers to the batch `x`. Dropout `masks`, by layer, multiply its input and select training mode."""
        traces, outputs, batch_size = [], dict[str, Tensor](), x.shape[0]
        for layer in self.layers:
            first, *others = [outputs[name] for name in layer.sources] or [x]
            first = first.reshape(batch_size, *layer.input_shape)
            inputs = [first * masks[layer.name] if masks and layer.name in masks else first, *others]
            layer_parameters = {name: parameters[key] for name, key in self.get_parameter_keys(layer).items()}
            apply = layer.apply if masks is None else layer.apply_in_training
            traces.append(LayerTrace(layer, inputs, layer_parameters, apply(inputs, layer_parameters)))
            x = outputs[layer.name] = traces[-1].output
        return traces

    def evaluate_stages(
        self, weights: Weights, samples: np.ndarray, stages: Sequence[tuple[int, str]]
    ) -> list[np.ndarray]:
        """Return an array of shape (samples, *tensor shape) for each (layer index, tensor name) in `stages`."""

        @cache
        def build_function(batch_size: int) -> Function:
            x, parameters = variable("x", (batch_size, *self.input.input_shape)), self.create_parameter_variables()
            tensors = [trace.intermediates | {OUTPUT: trace.output} for trace in self.trace_layers(x, parameters)]
            return Function([x, *parameters.values()], [tensors[index][name] for index, name in stages])

        arrays = [weights[name] for name in self.parameter_shapes]
        max_layer_size = max(math.prod(layer.output_shape) for layer in self.layers)
        batch_size = max(_MIN_BATCH_SIZE, _VALUES_PER_BATCH // max_layer_size)
        results: list[np.ndarray] = []
        for start in range(0, len(samples), batch_size):
            batch = samples[start : start + batch_size].reshape(-1, *self.input.input_shape)
            outputs = build_function(len(batch))(batch, *arrays)
            results = results or [np.empty((len(samples), *output.shape[1:])) for output in outputs]
            for result, output in zip(results, outputs, strict=True):
                result[start : start + batch_size] = output
        return results

    def predict(self, weights: Weights, samples: np.ndarray) -> np.ndarray:
        """Return the first output, with shape (samples, size)."""
        return self.evaluate_stages(weights, samples, [(-1, OUTPUT)])[0].reshape(len(samples), -1)

    def predict_all(self, weights: Weights, samples: np.ndarray) -> list[np.ndarray]:
        """Return an array of shape (samples, size) for each output of the signature."""
        indices = {layer.name: index for index, layer in enumerate(self.layers)}
        stages = [(-1, OUTPUT), *((indices[name], OUTPUT) for name in self.output_layers)]
        return [values.reshape(len(samples), -1) for values in self.evaluate_stages(weights, samples, stages)]

"""An ONNX file does not record how its images were scaled. For a digit classifier, try the common scalings on MNIST."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from cellnet.data import loading
from cellnet.nn.layers import InputLayer
from cellnet.nn.network import Network, Weights
from cellnet.nn.signature import ClassificationOutput

_SAMPLE_COUNT = 400
_MIN_ACCURACY = 0.85  # below this with every scaling, the model is not a digit classifier
_ACCURACY_TOLERANCE = 0.015
_COMMON_SCALINGS: dict[str, dict[str, Any]] = {
    "mean 0 and std 1": {"mean": (0.0,), "std": (1.0,)},
    "mean 0.1307 and std 0.3081": {"mean": (0.1307,), "std": (0.3081,)},
    "mean 0.5 and std 0.5": {"mean": (0.5,), "std": (0.5,)},
    "sees 0..255": {"sees": (0, 255)},
}


class ScalingTrial(NamedTuple):
    accuracy: float  # with the scaling that the user gave
    best_accuracy: float
    best_scaling: str

    @property
    def is_near_best(self) -> bool:
        return self.accuracy >= self.best_accuracy - _ACCURACY_TOLERANCE

    def __str__(self) -> str:
        return (
            f"its accuracy on {_SAMPLE_COUNT} MNIST digits is {self.accuracy:.0%} as compiled, "
            f"and {self.best_accuracy:.0%} with range 0..255, {self.best_scaling}"
        )


def evaluate_scalings(network: Network, weights: Weights) -> ScalingTrial | None:
    """Compare the network's scaling with the common ones. Returns None unless it classifies MNIST's digits."""
    output = network.signature.output
    if not (isinstance(output, ClassificationOutput) and output.size == 10 and loading.has_mnist_shape(network)):
        return None

    def measure_accuracy(candidate: Network) -> float:
        data = loading.load_test_data("mnist", Path(), candidate).take_first(_SAMPLE_COUNT)
        assert data.targets is not None
        predictions = output.predict_classes(candidate.predict(weights, data.inputs))
        return float((predictions == output.decode_targets(data.targets)).mean())

    signature = network.signature._replace(input=replace(network.signature.input, value_range=(0, 255)))
    accuracies = {}
    for name, scaling in _COMMON_SCALINGS.items():
        layer = InputLayer("input", network.input.input_shape, (0, 255), **scaling)
        accuracies[name] = measure_accuracy(replace(network, layers=(layer, *network.layers[1:]), signature=signature))
    min_accuracy = max(accuracies.values()) - _ACCURACY_TOLERANCE
    best = next(name for name, accuracy in accuracies.items() if accuracy >= min_accuracy)
    return (
        ScalingTrial(measure_accuracy(network), accuracies[best], best) if accuracies[best] >= _MIN_ACCURACY else None
    )

"""Loss functions. Each maps the output layer's trace and targets (samples, outputs) to losses (samples, 1)."""

from collections.abc import Callable

from cellnet.ir.tensor import Tensor, log, maximum, with_gradient
from cellnet.nn.activations import softplus
from cellnet.nn.layers import flatten_samples
from cellnet.nn.network import LayerTrace

CROSS_ENTROPY_ACTIVATIONS = ("softmax", "sigmoid")

_MIN_PROBABILITY = 1e-300  # LN(0) is an error in a cell


def compute_squared_error(output_layer: LayerTrace, targets: Tensor) -> Tensor:
    """Return half the sum of the squared residuals, so that the gradient is the residual."""
    outputs = flatten_samples(output_layer.output)
    residuals = outputs - targets
    return with_gradient((residuals * residuals).sum(1) / 2, outputs, lambda gradient, _: gradient * residuals)


def compute_cross_entropy(output_layer: LayerTrace, targets: Tensor) -> Tensor:
    """Return the cross-entropy. Its gradient bypasses the activation, whose derivative cancels: dL/dz = a - target."""
    logits, probabilities = flatten_samples(output_layer.intermediates["z"]), flatten_samples(output_layer.output)
    if output_layer.layer.output_activation.name == "softmax":
        losses = -log(maximum((targets * probabilities).sum(1), _MIN_PROBABILITY))
    else:
        losses = (softplus(logits) - targets * logits).sum(1)
    return with_gradient(losses, logits, lambda gradient, _: gradient * (probabilities - targets))


LOSSES: dict[str, Callable[[LayerTrace, Tensor], Tensor]] = {
    "cross_entropy": compute_cross_entropy,
    "squared_error": compute_squared_error,
}

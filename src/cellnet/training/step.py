"""The training step: the body of a scan whose carry is the optimizer state and the parameters.

The trainer loops over it in numpy, and a training workbook gives each step its rows.
"""

from collections.abc import Sequence

from cellnet.ir.autodiff import build_gradients
from cellnet.ir.ops import ScanBody
from cellnet.ir.scan import create_scan_body
from cellnet.ir.tensor import Tensor, variable
from cellnet.nn.base import Layer
from cellnet.nn.network import Network
from cellnet.nn.parameter_keys import parse_parameter_key
from cellnet.training.config import TrainingConfig
from cellnet.training.losses import LOSSES
from cellnet.training.optimizers import OPTIMIZERS
from cellnet.training.schedules import SCHEDULES

type StateKey = tuple[str, str | None]  # (parameter key, name of an optimizer state or None for the parameter itself)


class TrainingStep:
    """The graph of one step on `batch_size` samples, in a run of `step_count` steps."""

    def __init__(self, network: Network, config: TrainingConfig, batch_size: int, step_count: int) -> None:
        self.inputs = variable("inputs", (batch_size, *network.input.input_shape))
        self.targets = variable("targets", (batch_size, network.output_size))
        self.number = variable("step", ())  # from 1
        self.base_rate = variable("rate", ())
        self.learning_rate = self.base_rate * SCHEDULES[config.schedule]((self.number - 1) / step_count)

        rates = _get_dropout_rates(network, config)
        masks = {layer.name: variable("mask", (batch_size, *layer.input_shape)) for layer in rates}
        self.dropout_masks = {masks[layer.name]: rate for layer, rate in rates.items()}  # with the rate of each

        parameters = network.create_parameter_variables()
        self.trace = network.trace_layers(self.inputs, parameters, masks)
        self.losses = LOSSES[config.loss](self.trace[network.last_compute_index], self.targets)

        sources = list(parameters.values())
        for layer_trace in self.trace:
            if layer_trace.layer.HAS_ACTIVATION:
                sources += [layer_trace.intermediates["z"], layer_trace.intermediates["activation"]]
        self.gradients = dict(zip(sources, build_gradients(self.losses, sources), strict=True))
        self.mean_gradients = {key: self.gradients[tensor] / batch_size for key, tensor in parameters.items()}

        self.state: dict[StateKey, Tensor] = {}  # the optimizer's states, and then the parameters
        self.next_state: dict[StateKey, Tensor] = {}
        next_parameters = {key: self._update_parameter(key, tensor, config) for key, tensor in parameters.items()}
        self.state |= {(key, None): tensor for key, tensor in parameters.items()}
        self.next_state |= {(key, None): tensor for key, tensor in next_parameters.items()}

    def to_scan_body(self, outputs: Sequence[Tensor]) -> ScanBody:
        """Return a body whose carry is `state`, and whose slices are inputs, targets, number and the dropout masks."""
        slices = [self.inputs, self.targets, self.number, *self.dropout_masks]
        return create_scan_body(list(self.state.values()), slices, outputs, list(self.next_state.values()))

    def _update_parameter(self, key: str, parameter: Tensor, config: TrainingConfig) -> Tensor:
        """Return the parameter after the step, and add its optimizer state to `state` and `next_state`."""
        layer_name, parameter_name = parse_parameter_key(key)
        intermediates = next(trace.intermediates for trace in self.trace if trace.layer.name == layer_name)
        if running_statistic := intermediates.get(f"next_{parameter_name}"):  # which its layer updates
            return running_statistic
        optimizer = OPTIMIZERS[config.optimizer]
        state = {name: variable(name, parameter.shape) for name in optimizer.state_names}
        direction, next_state = optimizer.compute_update(self.mean_gradients[key], state, self.number, config)
        for name in optimizer.state_names:
            self.state[key, name], self.next_state[key, name] = state[name], next_state[name]
        if config.weight_decay and parameter_name == "weights":
            direction += config.weight_decay * parameter
        return parameter - self.learning_rate * direction


def _get_dropout_rates(network: Network, config: TrainingConfig) -> dict[Layer, float]:
    """Return the dropout rate for the input of each layer where it is not zero."""
    dense_layers = [layer for layer in network.layers if layer.IS_FULLY_CONNECTED]
    rates: dict[Layer, float] = dict.fromkeys(dense_layers, config.dropout)
    rates |= dict.fromkeys(dense_layers[:1], config.input_dropout)
    rates |= {layer: layer.dropout_rate for layer in network.layers if layer.dropout_rate}
    return {layer: rate for layer, rate in rates.items() if rate}

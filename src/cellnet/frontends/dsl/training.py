"""The `train` statement."""

import math
from collections.abc import Sequence

from cellnet.frontends.dsl import readers
from cellnet.frontends.dsl.diagnostics import Span
from cellnet.frontends.dsl.readers import Arguments
from cellnet.frontends.dsl.spec import Training
from cellnet.frontends.dsl.syntax import Statement
from cellnet.frontends.options import MAX_SAMPLES, validate_sample_count
from cellnet.nn.layers import ActivationLayer, BatchNorm, Dense, InputLayer
from cellnet.nn.network import Network
from cellnet.nn.signature import ImageInput, ImageOutput, TabularInput
from cellnet.training.config import TrainingConfig
from cellnet.training.losses import CROSS_ENTROPY_ACTIVATIONS, LOSSES
from cellnet.training.optimizers import OPTIMIZERS
from cellnet.training.schedules import SCHEDULES

MAX_RATES = 8
_TABLE_VALIDATION_FRACTION, _DEFAULT_PATIENCE = 0.15, 30

_OPTIONS: dict[str, readers.ValueParser] = {
    "data": readers.parse_file_reference,
    "epochs": readers.create_integer_parser(1, 1_000_000),
    "batch": readers.create_integer_parser(1, 1_000_000),
    "optimizer": readers.create_choice_parser("optimizer", OPTIMIZERS),
    "rate": readers.create_list_parser(readers.parse_positive),
    "schedule": readers.create_choice_parser("schedule", SCHEDULES),
    "loss": readers.create_choice_parser("loss", LOSSES),
    "momentum": readers.parse_fraction,
    "weight_decay": readers.parse_fraction,
    "dropout": readers.parse_fraction,
    "input_dropout": readers.parse_fraction,
    "init": readers.parse_interval,
    "shuffle": readers.parse_boolean,
    "seed": readers.create_integer_parser(0, 2**32 - 1),
    "shift": readers.create_integer_parser(0, 100),
    "validation": readers.create_number_parser(lambda x: 0 <= x <= 0.4, "a number from 0 to 0.4", "0.15"),
    "patience": readers.create_integer_parser(0, 1_000_000),
    "samples": readers.create_integer_parser(0, MAX_SAMPLES),
    "in": readers.create_choice_parser("training location", ["numpy", "workbook"]),
}


def _parse_arguments(statement: Statement) -> Arguments:
    return Arguments(statement, "train data=mnist epochs=30", 0, 0, _OPTIONS)


def parse_table_split(statement: Statement | None) -> tuple[float, int]:
    """Return the fraction of a table's rows in each of the validation and test splits, and the seed of the split."""
    if statement is None:
        return _TABLE_VALIDATION_FRACTION, 0
    arguments = _parse_arguments(statement)
    return arguments.get_option("validation", _TABLE_VALIDATION_FRACTION), arguments.get_option("seed", 0)


def parse_training(statement: Statement, network: Network, layer_spans: Sequence[Span], has_samples: bool) -> Training:
    """Parse a `train` line, and raise SpecError if it cannot train `network`."""
    arguments = _parse_arguments(statement)
    in_workbook, data = arguments.get_option("in") == "workbook", arguments.get_option("data")
    is_tabular = isinstance(network.signature.input, TabularInput)
    if not network.parameter_count:
        raise statement.keyword.build_error("this network has no weights to train", "add a `dense` layer")
    if is_tabular and data:
        raise data.span.build_error("the data is the `table` already", "remove this option")
    if not (data or has_samples or is_tabular):
        hint = 'add data=mnist or data="file.csv", or write `sample` lines'
        raise statement.keyword.build_error("`train` has no data", hint)
    config = _create_config(arguments, network, in_workbook, _TABLE_VALIDATION_FRACTION if is_tabular else 0.0)
    _check_layers(network, layer_spans, config, in_workbook)
    _check_config(arguments, network, config, in_workbook)
    with arguments.get_span("samples").annotate_errors():
        validate_sample_count(arguments.get_option("samples"), network.signature.input, in_workbook)
    return Training(config, data, in_workbook, statement.keyword, arguments.get_option("samples"))


def _create_config(arguments: Arguments, network: Network, in_workbook: bool, validation: float) -> TrainingConfig:
    get_option = arguments.get_option
    validation = get_option("validation", validation)
    # A workbook is meant to be read, so it defaults to the simplest optimizer; numpy defaults to the most effective.
    default_optimizer = "sgd" if in_workbook else "adam"
    optimizer = get_option("optimizer", "momentum" if get_option("momentum") else default_optimizer)
    has_probabilities = network.output_activation.name in CROSS_ENTROPY_ACTIVATIONS
    return TrainingConfig(
        epochs=get_option("epochs", 20 if in_workbook else None),
        batch_size=get_option("batch", 1 if in_workbook else 64),
        optimizer=optimizer,
        learning_rates=get_option("rate", (OPTIMIZERS[optimizer].default_rate,)),
        schedule=get_option("schedule", "constant" if in_workbook else "cosine"),
        loss=get_option("loss", "cross_entropy" if has_probabilities else "squared_error"),
        momentum=get_option("momentum", 0.9),
        weight_decay=get_option("weight_decay", 0.0),
        dropout=get_option("dropout", 0.0),
        input_dropout=get_option("input_dropout", 0.0),
        init_range=get_option("init"),
        shuffle=get_option("shuffle", True),
        seed=get_option("seed", 0),
        max_shift=get_option("shift", 0),
        validation_fraction=validation,
        patience=get_option("patience", _DEFAULT_PATIENCE if validation else 0),
    )


def _check_layers(network: Network, spans: Sequence[Span], config: TrainingConfig, in_workbook: bool) -> None:
    for layer, span in zip(network.layers, spans, strict=False):
        if layer.output_activation.name == "step":
            raise span.build_error(
                "`step` has a zero gradient, so it cannot be trained", "train with `sigmoid` instead"
            )
        is_dense = type(layer) in (InputLayer, Dense, ActivationLayer) and layer.is_mlp_layer and not layer.sources
        if in_workbook and not is_dense:
            message = "a workbook trains a chain of dense layers only"
            raise span.build_error(message, "remove this layer, or in=workbook")
        if isinstance(layer, BatchNorm) and config.batch_size * math.prod(layer.input_shape[1:]) == 1:
            raise span.build_error("`batchnorm` cannot train on one sample at a time", "use a larger batch")


def _check_config(arguments: Arguments, network: Network, config: TrainingConfig, in_workbook: bool) -> None:
    get_span, activation, signature = arguments.get_span, network.output_activation.name, network.signature
    if config.loss == "cross_entropy" and activation not in CROSS_ENTROPY_ACTIVATIONS:
        message = f"cross_entropy needs probabilities, but the last layer is {activation}"
        raise get_span("loss").build_error(message, "end with softmax or sigmoid, or use loss=squared_error")
    if arguments.get_option("momentum") is not None and config.optimizer != "momentum":
        raise get_span("momentum").build_error(f"{config.optimizer} has no momentum to set", "use optimizer=momentum")
    if len(config.learning_rates) > (MAX_RATES if in_workbook else 1):
        hint = f"give at most {MAX_RATES}" if in_workbook else "add in=workbook to compare them in a chart"
        raise get_span("rate").build_error("too many rates", hint)
    if config.max_shift and (not isinstance(signature.input, ImageInput) or isinstance(signature.output, ImageOutput)):
        raise get_span("shift").build_error("`shift` needs an image as input, and an output that is not an image")
    if config.patience and not config.validation_fraction:
        raise get_span("patience").build_error("`patience` needs a validation set", "add validation=0.2")
    for option in ("shift", "validation", "dropout", "input_dropout") if in_workbook else ():
        if arguments.get_option(option):
            message = "a workbook trains on all of its samples, unchanged"
            if option.endswith("dropout"):
                message = "dropout needs random numbers, which a workbook does not generate"
            raise get_span(option).build_error(message, f"remove `{option}`")

"""Load a named data set or a file as samples for a network."""

import math
from pathlib import Path

import numpy as np

from cellnet.data import mnist
from cellnet.data.arrays import read_array, read_arrays
from cellnet.data.dataset import Dataset, encode_class_targets, find_label
from cellnet.data.tabular import preprocessing
from cellnet.data.tabular.header import normalize_column_name, split_input_target_columns
from cellnet.data.tabular.reader import Chunk, TableReader
from cellnet.errors import CellnetError, suggest_choice
from cellnet.nn.labels import format_label, normalize_text
from cellnet.nn.layers import InputLayer
from cellnet.nn.network import Network
from cellnet.nn.shapes import squeeze_shape
from cellnet.nn.signature import ImageInput, LabeledOutput, VectorInput
from cellnet.nn.tabular import TabularInputLayer

type _Arrays = tuple[np.ndarray, np.ndarray | None]  # inputs, and targets of shape (samples, outputs)


def is_mnist(name: str) -> bool:
    return name.lower() in mnist.NAMES


def has_mnist_shape(network: Network) -> bool:
    shape = squeeze_shape(network.input.input_shape)
    return shape in (mnist.SHAPE, (math.prod(mnist.SHAPE),)) and not isinstance(network.input, TabularInputLayer)


def is_digit_model(network: Network, data_name: str | None) -> bool:
    """Whether a network was trained on MNIST or, if its data is unknown, has MNIST's shape and labels."""
    if data_name is not None:
        return is_mnist(data_name)
    return has_mnist_shape(network) and network.labels == tuple(range(10))


def find_digit_classes(network: Network) -> list[int]:
    """Return the class index of each digit. Labels that are not the digits, such as `zero one ...`, are in order."""
    classes = [find_label(str(digit), network.labels or ()) for digit in range(10)]
    return list(range(10)) if None in classes else [index for index in classes if index is not None]


def load_training_data(name: str, directory: Path, network: Network) -> Dataset:
    """Return samples with targets. The targets of an autoencoder are its normalized inputs."""
    is_autoencoder = network.output_size == network.input.size and not isinstance(
        network.signature.output, LabeledOutput
    )
    if is_mnist(name):
        _require_mnist_input(network)
        if network.output_size != 10 and not is_autoencoder:
            message = f"MNIST has 10 classes, but the network has {network.output_size} outputs"
            raise CellnetError(message, "end with `dense 10 softmax`")
        data = _convert_mnist(name.lower(), *mnist.load_training_set(name.lower()), network)
    else:
        data = _read_file(name, directory, network)
    if data.targets is not None:
        return data
    if not is_autoencoder:
        raise CellnetError(f"{name} has no targets to train on", "add a last column with each sample's label")
    return data._replace(targets=Network("", (network.input,)).predict({}, data.inputs))


def load_test_data(name: str, directory: Path, network: Network) -> Dataset:
    """Return MNIST's test set, or all rows of a file."""
    if not is_mnist(name):
        return _read_file(name, directory, network)
    _require_mnist_input(network)
    return _convert_mnist("mnist", *mnist.load_test_set(), network)._replace(is_held_out=True)


def generate_random_data(network: Network, count: int) -> Dataset:
    """Return `count` seeded random inputs within the input's value range, without targets."""
    layer = network.input
    if isinstance(layer, TabularInputLayer):
        return Dataset("made-up records", layer.generate_synthetic_rows(count), None)
    input_spec = network.signature.input
    low, high = input_spec.value_range or ((0, 1) if isinstance(input_spec, ImageInput) else (-2, 2))
    return Dataset("random inputs", np.random.default_rng(0).uniform(low, high, (count, *layer.input_shape)), None)


def _require_mnist_input(network: Network) -> None:
    if not has_mnist_shape(network):
        message = f"MNIST's images are 28x28, but the network has `{network.input}`"
        raise CellnetError(message, "use `input 28x28 range=0..255`")


def _convert_mnist(name: str, images: np.ndarray, digits: np.ndarray, network: Network) -> Dataset:
    assert isinstance(network.input, InputLayer)
    inputs = network.input.from_brightness(images, white=255).reshape(-1, *network.input.input_shape)
    targets = None
    if network.output_size == 10:
        targets = encode_class_targets(np.array(find_digit_classes(network))[digits], 10)
    return Dataset(name, inputs, targets, mnist.ATTRIBUTION)


def _read_file(name: str, directory: Path, network: Network) -> Dataset:
    path = directory / name
    if not path.suffix and not path.exists():
        raise CellnetError(f"unknown data set `{name}`", suggest_choice(name, mnist.NAMES))
    match path.suffix.lower():
        case ".npy":
            inputs, targets = _validate_inputs(read_array(path), path, network), None
        case ".npz":
            inputs, targets = _read_npz(path, network)
        case _ if isinstance(network.input, TabularInputLayer):
            inputs, targets = _read_named_columns(path, network.input, network)
        case _:
            inputs, targets = _read_numeric_table(TableReader.open_positional(path), network)
    return Dataset(path.name, inputs.reshape(-1, *network.input.input_shape), targets)


def _validate_inputs(array: np.ndarray, path: Path, network: Network) -> np.ndarray:
    if array.ndim == 0 or not len(array) or array[0].size != network.input.size:
        message = f"{path} has the shape {array.shape}, but each sample needs {network.input.size} values"
        raise CellnetError(message, "the first axis is the sample axis")
    return array


def _read_npz(path: Path, network: Network) -> _Arrays:
    arrays, size = {name.lower(): array for name, array in read_arrays(path)[0].items()}, network.output_size
    if "x" not in arrays:
        raise CellnetError(f"{path} has no array `x`", "save it with numpy.savez(file, x=inputs, y=targets)")
    inputs, targets = _validate_inputs(arrays["x"], path, network), arrays.get("y")
    if targets is None:
        return inputs, None
    if targets.shape[:1] == (len(inputs),) and targets.size == len(inputs) * size:
        return inputs, targets.reshape(len(inputs), -1).astype(float)
    if targets.size != len(inputs) or not np.isin(targets, range(size)).all():
        raise CellnetError(f"`y` in {path} needs, for each sample, a class from 0 to {size - 1} or a row of outputs")
    return inputs, encode_class_targets(targets.ravel(), size)


def _has_columns(reader: TableReader, names: tuple[str, ...]) -> bool:
    return bool(names) and set(map(normalize_column_name, names)) <= set(map(normalize_column_name, reader.header))


def _read_named_columns(path: Path, layer: TabularInputLayer, network: Network) -> _Arrays:
    """The targets are returned only if every row has them."""
    reader = TableReader.open_named(path, [column.name for column in layer.columns])
    chunk, target_names = reader.read_all(), network.signature.output.targets
    inputs = preprocessing.read_inputs(reader, chunk, layer.columns)
    if not _has_columns(reader, target_names):
        return inputs, None
    targets = preprocessing.read_targets(reader, chunk, target_names, network.labels).values
    return inputs, None if np.isnan(targets).any() else preprocessing.encode_targets(targets, network)


def _read_numeric_table(reader: TableReader, network: Network) -> _Arrays:
    chunk = reader.read_all()
    input_indices, target_indices = _select_columns(reader, chunk, network)
    inputs = reader.read_matrix(chunk, input_indices)
    if all(field == "" for index in target_indices for field in chunk.columns[index]):
        return inputs, None
    if len(target_indices) != 1 or network.labels is None:
        if len(target_indices) != network.output_size:
            raise CellnetError(f"{reader.path} has 1 target column, but the network has {network.output_size} outputs")
        return inputs, reader.read_matrix(chunk, target_indices)
    (label_index,), classes = target_indices, []
    reader.check_formulas(label_index)
    for line, field in zip(chunk.lines, map(normalize_text, chunk.columns[label_index]), strict=True):
        if (class_index := find_label(field, network.labels)) is None:
            problem = f"holds `{field:.40}`, which is not a label" if field else "is empty"
            raise reader.make_error(
                line, label_index, problem, suggest_choice(field, map(format_label, network.labels))
            )
        classes.append(class_index)
    return inputs, encode_class_targets(np.array(classes), network.output_size)


def _select_columns(reader: TableReader, chunk: Chunk, network: Network) -> tuple[list[int], list[int]]:
    """Return the indices of the input and target columns: by the signature's names if the header has them."""
    input_spec, output = network.signature.input, network.signature.output
    indices = reader.find_data_columns(chunk)
    if not (isinstance(input_spec, VectorInput) and _has_columns(reader, input_spec.columns)):
        return split_input_target_columns(reader.path, reader.header, indices, input_spec.size, output.size)
    input_indices = reader.find_columns(input_spec.columns)
    if _has_columns(reader, output.targets):
        return input_indices, reader.find_columns(output.targets)
    other_indices = [index for index in indices if index not in input_indices]
    return input_indices, other_indices if len(other_indices) == (1 if network.labels else output.size) else []

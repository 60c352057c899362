"""Read the files given to `recalc --input` as samples for the input cells."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cellnet.engine.requests import is_compatible_shape
from cellnet.errors import CellnetError
from cellnet.nn.shapes import find_channel_axis, format_shape, squeeze_shape
from cellnet.nn.signature import ImageInput, InputSpec, Polarity, TabularInput, VectorInput
from cellnet.runtime.workbook import Workbook

if TYPE_CHECKING:
    from cellnet.nn.tabular import Column

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
_MNIST_SIZE = 28 * 28


class InputTarget(NamedTuple):
    """The input cells: their grid, in which a sample lies in row-major order, and what they mean."""

    grid_shape: tuple[int, int]
    spec: InputSpec
    columns: Sequence[Column] = ()  # of a table model

    @property
    def value_range(self) -> tuple[float, float]:
        return self.spec.value_range or (0, 1)


class Sample(NamedTuple):
    name: str
    values: np.ndarray
    preview: np.ndarray | None = None  # (rows, columns) from 0 to 1, if the input is an image
    is_blank: bool = False
    is_from_image: bool = False


def get_input_target(book: Workbook, into: str | None) -> InputTarget:
    grid_shape, spec = book.get_input_area(into).shape, book.get_input_spec(into)
    if spec is None:  # of a network that someone else built, only the size is known
        is_mnist = grid_shape[0] * grid_shape[1] == _MNIST_SIZE
        return InputTarget(grid_shape, ImageInput(shape=grid_shape, value_range=(0, 255), is_mnist=is_mnist))
    if isinstance(spec, TabularInput):
        from cellnet.runtime.columns import read_columns

        return InputTarget(grid_shape, spec, read_columns(book))
    return InputTarget(grid_shape, spec)


def read_samples(paths: Sequence[Path], target: InputTarget) -> list[Sample]:
    """Read images, arrays, tables, and directories of them."""
    samples = [sample for path in paths for file in _list_files(path) for sample in _read_file(file, target)]
    if not samples:
        raise CellnetError(f"{paths[0]} has no rows below its header")
    return samples


def is_table(path: Path) -> bool:
    return path.suffix.lower().partition("#")[0] in _TABLE_SUFFIXES


def has_ink_polarity(spec: InputSpec) -> bool:
    return spec.is_mnist or (isinstance(spec, ImageInput) and spec.polarity is Polarity.INK)


def to_preview(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """Return `values` as a grayscale image with shape (rows, columns), or None if `shape` is not an image's."""
    if (channel_axis := find_channel_axis(shape)) is not None:
        return values.reshape(shape).mean(channel_axis)
    return values.reshape(shape) if len(shape) == 2 and min(shape) > 1 else None


def _list_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    from cellnet.data.images.reader import IMAGE_FORMATS

    suffixes = {*IMAGE_FORMATS, ".csv", ".npy"}
    paths = sorted(file for file in path.iterdir() if file.suffix.lower() in suffixes and not file.name.startswith("."))
    if not paths:
        raise CellnetError(f"{path} holds no images, .npy files or .csv files")
    return paths


def _read_file(path: Path, target: InputTarget) -> Iterator[Sample]:
    if target.columns and is_table(path):
        yield from _read_records(path, target.columns)
        return
    if path.suffix.lower() == ".npy":
        from cellnet.data.arrays import read_array

        array = read_array(path)
    elif is_table(path):
        array = _read_matrix(path, target)
    else:
        yield _read_image_sample(path, target)
        return
    samples = _split_samples(array, path, target)
    for number, values in enumerate(samples, 1):
        yield Sample(str(path) if len(samples) == 1 else f"{path}[{number}]", values, _build_preview(values, target))


def _read_matrix(path: Path, target: InputTarget) -> np.ndarray:
    from cellnet.data.tabular.header import find_numbered_inputs
    from cellnet.data.tabular.reader import TableReader

    reader, (height, width) = TableReader.open_positional(path, target.grid_shape), target.grid_shape
    if isinstance(target.spec, VectorInput) and target.spec.columns and any(reader.header):
        reader = TableReader.open_named(path, target.spec.columns)
        return reader.read_matrix(reader.read_all(), reader.find_columns(target.spec.columns))
    chunk = reader.read_all()
    if columns := find_numbered_inputs(reader.header, height * width):
        return reader.read_matrix(chunk, columns)
    is_grid = min(height, width) > 1 and len(chunk.lines) == height
    if is_grid and len(reader.header) == width:
        return reader.read_matrix(chunk, range(width), blank=0)
    columns = reader.find_data_columns(chunk)
    return reader.read_matrix(chunk, columns, blank=0 if is_grid and len(columns) == width else None)


def _read_records(path: Path, columns: Sequence[Column]) -> Iterator[Sample]:
    from cellnet.data.tabular.reader import TableReader

    column_names = [column.name for column in columns]
    reader = TableReader.open_named(path, column_names)
    categories = [column.categories for column in columns]
    for chunk, values in reader.read_columns(reader.find_columns(column_names), categories):
        for line, row in zip(chunk.lines, np.array(values, object).T, strict=True):
            yield Sample(f"{path}:{line}", row)


def _split_samples(array: np.ndarray, path: Path, target: InputTarget) -> np.ndarray:
    """Return `array`, which holds one sample or several along its first axis, with shape (samples, *grid shape)."""
    expected_shape = squeeze_shape(target.spec.shape)
    for shape in (array.shape, array.shape[1:]) if array.size else ():
        if is_compatible_shape(shape, target.grid_shape) or squeeze_shape(shape) == expected_shape:
            return array.reshape(-1, *target.grid_shape)
    actual_text, expected_text = format_shape(array.shape) or 1, format_shape(expected_shape) or 1
    raise CellnetError(
        f"{path} holds {actual_text} numbers, but the input takes {expected_text}",
        "give one sample, or one sample a row without its label",
    )


def _read_image_sample(path: Path, target: InputTarget) -> Sample:
    from cellnet.data.images.reader import WHITE
    from cellnet.runtime.image_encoding import read_pixels

    is_ink, (low, high) = has_ink_polarity(target.spec), target.value_range
    pixels = read_pixels(path, target.spec, target.grid_shape, is_ink)
    values = (low + pixels * (high - low) / WHITE).reshape(target.grid_shape)
    is_blank = not (pixels.any() if is_ink else np.ptp(pixels))
    return Sample(str(path), values, _build_preview(values, target), is_blank, is_from_image=True)


def _build_preview(values: np.ndarray, target: InputTarget) -> np.ndarray | None:
    low, high = target.value_range
    shape = target.spec.shape if isinstance(target.spec, ImageInput) else target.grid_shape
    return to_preview((values - low) / (high - low), shape)

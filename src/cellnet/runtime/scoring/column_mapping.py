"""Match the columns of a table file with a workbook's inputs."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cellnet.data.tabular.header import normalize_column_name, split_input_target_columns
from cellnet.data.tabular.reader import Chunk, TableReader
from cellnet.nn.labels import Label
from cellnet.nn.signature import TabularInput, VectorInput
from cellnet.runtime.columns import read_columns
from cellnet.runtime.workbook import Workbook
from cellnet.schema import names


class MappedTable(NamedTuple):
    reader: TableReader
    input_indices: list[int]
    target_indices: list[int]  # of the true values, if the table has them
    categories: list[tuple[Label, ...]]  # for each input; empty for a number

    def read_chunks(self) -> Iterator[tuple[Chunk, list[np.ndarray]]]:
        """Yield chunks of rows, each with the cell values of its input columns."""
        return self.reader.read_columns(self.input_indices, self.categories)


def map_columns(book: Workbook, path: Path, into: str | None) -> MappedTable:
    """Match columns by name if the model declares names and the table has a header, and otherwise by position."""
    spec, size = book.get_input_spec(into), book.get_input_area(into).size
    if isinstance(spec, TabularInput):
        return _map_by_name(book, path, [column.categories for column in read_columns(book)])
    reader = TableReader.open_positional(path)
    if isinstance(spec, VectorInput) and spec.columns and any(reader.header):
        return _map_by_name(book, path, [()] * size)
    output_size = book.get_area(names.OUTPUT).size if book.has_name(names.OUTPUT) else 1
    # A named column that is empty still counts, so that its rows get the status "missing".
    named_indices = (index for index, name in enumerate(reader.header) if name)
    indices = sorted({*reader.find_data_columns(next(reader.read_chunks())), *named_indices})
    input_indices, target_indices = split_input_target_columns(path, reader.header, indices, size, output_size)
    return MappedTable(reader, input_indices, target_indices, [()] * size)


def _map_by_name(book: Workbook, path: Path, categories: list[tuple[Label, ...]]) -> MappedTable:
    assert book.signature
    column_names = book.signature.input.element_names
    reader = TableReader.open_named(path, column_names)
    target = normalize_column_name(next(iter(book.signature.output.targets), "label"))
    target_indices = [index for index, name in enumerate(reader.header) if normalize_column_name(name) == target]
    return MappedTable(reader, reader.find_columns(column_names), target_indices, categories)

"""A checked spec."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cellnet.data.dataset import Dataset
from cellnet.data.tabular.preprocessing import DatasetSplits
from cellnet.frontends.declaration import Evidence
from cellnet.frontends.dsl.diagnostics import Span
from cellnet.ir.tensor import Shape
from cellnet.model.model import Model
from cellnet.nn.base import Layer
from cellnet.nn.identifiers import CategoryCounts
from cellnet.nn.network import Network, Weights
from cellnet.training.config import TrainingConfig


class FileReference(NamedTuple):
    """The name of a file or data set, and its location in the spec."""

    name: str
    span: Span


class Training(NamedTuple):
    """A `train` line."""

    config: TrainingConfig
    data: FileReference | None  # None for the spec's `sample` lines or table
    in_workbook: bool
    span: Span
    sample_count: int | None  # the `samples` option


class ResolvedModel(NamedTuple):
    """The file of a `model` line, imported."""

    input_shape: Shape
    layers: Sequence[Layer]  # after the input layer
    weights: Weights
    evidence: Evidence
    attach_source: Callable[[Model], Model]  # adds the file's reference, digest and warnings


class TableData(NamedTuple):
    """The rows of a `table` line."""

    splits: DatasetSplits
    category_counts: tuple[CategoryCounts, ...]
    allowed_identifiers: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Spec:
    path: Path
    source_text: str  # redacted, for the About sheet
    language: str
    network: Network  # with the signature that `evidence` gives without options
    evidence: Evidence
    inline_weights: Weights
    weight_source: Training | FileReference | ResolvedModel | None
    data: Dataset | TableData | None

    @property
    def training(self) -> Training | None:
        return self.weight_source if isinstance(self.weight_source, Training) else None

    @property
    def samples(self) -> Dataset | None:
        return self.data if isinstance(self.data, Dataset) else None

    @property
    def splits(self) -> DatasetSplits | None:
        return self.data.splits if isinstance(self.data, TableData) else None

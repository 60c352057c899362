"""What every frontend returns: a network with its weights, its reference and its provenance."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from pathlib import Path

from cellnet.data.dataset import Dataset
from cellnet.data.tabular.preprocessing import DatasetSplits
from cellnet.model.fingerprint import compute_model_fingerprint, compute_plan_fingerprint
from cellnet.model.reference import ModelReference
from cellnet.nn.identifiers import CategoryCounts
from cellnet.nn.network import Network, Weights
from cellnet.training import metrics
from cellnet.training.trainer import TrainingPlan
from cellnet.utils.numbers import round_to_cell_precision
from cellnet.utils.reporting import ProgressCallback, ignore_progress

LANGUAGES = ("en", "de", "ja")

type WeightLoader = Callable[[ProgressCallback, bool, bool], Weights]  # takes the arguments of `Model.load_weights`


class Origin(Enum):
    TRAINED = "trained in numpy"
    WORKBOOK = "trained in the workbook"
    IMPORTED = "imported"
    GIVEN = "with given weights"
    UNTRAINED = "untrained"


@dataclass(frozen=True, kw_only=True)
class Model:
    network: Network
    weights: Weights  # zeros while there is a `weight_loader`
    origin: Origin
    source_path: Path
    source_text: str  # redacted, for the About sheet
    language: str = "en"
    options: dict[str, str] = field(default_factory=dict)  # of `compile`, as the manifest stores them
    reference: ModelReference = field(default_factory=ModelReference)
    source_digest: str | None = None  # of an imported file, or of the run in `training_plan`
    weight_loader: WeightLoader | None = None
    training_plan: TrainingPlan | None = None  # for a workbook that trains itself
    annotate_training_errors: Callable[[], AbstractContextManager[None]] = nullcontext  # adds the source location
    test_data: Dataset | None = None  # the samples to display and to evaluate on
    splits: DatasetSplits | None = None  # of a spec's table
    has_private_data: bool = False  # training reads a user's file, not a public data set or `sample` lines
    sample_count: int | None = None  # the number of rows requested for the sample picker
    category_counts: tuple[CategoryCounts, ...] = ()
    allowed_identifiers: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def load_weights(
        self, progress: ProgressCallback = ignore_progress, may_train: bool = True, retrain: bool = False
    ) -> Model:
        """Return the model with its weights, which are read or trained if necessary, rounded to cell precision."""
        weights = self.weight_loader(progress, may_train, retrain) if self.weight_loader else self.weights
        rounded = {name: round_to_cell_precision(weights[name]) for name in self.network.parameter_shapes}
        return replace(self, weights=rounded, weight_loader=None)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything that determines the workbook's numbers. A spec's comments and layout do not count."""
        if self.training_plan and self.source_digest:
            return compute_plan_fingerprint(self.network, self.source_digest)
        return compute_model_fingerprint(self.network, self.weights, self.source_digest)

    @cached_property
    def classification_metrics(self) -> metrics.ClassificationMetrics | None:
        """The metrics of the numpy reference on `test_data`, if the model is a classifier and the data has targets."""
        data = self.test_data
        if data is None or data.targets is None or self.network.labels is None:
            return None
        training_data = self.splits.train if self.splits else data
        return metrics.compute_classification_metrics(self.network, self.weights, data, training_data)

    @cached_property
    def regression_metrics(self) -> list[metrics.RegressionMetrics]:
        """The metrics of the numpy reference on `test_data`, for each numeric target of a spec's table."""
        if self.splits is None or self.test_data is None or self.network.labels:
            return []
        return metrics.compute_regression_metrics(self.network, self.weights, self.test_data, self.splits.train)

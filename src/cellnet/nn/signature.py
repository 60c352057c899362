"""The signature of a model: what its inputs and outputs mean.

Frontends declare it, the manifest stores it, and no other code infers meaning from a shape or a defined name.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar, NamedTuple

import numpy as np

from cellnet.ir.interpreter import Function
from cellnet.ir.tensor import Shape, Tensor, concatenate, exp, maximum, variable, where
from cellnet.nn.labels import Label, format_label

DEFAULT_THRESHOLD = 0.5
LABEL_SEPARATOR = ", "  # in the prediction of a multi-label model

_MIN_LOGIT = -700  # EXP overflows a cell above 709


class Polarity(StrEnum):
    """What the maximum of an image's value range stands for."""

    BRIGHTNESS = "brightness"  # white, as in a photo
    INK = "ink"  # the stroke of a drawing, whatever its color; the background is the minimum


class ScoreType(StrEnum):
    PROBABILITY = "probability"
    LOGIT = "logit"
    SCORE = "score"  # any other number that grows with confidence, such as a margin


@dataclass(frozen=True, kw_only=True)
class InputSpec:
    KIND: ClassVar[str]

    shape: Shape  # of one sample
    value_range: tuple[float, float] | None = None  # of the input cells
    is_mnist: bool = False  # images are preprocessed as MNIST's were
    unstated_scaling: tuple[str, ...] = ()  # the scaling options that nobody has given for an imported model

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def element_names(self) -> list[str]:
        """A name for each input value, in row-major order."""
        return [f"x{index + 1}" for index in range(self.size)]


@dataclass(frozen=True, kw_only=True)
class VectorInput(InputSpec):
    """A list of numbers."""

    KIND = "vector"

    columns: tuple[str, ...] = ()  # x1, x2, ... if empty

    @property
    def element_names(self) -> list[str]:
        return list(self.columns) or super().element_names


@dataclass(frozen=True, kw_only=True)
class SequenceInput(InputSpec):
    """Numbers with more than one axis that are no image, such as (steps, features)."""

    KIND = "sequence"


@dataclass(frozen=True, kw_only=True)
class ImageInput(InputSpec):
    KIND = "image"

    polarity: Polarity = Polarity.BRIGHTNESS

    @property
    def element_names(self) -> list[str]:
        return ["·".join(str(index + 1) for index in indices) for indices in np.ndindex(self.shape)]


@dataclass(frozen=True, kw_only=True)
class TabularInput(InputSpec):
    """A record of named columns, which hold numbers or categories."""

    KIND = "tabular"

    columns: tuple[str, ...]

    @property
    def element_names(self) -> list[str]:
        return list(self.columns)


@dataclass(frozen=True, kw_only=True)
class OutputSpec:
    KIND: ClassVar[str]

    shape: Shape  # for one sample
    name: str = "output"
    targets: tuple[str, ...] = ()  # the name of each predicted number or, for a classifier, of the predicted column

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def element_names(self) -> list[str]:
        """A name for each output value, in row-major order."""
        return list(self.targets) or [f"y{index + 1}" for index in range(self.size)]


@dataclass(frozen=True, kw_only=True)
class RegressionOutput(OutputSpec):
    KIND = "regression"


@dataclass(frozen=True, kw_only=True)
class ImageOutput(OutputSpec):
    KIND = "image"


@dataclass(frozen=True, kw_only=True)
class LabeledOutput(OutputSpec, ABC):
    """Scores for labels. The methods are the decision rule, for numpy and for cells alike."""

    labels: tuple[Label, ...]
    score_type: ScoreType
    threshold: float | None = None  # the probability from which a label is predicted

    @property
    def element_names(self) -> list[str]:
        return list(map(format_label, self.labels[-self.size :]))

    @property
    def has_probabilities(self) -> bool:
        """Whether `compute_scores` returns probabilities."""
        return self.score_type is not ScoreType.SCORE

    def compute_scores(self, output: Tensor) -> Tensor:
        """Return the displayed score of each label, with shape (samples, labels)."""
        output = output.reshape(output.shape[0], -1)
        return _apply_sigmoid(output) if self.score_type is ScoreType.LOGIT else output

    @abstractmethod
    def select_labels(self, scores: Tensor) -> Tensor: ...

    def predict_labels(self, outputs: np.ndarray) -> np.ndarray:
        """Apply `compute_scores` and `select_labels` to `outputs` of shape (samples, size)."""
        tensor = variable("outputs", outputs.shape)
        return Function([tensor], [self.select_labels(self.compute_scores(tensor))])(outputs)[0]


@dataclass(frozen=True, kw_only=True)
class ClassificationOutput(LabeledOutput):
    """One class for each sample. A single output is the score of the second of two labels."""

    KIND = "classification"

    @property
    def has_probabilities(self) -> bool:
        if self.score_type is ScoreType.LOGIT:  # several logits are displayed as they are
            return self.size == 1 or self.threshold is not None
        return super().has_probabilities

    def compute_scores(self, output: Tensor) -> Tensor:
        scores = output.reshape(output.shape[0], -1)
        if self.score_type is ScoreType.LOGIT and self.has_probabilities:
            scores = _apply_sigmoid(scores if self.size == 1 else scores[:, 1:] - scores[:, :1])
        return scores if scores.shape[1] > 1 else concatenate([1 - scores, scores], 1)

    def select_labels(self, scores: Tensor) -> Tensor:
        """Return the 1-based index of the predicted label, with shape (samples, 1). A tie selects the first."""
        if self.threshold is None:
            return scores.argmax(1)
        return where(scores[:, 1:] < self.threshold, 1, 2)

    def predict_classes(self, outputs: np.ndarray) -> np.ndarray:
        """Return the 0-based class index for each row of `outputs`, with shape (samples,)."""
        return self.predict_labels(outputs).ravel().astype(int) - 1

    def decode_targets(self, targets: np.ndarray) -> np.ndarray:
        """Return the 0-based class index for each row of one-hot or 0/1 `targets`, with shape (samples,)."""
        return targets.argmax(axis=1) if self.size > 1 else (targets[:, 0] > DEFAULT_THRESHOLD).astype(int)


@dataclass(frozen=True, kw_only=True)
class MultilabelOutput(LabeledOutput):
    """Any number of labels for each sample, with one output for each label."""

    KIND = "multilabel"

    def select_labels(self, scores: Tensor) -> Tensor:
        """Return 1 for each predicted label and 0 for the others, with shape (samples, labels)."""
        return where(scores < (DEFAULT_THRESHOLD if self.threshold is None else self.threshold), 0, 1)


class Signature(NamedTuple):
    input: InputSpec
    outputs: tuple[OutputSpec, ...]

    @property
    def output(self) -> OutputSpec:
        """The first output, which gives the prediction."""
        return self.outputs[0]


def _apply_sigmoid(logits: Tensor) -> Tensor:
    return 1 / (1 + exp(-maximum(logits, _MIN_LOGIT)))

"""Compare an imported ONNX model with onnxruntime before it is compiled: its outputs, and its own label output."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cellnet.data import loading
from cellnet.errors import CellnetError
from cellnet.frontends.boundaries import bisect_boundaries
from cellnet.frontends.onnx.importer import ImportedModel
from cellnet.model.model import Model
from cellnet.nn.labels import Label, format_label, to_label
from cellnet.nn.layers import InputLayer
from cellnet.nn.network import Network
from cellnet.nn.signature import ClassificationOutput
from cellnet.utils.reporting import Reporter

_MAX_SAMPLES, _MIN_SAMPLES, _MAX_TERMS = 128, 8, 2 * 10**7
_SCALES = (0.1, 1, 10, 100, 1000, 10_000)
_PERTURBATION = 0.1  # in units of the model's tolerance
_SAFETY_FACTOR = 10  # rounding errors must never cause a refusal


class _Mismatch(NamedTuple):
    message: str
    hint: str


def compare_with_onnxruntime(model: Model, imported: ImportedModel, reporter: Reporter) -> None:
    """Raise a CellnetError if the first output or the label differs from onnxruntime's. Warn for a further output."""
    network, output = model.network, model.network.signature.output
    term_count = sum(layer.term_count + 1 for layer in network.layers)
    sample_count = int(np.clip(_MAX_TERMS // term_count, _MIN_SAMPLES, _MAX_SAMPLES))
    samples = Network("", network.layers[:1]).predict({}, loading.generate_random_data(network, sample_count).inputs)
    try:
        mismatch = _compare_outputs(model, imported, samples, reporter)
        if not mismatch and isinstance(output, ClassificationOutput) and imported.label_runner.model.graph.output:
            mismatch = _LabelComparison(network, output, imported).find_mismatch(samples)
            # `threshold` may replace the default decision rule, as well as reproduce a model's own threshold.
            default_rule = _LabelComparison(network, replace(output, threshold=None), imported)
            if mismatch and output.threshold is not None and not default_rule.find_mismatch(samples):
                return
    except CellnetError as error:
        reporter.report_warning(f"the workbook was not compared with its source: {error.message}")
        return
    if mismatch:
        raise CellnetError(f"{model.source_path}: {mismatch.message}", mismatch.hint)


def _compare_outputs(
    model: Model, imported: ImportedModel, samples: np.ndarray, reporter: Reporter
) -> _Mismatch | None:
    # The scaling and a spec's activations are not part of the ONNX model.
    network = replace(model.network, layers=(InputLayer("input", imported.input_shape), *imported.layers))
    rng, subset = np.random.default_rng(0), samples[: len(samples) // 4]
    sparse = subset * rng.integers(2, size=subset.shape)
    samples = imported.runner.cast_inputs(np.concatenate([samples, sparse, -subset, (subset * 5).round(), subset * 50]))
    samples += 0.0  # a cell has no negative zero
    # Near a discontinuity or a cancellation, float32 rounding changes an output as much as this noise does.
    noise = rng.choice([-1, 1], samples.shape) * _PERTURBATION * imported.tolerance
    results = [network.predict_all(model.weights, samples * (1 + sign * noise)) for sign in (0, -1, 1)]
    for index, (expected, actual, *perturbed) in enumerate(
        zip(imported.compute_outputs(samples), *results, strict=True)
    ):
        if difference := _describe_difference(expected, actual, np.array(perturbed), imported.tolerance):
            message = f"the output of {imported.describe_output(index)} {difference}"
            if index == 0:
                return _Mismatch(message, "docs/import.md lists the known differences")
            reporter.report_warning(f"{model.source_path}: {message}")
    return None


def _describe_difference(expected: np.ndarray, actual: np.ndarray, perturbed: np.ndarray, tolerance: float) -> str:
    """Compare arrays of shape (samples, size); `perturbed` stacks two. Returns "" if rounding explains the errors."""
    if expected.shape != actual.shape:
        return f"has {expected.shape[1]} values in onnxruntime, but {actual.shape[1]} in cellnet"
    with np.errstate(all="ignore"):
        sensitivity = np.max(abs(perturbed - actual), axis=(0, 2))[:, None]
        scale = np.max(abs(expected), axis=1, initial=1, where=np.isfinite(expected), keepdims=True)
        errors = np.where(np.isfinite(expected) & np.isfinite(actual), abs(actual - expected), 0)
        is_wrong = errors > _SAFETY_FACTOR * (tolerance * scale + sensitivity)
    if (wrong_count := is_wrong.any(axis=1).sum()) <= 1:
        return ""
    return (
        f"differs from onnxruntime for {wrong_count} of {len(expected)} test inputs, "
        f"such as {actual[is_wrong][0]:.6g} instead of {expected[is_wrong][0]:.6g}"
    )


class _LabelComparison(NamedTuple):
    """Checks that the model's label outputs follow the decision rule of the signature."""

    network: Network
    output: ClassificationOutput
    imported: ImportedModel

    def find_mismatch(self, samples: np.ndarray) -> _Mismatch | None:
        samples = self._add_boundary_samples(self._add_scaled_samples(samples))
        scores = self._compute_scores(samples)
        indices, is_stable = self.output.predict_classes(scores), np.isfinite(scores).all(axis=1)
        # Skip the samples whose class a rounding error could change.
        scores = np.nan_to_num(scores, posinf=0, neginf=0)
        margin = self.imported.tolerance * np.maximum(abs(scores.max(axis=1, keepdims=True)), 1)
        direction = np.where(np.arange(self.output.size) == scores.argmax(axis=1)[:, None], 0.5, -0.5)
        for sign in -1, 1:
            is_stable &= self.output.predict_classes(scores + sign * direction * margin) == indices
        if is_stable.any():
            for name, values in self.imported.label_runner.compute_scalar_outputs(samples[is_stable]).items():
                if mismatch := self._compare_label_output(name, values, indices[is_stable]):
                    return mismatch
        return None

    def _compute_scores(self, samples: np.ndarray) -> np.ndarray:
        return self.imported.compute_outputs(samples, self.network)[0]

    def _predict_classes(self, samples: np.ndarray) -> np.ndarray:
        return self.output.predict_classes(self._compute_scores(self.imported.runner.cast_inputs(samples)))

    def _compare_label_output(self, name: str, values: np.ndarray, indices: np.ndarray) -> _Mismatch | None:
        """Compare `values` of the output `name` with the predicted class `indices`. None also if it is no label."""
        class_count, source_labels = len(self.output.labels), self.imported.evidence.outputs[0].labels
        # A label output holds the class names, or else the class indices.
        label_sets = [
            _format_labels(names) for names in (self.output.labels, source_labels, range(class_count)) if names
        ]
        labels = _format_labels(values.tolist())
        has_known_labels = any(np.isin(labels, names).all() for names in label_sets)
        is_flag = values.dtype.kind == "b" and class_count > 2
        if is_flag or len(set(labels)) > class_count or (values.dtype.kind == "f" and not has_known_labels):
            return None
        if any(np.array_equal(labels, names[indices]) for names in label_sets):
            return None
        hint = (
            "a workbook predicts the class with the largest score, or the second of two from the probability "
            f"--threshold; set that, or export the model with only `{name}` or with one score for each class"
        )
        pairs = sorted(set(zip(indices, labels, strict=True)))
        if len(pairs) == len(set(labels)) == len(set(indices)) and not has_known_labels:
            if self.output.labels != (source_labels or tuple(range(class_count))):  # the user has renamed the classes
                return None
            example = ",".join(label for _, label in pairs) if len(pairs) == class_count else "NAME,NAME,..."
            hint = f"name the classes in the order of their scores: --labels {example}"
        predictions = label_sets[0][indices]
        index = (labels != predictions).argmax()
        return _Mismatch(
            f"the label output `{name}` is {labels[index]} where the scores of {self.imported.describe_output(0)} "
            f"predict {predictions[index]}",
            hint,
        )

    def _add_scaled_samples(self, samples: np.ndarray) -> np.ndarray:
        """Append samples of every order of magnitude, since a model does not declare the units of its inputs."""
        rng = np.random.default_rng(0)
        scaled = [rng.uniform(-scale, scale, samples.shape) for scale in _SCALES]
        mixed = rng.uniform(-1, 1, samples.shape) * rng.choice(_SCALES, samples.shape)
        return self.imported.runner.cast_inputs(np.concatenate([samples, *scaled, mixed, abs(mixed)]))

    def _add_boundary_samples(self, samples: np.ndarray) -> np.ndarray:
        """Append samples near the boundaries between the classes of `samples`."""
        rng, classes = np.random.default_rng(0), self._predict_classes(samples)
        if len(unique_classes := np.unique(classes)) < 2:
            return samples
        first_classes = np.resize(unique_classes, max(len(samples) // 16, 2))
        first = samples[[rng.choice(np.flatnonzero(classes == index)) for index in first_classes]]
        second = samples[[rng.choice(np.flatnonzero(classes != index)) for index in first_classes]]
        midpoints = bisect_boundaries(self._predict_classes, first, second)
        return np.concatenate([samples, self.imported.runner.cast_inputs(midpoints)])


def _format_labels(values: Iterable[Label | int]) -> np.ndarray:
    return np.array([format_label(to_label(value if isinstance(value, str) else float(value))) for value in values])

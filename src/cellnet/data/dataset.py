"""Samples with their targets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cellnet.data.tabular.numerals import BOOLEANS
from cellnet.nn.labels import Label, format_label, normalize_text


class Dataset(NamedTuple):
    name: str
    inputs: np.ndarray  # (sample_count, *input_shape): the values of the input cells
    targets: np.ndarray | None  # (sample_count, output_size), or None if the samples are unlabeled
    attribution: str | None = None
    is_held_out: bool = False  # a test set, which is never used in training

    def select_samples(self, indices: slice | np.ndarray) -> Dataset:
        targets = None if self.targets is None else self.targets[indices]
        return self._replace(inputs=self.inputs[indices], targets=targets)

    def take_first(self, count: int | None) -> Dataset:
        """Return the first `count` samples, or all if `count` is None."""
        return self.select_samples(slice(count))


def encode_class_targets(class_indices: np.ndarray, output_size: int) -> np.ndarray:
    """Return targets of shape (len(class_indices), output_size): one-hot rows, or 0 and 1 for a single output."""
    return (class_indices[:, None] == (np.arange(output_size) if output_size > 1 else 1)).astype(float)


def find_label(text: str, labels: Sequence[Label]) -> int | None:
    """Return the index of the label that matches `text` exactly, ignoring case, or by value; otherwise None."""
    label_texts = list(map(format_label, labels))
    if text in label_texts:
        return label_texts.index(text)
    folded_labels, folded_text = [normalize_text(label).casefold() for label in labels], normalize_text(text).casefold()
    if folded_labels.count(folded_text) == 1:
        return folded_labels.index(folded_text)
    try:
        return labels.index(BOOLEANS[folded_text] if folded_text in BOOLEANS else float(text.replace(",", ".")))
    except ValueError:
        return None

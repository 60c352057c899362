"""The decision rule of the output kinds."""

import numpy as np
import pytest

from cellnet.nn.signature import ClassificationOutput, MultilabelOutput, ScoreType


@pytest.mark.parametrize(
    ("score_type", "threshold", "outputs", "expected"),
    [
        (ScoreType.LOGIT, None, [[-0.3], [0], [0.3], [-1e4], [1e4]], [0, 0, 1, 0, 1]),
        (ScoreType.SCORE, None, [[0.3], [0.5], [0.6]], [0, 0, 1]),
        (ScoreType.PROBABILITY, 0.25, [[0.2], [0.25], [0.4]], [0, 1, 1]),
        (ScoreType.PROBABILITY, 0.25, [[0.8, 0.2], [0.7, 0.3]], [0, 1]),
        (ScoreType.LOGIT, 0.75, [[1, 2], [1, 2.2]], [0, 1]),  # the boundary is at a difference of ln 3 = 1.0986
        (ScoreType.LOGIT, None, [[1, 1], [1, 2]], [0, 1]),
    ],
)
def test_predict_classes_applies_score_type_and_threshold(score_type, threshold, outputs, expected):
    shape = (len(outputs[0]),)
    output = ClassificationOutput(shape=shape, labels=("no", "yes"), score_type=score_type, threshold=threshold)
    assert output.predict_classes(np.array(outputs, float)).tolist() == expected


def test_multilabel_output_selects_logits_from_zero():
    output = MultilabelOutput(shape=(3,), labels=("a", "b", "c"), score_type=ScoreType.LOGIT)
    assert output.predict_labels(np.array([[-0.1, 0, 0.1]])).tolist() == [[0, 1, 1]]

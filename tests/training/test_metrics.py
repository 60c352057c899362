import numpy as np
import pytest

from cellnet.ir.interpreter import Function
from cellnet.ir.tensor import constant
from cellnet.nn.signature import ClassificationOutput, MultilabelOutput, ScoreType
from cellnet.training.metrics import build_correctness

LABELS = "no", "yes"


@pytest.mark.parametrize(
    ("output", "values", "targets", "expected"),
    [
        (
            ClassificationOutput(shape=(1,), labels=LABELS, score_type=ScoreType.LOGIT),
            [[0.3], [-0.1], [0.3]],
            [[1], [0], [0]],
            [1, 1, 0],
        ),
        (
            ClassificationOutput(shape=(2,), labels=LABELS, score_type=ScoreType.PROBABILITY, threshold=0.8),
            [[0.3, 0.7], [0.3, 0.7], [0.1, 0.9]],
            [[1, 0], [0, 1], [0, 1]],
            [1, 0, 1],
        ),
        (
            MultilabelOutput(shape=(2,), labels=LABELS, score_type=ScoreType.PROBABILITY, threshold=0.2),
            [[0.3, 0.1], [0.3, 0.3]],
            [[1, 0], [1, 0]],
            [1, 0],
        ),
    ],
)
def test_build_correctness_follows_decision_rule(output, values, targets, expected):
    correctness = build_correctness(output, constant(np.array(values)), constant(np.array(targets)))
    assert Function([], [correctness])()[0].ravel().tolist() == expected

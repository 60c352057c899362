"""Options from Python, from the command line and from stored manifests."""

import numpy as np
import pytest

from cellnet import CellnetError
from cellnet.frontends.options import parse_options


@pytest.mark.parametrize(
    ("key", "values", "expected"),
    [
        ("shape", ["3x32x32", "3 × 32 × 32", "(3, 32, 32)", [3, 32, 32], np.array([3, 32, 32])], (3, 32, 32)),
        ("shape", ["4", 4], (4,)),
        ("range", ["-1..0.5", "−1 .. .5", "-1,0.5", "[-1, 0.5]", (-1, 0.5)], (-1, 0.5)),
        ("mean", ["0.5", 0.5, np.float32(0.5)], (0.5,)),
        ("std", ["1,2e-7", "[1, 2e-07]", [1, 2e-7]], (1, 2e-7)),
        ("labels", ["0..2", "0,1,2", "0 1 2", range(3), np.arange(3)], (0, 1, 2)),
        ("labels", ["007,b c,-3", '"007" "b c" -3', "007 'b c' -3", ["007", "b c", -3]], ("007", "b c", -3)),
        ("labels", ['"a, b" \'c"\' 0.5', '["a, b", "c\\"", 0.5]'], ("a, b", 'c"', 0.5)),
        ("labels", ["it's,that's"], ("it's", "that's")),
        ("labels", [["1", "2"]], ("1", "2")),
        ("labels", [{1: "dog", 0: "cat"}, {"1": "dog", "0": "cat"}, {"dog": 1, "cat": 0}], ("cat", "dog")),
        ("labels", [{"cat": 7, "dog": 3}, {"cat": 1, "dog": 0}.keys()], ("cat", "dog")),
        ("columns", ["age, 体重 (kg)", ["age", "体重 (kg)"], {"age": 0, "体重 (kg)": 1}], ("age", "体重 (kg)")),
        ("outputs", ["price (EUR)", ["price (EUR)"]], ("price (EUR)",)),
        ("threshold", ["0.3", 0.3], 0.3),
        ("task", ["multilabel", "MultiLabel"], "multilabel"),
        ("samples", ["12", 12, np.int64(12)], 12),
    ],
)
def test_parse_options_accepts_each_notation_and_its_own_serialization(key, values, expected):
    for value in values:
        options = parse_options({key: value})
        assert getattr(options, key) == expected
        assert parse_options(options.to_strings()) == options


@pytest.mark.parametrize(
    ("key", "value", "expected_message"),
    [
        *(("threshold", value, "above 0 and below 1") for value in (0, 1, "30%", "nan", True, [0.2, 0.3])),
        ("task", "ranking", "`classification`, `multilabel` or `regression`, not `ranking`"),
        ("language", "fr", "`en`, `de` or `ja`"),
        ("range", (5, 1), "minimum must be less than the maximum"),
        ("range", 255, "a minimum and a maximum"),
        ("std", [1, 0], "above 0"),
        ("mean", [], "one or more numbers"),
        ("shape", "2.5x4", "a size or a shape"),
        ("shape", (0, 4), "from 1 to"),
        ("labels", "a,b,a", "`a` is given twice"),
        ("labels", "0..999999999", "at most 100,000"),
        ("labels", {"cat"}, "a list of labels"),
        ("labels", frozenset({"cat"}), "a list of labels"),
        ("labels", [["a", "b"], ["c", "d"]], "a list of labels"),
        ("labels", "[" * 5000, "no labels"),
        ("columns", "a,,b", "not blank"),
        ("columns", ["a\nb"], "printable"),
        ("columns", ["a", None], "a list of names"),
        ("outputs", [], "no names"),
        ("colour", "red", "unknown option"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_parse_options_rejects_invalid_values(key, value, expected_message):
    with pytest.raises(CellnetError, match=expected_message) as error:
        parse_options({key: value})
    assert f"`{key}`" in error.value.message

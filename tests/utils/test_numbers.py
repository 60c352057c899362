import numpy as np
import pytest

from cellnet.utils.numbers import format_number, round_to_cell_precision


@pytest.mark.parametrize(
    ("value", "expected"), [(3.0, "3"), (0.1 + 0.2, "0.3"), (-2 / 3, "-0.666666666666667"), (1e15, "1e+15")]
)
def test_format_number_keeps_15_significant_digits(value, expected):
    assert format_number(value) == expected


def test_round_to_cell_precision_keeps_shape_and_flushes_subnormals():
    actual = round_to_cell_precision(np.array([[1 / 3, 1e-310], [1e-307, 1234567890123456]]))
    assert actual.tolist() == [[0.333333333333333, 0], [1e-307, 1234567890123460]]


def test_round_to_cell_precision_equals_decimal_formatting():
    rng = np.random.default_rng(0)
    mantissas = np.concatenate([rng.uniform(-10, 10, 20_000), rng.integers(10**14, 10**15, 20_000) + 0.5])
    powers = 10.0 ** np.arange(-25, 25)
    edges = [powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), [0, np.inf, np.nan]]
    numbers = np.concatenate([mantissas * rng.choice(powers, len(mantissas)), *edges])
    expected = [float(f"{number:.14e}") for number in numbers.tolist()]
    np.testing.assert_array_equal(round_to_cell_precision(numbers), expected)

"""Descriptive statistics and simple linear regression."""

from collections.abc import Callable

import numpy as np

from cellnet.engine.functions.declaration import mask_with_error, register_function
from cellnet.engine.functions.matrices import pair_numbers
from cellnet.engine.functions.parameters import Array, LaneArray, Logical, MaskedNumbers, NonBlanks, Number, Numbers
from cellnet.engine.signals import check_block_size
from cellnet.engine.storage.values import NUMBER, Values, find_first_error, merge_errors
from cellnet.formula.values import CellError

_FALSE = np.array(False)


def _center_numbers(sample: MaskedNumbers) -> np.ndarray:
    """Return the deviations from the mean, with the shape of `sample.numbers` and 0 for missing elements."""
    deviations = sample.numbers - sample.numbers.sum(axis=0) / np.maximum(sample.size, 1)
    return deviations if sample.is_present is None else deviations * sample.is_present


def _register_dispersion(*names: str, ddof: int, transform: Callable[[np.ndarray], np.ndarray]) -> None:
    """Register `transform` of the variance. The first name plus "A" is the variant that counts text and booleans."""

    @register_function(*names)
    def compute_dispersion(*arguments: Numbers) -> Values:
        sample = MaskedNumbers.from_parts(arguments)
        variance = (_center_numbers(sample) ** 2).sum(axis=0) / (sample.size - ddof)
        return mask_with_error(transform(variance), sample.size <= ddof, CellError.DIV0)

    @register_function(names[0] + "A")
    def compute_non_blank_dispersion(*arguments: NonBlanks) -> Values:
        return compute_dispersion(*arguments)


_register_dispersion("VAR", "VAR.S", ddof=1, transform=np.positive)
_register_dispersion("VARP", "VAR.P", ddof=0, transform=np.positive)
_register_dispersion("STDEV", "STDEV.S", ddof=1, transform=np.sqrt)
_register_dispersion("STDEVP", "STDEV.P", ddof=0, transform=np.sqrt)


@register_function("DEVSQ")
def sum_squared_deviations(*arguments: Numbers) -> Values:
    sample = MaskedNumbers.from_parts(arguments)
    return mask_with_error((_center_numbers(sample) ** 2).sum(axis=0), sample.size == 0, CellError.NUM)


@register_function("AVEDEV")
def compute_mean_absolute_deviation(*arguments: Numbers) -> np.ndarray:
    sample = MaskedNumbers.from_parts(arguments)
    return abs(_center_numbers(sample)).sum(axis=0) / sample.size


@register_function("GEOMEAN")
def compute_geometric_mean(*arguments: Numbers) -> np.ndarray:
    sample = MaskedNumbers.from_parts(arguments)
    log_sum = np.log(sample.fill_missing(1)).sum(axis=0)
    return np.where(np.isfinite(log_sum), np.exp(log_sum / sample.size), np.nan)


@register_function("HARMEAN")
def compute_harmonic_mean(*arguments: Numbers) -> np.ndarray:
    sample = MaskedNumbers.from_parts(arguments)
    numbers = sample.fill_missing(np.inf)
    return np.where(numbers.min(axis=0) > 0, sample.size / (1 / numbers).sum(axis=0), np.nan)


def _register_moment(name: str, order: int, correct_bias: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> None:
    """`correct_bias` takes the standardized population moment and the sample size, which must be at least `order`."""

    @register_function(name)
    def compute_moment(*arguments: Numbers) -> Values:
        sample = MaskedNumbers.from_parts(arguments)
        variance, moment = ((_center_numbers(sample) ** power).sum(axis=0) / sample.size for power in (2, order))
        result = correct_bias(moment / variance ** (order / 2), sample.size)
        return mask_with_error(result, (sample.size < order) | (variance == 0), CellError.DIV0)


_register_moment("SKEW.P", 3, lambda moment, n: moment)
_register_moment("SKEW", 3, lambda moment, n: moment * np.sqrt(n * (n - 1)) / (n - 2))
_register_moment("KURT", 4, lambda moment, n: ((n + 1) * (moment - 3) + 6) * (n - 1) / ((n - 2) * (n - 3)))


@register_function("FREQUENCY")
def compute_histogram(data: LaneArray, bins: LaneArray) -> Values:
    """Return a column of counts in the order of `bins`, followed by the count above the largest bin edge."""
    numbers, edges = (array.number[array.kinds == NUMBER] for array in (data, bins))
    edges = edges if len(edges) else np.zeros(1)
    order = np.argsort(edges, kind="stable")
    counts = np.bincount(np.searchsorted(edges[order], numbers), minlength=len(order) + 1)
    counts[order] = counts[:-1].copy()
    if (errors := merge_errors(find_first_error(data), find_first_error(bins))) is not None:
        return Values.from_scalar(None).with_errors(errors)
    return Values.from_data(counts.reshape(1, -1, 1, 1))


@register_function("STANDARDIZE")
def compute_z_score(x: Number, mean: Number, std: Number) -> np.ndarray:
    return np.where(std > 0, (x - mean) / std, np.nan)


def _interpolate_rank(sample: MaskedNumbers, rank: np.ndarray) -> np.ndarray:
    """Return the order statistic at the 1-based `rank`, interpolated linearly, or NaN if `rank` is out of range."""
    ascending, is_in_range = np.sort(sample.fill_missing(np.inf), axis=0), (rank >= 1) & (rank <= sample.size)
    index = np.where(is_in_range, rank - 1, 0)
    low = np.take_along_axis(ascending, np.floor(index).astype(int)[None], axis=0)[0]
    high = np.take_along_axis(ascending, np.ceil(index).astype(int)[None], axis=0)[0]
    return np.where(is_in_range, low + (high - low) * (index % 1), np.nan)


@register_function("SMALL")
def find_kth_smallest(sample: Numbers, k: Number) -> np.ndarray:
    return _interpolate_rank(sample, np.where(k > sample.size, 0, np.floor(k)))


@register_function("LARGE")
def find_kth_largest(sample: Numbers, k: Number) -> np.ndarray:
    return _interpolate_rank(sample, np.where(k < 1, 0, sample.size + 1 - np.ceil(k)))


@register_function("MEDIAN")
def compute_median(*arguments: Numbers) -> np.ndarray:
    return compute_percentile(MaskedNumbers.from_parts(arguments), np.array(0.5))


@register_function("PERCENTILE", "PERCENTILE.INC")
def compute_percentile(sample: Numbers, fraction: Number) -> np.ndarray:
    return _interpolate_rank(sample, np.where((fraction < 0) | (fraction > 1), 0, 1 + fraction * (sample.size - 1)))


@register_function("PERCENTILE.EXC")
def compute_exclusive_percentile(sample: Numbers, fraction: Number) -> np.ndarray:
    return _interpolate_rank(sample, fraction * (sample.size + 1))


@register_function("QUARTILE", "QUARTILE.INC")
def compute_quartile(sample: Numbers, quartile: Number) -> np.ndarray:
    return compute_percentile(sample, np.floor(quartile) / 4)


@register_function("QUARTILE.EXC")
def compute_exclusive_quartile(sample: Numbers, quartile: Number) -> np.ndarray:
    return compute_exclusive_percentile(sample, np.floor(quartile) / 4)


def _register_rank(*names: str, tie_weight: float) -> None:
    @register_function(*names)
    def compute_rank(number: Number, sample: Numbers, is_ascending: Logical = _FALSE) -> Values:
        check_block_size(len(number), sample.numbers[:, 0].size)
        numbers = sample.fill_missing(np.nan)
        preceding_count = np.where(is_ascending, (numbers < number).sum(axis=0), (numbers > number).sum(axis=0))
        tie_count = (numbers == number).sum(axis=0)
        return mask_with_error(preceding_count + 1.0 + tie_weight * (tie_count - 1), tie_count == 0, CellError.NA)


_register_rank("RANK", "RANK.EQ", tie_weight=0)
_register_rank("RANK.AVG", tie_weight=0.5)


@register_function("MODE", "MODE.SNGL")
def find_mode(*arguments: Numbers) -> Values:
    """Return the most frequent number, the first of them in a tie, or #N/A if no number is repeated."""

    def find_lane_mode(numbers: np.ndarray) -> float:
        unique, first_indices, counts = np.unique(numbers, return_index=True, return_counts=True, equal_nan=False)
        return unique[np.lexsort((first_indices, -counts))[0]] if counts.max() > 1 else np.nan

    modes = np.apply_along_axis(find_lane_mode, 0, MaskedNumbers.from_parts(arguments).fill_missing(np.nan))
    return mask_with_error(modes, np.isnan(modes), CellError.NA)


class _LinearFit:
    """The statistics of a least-squares line. `xx`, `yy` and `xy` are the sums of products of deviations."""

    def __init__(self, ys: Values, xs: Values) -> None:
        y, x, mask, self._errors = pair_numbers(ys, xs)
        self.n = mask.sum(axis=0)
        self.mean_x, self.mean_y = x.sum(axis=0) / self.n, y.sum(axis=0) / self.n
        dx, dy = _center_numbers(MaskedNumbers(x, mask)), _center_numbers(MaskedNumbers(y, mask))
        self.xx, self.yy, self.xy = (dx * dx).sum(axis=0), (dy * dy).sum(axis=0), (dx * dy).sum(axis=0)

    def apply_errors(self, value: np.ndarray, divisor: np.ndarray) -> Values:
        """Return `value`, with the data's errors, and #DIV/0! where `divisor` is not positive."""
        return mask_with_error(value, divisor <= 0, CellError.DIV0).with_errors(self._errors)

    def predict_y(self, x: np.ndarray | float) -> np.ndarray:
        return self.mean_y + self.xy / self.xx * (x - self.mean_x)


def _register_fit_statistic(names: str, statistic: Callable[[_LinearFit], tuple[np.ndarray, np.ndarray]]) -> None:
    """`names` are separated by spaces. `statistic` returns the arguments of `_LinearFit.apply_errors`."""

    @register_function(*names.split())
    def compute_statistic(ys: Array, xs: Array) -> Values:
        fit = _LinearFit(ys, xs)
        return fit.apply_errors(*statistic(fit))


_register_fit_statistic("CORREL PEARSON", lambda fit: (fit.xy / np.sqrt(fit.xx * fit.yy), fit.xx * fit.yy))
_register_fit_statistic("RSQ", lambda fit: (fit.xy**2 / (fit.xx * fit.yy), fit.xx * fit.yy))
_register_fit_statistic("COVAR COVARIANCE.P", lambda fit: (fit.xy / fit.n, fit.n))
_register_fit_statistic("COVARIANCE.S", lambda fit: (fit.xy / (fit.n - 1), fit.n - 1))
_register_fit_statistic("SLOPE", lambda fit: (fit.xy / fit.xx, fit.xx))
_register_fit_statistic("INTERCEPT", lambda fit: (fit.predict_y(0), fit.xx))


@register_function("STEYX")
def compute_standard_error(ys: Array, xs: Array) -> Values:
    fit = _LinearFit(ys, xs)
    return fit.apply_errors(np.sqrt(abs(fit.yy - fit.xy**2 / fit.xx) / (fit.n - 2)), fit.xx * (fit.n - 2))


@register_function("FORECAST", "FORECAST.LINEAR")
def compute_forecast(x: Number, ys: Array, xs: Array) -> Values:
    fit = _LinearFit(ys, xs)
    return fit.apply_errors(fit.predict_y(x), fit.xx)

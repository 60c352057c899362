"""Common probability distributions and special functions."""

from typing import Any

import numpy as np

from cellnet.engine.functions.declaration import register_function
from cellnet.engine.functions.parameters import Logical, Number, StrictNumber


def _import_special() -> Any:
    import scipy.special  # slow to import, and few workbooks need it

    return scipy.special


@register_function("PHI")
def compute_standard_normal_pdf(z: Number) -> np.ndarray:
    return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


@register_function("NORMSDIST")
def compute_standard_normal_cdf(z: Number) -> np.ndarray:
    return _import_special().ndtr(z)


@register_function("GAUSS")
def compute_gauss_integral(z: Number) -> np.ndarray:
    return compute_standard_normal_cdf(z) - 0.5


@register_function("NORM.S.DIST")
def compute_standard_normal(z: Number, is_cumulative: Logical) -> np.ndarray:
    return np.where(is_cumulative, compute_standard_normal_cdf(z), compute_standard_normal_pdf(z))


@register_function("NORM.DIST", "NORMDIST")
def compute_normal_distribution(x: Number, mean: Number, std: Number, is_cumulative: Logical) -> np.ndarray:
    value = compute_standard_normal((x - mean) / std, is_cumulative) / np.where(is_cumulative, 1, std)
    return np.where(std > 0, value, np.nan)


@register_function("NORM.S.INV", "NORMSINV")
def compute_standard_normal_quantile(probability: Number) -> np.ndarray:
    return _import_special().ndtri(probability)


@register_function("NORM.INV", "NORMINV")
def compute_normal_quantile(probability: Number, mean: Number, std: Number) -> np.ndarray:
    return np.where(std > 0, mean + std * compute_standard_normal_quantile(probability), np.nan)


@register_function("ERF", "ERF.PRECISE")
def compute_erf(lower: StrictNumber, upper: StrictNumber | None = None) -> np.ndarray:
    return _import_special().erf(lower) if upper is None else compute_erf(upper) - compute_erf(lower)


@register_function("ERFC", "ERFC.PRECISE")
def compute_erfc(x: StrictNumber) -> np.ndarray:
    return _import_special().erfc(x)


@register_function("GAMMALN", "GAMMALN.PRECISE")
def compute_log_gamma(x: Number) -> np.ndarray:
    return np.where(x > 0, _import_special().gammaln(x), np.nan)


@register_function("FISHER")
def compute_fisher_transform(x: Number) -> np.ndarray:
    return np.arctanh(x)


@register_function("FISHERINV")
def invert_fisher_transform(y: Number) -> np.ndarray:
    return np.tanh(y)


@register_function("EXPON.DIST", "EXPONDIST")
def compute_exponential_distribution(x: Number, rate: Number, is_cumulative: Logical) -> np.ndarray:
    value = np.where(is_cumulative, -np.expm1(-rate * x), rate * np.exp(-rate * x))
    return np.where((x >= 0) & (rate > 0), value, np.nan)


@register_function("POISSON.DIST", "POISSON")
def compute_poisson_distribution(x: Number, mean: Number, is_cumulative: Logical) -> np.ndarray:
    count, special = np.floor(x), _import_special()
    mass = np.exp(special.xlogy(count, mean) - mean - special.gammaln(count + 1))
    return np.where((x >= 0) & (mean >= 0), np.where(is_cumulative, special.pdtr(count, mean), mass), np.nan)


@register_function("BINOM.DIST", "BINOMDIST")
def compute_binomial_distribution(x: Number, trials: Number, probability: Number, is_cumulative: Logical) -> np.ndarray:
    k, n, special = np.floor(x), np.floor(trials), _import_special()
    log_coefficient = special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
    mass = np.exp(log_coefficient + special.xlogy(k, probability) + special.xlog1py(n - k, -probability))
    value = np.where(is_cumulative, np.where(k == n, 1, special.betainc(n - k, k + 1, 1 - probability)), mass)
    return np.where((k >= 0) & (k <= n) & (n < 2**31) & (probability >= 0) & (probability <= 1), value, np.nan)

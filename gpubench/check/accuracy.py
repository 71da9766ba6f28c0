"""Judges floats by their distance from the true answer, beside the baseline's own distance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpubench.check.tolerance import DEFAULT_RTOL, Limit
from gpubench.devices.arrays import Array, module_of

# By the coarsest type in the problem, the relative error from which a baseline is sloppy, and
# excuses nothing. That of float32 leaves room for TF32, which cuDNN uses by default.
_SLOPPY = {"bfloat16": 3.2e-2, "float16": 1e-2, "float32": 4e-3}
# Right 16-bit kernels have up to 2.7 times the baseline's rms error, and 4.5 times its largest.
# A norm that does nothing has at least 4.7 times its rms error.
_RMS_FACTOR, _LARGEST_FACTOR = 3.5, 5
# A long sum, such as a weight's gradient, may keep its partial sums in 16 bits, as the layer norm
# of Triton's tutorial does. One term missing from 4,096 is still eight times bfloat16's rounding.
_LONG_SUM_FACTOR = 6
# Near the sloppy limit, a variant must be about as good as the baseline.
_RMS_FACTOR_NEAR_SLOPPY = 1.5
# No element is excused more than so many sloppy errors.
_MOST_SLOPPY_ERRORS = 16
# The rms of fewer errors is mostly luck.
_LEAST_SIZE = 64
# A float64 run that ends further from the baseline has computed something else.
_OTHER_ANSWER = 0.25
# An answer that shrinks so much in float64 is zero but for rounding, as the gradient of a bias
# before a norm is. A variant's noise may then be so many times the baseline's.
_NOISE_SHRINKS, _NOISE_FACTOR = (1e4, 1e18), 10
# A value far below the largest must be within this share of the truth.
_SMALL_RTOL = 0.25
_MOST_SMALL_SHARE, _SMALL_MISSES_FACTOR = 0.01, 4


@dataclass(frozen=True)
class Truth:
    """An answer of a wider type than the results."""

    values: Array
    # What the first variant gave, if that is known.
    baseline: Array | None = None
    # The coarsest float type among the inputs and results.
    coarsest: str = "float32"
    # Whether it comes from the user, so that the first variant is on trial too.
    is_independent: bool = True
    # Whether it is one of several outputs, so that it may be zero by design.
    may_be_zero: bool = False
    # Whether it is far smaller than the inputs, so that each element sums many terms.
    is_long_sum: bool = False


@dataclass(frozen=True)
class Magnitudes:
    """Of an array's values, not counting fills."""

    # A power of two that all are below.
    unit: float
    rms: float
    upper_quartile: float


@dataclass(frozen=True)
class Leeway:
    """What the baseline's distance from the truth allows a variant."""

    truth: Array
    baseline_error: float = 0
    # Any element may be this far from the truth.
    slack: float = 0
    # The rms error, relative to the answer's.
    most_error: float = np.inf
    # For values too small for the usual tolerance to see, and how many may be outside it.
    small_limit: Limit | None = None
    most_small_misses: float = 0
    # Whether those may be all that is left when large terms cancel, as in a spectrum. A variant's
    # rounding then rightly swamps them, and only the values that it sets to zero count.
    small_may_be_noise: bool = False
    is_noise: bool = False


def leeway(tools: Any, truth: Truth, dtype: np.dtype, sizes: Magnitudes) -> Leeway | None:
    """None if the truth cannot be trusted. `dtype` is the type of the results."""
    if truth.baseline is None:
        return Leeway(truth.values)
    errors = tools.errors(truth.baseline, truth.values, sizes.unit)
    error, largest = errors.relative, errors.largest
    rtol, sloppy = DEFAULT_RTOL[dtype.name], _SLOPPY[truth.coarsest]
    if truth.is_independent:
        error, largest = (
            min(error, rtol),
            min(largest, rtol * errors.answer_largest / _LARGEST_FACTOR),
        )
    elif truth.may_be_zero and _NOISE_SHRINKS[0] < error < _NOISE_SHRINKS[1]:
        return Leeway(truth.values, slack=_NOISE_FACTOR * largest, is_noise=True)
    elif error > _OTHER_ANSWER:
        return None
    if error > sloppy:
        return Leeway(truth.values, error)
    info = module_of(dtype.name).finfo(dtype)
    rounding = float(info.eps) / 4
    slack = _LARGEST_FACTOR * max(largest, rounding * errors.answer_largest)
    factor = _LONG_SUM_FACTOR if truth.is_long_sum else _RMS_FACTOR
    most_error = min(factor * max(error, rounding), sloppy / 2)
    most_error = min(max(most_error, _RMS_FACTOR_NEAR_SLOPPY * error), sloppy)
    if dtype.itemsize > 2:
        # A long sum in another order has many times the baseline's error, and is right.
        most_error = max(most_error, 2 * rtol)
    small_limit = _small_limit(rtol, float(info.smallest_subnormal), sizes)
    most_small_misses = _MOST_SMALL_SHARE * truth.values.size
    if small_limit:
        misses, _ = tools.mismatches(truth.baseline, truth.values, _SMALL_RTOL, small_limit.atol)
        if truth.is_independent:
            misses = 0
        most_small_misses = max(most_small_misses, _SMALL_MISSES_FACTOR * misses, 1)
    return Leeway(
        truth.values,
        error,
        min(slack, _MOST_SLOPPY_ERRORS * sloppy * sizes.rms),
        most_error if truth.values.size >= _LEAST_SIZE else np.inf,
        small_limit,
        most_small_misses,
        sizes.upper_quartile < 2 * float(np.finfo(np.float32).eps) * sizes.rms,
    )


def _small_limit(rtol: float, smallest: float, sizes: Magnitudes) -> Limit | None:
    """A limit that follows most values, where a few huge ones have set the usual tolerance."""
    usual = 4 * sizes.upper_quartile
    return Limit(_SMALL_RTOL, rtol * usual + smallest) if usual < sizes.rms / 2 else None

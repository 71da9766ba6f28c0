"""How far a result may lie from the right answer."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gpubench.devices.arrays import EXPONENT_BIAS, module_of

# A step or two for 8 bits, and a few for 16. The wider types leave room for a sum of thousands of
# terms in any order, yet reject a result that passed through a narrower type.
DEFAULT_RTOL = {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 5e-5, "float64": 1e-12}
# Powers of two. Fills lie in a narrow band, well above all other values.
_FILL_BAND, _FILL_GAP = 3, 5
# From about 10^9 such a band is a fill. From about 10^3 it is one if it is common and the rest is
# more than rounding noise: the peaks of a spectrum are no fill, and do set the size of its errors.
_SURE_FILL, _LEAST_FILL, _NOISE = 29, 9, 36
_COMMON_SHARE = 0.01

Tolerance = float | Mapping[str, float] | None


@dataclass(frozen=True)
class Limit:
    """A value passes within `rtol * |expected| + atol`."""

    rtol: float = 0
    atol: float = 0

    def __str__(self) -> str:
        return f"rtol={self.rtol:.3g}, atol={self.atol:.3g}"


def float_limit(dtype: np.dtype, typical: float, rtol: float | None, atol: float | None) -> Limit:
    """Errors in a sum follow the size of its terms, so `atol` follows that of a typical value."""
    if dtype.name in DEFAULT_RTOL:
        rtol = DEFAULT_RTOL[dtype.name] if rtol is None else rtol
        return Limit(rtol, rtol * typical if atol is None else atol)
    if "e8m0" in dtype.name:
        # A block's scale is a power of two, so one step is a factor of two.
        return Limit(rtol or 0, atol or 0)
    # Such floats are only stored. The sums were made in a wider type, and then rounded.
    info = module_of(dtype.name).finfo(dtype)
    rtol = float(info.eps) if rtol is None else rtol
    step = float(info.smallest_subnormal) if rtol else 0
    least = max(step, min(rtol, DEFAULT_RTOL["bfloat16"]) * typical)
    return Limit(rtol, least if atol is None else atol)


def top_size(counts: np.ndarray) -> float | None:
    """The power of two that the largest values reach, not counting fills such as a mask's -1e9.

    `counts` is the array's `exponents`. Returns None if it holds only zeros and fills.
    """
    used = (np.flatnonzero(counts[1:]) + 1 - EXPONENT_BIAS).tolist()
    while used:
        top = used[-1]
        rest = [exponent for exponent in used if exponent <= top - _FILL_BAND]
        lowest = used[len(rest)]
        share = counts[lowest + EXPONENT_BIAS : top + EXPONENT_BIAS + 1].sum() / counts.sum()
        apart = lowest - rest[-1] >= _FILL_GAP if rest else bool(counts[0])
        likely = rest and top >= _LEAST_FILL and share >= _COMMON_SHARE and top - rest[-1] < _NOISE
        if not apart or not (top >= _SURE_FILL or likely):
            return float(2.0**top)
        used = rest
    return None


def upper_quartile(counts: np.ndarray) -> float:
    """The power of two that three in four of the values reach at most, not counting zeros."""
    running = np.cumsum(counts[1:])
    exponent = int(np.searchsorted(running, 0.75 * running[-1])) + 1 - EXPONENT_BIAS
    return float(2.0**exponent)

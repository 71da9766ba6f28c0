"""Scales and ticks that suit the column on them."""

from collections.abc import Callable, Sequence
from math import log2

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, YAxis
from matplotlib.ticker import FuncFormatter, Locator, LogLocator, MaxNLocator, NullLocator

from gpubench.report.words import brief, number, percent, size
from gpubench.store.columns import column

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
# Beyond this ratio of largest to smallest, a linear axis would flatten the small values.
_LOG_RATIO = 40
# matplotlib's `get_tick_space` counts labels of about this many digits.
_DIGITS_PER_TICK_SPACE = 4.4


def is_bandwidth(name: str) -> bool:
    return column(name).unit == "GB/s"


def value_text(name: str, value: float, whole: bool) -> str:
    """A value beside its bar. `whole` says that its neighbours are all integers too."""
    if column(name).is_share:
        return percent(value)
    if name.endswith("speedup"):
        return f"{number(value)}×"
    return brief(value) if whole else number(value)


def wants_log(values: np.ndarray) -> bool:
    return bool(len(values) and values.min() > 0 and values.max() > _LOG_RATIO * values.min())


def measure_ticks(axis: Axis, name: str, values: np.ndarray, unit: float = 1) -> None:
    """Puts plain figures along the axis that carries the column, in multiples of `unit`."""
    is_share = column(name).is_share
    if axis.get_scale() == "log":
        few_decades = values.max() < 300 * values.min()
        # Figures need more room side by side than one above another.
        steps = (1, 2, 5) if isinstance(axis, YAxis) else (1, 3)
        ticks: Locator = LogLocator(subs=steps if few_decades else (1,))
        axis.set_minor_locator(NullLocator())
    else:
        whole = bool((values / unit % 1 == 0).all()) and not is_share
        ticks = MaxNLocator(6, steps=[1, 2, 2.5, 5, 10], integer=whole)
    if is_share:
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{brief(100 * value)}%"))
    else:
        times = "×" if name.endswith("speedup") else ""
        axis.set_major_formatter(FuncFormatter(lambda value, _: _decimal(value / unit) + times))
    ticks.set_axis(axis)

    def round_values(low: float, high: float) -> list[float]:
        return [unit * tick for tick in ticks.tick_values(low / unit, high / unit)]

    axis.set_major_locator(_UncrowdedTicks(round_values))


class _UncrowdedTicks(Locator):
    """Of the candidates between an axis's two ends, as many as fit at its present length."""

    def __init__(self, candidates: Callable[[float, float], Sequence[float]]) -> None:
        self._candidates = candidates

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        assert isinstance(self.axis, Axis)
        default = LogLocator() if self.axis.get_scale() == "log" else MaxNLocator()
        default.set_axis(self.axis)
        return default.nonsingular(v0, v1)

    def __call__(self) -> list[float]:
        axis = self.axis
        assert isinstance(axis, Axis)
        low, high = sorted(axis.get_view_interval())
        ticks = [tick for tick in self._candidates(low, high) if low <= tick <= high]
        if len(ticks) < 2:
            return ticks
        *places, start, end = axis.get_transform().transform(np.array([*ticks, low, high]))
        if isinstance(axis, YAxis):
            # There, a tick's space is two lines of text.
            spaces_per_label = 0.6
        else:
            digits = max(len(axis.get_major_formatter()(tick)) for tick in ticks)
            spaces_per_label = (digits + 1.5) / _DIGITS_PER_TICK_SPACE
        least_gap = (end - start) * spaces_per_label / max(1, axis.get_tick_space())
        kept = [0]
        for index in range(1, len(ticks)):
            if places[index] - places[kept[-1]] >= least_gap:
                kept.append(index)
        return [ticks[index] for index in kept]


def parameter_axis(axes: Axes, name: str, values: np.ndarray) -> None:
    """Scales x to suit the sorted, distinct `values` of that column."""
    if _doubles(values):
        if values[0] > 0:
            axes.set_xscale("log", base=2)
        else:
            axes.set_xscale("symlog", base=2, linthresh=values[1], linscale=0.5)
        axes.xaxis.set_minor_locator(NullLocator())
    ticks = _candidates(values, axes.get_xscale() != "linear")
    write = _tick_writer(name, ticks)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: write(value)))
    if ticks:
        axes.xaxis.set_major_locator(_UncrowdedTicks(lambda *_: ticks))


def _doubles(values: np.ndarray) -> bool:
    """Whether the values lie more evenly on a log axis than on a linear one."""
    positive = values[values > 0]
    if values[0] < 0 or len(positive) < 3 or positive[-1] < 4 * positive[0]:
        return False
    linear, logarithmic = np.diff(positive), np.diff(np.log(positive))
    return bool(logarithmic.max() / logarithmic.sum() < linear.max() / linear.sum())


def _candidates(values: np.ndarray, logarithmic: bool) -> list[float]:
    """The measured values if they are few, else powers of two, else none: matplotlib chooses."""
    if len(values) <= 12:
        return values.tolist()
    if not logarithmic:
        return []
    first, last = np.log2(values[values > 0][[0, -1]])
    return (2.0 ** np.arange(np.ceil(first), np.floor(last) + 1)).tolist()


def _tick_writer(name: str, ticks: Sequence[float]) -> Callable[[float], str]:
    if name.endswith("bytes"):
        return size
    powers = all(tick >= 1 and log2(tick).is_integer() for tick in ticks)
    return _power if ticks and powers and ticks[-1] > 2**16 else _decimal


def _power(value: float) -> str:
    if value < 1 or not log2(value).is_integer():
        return _decimal(value)
    return "2" + str(int(log2(value))).translate(_SUPERSCRIPTS)


def _decimal(value: float) -> str:
    for unit, scale in (("G", 1e9), ("M", 1e6)):
        if abs(value) >= scale:
            return brief(value / scale) + unit
    return brief(round(value, 12), 5)

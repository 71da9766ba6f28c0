"""From samples to intervals and verdicts.

One data point is one repetition: a few shuffled rounds, on graphs that were built for it alone.
Its samples share their graph's bias, so only their median counts. Times are handled as logarithms
("logs"), which makes a speed-up a difference.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

CONFIDENCE = 0.95
# The timer stops at its first look if the spread is small, which is partly luck. Plain intervals
# then hold the truth too seldom, so those are drawn a little wider.
FIRST_LOOK, _FIRST_LOOK_CONFIDENCE = 10, 0.96
# How far the time of a single launch can be off.
_SINGLE_ERROR_US = 0.5
# What 1,000 identical PyTorch pairs on an H100 needed for their intervals to hold 95% of the time.
_OWN_MEMORY_BIAS = 0.0025


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float


def repetition_logs(samples: Mapping[str, np.ndarray]) -> np.ndarray:
    """The log of the typical time in each repetition. All have equally many samples."""
    repetitions = len(set(samples["block"].tolist()))
    step_us = float(np.nan_to_num(samples["step_us"][0])) if "step_us" in samples else 0
    return np.log(typical_times(samples["time_us"].reshape(repetitions, -1), step_us))


def typical_times(times_us: np.ndarray, step_us: float) -> np.ndarray:
    """The median along the last axis, averaged with the times within about a tick of it.

    `step_us` is what a tick adds to a time. Without the average, a coarse clock's rounding stays.
    """
    medians = np.median(times_us, axis=1, keepdims=True)
    distances = np.abs(times_us - medians)
    near = distances <= np.maximum(1.5 * step_us, distances.min(axis=1, keepdims=True))
    return np.mean(times_us, axis=1, where=near)


def paired(reference_logs: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """The log speed-up in each repetition that both were in. Drift, which they share, cancels."""
    shared = min(len(reference_logs), len(logs))
    return reference_logs[:shared] - logs[:shared]


def standard_error(logs: np.ndarray) -> float:
    return float(np.std(logs, ddof=1) / np.sqrt(len(logs)))


@cache
def t_quantile(repetitions: float, confidence: float = CONFIDENCE) -> float:
    """How many standard errors an interval reaches to either side."""
    from scipy.special import stdtrit

    return float(stdtrit(repetitions - 1, (1 + confidence) / 2))


def interval(logs: np.ndarray) -> Interval:
    """The geometric mean, with its t-interval."""
    confidence = _FIRST_LOOK_CONFIDENCE if len(logs) == FIRST_LOOK else CONFIDENCE
    return _around(float(np.mean(logs)), t_quantile(len(logs), confidence) * standard_error(logs))


def welch(reference_logs: np.ndarray, logs: np.ndarray, intervals: int) -> Interval:
    """The speed-up between two runs, whose repetitions are not paired, nor equally noisy.

    The chance of a miss is shared out among so many intervals (Bonferroni).
    """
    sides = [(standard_error(side) ** 2, len(side) - 1) for side in (reference_logs, logs)]
    variance, half_width = sum(share for share, _ in sides), 0.0
    if variance > 0:
        # Welch and Satterthwaite's degrees of freedom.
        freedom = 1 / sum((share / variance) ** 2 / degrees for share, degrees in sides)
        half_width = t_quantile(freedom + 1, 1 - (1 - CONFIDENCE) / intervals) * variance**0.5
    return _around(float(np.mean(reference_logs) - np.mean(logs)), half_width)


def unpaired(reference: Interval, own: Interval) -> Interval:
    """The speed-up from two times' own intervals. Drift that both share widens it."""
    half_width = np.hypot(*(np.log(time.high / time.low) / 2 for time in (reference, own)))
    return _around(np.log(reference.value / own.value), half_width)


def widened_for_methods(
    speedup: Interval, reference: Mapping[str, Any], own: Mapping[str, Any]
) -> Interval:
    """Widens the interval to hold the ratio of two rows' single launches, if their methods differ.

    A graph, eager launches and launches timed alone each have a slightly different overhead.
    """
    if reference["method"] == own["method"] or not (reference["method"] and own["method"]):
        return speedup
    reference_us, own_us = (max(row["alone_us"], 2 * _SINGLE_ERROR_US) for row in (reference, own))
    low = (reference_us - _SINGLE_ERROR_US) / own_us
    high = reference_us / (own_us - _SINGLE_ERROR_US)
    return Interval(speedup.value, min(speedup.low, low), max(speedup.high, high))


def widened_for_addresses(speedup: Interval) -> Interval:
    """Widens the interval for rows that allocate their results, whose addresses bias each a bit."""
    half_width = np.hypot(np.log(speedup.high / speedup.value), _OWN_MEMORY_BIAS)
    return _around(np.log(speedup.value), half_width)


def _around(centre: float, half_width: float) -> Interval:
    """The interval whose log has this centre and this half-width."""
    return Interval(*np.exp([centre, centre - half_width, centre + half_width]).tolist())


def verdict(speedup: Interval, margin: float) -> str:
    """Returns `faster`, `slower`, `same` or `unclear`. The whole interval must agree."""
    # The margin is a ratio, so that swapping the two variants mirrors the verdict.
    above, below = 1 + margin, 1 / (1 + margin)
    if speedup.low > above:
        return "faster"
    if speedup.high < below:
        return "slower"
    return "same" if below <= speedup.low and speedup.high <= above else "unclear"

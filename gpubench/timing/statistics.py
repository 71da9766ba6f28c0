"""From samples to intervals and verdicts.

The unit of evidence is the repetition: a few shuffled rounds on graphs built for it alone.
Its samples share their graph's bias, so they count as one figure, their median.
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
_LONE_ERROR_US = 0.5
# What 1,000 identical PyTorch pairs on an H100 needed for their intervals to hold 95% of the time.
_OWN_MEMORY_REACH = 0.0025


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
    """Each row's median. A coarse clock rounds that, so it is averaged with its neighbours."""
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
    variance, reach = sum(share for share, _ in sides), 0.0
    if variance > 0:
        freedom = 1 / sum((share / variance) ** 2 / degrees for share, degrees in sides)
        reach = t_quantile(freedom + 1, 1 - (1 - CONFIDENCE) / intervals) * variance**0.5
    return _around(float(np.mean(reference_logs) - np.mean(logs)), reach)


def unpaired(reference: Interval, own: Interval) -> Interval:
    """The speed-up from two times' own intervals. Drift that both share widens it."""
    reach = np.hypot(*(np.log(time.high / time.low) / 2 for time in (reference, own)))
    return _around(np.log(reference.value / own.value), reach)


def fair(speedup: Interval, reference: Mapping[str, Any], own: Mapping[str, Any]) -> Interval:
    """For rows that were sampled in different ways, takes in the ratio of their lone launches."""
    if reference["method"] == own["method"] or not (reference["method"] and own["method"]):
        return speedup
    reference_us, own_us = (max(row["alone_us"], 2 * _LONE_ERROR_US) for row in (reference, own))
    low = (reference_us - _LONE_ERROR_US) / own_us
    high = reference_us / (own_us - _LONE_ERROR_US)
    return Interval(speedup.value, min(speedup.low, low), max(speedup.high, high))


def in_own_memory(speedup: Interval) -> Interval:
    """Rivals that allocate their results cannot share buffers, and each keeps a small bias."""
    reach = np.hypot(np.log(speedup.high / speedup.value), _OWN_MEMORY_REACH)
    return _around(np.log(speedup.value), reach)


def _around(centre: float, reach: float) -> Interval:
    return Interval(*np.exp([centre, centre - reach, centre + reach]).tolist())


def verdict(speedup: Interval, margin: float) -> str:
    """The margin is a ratio, so that swapping the two variants mirrors the verdict."""
    above, below = 1 + margin, 1 / (1 + margin)
    if speedup.low > above:
        return "faster"
    if speedup.high < below:
        return "slower"
    return "same" if below <= speedup.low and speedup.high <= above else "unclear"

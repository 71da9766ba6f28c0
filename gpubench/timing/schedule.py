"""How many launches make a sample, how many samples make a repetition, and when to stop."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import ceil

import numpy as np

from gpubench.timing.statistics import FIRST_LOOK, paired, standard_error

# Events err by up to 1 µs, which is 1% of this, and shuffling averages that away.
SAMPLE_US = 100
# A shorter sample gets a warning.
SHORT_SAMPLE_US = 5
# In a sample of so many times `SAMPLE_US`, one launch more or less changes no figure.
_LONG_SAMPLES = 5
# On a coarse clock, a sample is longer, so that rounding is at most half a percent of it.
_SAMPLE_TICKS = 200
# Launches that the host queues one by one must all fit in the stream while it is held.
MOST_LAUNCHES, MOST_EAGER_LAUNCHES = 100, 20
# If all samples are longer, a repetition has one round: a disturbance is small beside the work.
_SLOW_SAMPLE_US = 5000
# A longer launch is repeated as seldom as possible, since the user waits for each.
LONG_LAUNCH_US = 50_000
# The numbers of repetitions after which the timer may stop.
STAGES = (FIRST_LOOK, 20, 40)
# Among many rows, one that takes so many times the best row's time stops early. A search can be
# stricter, since it times its best rows again.
FAR_BEHIND, BEHIND_IN_SEARCH = 1.25, 1.03
# What a row gets that stops early.
FEWEST_REPETITIONS = 3

# A function with no small output has no set-up either, so a new place moves only what it allocates.
_PLACES_OF_TEMPORARIES = 3

# For each row, the rows that it is compared with: its baseline, and its parent.
References = Mapping[int, Sequence[int]]


def launches_per_sample(
    times_us: Sequence[float], tick_us: float, fits: Callable[[Sequence[int]], bool]
) -> list[int]:
    """How many launches each row puts in a sample, such that their copies of the data fit.

    Rows of similar speed get the same number: a sample's first launch is a little slower than the
    rest, and different numbers would show that as a difference between the kernels. The number
    gives a typical row a whole sample, and the fastest at least half of one.
    """
    typical_us = min(float(np.median(times_us)), 2 * min(times_us))
    sample_us = max(SAMPLE_US, _SAMPLE_TICKS * tick_us)
    shared = min(MOST_LAUNCHES, ceil(sample_us / typical_us))
    while True:
        launches = [min(shared, ceil(_LONG_SAMPLES * sample_us / time_us)) for time_us in times_us]
        if shared == 1 or fits(launches):
            return launches
        shared = shared * 3 // 4


def places(launches: int, repetition: int, only_temporaries_move: bool) -> int:
    """At how many places in memory a row should have run by that repetition.

    Each launch of a sample has addresses of its own, so many launches need few places.
    """
    at_first = int(np.clip(STAGES[-1] // launches, 2, STAGES[0]))
    if only_temporaries_move:
        return min(at_first, _PLACES_OF_TEMPORARIES)
    return at_first + max(0, repetition + 1 - STAGES[0])


def dirty_share(written_bytes: int, l2_bytes: int) -> float:
    """How much of L2 a single launch should find dirty, so that it pays for its writes.

    In a series, each launch flushes what the one before wrote. Alone after a clean eviction, it
    would flush nothing and leave its own writes behind. We assume that it reads as much as it
    writes, and that a small launch has time to spare, in which memory could move an eighth of L2.
    """
    return written_bytes / (2 * written_bytes + l2_bytes / 8) if written_bytes else 0


def rounds_per_repetition(samples_us: Sequence[float]) -> int:
    """How many samples each row has in a repetition. The median of three ignores an outlier."""
    return 1 if min(samples_us) > _SLOW_SAMPLE_US else 3


def clearly_beaten(
    row_ids: Iterable[int], times_us: Mapping[int, float], references: References
) -> set[int]:
    """Those of these rows that are far behind the best, and far from all they are compared with.

    More samples of such a row could change no verdict.
    """
    fastest_us = min(times_us.values())
    beaten = {row_id for row_id in row_ids if times_us[row_id] > FAR_BEHIND * fastest_us}
    for row_id, time_us in times_us.items():
        for other in references[row_id]:
            if other == row_id or other not in times_us:
                continue
            if 1 / FAR_BEHIND <= time_us / times_us[other] <= FAR_BEHIND:
                beaten -= {row_id, other}
    return beaten


def imprecise(logs: Mapping[int, np.ndarray], references: References, margin: float) -> set[int]:
    """The rows that need more repetitions, and those that they are compared with.

    Only the width of an interval counts, never where it lies: to stop once it excludes 1 would
    raise false alarms. A standard error of a fifth of the margin makes an interval half as wide as
    the band in which the verdict is `same`.
    """
    more: set[int] = set()
    for row_id, own_logs in logs.items():
        others = [other for other in references[row_id] if other != row_id and other in logs]
        series = [paired(logs[other], own_logs) for other in others] or [own_logs]
        if max(map(standard_error, series)) > margin / 5:
            more.update([row_id, *others])
    return more

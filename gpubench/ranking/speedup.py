"""How many times faster one saved row is than another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import exp, hypot, log
from statistics import fmean

import numpy as np

from gpubench.model import Row
from gpubench.timing.statistics import Interval, interval, unpaired, verdict, widened_for_methods

# Two processes place their buffers differently, so the same kernel differs between them by more
# than either's samples show. benchmarks/compare_drift.py measures by how much.
DRIFT_MARGIN = 0.03
# An SM clock moves in steps of 15 MHz, and one step says nothing.
_LIKE_CLOCKS = 0.015


@dataclass(frozen=True)
class Speedup(Interval):
    """A ratio of speeds, with its 95% interval."""

    # faster, slower, same or unclear.
    verdict: str

    @staticmethod
    def judged(ratio: Interval, margin: float) -> Speedup:
        return Speedup(ratio.value, ratio.low, ratio.high, verdict(ratio, margin))

    @property
    def differs(self) -> bool:
        return self.verdict in ("faster", "slower")


def has_finding(row: Row, code: str) -> bool:
    return code in row.get("findings", "").split()


def is_narrow(row: Row) -> bool:
    """Whether the row is right on the given inputs, and not on some others."""
    return has_finding(row, "narrow")


def narrow_condition(row: Row) -> str:
    """What must be said wherever a narrow row is called fast. Empty for any other row."""
    if not is_narrow(row):
        return ""
    inputs = row.get("narrow_on")
    return f"wrong on {inputs}" if inputs else "right on the given inputs only"


def is_sustained(row: Row) -> bool:
    return row["load"] == "sustained"


def timer_and_load(row: Row) -> tuple[str, bool]:
    """Only rows that agree on these are compared: a card slows down under sustained load."""
    return row["timer"], is_sustained(row)


def timed_alike(row: Row, other: Row) -> bool:
    """Whether two rows of one job and problem may be compared."""
    same_card_speed = row.get("clock_group") == other.get("clock_group")
    return same_card_speed and timer_and_load(row) == timer_and_load(other)


def sm_clocks_differ(row: Row, other: Row) -> bool:
    """Whether the card changed its speed between two rows of one job and problem."""
    if is_sustained(row) or is_sustained(other):
        # The clock then follows the row's own power, which is part of what is measured.
        return False
    if row.get("clock_group") is not None:
        return row["clock_group"] != other["clock_group"]
    # Runs of earlier releases have no clock groups.
    clocks = row["sm_clock_mhz"], other["sm_clock_mhz"]
    return all(clocks) and abs(log(clocks[0] / clocks[1])) > _LIKE_CLOCKS


def within_job(row: Row, other: Row, baseline: str, margin: float) -> Speedup | None:
    """The speed-up of `row` over another row of its job. None unless both were timed alike.

    The value is always the quotient of the two times. In runs of earlier releases, the saved
    speed-up may come from another batch than `other`'s time, so its interval is widened to suit.
    """
    quotient = _quotient(row, other)
    if not (quotient and timed_alike(row, other)):
        return None
    if paired := _saved(row, other, baseline):
        if paired.low <= quotient.value <= paired.high:
            return replace(paired, value=quotient.value)
        ends = [paired.low, paired.high, quotient.value]
    else:
        quotient = widened_for_methods(quotient, other, row)
        ends = [quotient.low, quotient.high]
        if sm_clocks_differ(row, other):
            # The part of a time that follows the SM clock is anything from none to all.
            correction = other["sm_clock_mhz"] / row["sm_clock_mhz"]
            ends += [end * correction for end in ends]
    return Speedup.judged(Interval(quotient.value, min(ends), max(ends)), margin)


def across_runs(row: Row, other: Row) -> Speedup | None:
    """The speed-up of `row` over a row of another run or job. None unless both were timed alike."""
    quotient = _quotient(row, other)
    if not quotient or row["timing"] != other["timing"]:
        return None
    return Speedup.judged(quotient, DRIFT_MARGIN)


def geometric_mean(ratios: Sequence[Interval], margin: float) -> Speedup:
    """Of ratios whose errors are independent, such as those of several problems."""
    centre = fmean(log(ratio.value) for ratio in ratios)
    below = hypot(*(log(ratio.value / ratio.low) for ratio in ratios)) / len(ratios)
    above = hypot(*(log(ratio.high / ratio.value) for ratio in ratios)) / len(ratios)
    return Speedup.judged(Interval(exp(centre), exp(centre - below), exp(centre + above)), margin)


def pooled(repeats: Sequence[Speedup], margin: float) -> Speedup:
    """One speed-up from several seeds. Its interval also covers how far they disagree."""
    if len(repeats) == 1:
        return repeats[0]
    mean = geometric_mean(repeats, margin)
    between = interval(np.log([repeat.value for repeat in repeats]))
    low, high = min(mean.low, between.low), max(mean.high, between.high)
    return Speedup.judged(Interval(mean.value, low, high), margin)


def _quotient(row: Row, other: Row) -> Interval | None:
    """The ratio of the two rows' own times, if both have one and were timed alike."""
    if row is other or timer_and_load(row) != timer_and_load(other):
        return None
    own = row["time_us"], row["time_low_us"], row["time_high_us"]
    reference = other["time_us"], other["time_low_us"], other["time_high_us"]
    if not (all(own) and all(reference)):
        return None
    return unpaired(Interval(*reference), Interval(*own))


def _saved(row: Row, other: Row, baseline: str) -> Speedup | None:
    """The timer's paired comparison, if `other` is the row's baseline or its parent."""
    partners = {
        "": (baseline, row["baseline_knobs"]),
        "parent_": (row["parent"], row["parent_knobs"]),
    }
    for prefix, partner in partners.items():
        if partner == (other["variant"], other["knobs"]):
            names = "speedup", "speedup_low", "speedup_high", "verdict"
            fields = [row[prefix + name] for name in names]
            if all(fields):
                return Speedup(*fields)
    return None

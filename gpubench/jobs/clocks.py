"""Keeps times from different batches apart, if the card's speed changed between them.

A card that is near its power limit lowers its clock by several percent, by an amount that depends
on which kernels share the batch. No time is ever scaled to make up for that.
"""

from collections.abc import Mapping, Sequence
from math import isclose

from gpubench.findings.finding import Caller
from gpubench.findings.jobs import OtherClocks
from gpubench.jobs.problem import Problem
from gpubench.store.row import ResultRow
from gpubench.timing.statistics import Interval, verdict

# A problem's rows, by position.
Rows = Mapping[int, ResultRow]

# Two times of one row that are within this factor count as taken at the same speed.
LIKE_CLOCKS = 1.02


def same_speed(earlier_us: float, row: ResultRow) -> bool:
    """Whether an earlier time of the row, in bursts, agrees with its interval now."""
    if row.get("load") == "sustained":
        low_us = high_us = row["burst_us"]
    else:
        low_us, high_us = row["time_low_us"], row["time_high_us"]
    return bool(low_us / LIKE_CLOCKS <= earlier_us <= high_us * LIKE_CLOCKS)


def groups(problem: Problem, rows: Rows, race: Rows) -> dict[int, int]:
    """Each timed row's clock group: 0 if the card ran as in the race, else one for its batch."""
    batches: dict[int | None, list[int]] = {}
    for position, row in rows.items():
        if row.is_timed:
            batches.setdefault(row.get("clock_group"), []).append(position)
    found: dict[int, int] = {}
    for number, batch in enumerate(batches.values(), start=1):
        is_alike = not race or _ran_like_the_race(problem, batch, rows, race)
        found |= dict.fromkeys(batch, 0 if is_alike else number)
    return found | dict.fromkeys(race, 0)


def _ran_like_the_race(problem: Problem, batch: Sequence[int], rows: Rows, race: Rows) -> bool:
    """Judged by the rows that were timed in both. Without any, by the SM clock."""
    times_us = {problem.baselines[p]: rows[p].get("baseline_us") for p in batch}
    times_us |= {position: rows[position]["time_us"] for position in batch}
    agreements = [same_speed(us, row) for p, row in race.items() if (us := times_us.get(p))]
    if agreements:
        return all(agreements)
    clocks_mhz = [row.get("sm_clock_mhz") or 0 for row in (rows[batch[0]], race[min(race)])]
    return bool(max(clocks_mhz) <= LIKE_CLOCKS * min(clocks_mhz))


def in_group(row: ResultRow, group: int, caller: Caller) -> ResultRow:
    row = row.with_clock_group(group)
    return row.with_warning(OtherClocks(), caller) if group else row


def leaders_despite_drift(problem: Problem, positions: Sequence[int], rows: Rows) -> set[int]:
    """The fastest of those rows against the baseline in its own batch, and the fastest in cycles.

    Either may have lost on plain time only because its batch ran slowly.
    """
    against_baseline_us, cycles = {}, {}
    for position in positions:
        row, baseline = rows[position], problem.baselines[position]
        if baseline is not None and row.get("baseline_us") and rows[baseline].is_timed:
            slowdown = row["baseline_us"] / rows[baseline]["time_us"]
            against_baseline_us[position] = row["time_us"] / slowdown
        if row.get("sm_clock_mhz"):
            cycles[position] = row["time_us"] * row["sm_clock_mhz"]
    return {min(costs, key=costs.__getitem__) for costs in (against_baseline_us, cycles) if costs}


def with_ratios_of_times(problem: Problem, position: int, rows: Rows, margin: float) -> ResultRow:
    """The row, with each speed-up equal to the ratio of the two rows' times, or else removed.

    A speed-up comes from the repetitions that two rows shared. One of them may have had more, or
    have been timed again. The interval is then widened, if need be, to hold the new ratio.
    """
    row, configuration = rows[position], problem[position]
    for prefix, reference in (("", configuration.baseline), ("parent_", configuration.parent)):
        paired = row.interval(f"{prefix}speedup")
        if paired is None or reference is None:
            continue
        reference_us = _comparable_time_us(row, rows[reference])
        if reference_us is None:
            row = row.without_speedup(prefix)
            continue
        ratio = reference_us / row["time_us"]
        if not isclose(ratio, paired.value):
            speedup = Interval(ratio, min(paired.low, ratio), max(paired.high, ratio))
            # Rows that different timers measured have a ratio, and no verdict.
            word = verdict(speedup, margin) if row.get(f"{prefix}verdict") else ""
            row = row.with_speedup(prefix, speedup, word)
    return row


def _comparable_time_us(row: ResultRow, reference: ResultRow) -> float | None:
    """The reference's time under the same clocks and load as the row's, if it has one."""
    if not reference.is_timed or row.get("clock_group") != reference.get("clock_group"):
        return None
    if row.get("load") == reference.get("load"):
        return float(reference["time_us"])
    return reference.get("burst_us")

"""What sustained load showed: who spends the least energy, and whether the order changed."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from gpubench.model import Row
from gpubench.ranking.speedup import Speedup, is_sustained
from gpubench.report.ratios import qualified_name
from gpubench.report.results import Results, burst_us, grouped
from gpubench.report.words import duration, listing, number, places
from gpubench.timing.statistics import Interval, unpaired, verdict

_SAVED_VERDICTS = {"less": "faster", "more": "slower"}


class Swap(NamedTuple):
    """Two variants whose order under load is not their order in bursts."""

    problem: str
    words: str
    # Whether both of their gaps are wider than the margin.
    is_clear: bool


def load_lines(results: Results) -> list[str]:
    """Lines for the answer, if the headline problem was timed under sustained load."""
    rows = [row for row in results.problems[results.headline] if is_sustained(row)]
    if not rows:
        return []
    fastest = min(rows, key=lambda row: (not row["best"], row["time_us"]))
    times = f"{qualified_name(fastest)} takes {duration(fastest['time_us'])} under load"
    times += f", and {duration(fastest['burst_us'])} in bursts." if fastest["burst_us"] else "."
    return list(filter(None, [f"{_order(results)} {times}".strip(), _least_energy(results, rows)]))


def energy_saving(results: Results, row: Row, other: Row) -> Speedup | None:
    """How many times less energy `row` spends than `other`. Here `faster` means less energy."""
    own = row["energy_mj"], row["energy_low_mj"], row["energy_high_mj"]
    reference = other["energy_mj"], other["energy_low_mj"], other["energy_high_mj"]
    if row is other or not (all(own) and all(reference)):
        return None
    ratio = unpaired(Interval(*reference), Interval(*own))
    found = verdict(ratio, results.margin)
    if (other["variant"], other["knobs"]) == (results.baseline, row["baseline_knobs"]):
        found = _SAVED_VERDICTS.get(row["energy_verdict"], row["energy_verdict"]) or found
    return Speedup(ratio.value, ratio.low, ratio.high, found)


def energy_claim(saving: Speedup | None) -> str:
    """Such as `10.4% less`."""
    if not saving:
        return ""
    if not saving.differs:
        return saving.verdict
    if saving.value <= 0.5:
        return f"{number(1 / saving.value)}× as much"
    return f"{abs(1 / saving.value - 1):.1%} {'less' if saving.value > 1 else 'more'}"


def _least_energy(results: Results, rows: list[Row]) -> str:
    metered = sorted((row for row in rows if row["energy_mj"]), key=lambda row: row["energy_mj"])
    if not metered:
        return ""
    first, *rest = (own[0] for own in grouped(metered, lambda row: row["variant"]).values())
    figures = f"{number(first['energy_mj'])} mJ a launch"
    if first["power_w"]:
        figures += f" at {number(first['power_w'])} W"
    if not first["best"]:
        figures += f", with {first['knobs']}"
    if not rest:
        return f"{qualified_name(first)} spends {figures}."

    def differs_from_first(row: Row) -> bool:
        earlier, later = results.in_declared_order(first, row)
        saving = energy_saving(results, later, earlier)
        return saving is not None and saving.differs

    if level := [row for row in rest if not differs_from_first(row)]:
        names = listing(qualified_name(row) for row in (first, *level))
        return f"{names} use the least energy, with no clear gap between them: {figures}."
    share_saved = 1 - first["energy_mj"] / rest[0]["energy_mj"]
    gap = f"{share_saved:.1%} less than {rest[0]['variant']}"
    return f"{qualified_name(first)} uses the least energy: {figures}, {gap}."


def _order(results: Results) -> str:
    """Says whether load changes the order of the variants."""
    swaps = [swap for problem in results.best for swap in _swaps(results, problem)]
    clear = grouped((swap for swap in swaps if swap.is_clear), lambda swap: swap.words)
    parts = list(clear)
    if len(results.problems) > 1:
        parts = [f"{words} at {places([swap.problem for swap in clear[words]])}" for words in clear]
    if len(parts) > 4:
        parts[3:] = [f"{len(parts) - 3:,} other pairs change places"]
    if parts:
        return f"Load changes the order: {'; '.join(parts)}."
    if swaps:
        return "Load changes the order only between variants that are too close to call."
    compared = any(len(_timed_both_ways(results, problem)) > 1 for problem in results.best)
    return "Load does not change the order." if compared else ""


def _timed_both_ways(results: Results, problem: str) -> list[Row]:
    """The best rows that have a time in bursts and one under load, fastest under load first."""
    rows = (row for row in results.best[problem] if is_sustained(row) and row["burst_us"])
    return sorted(rows, key=lambda row: row["time_us"])


def _swaps(results: Results, problem: str) -> Iterator[Swap]:
    timed = [row for row in results.problems[problem] if burst_us(row)]
    # In bursts, other knobs may be a variant's best.
    best_burst_us = {
        variant: min(map(burst_us, rows))
        for variant, rows in grouped(timed, lambda row: row["variant"]).items()
    }
    for ahead, behind in combinations(_timed_both_ways(results, problem), 2):
        lag_in_bursts = best_burst_us[ahead["variant"]] / best_burst_us[behind["variant"]] - 1
        if lag_in_bursts > 0:
            is_clear = lag_in_bursts > results.margin and results.differ(ahead, behind)
            yield Swap(problem, f"{qualified_name(ahead)} overtakes {behind['variant']}", is_clear)

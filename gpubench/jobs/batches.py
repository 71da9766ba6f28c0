"""Works through one problem, a batch of rows at a time. A small problem is one batch."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

from gpubench.jobs.problem import Problem
from gpubench.model import Row, Status

SMALL_PROBLEM_ROWS = 128
# A larger problem's batches are sized to take about this long, which is what a kill loses.
_BATCH_S = 2
_FEWEST_ROWS, _MOST_ROWS = 8, 256
# With two candidates, the luckier one's interval still holds the truth 95 times in 100.
_MANY_KNOB_VALUES = 3
# A search's finalists: of each variant so many, within this factor of its best time.
_FINALISTS, _FINALIST_REACH = 8, 1.1
_FINALISTS_UNDER_LOAD = 3

_RATIOS = ("speedup", "verdict", "parent_speedup", "parent_verdict")

# Checks and times these rows together, in that phase, and returns their results.
Measure = Callable[[list[int], str], dict[int, Row]]


@dataclass(frozen=True)
class Finals:
    """Why several of a variant's rows may be raced at the end, and not just its best."""

    searched: bool = False
    sustained: bool = False


def batches(
    problem: Problem,
    picks: Iterator[list[int]],
    rows: dict[int, Row],
    measure: Measure,
    finals: Finals,
) -> Iterator[tuple[list[int], bool]]:
    """Fills `rows`, which may hold some already. Yields each batch's news, and whether it is last.

    The last batch comes with the finals, so `rows` is complete when it is yielded.
    """
    picked = next(picks, [])
    while True:
        batch = _with_references(problem, picked, rows)
        # A reference from an earlier batch is here for the ratios alone, unless it now fails.
        news = {
            position: row
            for position, row in (measure(batch, "sweep") if batch else {}).items()
            if position not in rows or row["status"] != Status.OK
        }
        rows |= news
        if not (picked := next(picks, [])):
            _finals(problem, rows, measure, finals)
        yield list(news), not picked
        if not picked:
            return


def running_order(problem: Problem) -> list[int]:
    """Rows with one baseline stay together, so that few must be timed twice."""
    return sorted(range(len(problem)), key=lambda position: problem.baselines[position] or 0)


def in_turn(positions: Sequence[int], rows: Mapping[int, Row]) -> Iterator[list[int]]:
    """Picks all of them that have no row yet."""
    left = (position for position in positions if position not in rows)
    count = len(positions) if len(positions) <= SMALL_PROBLEM_ROWS else _FEWEST_ROWS
    while picked := list(islice(left, count)):
        began = time.monotonic()
        yield picked
        fitting = int(count * _BATCH_S / (time.monotonic() - began + 1e-3))
        count = max(_FEWEST_ROWS, min(fitting, 4 * count, _MOST_ROWS))


def _with_references(problem: Problem, picked: list[int], rows: Mapping[int, Row]) -> list[int]:
    batch: set[int] = set()
    needed = list(picked)
    while needed:
        batch.add(row := needed.pop())
        if row not in rows:
            needed += set(_references(problem, [row], rows)) - batch
    return sorted(batch)


def _references(problem: Problem, of: Iterable[int], rows: Mapping[int, Row]) -> Iterator[int]:
    """What those rows are compared with, unless it is known to have no time."""
    for position in of:
        for other in problem[position].references:
            if other not in rows or rows[other]["status"] == Status.OK:
                yield other


def _finals(problem: Problem, rows: dict[int, Row], measure: Measure, finals: Finals) -> None:
    """Marks each variant's best row. The fastest of many was partly lucky, so it is timed anew."""
    several = finals.searched or finals.sustained
    most = _FINALISTS_UNDER_LOAD if finals.sustained else _FINALISTS
    while True:
        timed = [position for position in sorted(rows) if rows[position]["status"] == Status.OK]
        rankings = _rankings(timed, rows)
        if several:
            finalists = [at for it in rankings for at in _near_the_lead(it[:most], rows)]
        else:
            finalists = [
                ranking[0]
                for ranking in rankings
                if len(ranking) >= _MANY_KNOB_VALUES or rows[ranking[0]]["variant"] in problem.tuned
            ]
        race = sorted({*finalists, *_references(problem, finalists, rows)})
        again = measure(race, "confirm") if race else {}
        failed = {position: row for position, row in again.items() if row["status"] != Status.OK}
        if not failed:
            break
        rows |= failed
    for position, new in again.items():
        old = rows[position]
        if new.get("load") == "sustained":
            # Its ratios in bursts do not belong beside this time.
            old = {name: it for name, it in old.items() if not name.startswith(_RATIOS)}
        warnings = dict.fromkeys([*old["warning"].splitlines(), *new["warning"].splitlines()])
        totals = {"rounds": old["rounds"] + new["rounds"], "warning": "\n".join(warnings)}
        rows[position] = old | new | totals
    best = {it[0] for it in (_rankings(sorted(finalists), rows) if several else rankings)}
    for position in timed:
        rows[position] = _without_ratios_to_failures(problem, position, rows)
        rows[position] |= {"best": position in best, "finalist": position in finalists}


def _rankings(timed: list[int], rows: Mapping[int, Row]) -> list[list[int]]:
    """Each variant's rows, fastest first."""
    groups = groupby(timed, lambda at: rows[at]["variant"])
    return [sorted(group, key=lambda at: rows[at]["time_us"]) for _, group in groups]


def _near_the_lead(ranking: list[int], rows: Mapping[int, Row]) -> list[int]:
    reach_us = _FINALIST_REACH * rows[ranking[0]]["time_us"]
    return [at for at in ranking if rows[at]["time_us"] <= reach_us]


def _without_ratios_to_failures(problem: Problem, position: int, rows: Mapping[int, Row]) -> Row:
    configuration, stale = problem[position], []
    for prefix, other in (("", configuration.baseline), ("parent_", configuration.parent)):
        if other is not None and rows[other]["status"] != Status.OK:
            stale += [f"{prefix}speedup", f"{prefix}verdict"]
    return {name: it for name, it in rows[position].items() if not name.startswith(tuple(stale))}

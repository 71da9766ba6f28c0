"""What a search found: its winners and their ties, its reach, and the knobs that mattered."""

from collections.abc import Iterator

from gpubench.model import Row, label
from gpubench.ranking.speedup import is_narrow, is_sustained, narrow_condition, timed_alike
from gpubench.report.results import Results, burst_us, differing_params
from gpubench.report.words import count, duration, listing, number, percent

_MOST_VARIANTS = 3


def search_lines(results: Results) -> list[str]:
    """A line for each of the fastest variants that were searched, at the headline problem."""
    problem = results.headline
    spaces = results.manifest.get("search", {}).get(problem, {})
    best = {row["variant"]: row for row in results.best.get(problem, [])}
    searched = [name for name, space in spaces.items() if space["configurations"] > 1]
    searched.sort(key=lambda name: best[name]["time_us"] if name in best else float("inf"))
    where = f" at {results.problem_names[problem]}" if len(results.problems) > 1 else ""
    lines = []
    for name in searched[:_MOST_VARIANTS]:
        rows = [row for row in results.problems[problem] if row["variant"] == name]
        total = spaces[name]["configurations"]
        sentences = [
            f"The search tried {len(rows):,} of {name}'s {count(total, 'configuration')}{where} "
            f"({percent(len(rows) / total)})."
        ]
        if winner := best.get(name):
            others = [row for row in rows if row["time_us"] and row is not winner]
            load = " under sustained load" if is_sustained(winner) else ""
            time = duration(winner["time_us"])
            condition = f", but is {narrow_condition(winner)}" if is_narrow(winner) else ""
            sentences += [
                f"The best takes {time}{load}, with {winner['knobs']}{condition}.",
                *_ties(results, winner, others),
                *_knobs(results, _in_bursts(winner), [_in_bursts(row) for row in others]),
            ]
        lines.append(" ".join(sentences))
    return lines


def _in_bursts(row: Row) -> Row:
    """The row with its time in bursts, since most rows of a search have no other."""
    if not is_sustained(row):
        return row
    times = dict.fromkeys(("time_us", "time_low_us", "time_high_us"), burst_us(row))
    return {**row, **times, "load": "burst"}


def _is_behind(results: Results, row: Row, winner: Row) -> bool:
    ratio = results.versus(row, winner)
    return ratio is not None and ratio.verdict == "slower"


def _ties(results: Results, winner: Row, others: list[Row]) -> Iterator[str]:
    alike = (row for row in others if row["finalist"] and timed_alike(row, winner))
    finalists = sorted(alike, key=lambda row: row["time_us"])
    if ties := [row for row in finalists if not _is_behind(results, row, winner)]:
        changes = listing(f"({label(differing_params(row, winner))})" for row in ties)
        yield f"It ties with {count(len(ties), 'other finalist')}, changed to {changes}."
    elif finalists:
        yield "No other finalist ties with it."
    elif others and not any(row["finalist"] for row in others):
        yield "No other came within 10%."


def _knobs(results: Results, winner: Row, others: list[Row]) -> Iterator[str]:
    """A knob matters as much as the best row with another value of it is behind."""
    rivals: dict[str, Row] = {}
    for row in sorted(others, key=lambda row: row["time_us"], reverse=True):
        rivals |= dict.fromkeys(differing_params(row, winner), row)
    costs = {
        knob: row["time_us"] / winner["time_us"]
        for knob, row in rivals.items()
        if _is_behind(results, row, winner)
    }
    if costs:
        dearest = sorted(costs, key=costs.__getitem__, reverse=True)
        figures = listing((f"{number(costs[knob])}× for {knob}" for knob in dearest), most=8)
        yield f"With another value of a knob, the best tried is slower: {figures}."
    compared = (knob for knob, row in rivals.items() if timed_alike(row, winner))
    if free := [knob for knob in compared if knob not in costs]:
        yield f"Other values of {listing(free, most=8)} were not clearly slower."

"""The answer for several runs of one experiment, such as on two cards: which is faster."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gpubench.model import Row
from gpubench.ranking.speedup import DRIFT_MARGIN, Speedup, across_runs, geometric_mean, is_narrow
from gpubench.report.ratios import Ratio, qualified_name
from gpubench.report.results import Results, grouped
from gpubench.report.words import count, listing

_MOST_RIVALS = 4


@dataclass(frozen=True)
class _RowsOfTwoRuns:
    """One variant's best rows at one problem, in two runs."""

    row: Row
    other: Row
    speedup: Speedup


def fastest_run(runs: Mapping[str, Results]) -> list[str]:
    """Lines on the fastest run against each of the others. Empty if none can be compared."""
    first = next(iter(runs.values()))
    speeds = {}
    for name, results in runs.items():
        if pairs := _pairs(results, first):
            speeds[name] = _best_against_best(pairs).value
    if not speeds:
        return []
    speeds[next(iter(runs))] = 1
    fastest, *rivals = sorted(speeds, key=lambda name: -speeds[name])
    lines = []
    for rival in rivals[:_MOST_RIVALS]:
        if pairs := _pairs(runs[fastest], runs[rival]):
            lines.append(f"{_verdict(fastest, rival, pairs)} {_by_variant(pairs)}".strip())
    return lines


def _pairs(results: Results, others: Results) -> list[_RowsOfTwoRuns]:
    """Those that were timed alike in the two runs."""
    pairs = []
    for problem, rows in results.best.items():
        for row in rows:
            other = others.best_of(problem, row["variant"])
            if other and (speedup := across_runs(row, other)):
                pairs.append(_RowsOfTwoRuns(row, other, speedup))
    return pairs


def _fastest(rows: Iterable[Row]) -> Row:
    return min(rows, key=lambda row: row["time_us"])


def _by_problem(pairs: list[_RowsOfTwoRuns]) -> list[list[_RowsOfTwoRuns]]:
    return list(grouped(pairs, lambda pair: pair.row["problem"]).values())


def _best_against_best(pairs: list[_RowsOfTwoRuns]) -> Ratio:
    """The geometric mean over problems, with each run at its own fastest variant."""
    speedups = []
    for rivals in _by_problem(pairs):
        best = _fastest(pair.row for pair in rivals)
        same_timer = (pair.other for pair in rivals if across_runs(best, pair.other))
        speedups.append(across_runs(best, _fastest(same_timer)))
    return Ratio.of(geometric_mean(list(filter(None, speedups)), DRIFT_MARGIN))


def _verdict(name: str, rival: str, pairs: list[_RowsOfTwoRuns]) -> str:
    ratio, problems = _best_against_best(pairs), _by_problem(pairs)
    if ratio.differs:
        text = f"{name} is {ratio.claim} than {rival} ({ratio.span})"
    elif ratio.verdict == "same":
        text = f"{name} and {rival} are the same within {DRIFT_MARGIN:.0%} ({ratio.span})"
    else:
        text = f"{name} is not clearly faster than {rival} ({ratio.span})"
    if len(problems) > 1:
        text += f" in the geometric mean of {count(len(problems), 'problem')}"
    if len(pairs) > len(problems):
        text += ", each with its fastest variant"
    winners = (_fastest(pair.row for pair in rivals) for rivals in problems)
    if narrow := listing(qualified_name(row) for row in winners if is_narrow(row)):
        text += f", counting {narrow}"
    return f"{text}."


def _by_variant(pairs: list[_RowsOfTwoRuns]) -> str:
    """The variants that gain the least and the most, if there are several."""
    means = {}
    for own in grouped(pairs, lambda pair: pair.row["variant"]).values():
        name = qualified_name(max((pair.row for pair in own), key=is_narrow))
        means[name] = Ratio.of(geometric_mean([pair.speedup for pair in own], DRIFT_MARGIN))
    if len(means) < 2:
        return ""
    least, *_, most = sorted(means, key=lambda name: means[name].value)
    return (
        f"Variant by variant, its speed is from {means[least].times} for {least} "
        f"to {means[most].times} for {most}."
    )

"""The standard answer: who is fastest, said no more firmly than the intervals allow."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from gpubench.model import FAILURES, Row, Status
from gpubench.ranking.speedup import is_sustained, timer_and_load
from gpubench.report.explain.load import load_lines
from gpubench.report.explain.overall import overall_answers, who_leads
from gpubench.report.notices import failures
from gpubench.report.rates import RateUnit
from gpubench.report.ratios import qualified_name
from gpubench.report.results import Results, grouped
from gpubench.report.words import count, duration, listing, percent, places

# Reading alone is a little faster than copying, so a share just over 1 needs no explanation.
_ABOVE_COPY = 1.1


@dataclass(frozen=True)
class Contest:
    """The variants' best rows at one problem."""

    # Those that were timed alike, fastest first.
    ranked: list[Row]
    # The fastest, and those that it does not clearly beat.
    leaders: list[Row]
    # Those that have another timer or load.
    unranked: list[Row]

    @property
    def winner(self) -> str | None:
        """The name of the variant that clearly beats all others, if there is one."""
        return (
            qualified_name(self.leaders[0]) if len(self.leaders) == 1 < len(self.ranked) else None
        )


def standard_answer(results: Results) -> str:
    """The answer as text. Its first line stands alone, and each further line adds one fact."""
    if not results.best:
        return _untimed(results)
    contests = {problem: _contest(results, rows) for problem, rows in results.best.items()}
    headline = contests[results.headline]
    where = f" at {results.problem_names[results.headline]}" if len(results.problems) > 1 else ""
    lead = _lead(results, headline, where)
    tolerances = _own_tolerances(contests.values())
    by_name = {results.problem_names[problem]: contests[problem] for problem in contests}
    winners = _winners(by_name, headline, len(results.problems))
    cautions = [
        _failures_of_leaders(results, contests.values()),
        _missing_baseline(results, where),
        _not_timed_alike(headline),
    ]
    if len(results.best) > 1 and (overall := overall_answers(results.rankings)):
        lines = [_joined(*overall, tolerances, winners), _joined(lead, *cautions)]
    else:
        lines = [_joined(lead, tolerances, winners, *cautions)]
    return "\n".join(filter(None, [*lines, *load_lines(results), _bounds(headline, where)]))


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _contest(results: Results, rows: list[Row]) -> Contest:
    def preference(group: list[Row]) -> tuple[bool, bool, int]:
        # A baseline alone on its timer has no rival, so then the largest group is ranked.
        has_baseline = len(group) > 1 and any(row["variant"] == results.baseline for row in group)
        return is_sustained(group[0]), has_baseline, len(group)

    alike = max(grouped(rows, timer_and_load).values(), key=preference)
    first, *rest = ranked = sorted(alike, key=lambda row: row["time_us"])
    level = [row for row in rest if not results.differ(first, row)]
    unranked = [row for row in rows if timer_and_load(row) != timer_and_load(first)]
    return Contest(ranked, [first, *level], unranked)


def _lead(results: Results, contest: Contest, where: str) -> str:
    first, *level = contest.leaders
    figures = _figures(results, contest)
    if not level:
        figures += _knobs(results, first)
    if len(contest.ranked) == 1:
        place = f",{where}" if where else ""
        return f"{qualified_name(first)} takes {figures}{place}."
    names = [qualified_name(row) for row in contest.leaders]
    all_same = all(results.verdict(first, row) == "same" for row in level)
    return f"{who_leads(names, len(contest.ranked), all_same, results.margin, where)}: {figures}."


def _figures(results: Results, contest: Contest) -> str:
    """The fastest row's speed-up if it beats the baseline, or else its time. Then its rate."""
    first = contest.ranked[0]
    text = duration(first["time_us"])
    baseline = results.best_of(first["problem"], results.baseline)
    ratio = results.versus(first, baseline) if baseline else None
    if ratio and ratio.verdict == "faster":
        text = f"{ratio.times} {results.baseline} ({ratio.interval})"
    return text + _rate(first)


def _rate(row: Row) -> str:
    """The row's throughput, and its share of the ceiling that limits it."""
    parts = [RateUnit.of([row]).text(row["gops_per_s"])] if row["gops_per_s"] else []
    if row["peak_share"] and not (row["bound"] == "memory" and row["copy_share"]):
        parts.append(f"{percent(row['peak_share'])} of this card's {row['arithmetic']} peak")
    elif row["copy_share"]:
        parts.append(f"{percent(row['copy_share'])} of this card's copy bandwidth")
    return f", at {' and '.join(parts)}" if parts else ""


def above_copy_note(rows: Iterable[Row]) -> str:
    """Says how a row can beat a copy, if one of these clearly does."""
    if not any((row["copy_share"] or 0) > _ABOVE_COPY for row in rows):
        return ""
    return (
        "Over 100% of copy bandwidth means that fewer bytes reached DRAM than the case declares: "
        "the variant reads a smaller form of the data, or finds part of it in the L2 cache."
    )


def _bounds(contest: Contest, where: str) -> str:
    limits = grouped((row for row in contest.ranked if row["bound"]), lambda row: row["bound"])
    parts = [
        f"{limit} for {listing(row['variant'] for row in rows)}" for limit, rows in limits.items()
    ]
    return f"The nearest limit{where} is {'; '.join(parts)}." if parts else ""


def _knobs(results: Results, best: Row) -> str:
    """Names the best row's knobs, if others were tried."""
    tried = sum(row["variant"] == best["variant"] for row in results.problems[best["problem"]])
    return f", with {best['knobs']}" if tried > 1 else ""


def _own_tolerances(contests: Iterable[Contest]) -> str:
    leaders = (row for contest in contests for row in contest.leaders)
    own = [f"{row['variant']} ({row['tolerance']})" for row in leaders if row["tolerance"]]
    return f"Checked with a tolerance of its own: {listing(own)}." if own else ""


def _failures_of_leaders(results: Results, contests: Iterable[Contest]) -> str:
    """Names a failure of a leading variant, such as a wrong answer at another size."""
    leaders = {row["variant"] for contest in contests for row in contest.leaders}
    found = failures(row for row in results.rows if row["variant"] in leaders)
    return f"But see the failure of {found[0].who} ({found[0].kind})." if found else ""


def _winners(contests: dict[str, Contest], headline: Contest, total: int) -> str:
    """Says who wins at which of the run's `total` problems."""
    contested = {name: contest for name, contest in contests.items() if len(contest.ranked) > 1}
    if all(contest is headline for contest in contested.values()):
        return ""
    wins = grouped(contested, lambda problem: contested[problem].winner)
    ties = wins.pop(None, [])
    if not wins:
        return "No variant wins alone at any problem."
    if len(wins) == 1 and not ties:
        everywhere = "both problems" if total == 2 else f"all {total:,} problems"
        if len(contested) < total:
            everywhere = f"the {count(len(contested), 'problem')} where variants could be compared"
        return f"{next(iter(wins))} wins at {everywhere}."
    parts = [
        f"{name} wins at {places(problems)}"
        for name, problems in sorted(wins.items(), key=lambda item: -len(item[1]))
    ]
    if len(parts) > 4:
        parts[3:] = [f"{len(parts) - 3} others win somewhere"]
    if ties:
        parts.append(f"no variant wins alone at {places(ties)}")
    return f"It depends on the problem: {'; '.join(parts)}."


def _missing_baseline(results: Results, where: str) -> str:
    rows = [row for row in results.problems[results.headline] if row["variant"] == results.baseline]
    if any(row["status"] == Status.OK for row in rows):
        return ""
    why = listing(row["status"] for row in rows) or "not run"
    return f"The baseline, {results.baseline}, has no time{where} ({why})."


def _not_timed_alike(contest: Contest) -> str:
    timer = contest.ranked[0]["timer"]
    groups = grouped(
        contest.unranked,
        lambda row: "only in bursts" if row["timer"] == timer else "by another clock",
    )
    sentences = []
    for how, rows in groups.items():
        times = listing(f"{qualified_name(row)} {duration(row['time_us'])}" for row in rows)
        sentences.append(f"Timed {how}, and so not ranked: {times}.")
    return " ".join(sentences)


def _untimed(results: Results) -> str:
    statuses = Counter(
        "failed" if row["status"] in FAILURES else row["status"] for row in results.rows
    )
    wording = {
        Status.CHECKED: "right on the CPU",
        Status.COMPILED: "compiled but not run",
        Status.SKIPPED: "skipped",
        "failed": "failed",
    }
    tally = [
        f"{count(statuses[key], 'row')} {text}" for key, text in wording.items() if statuses[key]
    ]
    if not tally:
        return "Nothing was timed: the run has no rows."
    advice = ""
    if failed := listing(row["variant"] for row in results.rows if row["status"] in FAILURES):
        advice = f" Mend {failed} first."
    elif results.on_host:
        advice = " Run it on a GPU to learn which variant is fastest."
    return f"Nothing was timed: {listing(tally)}.{advice}"

"""The answer over several problems: the geometric mean, its interval and the worst problem."""

from collections.abc import Sequence

from gpubench.ranking.standings import Ranking, Standing, varied_conditions
from gpubench.report.problem_names import problem_names
from gpubench.report.ratios import Ratio, with_condition
from gpubench.report.words import count, listing, places

_MOST_UNRANKED = 3


def who_leads(names: Sequence[str], ranked: int, all_same: bool, margin: float, where: str) -> str:
    """A clause on the fastest of so many `ranked` variants, and those that it does not beat."""
    leaders, within = listing(names), f"within {100 * margin:g}%"
    if len(names) == 1:
        return f"{leaders} is fastest{where}"
    if len(names) < ranked:
        order = f"the same {within}" if all_same else "in an unclear order"
        return f"{leaders} are fastest{where}, {order}"
    if all_same:
        return f"{leaders} take the same time{where}, {within}"
    return f"It is unclear which of {leaders} is fastest{where}"


def overall_answers(rankings: Sequence[Ranking]) -> list[str]:
    """The answer of each ranking that has one, after the conditions that set it apart."""
    varied = [name for name in varied_conditions(rankings) if name != "baseline"]
    answers = []
    for ranking in rankings:
        if answer := _answer(ranking):
            own = ", ".join(f"{name}={getattr(ranking.conditions, name)}" for name in varied)
            answers.append(f"[{own}] {answer}" if own else answer)
    return answers


def _answer(ranking: Ranking) -> str:
    """Empty if no variant could be set against the baseline anywhere."""
    baseline, *rivals = ranking.standings
    if not any(rival.speedups for rival in rivals):
        return ""
    sentences = []
    if ranked_rivals := [rival for rival in rivals if rival.is_ranked]:
        sentences.append(_lead(ranking, baseline, ranked_rivals))
    unranked = [rival for rival in rivals if rival.speedups and not rival.is_ranked]
    unranked.sort(key=lambda rival: -_mean(rival))
    if not ranked_rivals:
        sentences.append(_partial(ranking, unranked.pop(0)))
    if baseline.failed:
        unranked.insert(0, baseline)
    if unranked:
        reasons = [f"{rival.variant} {_why_unranked(ranking, rival)}" for rival in unranked]
        if len(reasons) > _MOST_UNRANKED:
            reasons[_MOST_UNRANKED - 1 :] = [f"{len(reasons) - _MOST_UNRANKED + 1:,} others"]
        sentences.append(f"Not ranked: {'; '.join(reasons)}.")
    return " ".join(sentences)


def _mean(standing: Standing) -> float:
    return standing.mean.value if standing.mean else 0


def _name(standing: Standing) -> str:
    return with_condition(standing.variant, standing.condition)


def _lead(ranking: Ranking, baseline: Standing, rivals: list[Standing]) -> str:
    ranked = [baseline, *rivals] if baseline.is_ranked else rivals
    first, *rest = sorted(ranked, key=lambda standing: -_mean(standing))
    verdicts = {other.variant: _verdict(ranking, first, other) for other in rest}
    level = [other for other in rest if verdicts[other.variant] in ("same", "unclear")]
    challenger = max(rivals, key=_mean)
    against_baseline = f"{_name(challenger)} has {_figures(ranking, challenger, 'the speed of ')}."
    if not rest:
        return against_baseline
    all_same = all(verdicts[other.variant] == "same" for other in level)
    names = [_name(standing) for standing in (first, *level)]
    has_unranked = any(rival.speedups and not rival.is_ranked for rival in ranking.standings)
    where = " overall" if len(ranking.problems) > 1 else ""
    if has_unranked:
        where += ", of those ranked"
    leaders = who_leads(names, len(ranked), all_same, ranking.margin, where)
    if first is challenger and not level:
        return f"{leaders}: {_figures(ranking, challenger)}."
    return f"{leaders}: {against_baseline}"


def _verdict(ranking: Ranking, first: Standing, second: Standing) -> str:
    """On the variant that is declared later, whose rows may hold a paired speed-up."""
    earlier, later = sorted([first.variant, second.variant], key=list(ranking.best).index)
    speedup = ranking.mean_speedup(later, earlier)
    return speedup.verdict if speedup else "unclear"


def _figures(ranking: Ranking, standing: Standing, link: str = "") -> str:
    """The geometric mean with its interval, and then the worst problem."""
    assert standing.mean
    mean = Ratio.of(standing.mean)
    at_worst = Ratio.of(standing.speedups[standing.worst_problem])
    (worst,) = named_problems(ranking, [standing.worst_problem])
    text = f"{mean.times} {link}{ranking.conditions.baseline} ({mean.interval})"
    if len(standing.speedups) > 1:
        text += f" in the geometric mean of {count(len(standing.speedups), 'problem')}"
        return f"{text}, and {at_worst.times} at its worst, {worst}"
    return text if standing.is_ranked else f"{text} at {worst}"


def _partial(ranking: Ranking, rival: Standing) -> str:
    """For a run in which no rival has a time everywhere. The gap comes before the figure."""
    figures = _figures(ranking, rival, "the speed of ")
    return f"{_name(rival)} {_why_unranked(ranking, rival)}, so it is not ranked: it has {figures}."


def _why_unranked(ranking: Ranking, standing: Standing) -> str:
    if standing.failed:
        return f"failed at {places(named_problems(ranking, standing.failed))}"
    return f"has no time to compare at {places(named_problems(ranking, standing.missing))}"


def named_problems(ranking: Ranking, problems: Sequence[str]) -> list[str]:
    """The names of some of the ranking's problems."""
    by_problem = ranking.best[ranking.conditions.baseline].values()
    names = problem_names(best.row for by_seed in by_problem for best in by_seed.values())
    return [names.get(problem, problem) for problem in problems]

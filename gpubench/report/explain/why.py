"""Each variant beside its parent: what the change did to the time, and what explains it."""

from dataclasses import dataclass
from typing import NamedTuple

from gpubench.model import Row, Status, label
from gpubench.report.explain.reasons import Reason, reasons
from gpubench.report.ratios import Ratio
from gpubench.report.results import Results, differing_params, grouped
from gpubench.report.words import places
from gpubench.store.snapshot import old_variants

# Another problem is explained in place of the answer's only if the time changes by this much there.
_WORTH_EXPLAINING = 1.05
_MOST_PROBLEMS_TRIED = 3


class _ParentAndChild(NamedTuple):
    """A variant's row and its parent's, at one problem."""

    parent: Row
    child: Row
    ratio: Ratio | None


def _effect(ratio: Ratio | None) -> float:
    return ratio.as_worded.value if ratio and ratio.differs else 1


@dataclass(frozen=True)
class Step:
    """A variant and its parent, each at its best knobs, at the problem that is explained."""

    parent: Row
    child: Row
    ratio: Ratio | None
    # The largest first. Empty only if there is no time and nothing to say.
    reasons: list[Reason]
    # The name of that problem.
    problem: str
    # The ratio at the answer's problem, and its name, if the two ran there and it is another one.
    at_headline: tuple[Ratio, str] | None
    # The ratio with the parent at the child's knobs, in words, if those are not its best.
    same_knobs: str
    # The ratios at the other problems, in words: those with another verdict, and the rest.
    disagreeing: str
    agreeing: str

    @property
    def name(self) -> str:
        return f"{self.parent['variant']} → {self.child['variant']}"

    @property
    def effect(self) -> float:
        """How many times the time changed, in either direction: 1 without a clear change."""
        return _effect(self.ratio)


def steps(results: Results) -> list[Step]:
    """One for each variant that ran beside its parent."""
    found = []
    by_variant = grouped(results.rows, lambda row: row["variant"])
    # With `against=`, a variant as the revision has it is only ever a parent.
    old = old_variants(results.manifest)
    for variant in (name for name in results.variants if name not in old):
        pairs = [
            _ParentAndChild(parent, row, results.versus(row, parent))
            for row in by_variant.get(variant, [])
            if (parent := _parent(results, row)) and parent["variant"] != variant
        ]
        if pairs:
            found.append(_step(results, pairs))
    return found


def _parent(results: Results, row: Row) -> Row | None:
    """The parent's best row, for a best row. With nothing timed, its row at the same knobs."""
    if results.timed:
        best = row["best"] and row["status"] == Status.OK
        return results.best_of(row["problem"], row["parent"] or results.baseline) if best else None
    if row["parent"]:
        parent = results.find(row["problem"], row["parent"], row["parent_knobs"])
    else:
        parent = results.find(row["problem"], results.baseline, row["baseline_knobs"])
    sound = {Status.CHECKED, Status.COMPILED}
    return parent if parent and {parent["status"], row["status"]} <= sound else None


def _step(results: Results, pairs: list[_ParentAndChild]) -> Step:
    def preference(pair: _ParentAndChild) -> tuple[bool, float]:
        return pair.child["problem"] == results.headline, pair.child["time_us"] or 0

    preferred = max(reversed(pairs), key=preference)
    chosen, found = _explained(results, preferred, pairs)
    at_headline = None
    if (
        chosen is not preferred
        and preferred.ratio
        and preferred.child["problem"] == results.headline
    ):
        at_headline = preferred.ratio, results.problem_names[results.headline]
    return Step(
        *chosen,
        found,
        results.problem_names[chosen.child["problem"]],
        at_headline,
        _same_knobs(results, chosen.parent, chosen.child),
        *_other_problems(results, chosen, pairs),
    )


def _explained(
    results: Results, preferred: _ParentAndChild, pairs: list[_ParentAndChild]
) -> tuple[_ParentAndChild, list[Reason]]:
    """The preferred pair with its reasons, unless another one has more to teach.

    That is one that differs where the preferred does not, or that has evidence where it has none.
    """
    found = reasons(results, *preferred)
    differs = _effect(preferred.ratio) > 1
    if differs and found[0].cause:
        return preferred, found
    others = [p for p in pairs if p is not preferred and _effect(p.ratio) >= _WORTH_EXPLAINING]
    if differs:
        others = [pair for pair in others if _verdict(pair) == _verdict(preferred)]
    others.sort(key=lambda pair: -_effect(pair.ratio))
    for pair in others[:_MOST_PROBLEMS_TRIED]:
        if (other_reasons := reasons(results, *pair))[0].cause:
            return pair, other_reasons
    if others and not differs:
        return others[0], reasons(results, *others[0])
    return preferred, found


def _verdict(pair: _ParentAndChild) -> str:
    return pair.ratio.verdict if pair.ratio else ""


def _other_problems(
    results: Results, chosen: _ParentAndChild, pairs: list[_ParentAndChild]
) -> tuple[str, str]:
    """Their ratios in words: those whose verdict contradicts the chosen pair's, and the rest."""
    by_verdict: dict[str, dict[str, Ratio]] = {}
    for pair in pairs:
        if pair is not chosen and pair.ratio:
            name = _distinguishing_name(results, pair.child, chosen.child)
            by_verdict.setdefault(pair.ratio.verdict, {})[name] = pair.ratio
    # "Unclear" contradicts nothing, and "same" contradicts only a clear gap.
    contradicting = (
        {"faster", "slower", "same"} if _effect(chosen.ratio) > 1 else {"faster", "slower"}
    )
    contradicting.discard(_verdict(chosen))
    words = {verdict: _at_problems(ratios) for verdict, ratios in by_verdict.items()}
    disagreeing = [words.pop(verdict) for verdict in sorted(contradicting & words.keys())]
    return "; ".join(disagreeing), "; ".join(words.values())


def _distinguishing_name(results: Results, row: Row, other: Row) -> str:
    """The name of the row's problem, or else the parameters in which it is not the other's."""
    differing = differing_params(row, other)
    own = label({name: differing[name] for name in differing if name in results.problem_params})
    return own if own and not row["problem_name"] else results.problem_names[row["problem"]]


def _same_knobs(results: Results, parent: Row, child: Row) -> str:
    knobs = child["parent_knobs" if child["parent"] else "baseline_knobs"]
    twin = results.at_same_knobs(child, parent, knobs)
    ratio = twin and results.versus(child, twin)
    return f"{ratio.claim}, with {parent['variant']} at {twin['knobs']}" if twin and ratio else ""


def _at_problems(ratios: dict[str, Ratio]) -> str:
    """The range of these ratios, which share one verdict, and their problems."""
    in_order = sorted(ratios.values(), key=lambda ratio: ratio.as_worded.value)
    least, most = in_order[0], in_order[-1]
    condition = next((ratio.condition for ratio in in_order if ratio.condition), "")
    claim = most.bare_claim
    if most.differs and least.as_worded.times != most.as_worded.times:
        claim = f"{least.as_worded.times} to {claim}"
    return f"{claim} at {places(list(ratios))}{condition}"

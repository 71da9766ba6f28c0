"""Each variant beside its parent: what the change did to the time, and what explains it."""

from dataclasses import dataclass

from gpubench.model import Row, Status, label
from gpubench.ranking.speedup import is_sustained
from gpubench.report.explain.causes import WAITS, causes
from gpubench.report.explain.gap import COMPILED, Gap, Share, profiled
from gpubench.report.explain.lines import Place, blamed, worded
from gpubench.report.ratios import Ratio
from gpubench.report.results import Results, differing_params, grouped
from gpubench.report.words import percent, places
from gpubench.store.lines import Line
from gpubench.store.run import source_lines

# How a cause reads when the change lessened it, and when the change worsened it.
_WORDINGS = {
    "no tensor cores": ("tensor cores", "no tensor cores"),
    "warp-level products": ("warpgroup products", "warp-level products"),
    "launch-bound": ("less launch-bound", "more launch-bound"),
    "uncoalesced loads": ("fewer uncoalesced loads", "more uncoalesced loads"),
    "uncoalesced stores": ("fewer uncoalesced stores", "more uncoalesced stores"),
    "bank conflicts": ("fewer bank conflicts", "more bank conflicts"),
    "register spills": ("fewer register spills", "more register spills"),
    "local memory": ("less local memory", "more local memory"),
    "low occupancy": ("higher occupancy", "lower occupancy"),
    "few loads in flight": ("more loads in flight", "fewer loads in flight"),
    "atomic contention": ("less atomic contention", "more atomic contention"),
    "divergence": ("less divergence", "more divergence"),
    "narrow loads": ("wider loads", "narrower loads"),
    "more memory traffic": ("less memory traffic", "more memory traffic"),
    "more instructions": ("fewer instructions", "more instructions"),
    "more L2 traffic": ("less L2 traffic", "more L2 traffic"),
    "more on-chip accesses": ("fewer on-chip accesses", "more on-chip accesses"),
    "copies or waits": ("less copying or waiting", "more copying or waiting"),
    "idle SMs": ("fewer idle SMs", "more idle SMs"),
    **{cause: (f"shorter {cause}", f"longer {cause}") for cause in WAITS.values()},
}
_LAUNCH = ("blocks", "block_threads", "shared_bytes")


@dataclass(frozen=True)
class Reason:
    # Empty where there is no cause to name.
    cause: str
    figures: str
    source: str = ""
    improved: bool = False
    # How much of the gap it accounts for, in words.
    share: str = ""
    # Where it arises, in the slower row's source.
    lines: tuple[Place, ...] = ()

    @property
    def where(self) -> str:
        return f" at {worded(self.lines)}" if self.lines else ""

    @property
    def change(self) -> str:
        """The cause, as the step from parent to child changed it."""
        better, worse = _WORDINGS.get(self.cause, (self.cause, self.cause))
        return better if self.improved else worse

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.change + self.where, self.figures]))


@dataclass(frozen=True)
class Step:
    """Each of the two at its own best knobs."""

    parent: Row
    child: Row
    ratio: Ratio | None
    # The largest first. Empty only if there is no time and nothing to say.
    reasons: list[Reason]
    # The ratio with the parent at the child's knobs, in words, if those are not its best.
    same_knobs: str = ""
    # The ratios at the other problems, in words: those with another verdict, and the rest.
    dissent: str = ""
    assent: str = ""

    @property
    def name(self) -> str:
        return f"{self.parent['variant']} → {self.child['variant']}"

    @property
    def effect(self) -> float:
        """How many times the time changed, in either direction: 1 without a clear change."""
        return self.ratio.as_worded.value if self.ratio and self.ratio.differs else 1


def steps(results: Results) -> list[Step]:
    """One for each variant that ran beside its parent, at the headline problem if it can be."""
    found, sizes = [], results.problem_params
    by_variant = grouped(results.rows, lambda row: row["variant"])
    for variant in results.variants:
        pairs = [
            (parent, row)
            for row in reversed(by_variant.get(variant, []))
            if (parent := _parent(results, row)) and parent["variant"] != variant
        ]
        if pairs:
            found.append(_step(results, pairs, sizes))
    return found


def _parent(results: Results, row: Row) -> Row | None:
    """A best row's is its parent's best. With nothing timed, it is the one at the same knobs."""
    if results.timed:
        best = row["best"] and row["status"] == Status.OK
        return results.best_of(row["problem"], row["parent"] or results.baseline) if best else None
    if row["parent"]:
        parent = results.find(row["problem"], row["parent"], row["parent_knobs"])
    else:
        parent = results.find(row["problem"], results.baseline, row["baseline_knobs"])
    sound = {Status.CHECKED, Status.COMPILED}
    return parent if parent and {parent["status"], row["status"]} <= sound else None


def _step(results: Results, pairs: list[tuple[Row, Row]], sizes: list[str]) -> Step:
    parent, child = max(
        pairs, key=lambda pair: (pair[1]["problem"] == results.headline, pair[1]["time_us"] or 0)
    )
    ratio = results.versus(child, parent)
    # Each other problem, named by what sets it apart.
    others = {
        label({k: v for k, v in differing_params(row, child).items() if k in sizes})
        or row["problem"]: each
        for other, row in reversed(pairs)
        if row is not child and (each := results.versus(row, other))
    }
    verdicts = grouped(others, lambda problem: others[problem].verdict)
    # "Unclear" contradicts nothing, and only a clear gap is news beside it.
    news = {"faster", "slower", "same"} if ratio and ratio.differs else {"faster", "slower"}
    said = {name: _at_problems({p: others[p] for p in where}) for name, where in verdicts.items()}
    dissent = [said.pop(name) for name in sorted((news & said.keys()) - {ratio and ratio.verdict})]
    reasons = _reasons(results, parent, child, ratio)
    same_knobs = _same_knobs(results, parent, child)
    return Step(
        parent, child, ratio, reasons, same_knobs, "; ".join(dissent), "; ".join(said.values())
    )


def _same_knobs(results: Results, parent: Row, child: Row) -> str:
    twin = results.at_same_knobs(
        child, parent, child["parent_knobs" if child["parent"] else "baseline_knobs"]
    )
    ratio = twin and results.versus(child, twin)
    return f"{ratio.claim}, with {parent['variant']} at {twin['knobs']}" if twin and ratio else ""


def _at_problems(ratios: dict[str, Ratio]) -> str:
    """These have one verdict."""
    ends = sorted(ratios.values(), key=lambda ratio: ratio.as_worded.value)
    least, most = ends[0].as_worded.times, ends[-1]
    span = f"{least} to " * (most.differs and least != most.as_worded.times)
    return f"{span}{most.claim} at {places(list(ratios))}"


def _reasons(results: Results, parent: Row, child: Row, ratio: Ratio | None) -> list[Reason]:
    identical = bool(child["sass_hash"]) and child["sass_hash"] == parent["sass_hash"]
    if results.timed and not ratio:
        loads = child["timer"] == parent["timer"] and is_sustained(child) != is_sustained(parent)
        how = "under different loads" if loads else "by different clocks"
        return [Reason("", f"timed {how}, so not compared")]
    if not (ratio and ratio.differs):
        if identical:
            same_launch = all(child[column] == parent[column] for column in _LAUNCH)
            rest = "the arguments may differ" if same_launch else "the launch differs"
            return [Reason("identical machine code", rest, COMPILED)]
        if ratio:
            return [Reason("", f"no {'clear ' * (ratio.verdict != 'same')}difference to explain")]
        return []
    improved = ratio.verdict == "faster"
    slow, fast = (parent, child) if improved else (child, parent)
    # A paired ratio can differ where the two rows' own times do not.
    if slow["time_us"] > fast["time_us"] and (found := causes(Gap(results.run, slow, fast))):
        lines = source_lines(results.run, slow)
        return [_reason(each, improved, lines) for each in found]
    if profiled(slow) and profiled(fast):
        gap = "in the counters or the compiler's report"
    elif identical:
        gap = "in the kernels, which are identical: see how each is called"
    elif results.manifest["settings"]["profile"]:
        gap = "without counters, which the profiler did not give for both"
    else:
        gap = "without counters" + ", which profile=best adds" * bool(results.manifest["sources"])
    return [Reason("", f"no evidence of a cause {gap}")]


def _reason(share: Share, improved: bool, lines: list[Line]) -> Reason:
    """The figures read from parent to child, whichever is the slower."""
    found = share.evidence
    before, after = (found.slow, found.fast) if improved else (found.fast, found.slow)
    part = "all" if share.value > 0.95 else percent(round(share.value, 1))
    words = f"{'up to' if share.is_limit else 'about'} {part} of the gap"
    figures = found.figure.format(f"{before} → {after}")
    return Reason(found.cause, figures, found.source, improved, words, blamed(lines, found))

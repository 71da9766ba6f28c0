"""The reasons for the gap between a variant and its parent, as a reader is given them."""

from dataclasses import dataclass, field

from gpubench.model import Row
from gpubench.ranking.speedup import is_sustained
from gpubench.report.explain.cause import Cause, Source
from gpubench.report.explain.gap import Gap, Share, is_profiled
from gpubench.report.explain.lines import Blame, blame
from gpubench.report.explain.rules import causes
from gpubench.report.explain.statements import SourceFiles
from gpubench.report.ratios import Ratio
from gpubench.report.results import Results
from gpubench.store.run import source_lines

_LAUNCH_COLUMNS = ("blocks", "block_threads", "shared_bytes")


@dataclass(frozen=True)
class Reason:
    # None where there is no cause to name. `figures` then says why not.
    cause: Cause | None
    figures: str
    source: Source | None = None
    improved: bool = False
    # How much of the gap it accounts for, in words.
    share: str = ""
    blame: Blame = field(default_factory=Blame)

    @property
    def where(self) -> str:
        return f" at {self.blame}" if self.blame.lines else ""

    @property
    def change(self) -> str:
        """The cause, as the step from parent to child changed it."""
        return self.cause.as_change(self.improved) if self.cause else ""

    def __str__(self) -> str:
        return f"{self.change}{self.where}: {self.figures}" if self.cause else self.figures


def reasons(results: Results, parent: Row, child: Row, ratio: Ratio | None) -> list[Reason]:
    """The largest first. Empty only if there is no time and nothing to say."""
    if results.timed and not ratio:
        loads_differ = is_sustained(child) != is_sustained(parent)
        same_timer = child["timer"] == parent["timer"]
        how = "under different loads" if same_timer and loads_differ else "by different clocks"
        return [Reason(None, f"timed {how}, so not compared")]
    if ratio and ratio.differs:
        found = _causes(results, parent, child, improved=ratio.verdict == "faster")
        return found or [
            Reason(None, f"no evidence of a cause {_searched(results, parent, child)}")
        ]
    if _have_identical_code(parent, child):
        same_launch = all(child[name] == parent[name] for name in _LAUNCH_COLUMNS)
        rest = "the arguments may differ" if same_launch else "the launch differs"
        return [Reason(Cause.IDENTICAL_CODE, rest, Source.COMPILER)]
    if not ratio:
        return []
    difference = "difference" if ratio.verdict == "same" else "clear difference"
    return [Reason(None, f"no {difference} to explain")]


def _have_identical_code(parent: Row, child: Row) -> bool:
    return bool(child["sass_hash"]) and child["sass_hash"] == parent["sass_hash"]


def _causes(results: Results, parent: Row, child: Row, improved: bool) -> list[Reason]:
    """Their figures read from parent to child, whichever is the slower."""
    slow, fast = (parent, child) if improved else (child, parent)
    # A paired ratio can differ where the two rows' own times do not.
    shares = causes(Gap(results.run, slow, fast)) if slow["time_us"] > fast["time_us"] else []
    lines = source_lines(results.run, slow) if shares else []
    files = SourceFiles(results.run, lines)
    found = []
    for share, words in zip(shares, _shares_in_words(shares), strict=True):
        evidence = share.evidence
        values = (evidence.slow, evidence.fast) if improved else (evidence.fast, evidence.slow)
        figures = evidence.figure.format(" → ".join(values))
        where = blame(lines, files, evidence)
        found.append(Reason(evidence.cause, figures, evidence.source, improved, words, where))
    return found


def _shares_in_words(shares: list[Share]) -> list[str]:
    """In tenths of the gap, which add up to all of it at most.

    Several causes may each account for the same time. Then only the first gets a figure.
    """
    words, tenths_left = [], 10
    for share in shares:
        tenths = round(10 * share.value)
        # An excess of one tenth comes from rounding.
        if tenths > tenths_left + 1 or not tenths_left:
            words.append("overlaps with the above")
            continue
        tenths = min(tenths, tenths_left)
        tenths_left -= tenths
        part = "all" if tenths == 10 else f"{10 * tenths}%"
        words.append(f"{'up to' if share.is_limit else 'about'} {part} of the gap")
    return words


def _searched(results: Results, parent: Row, child: Row) -> str:
    """Where no cause was found, and how to get more evidence."""
    if is_profiled(parent) and is_profiled(child):
        return "in the counters or the compiler's report"
    if _have_identical_code(parent, child):
        return "in the kernels, which are identical: see how each is called"
    profile = results.manifest["settings"]["profile"]
    if profile == "best" and not (is_profiled(parent) or is_profiled(child)):
        return "without counters, which profile=true adds for every row"
    if profile:
        return "without counters, which the profiler did not give for both"
    # `measure` saves no sources, and has no profiler.
    return (
        "without counters, which profile=best adds"
        if results.manifest["sources"]
        else "without counters"
    )

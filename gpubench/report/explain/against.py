"""The answer of a run with `against=`: what each variant has gained or lost since that revision."""

from dataclasses import dataclass

from gpubench.findings.answers import AgreesWithFirst
from gpubench.model import FAILURES, Row, Status
from gpubench.report.ratios import Ratio
from gpubench.report.results import Results, grouped
from gpubench.report.source_changes import source_changes, uses_revision
from gpubench.report.words import count, duration, listing
from gpubench.store.run import Run, load_jobs

_RAN = (Status.OK, Status.CHECKED)
_MOST_PROBLEM_LINES = 12


@dataclass(frozen=True)
class BestRows:
    """A variant's best row at one problem, against its old self's best."""

    new: Row
    old: Row
    ratio: Ratio


@dataclass(frozen=True)
class VariantChange:
    """One variant against its old self."""

    variant: str
    new_rows: list[Row]
    old_rows: list[Row]
    comparisons: list[BestRows]
    is_baseline: bool

    def with_verdict(self, verdict: str) -> list[BestRows]:
        return [each for each in self.comparisons if each.ratio.verdict == verdict]

    @property
    def lost_problems(self) -> list[str]:
        """Those where the old version ran, and all of the new one's rows were skipped or failed."""
        ran_before = {row["problem"] for row in self.old_rows if row["status"] in _RAN}
        return [
            problem
            for problem, rows in grouped(self.new_rows, lambda row: row["problem"]).items()
            if problem in ran_before
            and all(row["status"] in (Status.SKIPPED, *FAILURES) for row in rows)
        ]

    @property
    def changed_the_answer(self) -> bool:
        """Whether its result is taken as the right one, and its old self gives another."""
        is_trusted = any(AgreesWithFirst.code in row["findings"].split() for row in self.new_rows)
        old_is_wrong = any(row["status"] == Status.WRONG for row in self.old_rows)
        return self.is_baseline and is_trusted and old_is_wrong

    @property
    def is_worse(self) -> bool:
        return bool(self.with_verdict("slower") or self.lost_problems or self.changed_the_answer)

    @property
    def has_same_code(self) -> bool | None:
        """Whether both have the same machine code. None if that of either is unknown."""
        new, old = (
            {row["sass_hash"] for row in rows if row["sass_hash"]}
            for rows in (self.new_rows, self.old_rows)
        )
        return new == old if new and old else None


def changes_since_revision(results: Results) -> list[VariantChange]:
    """Empty for a run without `against`."""
    against = results.manifest.get("against")
    rows = grouped(results.rows, lambda row: row["variant"])
    changes = []
    for name, old_name in against["variants"].items() if against else ():
        comparisons = []
        for problem in results.best:
            new, old = results.best_of(problem, name), results.best_of(problem, old_name)
            if new and old and (ratio := results.versus(new, old)):
                comparisons.append(BestRows(new, old, ratio))
        new_rows, old_rows = rows.get(name, []), rows.get(old_name, [])
        changes.append(
            VariantChange(name, new_rows, old_rows, comparisons, name == results.baseline)
        )
    return changes


def is_worse_than_revision(run: Run) -> bool:
    """Whether any variant of a run or a sweep is slower than before, or no longer runs."""
    jobs = load_jobs(run.folder, run.manifest["jobs"]).values() if "jobs" in run.manifest else [run]
    with_revision = (job for job in jobs if job.manifest.get("against"))
    return any(
        change.is_worse for job in with_revision for change in changes_since_revision(Results(job))
    )


def against_answer(results: Results) -> str:
    """Its first line stands alone, and each further line is one more finding."""
    against, changes = results.manifest["against"], changes_since_revision(results)
    revision = against["revision"]
    title = revision
    if not against["commit"].startswith(revision):
        title += f" ({against['commit'][:7]})"
    if not uses_revision(results.run):
        return (
            f"Against {title}: every variant is new, as that revision has none of the files that "
            "the run used. Each was only compared with itself."
        )
    lines = [
        f"Against {title}: {_verdicts(results, changes)}.",
        *_problem_lines(changes),
        _what_differs(results, changes),
        *_not_compared(results, changes),
    ]
    if borrowed := against["borrowed_files"]:
        lines.append(f"{revision} lacks {listing(borrowed)}, so it was given the working tree's.")
    return "\n".join(lines)


def _verdicts(results: Results, changes: list[VariantChange]) -> str:
    """The bad news comes first."""
    clauses = []
    for change in changes:
        if change.changed_the_answer:
            clauses.append(
                f"{change.variant} gives other results than before, and the case has no "
                "reference to tell which are right"
            )
        if lost := change.lost_problems:
            clauses.append(f"{change.variant} no longer runs{_where(results, lost)}")
    for verdict in ("slower", "faster"):
        for change in changes:
            if found := change.with_verdict(verdict):
                clauses.append(f"{change.variant} is {_claim(results, found)}")
    level = [
        change
        for change in changes
        if change.comparisons and not any(each.ratio.differs for each in change.comparisons)
    ]
    if same := [change.variant for change in level if not change.with_verdict("unclear")]:
        verb = "is" if len(same) == 1 else "are"
        clauses.append(f"{listing(same)} {verb} within {results.margin * 100:g}% of before")
    if unclear := [change.variant for change in level if change.variant not in same]:
        clauses.append(f"no clear change in {listing(unclear)}")
    if not results.timed:
        clauses.append("nothing was timed" + (", for lack of a GPU" if results.on_host else ""))
    return "; ".join(clauses) or "no variant could be compared"


def _claim(results: Results, found: list[BestRows]) -> str:
    """Of comparisons that have one verdict."""
    where = _where(results, [each.new["problem"] for each in found])
    if len(found) == 1:
        return f"{found[0].ratio}{where}"
    ratios = sorted((each.ratio.as_worded for each in found), key=lambda ratio: ratio.value)
    span = " to ".join(dict.fromkeys([ratios[0].times, ratios[-1].times]))
    condition = max(ratio.condition for ratio in ratios)
    return f"{span} {ratios[0].verdict}{where}{condition}"


def _where(results: Results, problems: list[str]) -> str:
    if len(results.problems) == 1:
        return ""
    if len(problems) == 1:
        return f" at {problems[0]}"
    if len(problems) == len(results.problems):
        return " at every problem"
    return f" at {len(problems):,} of {count(len(results.problems), 'problem')}"


def _problem_lines(changes: list[VariantChange]) -> list[str]:
    """The two times behind each clear difference, the worst first."""
    found = [each for change in changes for each in change.comparisons if each.ratio.differs]
    found.sort(key=lambda each: each.ratio.value)
    lines = []
    for each in found[:_MOST_PROBLEM_LINES]:
        where = f" at {each.new['problem']}" if each.new["problem"] else ""
        old, new = (duration(row["time_us"]) for row in (each.old, each.new))
        if each.old["knobs"] != each.new["knobs"]:
            old += f" with {each.old['knobs'] or 'no knobs'}"
            new += f" with {each.new['knobs'] or 'no knobs'}"
        lines.append(f"{each.new['variant']}{where} went from {old} to {new}: {each.ratio}.")
    if len(found) > len(lines):
        lines.append(f"The table has {count(len(found) - len(lines), 'more difference')}.")
    return lines


def _what_differs(results: Results, changes: list[VariantChange]) -> str:
    files = listing([change.name for change in source_changes(results.run)], most=6)
    text = f"Edited: {files}." if files else "No file that the run used has been edited."
    if rebuilt := [change.variant for change in changes if change.has_same_code is False]:
        text += f" The machine code differs in {listing(rebuilt)}."
    if files and (same := [change.variant for change in changes if change.has_same_code]):
        text += f" The machine code is as it was in {listing(same)}."
    return text


def _not_compared(results: Results, changes: list[VariantChange]) -> list[str]:
    against = results.manifest["against"]
    revision, lines = against["revision"], []
    if against["new"]:
        lines.append(f"New since {revision}, so not compared: {listing(against['new'], 12)}.")
    if against["removed"]:
        lines.append(f"Removed since {revision}, so not run: {listing(against['removed'], 12)}.")
    for cause, names in grouped(against["unfit"], against["unfit"].get).items():
        cause = " ".join(str(cause).split()).rstrip(".")
        lines.append(
            f"Not compared, as {revision}'s version cannot run: {listing(names)}. {cause}."
        )
    for change in changes:
        failed = [row for row in change.old_rows if row["status"] in FAILURES]
        if failed and not change.changed_the_answer:
            where = _where(results, list(dict.fromkeys(row["problem"] for row in failed)))
            lines.append(
                f"{failed[0]['variant']} fails with today's case{where} ({failed[0]['status']}), "
                "which does not fail the run."
            )
    return lines

"""What a reader is told of a run, or of each job of a sweep, in the terminal and on the page."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from gpubench.ranking.speedup import has_finding, is_narrow
from gpubench.ranking.standings import Ranking, rankings
from gpubench.report.explain.against import against_answer
from gpubench.report.explain.answer import standard_answer
from gpubench.report.explain.overall import overall_answers
from gpubench.report.explain.search import search_lines
from gpubench.report.notices import (
    Notice,
    cautions,
    cpu_faults,
    failures,
    faulty_on_cpu,
    without_figures,
)
from gpubench.report.ratios import qualified_name
from gpubench.report.results import Results
from gpubench.report.saved_analysis import SavedAnalysis
from gpubench.report.words import count, dotted, listing
from gpubench.store.run import Run, load_jobs


@dataclass(frozen=True)
class Summary:
    """One run, with its answer and its notices."""

    results: Results
    analysis: SavedAnalysis

    @classmethod
    def of(cls, run: Run) -> Summary:
        return cls(Results(run), SavedAnalysis.read(run.folder))

    @cached_property
    def answer(self) -> str:
        if self.results.manifest.get("against"):
            return against_answer(self.results)
        if self.analysis.answer:
            return _with_conditions(self.analysis.answer, self.results)
        return standard_answer(self.results)

    @property
    def verdict(self) -> str:
        """The answer's first line, which must stand alone."""
        faulty = listing(faulty_on_cpu(self.results.manifest))
        doubt = faulty and f" But the CPU check found a fault in {faulty}: see below."
        if any(has_finding(row, "not_checked") for row in self.results.rows):
            doubt += " But no result was checked: see below."
        return self.answer.splitlines()[0] + doubt

    @property
    def details(self) -> list[str]:
        own = [line for line in self.answer.splitlines()[1:] if line.strip()]
        return own + search_lines(self.results)

    @cached_property
    def notices(self) -> list[Notice]:
        rows, error = self.results.rows, self.analysis.error
        kept = self.analysis.answer or self.analysis.figures
        shown = "its earlier results" if kept else "the standard answer and plots"
        analysis = [Notice("warning", f"analysis.py failed, so {shown} are shown", error)]
        manifest = self.results.manifest
        faults = failures(rows) + cpu_faults(manifest)
        return faults + (analysis if error else []) + cautions(rows, manifest)


def _with_conditions(answer: str, results: Results) -> str:
    """An analysis's answer, with each narrow variant's condition wherever it is named."""
    names = {row["variant"]: qualified_name(row) for row in results.timed if is_narrow(row)}
    if not names:
        return answer
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(rf"(?<![\w@])({choices})(?![\w@])", lambda name: names[name[0]], answer)


@dataclass(frozen=True)
class JobSummary:
    """One job of a sweep."""

    number: int
    # The overrides that set it apart from the other jobs.
    own_overrides: list[str]
    folder: str
    overrides: list[str]
    error: str | None
    # None if it saved nothing.
    summary: Summary | None

    @property
    def name(self) -> str:
        return dotted(f"job {self.number}", " ".join(self.own_overrides))

    @property
    def verdict(self) -> str:
        return self.summary.verdict if self.summary else "No results."

    @property
    def notices(self) -> list[Notice]:
        found = self.summary.notices if self.summary else []
        if self.error:
            return [Notice("failed", "", self.error), *found]
        return found if self.summary else [Notice("warning", "", "It has saved no results.")]


def sweep_jobs(sweep: Run) -> list[JobSummary]:
    entries = sweep.manifest["jobs"]
    runs = load_jobs(sweep.folder, entries)
    shared = sweep.manifest["overrides"]
    return [
        JobSummary(
            entry["job"],
            [text for text in entry["overrides"] if text not in shared],
            entry["folder"],
            entry["overrides"],
            entry["error"],
            Summary.of(runs[entry["job"]]) if entry["job"] in runs else None,
        )
        for entry in entries
    ]


def sweep_rankings(jobs: list[JobSummary]) -> list[Ranking]:
    all_results = [job.summary.results for job in jobs if job.summary]
    return rankings((results.rows, results.manifest) for results in all_results)


def sweep_answer(jobs: list[JobSummary]) -> list[str]:
    """A line for each set of jobs that are ranked together, such as the seeds of one experiment."""
    found = sweep_rankings(jobs)
    return overall_answers(found) if any(len(ranking.jobs) > 1 for ranking in found) else []


def sweep_notices(jobs: list[JobSummary]) -> list[Notice]:
    """Every job's, told once however many jobs share it. Failures come first."""
    alike: dict[tuple[str, str, str], dict[int, Notice]] = {}
    for job in jobs:
        for notice in job.notices:
            key = notice.kind, notice.who, without_figures(notice.message)
            alike.setdefault(key, {}).setdefault(job.number, notice)
    found = []
    for by_job in alike.values():
        first, *others = by_job.values()
        keys = first.keys.union(*(notice.keys for notice in others))
        found.append(replace(first, who=dotted(named_jobs(by_job), first.who), keys=keys))
    return sorted(found, key=lambda notice: not notice.failed)


def named_jobs(numbers: Iterable[int]) -> str:
    """Such as `jobs 1 and 2`."""
    names = list(map(str, numbers))
    return f"{'jobs' if len(names) > 1 else 'job'} {listing(names)}"


def sweep_conditions(jobs: list[JobSummary]) -> str:
    all_results = [job.summary.results for job in jobs if job.summary]
    cards = ["CPU (not timed)" if r.on_host else r.manifest["device"]["name"] for r in all_results]
    failed = sum(any(notice.failed for notice in job.notices) for job in jobs)
    return dotted(count(len(jobs), "job"), listing(cards), failed and f"{failed:,} with failures")


def sweep_title(sweep: Run, jobs: list[JobSummary]) -> str:
    questions = {job.summary.results.manifest["question"] for job in jobs if job.summary}
    if len(questions) == 1:
        return questions.pop()
    return f"A sweep over {sweep.manifest['experiment']}" if questions else "A sweep"

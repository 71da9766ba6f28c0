"""report.html. The template escapes every value, and plots are images, which run no script."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import jinja2

from gpubench.report import words
from gpubench.report.explain.answer import above_copy_note
from gpubench.report.explain.changes import changes
from gpubench.report.explain.why import Step, steps
from gpubench.report.html import grids
from gpubench.report.html.environment import card_and_date, commands, environment, rerun_command
from gpubench.report.html.pictures import Picture, pictures
from gpubench.report.notices import FailureKey, Notice
from gpubench.report.rates import RateUnit
from gpubench.report.ratios import qualified_name
from gpubench.report.results import Results, kernel_names
from gpubench.report.several import SideBySide
from gpubench.report.source_changes import source_changes
from gpubench.report.summary import (
    JobSummary,
    Summary,
    sweep_answer,
    sweep_conditions,
    sweep_notices,
    sweep_rankings,
    sweep_title,
)
from gpubench.report.words import count, dotted, duration, number, percent
from gpubench.store.run import Run

_ASSETS = Path(__file__).parent / "assets"
_MOST_STEPS = 40
# What all the jobs on one page share between them, so that it can still be sent by mail.
_MOST_STEPS_OF_PARTS = 600
_MOST_FIGURE_BYTES = 4_000_000
_SCRIPTS = ("tables.js", "plots.js")


@dataclass(frozen=True)
class Chapter:
    """A job of a sweep, or one of several runs."""

    name: str
    verdict: str
    conditions: str = ""
    details: Sequence[str] = ()
    steps: Sequence[Step] = ()
    figures: Sequence[Picture] = ()
    # Where its own page lies, from this one.
    folder: str = ""


@cache
def template() -> jinja2.Template:
    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters["number"] = number
    jinja.globals |= {
        "bars": _bars,
        "kernel_names": kernel_names,
        "above_copy_note": above_copy_note,
    }
    jinja.get_template("parts.html.jinja")
    script = "".join((_ASSETS / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    digest = b64encode(sha256(script.encode()).digest()).decode()
    shared = {"script": script, "script_hash": digest}
    return jinja.get_template("report.html.jinja", globals=shared)


def of_run(summary: Summary) -> str:
    """The page of one run."""
    results, analysis = summary.results, summary.analysis
    run, every_step = results.run, steps(results)
    return _render(
        summary.notices,
        {"": results},
        title=run.manifest["question"],
        conditions=_conditions(results),
        summary=summary,
        figures=pictures(run.folder, analysis.shown),
        standings=grids.of_standings(results.rankings),
        results=grids.of_jobs({0: results}),
        tables={name: grids.of_table(table) for name, table in analysis.tables.items()},
        steps=[(step, changes(run, step)) for step in every_step[:_MOST_STEPS]],
        steps_left_out=max(0, len(every_step) - _MOST_STEPS),
        edits=source_changes(run),
        ceiling=run.manifest["copy_gb_per_s"],
        rerun=rerun_command(run) if run.manifest["sources"] else "",
        commands=commands([run], [run.manifest["overrides"]]) if run.manifest["sources"] else [],
    )


def of_sweep(run: Run, jobs: list[JobSummary], figures: Mapping[str, str]) -> str:
    """The page of a sweep. `figures` has its plots' names by the stems of their files."""
    saved = {job.number: job.summary for job in jobs if job.summary}
    parts = [
        replace(_part(job.name, job.summary, len(saved)), folder=job.folder)
        if job.summary
        else Chapter(job.name, job.verdict, details=[job.error or ""])
        for job in jobs
    ]
    return _render(
        sweep_notices(jobs),
        {f"job {job}": summary.results for job, summary in saved.items()},
        title=sweep_title(run, jobs),
        conditions=sweep_conditions(jobs),
        lead=sweep_answer(jobs),
        figures=pictures(run.folder, figures),
        standings=grids.of_standings(sweep_rankings(jobs)),
        results=grids.of_jobs({job: summary.results for job, summary in saved.items()}),
        parts=parts,
        parts_title="Jobs",
        commands=commands([run], [job.overrides for job in jobs]),
    )


def of_runs(runs: SideBySide, folder: Path, figures: Mapping[str, str]) -> str:
    """The page of several runs, whose plots lie in `folder`."""
    repeatable = [run for run in runs.runs.values() if run.manifest["sources"]]
    return _render(
        runs.notices,
        {name: summary.results for name, summary in runs.summaries.items()},
        title=runs.title,
        conditions=runs.conditions,
        lead=runs.answer,
        figures=pictures(folder, figures),
        results=grids.of_runs(runs),
        parts=[
            _part(name, summary, len(runs.summaries)) for name, summary in runs.summaries.items()
        ],
        parts_title="Runs",
        commands=commands(repeatable, [run.manifest["overrides"] for run in repeatable]),
    )


def _render(notices: list[Notice], runs: Mapping[str, Results], **values: Any) -> str:
    """Fills the template. `runs` has the results that the page covers, by name."""
    optional = ("summary", "lead", "standings", "tables", "edits", "steps", "parts", "parts_title")
    rows = [row for results in runs.values() for row in results.rows]
    failures = [notice for notice in notices if notice.failed]
    anchors: dict[FailureKey, str] = {}
    for position, failure in enumerate(failures):
        anchors |= dict.fromkeys(failure.keys - anchors.keys(), f"failure-{position}")
    page = template().render(
        dict.fromkeys(optional, "") | values,
        failures=failures,
        failure_anchors=anchors,
        failure_causes=grids.of_failures(rows),
        cautions=[notice for notice in notices if not notice.failed],
        above_copy=above_copy_note(rows),
        caption=card_and_date(runs.values()),
        environment=environment(runs),
    )
    return words.printable(page)


def _conditions(results: Results) -> str:
    problems = len(results.problems)
    return results.conditions(
        results.problem_names[results.headline] if problems == 1 else count(problems, "problem")
    )


def _part(name: str, summary: Summary, among: int) -> Chapter:
    """One of so many jobs or runs, with as many of its steps and plots as its share allows."""
    results, every_step = summary.results, steps(summary.results)
    largest = sorted(every_step, key=lambda step: -step.effect)
    kept = largest[: max(1, min(_MOST_STEPS, _MOST_STEPS_OF_PARTS // among))]
    figures, room = [], _MOST_FIGURE_BYTES // among
    for picture in pictures(results.run.folder, summary.analysis.shown):
        if (room := room - picture.size_bytes) < 0:
            break
        figures.append(picture)
    conditions = dotted(results.manifest["question"], _conditions(results))
    told = [step for step in every_step if step in kept]
    return Chapter(name, summary.verdict, conditions, summary.details, told, figures)


def _bars(step: Step) -> Iterator[tuple[str, float, str]]:
    """For each of the two rows: its name, its bar's length, and its figures."""
    rows = step.parent, step.child
    fastest = min(rows, key=lambda row: row["time_us"])
    # A full bar is the limit that the faster row is nearest to.
    length = min(1, max(fastest["copy_share"] or 0, fastest["peak_share"] or 0) or 1)
    for row in rows:
        figures = [
            duration(row["time_us"]),
            row["gops_per_s"] and RateUnit.of(rows).text(row["gops_per_s"]),
            row["peak_share"] and f"{percent(row['peak_share'])} of {row['arithmetic']} peak",
            row["copy_share"] and f"{percent(row['copy_share'])} of copy",
            row["bound"] and f"{row['bound']}-bound",
        ]
        name = dotted(qualified_name(row), row["knobs"])
        yield name, length * fastest["time_us"] / row["time_us"], ", ".join(filter(None, figures))

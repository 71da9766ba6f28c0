"""report.html. The template escapes every value, and plots are images, which run no script."""

import shlex
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import jinja2

from gpubench.report import words
from gpubench.report.explain.changes import changes
from gpubench.report.explain.why import Step, steps
from gpubench.report.html import grids
from gpubench.report.notices import Notice, alarm
from gpubench.report.rates import RateUnit, ceilings
from gpubench.report.results import Results, grouped, kernel_names
from gpubench.report.several import SideBySide
from gpubench.report.source_changes import source_changes
from gpubench.report.summary import (
    JobSummary,
    Summary,
    sweep_answer,
    sweep_conditions,
    sweep_notices,
    sweep_title,
)
from gpubench.report.words import count, dotted, duration, listing, number, percent
from gpubench.store.folder import inside
from gpubench.store.run import Run

_ASSETS = Path(__file__).parent / "assets"
_MOST_STEPS = 40
# What all the jobs on one page share between them, so that it can still be sent by mail.
_MOST_STEPS_OF_PARTS = 600
_MOST_FIGURE_BYTES = 4_000_000
_PNG_WIDTH = slice(16, 20)

# Its name, the smaller of its files as a URL, and its width in pixels.
Picture = tuple[str, str, int]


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
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    environment.globals |= {"bars": _bars, "kernel_names": kernel_names}
    environment.get_template("parts.html.jinja")
    script = (_ASSETS / "page.js").read_text(encoding="utf-8")
    digest = b64encode(sha256(script.encode()).digest()).decode()
    shared = {"script": script, "script_hash": digest}
    return environment.get_template("report.html.jinja", globals=shared)


def of_run(summary: Summary) -> str:
    results, analysis = summary.results, summary.analysis
    run, every_step = results.run, steps(results)
    return _render(
        summary.notices,
        title=run.manifest["question"],
        conditions=_conditions(results),
        summary=summary,
        figures=_pictures(run.folder, analysis.shown),
        results=grids.of_jobs({0: results}),
        tables={name: grids.of_table(table) for name, table in analysis.tables.items()},
        steps=[(step, changes(run, step)) for step in every_step[:_MOST_STEPS]],
        steps_left_out=max(0, len(every_step) - _MOST_STEPS),
        edits=source_changes(run),
        ceiling=run.manifest["copy_gb_per_s"],
        environment=_environment({"": results}),
        commands=_commands([run], [run.manifest["overrides"]]) if run.manifest["sources"] else [],
    )


def of_sweep(run: Run, jobs: list[JobSummary], figures: Mapping[str, str]) -> str:
    saved = {job.number: job.summary for job in jobs if job.summary}
    parts = [
        replace(_part(job.name, job.summary, len(saved)), folder=job.folder)
        if job.summary
        else Chapter(job.name, job.verdict, details=[job.error or ""])
        for job in jobs
    ]
    return _render(
        sweep_notices(jobs),
        title=sweep_title(run, jobs),
        conditions=sweep_conditions(jobs),
        lead=sweep_answer(jobs),
        figures=_pictures(run.folder, figures),
        results=grids.of_jobs({job: summary.results for job, summary in saved.items()}),
        parts=parts,
        parts_title="Jobs",
        environment=_environment({f"job {job}": it.results for job, it in saved.items()}),
        commands=_commands([run], [job.overrides for job in jobs]),
    )


def of_runs(runs: SideBySide, folder: Path, figures: Mapping[str, str]) -> str:
    repeatable = [run for run in runs.runs.values() if run.manifest["sources"]]
    return _render(
        runs.notices,
        title=runs.title,
        conditions=runs.conditions,
        lead=runs.answer,
        figures=_pictures(folder, figures),
        results=grids.of_runs(runs),
        parts=[_part(name, it, len(runs.summaries)) for name, it in runs.summaries.items()],
        parts_title="Runs",
        environment=_environment({name: it.results for name, it in runs.summaries.items()}),
        commands=_commands(repeatable, [run.manifest["overrides"] for run in repeatable]),
    )


def _render(notices: list[Notice], **values: Any) -> str:
    absent = dict.fromkeys(
        ("summary", "lead", "tables", "edits", "steps", "parts", "parts_title"), ""
    )
    return words.printable(
        template().render(absent | values, notices=notices, alarm=alarm(notices))
    )


def _conditions(results: Results) -> str:
    problems = len(results.problems)
    return results.conditions(results.headline if problems == 1 else count(problems, "problem"))


def _part(name: str, summary: Summary, among: int) -> Chapter:
    results, every_step = summary.results, steps(summary.results)
    largest = sorted(every_step, key=lambda step: -step.effect)
    kept = largest[: max(1, min(_MOST_STEPS, _MOST_STEPS_OF_PARTS // among))]
    figures, room = [], _MOST_FIGURE_BYTES // among
    for picture in _pictures(results.run.folder, summary.analysis.shown):
        if (room := room - len(picture[1])) < 0:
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
        name = row["variant"] + f" ({row['knobs']})" * bool(row["knobs"])
        yield name, length * fastest["time_us"] / row["time_us"], ", ".join(filter(None, figures))


def _commands(runs: list[Run], overrides: Iterable[list[str]]) -> list[tuple[str, str]]:
    again = [["rerun", f"./{run.folder.resolve().name}"] for run in runs]
    return [
        (purpose, "\n".join(shlex.join(["gpubench", *arguments]) for arguments in commands))
        for purpose, commands in (
            ("On the same inputs, from beside the run's folder:", again),
            ("As it was started:", overrides),
        )
        if runs
    ]


def _pictures(folder: Path, names: Mapping[str, str]) -> list[Picture]:
    found = []
    for stem, name in names.items():
        png, svg = (inside(folder, f"plots/{stem}.{suffix}") for suffix in ("png", "svg"))
        if png.is_file():
            both = {"png": png, "svg+xml": svg}
            files = {kind: path.read_bytes() for kind, path in both.items() if path.is_file()}
            kind = min(files, key=lambda kind: len(files[kind]))
            url = f"data:image/{kind};base64,{b64encode(files[kind]).decode()}"
            found.append((name, url, int.from_bytes(files["png"][_PNG_WIDTH])))
    return found


def _environment(parts: Mapping[str, Results]) -> Iterator[tuple[str, list[str]]]:
    """Each fact once. Where the parts differ, it has a line for each value."""
    facts = {name: _facts(results) for name, results in parts.items()}
    for fact in next(iter(facts.values()), {}):
        owners = grouped(facts, lambda name: facts[name][fact])  # noqa: B023
        lines = [
            f"{listing(names)}: {value}" if len(owners) > 1 else value
            for value, names in owners.items()
            if value
        ]
        if lines:
            yield fact, lines[:12] + [f"and {len(lines) - 12:,} more"] * (len(lines) > 12)


def _facts(results: Results) -> dict[str, str]:
    def pairs(values: Mapping[str, Any], link: str = "=") -> str:
        return ", ".join(f"{k}{link}{v}" for k, v in values.items() if v is not None)

    manifest, unit = results.manifest, RateUnit.of(results.timed)
    device, copy = manifest["device"], manifest["copy_gb_per_s"]
    return {
        "Started": manifest.get("started", ""),
        "Device": dotted(device.get("name"), device.get("arch")),
        "Driver": device.get("driver"),
        "Copy bandwidth": copy and f"{number(copy)} GB/s, read plus written",
        "Peak rates": pairs({k: unit.text(v) for k, v in ceilings(results.timed).items()}, " "),
        "Clocks": pairs(manifest["clocks"] or {}),
        "NVRTC": manifest["compiler"],
        "Flags": " ".join(manifest["flags"]),
        "Settings": pairs(manifest["settings"]),
        "Packages": pairs(manifest["packages"], " "),
        "Git commit": manifest["git_commit"],
    }

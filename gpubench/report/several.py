"""Runs from several cards, drivers or dates, side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gpubench.errors import InputError
from gpubench.model import Row
from gpubench.ranking.speedup import across_runs
from gpubench.report.explain.across_runs import fastest_run
from gpubench.report.notices import Notice
from gpubench.report.ratios import Ratio
from gpubench.report.results import grouped
from gpubench.report.summary import Summary
from gpubench.report.words import count, dotted, listing
from gpubench.store import tables
from gpubench.store.run import Run, load_jobs

RUN = "run"


def _cache_state(run: Run) -> str:
    timing = run.manifest["settings"].get("timing")
    return f"{timing} cache" if timing else ""


def _driver(run: Run) -> str:
    driver = run.manifest["device"].get("driver")
    return f"driver {driver}" if driver else ""


# A run's name has each of these facts in which the runs differ.
_MAIN_FACTS: Sequence[Callable[[Run], object]] = (
    lambda run: run.manifest["experiment"],
    lambda run: run.manifest["device"].get("name"),
    _cache_state,
    lambda run: "sustained load" if (run.results["load"] == "sustained").any() else "bursts",
)
# Each of these is added only if it tells more of the runs apart.
_TIE_BREAKERS: Sequence[Callable[[Run], object]] = (
    _driver,
    lambda run: (run.manifest.get("started") or "")[:10],
    lambda run: run.folder.resolve().name,
    lambda run: run.folder.resolve().parent.name,
)


def named(runs: Sequence[Run]) -> dict[str, Run]:
    """The runs by name. A name has the fewest words that tell its run from the others."""

    def distinct(names: list[str]) -> int:
        return len(set(names) - {""})

    names = [""] * len(runs)
    for fact in (*_MAIN_FACTS, *_TIE_BREAKERS):
        values = [fact(run) for run in runs]
        longer = [dotted(name, value) for name, value in zip(names, values, strict=True)]
        if len(set(values)) > 1 and (fact in _MAIN_FACTS or distinct(longer) > distinct(names)):
            names = longer
    if distinct(names) < len(runs):
        names = [dotted(name, f"run {place}") for place, name in enumerate(names, 1)]
    return dict(zip(names, runs, strict=True))


def combined(runs: Mapping[str, Run] | Iterable[Run]) -> Run:
    """One run to plot, whose results have each row's run in the column `run`. It has no samples."""
    given = list(runs.values() if isinstance(runs, Mapping) else runs)
    if not given or not all(isinstance(run, Run) for run in given):
        raise ValueError("plot() needs a run, or a list or dict of runs. gpubench.load opens one.")
    names = list(map(str, runs)) if isinstance(runs, Mapping) else list(named(given))
    parts = {place: (run.results, run.samples.head(0)) for place, run in enumerate(given)}
    # Stacking puts each row's place among the runs into the column that sweeps use for jobs.
    results, samples = tables.stack(parts)
    results[RUN] = [names[place] for place in results.pop(tables.JOB)]
    if any(tables.JOB in run.results for run in given):
        results[tables.JOB] = [
            job for run in given for job in run.results.get(tables.JOB, [0] * len(run.results))
        ]
    manifests = {name: run.manifest for name, run in zip(names, given, strict=True)}
    return Run(given[0].folder, results, samples, _combined_manifest(manifests))


def _combined_manifest(by_name: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The few keys that a plot reads."""
    manifests = list(by_name.values())
    baselines = {tuple(manifest["variants"][:1]) for manifest in manifests}
    on_host = all(manifest["device"].get("kind") == "host" for manifest in manifests)
    variants = (name for manifest in manifests for name in manifest["variants"])
    return {
        "question": " ".join(dict.fromkeys(manifest["question"] for manifest in manifests)),
        "variants": list(dict.fromkeys(variants)),
        # A plot names the baseline only for the kind `run`.
        "kind": "run" if len(baselines) == 1 else "",
        "copy_gb_per_s_by_run": {name: by_name[name]["copy_gb_per_s"] for name in by_name},
        "device": manifests[0]["device"] if on_host else {},
    }


@dataclass(frozen=True)
class SideBySide:
    """Several runs, by name, as one report shows them."""

    summaries: dict[str, Summary]

    @classmethod
    def of(cls, runs: Iterable[Run]) -> SideBySide:
        """Each job of a sweep counts as a run."""
        single: list[Run] = []
        for run in runs:
            if run.manifest["kind"] == "sweep":
                single += load_jobs(run.folder, run.manifest["jobs"]).values()
            else:
                single.append(run)
        if not single:
            raise InputError(
                "No job of these sweeps saved a result. `gpubench report RUN` says why."
            )
        return cls({name: Summary.of(run) for name, run in named(single).items()})

    @property
    def runs(self) -> dict[str, Run]:
        return {name: summary.results.run for name, summary in self.summaries.items()}

    @property
    def title(self) -> str:
        questions = {run.manifest["question"] for run in self.runs.values()}
        return questions.pop() if len(questions) == 1 else "Several experiments"

    @property
    def conditions(self) -> str:
        cards = listing(run.manifest["device"]["name"] for run in self.runs.values())
        return dotted(f"{count(len(self.runs), 'run')} side by side", cards)

    @cached_property
    def answer(self) -> list[str]:
        """Lines that say which run is fastest, and by how much, for each experiment."""
        all_results = {name: summary.results for name, summary in self.summaries.items()}
        experiments = grouped(all_results, lambda name: all_results[name].manifest["experiment"])
        lines = []
        for experiment, names in experiments.items():
            found = fastest_run({name: all_results[name] for name in names})
            lines += [f"[{experiment}] {line}" for line in found] if len(experiments) > 1 else found
        return lines

    @cached_property
    def groups(self) -> list[list[Row]]:
        """For each variant at each problem, its best row in each run."""
        rows = (
            {**row, RUN: name}
            for name, summary in self.summaries.items()
            for problem in summary.results.problems
            for row in summary.results.row_for_each_variant(problem)
        )
        same = grouped(rows, lambda row: (row["experiment"], row["problem"], row["variant"]))
        return list(same.values())

    @property
    def notices(self) -> list[Notice]:
        found = [
            replace(notice, who=dotted(name, notice.who))
            for name, summary in self.summaries.items()
            for notice in summary.notices
        ]
        if all(len(group) == 1 for group in self.groups):
            remedy = "Run one experiment with the same `params` on each card."
            found.append(Notice("warning", "", f"The runs share no problem and variant. {remedy}"))
        return sorted(found, key=lambda notice: not notice.failed)


def ratio_across_runs(row: Row, other: Row) -> Ratio | None:
    """How much faster `row` is than a row of another run, if both were timed alike."""
    speedup = across_runs(row, other)
    return Ratio.of(speedup).with_condition(row, other) if speedup else None

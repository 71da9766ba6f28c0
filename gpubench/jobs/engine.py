"""The one loop: plan, compile, check, time, store, report."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from gpubench.compile.source.program import local_files
from gpubench.config.job import Job
from gpubench.devices.lease import lease
from gpubench.errors import InputError
from gpubench.jobs.batches import Finals, batches
from gpubench.jobs.builds import Builds
from gpubench.jobs.cpu_check import CpuCheck
from gpubench.jobs.picker import Picker, foreseen
from gpubench.jobs.plan import check_size, plan_job
from gpubench.jobs.problem import Problem
from gpubench.jobs.profiling import Profiling
from gpubench.jobs.rows import Tabulator
from gpubench.jobs.ruled_out import excused, unexcused
from gpubench.jobs.sanitizing import Sanitizing
from gpubench.model import FAILURES, Card, Row, Status
from gpubench.report.terminal.progress import Progress
from gpubench.report.words import say
from gpubench.store.writer import RunWriter
from gpubench.timing.schedule import STAGES
from gpubench.timing.statistics import t_quantile
from gpubench.worker.supervisor import Worker

if TYPE_CHECKING:
    from gpubench.store.run import Run


def run_job(job: Job, folder: Path, resume: bool = False, card: Card | None = None) -> Run:
    """Runs the job into `folder`. Raises `InputError` if nothing could run."""
    check_size(job.experiment)
    with ExitStack() as stack:
        card = stack.enter_context(lease(job.settings.device, card, say))
        # Slow imports happen on the side, while this thread waits for others.
        imports = ThreadPoolExecutor(1)
        stack.callback(imports.shutdown, cancel_futures=True)
        statistics = imports.submit(lambda: card.info.kind == "cuda" and t_quantile(STAGES[0]))
        # NVIDIA's tools may need all of the card's memory, or its only context.
        worker = stack.enter_context(Worker(card, lazy=job.settings.sanitize))
        cpu_check = stack.enter_context(CpuCheck(job, card))
        builds = stack.enter_context(Builds(job, card.info))
        problems = plan_job(job, card.info, builds.names)
        keys = [problem.key for problem in problems]
        with RunWriter(folder, job, card, _sources(problems), keys, resume) as writer:
            engine = Engine(job, card, problems, builds, worker, writer, cpu_check)
            # Two threads must not import SciPy at once.
            statistics.result()
            report = imports.submit(_warm_up)
            engine.run()
            report.result()
            engine.profile()
            cpu_check.finish(writer)
            writer.finish()
    from gpubench.report.build import write_report
    from gpubench.store.run import load

    if len(worker.case_errors) == len(problems) > 0:
        write_report(folder, analyse=False)
        raise InputError(worker.case_errors[keys[0]])
    write_report(folder, analyse=True)
    return load(folder)


class Engine:
    def __init__(
        self,
        job: Job,
        card: Card,
        problems: Sequence[Problem],
        builds: Builds,
        worker: Worker,
        writer: RunWriter,
        cpu_check: CpuCheck,
    ) -> None:
        self._builds, self._worker, self._writer = builds, worker, writer
        self._job, self._problems, self._cpu_check = job, problems, cpu_check
        self._small = {problem.key for problem in problems if problem.check_only}
        self._pending = [problem for problem in problems if problem.key not in writer.done]
        builds.start(
            (problem, position)
            for problem in self._pending
            for saved in [problem.placed(writer.rows_of(problem.key))]
            for position in foreseen(job, problem)
            if position not in saved
        )
        tools = [name for name in ("sanitize", "profile") if getattr(job.settings, name)]
        if card.info.kind == "host":
            writer.note(notes=[f"`{name}` did nothing: it needs a GPU." for name in tools])
            tools = []
        self._sanitizing = Sanitizing(card, self._pending * ("sanitize" in tools), builds)
        self._profiling = Profiling(card, builds, writer) if "profile" in tools else None
        self._tabulator = Tabulator(job, card.info, lambda kernels: builds.keep(kernels, writer))
        # By variant, how it failed at a small size.
        self._wrong_when_small: dict[str, str] = {}
        self._note_small_failures(writer.rows.values())

    def run(self) -> None:
        search_s = self._job.settings.search_s
        # A search's work is counted in seconds, and any other in rows.
        work = {
            it: (search_s * (not it.check_only) if search_s else len(it)) for it in self._pending
        }
        with Progress(sum(work.values())) as progress:
            for problem in self._problems:
                for rows, done in self._solve(problem) if problem in work else ():
                    self._note_small_failures(rows)
                    progress.advance(rows, problem.key, min(done, work[problem]))
                self._cpu_check.add_winners(problem, self._writer)
        # What only the whole job shows.
        saved = self._writer.rows.values()
        warned = [new for row in saved if (new := self._warned(row)) is not row]
        if changed := [*warned, *unexcused(saved)]:
            self._writer.add(None, changed, [])

    def profile(self) -> None:
        if self._profiling:
            self._worker.stop()
            self._profiling.run(self._problems, only_best=self._job.settings.profile == "best")

    def _solve(self, problem: Problem) -> Iterable[tuple[list[Row], float]]:
        """Saves each batch, and yields its rows with the work done so far."""
        rows = problem.placed(self._writer.rows_of(problem.key))
        picker = Picker(self._job, problem, rows, self._builds, self._writer)
        samples: dict[tuple[str, int], Row] = {}
        yield list(rows.values()), picker.spent_s if picker.is_search else len(rows)

        def measure(positions: list[int], phase: str) -> dict[int, Row]:
            batch, outcomes = self._builds.batch(problem, positions)
            self._builds.read_ahead(batch)
            outcomes |= self._sanitizing.failures(problem, positions)
            leaders_us = picker.leaders_us(positions) if phase == "sweep" else {}
            batch = replace(batch.without(outcomes), phase=phase, leaders_us=leaders_us)
            outcomes |= self._worker.run(batch)
            outcomes = self._sanitizing.added_to(problem, outcomes)
            if self._profiling:
                self._profiling.saw(problem, outcomes.values())
            self._cpu_check.look_ahead(problem, outcomes.values())
            self._builds.read([kernel for it in outcomes.values() for kernel, _ in it.launched])
            for stale in [key for key in samples if key[0] == phase]:
                del samples[stale]
            for position, outcome in sorted(outcomes.items()):
                if outcome.samples and (phase == "confirm" or position not in rows):
                    samples[phase, position] = self._tabulator.samples(problem, outcome, phase)
            made = self._tabulator.rows(problem, outcomes, self._worker.facts.get("copy_gb_per_s"))
            stamp = {"tried_s": picker.spent_s} if picker.is_search and phase == "sweep" else {}
            return {at: self._warned(excused(row)) | stamp for at, row in made.items()}

        finals = Finals(picker.is_search, self._job.settings.load == "sustained")
        for news, done in batches(problem, picker.picks(), rows, measure, finals):
            if done and picker.is_search:
                picker.record()
            shown = [rows[position] for position in sorted(rows if done else news)]
            if problem.check_only:
                shown = [row for row in shown if row["status"] in FAILURES]
            self._writer.note(**self._worker.facts, **self._builds.facts())
            self._writer.add(problem.key if done else None, shown, list(samples.values()))
            samples.clear()
            work = picker.spent_s if picker.is_search else len(rows)
            yield [rows[position] for position in news], inf if done else work

    def _note_small_failures(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if row["problem"] in self._small and row["status"] in FAILURES:
                self._wrong_when_small[row["variant"]] = f"{row['status']} at {row['problem']}"

    def _warned(self, row: Row) -> Row:
        if row["status"] == Status.OK and (how := self._wrong_when_small.get(row["variant"])):
            warning = (
                f"This variant is right here but {how}, so its speed may come "
                "from work that it leaves out. Fix it, or limit it with `where`."
            )
            if warning not in row["warning"]:
                return row | {"warning": f"{row['warning']}\n{warning}".strip()}
        return row


def _sources(problems: Sequence[Problem]) -> dict[Path, set[Path]]:
    """By folder of the experiment, the files that its sources read."""
    # Only the source and its include paths decide which files are read.
    distinct = {
        (folder, file, each.build.options): each.build
        for problem in problems
        for each in problem.made.values()
        for folder, file in each.variant.sources.items()
    }
    files: dict[Path, set[Path]] = {}
    for (folder, file, _), build in distinct.items():
        files.setdefault(folder, set()).update(local_files(replace(build, source=file)))
    return files


def _warm_up() -> None:
    from gpubench.report.build import warm_up

    warm_up()

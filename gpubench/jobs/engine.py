"""The one loop: plan, compile, check, time, store, report."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gpubench.config.job import Job
from gpubench.devices.lease import lease
from gpubench.errors import InputError
from gpubench.findings.finding import message_of
from gpubench.jobs.builds import Builds
from gpubench.jobs.cpu_check import CpuCheck
from gpubench.jobs.freeze import frozen
from gpubench.jobs.picker import sure_to_run
from gpubench.jobs.plan import check_size, plan_job
from gpubench.jobs.prebuilding import Prebuilding
from gpubench.jobs.problem import Problem
from gpubench.jobs.problem_run import ProblemRun, Stages
from gpubench.jobs.profiling import Profiling
from gpubench.jobs.review import Review
from gpubench.jobs.rows import RowMaker
from gpubench.jobs.sanitizing import Sanitizing
from gpubench.model import Card
from gpubench.report.terminal.progress import Progress
from gpubench.report.words import say
from gpubench.store import manifest
from gpubench.store.writer import RunWriter
from gpubench.timing.schedule import STAGES
from gpubench.timing.statistics import t_quantile
from gpubench.worker.supervisor import Worker

if TYPE_CHECKING:
    from gpubench.store.run import Run

_SWITCH_INTERVAL_S = 5e-4


def run_job(job: Job, folder: Path, resume: bool = False, card: Card | None = None) -> Run:
    """Runs the job into `folder`. Raises `InputError` if nothing could run."""
    check_size(job.experiment)
    with ExitStack() as until_reported, ExitStack() as stack:
        card = stack.enter_context(lease(job.settings.device, card, say))
        job, copies = until_reported.enter_context(frozen(job, card.info))
        stack.enter_context(_quick_thread_switches())
        # Slow imports happen on the side, while this thread waits for others.
        imports = ThreadPoolExecutor(1)
        stack.callback(imports.shutdown, cancel_futures=True)
        scipy = imports.submit(_import_scipy, job, card)
        # NVIDIA's tools may need all of the card's memory, or its only context.
        worker = stack.enter_context(Worker(card, lazy=job.settings.sanitize))
        cpu_check = stack.enter_context(CpuCheck(job, card))
        builds = stack.enter_context(Builds(job, card.info))
        problems = plan_job(job, card.info, builds.names)
        keys = [problem.key for problem in problems]
        with (
            RunWriter(folder, job, card, copies, keys, resume) as writer,
            ThreadPoolExecutor(1) as saver,
        ):
            engine = Engine(job, card, problems, builds, worker, saver, writer, cpu_check)
            # Two threads must not import SciPy at once.
            scipy.result()
            draws = card.info.kind == "cuda" or len(job.experiment.variants) > 1
            report = imports.submit(_warm_up, draws)
            engine.run()
            report.result()
            engine.profile()
            cpu_check.finish(writer)
            writer.finish()
        # The card is free for another job while the report is drawn.
        stack.close()
        from gpubench.report.build import write_report
        from gpubench.store.run import load

        run = load(folder)
        if len(worker.case_errors) == len(problems) > 0:
            write_report(run, analyse=False)
            raise InputError(message_of(worker.case_errors[keys[0]]))
        write_report(run, analyse=True, code_folders=job.experiment.folders)
        copies.save_after_analysis(folder)
    return replace(run, manifest=manifest.read(folder))


class Engine:
    """Runs the problems that are not yet saved, one after another."""

    def __init__(
        self,
        job: Job,
        card: Card,
        problems: Sequence[Problem],
        builds: Builds,
        worker: Worker,
        saver: Executor,
        writer: RunWriter,
        cpu_check: CpuCheck,
    ) -> None:
        self._job, self._problems, self._writer = job, problems, writer
        self._pending = [problem for problem in problems if problem.key not in writer.done]
        builds.start(self._rows_to_compile())
        tools = [name for name in ("sanitize", "profile") if getattr(job.settings, name)]
        if card.info.kind == "host":
            writer.note(notes=[f"`{name}` did nothing: it needs a GPU." for name in tools])
            tools = []
        review = Review(job.caller)
        for problem in problems:
            if problem.check_only:
                review.note_small_rows(writer.rows_of(problem.key))
        self._stages = Stages(
            builds=builds,
            prebuilding=Prebuilding(job, card, self._pending),
            sanitizing=Sanitizing(card, self._pending if "sanitize" in tools else [], builds),
            worker=worker,
            row_maker=RowMaker(job, card.info),
            review=review,
            saver=saver,
            writer=writer,
            cpu_check=cpu_check,
            profiling=Profiling(card, builds, writer, job.caller) if "profile" in tools else None,
        )

    def run(self) -> None:
        work = {problem: self._work_of(problem) for problem in self._pending}
        with Progress(sum(work.values())) as progress:
            for problem in self._problems:
                if problem in work:
                    for rows, done in ProblemRun(self._job, problem, self._stages).batches():
                        progress.advance(rows, problem.key, min(done, work[problem]))
                self._stages.cpu_check.add_winners(problem, self._writer)
        if changed := self._stages.review.changes(self._writer.rows.values()):
            self._writer.add(None, changed, [])

    def profile(self) -> None:
        if profiling := self._stages.profiling:
            self._stages.worker.stop()
            profiling.run(self._problems, only_best=self._job.settings.profile == "best")

    def _rows_to_compile(self) -> Iterator[tuple[Problem, int]]:
        for problem in self._pending:
            saved = problem.by_position(self._writer.rows_of(problem.key))
            for position in sure_to_run(self._job, problem):
                if position not in saved:
                    yield problem, position

    def _work_of(self, problem: Problem) -> float:
        """For the progress bar. A search's work is counted in seconds, and any other in rows."""
        search_s = self._job.settings.search_s
        if not search_s:
            return len(problem)
        return 0 if problem.check_only else search_s


def _import_scipy(job: Job, card: Card) -> None:
    """Those parts of it that the job will need."""
    if card.info.kind == "cuda":
        t_quantile(STAGES[0])
    if job.settings.search_s:
        import gpubench.jobs.search  # noqa: F401


def _warm_up(draws: bool) -> None:
    from gpubench.report.build import warm_up

    warm_up(draws)


@contextmanager
def _quick_thread_switches() -> Iterator[None]:
    """The job's thread gives up the interpreter for each message from the worker.

    By default it would then wait 5 ms to get it back from a thread that imports or saves.
    """
    with ExitStack() as undo:
        # A job in another thread may have shortened it already, and will then put it back.
        if (usual_s := sys.getswitchinterval()) > 2 * _SWITCH_INTERVAL_S:
            sys.setswitchinterval(_SWITCH_INTERVAL_S)
            undo.callback(sys.setswitchinterval, usual_s)
        yield

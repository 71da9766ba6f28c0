"""Runs a sweep's jobs through a launcher, reports each as it ends, and merges what they leave."""

from __future__ import annotations

import json
import math
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gpubench.config.job import Job
from gpubench.config.launching import Multirun, SweepJob
from gpubench.errors import InputError
from gpubench.jobs.attempt import Ending, Entry, Reporter
from gpubench.jobs.plan import check_functions, check_size
from gpubench.report.words import count, say
from gpubench.store.folder import HYDRA, UNFINISHED, claimed
from gpubench.store.portable import portable

if TYPE_CHECKING:
    from gpubench.store.run import Run

_POLL_S = 0.25
# Among the working files: each of the user's files, as the first job to read it saw it.
_FIRST_SEEN = "first_seen"
_SUBMITIT = ".submitit"
_VISIBLE = "CUDA_VISIBLE_DEVICES"


class _NothingRan(InputError):
    """Every job's input was wrong, in a way that only its device or its kernels could show."""


class NewSweep:
    """Valid jobs and the folder that they will get. Nothing is written until it starts."""

    def __init__(self, overrides: Sequence[str], config_dir: Path | None = None) -> None:
        self._multirun = Multirun(overrides, config_dir)
        self.folder = self._multirun.folder
        for each in self._multirun.jobs:
            check_size(each.job.experiment)
            check_functions(each.job.experiment)

    def start(self) -> Run:
        multirun = self._multirun
        for folder in (self.folder, *(each.folder for each in multirun.jobs)):
            refuse_if_used(folder)
        # A search's jobs are known only once it has chosen them.
        known = [] if multirun.is_search else multirun.jobs
        sweep = Sweep(multirun, [_entry(job, self.folder) for job in known])

        def launch(reporter: Reporter) -> None:
            multirun.launch(partial(_run_and_report, reporter, self.folder))

        with _undone_if_nothing_ran(self.folder):
            return sweep.run(launch, is_new=True)


def _entry(sweep_job: SweepJob, sweep_folder: Path) -> Entry:
    job = sweep_job.job
    return {
        "job": sweep_job.number,
        "folder": os.path.relpath(sweep_job.folder.resolve(), sweep_folder.resolve()),
        "overrides": job.overrides,
        "experiment": job.experiment.name,
        "config": job.config,
        "error": None,
    }


def _run_and_report(reporter: Reporter, sweep_folder: Path, sweep_job: SweepJob) -> float:
    job = replace(sweep_job.job, first_seen=reporter.folder / _FIRST_SEEN)
    return reporter(_entry(sweep_job, sweep_folder), partial(_run, job, sweep_job.folder))


def _run(job: Job, folder: Path) -> Run:
    from gpubench.jobs.engine import run_job

    return run_job(job, folder)


class Sweep:
    """Runs the `pending` jobs for `-m`, `resume` or `rerun`, and merges them with those `done`."""

    def __init__(
        self, multirun: Multirun, pending: Iterable[Entry], done: Iterable[Entry] = ()
    ) -> None:
        self._multirun, self._folder = multirun, multirun.folder
        self._pending = {entry["job"]: entry for entry in pending}
        self._done = list(done)
        self._endings: dict[int, Ending] = {}

    def run(self, launch: Callable[[Reporter], None], is_new: bool = False) -> Run:
        from gpubench.report.build import write_report
        from gpubench.store.merge import merge

        self._folder.mkdir(parents=True, exist_ok=True)
        with claimed(self._folder):
            # Also before the jobs, so that a sweep that is killed still loads and resumes.
            merge(self._folder, self._entries(None))
            unfinished = "it was interrupted"
            try:
                unfinished = self._launch(launch)
                _keep_only_logs(self._folder / _SUBMITIT)
            finally:
                if is_new:
                    self._refuse_if_nothing_ran(unfinished)
                run = merge(self._folder, self._entries(unfinished))
                write_report(run, analyse=False)
        return run

    def _launch(self, launch: Callable[[Reporter], None]) -> str:
        """Runs the jobs. Returns the error of any that ended without a word."""
        launcher = self._multirun.launcher
        # submitit_local hides every card from its jobs. Leases share them out instead.
        environment = {_VISIBLE: os.environ.get(_VISIBLE)} if launcher == "submitit_local" else {}
        reporter = Reporter(self._folder / UNFINISHED, launcher != "basic", environment)
        jobs = "" if self._multirun.is_search else f" {count(len(self._pending), 'job')}"
        say(f"Sweeping{jobs} with the {launcher} launcher into {self._folder}")
        try:
            with self._watching(reporter.folder):
                launch(reporter)
        except KeyboardInterrupt as interrupt:
            if launcher == "submitit_slurm":
                interrupt.add_note(
                    "Jobs in Slurm's queue go on, unless you stop them with scancel."
                )
            raise
        except Exception as error:
            culprit = "sweeper" if self._multirun.is_search else f"{launcher} launcher"
            say(f"The {culprit} failed: {error}")
            return f"the {culprit} failed: " + str(error).strip().partition("\n")[0]
        if self._multirun.is_search and self._endings:
            self._announce_best()
        return "it ended without saying why"

    def _announce_best(self) -> None:
        best = min(self._endings, key=lambda job: self._endings[job].time_us)
        time_us = self._endings[best].time_us
        if math.isfinite(time_us):
            say(f"The best was {self._named(best)}, at {time_us:.4g} µs.")
        else:
            say("No job was timed, so none is the best.")

    @contextmanager
    def _watching(self, reports: Path) -> Iterator[None]:
        """Until the block ends, announces each job whose report appears in that folder."""
        ended = threading.Event()

        def watch() -> None:
            while not ended.wait(_POLL_S):
                self._announce(reports)

        # A sweep that was killed has left its own.
        shutil.rmtree(reports, ignore_errors=True)
        reports.mkdir(exist_ok=True)
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()
            self._announce(reports)
            shutil.rmtree(reports, ignore_errors=True)

    def _announce(self, reports: Path) -> None:
        from gpubench.store.merge import register

        reported = {int(path.stem) for path in reports.glob("[0-9]*.json")}
        for job in sorted(reported - self._endings.keys()):
            report = json.loads((reports / f"{job}.json").read_bytes())
            # A search makes up its jobs as it goes.
            if job not in self._pending:
                self._pending[job] = report["entry"]
                register(self._folder, self._entries(None))
            if report["ending"]:
                ending = self._endings[job] = Ending(**report["ending"])
                total = "" if self._multirun.is_search else f"/{len(self._pending)}"
                say(f"[{len(self._endings)}{total}] {self._named(job)}: {ending.summary}")

    def _named(self, job: int) -> str:
        return f"job {job} ({' '.join(self._pending[job]['overrides'])})"

    def _refuse_if_nothing_ran(self, unfinished: str) -> None:
        refused = [ending.error for ending in self._endings.values() if ending.bad_input]
        if len(refused) == len(self._pending):
            raise _NothingRan(f"No job could start. {next(iter(refused), unfinished)}")

    def _entries(self, unfinished: str | None) -> list[Entry]:
        """The manifest's `jobs`. `unfinished` is the error of each job that has not ended."""
        entries = list(self._done)
        for job, entry in self._pending.items():
            error = self._endings[job].error if job in self._endings else unfinished
            entries.append({**entry, "error": error})
        return entries


def _keep_only_logs(submitit_folder: Path) -> None:
    """Deletes submitit's scripts and pickles, and takes this machine's paths out of its logs."""
    for path in submitit_folder.glob("*/*"):
        if path.suffix in (".out", ".err"):
            path.write_text(portable(path.read_text(errors="replace")))
        elif not path.is_dir():
            path.unlink()


def refuse_if_used(folder: Path) -> None:
    """Refuses a folder that holds a run: one of ours, or another Hydra application's."""
    from gpubench.store.writer import refuse_if_taken

    refuse_if_taken(folder)
    if (folder / HYDRA).exists():
        raise InputError(f"{folder} already holds a run's {HYDRA}/. Choose another folder.")


@contextmanager
def _undone_if_nothing_ran(folder: Path) -> Iterator[None]:
    """Makes the folder, and removes it again if it turns out that nothing could run."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    before = set(folder.iterdir())
    try:
        yield
    except _NothingRan:
        for path in set(folder.iterdir()) - before:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        for path in missing:
            if not any(path.iterdir()):
                path.rmdir()
        raise

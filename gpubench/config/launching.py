"""What Hydra does around a job: its folder and `.hydra/`, and for `-m` the sweep and launcher."""

import glob
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from math import prod
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override
from hydra.core.plugins import Plugins
from hydra.core.utils import env_override
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, open_dict

from gpubench.config.compose import compose, experiment_override, hydra_errors, job_of
from gpubench.config.hydra_files import save_job_config, save_sweep_config
from gpubench.config.internals import Callbacks
from gpubench.config.job import Job
from gpubench.config.loader import Loader, as_typed
from gpubench.config.overrides import parsed, quoted, tidy
from gpubench.config.paths import built_ins, expanded
from gpubench.config.tree import literal
from gpubench.errors import InputError

MAX_JOBS = 5000
_POLL_S = 0.25


class IsSweep(InputError):
    """The experiment's own config asks for a sweep."""


class Single:
    """One job, composed and validated. Hydra's own runner would make its folder too early."""

    def __init__(self, overrides: Sequence[str], config_dir: Path | None = None) -> None:
        lines, loader = tidy(overrides), Loader(config_dir)
        self._config = compose(loader, lines)
        if self._config.hydra.mode == RunMode.MULTIRUN:
            raise IsSweep("hydra.mode is MULTIRUN. Run it with gpubench -m, or set hydra.mode=RUN.")
        self.job = job_of(loader, self._config, lines)
        self.folder = _output_folder(self._config.hydra.run)

    def environment(self) -> AbstractContextManager[None]:
        """Sets the variables of `hydra.job.env_set`, until the block ends."""
        return env_override(self._config.hydra.job.env_set)

    def save(self, hydra_folder: Path) -> None:
        save_job_config(self._config, self._config.hydra, hydra_folder)


@dataclass(frozen=True)
class SweepJob:
    number: int
    job: Job
    folder: Path


# Does a job, and returns the figure that a sweeper minimises. Launchers pickle it.
JobFunction = Callable[[SweepJob], float]


class Multirun:
    """A sweep's jobs, composed and validated. Nothing is written until `launch`."""

    def __init__(self, overrides: Sequence[str], config_dir: Path | None = None) -> None:
        self._loader = Loader(config_dir)
        self._config = compose(self._loader, tidy(overrides), RunMode.MULTIRUN)
        hydra = self._config.hydra
        if hydra.job.chdir:
            raise InputError("A sweep needs hydra.job.chdir=false.")
        self.launcher: str = hydra.runtime.choices["hydra/launcher"]
        # Any other sweeper chooses its jobs as it goes. Then `jobs` holds one that it might choose.
        self.is_search = not hydra.sweeper._target_.endswith(".BasicSweeper")
        self.folder = _output_folder(hydra.sweep)
        # Each job composes its config anew, and must arrive at this very folder.
        hydra.overrides.hydra.append(f"hydra.sweep.dir={quoted(literal(str(self.folder)))}")
        with hydra_errors():
            params = hydra.sweeper.get("params") or {}
            listed = tidy([f"{key}={value}" for key, value in params.items()])
            lines = [*listed, *as_typed(hydra.overrides.task)]
            self._lines = _overrides_of_each_job(lines, self._loader, first_only=self.is_search)
            self.jobs = [self._compose(number, own) for number, own in enumerate(self._lines)]
        folders = {job.folder.resolve() for job in self.jobs}
        inside = all(self.folder.resolve() in folder.parents for folder in folders)
        if len(folders) < len(self.jobs) or not inside:
            raise InputError("hydra.sweep.subdir must give each job a folder of its own.")

    @classmethod
    def for_saved_jobs(cls, folder: Path, overrides: Sequence[str]) -> "Multirun":
        """Just a launcher, chosen by `overrides`. The jobs bring their own config and folders."""
        for line in tidy(overrides):
            if not parsed(line).key_or_group.startswith(("hydra/launcher", "hydra.launcher.")):
                raise InputError(
                    f"{line}: a saved sweep is repeated as it was. Only hydra/launcher=NAME and "
                    "hydra.launcher.KEY=VALUE can be given."
                )
        anything = experiment_override(next(iter(built_ins().values())))
        return cls([anything, f"hydra.sweep.dir={quoted(literal(str(folder)))}", *overrides])

    def launch(self, function: JobFunction) -> None:
        """Runs every job, and returns when all have ended. Raises what the launcher raises."""
        save_sweep_config(self._config, self.folder)
        self._launch(partial(_run_composed_job, self._loader, function), self._lines)

    def launch_calls(self, calls: Sequence[Callable[[], float]]) -> None:
        """As `launch`, but Hydra writes nothing for the jobs."""
        self._config.hydra.overrides.hydra.append("hydra.sweep.subdir=.")
        self._launch(partial(_run_call_of_this_job, calls), self._lines * len(calls))

    def _launch(self, function: Callable[[DictConfig], float], lines: list[list[str]]) -> None:
        config, plugins = self._config, Plugins.instance()
        # We write .hydra/ ourselves, without this machine's paths.
        config.hydra.overrides.hydra.append("hydra.output_subdir=null")
        if self.launcher == "joblib":
            _end_joblib_workers_with_us()
        # Jobs in a cluster's queue are meant to outlive the command. Others are not.
        if self.launcher == "submitit_local":
            function = partial(_run_while_parent_lives, os.getpid(), function)
        context = HydraContext(self._loader, Callbacks(config))
        parts: dict[str, Any] = {
            "hydra_context": context,
            "task_function": function,
            "config": config,
        }
        context.callbacks.on_multirun_start(config=config)
        try:
            if self.is_search:
                plugins.instantiate_sweeper(**parts).sweep(as_typed(config.hydra.overrides.task))
            elif lines:
                launcher = plugins.instantiate_launcher(**parts)
                size = config.hydra.sweeper.max_batch_size or len(lines)
                for first in range(0, len(lines), size):
                    launcher.launch(lines[first : first + size], initial_job_idx=first)
        except Exception:
            if self.launcher == "submitit_slurm":
                _wait_for_slurm(config.hydra.launcher.submitit_folder)
            raise
        context.callbacks.on_multirun_end(config=config)

    def _compose(self, number: int, lines: list[str]) -> SweepJob:
        config = self._loader.load_sweep_config(self._config, lines)
        with open_dict(config):
            config.hydra.job.num = number
        folder = self.folder / str(config.hydra.sweep.subdir)
        return SweepJob(number, job_of(self._loader, config, lines), folder)


def _run_composed_job(loader: Loader, function: JobFunction, config: DictConfig) -> float:
    """What a launcher calls for each job of a new sweep, perhaps on another machine."""
    hydra = HydraConfig.get()
    job = job_of(loader, config, as_typed(hydra.overrides.task))
    folder = Path(hydra.runtime.output_dir)
    save_job_config(config, hydra, folder / ".hydra")
    return function(SweepJob(hydra.job.num, job, folder))


def _run_call_of_this_job(calls: Sequence[Callable[[], float]], config: DictConfig) -> float:
    return calls[HydraConfig.get().job.num]()


def _run_while_parent_lives(
    pid: int, function: Callable[[DictConfig], float], config: DictConfig
) -> float:
    _end_with(pid)
    return function(config)


def _end_joblib_workers_with_us() -> None:
    """Makes joblib's workers end with this process, even those that never get a job."""
    # Hydra passes joblib no initializer, so it goes into the backend that Hydra names.
    from joblib import register_parallel_backend
    from joblib.parallel import LokyBackend

    backend = partial(LokyBackend, initializer=_end_with, initargs=(os.getpid(),))
    register_parallel_backend("loky", backend)


def _end_with(pid: int) -> None:
    """Ends this process once that one has ended, however it does."""

    def watch() -> None:
        # Unlike its folder, this link is gone while a process still waits to be reaped.
        while Path(f"/proc/{pid}/exe").exists():
            time.sleep(_POLL_S)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _output_folder(section: DictConfig) -> Path:
    """The absolute `dir` of `hydra.run` or `hydra.sweep`, once it is known that it can be made."""
    remedy = "Choose a folder with hydra.run.dir=DIR, or hydra.sweep.dir=DIR for a sweep."
    with hydra_errors():
        if not section.dir:
            raise InputError(f"The output folder's name is empty. {remedy}")
        folder = expanded(section.dir).absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise InputError(f"Cannot write in {nearest}. {remedy}")
    section.dir = literal(str(folder))
    return folder


def _overrides_of_each_job(lines: list[str], loader: Loader, first_only: bool) -> list[list[str]]:
    """Every combination of the swept values. Of two overrides with one key, the later wins."""
    # With the loader, glob() can list a group.
    given = OverridesParser.create(loader).parse_overrides(lines)
    overrides = {override.get_key_element(): override for override in given}
    choices = [_choices(override, first_only) for override in overrides.values()]
    if not 0 < prod(map(len, choices)) <= MAX_JOBS:
        raise InputError(
            f"A sweep has from 1 to {MAX_JOBS:,} jobs. One job can loop over many values of a "
            "parameter, and far faster: 'params.n=[1,2,3]'."
        )
    return [list(combination) for combination in product(*choices)]


def _choices(override: Override, first_only: bool) -> list[str]:
    """The override with each of its swept values in turn, or with just the first."""
    key, value = override.get_key_element(), override.value()
    if not override.is_sweep_override():
        return [override.input_line or ""]
    if not isinstance(value, IntervalSweep):
        values = islice(override.sweep_string_iterator(), 1 if first_only else MAX_JOBS + 1)
        return [f"{key}={each}" for each in values]
    if not first_only:
        raise InputError(
            f"{override.input_line}: the basic sweeper cannot go through an interval. "
            "Use range(), or hydra/sweeper=optuna."
        )
    return [f"{key}={value.start}"]


def _wait_for_slurm(submitit_folder: str) -> None:
    """Waits for all jobs, since the launcher gives up as soon as one of them is killed."""
    from submitit import SlurmJob

    pattern = glob.escape(submitit_folder).replace("%j", "*")
    for file in glob.glob(f"{pattern}/*_submitted.pkl"):  # noqa: PTH207
        SlurmJob(submitit_folder, Path(file).name.removesuffix("_submitted.pkl")).wait()

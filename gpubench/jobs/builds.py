"""Compiles a job's rows ahead of their turn, and makes batches of them for the worker."""

import os
from collections.abc import Iterable, Iterator, Sequence, Set
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any, Self

from gpubench.compile.pool import CompilePool
from gpubench.config.job import Job
from gpubench.devices.host.library import prefetch
from gpubench.errors import Failure
from gpubench.findings.finding import Finding
from gpubench.findings.jobs import BadExpression, NeedsGpu, NeedsModule
from gpubench.jobs.batches import SMALL_PROBLEM_ROWS
from gpubench.jobs.machine_code import MachineCode
from gpubench.jobs.problem import Problem
from gpubench.model import Build, DeviceInfo, Kernel, Status
from gpubench.report.words import say
from gpubench.variants.variant import Compiled, Configuration, Variant
from gpubench.worker.messages import Batch, Outcome

# So many rows are compiled ahead of the batch that is running.
_ROWS_AHEAD = 1024


class Builds:
    def __init__(self, job: Job, device: DeviceInfo) -> None:
        self._job, self._on_host = job, device.kind == "host"
        many = prod(map(len, job.experiment.params.values())) > SMALL_PROBLEM_ROWS
        self._pool = CompilePool(device.arch, job.settings.timeout_s, many, report=say)
        self.machine_code = MachineCode(self._pool)
        # Every batch carries this to the worker, which needs none of the long lists of values.
        self._worker_experiment = replace(job.experiment, params={}, problems=())
        cores = len(os.sched_getaffinity(0))
        # Builders wait for the pool's compilers. Helpers disassemble, and build for the CPU.
        self._builders, self._helpers = ThreadPoolExecutor(cores), ThreadPoolExecutor(cores)
        self._compiled: dict[tuple[type, Build], Future[Compiled]] = {}
        self._cpu_builds: dict[Future[Compiled], Future[None]] = {}
        self._upcoming: Iterator[tuple[Problem, int]] = iter(())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for threads in (self._builders, self._helpers):
            threads.shutdown(wait=False, cancel_futures=True)
        self._pool.__exit__(*error)

    def names(self, configurations: Sequence[Configuration]) -> list[Set[str] | None]:
        """What the code of each takes by name, or None if it does not compile."""
        self._announce(configurations)
        futures = list(map(self._compile, configurations))
        return [
            None if isinstance(future.exception(), Failure) else future.result().names
            for future in futures
        ]

    def start(self, upcoming: Iterator[tuple[Problem, int]]) -> None:
        """Compiles those rows in turn, always some way ahead of the batches."""
        self._upcoming = upcoming
        self._start_upcoming(_ROWS_AHEAD)

    def is_built(self, problem: Problem, position: int) -> bool:
        return self._start_row(problem[position]).done()

    def first_ready(self, problem: Problem, positions: list[int], count: int) -> list[int]:
        """Starts to compile all those rows, and returns the first `count` that are ready."""
        futures = {position: self._start_row(problem[position]) for position in positions}
        for position in positions:
            for reference in problem[position].references:
                self._start_row(problem[reference])
        while True:
            busy = {future for future in futures.values() if not future.done()}
            ready = [position for position, future in futures.items() if future not in busy]
            if len(ready) >= count:
                return ready[:count]
            wait(busy, return_when=FIRST_COMPLETED)

    def batch(self, problem: Problem, positions: Iterable[int]) -> tuple[Batch, dict[int, Outcome]]:
        """Waits for the rows' builds. Returns a batch of those that can run, and the rest."""
        positions = list(positions)
        for position in positions:
            self._start_row(problem[position])
        self._start_upcoming(len(positions))
        rows, cannot_run = {}, {}
        for position in positions:
            built = self._wait_for(problem, position)
            if isinstance(built, Outcome):
                cannot_run[position] = built
            else:
                rows[position] = problem[position], built
        batch = Batch(
            self._worker_experiment,
            self._job.settings,
            problem.key,
            problem.params,
            rows,
            timed=not problem.check_only,
            baselines=tuple(self._baselines(problem, positions)),
            mode=problem.mode or "forward",
            tuned=problem.tuned,
        )
        return batch, cannot_run

    def disassemble_ahead(self, batch: Batch) -> None:
        """Starts on the batch's kernels, while the worker has it."""
        kernels = [kernel for _, compiled in batch.rows.values() for kernel in compiled.kernels]
        if new_kernels := self.machine_code.not_disassembled(kernels):
            self._helpers.submit(self.machine_code.disassemble, new_kernels)

    def with_line_info(self, configuration: Configuration, kernel: Kernel) -> Path | None:
        """The cubin of a second build of the row's kernel, which is never run."""
        variant, build = configuration.variant, configuration.build
        try:
            if not self._compile(configuration).result().library:
                return self._pool(_with_line_info(kernel.build)).cubin
            # The launchers that were built together are built together again.
            files = replace(build, kernel="")
            alike = [other for _, other in self._compiled if replace(other, kernel="") == files]
            launchers = [other for other in alike if (type(variant), other) in self._compiled]
            variant.start_builds(list(map(_with_line_info, launchers)), self._pool)
            library = variant.build(_with_line_info(build), self._pool).library
        except Failure:
            return None
        return library.cubin_with(kernel.symbol) if library else None

    def _baselines(
        self, problem: Problem, positions: list[int]
    ) -> Iterator[tuple[Configuration, Compiled]]:
        """What may give the right answer: the problem's first row, and these rows' baselines."""
        for position in sorted({0, *(problem[own].baseline or 0 for own in positions)}):
            built = self._wait_for(problem, position)
            if isinstance(built, Compiled):
                yield problem[position], built

    def _wait_for(self, problem: Problem, position: int) -> Compiled | Outcome:
        """The row's compiled code, or its outcome if it cannot run here."""
        configuration, compiled = problem[position], Compiled()
        future, unmet_need = self._compile(configuration), self._unmet_need(configuration)
        try:
            # The CPU reports compile errors even in a variant that needs a GPU.
            if self._on_host or not unmet_need:
                compiled = future.result()
            if unmet_need:
                raise Failure(Status.SKIPPED, unmet_need)
            if future in self._cpu_builds:
                self._cpu_builds[future].result()
        except Failure as failure:
            launch = configuration.launch
            launched = tuple((kernel, launch) for kernel in compiled.kernels) if launch else ()
            return Outcome(position, failure.status, failure.causes, launched=launched)
        return compiled

    def _start_upcoming(self, count: int) -> None:
        configurations = [problem[position] for problem, position in islice(self._upcoming, count)]
        self._announce(configurations)
        for configuration in configurations:
            self._start_row(configuration)

    def _announce(self, configurations: Iterable[Configuration]) -> None:
        """Shows each kind of variant all its coming builds at once, so that it can combine them."""
        by_kind: dict[type[Variant], list[Build]] = {}
        for configuration in configurations:
            if not configuration.error:
                by_kind.setdefault(type(configuration.variant), []).append(configuration.build)
        for kind, builds in by_kind.items():
            kind.start_builds(builds, self._pool)

    def _start_row(self, configuration: Configuration) -> Future[Any]:
        """Starts all that a row needs built, and returns the last step."""
        future = self._compile(configuration)
        needs_cpu_build = self._on_host and not self._unmet_need(configuration)
        if needs_cpu_build and future not in self._cpu_builds:
            self._cpu_builds[future] = self._helpers.submit(self._build_for_cpu, future)
        return self._cpu_builds.get(future, future)

    def _compile(self, configuration: Configuration) -> Future[Compiled]:
        variant, build = configuration.variant, configuration.build
        if configuration.error:
            failed: Future[Compiled] = Future()
            failed.set_exception(Failure(Status.INVALID, BadExpression(configuration.error)))
            return failed
        key = type(variant), build
        if key not in self._compiled:
            self._compiled[key] = self._builders.submit(variant.build, build, self._pool)
        return self._compiled[key]

    def _build_for_cpu(self, future: Future[Compiled]) -> None:
        for kernel in future.result().kernels:
            prefetch(kernel, self._job.settings.timeout_s)

    def _unmet_need(self, configuration: Configuration) -> Finding | None:
        for need in configuration.variant.requires:
            if need == "gpu" and self._on_host:
                return NeedsGpu()
            if need != "gpu" and not _is_installed(need):
                return NeedsModule(need)
        return None


def _with_line_info(build: Build) -> Build:
    return replace(build, options=(*build.options, "-lineinfo"))


@cache
def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:
        return False

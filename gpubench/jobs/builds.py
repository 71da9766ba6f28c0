"""A job's kernels: compiled ahead of their turn, and described for the results."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence, Set
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from itertools import islice
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gpubench.compile import sass
from gpubench.compile.cache import digest
from gpubench.compile.pool import CompilePool
from gpubench.config.job import Job
from gpubench.devices.host.library import prefetch
from gpubench.errors import Failure
from gpubench.findings.finding import Finding
from gpubench.findings.jobs import BadExpression, NeedsGpu, NeedsModule
from gpubench.jobs.batches import SMALL_PROBLEM_ROWS
from gpubench.jobs.problem import Problem
from gpubench.model import Build, DeviceInfo, Kernel, Row, Status
from gpubench.report.words import say
from gpubench.variants.variant import Compiled, Configuration, Variant
from gpubench.worker.messages import Batch, Outcome

if TYPE_CHECKING:
    from gpubench.store.writer import RunWriter

# Over a row's kernels these take the maximum. The other counts add up.
_PEAKS = ("load_width_bytes", "loads_in_flight")
# So many rows are compiled ahead of the batch that is running.
_AHEAD = 1024
# A launcher's kernels may share a name, with each other or with one that NVRTC has built.
_Code = tuple[Build, str, str]


class Builds:
    def __init__(self, job: Job, device: DeviceInfo) -> None:
        self._job, self._on_host = job, device.kind == "host"
        points = prod(map(len, job.experiment.params.values()))
        many = points > SMALL_PROBLEM_ROWS
        self._pool = CompilePool(device.arch, job.settings.timeout_s, many, report=say)
        cores = len(os.sched_getaffinity(0))
        self._builders, self._helpers = ThreadPoolExecutor(cores), ThreadPoolExecutor(cores)
        self._compiled: dict[tuple[type, Build], Future[Compiled]] = {}
        self._host_libraries: dict[Future[Compiled], Future[None]] = {}
        self._upcoming: Iterator[tuple[Problem, int]] = iter(())
        self._listings: dict[_Code, tuple[str, Row]] = {}
        self._kept: dict[_Code, tuple[str, Row]] = {}
        self._flags: set[str] = set()
        self._notes: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for threads in (self._builders, self._helpers):
            threads.shutdown(wait=False, cancel_futures=True)
        self._pool.__exit__(*error)

    def _submit(self, configuration: Configuration) -> Future[Compiled]:
        variant, build = configuration.variant, configuration.build
        if configuration.error:
            failed: Future[Compiled] = Future()
            failed.set_exception(Failure(Status.INVALID, BadExpression(configuration.error)))
            return failed
        if (key := (type(variant), build)) not in self._compiled:
            self._compiled[key] = self._builders.submit(variant.build, build, self._pool)
        return self._compiled[key]

    def _announce(self, configurations: Iterable[Configuration]) -> None:
        """Shows each kind of variant all its coming builds at once, so that it can combine them."""
        by_kind: dict[type[Variant], list[Build]] = {}
        for each in configurations:
            if not each.error:
                by_kind.setdefault(type(each.variant), []).append(each.build)
        for kind, builds in by_kind.items():
            kind.start_builds(builds, self._pool)

    def names(self, configurations: Sequence[Configuration]) -> list[Set[str] | None]:
        """What the code of each takes by name, or None if it does not compile."""
        self._announce(configurations)
        futures = list(map(self._submit, configurations))
        return [None if isinstance(f.exception(), Failure) else f.result().names for f in futures]

    def start(self, upcoming: Iterator[tuple[Problem, int]]) -> None:
        """Compiles those rows in turn, always some way ahead of the batches."""
        self._upcoming = upcoming
        self._go_on(_AHEAD)

    def _go_on(self, count: int) -> None:
        configurations = [problem[position] for problem, position in islice(self._upcoming, count)]
        self._announce(configurations)
        for each in configurations:
            self._begin(each)

    def _begin(self, each: Configuration) -> Future[Any]:
        """Starts all that a row needs built, and returns the last of it."""
        future = self._submit(each)
        if self._on_host and not self._unmet(each) and future not in self._host_libraries:
            self._host_libraries[future] = self._helpers.submit(self._for_host, future)
        return self._host_libraries.get(future, future)

    def first_ready(self, problem: Problem, positions: list[int], count: int) -> list[int]:
        futures = {position: self._begin(problem[position]) for position in positions}
        for position in positions:
            for other in problem[position].references:
                self._begin(problem[other])
        while True:
            busy = {future for future in futures.values() if not future.done()}
            if len(ready := [at for at, it in futures.items() if it not in busy]) >= count:
                return ready[:count]
            wait(busy, return_when=FIRST_COMPLETED)

    def _for_host(self, future: Future[Compiled]) -> None:
        for kernel in future.result().kernels:
            prefetch(kernel, self._job.settings.timeout_s)

    def batch(self, problem: Problem, positions: Iterable[int]) -> tuple[Batch, dict[int, Outcome]]:
        """Those of the rows that can run, and the outcomes of those that cannot."""
        rows, settled, positions = {}, {}, list(positions)
        baselines = {0, *(problem[at].baseline or 0 for at in positions)}
        for position in positions:
            self._begin(problem[position])
        self._go_on(len(positions))
        for position in dict.fromkeys([*positions, *baselines]):
            each, compiled = problem[position], Compiled()
            future, unmet = self._submit(each), self._unmet(each)
            try:
                if self._on_host or not unmet:
                    compiled = future.result()
                if unmet:
                    raise Failure(Status.SKIPPED, unmet)
                if future in self._host_libraries:
                    self._host_libraries[future].result()
                rows[position] = each, compiled
            except Failure as failure:
                known = tuple((kernel, each.launch) for kernel in compiled.kernels if each.launch)
                settled[position] = Outcome(
                    position, failure.status, failure.causes, launched=known
                )
        job, timed = self._job, not problem.check_only
        first = tuple(rows[at] for at in sorted(baselines) if at in rows)
        batch = Batch(
            job.experiment,
            job.settings,
            problem.key,
            problem.params,
            rows,
            timed,
            baselines=first,
            mode=problem.mode or "forward",
            tuned=problem.tuned,
        )
        extra = baselines.difference(positions)
        return batch.without(extra), {at: it for at, it in settled.items() if at not in extra}

    def _unmet(self, configuration: Configuration) -> Finding | None:
        for need in configuration.variant.requires:
            if need == "gpu" and self._on_host:
                return NeedsGpu()
            if need != "gpu" and not _installed(need):
                return NeedsModule(need)
        return None

    def disassemble_ahead(self, batch: Batch) -> None:
        """Starts on the batch's kernels, while the worker has it."""
        kernels = [kernel for _, compiled in batch.rows.values() for kernel in compiled.kernels]
        self._helpers.submit(self.disassemble, kernels)

    def disassemble(self, kernels: Sequence[Kernel]) -> None:
        """Disassembles the kernels, in one go, and counts what is in them."""
        along = kernels
        for kernel in kernels:
            if _code(kernel) not in self._listings:
                listing, along = self._pool.disassemble(kernel, along), ()
                self._listings[_code(kernel)] = listing, sass.facts(listing)

    def keep(self, kernels: Sequence[Kernel], writer: RunWriter) -> Row:
        """Saves the code of kernels that were read, and returns the columns that describe it."""
        for kernel in kernels:
            if _code(kernel) not in self._kept:
                listing, counted = self._listings[_code(kernel)]
                name = "".join(c if c.isalnum() else "_" for c in kernel.build.kernel)[:40]
                stem = f"{name.strip('_')}-{digest(kernel.cubin.name, kernel.symbol)[:8]}"
                writer.keep_code(stem, kernel.ptx, listing)
                self._kept[_code(kernel)] = stem, counted
                self._flags.update(kernel.flags)
                self._notes.update(kernel.notes)
        stems, facts = zip(*(self._kept[_code(kernel)] for kernel in kernels), strict=True)
        columns: Row = {"code": " ".join(stems)}
        if len(facts) == 1 or not all(facts):
            return columns | facts[0]
        for column in facts[0]:
            values = [one[column] for one in facts]
            if column == "sass_hash":
                columns[column] = digest(values)[: len(values[0])]
            else:
                columns[column] = max(values) if column in _PEAKS else sum(values)
        return columns

    def with_line_info(self, configuration: Configuration, kernel: Kernel) -> Path | None:
        """The cubin of a second build of the row's kernel, which is never run."""
        variant, build = configuration.variant, configuration.build
        try:
            if not self._submit(configuration).result().library:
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

    def facts(self) -> dict[str, list[str]]:
        """For the manifest: what the compiler said of the kernels kept since the last call."""
        facts = {"flags": sorted(self._flags), "notes": sorted(self._notes)}
        self._flags, self._notes = set(), set()
        return facts


def _with_line_info(build: Build) -> Build:
    return replace(build, options=(*build.options, "-lineinfo"))


def _code(kernel: Kernel) -> _Code:
    return kernel.build, kernel.cubin.name, kernel.symbol


@cache
def _installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:
        return False

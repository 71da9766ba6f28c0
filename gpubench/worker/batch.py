"""Makes a problem's data, checks its rows, and has the right ones timed."""

import gc
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property, partial
from statistics import median_low
from typing import Any, TypeVar, cast

import numpy as np

from gpubench.check.dataset import Dataset
from gpubench.devices.protocol import Device, Profiler
from gpubench.errors import Failure, Skip
from gpubench.findings.card import PowerLimit
from gpubench.findings.finding import Finding, as_findings
from gpubench.findings.timing import OutgrowsL2
from gpubench.model import Activity, Build, Kernel, Point, Row, Status, label
from gpubench.timing.measurement import Measurement
from gpubench.timing.second_measurement import SecondMeasurement
from gpubench.timing.sustained import sustain, sustainable
from gpubench.timing.timer import Timer
from gpubench.usercode import describe
from gpubench.variants.bound import BindContext, BoundVariant
from gpubench.variants.variant import Compiled, Configuration
from gpubench.worker.messages import Batch, Finished, Outcome
from gpubench.worker.work import SLOWS_UNDER_LOAD, described

_T = TypeVar("_T")


class _Corrupted(Exception):
    """The device, or the data on it, can no longer be trusted."""


class BatchRun:
    """Each activity is announced before it starts, and each outcome once it is known."""

    def __init__(
        self,
        device: Device,
        functions: Mapping[str, Callable[..., Any]],
        batch: Batch,
        data: Dataset | None,
        send: Callable[[object], None],
    ) -> None:
        self._device, self._functions, self._batch, self._send = device, functions, batch, send
        self.data = data
        self._activity = Activity("starting")
        self._bound: dict[int, BoundVariant] = {}
        self._cautions: dict[int, list[str]] = {}
        # Another draw of the case's data, and how many there have been.
        self._other: Dataset | None = None
        self._draws = 0
        self._facts: dict[str, Any] = {}
        self._seed = (batch.settings.seed, zlib.crc32(label(batch.params).encode()))
        self._timed = batch.timed and device.stopwatch is not None

    def run(self) -> Finished:
        self._announce(Activity("making the case", allowance_s=None))
        try:
            self._make_data()
        except (Exception, SystemExit) as error:
            failure = self._as_failure(error)
            for row in self._batch.rows:
                self._send(Outcome(row, failure.status, failure.causes))
            return Finished(
                corrupted=failure.status is Status.CRASHED,
                bad_case=failure.status is Status.INVALID,
                reason=failure.message,
            )
        try:
            right = [row for row in self._batch.rows if self._attempt(row, self._check)]
            if self._timed and right:
                self._time(right)
        except _Corrupted as reason:
            return Finished(self._facts, corrupted=True, reason=str(reason))
        return Finished(self._facts)

    def _announce(self, activity: Activity) -> None:
        self._activity = activity
        self._send(activity)

    def _resolved(self, point: Point) -> Point:
        files = self._batch.experiment.files
        return {
            name: str(files[value]) if isinstance(value, str) and value in files else value
            for name, value in point.items()
        }

    def _dataset(self, seed: tuple[int, ...]) -> Dataset:
        batch, make_case = self._batch, self._functions["case"]
        kernels = [kernel for _, compiled in batch.rows.values() for kernel in compiled.kernels]
        params = self._resolved(batch.params)
        self._device.enter(None)
        data = Dataset(self._device, make_case, params, seed, kernels, batch.guard_bytes)
        if data.unknown:
            self._ask_baseline(data)
        return data

    def _ask_baseline(self, data: Dataset) -> None:
        failure = Failure(Status.SKIPPED, "it was skipped or did not compile")
        for configuration, compiled in self._batch.baselines:
            try:
                bound = self._set_up(configuration, compiled, data)
                self._announce(Activity("running the first variant"))
                bound.give_answer()
                bound.prove()
                return
            except Exception as error:
                failure = self._as_failure(error)
                if failure.status is not Status.SKIPPED:
                    break
        if failure.status is Status.COMPILED:
            message = f"Baseline needs the first variant to run, and it did not: {failure.message}"
            raise Failure(Status.COMPILED, message)
        # The other variants are not to blame.
        status = Status.INVALID if failure.status is Status.WRONG else failure.status
        raise Failure(status, f"the first variant gave no answer for Baseline: {failure.message}")

    def _other_data(self) -> Dataset:
        if self._other is None:
            self._draws += 1
            self._other = self._dataset((*self._seed, self._draws))
        return self._other

    @cached_property
    def _second_measurement(self) -> SecondMeasurement:
        return SecondMeasurement(self._device, self._columns["timing"])

    def _refuse_memory(self, row: int) -> None:
        """Raises `Failure` if the row seems to remember its answer from an earlier launch."""

        def set_up() -> BoundVariant:
            self._announce(Activity("making the case", row, allowance_s=None))
            try:
                return self._bind(row, self._other_data())
            except (MemoryError, Failure) as error:
                if self._as_failure(error).status is not Status.SKIPPED:
                    raise
                # With no room for other data, a new set-up still shows what its workspace keeps.
                self._other = None
                return self._bind(row, self._data)

        def drop_data() -> None:
            self._other = None

        self._second_measurement.refuse_kept_answer(self._bound[row], set_up, drop_data)

    def _make_data(self) -> None:
        self._data = self.data = self.data or self._dataset(self._seed)
        if self._batch.phase == "sweep":
            self._data.forget_prepared()
        case = self._data.case
        self._fingerprint = self._data.fingerprint()
        self._columns: Row = {
            "timing": case.cache or self._batch.settings.timing,
            "bytes": case.bytes,
            "ops": case.ops,
            "counts": dict(case.counts or {}),
            "inputs_hash": self._fingerprint[0],
        }

    def _set_up(
        self,
        configuration: Configuration,
        compiled: Compiled,
        data: Dataset,
        row: int | None = None,
    ) -> BoundVariant:
        knobs = self._resolved(configuration.knobs)
        self._announce(Activity("setting up", row, allowance_s=None))
        self._device.enter(None)
        context = BindContext(configuration, compiled, data, knobs, self._functions, self._compile)
        bound = configuration.variant.bind(context)
        if row is not None:
            self._bound.setdefault(row, bound)
        bound.set_up()
        # A row's later set-ups are there to be watched at their first launch.
        if row is None or self._bound[row] is bound:
            bound.warm_up()
        return bound

    def _bind(self, row: int, data: Dataset) -> BoundVariant:
        bound = self._set_up(*self._batch.rows[row], data, row)
        self._announce(Activity("checking", row))
        return bound

    def _check(self, row: int) -> None:
        bound = self._bind(row, self._data)
        self._cautions[row] = bound.judge.warnings
        watched = self._timed and bound.runs_host_code and not bound.own_clock
        try:
            bound.prove()
        except Failure as failure:
            # An escape may be why it is wrong, and says more.
            if watched and failure.status is Status.WRONG:
                self._second_measurement.refuse_untimed_work(bound)
            raise
        if watched:
            self._second_measurement.refuse_untimed_work(bound)
            if self._batch.phase == "sweep":
                self._refuse_memory(row)
        # What an earlier launch left behind may be right for the same inputs, and only for those.
        if bound.has_variables:
            self._announce(Activity("making the case", row, allowance_s=None))
            for again in (self._bind(row, self._other_data()), bound):
                again.verify(again.action_on(0), when="on a change of inputs")
        if row in self._batch.marks:
            self._announce(Activity("profiling", row, allowance_s=None))
            bound.restore(range(1))
            cast(Profiler, self._device).profile(self._batch.marks[row], bound.action_on(0))
        if not self._timed:
            self._conclude(row, Status.CHECKED)

    def _compile(self, build: Build) -> Kernel:
        interrupted = self._activity
        self._announce(Activity("compiling", interrupted.row))
        kernel = _compile(build, self._device.info.arch)
        self._announce(interrupted)
        return kernel

    def _time(self, rows: list[int]) -> None:
        batch, settings, watch = self._batch, self._batch.settings, self._device.stopwatch
        assert watch
        if self._other:
            self._other = None
            gc.collect()
        timer = Timer(
            self._device,
            self._columns["timing"],
            self._second_measurement,
            settings.margin,
            settings.budget_s,
            np.random.default_rng([*self._seed, *rows]),
            self._announce,
            batch.careful,
            batch.contenders,
        )
        workloads = {row: self._bound[row] for row in rows}
        references = {row: batch.rows[row][0].references for row in rows}
        measured = self._guarded(partial(timer.measure, workloads, references))
        self._recheck(measured, "after being timed")
        cold_bytes = self._device.info.l2_bytes if timer.cache == "cold" else 0
        loaded = sustainable(measured, cold_bytes) if batch.is_sustained else {}
        states = timer.card_states
        if loaded:
            states = self._guarded(partial(sustain, watch, loaded, timer.rng, self._announce))
            self._recheck(loaded, "under load")
        clocks = {
            name: _typical(getattr(state, name) for state in states)
            for name in ("sm_clock_mhz", "memory_clock_mhz")
        }
        self._facts = {
            "clocks": clocks,
            "copy_gb_per_s": watch.copy_gb_per_s(),
            "block_start_ns": watch.block_start_ns(),
        }
        disturbances = {warning for state in states for warning in state.warnings}
        # A case that pins the mode knows that its data outgrows the cache.
        expected: set[Finding | str] = {OutgrowsL2()} if self._data.case.cache else set()
        expected |= {PowerLimit(), SLOWS_UNDER_LOAD} if settings.load == "sustained" else set()
        shared = {
            "timer": "graph" if all(each.captured for each in measured.values()) else "events",
            "copies_bytes": timer.copies_bytes,
            "sm_clock_mhz": clocks["sm_clock_mhz"],
        }

        def conclude(row: int) -> None:
            self._announce(Activity("timing", row))
            each, bound = measured[row], self._bound[row]
            if each.failure:
                raise each.failure
            columns, remarks = described(bound, each, watch)
            found: set[Finding | str] = {*disturbances, *each.warnings, *remarks}
            warnings = sorted(found - expected, key=str)
            self._conclude(row, Status.OK, (), warnings, each.columns(), **shared | columns)

        for row in measured:
            self._attempt(row, conclude)

    def _guarded(self, timing: Callable[[], _T]) -> _T:
        try:
            return timing()
        except Exception as error:
            failure = self._as_failure(error)
            if self._activity.row is not None:
                self._conclude(self._activity.row, failure.status, failure.causes)
            raise _Corrupted(failure.message) from error

    def _recheck(self, measured: Mapping[int, Measurement], when: str) -> None:
        """Times are kept only if all were taken among right kernels, on unharmed data."""

        def recheck(row: int) -> None:
            self._announce(Activity("checking", row))
            self._bound[row].verify(measured[row].replay.run, measured[row].copies, when=when)

        if not all([self._attempt(row, recheck) for row in measured]):  # noqa: C419
            raise _Corrupted

    def _attempt(self, row: int, work: Callable[[int], None]) -> bool:
        """Whether the work went well. If not, that is the row's outcome."""
        try:
            work(row)
        except (Exception, SystemExit) as error:
            failure = self._as_failure(error)
        else:
            return True
        self._conclude(row, failure.status, failure.causes)
        if failure.status is Status.CRASHED or self._data.fingerprint() != self._fingerprint:
            raise _Corrupted
        return False

    def _as_failure(self, error: BaseException) -> Failure:
        if isinstance(error, Failure) and error.status is Status.CRASHED:
            return error
        try:
            # A fault on the GPU surfaces in whichever call comes next, and fails all later ones.
            self._device.synchronize()
        except Failure as crash:
            return crash
        if isinstance(error, Failure):
            return error
        if isinstance(error, Skip):
            return Failure(Status.SKIPPED, str(error))
        if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
            free_bytes = self._device.free_bytes()
            return Failure(
                Status.SKIPPED, f"needs more memory than the {free_bytes:,} bytes free: {error}"
            )
        return Failure(Status.INVALID, describe(error, *self._batch.experiment.folders))

    def _conclude(
        self,
        row: int,
        status: Status,
        causes: tuple[Finding, ...] = (),
        warnings: Iterable[Finding | str] = (),
        samples: dict[str, np.ndarray] | None = None,
        **columns: Any,
    ) -> None:
        bound = self._bound.get(row)
        launched = tuple(bound.launched.values()) if bound else ()
        warnings = (*self._data.warnings, *self._cautions.get(row, ()), *warnings)
        columns = self._columns | columns
        outcome = row, status, causes, as_findings(warnings), launched, columns, samples or {}
        self._send(Outcome(*outcome, returns_outputs=bool(bound and bound.returns_outputs)))


def _typical(clocks_mhz: Iterable[int | None]) -> int | None:
    known = [clock for clock in clocks_mhz if clock]
    return median_low(known) if known else None


@cache
def _compile(build: Build, arch: str) -> Kernel:
    from gpubench.compile.kernel import compile_kernel

    return compile_kernel(build, arch)

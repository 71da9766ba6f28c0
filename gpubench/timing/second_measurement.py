"""The second measurement: one launch on its own, by a clock that sees every stream.

The timer assumes that work stays on its stream, forgets between launches, and reads only the
copies that it was given. Each function here tests one of those.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from statistics import median

from gpubench.devices.protocol import Action, Device, Reading, Stopwatch
from gpubench.errors import Failure
from gpubench.findings.card import PowerLimit
from gpubench.findings.finding import Finding
from gpubench.findings.timing import (
    CardMayBeCause,
    KeptAnswer,
    WorkOnOtherStream,
    WorkOnOtherThread,
)
from gpubench.model import CacheMode, Status
from gpubench.timing.overhead import measure_overhead, measure_tick_us
from gpubench.timing.workload import Workload

_FIRST, _SECOND = range(1), range(1, 2)
# A suspicion must come up so many times in a row.
TRIES = 3
_THREAD_WAIT_S = 0.02


@dataclass(frozen=True)
class _Allowance:
    """By how much two honest measurements may differ."""

    fixed_us: float
    share: float


_OTHER_STREAM, _OTHER_STREAM_WITH_HOST = _Allowance(1.5, 0.01), _Allowance(25, 0.01)
_FIRST_LAUNCH, _FIRST_LAUNCH_WITH_HOST = _Allowance(1.5, 0.1), _Allowance(100, 0.25)
# The first use of a new stream or plan costs the host this much.
_NEW_SET_UP_WITH_HOST = _Allowance(1000, 0.25)
# A launch also leaves its code in L2 for the next, which is fair, and can be worth a microsecond.
_WARMED, _WARMED_CODE = _Allowance(0.3, 0.02), _Allowance(1.5, 0.05)
# A lone launch starts on an idle card, and finds its code cold. This is for each of its kernels.
_LONE_KERNEL_US, _LONE_SHARE = 2, 0.1


@dataclass
class SecondMeasurement:
    """One serves a whole batch: first its check, and then its timer."""

    device: Device
    cache: CacheMode

    def __post_init__(self) -> None:
        assert self.device.stopwatch
        self._watch = self.device.stopwatch

    def _exceeds(self, time_us: float, base_us: float, allowance: _Allowance) -> bool:
        fixed_us = allowance.fixed_us + measure_tick_us(self._watch)
        return time_us - base_us > fixed_us + allowance.share * base_us

    def _readings(self, workload: Workload, count: int = 3, copy: int = 0) -> list[Reading]:
        launch, copies = workload.action_on(copy), range(copy, copy + 1)

        def before() -> None:
            if self.cache == "hot":
                workload.restore(copies)
                launch()
            _afresh(workload, copies)

        return _read(self._watch, before, launch, self.cache, count)

    def time_us(self, workload: Workload, copy: int = 0) -> float:
        """What one launch takes with its outputs poisoned, less the cost of the clock."""
        least_us = min(each.all_streams_us for each in self._readings(workload, 2, copy))
        return least_us - _empty(self._watch, self.cache).all_streams_us

    def waits_for_host(self, workload: Workload) -> bool:
        return self._readings(workload, 1)[0].waited_for_host

    def contradicts(self, alone_us: float, time_us: float, kernels: int) -> bool:
        """Whether a lone launch takes longer than its loneliness can explain."""
        allowance = _Allowance(_LONE_KERNEL_US * (kernels + 1), _LONE_SHARE)
        return self._exceeds(alone_us, time_us, allowance)

    def refuse_untimed_work(self, workload: Workload) -> None:
        """Raises `Failure` if work goes on where the end of a sample would not wait for it."""
        if self._acts_after_returning(workload):
            raise Failure(Status.INVALID, WorkOnOtherThread())
        empty = _empty(self._watch, self.cache)
        for _ in range(TRIES):
            _, usual, _ = sorted(self._readings(workload), key=lambda it: it.late_us)
            late_us = usual.late_us - empty.late_us
            allowance = _OTHER_STREAM_WITH_HOST if usual.waited_for_host else _OTHER_STREAM
            if not self._exceeds(usual.own_us + late_us, usual.own_us, allowance):
                return
        raise self.suspicion(WorkOnOtherStream(late_us))

    def suspicion(self, finding: Finding) -> Failure:
        """The failure for a finding that rests on times, with any disturbance of the card."""
        disturbances = [
            found for found in self._watch.card_state().warnings if found != PowerLimit()
        ]
        if disturbances:
            return Failure(Status.INVALID, finding, CardMayBeCause(), *disturbances)
        return Failure(Status.INVALID, finding)

    def _acts_after_returning(self, workload: Workload) -> bool:
        for _ in range(TRIES):
            workload.restore(_FIRST)
            workload.action_on(0)()
            if all(map(_is_harmless, threading.enumerate())):
                break
            # What the function has queued by now, on any stream, comes before the poison.
            self._watch.join_streams()
            workload.poison_outputs()
            time.sleep(_THREAD_WAIT_S)
            self.device.synchronize()
            if not workload.still_poisoned():
                return True
        self.device.synchronize()
        return False

    def refuse_kept_answer(
        self, known: Workload, set_up: Callable[[], Workload], drop_data: Callable[[], None]
    ) -> None:
        """Raises `Failure` if its first launch on data that it has never seen is the slowest.

        `set_up` binds `known` anew to other data, which stays the same until `drop_data`.
        """
        for _ in range(TRIES):
            kept = self._kept_answer(known, set_up)
            if kept is None:
                return
            # Whatever it remembers, it now knows this data too.
            drop_data()
        assert kept
        raise self.suspicion(kept)

    def _kept_answer(self, known: Workload, set_up: Callable[[], Workload]) -> KeptAnswer | None:
        fresh = set_up()
        # Making the data has left the host's caches cold.
        _afresh(known, _FIRST)
        known.action_on(0)()
        _afresh(fresh, _FIRST)
        first = self._watch.read(fresh.action_on(0), "cold")
        later = _read(self._watch, lambda: _afresh(fresh, _FIRST), fresh.action_on(0), "cold", 3)
        later_us = median(each.all_streams_us for each in later)
        limits = [(later_us, _NEW_SET_UP_WITH_HOST if first.waited_for_host else _FIRST_LAUNCH)]
        if first.waited_for_host:
            # The host's time is in the figures, so a new set-up on data now seen is the control.
            again = set_up()
            _afresh(again, _FIRST)
            control = self._watch.read(again.action_on(0), "cold")
            limits.append((max(control.all_streams_us, later_us), _FIRST_LAUNCH_WITH_HOST))
        if not any(self._exceeds(first.all_streams_us, *limit) for limit in limits):
            return None
        empty_us = _empty(self._watch, "cold").all_streams_us
        return KeptAnswer(first.all_streams_us - empty_us, max(later_us - empty_us, 0))

    def helps_the_next(self, workload: Workload) -> bool:
        """Whether a launch is quicker straight after one on another copy of the data."""
        launch, previous = workload.action_on(0), workload.action_on(1)
        evict = self._watch.evict if self.cache == "cold" else lambda: None

        def apart() -> None:
            _afresh(workload, _SECOND)
            previous()
            _afresh(workload, _FIRST)
            evict()

        def together() -> None:
            _afresh(workload, range(2))
            evict()
            previous()

        def typical_us(before: Action) -> float:
            readings = _read(self._watch, before, launch, "hot", 5)
            if any(each.waited_for_host for each in readings):
                return 0
            return median(each.all_streams_us for each in readings)

        def helped() -> bool:
            apart_us, together_us = typical_us(apart), typical_us(together)
            allowance = _WARMED_CODE if workload.copies_share_no_memory() else _WARMED
            return together_us > 0 and self._exceeds(apart_us, together_us, allowance)

        return all(helped() for _ in range(TRIES))


def _is_harmless(thread: threading.Thread) -> bool:
    """Those of progress bars and notebooks launch nothing."""
    origin = getattr(thread, "_target", None) or type(thread)
    library = str(getattr(origin, "__module__", "")).partition(".")[0]
    ours = thread is threading.current_thread()
    return ours or library in ("rich", "tqdm", "ipykernel", "IPython")


def _afresh(workload: Workload, copies: range) -> None:
    workload.restore(copies)
    workload.forget(copies)


def _read(
    watch: Stopwatch, before: Callable[[], object], launch: Action, cache: CacheMode, count: int
) -> list[Reading]:
    """The host may be late once, as when it loads a module."""
    readings: list[Reading] = []
    forgiven = False
    while len(readings) < count:
        before()
        reading = watch.read(launch, cache)
        if reading.waited_for_host and not forgiven:
            forgiven = True
        else:
            readings.append(reading)
    return readings


@cache
def _empty(watch: Stopwatch, cache: CacheMode) -> Reading:
    """What the clock reads beyond an empty kernel's own time."""
    floor_us = measure_overhead(watch, True, cache).floor_us or 0
    readings = _read(watch, lambda: watch.hand_over(0), watch.empty_launch, cache, 15)
    own_us = median(each.own_us for each in readings) - floor_us
    return Reading(own_us, median(each.all_streams_us for each in readings) - floor_us, False)

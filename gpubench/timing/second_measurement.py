"""The second measurement cross-checks the timer: one launch, by a clock that sees every stream.

The timer assumes that work stays on its stream, keeps nothing between launches, and reads only
the copies that it was given. This module tests those assumptions.
"""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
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
from gpubench.timing.schedule import LONG_LAUNCH_US
from gpubench.timing.workload import Workload

# Which of the timer's copies of the data a launch uses.
_FIRST_COPY, _SECOND_COPY, _BOTH_COPIES = range(1), range(1, 2), range(2)
# A suspicion must come up so many times in a row.
TRIES = 3
_THREAD_WAIT_S = 0.02


@dataclass(frozen=True)
class _Allowance:
    """By how much two honest measurements may differ: a fixed time, plus a share of the time."""

    fixed_us: float
    share: float


# Those "with host" apply where the GPU waited for the host, whose delays are then in the time.
_OTHER_STREAM, _OTHER_STREAM_WITH_HOST = _Allowance(1.5, 0.01), _Allowance(25, 0.01)
_FIRST_LAUNCH, _FIRST_LAUNCH_WITH_HOST = _Allowance(1.5, 0.1), _Allowance(100, 0.25)
# The first use of a new stream or plan costs the host this much.
_NEW_SET_UP_WITH_HOST = _Allowance(1000, 0.25)
# How much quicker a launch may be straight after another. The second applies where the two share
# no data: the code that is left in L2 is fair, and can be worth a microsecond.
_WARMED, _WARMED_CODE = _Allowance(0.3, 0.02), _Allowance(1.5, 0.05)
# A single launch starts on an idle card, and finds its code cold. This is for each of its kernels.
_COLD_START_US, _COLD_START_SHARE = 2, 0.1


@dataclass(frozen=True)
class SingleLaunch:
    """What a few readings say of one launch."""

    # On all streams, less the cost of the clock.
    time_us: float
    host_us: float
    waited_for_host: bool

    @property
    def is_long(self) -> bool:
        return self.time_us > LONG_LAUNCH_US


class SecondMeasurement:
    """A batch has one instance, which its check uses first, and then its timer."""

    def __init__(self, device: Device, cache: CacheMode) -> None:
        assert device.stopwatch
        self._device, self._stopwatch, self._cache = device, device.stopwatch, cache
        # The readings that each workload's check took. The timer need not repeat them.
        self._checked: dict[Workload, list[Reading]] = {}

    def single_launch(self, workload: Workload) -> SingleLaunch:
        """One launch on the first copy, with its outputs poisoned."""
        if workload in self._checked:
            return self._summary(self._checked[workload])
        return self.measure_again(workload, 0)

    def measure_again(self, workload: Workload, copy: int) -> SingleLaunch:
        return self._summary(self._readings(workload, 2, copy))

    def contradicts(self, single_us: float, sampled_us: float, kernels: int) -> bool:
        """Whether a single launch exceeds the sampled time by more than start-up costs."""
        allowance = _Allowance(_COLD_START_US * (kernels + 1), _COLD_START_SHARE)
        return self._exceeds(single_us, sampled_us, allowance)

    def refuse_untimed_work(self, workload: Workload) -> None:
        """Raises `Failure` if work goes on where the end of a sample would not wait for it."""
        for _ in range(TRIES):
            readings = self._checked[workload] = self._readings(workload, 3)
            late_us = self._late_on_another_stream_us(readings)
            if late_us is None:
                break
        # Another thread's work can look like another stream's, and is the truer cause then.
        if self._acts_after_returning(workload):
            raise Failure(Status.INVALID, WorkOnOtherThread())
        if late_us is not None:
            raise self.suspicion(WorkOnOtherStream(late_us))

    def refuse_kept_answer(
        self, known: Workload, set_up: Callable[[], Workload], drop_data: Callable[[], None]
    ) -> None:
        """Raises `Failure` if a first launch on new data is clearly slower than later ones.

        `set_up` binds the same variant as `known` to other data. It uses the same other data each
        time, until `drop_data` is called.
        """
        for _ in range(TRIES):
            kept = self._kept_answer(known, set_up)
            if kept is None:
                return
            # Whatever it remembers, it now knows this data too.
            drop_data()
        assert kept
        raise self.suspicion(kept)

    def helps_the_next(self, workload: Workload) -> bool:
        """Whether a launch is quicker straight after one on another copy of the data."""
        launch, previous_launch = workload.action_on(0), workload.action_on(1)

        def evict_if_cold() -> None:
            if self._cache == "cold":
                self._stopwatch.evict()

        def clean_up_between() -> None:
            _reset(workload, _SECOND_COPY)
            previous_launch()
            _reset(workload, _FIRST_COPY)
            evict_if_cold()

        def nothing_between() -> None:
            _reset(workload, _BOTH_COPIES)
            evict_if_cold()
            previous_launch()

        for _ in range(TRIES):
            apart = _read(self._stopwatch, clean_up_between, launch, "hot", 5)
            together = _read(self._stopwatch, nothing_between, launch, "hot", 5)
            if any(reading.waited_for_host for reading in apart + together):
                return False
            allowance = _WARMED_CODE if workload.copies_share_no_memory() else _WARMED
            if not self._exceeds(_median_us(apart), _median_us(together), allowance):
                return False
        return True

    def suspicion(self, finding: Finding) -> Failure:
        """The failure for a finding that rests on times, with any disturbance of the card."""
        warnings = self._stopwatch.card_state().warnings
        disturbances = [warning for warning in warnings if warning != PowerLimit()]
        if disturbances:
            return Failure(Status.INVALID, finding, CardMayBeCause(), *disturbances)
        return Failure(Status.INVALID, finding)

    def _exceeds(self, time_us: float, base_us: float, allowance: _Allowance) -> bool:
        fixed_us = allowance.fixed_us + measure_tick_us(self._stopwatch)
        return time_us - base_us > fixed_us + allowance.share * base_us

    def _readings(self, workload: Workload, count: int, copy: int = 0) -> list[Reading]:
        launch, copies = workload.action_on(copy), range(copy, copy + 1)

        def before() -> None:
            if self._cache == "hot":
                workload.restore(copies)
                launch()
            _reset(workload, copies)

        return _read(self._stopwatch, before, launch, self._cache, count)

    def _summary(self, readings: Sequence[Reading]) -> SingleLaunch:
        quickest = min(readings, key=lambda reading: reading.all_streams_us)
        time_us = quickest.all_streams_us - _clock_cost(self._stopwatch, self._cache).all_streams_us
        # A launch that synchronises also waits out the kernel with which we block the stream.
        host_us = min(quickest.host_us, time_us)
        return SingleLaunch(time_us, host_us, quickest.waited_for_host)

    def _late_on_another_stream_us(self, readings: Sequence[Reading]) -> float | None:
        """How long after our stream another one ended, or None if that is within noise."""
        typical = sorted(readings, key=lambda reading: reading.late_us)[(len(readings) - 1) // 2]
        late_us = typical.late_us - _clock_cost(self._stopwatch, self._cache).late_us
        allowance = _OTHER_STREAM_WITH_HOST if typical.waited_for_host else _OTHER_STREAM
        if self._exceeds(typical.own_us + late_us, typical.own_us, allowance):
            return late_us
        return None

    def _acts_after_returning(self, workload: Workload) -> bool:
        """Whether another thread writes the outputs after a launch has returned."""
        for _ in range(TRIES):
            if not self._may_use_a_thread(workload):
                return False
            # What the function has queued by now, on any stream, comes before the poison.
            self._stopwatch.join_streams()
            workload.poison_outputs()
            time.sleep(_THREAD_WAIT_S)
            self._device.synchronize()
            if not workload.still_poisoned():
                return True
        return False

    def _may_use_a_thread(self, workload: Workload) -> bool:
        """Launches once, and says whether any thread is then alive that could go on working."""
        # A thread that a long launch left at work is still alive, so we need not launch again.
        if self.single_launch(workload).is_long and not other_threads_exist():
            return False
        workload.restore(_FIRST_COPY)
        workload.action_on(0)()
        if other_threads_exist():
            return True
        self._device.synchronize()
        return False

    def _kept_answer(self, known: Workload, set_up: Callable[[], Workload]) -> KeptAnswer | None:
        on_known_data = self.single_launch(known)
        fresh = set_up()
        if not on_known_data.is_long:
            # Making the data has left the host's caches cold.
            _reset(known, _FIRST_COPY)
            known.action_on(0)()
        first = self._first_launch(fresh)
        clock_us = _clock_cost(self._stopwatch, "cold").all_streams_us
        first_us = first.all_streams_us - clock_us
        # A long launch has been timed on known data already, which saves repeating it.
        if on_known_data.is_long and not self._exceeds(
            first_us, on_known_data.time_us, _FIRST_LAUNCH
        ):
            return None
        reset = partial(_reset, fresh, _FIRST_COPY)
        later_us = _median_us(_read(self._stopwatch, reset, fresh.action_on(0), "cold", 3))
        if first.waited_for_host:
            # The host's time is in the figures, so we compare with another new set-up, on data
            # that the variant has now seen.
            control_us = max(self._first_launch(set_up()).all_streams_us, later_us)
            limits = [(later_us, _NEW_SET_UP_WITH_HOST), (control_us, _FIRST_LAUNCH_WITH_HOST)]
        else:
            limits = [(later_us, _FIRST_LAUNCH)]
        if any(self._exceeds(first.all_streams_us, *limit) for limit in limits):
            return KeptAnswer(first_us, max(later_us - clock_us, 0))
        return None

    def _first_launch(self, workload: Workload) -> Reading:
        _reset(workload, _FIRST_COPY)
        return self._stopwatch.read(workload.action_on(0), "cold")


def other_threads_exist() -> bool:
    """Whether any thread is alive but ours, and those of progress bars and notebooks."""
    for thread in threading.enumerate():
        origin = getattr(thread, "_target", None) or type(thread)
        library = str(getattr(origin, "__module__", "")).partition(".")[0]
        is_harmless = library in ("rich", "tqdm", "ipykernel", "IPython")
        if thread is not threading.current_thread() and not is_harmless:
            return True
    return False


def _reset(workload: Workload, copies: range) -> None:
    """Gives these copies their first values, and poisons their outputs."""
    workload.restore(copies)
    workload.forget(copies)


def _median_us(readings: Sequence[Reading]) -> float:
    return median(reading.all_streams_us for reading in readings)


def _read(
    stopwatch: Stopwatch, before: Action, launch: Action, cache: CacheMode, count: int
) -> list[Reading]:
    """So many readings of the launch, or fewer if every one is long."""
    readings: list[Reading] = []
    host_was_late = False
    while len(readings) < count:
        before()
        reading = stopwatch.read(launch, cache)
        # The host may be late once, as when it loads a module. That reading does not count.
        if reading.waited_for_host and not host_was_late:
            host_was_late = True
            continue
        readings.append(reading)
        if all(taken.all_streams_us > LONG_LAUNCH_US for taken in readings):
            break
    return readings


@cache
def _clock_cost(stopwatch: Stopwatch, cache: CacheMode) -> Reading:
    """What the clock reads beyond an empty kernel's own time."""
    floor_us = measure_overhead(stopwatch, True, cache).floor_us or 0
    readings = _read(stopwatch, partial(stopwatch.hand_over, 0), stopwatch.empty_launch, cache, 15)
    own_us = median(reading.own_us for reading in readings) - floor_us
    return Reading(own_us, _median_us(readings) - floor_us, waited_for_host=False, host_us=0)

"""Times workloads against each other, and returns their samples."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np

from gpubench.devices.protocol import CardState, Device, Eager, Replay, Sample
from gpubench.errors import Failure
from gpubench.findings.timing import (
    BadClockReading,
    CaptureStoppedWorking,
    IncludesCpuTime,
    NoWork,
    OutgrowsL2,
    SamplesTooQuick,
    ShortSamples,
    TimedAlone,
)
from gpubench.model import Activity, CacheMode, Status
from gpubench.timing import schedule
from gpubench.timing.measurement import SHORTEST_US, Measurement
from gpubench.timing.overhead import delay_us, measure_overhead, measure_tick_us
from gpubench.timing.second_measurement import TRIES, SecondMeasurement
from gpubench.timing.statistics import repetition_logs
from gpubench.timing.workload import Buffer, Workload

COPIES_CAP_BYTES = 4 << 30
_HOST_PROBE_US = 500
# The most time that a row's set-ups may take, for it to move to yet another place.
_MOVING_S = 0.5


@dataclass
class Timer:
    device: Device
    cache: CacheMode
    second_measurement: SecondMeasurement
    margin: float
    # The most time for each workload beyond its first repetitions.
    budget_s: float
    rng: np.random.Generator
    # Told of each activity before it starts.
    announce: Callable[[Activity], None] = lambda _: None
    # Run each sample alone, to find out which workload fails while being timed.
    careful: bool = False
    # Given a first time for each workload, those that are worth more samples.
    contenders: Callable[[Mapping[int, float]], set[int]] = set

    def __post_init__(self) -> None:
        assert self.device.stopwatch
        self._watch = self.device.stopwatch
        self._tick_us = measure_tick_us(self._watch)
        self._all: dict[int, Measurement] = {}
        self.card_states: list[CardState] = []
        self.copies_bytes = self._spare_bytes = 0

    def measure(
        self, workloads: Mapping[int, Workload], references: Mapping[int, Sequence[int]]
    ) -> dict[int, Measurement]:
        """Samples each workload until its ratios to its references are known well enough."""
        self._all = {row: Measurement(workload) for row, workload in workloads.items()}
        for row, each in self._all.items():
            self.announce(Activity("timing", row))
            self._pilot(each)
        cap_bytes = min(COPIES_CAP_BYTES, self.device.free_bytes() // 2)
        while not self._allot_copies(cap_bytes):
            cap_bytes = self.copies_bytes // 4
        for row, each in self._all.items():
            may_share = each.workload.may_keep_state or self.cache == "hot"
            if each.launches > 1 and may_share and not each.workload.own_clock:
                self.announce(Activity("setting up", row, allowance_s=None))
                each.workload.action_on(1)
                self.announce(Activity("timing", row))
                if self.second_measurement.helps_the_next(each.workload):
                    self._isolate(each)
        self._sample(references)
        # A list, so that every row is asked.
        if not all([self._confirmed(row) for row in self._all]):  # noqa: C419
            self._sample(references)
            for row in self._all:
                self._confirmed(row)
        return self._all

    def _isolate(self, each: Measurement) -> None:
        each.launches, each.isolated, each.replays = 1, True, []
        each.warnings = each.warnings - {ShortSamples()} | {TimedAlone()}

    def _confirmed(self, row: int) -> bool:
        """Holds the samples against the second measurement. False if they must be taken again."""
        each = self._all[row]
        if each.workload.own_clock:
            return True
        if not each.replay.steps:
            each.failure = Failure(Status.INVALID, NoWork())
            return True
        self.announce(Activity("timing", row))
        kernels = each.replay.steps // each.launches
        time_us = each.time_us
        for _ in range(TRIES):
            if not self.second_measurement.contradicts(each.alone_us, time_us, kernels):
                return True
            # Side by side and on the same copies, since the card's speed and the place both count.
            each.alone_us = fmean(
                self.second_measurement.time_us(each.workload, copy) for copy in each.copies
            )
            time_us = each.launch_us(min(self._time_us([each] * 3)))
        # The host's delays are in both figures then, and vary too much to compare.
        if self.second_measurement.waits_for_host(each.workload):
            return True
        if each.launches > 1:
            self._isolate(each)
            return False
        each.failure = self.second_measurement.suspicion(SamplesTooQuick(time_us, each.alone_us))
        return True

    def _move(self, row: int, repetition: int) -> None:
        """Where small buffers and workspaces land can set the speed, so that is drawn anew."""
        each = self._all[row]
        workload = each.workload
        placement_matters = any(buffer.placement_matters for buffer in workload.buffers)
        wanted = schedule.places(
            each.launches, repetition, workload.returns_outputs and not placement_matters
        )
        movable = (placement_matters or workload.runs_host_code) and not workload.own_clock
        movable = movable and each.set_up_s < _MOVING_S
        if not each.replays or (movable and len(each.replays) < wanted and self._has_room(each)):
            began = time.monotonic()
            each.place = len(each.replays)
            each.replays.append(self._replay(row))
            each.set_up_s += time.monotonic() - began
        else:
            each.place = repetition % len(each.replays)
        each.replay.renew()
        # Beside one long kernel, the cost of a graph's first run is nothing.
        is_long = each.replay.steps == 1 and each.alone_us > schedule.SAMPLE_US
        each.is_new = each.captured and not is_long

    def _has_room(self, each: Measurement) -> bool:
        """A set-up may allocate anything, so moves stop once they have taken half of what was."""
        return not each.workload.runs_host_code or self.device.free_bytes() > self._spare_bytes

    def _replay(self, row: int) -> Replay:
        each = self._all[row]
        workload = each.workload
        self.announce(Activity("setting up", row, allowance_s=None))
        eager = Eager([workload.action_on(copy) for copy in each.copies])
        self.announce(Activity("timing", row))
        if workload.own_clock:
            return eager
        workload.restore(each.copies)
        if workload.runs_host_code:
            # What only a first launch does must not be captured.
            eager.run()
            self.device.synchronize()
            workload.restore(each.copies)
        graph = self._watch.graph(eager.actions) if each.captured else None
        if each.replays:
            if each.captured and not graph:
                raise Failure(Status.INVALID, CaptureStoppedWorking())
            return graph or eager
        if graph and workload.runs_host_code:
            # A capture leaves out, without a word, work that the host waits for on another stream.
            graph.renew()
            graph = graph if workload.is_right(graph.run, each.copies) else None
        each.captured = graph is not None
        each.overhead = measure_overhead(self._watch, each.captured, self.cache)
        if not graph:
            each.launches = min(each.launches, schedule.MOST_EAGER_LAUNCHES)
        return graph or Eager(eager.actions[: each.launches])

    def _pilot(self, each: Measurement) -> None:
        if each.workload.own_clock:
            each.replays = [Eager([each.workload.action_on(0)])]
            each.alone_us, each.replays = min(self._time_us([each, each])), []
        else:
            each.alone_us = max(self.second_measurement.time_us(each.workload), SHORTEST_US)
            each.isolated = each.workload.needs_lone_launches
            each.captured = each.workload.may_be_captured and not (
                each.workload.returns_outputs
                and self.second_measurement.waits_for_host(each.workload)
            )
        action = each.workload.action_on(0)
        queued_s = []
        # The host's first few calls are slow, so it makes as many as the GPU can soon work off.
        for _ in range(int(np.clip(_HOST_PROBE_US / each.alone_us, 3, 16))):
            each.workload.restore(range(1))
            start = time.perf_counter()
            action()
            queued_s.append(time.perf_counter() - start)
        each.host_us = min(queued_s) * 1e6
        # Or a fault would surface in the next row's turn.
        self.device.synchronize()

    def _allot_copies(self, cap_bytes: int) -> bool:
        """False if memory ran out, as it can when another process takes some."""
        everyone = list(self._all.values())
        l2_bytes = self.device.info.l2_bytes
        hot = self.cache == "hot"

        def copies(launches: Sequence[int]) -> dict[Buffer, int]:
            needed: dict[Buffer, int] = {}
            for each, count in zip(everyone, launches, strict=True):
                for buffer in each.workload.buffers:
                    if buffer.consumed or not hot:
                        needed[buffer] = max(needed.get(buffer, 1), count)
            return needed

        def extra_bytes(launches: Sequence[int]) -> int:
            # Each launch of a sample returns arrays of its own, which L2 must hold too.
            returned = (
                it.workload.returned_bytes * (n - 1)
                for it, n in zip(everyone, launches, strict=True)
            )
            copied = sum(buffer.size_bytes * (n - 1) for buffer, n in copies(launches).items())
            return copied + hot * max(returned)

        # Hot copies must stay in L2, of which half is near enough to any one SM.
        limit_bytes = min(cap_bytes, l2_bytes // 2) if hot else cap_bytes

        def unless_lone(launches: Sequence[int]) -> list[int]:
            return [1 if each.isolated else n for each, n in zip(everyone, launches, strict=True)]

        launches = unless_lone(
            schedule.launches_per_sample(
                [each.alone_us for each in everyone],
                self._tick_us,
                lambda launches: extra_bytes(unless_lone(launches)) <= limit_bytes,
            )
        )
        self.copies_bytes = extra_bytes(launches)
        needed = copies(launches)
        for buffer in {buffer: None for each in everyone for buffer in each.workload.buffers}:
            count = needed.get(buffer, 1)
            try:
                buffer.extend(count, schedule.STAGES[-1] if count <= 10 else schedule.STAGES[0])
            except MemoryError:
                if not self.copies_bytes:
                    raise
                for made in needed:
                    made.extend(1, 1)
                return False
        self._spare_bytes = max(self.device.free_bytes() // 2, self.device.free_bytes() - cap_bytes)
        for each, count in zip(everyone, launches, strict=True):
            own_clock = each.workload.own_clock
            each.launches = min(count, schedule.MOST_EAGER_LAUNCHES) if own_clock else count
            if count * each.alone_us < schedule.SAMPLE_US / 20 and not each.isolated:
                each.warnings.add(ShortSamples())
            if hot and sum(buffer.size_bytes for buffer in each.workload.buffers) > l2_bytes:
                each.warnings.add(OutgrowsL2())
        return True

    def _sample(self, references: Mapping[int, Sequence[int]]) -> None:
        active = set(self._all)
        for each in self._all.values():
            each.samples = []
        rounds = schedule.rounds_per_repetition(
            [each.launches * each.alone_us for each in self._all.values()]
        )
        deadline = np.inf
        for repetition in range(schedule.STAGES[-1]):
            if repetition == schedule.FEWEST_REPETITIONS:
                ahead = self.contenders({row: self._all[row].time_us for row in active})
                active &= ahead.union(*(references[row] for row in ahead))
            if repetition == schedule.STAGES[0]:
                deadline = time.monotonic() + self.budget_s * len(self._all)
            if repetition in schedule.STAGES:
                logs = {row: repetition_logs(self._all[row].columns()) for row in active}
                active = schedule.imprecise(logs, references, self.margin)
            if not active or time.monotonic() >= deadline:
                return
            self._repetition(repetition, rounds, sorted(active))
            self.card_states.append(self._watch.card_state())

    def _repetition(self, number: int, rounds: int, rows: Sequence[int]) -> None:
        expected_us = rounds * sum(self._all[r].launches * self._all[r].alone_us for r in rows)
        # Shuffled, since a graph's bias depends on where it lands in memory.
        for row in self.rng.permutation(rows).tolist():
            self._move(row, number)
        self.announce(Activity("timing", allowance_s=expected_us * 4e-6, shared=True))
        order = [int(row) for _ in range(rounds) for row in self.rng.permutation(rows)]
        if self.careful:
            times_us = []
            for row in order:
                self.announce(Activity("timing", row))
                times_us += self._time_us([self._all[row]])
        else:
            times_us = self._time_us([self._all[row] for row in order])
        for index, (row, elapsed_us) in enumerate(zip(order, times_us, strict=True)):
            turn, position = divmod(index, len(rows))
            each = self._all[row]
            step_us = 0 if each.workload.own_clock else self._tick_us / each.launches
            place = (number, number * rounds + turn, position)
            each.samples.append((*place, elapsed_us, each.launch_us(elapsed_us), step_us))

    def _time_us(self, order: Sequence[Measurement]) -> list[float]:
        ours = [each for each in order if not each.workload.own_clock]
        times_us, waited_for_host = self._watch.time_us(
            list(map(self._sample_of, ours)), self.cache
        )
        for each, waited in zip(ours, waited_for_host, strict=True):
            if waited:
                each.warnings.add(IncludesCpuTime())
        own = iter(times_us)
        return [self._own_clock_us(e) if e.workload.own_clock else next(own) for e in order]

    def _sample_of(self, each: Measurement) -> Sample:
        written_bytes = each.workload.written_bytes if each.isolated else 0
        dirty_share = schedule.dirty_share(written_bytes, self.device.info.l2_bytes)
        before = partial(self._before_sample, each)
        return Sample(each.replay, before, delay_us(self._watch, self.rng), dirty_share)

    def _before_sample(self, each: Measurement) -> None:
        each.workload.restore(each.copies)
        # The previous sample was another variant's, which may have left other data in a hot L2.
        if self.cache == "hot" or each.is_new:
            each.is_new = False
            each.replay.run()
            each.workload.restore(each.copies)
        each.workload.forget(each.copies)

    def _own_clock_us(self, each: Measurement) -> float:
        assert each.workload.own_clock
        clock = each.workload.own_clock.clock
        each.workload.restore(each.copies)
        if self.cache == "hot":
            clock(each.replay.run)
        else:
            self._watch.evict()
        self.device.synchronize()
        elapsed_us = clock(each.replay.run)
        if not 0 < elapsed_us < np.inf:
            raise Failure(Status.INVALID, BadClockReading(elapsed_us))
        return elapsed_us

"""Times workloads against each other, and returns their samples."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np

from gpubench.devices.protocol import CardState, Device, Eager, Sample
from gpubench.errors import Failure
from gpubench.findings.timing import (
    BadClockReading,
    IncludesCpuTime,
    NoWork,
    SamplesTooQuick,
    ShortSamples,
    TimedAlone,
)
from gpubench.model import Activity, CacheMode, Status
from gpubench.timing import schedule
from gpubench.timing.copies import COPIES_CAP_BYTES, make_copies
from gpubench.timing.measurement import SHORTEST_US, Measurement, SampleTime
from gpubench.timing.overhead import measure_tick_us, random_delay_us
from gpubench.timing.replays import ReplayBuilder
from gpubench.timing.schedule import References
from gpubench.timing.second_measurement import TRIES, SecondMeasurement
from gpubench.timing.statistics import repetition_logs
from gpubench.timing.workload import Workload

# To time the host's part of a launch, we queue about this much work for the GPU.
_HOST_PROBE_US = 500
# A repetition may take so many times as long as expected before `timeout_s` starts to count.
_PATIENCE = 4


def _every_row(times_us: Mapping[int, float]) -> set[int]:
    return set(times_us)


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
    # Given a first time for each row, those that are worth more samples.
    contenders: Callable[[Mapping[int, float]], set[int]] = _every_row

    def __post_init__(self) -> None:
        assert self.device.stopwatch
        self._stopwatch = self.device.stopwatch
        self._tick_us = measure_tick_us(self._stopwatch)
        self._rows: dict[int, Measurement] = {}
        # The card's state after each repetition, and the memory that copies of the data took.
        self.card_states: list[CardState] = []
        self.copies_bytes = 0

    def measure(
        self, workloads: Mapping[int, Workload], references: References
    ) -> dict[int, Measurement]:
        """Samples each workload until its ratios to its references are known well enough."""
        self._rows = {row_id: Measurement(workload) for row_id, workload in workloads.items()}
        for row_id, row in self._rows.items():
            self.announce(Activity("timing", row_id))
            self._take_first_look(row)
        builder = self._make_copies()
        for row_id, row in self._rows.items():
            if self._launches_help_each_other(row_id):
                _time_alone(row)
        # Only a row with several launches a sample can ask for a second pass.
        for _ in range(2):
            self._sample(builder, references)
            kept = [self._hold_against_single_launch(row_id) for row_id in self._rows]
            if all(kept):
                break
        return self._rows

    def _take_first_look(self, row: Measurement) -> None:
        """Finds about how long a launch takes, and whether to try a graph."""
        workload = row.workload
        if workload.own_clock:
            row.replays = [Eager([workload.action_on(0)])]
            row.alone_us = min(self._time_us([row, row]))
            row.replays = []
            row.host_us = self._host_us(row)
            return
        single = self.second_measurement.single_launch(workload)
        row.alone_us = max(single.time_us, SHORTEST_US)
        row.timed_alone = workload.needs_lone_launches
        # A graph that left out work could seem right, if the outputs are those of an earlier call.
        graph_may_deceive = workload.returns_outputs and single.waited_for_host
        row.captured = workload.may_be_captured and not graph_may_deceive
        # A graph leaves out the host's time, and may then be short after all.
        row.is_long = single.is_long and not (row.captured and single.waited_for_host)
        row.host_us = single.host_us if single.is_long else self._host_us(row)

    def _host_us(self, row: Measurement) -> float:
        """The least time that the host takes to queue one launch."""
        launch, times_s = row.workload.action_on(0), []
        # The host's first few calls are slow, so it makes as many as the GPU can soon work off.
        for _ in range(int(np.clip(_HOST_PROBE_US / row.alone_us, 3, 16))):
            row.workload.restore(range(1))
            began = time.perf_counter()
            launch()
            times_s.append(time.perf_counter() - began)
        # Or a fault would surface in the next row's turn.
        self.device.synchronize()
        return min(times_s) * 1e6

    def _make_copies(self) -> ReplayBuilder:
        """Copies the data, and returns a builder that may use some of the memory that is left."""
        cap_bytes = min(COPIES_CAP_BYTES, self.device.free_bytes() // 2)
        rows = list(self._rows.values())
        self.copies_bytes = make_copies(self.device, rows, self.cache, self._tick_us, cap_bytes)
        free_bytes = self.device.free_bytes()
        reserve_bytes = max(free_bytes // 2, free_bytes - cap_bytes)
        return ReplayBuilder(self.device, self._stopwatch, self.cache, self.announce, reserve_bytes)

    def _launches_help_each_other(self, row_id: int) -> bool:
        row = self._rows[row_id]
        may_share_memory = row.workload.may_keep_state or self.cache == "hot"
        if row.launches == 1 or row.workload.own_clock or not may_share_memory:
            return False
        self.announce(Activity("setting up", row_id, allowance_s=None))
        row.workload.action_on(1)
        self.announce(Activity("timing", row_id))
        return self.second_measurement.helps_the_next(row.workload)

    def _hold_against_single_launch(self, row_id: int) -> bool:
        """Compares the samples with the second measurement. False if they must be taken again."""
        row = self._rows[row_id]
        if row.workload.own_clock:
            return True
        if not row.replay.steps:
            row.failure = Failure(Status.INVALID, NoWork())
            return True
        self.announce(Activity("timing", row_id))
        sampled_us = self._contradicted_time_us(row)
        if sampled_us is None:
            return True
        if row.launches > 1:
            _time_alone(row)
            return False
        row.failure = self.second_measurement.suspicion(SamplesTooQuick(sampled_us, row.alone_us))
        return True

    def _contradicted_time_us(self, row: Measurement) -> float | None:
        """The sampled time, if a single launch takes clearly longer at every try. Else None."""
        second, workload = self.second_measurement, row.workload
        kernels = row.replay.steps // row.launches
        sampled_us = row.time_us
        for _ in range(TRIES):
            if not second.contradicts(row.alone_us, sampled_us, kernels):
                return None
            # Side by side and on the same copies, since the card's speed and the place both count.
            singles = [second.measure_again(workload, copy) for copy in row.copies]
            row.alone_us = fmean(single.time_us for single in singles)
            # The host's delays are in the figure then, and vary too much to compare.
            if all(single.waited_for_host for single in singles):
                return None
            sampled_us = row.launch_us(min(self._time_us([row] * 3)))
        return sampled_us

    def _sample(self, builder: ReplayBuilder, references: References) -> None:
        """Takes repetitions until no row needs more, or the budget is spent."""
        for row in self._rows.values():
            row.samples = []
        rounds = schedule.rounds_per_repetition([row.sample_us for row in self._rows.values()])
        active = set(self._rows)
        deadline = np.inf
        for repetition in range(schedule.STAGES[-1]):
            if repetition == schedule.FEWEST_REPETITIONS:
                active = self._worth_more_samples(references)
            if repetition == schedule.STAGES[0]:
                deadline = time.monotonic() + self.budget_s * len(self._rows)
            if repetition in schedule.STAGES:
                logs = {row_id: repetition_logs(self._rows[row_id].columns()) for row_id in active}
                active = schedule.imprecise(logs, references, self.margin)
            if not active or time.monotonic() >= deadline:
                return
            # Shuffled, since a graph's bias depends on where it lands in memory.
            for row_id in self.rng.permutation(sorted(active)).tolist():
                builder.start_repetition(row_id, self._rows[row_id], repetition)
            self._take_repetition(repetition, rounds, sorted(active))
            self.card_states.append(self._stopwatch.card_state())

    def _worth_more_samples(self, references: References) -> set[int]:
        """After the first few repetitions: the rows that may matter, and their references."""
        times_us = {row_id: row.time_us for row_id, row in self._rows.items()}
        kept = self.contenders(times_us)
        kept = kept.union(*(references[row_id] for row_id in kept)) & self._rows.keys()
        long_rows = [row_id for row_id, row in self._rows.items() if row.is_long]
        return kept - schedule.clearly_beaten(long_rows, times_us, references)

    def _take_repetition(self, repetition: int, rounds: int, row_ids: Sequence[int]) -> None:
        # A long row has only the first round, since a disturbance is small beside its work.
        short_rows = [row_id for row_id in row_ids if not self._rows[row_id].is_long]
        turns = [
            (round_number, position, row_id)
            for round_number, members in enumerate([row_ids] + [short_rows] * (rounds - 1))
            for position, row_id in enumerate(self.rng.permutation(members).tolist())
        ]
        order = [self._rows[row_id] for _, _, row_id in turns]
        expected_s = sum(row.sample_us for row in order) / 1e6
        self.announce(Activity("timing", allowance_s=_PATIENCE * expected_s, shared=True))
        if self.careful:
            times_us = []
            for _, _, row_id in turns:
                self.announce(Activity("timing", row_id))
                times_us += self._time_us([self._rows[row_id]])
        else:
            times_us = self._time_us(order)
        for (round_number, position, row_id), elapsed_us in zip(turns, times_us, strict=True):
            row = self._rows[row_id]
            row.samples.append(
                SampleTime(
                    block=repetition,
                    round=repetition * rounds + round_number,
                    position=position,
                    elapsed_us=elapsed_us,
                    time_us=row.launch_us(elapsed_us),
                    step_us=0 if row.workload.own_clock else self._tick_us / row.launches,
                )
            )

    def _time_us(self, order: Sequence[Measurement]) -> list[float]:
        """Takes a sample of each in turn, and returns their elapsed times."""
        on_our_clock = [row for row in order if not row.workload.own_clock]
        samples = [self._sample_of(row) for row in on_our_clock]
        times_us, waited_for_host = self._stopwatch.time_us(samples, self.cache)
        for row, waited in zip(on_our_clock, waited_for_host, strict=True):
            if waited:
                row.warnings.add(IncludesCpuTime())
        our_times_us = iter(times_us)
        return [
            self._own_clock_us(row) if row.workload.own_clock else next(our_times_us)
            for row in order
        ]

    def _sample_of(self, row: Measurement) -> Sample:
        dirty_share = 0.0
        if row.timed_alone:
            dirty_share = schedule.dirty_share(
                row.workload.written_bytes, self.device.info.l2_bytes
            )
        return Sample(
            row.replay,
            before=partial(self._before_sample, row),
            delay_us=random_delay_us(self._stopwatch, self.rng),
            dirty_share=dirty_share,
            only_once=row.is_long,
        )

    def _before_sample(self, row: Measurement) -> None:
        row.workload.restore(row.copies)
        # The last sample was another row's, and left its own data in L2. Refilling L2 takes
        # microseconds, which do not show in a long launch.
        must_warm_l2 = self.cache == "hot" and not row.is_long
        if must_warm_l2 or row.needs_untimed_run:
            row.needs_untimed_run = False
            row.replay.run()
            row.workload.restore(row.copies)
        row.workload.forget(row.copies)

    def _own_clock_us(self, row: Measurement) -> float:
        assert row.workload.own_clock
        clock = row.workload.own_clock.clock
        row.workload.restore(row.copies)
        if self.cache == "hot":
            clock(row.replay.run)
        else:
            self._stopwatch.evict()
        self.device.synchronize()
        elapsed_us = clock(row.replay.run)
        if not 0 < elapsed_us < np.inf:
            raise Failure(Status.INVALID, BadClockReading(elapsed_us))
        return elapsed_us


def _time_alone(row: Measurement) -> None:
    """From now on, the row has one launch in each sample."""
    row.launches, row.timed_alone, row.replays = 1, True, []
    row.warnings.discard(ShortSamples())
    row.warnings.add(TimedAlone())

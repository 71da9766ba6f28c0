"""Builds the series of launches that a row's samples run: a CUDA graph, where that is possible."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from gpubench.devices.protocol import Device, Eager, Replay, Stopwatch
from gpubench.errors import Failure
from gpubench.findings.timing import CaptureStoppedWorking
from gpubench.model import Activity, CacheMode, Status
from gpubench.timing import schedule
from gpubench.timing.measurement import Measurement
from gpubench.timing.overhead import measure_overhead

# A row moves to no new place once its set-ups have taken this long in all.
_MOST_SET_UP_S = 0.5
# In a long graph whose kernels average this much, uploading it is a negligible part of a run.
_LONG_KERNEL_US = 1000


@dataclass
class ReplayBuilder:
    device: Device
    stopwatch: Stopwatch
    cache: CacheMode
    announce: Callable[[Activity], None]
    # A set-up may allocate any amount. We start no more of them once only this much is free.
    reserve_bytes: int

    def start_repetition(self, row_id: int, row: Measurement, repetition: int) -> None:
        """Gives the row a new instance of a replay, at another place in memory than the last.

        Both the instance and the addresses of small buffers can bias a time. With a new draw in
        each repetition, the bias becomes noise, which the interval includes.
        """
        is_early = 0 < repetition < schedule.FEWEST_REPETITIONS
        if is_early and row.is_long and row.workload.runs_host_code:
            # A new replay would cost an untimed launch, and the row may soon turn out beaten.
            return
        if not row.replays or self._should_add_place(row, repetition):
            began = time.monotonic()
            row.place = len(row.replays)
            row.replays.append(self._build(row_id, row))
            row.set_up_s += time.monotonic() - began
        else:
            row.place = repetition % len(row.replays)
        row.replay.renew()
        row.needs_untimed_run = row.captured and not _first_run_is_as_quick(row)

    def _should_add_place(self, row: Measurement, repetition: int) -> bool:
        workload = row.workload
        if workload.own_clock or row.set_up_s >= _MOST_SET_UP_S:
            return False
        has_small_buffers = any(buffer.placement_matters for buffer in workload.buffers)
        if not (has_small_buffers or workload.runs_host_code):
            return False
        only_temporaries_move = workload.returns_outputs and not has_small_buffers
        if len(row.replays) >= schedule.places(row.launches, repetition, only_temporaries_move):
            return False
        return not workload.runs_host_code or self.device.free_bytes() > self.reserve_bytes

    def _build(self, row_id: int, row: Measurement) -> Replay:
        workload = row.workload
        self.announce(Activity("setting up", row_id, allowance_s=None))
        eager = Eager([workload.action_on(copy) for copy in row.copies])
        self.announce(Activity("timing", row_id))
        if workload.own_clock:
            return eager
        workload.restore(row.copies)
        # What only a first launch does must not be captured. The check has launched on copy 0.
        if workload.runs_host_code and row.copies != range(1):
            eager.run()
            self.device.synchronize()
            workload.restore(row.copies)
        if not row.replays:
            return self._first_replay(row, eager)
        if not row.captured:
            return eager
        if graph := self.stopwatch.graph(eager.actions):
            return graph
        raise Failure(Status.INVALID, CaptureStoppedWorking())

    def _first_replay(self, row: Measurement, eager: Eager) -> Replay:
        """A graph of the launches if that works, or else the launches. Later replays follow it."""
        graph = self.stopwatch.graph(eager.actions) if row.captured else None
        if graph and row.workload.runs_host_code:
            # A capture leaves out, without a word, work that the host waits for on another stream.
            graph.renew()
            if not row.workload.is_right(graph.run, row.copies):
                graph = None
        row.captured = graph is not None
        row.overhead = measure_overhead(self.stopwatch, row.captured, self.cache)
        if graph:
            return graph
        row.is_long = row.alone_us > schedule.LONG_LAUNCH_US
        row.launches = min(row.launches, schedule.MOST_EAGER_LAUNCHES)
        return Eager(eager.actions[: row.launches])


def _first_run_is_as_quick(row: Measurement) -> bool:
    """Whether the graph's kernels are so few and so long that uploading it adds nothing."""
    kernels = row.replay.steps
    if row.is_long:
        return row.alone_us > kernels * _LONG_KERNEL_US
    return kernels == 1 and row.alone_us > schedule.SAMPLE_US

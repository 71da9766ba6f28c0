"""The GPU's side of the timer: events, graphs and the eviction of L2.

To keep the host's delays out of a time, a "hold" blocks the stream while the host queues the work.
It is a kernel that spins. `Stopwatch`, in devices/protocol.py, says what each method does.
"""

import time
from collections.abc import Sequence
from functools import cache, partial
from weakref import WeakKeyDictionary

import cupy
import numpy as np
from cuda.bindings import driver
from cupy.cuda import runtime

from gpubench.devices.cuda import load, rates
from gpubench.devices.cuda.driver import checked
from gpubench.devices.cuda.graphs import Graph, capture
from gpubench.devices.cuda.monitor import Monitor
from gpubench.devices.cuda.tools import Tools
from gpubench.devices.protocol import Action, CardState, Eager, Reading, Replay, Sample
from gpubench.model import CacheMode, Card

# A hold has a time limit. One that only waited for the host could deadlock with module loading.
_SHORT_HOLD_US, _LONG_HOLD_US, _LONGEST_HOLD_US = 100, 10_000, 20_000
# If the GPU starts a sample too early, it is taken again with a hold three times as long.
_ATTEMPTS = 4
# CUDA 12.5 brought events that span all streams of a context.
_ALL_STREAMS_DRIVER = 12_050
_VECTOR_BYTES, _LINE_BYTES = 16, 128


class CudaStopwatch:
    capturing = False

    def __init__(self, card: Card, stream: cupy.cuda.Stream, tools: Tools) -> None:
        self._info, self._stream, self._tools = card.info, stream, tools
        self._monitor = Monitor(card.uuid)
        self._context = checked(driver.cuCtxGetCurrent())
        self._sees_all_streams = runtime.driverGetVersion() >= _ALL_STREAMS_DRIVER
        self._cycles_per_us = cupy.cuda.Device().attributes["ClockRate"] / 1e3
        self._sample_events: list[tuple[cupy.cuda.Event, cupy.cuda.Event]] = []
        self._reading_events = [cupy.cuda.Event() for _ in range(3)]
        self._join_event = cupy.cuda.Event(disable_timing=True)
        # The least time that the host has taken to queue each replay.
        self._queue_us: WeakKeyDictionary[Replay, float] = WeakKeyDictionary()
        # In the host's memory, where a hold can watch it: the number of the last reading queued.
        self._released = np.frombuffer(cupy.cuda.alloc_pinned_memory(8), np.uint64, 1)
        self._released[0] = 0
        # The variant that may have lines in L2 that outlast an eviction, or 0 for none.
        self._l2_owner = 0

        self.loop = partial(load.loop, stream, self._monitor)
        self.peak_gops_per_s = cache(partial(rates.peak_gops_per_s, self, card.info))
        self.block_start_ns = cache(partial(rates.block_start_ns, self, tools, card.info))
        self.arrive()
        # Measured first of all, which also brings the card out of its idle clocks.
        self._copy_gb_per_s = rates.copy_gb_per_s(self)

    def arrive(self) -> None:
        """Allocates the buffer that is read to evict L2."""
        self._zeros = cupy.zeros(2 * self._info.l2_bytes, np.uint8)

    def leave(self) -> None:
        """Frees that buffer, until `arrive` is called again."""
        del self._zeros

    def copy_gb_per_s(self) -> float:
        return self._copy_gb_per_s

    def card_state(self) -> CardState:
        return self._monitor.read()

    def graph(self, launches: Sequence[Action]) -> Graph | None:
        self.capturing = True
        try:
            return capture(self._stream, launches)
        finally:
            self.capturing = False

    def empty_launch(self) -> None:
        self._tools.kernel("empty")((1,), (1,), ())

    def spin(self, time_us: float) -> Action:
        cycles = np.uint64(time_us * self._cycles_per_us)
        return partial(self._tools.kernel("spin_cycles"), (1,), (1,), (cycles,))

    def hand_over(self, l2_owner: int) -> None:
        if self._l2_owner not in (0, l2_owner):
            self._drop_persisting_lines()
        self._l2_owner = l2_owner

    def evict(self, dirty_share: float = 0) -> None:
        if self._l2_owner:
            self._drop_persisting_lines()
        if dirty_256ths := int(256 * dirty_share):
            self._over_zeros("evict_dirty", _VECTOR_BYTES, np.uint32(dirty_256ths))
        else:
            self._over_zeros("evict", _VECTOR_BYTES)

    def _drop_persisting_lines(self) -> None:
        """Pushes them out with persisting lines of our own, and then makes those ordinary."""
        self._over_zeros("keep", _VECTOR_BYTES)
        self._over_zeros("let_go", _LINE_BYTES)

    def _over_zeros(self, kernel: str, item_bytes: int, *more_arguments: object) -> None:
        items = self._zeros.nbytes // item_bytes
        self._tools.over(kernel, items, self._zeros, np.uint64(items), *more_arguments)

    def time_us(
        self, samples: Sequence[Sample], cache: CacheMode
    ) -> tuple[list[float], list[bool]]:
        while len(self._sample_events) < len(samples):
            self._sample_events.append((cupy.cuda.Event(), cupy.cuda.Event()))
        events = self._sample_events[: len(samples)]
        waited_for_host = []
        for sample, (start, end) in zip(samples, events, strict=True):
            attempts = range(1 if sample.only_once else _ATTEMPTS)
            in_time = any(self._queue(sample, start, end, cache, attempt) for attempt in attempts)
            waited_for_host.append(not in_time)
        self._stream.synchronize()
        return [_elapsed_us(start, end) for start, end in events], waited_for_host

    def _queue(
        self,
        sample: Sample,
        start: cupy.cuda.Event,
        end: cupy.cuda.Event,
        cache: CacheMode,
        attempt: int,
    ) -> bool:
        """Queues one sample. Returns whether all of it was queued before the GPU began it."""
        sample.before()
        replay, is_eager = sample.replay, isinstance(sample.replay, Eager)
        queue_us = self._queue_us.get(replay)
        if sample.only_once:
            self._hold(_LONG_HOLD_US)
        # A graph is queued at once, so it needs no hold while the GPU is busy with the last sample.
        elif attempt or is_eager or self._stream.done:
            self._hold((_SHORT_HOLD_US + 1.5 * (queue_us or 0)) * 3**attempt)
        if sample.delay_us:
            self.spin(sample.delay_us)()
        self._lead_in(cache, sample.dirty_share)
        began = time.perf_counter()
        start.record(self._stream)
        if is_eager:
            self._make_other_streams_wait(start)
        replay.run()
        if is_eager and self._sees_all_streams:
            self.join_streams()
        end.record(self._stream)
        took_us = (time.perf_counter() - began) * 1e6
        self._queue_us[replay] = min(took_us, queue_us or took_us)
        return not start.done

    def read(self, launch: Action, cache: CacheMode) -> Reading:
        start, own_end, all_end = self._reading_events
        number = int(self._released[0]) + 1
        self._hold(_LONG_HOLD_US, until_released=number)
        self._lead_in(cache)
        start.record(self._stream)
        self._make_other_streams_wait(start)
        began = time.perf_counter()
        launch()
        host_us = (time.perf_counter() - began) * 1e6
        own_end.record(self._stream)
        self.join_streams()
        all_end.record(self._stream)
        waited_for_host = start.done
        self._released[0] = number
        self._stream.synchronize()
        own_us, all_streams_us = _elapsed_us(start, own_end), _elapsed_us(start, all_end)
        return Reading(own_us, all_streams_us, waited_for_host, host_us)

    def join_streams(self) -> None:
        if self._sees_all_streams:
            # This event only orders work. Its own time is now and then far too early.
            checked(driver.cuCtxRecordEvent(self._context, self._join_event.ptr))
            self._stream.wait_event(self._join_event)
        else:
            # The host's delay is then in the time, so the reading counts as one that waited.
            runtime.deviceSynchronize()

    def _make_other_streams_wait(self, event: cupy.cuda.Event) -> None:
        if self._sees_all_streams:
            checked(driver.cuCtxWaitEvent(self._context, event.ptr))

    def _hold(self, time_us: float, until_released: int = 0) -> None:
        """Blocks the stream for so long, or until `_released` holds that number, if it is not 0."""
        time_ns = min(time_us, _LONGEST_HOLD_US) * 1e3
        arguments = map(np.uint64, (time_ns, self._released.ctypes.data, until_released))
        self._tools.kernel("hold")((1,), (1,), tuple(arguments))

    def _lead_in(self, cache: CacheMode, dirty_share: float = 0) -> None:
        """Queues a kernel, since the first event follows one when its cost is measured too."""
        if cache == "cold":
            self.evict(dirty_share)
        else:
            self.empty_launch()


def _elapsed_us(start: cupy.cuda.Event, end: cupy.cuda.Event) -> float:
    return 1e3 * cupy.cuda.get_elapsed_time(start, end)

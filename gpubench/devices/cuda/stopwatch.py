"""Events, graphs and cache eviction: the GPU's side of the timer."""

import time
from collections.abc import Sequence
from functools import cache, partial
from statistics import median
from weakref import WeakKeyDictionary

import cupy
import numpy as np
from cuda.bindings import driver
from cupy.cuda import runtime

from gpubench.devices.cuda import ceilings, load
from gpubench.devices.cuda.driver import checked
from gpubench.devices.cuda.graphs import Graph, capture
from gpubench.devices.cuda.monitor import Monitor
from gpubench.devices.cuda.tools import Tools
from gpubench.devices.protocol import Action, CardState, Eager, Reading, Replay, Sample
from gpubench.model import CacheMode, Card

_COPY_BYTES = 1 << 30
_COPY_SAMPLES = 9
_PROBE_WAVES, _PROBE_SAMPLES, _PROBE_REST_S = 4, 5, 0.02
# Empty blocks for each SM, in a short grid and in a long one.
_FEW_BLOCKS, _MANY_BLOCKS = 256, 2304
# A hold is a bounded spin. One that only waited for the host could deadlock with module loading.
_FIRST_HOLD_US, _READING_HOLD_US, _LONGEST_HOLD_US = 100, 10_000, 20_000
_ATTEMPTS = 4
# The first with events that span a context.
_ALL_STREAMS_DRIVER = 12_050


class CudaStopwatch:
    capturing = False
    # As in `Device.enter`.
    _l2_owner = 0

    def __init__(self, card: Card, stream: cupy.cuda.Stream, tools: Tools) -> None:
        self._stream, self._tools = stream, tools
        self._monitor = Monitor(card.uuid)
        self._events: list[tuple[cupy.cuda.Event, cupy.cuda.Event]] = []
        # The least time that the host has taken to queue each replay.
        self._queue_us: WeakKeyDictionary[Replay, float] = WeakKeyDictionary()
        self._context = checked(driver.cuCtxGetCurrent())
        self._marks = [cupy.cuda.Event() for _ in range(3)]
        self._joined = cupy.cuda.Event(disable_timing=True)
        # In the host's memory, where a hold can watch it: the number of the last reading queued.
        self._released = np.frombuffer(cupy.cuda.alloc_pinned_memory(8), np.uint64, 1)
        self._released[0] = 0
        self._cycles_per_us = cupy.cuda.Device().attributes["ClockRate"] / 1e3
        self._sees_all_streams = runtime.driverGetVersion() >= _ALL_STREAMS_DRIVER
        self._info = card.info
        self.loop = partial(load.loop, stream, self._monitor)
        self.peak_gops_per_s = cache(self._measure_peak)
        self.block_start_ns = cache(self._measure_block_start)
        self.arrive()
        # Measured first of all, which also brings the card out of its idle clocks.
        self._copy_gb_per_s = self._measure_copy()

    def arrive(self) -> None:
        self._evictor = cupy.zeros(2 * self._info.l2_bytes, np.uint8)

    def leave(self) -> None:
        del self._evictor

    def copy_gb_per_s(self) -> float:
        return self._copy_gb_per_s

    def _measure_copy(self) -> float:
        size_bytes = min(_COPY_BYTES, runtime.memGetInfo()[0] // 4 >> 20 << 20)
        source, target = (cupy.empty(size_bytes, np.uint8) for _ in range(2))
        source.data.memset_async(0x5A, size_bytes)
        copies = Eager([lambda: target.data.copy_from_device_async(source.data, size_bytes)] * 4)
        times_us, _ = self.time_us([Sample(copies)] * _COPY_SAMPLES, "cold")
        return 2 * size_bytes * len(copies.actions) / median(times_us) / 1e3

    def _measure_block_start(self) -> float:
        def least_us(blocks_per_sm: int) -> float:
            grid = (blocks_per_sm * self._info.sm_count,)
            launch = Eager(
                [partial(self._tools.kernel("empty"), grid, (self._info.warp_size,), ())]
            )
            times_us, _ = self.time_us([Sample(launch)] * _PROBE_SAMPLES, "hot")
            return min(times_us)

        extra_us = least_us(_MANY_BLOCKS) - least_us(_FEW_BLOCKS)
        return 1e3 * extra_us / (_MANY_BLOCKS - _FEW_BLOCKS)

    def _measure_peak(self, arithmetic: str) -> float | None:
        if not (probe := ceilings.probe(arithmetic, self._info.arch)):
            return None
        kernel = cupy.RawModule(path=str(probe.compiled())).get_function("probe")
        blocks, trips = _PROBE_WAVES * self._info.sm_count, np.int32(ceilings.TRIPS)
        launch = Eager([partial(kernel, (blocks,), (ceilings.THREADS,), (self._evictor, trips))])
        times_us = []
        for _ in range(_PROBE_SAMPLES):
            # A card that has just been under load needs a moment to raise its clock.
            time.sleep(_PROBE_REST_S)
            times_us += self.time_us([Sample(launch)], "hot")[0]
        return probe.ops * blocks * ceilings.TRIPS / (min(times_us) * 1e3)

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
            self._drop_kept_lines()
        self._l2_owner = l2_owner

    def _drop_kept_lines(self) -> None:
        for kernel, item_bytes in (("keep", 16), ("let_go", 128)):
            items = self._evictor.nbytes // item_bytes
            self._tools.over(kernel, items, self._evictor, np.uint64(items))

    def evict(self, dirty_share: float = 0) -> None:
        if self._l2_owner:
            self._drop_kept_lines()
        vectors = self._evictor.nbytes // 16
        arguments = vectors, self._evictor, np.uint64(vectors)
        if written := int(256 * dirty_share):
            self._tools.over("evict_dirty", *arguments, np.uint32(written))
        else:
            self._tools.over("evict", *arguments)

    def time_us(
        self, samples: Sequence[Sample], cache: CacheMode
    ) -> tuple[list[float], list[bool]]:
        while len(self._events) < len(samples):
            self._events.append((cupy.cuda.Event(), cupy.cuda.Event()))
        events = self._events[: len(samples)]
        waited_for_host = []
        for sample, pair in zip(samples, events, strict=True):
            attempts = range(1 if sample.only_once else _ATTEMPTS)
            in_time = any(self._queue(sample, *pair, cache, attempt) for attempt in attempts)
            waited_for_host.append(not in_time)
        self._stream.synchronize()
        return [cupy.cuda.get_elapsed_time(*pair) * 1e3 for pair in events], waited_for_host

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
        replay, eager = sample.replay, isinstance(sample.replay, Eager)
        queue_us = self._queue_us.get(replay)
        if sample.only_once:
            self._hold(_READING_HOLD_US)
        # A graph is queued at once, and the GPU is mostly still busy with the last sample.
        elif attempt or eager or self._stream.done:
            self._hold((_FIRST_HOLD_US + 1.5 * (queue_us or 0)) * 3**attempt)
        if sample.delay_us:
            self.spin(sample.delay_us)()
        self._lead_in(cache, sample.dirty_share)
        began = time.perf_counter()
        start.record(self._stream)
        if eager:
            self._hold_others(start)
        replay.run()
        if eager and self._sees_all_streams:
            self._record_all(end)
        else:
            end.record(self._stream)
        took_us = (time.perf_counter() - began) * 1e6
        self._queue_us[replay] = min(took_us, queue_us or took_us)
        return not start.done

    def read(self, launch: Action, cache: CacheMode) -> Reading:
        start, own, every = self._marks
        number = int(self._released[0]) + 1
        self._hold(_READING_HOLD_US, number)
        self._lead_in(cache)
        start.record(self._stream)
        self._hold_others(start)
        began = time.perf_counter()
        launch()
        host_us = (time.perf_counter() - began) * 1e6
        own.record(self._stream)
        self._record_all(every)
        waited_for_host = start.done
        self._released[0] = number
        self._stream.synchronize()
        own_us, all_us = (cupy.cuda.get_elapsed_time(start, end) * 1e3 for end in (own, every))
        return Reading(own_us, all_us, waited_for_host, host_us)

    def join_streams(self) -> None:
        if self._sees_all_streams:
            # This event only orders work. Its own time is now and then far too early.
            checked(driver.cuCtxRecordEvent(self._context, self._joined.ptr))
            self._stream.wait_event(self._joined)
        else:
            # Plainer: the host's delay is in the time, so the reading counts as one that waited.
            runtime.deviceSynchronize()

    def _hold(self, time_us: float, number: int = 0) -> None:
        time_ns = min(time_us, _LONGEST_HOLD_US) * 1e3
        arguments = map(np.uint64, (time_ns, self._released.ctypes.data, number))
        self._tools.kernel("hold")((1,), (1,), tuple(arguments))

    def _lead_in(self, cache: CacheMode, dirty_share: float = 0) -> None:
        """The first event always follows a kernel, as it does when its cost is measured."""
        if cache == "cold":
            self.evict(dirty_share)
        else:
            self.empty_launch()

    def _hold_others(self, event: cupy.cuda.Event) -> None:
        if self._sees_all_streams:
            checked(driver.cuCtxWaitEvent(self._context, event.ptr))

    def _record_all(self, event: cupy.cuda.Event) -> None:
        self.join_streams()
        event.record(self._stream)

    def card_state(self) -> CardState:
        return self._monitor.read()

"""Measures what the card itself can do: its bandwidth, its arithmetic, and its start of a block."""

import time
from functools import partial
from statistics import median

import cupy
import numpy as np
from cupy.cuda import runtime

from gpubench.devices.cuda import ceilings
from gpubench.devices.cuda.tools import Tools
from gpubench.devices.protocol import Eager, Sample, Stopwatch
from gpubench.model import DeviceInfo

_COPY_BYTES, _COPIES_PER_SAMPLE, _COPY_SAMPLES = 1 << 30, 4, 9
_SAMPLES = 5
# Blocks for each SM: of a ceiling's kernel, and of a short and a long grid of empty ones.
_CEILING_BLOCKS, _FEW_BLOCKS, _MANY_BLOCKS = 4, 256, 2304
# A card that has just been under load needs a moment to raise its clock.
_REST_S = 0.02


def copy_gb_per_s(stopwatch: Stopwatch) -> float:
    """The bytes that a large copy reads and writes, over its time."""
    free_mib = runtime.memGetInfo()[0] >> 20
    size_bytes = min(_COPY_BYTES, (free_mib // 4) << 20)
    source, target = cupy.empty(size_bytes, np.uint8), cupy.empty(size_bytes, np.uint8)
    source.data.memset_async(0x5A, size_bytes)
    copy = partial(target.data.copy_from_device_async, source.data, size_bytes)
    sample = Sample(Eager([copy] * _COPIES_PER_SAMPLE))
    times_us, _ = stopwatch.time_us([sample] * _COPY_SAMPLES, "cold")
    return 2 * size_bytes * _COPIES_PER_SAMPLE / median(times_us) / 1e3


def block_start_ns(stopwatch: Stopwatch, tools: Tools, info: DeviceInfo) -> float:
    """What one more empty block on each SM adds to a launch."""

    def least_us(blocks_per_sm: int) -> float:
        grid, block = (blocks_per_sm * info.sm_count,), (info.warp_size,)
        sample = Sample(Eager([partial(tools.kernel("empty"), grid, block, ())]))
        times_us, _ = stopwatch.time_us([sample] * _SAMPLES, "hot")
        return min(times_us)

    extra_us = least_us(_MANY_BLOCKS) - least_us(_FEW_BLOCKS)
    return 1e3 * extra_us / (_MANY_BLOCKS - _FEW_BLOCKS)


def peak_gops_per_s(stopwatch: Stopwatch, info: DeviceInfo, arithmetic: str) -> float | None:
    """The rate of a kernel that does only that arithmetic, or None if we have no such kernel."""
    probe = ceilings.probe(arithmetic, info.arch)
    if probe is None:
        return None
    kernel = cupy.RawModule(path=str(probe.compiled())).get_function("probe")
    blocks = _CEILING_BLOCKS * info.sm_count
    arguments = cupy.empty(1, np.float64), np.int32(ceilings.TRIPS)
    sample = Sample(Eager([partial(kernel, (blocks,), (ceilings.THREADS,), arguments)]))
    times_us = []
    for _ in range(_SAMPLES):
        time.sleep(_REST_S)
        times_us += stopwatch.time_us([sample], "hot")[0]
    return probe.ops * blocks * ceilings.TRIPS / (min(times_us) * 1e3)

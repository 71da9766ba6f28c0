"""Measures what the clock itself does to a sample: its tick, and the cost of its events."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from gpubench.devices.protocol import Eager, Replay, Sample, Stopwatch
from gpubench.model import CacheMode
from gpubench.timing.statistics import typical_times

_FEW_KERNELS, _MANY_KERNELS = 1, 17
_INSTANCES, _ROUNDS = 8, 4
# Some cards tick every 32 ns, and others every 1,024.
_COARSE_TICK_US, _LONGEST_TICK_US = 0.2, 4
# Equal times can differ by this much, since CUDA gives them as float32 milliseconds.
_ROUNDING_US = 0.002


@dataclass(frozen=True)
class Overhead:
    # What the two events of a sample cost, with no launch between them.
    events_us: float = 0
    # What each empty kernel adds. Unknown for another API's clock.
    floor_us: float | None = None


@cache
def measure_tick_us(stopwatch: Stopwatch) -> float:
    """The clock's resolution: the least step between the times of ever longer kernels."""
    lengths_us = np.linspace(0, 2 * _LONGEST_TICK_US, 64)
    samples = [Sample(Eager([stopwatch.spin(length_us)])) for length_us in lengths_us]
    times_us, _ = stopwatch.time_us(samples, "hot")
    steps_us = np.diff(np.sort(times_us))
    return round(float(min(steps_us[steps_us > _ROUNDING_US], default=0)), 3)


def random_delay_us(stopwatch: Stopwatch, rng: np.random.Generator) -> float:
    """A wait that starts a sample anywhere within a coarse tick, so that rounding has no bias."""
    tick_us = measure_tick_us(stopwatch)
    return rng.uniform(0, 8 * tick_us) if tick_us > _COARSE_TICK_US else 0


@cache
def measure_overhead(stopwatch: Stopwatch, in_graph: bool, cache_mode: CacheMode) -> Overhead:
    """Times few and many empty kernels. The slope is the floor, and the intercept the events."""
    # The same figure must come out, whichever variant has just run.
    stopwatch.hand_over(0)
    replays: list[Replay] = []
    for count in (_FEW_KERNELS, _MANY_KERNELS):
        launches = [stopwatch.empty_launch] * count
        graph = stopwatch.graph(launches) if in_graph else None
        replays.append(graph or Eager(launches))
    tick_us, rng = measure_tick_us(stopwatch), np.random.default_rng(0)
    rounds = 16 * _ROUNDS if tick_us > _COARSE_TICK_US else _ROUNDS
    times_us = []
    for _ in range(_INSTANCES):
        for replay in replays:
            replay.renew()
            replay.run()
        samples = [
            Sample(replay, delay_us=random_delay_us(stopwatch, rng)) for replay in replays * rounds
        ]
        times_us += stopwatch.time_us(samples, cache_mode)[0]
    times_by_replay = np.reshape(times_us, (-1, len(replays))).T
    few_us, many_us = typical_times(times_by_replay, tick_us).tolist()
    floor_us = (many_us - few_us) / (_MANY_KERNELS - _FEW_KERNELS)
    return Overhead(few_us - _FEW_KERNELS * floor_us, floor_us)

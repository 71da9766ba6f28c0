"""What the clock itself does to a sample: its tick, and the cost of empty kernels."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from gpubench.devices.protocol import Eager, Replay, Sample, Stopwatch
from gpubench.model import CacheMode
from gpubench.timing.statistics import centre

_FEW, _MANY = 1, 17
_INSTANCES, _ROUNDS = 8, 4
# Some cards tick every 32 ns, and others every 1,024.
_COARSE_TICK_US, _LONGEST_TICK_US = 0.2, 4


@dataclass(frozen=True)
class Overhead:
    # What a sample costs with no launch in it.
    bracket_us: float = 0
    # What each empty kernel adds. Unknown for another API's clock.
    floor_us: float | None = None


@cache
def measure_tick_us(watch: Stopwatch) -> float:
    """The least step between the times of ever longer spins."""
    spins = [Eager([watch.spin(us)]) for us in np.linspace(0, 2 * _LONGEST_TICK_US, 64)]
    times_us, _ = watch.time_us([Sample(spin) for spin in spins], "hot")
    steps_us = np.diff(np.sort(times_us))
    return round(float(min(steps_us[steps_us > 0.002], default=0)), 3)


def delay_us(watch: Stopwatch, rng: np.random.Generator) -> float:
    """A wait that starts a sample anywhere within a coarse tick, so that rounding has no bias."""
    tick_us = measure_tick_us(watch)
    return rng.uniform(0, 8 * tick_us) if tick_us > _COARSE_TICK_US else 0


@cache
def measure_overhead(watch: Stopwatch, graph: bool, cache_mode: CacheMode) -> Overhead:
    """The line through the times of few and of many empty kernels."""
    # The same figure must come out, whichever variant has just run.
    watch.hand_over(0)
    replays: list[Replay] = []
    for count in (_FEW, _MANY):
        launches = [watch.empty_launch] * count
        replays.append((graph and watch.graph(launches)) or Eager(launches))
    tick_us, rng = measure_tick_us(watch), np.random.default_rng(0)
    rounds = _ROUNDS * (16 if tick_us > _COARSE_TICK_US else 1)
    times_us = []
    for _ in range(_INSTANCES):
        for replay in replays:
            replay.renew()
            replay.run()
        samples = [Sample(replay, delay_us=delay_us(watch, rng)) for replay in replays * rounds]
        times_us += watch.time_us(samples, cache_mode)[0]
    few_us, many_us = centre(np.reshape(times_us, (-1, 2)).T, tick_us).tolist()
    floor_us = (many_us - few_us) / (_MANY - _FEW)
    return Overhead(few_us - _FEW * floor_us, floor_us)

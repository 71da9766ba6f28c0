"""`load=sustained`: times workloads as the card runs after seconds of them, and meters them."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from gpubench.devices.protocol import CardState, LoadWindow, Stopwatch
from gpubench.findings.timing import BurstsOnly, LoadTooLight, NoEnergyCounter, NotColdUnderLoad
from gpubench.model import Activity
from gpubench.timing.measurement import Measurement

# The clock follows a change of work within the first. The second holds seven steps of the meter.
SETTLE_S, WINDOW_S = 0.3, 0.7
# Each order is followed by its mirror image, so that steady warming favours no row.
_MIRRORED_PAIRS = 2
_HEAT_S = 0.4
_FEWEST_STEPS = 3
_BUSY_SHARE = 0.9


def sustainable(rows: Mapping[int, Measurement], cold_bytes: int) -> dict[int, Measurement]:
    """Those that can keep the card busy. Data of under `cold_bytes` is not cold then."""
    fit = {}
    for row, each in rows.items():
        if each.workload.own_clock or (not each.captured and 2 * each.host_us > each.time_us):
            each.warnings.add(BurstsOnly())
        elif not each.failure:
            fit[row] = each
            size_bytes = each.launches * sum(it.size_bytes for it in each.workload.buffers)
            if size_bytes < cold_bytes and not each.isolated:
                each.warnings.add(NotColdUnderLoad())
    return fit


def sustain(
    watch: Stopwatch,
    rows: Mapping[int, Measurement],
    rng: np.random.Generator,
    announce: Callable[[Activity], None],
) -> list[CardState]:
    """Replaces each row's samples, with one for each window. Returns the card's state in each."""

    def run(row: int, settle_s: float, window_s: float) -> LoadWindow:
        each = rows[row]
        announce(Activity("timing under load", row, allowance_s=settle_s + window_s))
        each.workload.restore(each.copies)
        sample_us = each.launches * each.alone_us
        return watch.loop(each.replay, _between(watch, each), sample_us, settle_s, window_s)

    for row, each in rows.items():
        each.burst_us, each.samples = each.time_us, []
        run(row, _HEAT_S, 0)
    orders = [rng.permutation(list(rows)).tolist() for _ in range(_MIRRORED_PAIRS)]
    states = []
    for turn, order in enumerate(it[::step] for it in orders for step in (1, -1)):
        for position, row in enumerate(order):
            each, stretch = rows[row], run(row, SETTLE_S, WINDOW_S)
            time_us = each.launch_us(stretch.elapsed_us, share=1 / stretch.replays_per_reading)
            each.samples.append((turn, turn, position, stretch.elapsed_us, time_us, 0))
            states.append(stretch.state)
            if stretch.busy_share < _BUSY_SHARE:
                each.warnings.add(LoadTooLight())
            elif len(stretch.energy_steps) < _FEWEST_STEPS:
                each.warnings.add(NoEnergyCounter())
            else:
                seconds, energy_mj = (np.array(stretch.energy_steps) - stretch.energy_steps[0]).T
                each.powers_w.append(float(np.polyfit(seconds, energy_mj, 1)[0]) / 1e3)
    return states


def _between(watch: Stopwatch, each: Measurement) -> Callable[[], None] | None:
    """Only what a true time needs, since a card that rests runs faster."""
    consumed = [buffer for buffer in each.workload.buffers if buffer.consumed]
    steps = [partial(buffer.restore, each.copies) for buffer in consumed]
    if each.workload.needs_lone_launches:
        steps = [partial(each.workload.restore, each.copies)]
    if each.isolated:
        steps += [partial(each.workload.forget, each.copies), partial(watch.evict)]

    def between() -> None:
        for step in steps:
            step()

    return between if steps else None

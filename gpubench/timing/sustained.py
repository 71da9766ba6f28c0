"""`load=sustained`: times rows as the card runs after seconds of them, and measures their power."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from gpubench.devices.protocol import Action, CardState, Eager, LoadWindow, Stopwatch
from gpubench.findings.timing import BurstsOnly, LoadTooLight, NoEnergyCounter, NotColdUnderLoad
from gpubench.model import Activity
from gpubench.timing.measurement import Measurement, SampleTime

# The clock follows a change of work within `SETTLE_S`. The energy counter steps about seven times
# within `WINDOW_S`.
SETTLE_S, WINDOW_S = 0.3, 0.7
_HEAT_S = 0.4
# Each order of the rows is followed by its reverse, so that steady warming favours no row.
_ORDERS = 2
_FEWEST_ENERGY_STEPS = 3
_LEAST_BUSY_SHARE = 0.9


def sustainable(rows: Mapping[int, Measurement], cold_bytes: int) -> dict[int, Measurement]:
    """The rows that can keep the card busy. Warns of those with less data than `cold_bytes`."""
    chosen = {}
    for row_id, row in rows.items():
        host_is_too_slow = not row.captured and 2 * row.host_us > row.time_us
        if row.workload.own_clock or host_is_too_slow:
            row.warnings.add(BurstsOnly())
        elif not row.failure:
            chosen[row_id] = row
            size_bytes = row.launches * sum(buffer.size_bytes for buffer in row.workload.buffers)
            if size_bytes < cold_bytes and not row.timed_alone:
                row.warnings.add(NotColdUnderLoad())
    return chosen


def sustain(
    stopwatch: Stopwatch,
    rows: Mapping[int, Measurement],
    rng: np.random.Generator,
    announce: Callable[[Activity], None],
) -> list[CardState]:
    """Replaces each row's samples, with one for each window. Returns the card's state in each."""

    def run(row_id: int, settle_s: float, window_s: float) -> LoadWindow:
        row = rows[row_id]
        announce(Activity("timing under load", row_id, allowance_s=settle_s + window_s))
        row.workload.restore(row.copies)
        between = _between_replays(stopwatch, row)
        return stopwatch.loop(row.replay, between, row.sample_us, settle_s, window_s)

    for row_id, row in rows.items():
        row.burst_us, row.samples = row.time_us, []
        run(row_id, _HEAT_S, 0)
    orders = []
    for _ in range(_ORDERS):
        order = rng.permutation(list(rows)).tolist()
        orders += [order, order[::-1]]
    states = []
    for repetition, order in enumerate(orders):
        for position, row_id in enumerate(order):
            window = run(row_id, SETTLE_S, WINDOW_S)
            _record(rows[row_id], window, repetition, position)
            states.append(window.state)
    return states


def _record(row: Measurement, window: LoadWindow, repetition: int, position: int) -> None:
    """Adds the window's time to the row's samples, and its power if that can be trusted."""
    row.samples.append(
        SampleTime(
            block=repetition,
            round=repetition,
            position=position,
            elapsed_us=window.elapsed_us,
            time_us=row.launch_us(window.elapsed_us, window.replays_per_reading),
            step_us=0,
        )
    )
    if window.busy_share < _LEAST_BUSY_SHARE:
        row.warnings.add(LoadTooLight())
    elif len(window.energy_steps) < _FEWEST_ENERGY_STEPS:
        row.warnings.add(NoEnergyCounter())
    else:
        seconds, energy_mj = (np.array(window.energy_steps) - window.energy_steps[0]).T
        power_mw, _ = np.polyfit(seconds, energy_mj, 1)
        row.powers_w.append(float(power_mw) / 1e3)


def _between_replays(stopwatch: Stopwatch, row: Measurement) -> Action | None:
    """What to run between two replays: as little as possible, since a rested card runs faster."""
    workload = row.workload
    steps: list[Action]
    if workload.needs_lone_launches:
        steps = [partial(workload.restore, row.copies)]
    else:
        consumed = [buffer for buffer in workload.buffers if buffer.consumed]
        steps = [partial(buffer.restore, row.copies) for buffer in consumed]
    if row.timed_alone:
        steps += [partial(workload.forget, row.copies), stopwatch.evict]
    return Eager(steps).run if steps else None

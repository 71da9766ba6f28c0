"""Keeps the card busy with one replay, and reads its energy counter meanwhile."""

import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import cupy

from gpubench.devices.cuda.monitor import Monitor
from gpubench.devices.protocol import Action, LoadWindow, Replay

# Events are this far apart, unless something untimed comes between the replays.
_READING_US = 5000
# So much work is always queued, to hide the host's delays.
_AHEAD_US, _MOST_READINGS_AHEAD = 20_000, 100


def loop(
    stream: cupy.cuda.Stream,
    monitor: Monitor,
    replay: Replay,
    between: Action | None,
    replay_us: float,
    settle_s: float,
    window_s: float,
) -> LoadWindow:
    """Runs the replay, which takes about `replay_us`, until a window after the settling closes.

    A reading is a pair of events around some replays. `between` runs untimed before each reading.
    """
    replays_per_reading = 1 if between else max(1, round(_READING_US / replay_us))
    reading_us = replays_per_reading * replay_us
    readings_ahead = min(_MOST_READINGS_AHEAD, max(2, round(_AHEAD_US / reading_us)))
    unfinished: deque[cupy.cuda.Event] = deque()
    in_window: list[tuple[cupy.cuda.Event, cupy.cuda.Event]] = []
    opens_at = time.monotonic() + settle_s
    with ThreadPoolExecutor(1) as thread:
        meter = thread.submit(monitor.watch, opens_at, opens_at + window_s)
        while not (in_window and meter.done()):
            if between:
                between()
            start, end = cupy.cuda.Event(), cupy.cuda.Event()
            start.record(stream)
            for _ in range(replays_per_reading):
                replay.run()
            end.record(stream)
            unfinished.append(end)
            if time.monotonic() >= opens_at:
                in_window.append((start, end))
            if len(unfinished) >= readings_ahead:
                unfinished.popleft().synchronize()
    stream.synchronize()
    readings_ms = [cupy.cuda.get_elapsed_time(start, end) for start, end in in_window]
    first_start, last_end = in_window[0][0], in_window[-1][1]
    energy_steps, state = meter.result()
    return LoadWindow(
        elapsed_us=1e3 * fmean(readings_ms) / replays_per_reading,
        replays_per_reading=replays_per_reading,
        busy_share=sum(readings_ms) / cupy.cuda.get_elapsed_time(first_start, last_end),
        energy_steps=energy_steps,
        state=state,
    )

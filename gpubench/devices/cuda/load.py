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
_AHEAD_US, _MOST_AHEAD = 20_000, 100


def loop(
    stream: cupy.cuda.Stream,
    monitor: Monitor,
    replay: Replay,
    between: Action | None,
    replay_us: float,
    settle_s: float,
    window_s: float,
) -> LoadWindow:
    repeats = 1 if between else max(1, round(_READING_US / replay_us))
    ahead = min(_MOST_AHEAD, max(2, round(_AHEAD_US / (repeats * replay_us))))
    queued: deque[tuple[cupy.cuda.Event, cupy.cuda.Event]] = deque()
    counted: list[tuple[cupy.cuda.Event, cupy.cuda.Event]] = []
    opens = time.monotonic() + settle_s
    closes = opens + window_s
    with ThreadPoolExecutor(1) as thread:
        metered = thread.submit(monitor.watch, opens, closes)
        while not (counted and metered.done()):
            if between:
                between()
            start, end = cupy.cuda.Event(), cupy.cuda.Event()
            start.record(stream)
            for _ in range(repeats):
                replay.run()
            end.record(stream)
            queued.append((start, end))
            if time.monotonic() >= opens:
                counted.append((start, end))
            if len(queued) >= ahead:
                queued.popleft()[1].synchronize()
    stream.synchronize()
    readings_ms = [cupy.cuda.get_elapsed_time(*pair) for pair in counted]
    busy_share = sum(readings_ms) / cupy.cuda.get_elapsed_time(counted[0][0], counted[-1][1])
    return LoadWindow(fmean(readings_ms) * 1e3 / repeats, repeats, busy_share, *metered.result())

"""A device with a made-up clock, so that the timer can be tested without a GPU.

Kernels really run, on the CPU. A launch is said to take what its `cost_us` parameter holds,
and a Python function what it passes to `spend`. The device has a second stream, and an L2 cache
that holds names.
"""

import os
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np

from gpubench.devices.host.card import host_card
from gpubench.devices.host.device import HostDevice
from gpubench.devices.protocol import CardState, Eager, LoadWindow, Reading
from gpubench.findings.card import PowerLimit, TooHot
from gpubench.model import Launch, ObservedKernel

BRACKET_US, FLOOR_US, COPY_GB_PER_S = 3.0, 0.5, 1000.0
BLOCK_START_NS = 80.0
# Costs with a meaning of their own.
DIES_WHILE_TIMED, UNCAPTURABLE, THROTTLES, SLOWER_ALONE = 13.0, 17.0, 19.0, 47.0
# From this cost on, work draws more power, and slows by a fifth under load.
HEAVY_US, LIGHT_W, HEAVY_W = 200, 300, 700
PEAKS_GOPS_PER_S = {"float32": 50_000, "tensor float16": 1_000_000}


@dataclass
class Queued:
    """When the work of one launch ends on the current stream, and on the second."""

    own_us: float = 0
    second_us: float = 0
    # Of `own_us`, what the host spent waiting for the second stream. No graph holds that.
    host_wait_us: float = 0

    @property
    def all_streams_us(self):
        return max(self.own_us, self.second_us)

    @property
    def in_graph_us(self):
        return self.own_us - self.host_wait_us


_now = SimpleNamespace(queued=Queued(), replaying=False, l2=set())


def spend(cost_us):
    _now.queued.own_us += cost_us


def spend_on_second_stream(cost_us):
    _now.queued.second_us += cost_us


def join_second_stream():
    """As an event does: the current stream waits, and the host does not."""
    _now.queued.own_us = _now.queued.all_streams_us


def wait_for_second_stream(cost_us, work=lambda: None):
    """The host does `work` on the second stream, and waits for it. A graph leaves it out."""
    _now.queued.own_us += cost_us
    _now.queued.host_wait_us += cost_us
    if not _now.replaying:
        work()


def finds_in_l2(name):
    """Whether the data of that name is in the cache. It is from now on, until an eviction."""
    found = name in _now.l2
    _now.l2.add(name)
    return found


def queued_by(action):
    if hasattr(action, "cost_us"):
        return Queued(action.cost_us)
    _now.queued = Queued()
    action()
    return replace(_now.queued)


@dataclass
class Work:
    cost_us: float
    launch: object = None

    def __call__(self):
        if self.launch:
            self.launch()


@dataclass(eq=False)
class Graph:
    actions: list
    watch: "Stopwatch"
    costs_us: list
    bias: float = 1.0

    @property
    def steps(self):
        return np.count_nonzero(self.costs_us)

    def kernels(self, steps):
        return [
            ObservedKernel("_Z5scalePfi", Launch((8, 1, 1), (128, 1, 1), 16), 24, 0, 32)
        ] * steps

    def renew(self):
        self.bias = 1 + self.watch.rng.normal(0, self.watch.graph_bias)

    def run(self):
        _now.replaying = True
        try:
            Eager(self.actions).run()
        finally:
            _now.replaying = False


@dataclass(eq=False)
class Stopwatch:
    """The faults of a real clock, each as a share of a sample's time."""

    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    noise: float = 0.002
    graph_bias: float = 0.001
    drift_per_sample: float = 0
    outlier_chance: float = 0
    position_bias_us: float = 0
    # The clock rounds down to this. If locked, what precedes a sample always ends on a tick.
    tick_us: float = 0
    locked: bool = False
    samples_taken: int = 0
    throttled: bool = False
    capturing: bool = False
    metered: bool = True
    # Under load, as a share of the time, for each window so far.
    warming: float = 0.001
    windows: int = 0
    empty_launch: Work = field(default_factory=lambda: Work(FLOOR_US))

    def copy_gb_per_s(self):
        return COPY_GB_PER_S

    def block_start_ns(self):
        return BLOCK_START_NS

    def graph(self, launches):
        self.capturing = True
        # The costs are fixed now, for samples that will each follow an eviction.
        self.evict()
        costs_us = [queued_by(launch).in_graph_us for launch in launches]
        self.capturing = False
        return None if UNCAPTURABLE in costs_us else Graph(list(launches), self, costs_us)

    def peak_gops_per_s(self, arithmetic):
        return PEAKS_GOPS_PER_S.get(arithmetic)

    def loop(self, replay, between, replay_us, settle_s, window_s):
        self.windows += 1
        costs_us, _ = _run(replay)
        heavy = costs_us[0] >= HEAVY_US
        scale = (1.2 if heavy else 1) * (1 + self.warming * self.windows)
        elapsed_us = sum(costs_us) * scale * (1 + self.rng.normal(0, self.noise)) + BRACKET_US / 10
        power_w = (HEAVY_W if heavy else LIGHT_W) * (1 + self.rng.normal(0, self.noise))
        steps = [(at, 1e3 * power_w * at) for at in np.arange(0, window_s * self.metered, 0.1)]
        state = CardState(700, 2000, (PowerLimit(),) if heavy else ())
        return LoadWindow(elapsed_us, 10, 0.5 if between else 1, steps, state)

    def time_us(self, samples, cache):
        times_us, waited_for_host = [], []
        for position, sample in enumerate(samples):
            replay = sample.replay
            costs_us, waited = _run(replay)
            waited_for_host.append(waited)
            # Only among others, so that the worker cannot tell whose fault it was.
            if DIES_WHILE_TIMED in costs_us and len(costs_us) > 1:
                os._exit(1)
            self.throttled |= THROTTLES in costs_us
            self.samples_taken += 1
            scale = getattr(replay, "bias", 1) * (1 + self.rng.normal(0, self.noise))
            scale *= 1 + self.drift_per_sample * self.samples_taken
            scale *= 3 if self.rng.random() < self.outlier_chance else 1
            took_us = BRACKET_US + sum(costs_us) * scale + self.position_bias_us * (position % 2)
            times_us.append(self._rounded(took_us, sample.delay_us))
        return times_us, waited_for_host

    def _rounded(self, took_us, delay_us):
        if not (tick_us := self.tick_us):
            return took_us
        start_us = delay_us + (0 if self.locked else self.rng.uniform(0, tick_us))
        return ((start_us + took_us) // tick_us - start_us // tick_us) * tick_us

    def spin(self, time_us):
        return Work(time_us + FLOOR_US)

    def evict(self):
        _now.l2.clear()

    def hand_over(self, l2_owner):
        """Nothing stays in this cache past an eviction."""

    def join_streams(self):
        """The work itself is done by the time that a launch returns."""

    def read(self, launch, cache):
        if cache == "cold":
            self.evict()
        queued = queued_by(launch)
        if queued.own_us == SLOWER_ALONE:
            queued.own_us *= 3
        own_us, all_streams_us = BRACKET_US + queued.own_us, BRACKET_US + queued.all_streams_us
        return Reading(own_us, all_streams_us, queued.host_wait_us > 0, host_us=5)

    def card_state(self):
        throttled, self.throttled = self.throttled, False
        return CardState(1000, 2000, (TooHot(),) if throttled else ())


def _run(replay):
    """What each launch of the replay costs, and whether the GPU waits for the host."""
    if isinstance(replay, Graph):
        return replay.costs_us, False
    launches = [queued_by(action) for action in replay.actions]
    waited = any(launch.host_wait_us for launch in launches)
    return [launch.all_streams_us for launch in launches], waited


class ScriptedDevice(HostDevice):
    def __init__(self, card):
        super().__init__(card)
        self.stopwatch = Stopwatch()

    def kernel_launch(self, kernel, launch, arguments, arrays):
        names = [parameter.name for parameter in kernel.parameters]
        cost_us = np.frombuffer(arguments[names.index("cost_us")], np.float32)[0]
        return Work(float(cost_us), super().kernel_launch(kernel, launch, arguments, arrays))


def card():
    host = host_card()
    info = replace(host.info, name="scripted clock", kind="cuda")
    return replace(host, info=info, backend="scripted:ScriptedDevice", uuid=f"test-{os.getpid()}")


@dataclass(eq=False)
class Workload:
    """The least that the timer can time: a launch of a fixed cost, with no data."""

    cost_us: float
    buffers = ()
    own_clock = None
    may_be_captured = True
    runs_host_code = returns_outputs = needs_lone_launches = may_keep_state = False
    returned_bytes = written_bytes = 0

    def action_on(self, copy):
        return Work(self.cost_us)

    def restore(self, copies):
        """It has no data."""

    def forget(self, copies):
        """Nor has it outputs."""

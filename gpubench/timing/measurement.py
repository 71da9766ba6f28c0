"""How one row is sampled, and the samples that it has so far."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpubench.devices.protocol import Replay
from gpubench.errors import Failure
from gpubench.findings.finding import Finding
from gpubench.model import copies_at
from gpubench.timing.overhead import Overhead
from gpubench.timing.statistics import repetition_logs
from gpubench.timing.workload import Workload

# Subtracting the events' cost from a sample that is all noise must not give a negative time.
SHORTEST_US = 1e-3


class SampleTime(NamedTuple):
    """One sample's result. The fields are named as the columns of samples.parquet."""

    # The number of its repetition, and of its round among all rounds.
    block: int
    round: int
    # Its turn within the round.
    position: int
    # Between the two events, and for one launch.
    elapsed_us: float
    time_us: float
    # How much one tick of the clock changes `time_us`.
    step_us: float


@dataclass
class Measurement:
    workload: Workload
    # In each sample.
    launches: int = 1
    # Whether its launches run as a CUDA graph.
    captured: bool = True
    # Whether it gets one launch a sample because more would give a false time.
    timed_alone: bool = False
    # Whether a launch takes so long that the timer makes as few as it can.
    is_long: bool = False
    overhead: Overhead = field(default_factory=Overhead)
    # One launch, by the second measurement. For another API's clock, a first sample.
    alone_us: float = 0
    # What the host takes to queue one launch.
    host_us: float = 0
    # Why it has no time, if the second measurement contradicts the samples.
    failure: Failure | None = None
    warnings: set[Finding] = field(default_factory=set)
    samples: list[SampleTime] = field(default_factory=list)
    # One for each place in memory at which it has run, and the place of the current repetition.
    replays: list[Replay] = field(default_factory=list)
    place: int = 0
    # The wall time that making its replays has taken.
    set_up_s: float = 0
    # A new instance of a graph is slower at its first run, so that run is not timed.
    needs_untimed_run: bool = False
    # Once its samples are those under load: the time that it had before, and its power in each.
    burst_us: float | None = None
    powers_w: list[float] = field(default_factory=list)

    @property
    def replay(self) -> Replay:
        return self.replays[self.place]

    @property
    def copies(self) -> range:
        """The copies of the data on which the current replay launches."""
        return copies_at(self.place, self.launches)

    @property
    def method(self) -> str:
        """The value of the `method` column."""
        if self.workload.own_clock:
            return ""
        if self.timed_alone:
            return "alone"
        return "graph" if self.captured else "eager"

    @property
    def sample_us(self) -> float:
        """About how long one sample takes."""
        return self.launches * self.alone_us

    @property
    def time_us(self) -> float:
        """The time of one launch: the geometric mean over the repetitions so far."""
        return float(np.exp(np.mean(repetition_logs(self.columns()))))

    def launch_us(self, elapsed_us: float, replays: int = 1) -> float:
        """The time of one launch, from that of a replay. So many replays shared the two events."""
        return max((elapsed_us - self.overhead.events_us / replays) / self.launches, SHORTEST_US)

    def columns(self) -> dict[str, np.ndarray]:
        """The samples, as one array for each column."""
        arrays = map(np.array, zip(*self.samples, strict=True))
        columns = dict(zip(SampleTime._fields, arrays, strict=True))
        if len(self.powers_w) == len(self.samples):
            columns["power_w"] = np.array(self.powers_w)
        return columns

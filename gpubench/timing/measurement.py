"""One row's part of a timing."""

from dataclasses import dataclass, field
from typing import Any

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
_SAMPLE_COLUMNS = ("block", "round", "position", "elapsed_us", "time_us", "step_us")


@dataclass
class Measurement:
    """A workload, how it is sampled, and what its samples gave."""

    workload: Workload
    launches: int = 1
    captured: bool = True
    # Whether it gets one launch a sample because more would give a false time.
    isolated: bool = False
    overhead: Overhead = field(default_factory=Overhead)
    # The second measurement. For another API's clock, a first sample.
    alone_us: float = 0
    host_us: float = 0
    # Why it has no time, if the second measurement contradicts the samples.
    failure: Failure | None = None
    warnings: set[Finding] = field(default_factory=set)
    samples: list[tuple[Any, ...]] = field(default_factory=list)
    # One for each place at which it has run, and the place of the current repetition.
    replays: list[Replay] = field(default_factory=list)
    place: int = 0
    set_up_s: float = 0
    # Whether its replay is new, and must run once untimed.
    is_new: bool = False
    # Once its samples are those under load: the time that it had before, and its power in each.
    burst_us: float | None = None
    powers_w: list[float] = field(default_factory=list)

    @property
    def replay(self) -> Replay:
        return self.replays[self.place]

    @property
    def copies(self) -> range:
        return copies_at(self.place, self.launches)

    @property
    def method(self) -> str:
        if self.workload.own_clock:
            return ""
        return "alone" if self.isolated else "graph" if self.captured else "eager"

    @property
    def time_us(self) -> float:
        return float(np.exp(np.mean(repetition_logs(self.columns()))))

    def launch_us(self, elapsed_us: float, share: float = 1) -> float:
        """`share` is the part of the events' cost that this replay bears."""
        return max((elapsed_us - share * self.overhead.bracket_us) / self.launches, SHORTEST_US)

    def columns(self) -> dict[str, np.ndarray]:
        values = map(np.array, zip(*self.samples, strict=True))
        metered = len(self.powers_w) == len(self.samples)
        power = {"power_w": np.array(self.powers_w)} if metered else {}
        return dict(zip(_SAMPLE_COLUMNS, values, strict=True)) | power

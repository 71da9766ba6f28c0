"""What every draw of one problem's data shares."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpubench.check.guards import MemoryPool
from gpubench.check.held import HeldArrays
from gpubench.check.seeds import GlobalGenerators
from gpubench.devices.protocol import Device
from gpubench.devices.switches import Positions
from gpubench.model import Mode, Point


@dataclass(frozen=True)
class Prepared:
    """What one call of a `prepare` function gave."""

    values: Mapping[str, Any]
    setup_us: float
    # The global switches that it set.
    switches: Positions


@dataclass(frozen=True)
class DataContext:
    device: Device
    params: Point
    mode: Mode
    # The first variant's parameters, which name the members of a tuple of inputs.
    positional_names: Sequence[str]
    generators: GlobalGenerators
    memory: MemoryPool
    held: HeldArrays
    # The results of the `prepare` functions that ask for no input, by function and knobs.
    prepared: dict[Hashable, Prepared] = field(default_factory=dict)

    def offer(self, seed: Sequence[int]) -> dict[str, Any]:
        """What any function in case.py may ask for. This also seeds the global generators."""
        self.generators.seed(seed)
        rng = np.random.default_rng(seed)
        return {**self.params, "rng": rng, "xp": self.device.xp, "device": self.device.info}

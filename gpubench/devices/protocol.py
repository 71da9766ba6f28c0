"""What the checks and the timer need from a device.

Methods raise `Failure` for whatever is the kernel's fault or beyond the device.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Protocol

import numpy as np

from gpubench.case import TensorMap
from gpubench.devices.arrays import Array, Errors, Variation
from gpubench.devices.switches import Positions, Switchboard
from gpubench.errors import Failure
from gpubench.findings.finding import Finding
from gpubench.model import CacheMode, DeviceInfo, Kernel, Launch, ObservedKernel

Action = Callable[[], object]


class Image(Protocol):
    """The memory behind a texture or a surface. It lives as long as this object."""

    # The value of the `cudaTextureObject_t` or `cudaSurfaceObject_t`.
    handle: int

    def write(self, source: Array) -> None: ...

    def read(self, target: Array) -> None: ...


@dataclass(frozen=True)
class CardState:
    """The state of the card at one moment."""

    sm_clock_mhz: int | None
    memory_clock_mhz: int | None
    warnings: tuple[Finding, ...]


class Replay(Protocol):
    """A fixed series of launches that can be timed many times."""

    @property
    def steps(self) -> int:
        """How many kernels and copies it is known to queue."""

    def renew(self) -> None:
        """Makes a new graph instance, as each has its own timing bias. The next run is slower."""

    def run(self) -> None: ...

    def kernels(self, steps: int) -> Sequence[ObservedKernel]:
        """The kernels among its first `steps` nodes, as far as they are known."""


@dataclass(eq=False)
class Eager:
    """A replay for work that no graph can hold."""

    actions: Sequence[Action]

    @property
    def steps(self) -> int:
        return len(self.actions)

    def renew(self) -> None:
        """There is no graph instance to renew."""

    def run(self) -> None:
        for action in self.actions:
            action()

    def kernels(self, steps: int) -> Sequence[ObservedKernel]:
        return ()


@dataclass(frozen=True)
class Sample:
    """A request to time one run of a replay."""

    replay: Replay
    # Untimed.
    before: Action = lambda: None
    # A wait just before the clock starts.
    delay_us: float = 0
    # How much of a cold L2 is to hold writes that have yet to reach memory.
    dirty_share: float = 0
    # Whether not to retry it if the GPU had to wait for the host, because it takes too long.
    only_once: bool = False


@dataclass(frozen=True)
class Reading:
    """When one launch had ended on our stream, and when on all."""

    own_us: float
    all_streams_us: float
    # Whether the GPU had to wait for the host.
    waited_for_host: bool
    # What the host took to queue the launch.
    host_us: float

    @property
    def late_us(self) -> float:
        return self.all_streams_us - self.own_us


@dataclass(frozen=True)
class LoadWindow:
    """A window in which one replay ran again and again."""

    # The time of one replay. One pair of events surrounds `replays_per_reading` of them.
    elapsed_us: float
    replays_per_reading: int
    # How much of the window lay between those events.
    busy_share: float
    # When the energy counter moved, in seconds, and what it then read, in millijoules.
    energy_steps: Sequence[tuple[float, float]]
    state: CardState


class Stopwatch(Hashable, Protocol):
    """A GPU's clock."""

    # Whether a graph capture is in progress, so that launches are recorded and not run.
    capturing: bool

    def copy_gb_per_s(self) -> float: ...

    def block_start_ns(self) -> float:
        """The least time between the starts of two blocks on one SM."""

    def peak_gops_per_s(self, arithmetic: str) -> float | None:
        """The card's ceiling for that kind, if it can be measured."""

    def loop(
        self,
        replay: Replay,
        between: Action | None,
        replay_us: float,
        settle_s: float,
        window_s: float,
    ) -> LoadWindow:
        """Runs the replay without a rest, and reads the window that follows the settling."""

    def graph(self, launches: Sequence[Action]) -> Replay | None:
        """The launches as a CUDA graph, or None if they cannot be captured."""

    def empty_launch(self) -> None: ...

    def spin(self, time_us: float) -> Action:
        """The launch of a kernel that counts cycles for about so long."""

    def join_streams(self) -> None:
        """Makes our stream wait for all that any stream has queued."""

    def read(self, launch: Action, cache: CacheMode) -> Reading:
        """Blocks every stream while the host queues the launch, evicts if cold, and times it."""

    def hand_over(self, l2_owner: int) -> None:
        """Drops the persisting L2 lines of the last variant. See `Device.enter`."""

    def evict(self) -> None:
        """Queues work that leaves nothing useful, and nothing dirty, in L2."""

    def time_us(
        self, samples: Sequence[Sample], cache: CacheMode
    ) -> tuple[list[float], list[bool]]:
        """For each sample in turn: runs its untimed action, evicts if cold, and times its replay.

        An `Eager` replay is timed on every stream, since no capture has shown where it runs.
        Returns the times between the events, and whether the GPU had to wait for the host.
        """

    def card_state(self) -> CardState: ...


class Device(Protocol):
    info: DeviceInfo
    xp: ModuleType
    # None on a device that gives no times.
    stopwatch: Stopwatch | None
    # Global flags that a variant can set, such as TF32.
    switches: Switchboard

    def free_bytes(self) -> int: ...

    def allocate(self, size_bytes: int) -> Array:
        """Uninitialised uint8, aligned to 256 bytes. Raises `MemoryError`."""

    def release(self) -> None:
        """Gives back all memory that nothing refers to."""

    def address(self, array: Array) -> int: ...

    def to_host(self, array: Array) -> np.ndarray: ...

    def write(self, target: Array, source: Array | np.ndarray) -> None:
        """Copies the bytes of a contiguous array of the same size, in stream order."""

    def repeat(self, target: Array, pattern: Array, stride_bytes: int) -> None:
        """Copies the bytes of `pattern` into the bytes of `target` at every multiple of the stride
        at which they fit whole."""

    def fill(self, target: Array, byte: int) -> None: ...

    def seed(self, seed: int) -> None:
        """Restarts the global random numbers that CuPy and PyTorch draw on this device."""

    def has_drawn(self) -> bool:
        """Whether CuPy has drawn random numbers since `seed`."""

    def peak_bytes(self, work: Action) -> int | None:
        """Runs the work. Returns the most of a card's memory that CuPy and PyTorch took for it."""

    def exponents(self, values: Array) -> np.ndarray:
        """A histogram of the floats' exponents. `arrays.py` defines this and the next five."""

    def rms(self, values: Array, unit: float) -> float:
        """The root mean square of the values below twice `unit`."""

    def mismatches(
        self, got: Array | int, want: Array, rtol: float = 0, atol: float = 0
    ) -> tuple[int, int]:
        """How many elements differ, and the first one's index. An integer `got` is a fill byte."""

    def errors(self, got: Array, want: Array, unit: float) -> Errors:
        """The rms and the largest error, where `want` is below twice `unit`."""

    def converted(self, values: Array, dtype: np.dtype) -> Array:
        """A copy in another float type. Both types have 16 bits or more."""

    def varied(self, values: Array, how: Variation, unit: float, seed: int) -> Array:
        """A copy with randomly changed floats, of 16 bits or more."""

    def digest(self, array: Array) -> int:
        """A checksum of the bytes."""

    def image(self, like: Array, *, surface: bool, normalized: bool = False) -> Image:
        """An unwritten image of the dtype and shape, (height, width[, channels]), of `like`."""

    def tensor_map(self, wanted: TensorMap, array: Array) -> bytes:
        """The bytes of a `CUtensorMap`."""

    def constant(self, kernel: Kernel, symbol: str, size_bytes: int) -> Array:
        """The bytes of a `__constant__` or `__device__` variable, to be written."""

    def kernel_launch(
        self,
        kernel: Kernel,
        launch: Launch,
        arguments: Sequence[bytes],
        arrays: Mapping[str, Array],
    ) -> Action:
        """A function that launches the kernel, with each parameter's bytes.

        `arrays` names the arrays that the arguments point to.
        """

    def share_stream(self) -> None:
        """Makes our stream the current one of PyTorch too. That is one of the `switches`."""

    def enter(self, switches: Positions | None, l2_owner: int = 0) -> None:
        """Undoes what the last variant left behind, and sets the switches of the next.

        `switches` is None for a variant that runs no host code. A variant whose lines may stay in
        L2 through an eviction gives its `id` as `l2_owner`, and any other gives 0.
        """

    def reset_variables(self, kernel: Kernel) -> None:
        """Gives its `__device__` variables the values that they were loaded with."""

    def perturb(self, poison: int, reverse: bool) -> None:
        """Before each check, poisons shared memory. The CPU can also reverse the threads' order."""

    def explain(self, failure: Failure) -> Failure:
        """A wrong result, with any likely cause that the device saw since `perturb`."""

    def synchronize(self) -> None: ...


class Profiler(Protocol):
    """A device that runs under the profiler."""

    def profile(self, mark: int, action: Action) -> None:
        """Collects the hardware counters of the action's kernels, tagged with `mark`."""

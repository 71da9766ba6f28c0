"""The frozen values that pass between stages."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from functools import cached_property, lru_cache
from math import prod
from pathlib import Path
from typing import Any, Literal

Value = bool | int | float | str
Point = Mapping[str, Value]
Row = dict[str, Any]
Dim3 = tuple[int, int, int]
CacheMode = Literal["cold", "hot"]
Mode = Literal["forward", "backward", "both"]
# A batch in `sweep` checks and times rows for the first time, and one in `confirm` does so again.
# One in `check` tries them on other inputs, and times nothing.
Phase = Literal["sweep", "confirm", "check"]

# What any function in case.py may ask for besides the parameters.
PROVIDED = ("rng", "xp", "device")


def label(point: Point) -> str:
    """A point as it appears in the `problem` and `knobs` columns: `n=1024, dtype=float32`."""
    return ", ".join(f"{name}={value}" for name, value in point.items())


# The timer gives each launch of a sample its own copy of the data. A copy's number also tells its
# place: small buffers are allocated anew for each place, so that no one address decides a time.
_COPIES_PER_PLACE = 1000


def copies_at(place: int, count: int) -> range:
    """The numbers of the first `count` copies at that place."""
    return range(place * _COPIES_PER_PLACE, place * _COPIES_PER_PLACE + count)


def place_of(copy: int) -> tuple[int, int]:
    """The place of a copy, and its position there."""
    return divmod(copy, _COPIES_PER_PLACE)


class Status(StrEnum):
    OK = "ok"
    CHECKED = "checked"
    COMPILED = "compiled"
    SKIPPED = "skipped"
    WRONG = "wrong"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    COMPILE_ERROR = "compile_error"
    INVALID = "invalid"


FAILURES = (Status.WRONG, Status.CRASHED, Status.TIMEOUT, Status.COMPILE_ERROR, Status.INVALID)


@dataclass(frozen=True)
class DeviceInfo:
    """The `device` of expressions and of `case.py`. Every field is public."""

    name: str
    kind: Literal["cuda", "host"]
    arch: str
    sm_count: int
    l2_bytes: int
    memory_bytes: int
    clock_mhz: int
    warp_size: int
    max_threads_per_block: int
    max_threads_per_sm: int
    max_blocks_per_sm: int
    registers_per_sm: int
    shared_bytes_per_block: int
    shared_bytes_per_sm: int


@dataclass(frozen=True)
class Card:
    """The device that a job has been given."""

    info: DeviceInfo
    # The `module:Class` that a worker builds, with this card as its argument.
    backend: str
    uuid: str = ""
    driver: str = ""


@dataclass(frozen=True)
class Settings:
    """The keys of `conf/config.yaml`, which holds their defaults."""

    device: Literal["auto", "cuda", "host"]
    timing: CacheMode
    seed: int
    timeout_s: float
    margin: float
    budget_s: float
    profile: bool | Literal["best"]
    sanitize: bool
    search_s: float | None = None
    load: Literal["burst", "sustained"] = "burst"
    check: bool | Literal["strict", "given"] = True
    mode: tuple[Mode, ...] = ("forward",)
    against: str | None = None
    setup_timeout_s: float | None = None

    @property
    def mode_is_parameter(self) -> bool:
        """Whether the results show each problem's mode as one of its parameters."""
        return self.mode != ("forward",)


@dataclass(frozen=True)
class Activity:
    """What is about to be done, and so which row to blame if it never ends."""

    doing: str
    row: int | None = None
    # Time on top of `timeout_s`. None for the user's own Python, whose limit is `setup_timeout_s`.
    allowance_s: float | None = 0
    # Whether several rows take part.
    shared: bool = False
    # The made-up inputs that are being tried, if any.
    trial: str = ""


@dataclass(frozen=True)
class Build:
    """Everything that decides one kernel's machine code, apart from the architecture."""

    source: Path
    kernel: str
    defines: tuple[tuple[str, str], ...] = ()
    options: tuple[str, ...] = ()
    # A launcher's other files, which are compiled apart and linked with `source`.
    more_sources: tuple[Path, ...] = ()

    def units(self) -> list[Build]:
        """A build for each of its files."""
        sources = (self.source, *self.more_sources)
        return [Build(source, self.kernel, self.defines, self.options) for source in sources]


@dataclass(frozen=True)
class Launch:
    grid: Dim3
    block: Dim3
    shared_bytes: int = 0
    # The blocks in a cluster, if the launch sets that.
    cluster: Dim3 | None = None

    @property
    def block_threads(self) -> int:
        return prod(self.block)

    @property
    def blocks(self) -> int:
        return prod(self.grid)


@dataclass(frozen=True)
class ObservedKernel:
    """A kernel that host code was seen to launch, as the driver describes it."""

    symbol: str
    launch: Launch
    registers: int
    stack_bytes: int
    # Static. The launch has the dynamic bytes.
    shared_bytes: int


@dataclass(frozen=True)
class CType:
    """A C++ type, as far as binding needs it.

    Enums, `bool`, `__half` and `__nv_bfloat16` are numbers. `float4` and `half2` are structs.
    """

    spelling: str
    kind: Literal["number", "pointer", "array", "struct", "void"]
    size_bytes: int
    # A number's NumPy name, such as "uint32" or "bfloat16".
    dtype: str = ""
    # What a pointer points to, or an array holds.
    element: CType | None = None
    members: tuple[Member, ...] = ()


@dataclass(frozen=True)
class Member:
    """A kernel's parameter, or a struct's member."""

    name: str
    type: CType
    offset_bytes: int = 0


@dataclass(frozen=True)
class Constant:
    """A `__constant__` or `__device__` variable that the host can fill."""

    name: str
    symbol: str
    type: CType


@dataclass(frozen=True)
class Kernel:
    """A compiled build. Its files lie in the compile cache, named by their content."""

    build: Build
    symbol: str
    cubin: Path
    ptx: Path
    parameters: tuple[Member, ...]
    constants: tuple[Constant, ...]
    registers: int
    spill_bytes: int
    stack_bytes: int
    shared_bytes: int
    # From `__launch_bounds__`, if the kernel has one.
    max_threads: int | None
    # Whether it synchronises the whole grid, and so needs a cooperative launch.
    cooperative: bool
    # The `__device__` variables in which it could keep state between launches, with their bytes.
    variables: tuple[tuple[str, int], ...]
    # Whether it has hints that can keep lines in L2 through an eviction.
    keeps_lines: bool
    # The flags that took effect, without include paths.
    flags: tuple[str, ...]
    # What the user should know, such as a flag that was dropped.
    notes: tuple[str, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        """A kernel goes to the worker and back with each row, so it is pickled only once."""
        return _kernel_from, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps([getattr(self, field.name) for field in fields(self)])

    @property
    def bound_names(self) -> list[str]:
        return [each.name for group in (self.parameters, self.constants) for each in group]


@lru_cache(maxsize=1024)
def _kernel_from(pickled: bytes) -> Kernel:
    return Kernel(*pickle.loads(pickled))

"""What the functions in an experiment's `case.py` and `analysis.py` return."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import DTypeLike
    from pandas import DataFrame


@dataclass(frozen=True)
class Case:
    """The inputs and the right answer for one problem.

    A name only in `inputs` must come back unchanged, unless it is in `may_change`. A name only in
    `expect` is an output, and a name in both is updated in place.

    For variants that are functions, `inputs` may be a tuple, which is passed in order. `expect` may
    then be `Baseline()`, or a function whose results are right.

    `bytes`, `ops` and `counts` are the work of one launch. `rtol` and `atol` are one number, or a
    dict by output. `check` asks for outputs by name, gets NumPy arrays, and alone judges those: it
    fails a row by returning false or by an `assert`.
    """

    inputs: Mapping[str, Any] | tuple[Any, ...]
    expect: Mapping[str, Any] | Baseline | Callable[..., Any]
    bytes: float | None = None
    ops: float | None = None
    counts: Mapping[str, float] | None = None
    rtol: float | Mapping[str, float] | None = None
    atol: float | Mapping[str, float] | None = None
    cache: Literal["hot", "cold"] | None = None
    check: Callable[..., Any] | None = None
    may_change: Collection[str] = ()


@dataclass(frozen=True)
class Baseline:
    """An output in `expect` whose right answer is whatever the first variant gives.

    As the whole of `expect`, with no shape or dtype, it is all that the first variant returns and
    changes.
    """

    shape: int | tuple[int, ...] | None = None
    dtype: DTypeLike | None = None


@dataclass(frozen=True)
class Scratch:
    """A workspace from `prepare`: filled anew, untimed, for every launch, and never checked."""

    shape: int | tuple[int, ...]
    dtype: DTypeLike
    fill: float = 0


@dataclass(frozen=True)
class Texture:
    """A 2D texture from `prepare`, for a `cudaTextureObject_t` parameter.

    `data` has the shape (height, width) or (height, width, 2 or 4). Coordinates are in texels and
    clamp at the edges, with no filtering. With `normalized`, 8- and 16-bit integers read as floats.
    """

    data: Any
    normalized: bool = False


@dataclass(frozen=True)
class Surface:
    """A 2D surface from `prepare`, for a `cudaSurfaceObject_t` parameter.

    It has the shape and type of the `expect` array named `output`, and is checked against it.
    """

    output: str


@dataclass(frozen=True)
class TensorMap:
    """A TMA descriptor from `prepare`, for a `CUtensorMap` parameter.

    It describes the array called `name`. `box` is the tile that one copy moves, in the array's axis
    order. `swizzle` and `l2_promotion` are in bytes, with 0 for none. Stray reads give zero.
    """

    name: str
    box: int | Sequence[int]
    swizzle: int = 0
    l2_promotion: int = 128

    @property
    def sides(self) -> tuple[int, ...]:
        return tuple(self.box) if isinstance(self.box, Sequence) else (self.box,)


@dataclass(frozen=True)
class External:
    """What `call` returns for work that runs through another API, such as OpenGL or OpenCL.

    `launch()` queues the work once. `read()` waits for it, and returns the outputs by name.
    `clock(work)` calls `work()`, which makes one or more launches, and returns the microseconds
    that they took by the API's own GPU clock. `timer` names that clock in the results.
    """

    launch: Callable[[], object]
    read: Callable[[], Mapping[str, Any]]
    clock: Callable[[Callable[[], None]], float]
    timer: str


@dataclass(frozen=True)
class Analysis:
    """What `analyse(run)` returns. Without an answer, or figures, the standard ones appear."""

    answer: str = ""
    tables: Mapping[str, DataFrame] = field(default_factory=dict)
    figures: Mapping[str, Figure] = field(default_factory=dict)

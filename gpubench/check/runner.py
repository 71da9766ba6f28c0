"""What the check needs of a variant, to take answers from it or to try it on other inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, Self

from gpubench.check.dataset import Dataset
from gpubench.check.guards import POISONS
from gpubench.check.matching import Holding
from gpubench.devices.arrays import Array


@dataclass
class Effects:
    """All that one launch did."""

    # Private copies, in C order, of its outputs and gradients, and of the arrays in `changed`.
    outputs: dict[str, Array]
    # The inputs and held arrays that it wrote to.
    changed: set[str]
    # The outputs that are held arrays, or gradients of those.
    held: set[str] = field(default_factory=set)
    # The outputs that are gradients of inputs.
    gradients: set[str] = field(default_factory=set)
    # The strides of each array that it returned.
    strides: dict[str, tuple[int, ...]] = field(default_factory=dict)
    # The parts of its result that are no arrays or numbers.
    unread: tuple[str, ...] = ()


@dataclass(frozen=True)
class Usage:
    """How a variant uses its data."""

    # The input arrays that it may read.
    inputs: frozenset[str]
    # The arrays that it holds and that match one of the baseline's, by the baseline's names.
    held: Mapping[str, Holding] = field(default_factory=dict)
    # Whether it may have floats of its own that stand in for the baseline's weights.
    has_unmatched_floats: bool = True
    # Whether floats outside their given range could crash it.
    needs_range: bool = False


class Runner(Protocol):
    """A variant that is bound to one draw of the data."""

    @property
    def data(self) -> Dataset: ...

    @property
    def usage(self) -> Usage: ...

    def on(self, data: Dataset) -> Self:
        """The same variant, set up on other data."""

    def observe(self, poison: int = POISONS[0]) -> Effects:
        """Launches it once on the first values, with its outputs filled with the poison."""

    def stored_answer(self) -> tuple[str, str] | None:
        """An output that it copies from an array of its own, and that array's name."""

    def observe_in_float64(self, coarsest: str) -> Mapping[str, Array]:
        """The outputs that it can compute in float64. Raises `MemoryError`.

        Casts to floats that are narrower than the type named `coarsest` keep their rounding.
        """


def first_values_of(runner: Runner, name: str) -> Array:
    """What an input or a held array holds before a launch."""
    data = runner.data
    if name in data.first_values:
        return data.first_values[name]
    return (
        data.held_first_values[name]
        if name in data.held_first_values
        else runner.usage.held[name].held.first
    )

"""The time between a slow row and a fast one, and how much of it each cause can account for."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from math import ceil, inf, log

from gpubench.model import Row
from gpubench.report.explain.cause import Cause, Source
from gpubench.report.explain.mix import Mix
from gpubench.report.words import amount
from gpubench.store.columns import COUNTER_PREFIX
from gpubench.store.run import Run

# The estimates price work at a unit's top rate, so they tend to be low. A cause under this share
# would be a minor one even if it cost twice as much.
_LEAST_SHARE = 0.2
# Smaller ratios than this are common between kernels that run equally fast.
CLEAR_RATIO = 1.5
# Traffic and instructions cost time in proportion, so less of a change counts.
PROPORTIONAL_RATIO = 1.15
# At about the copy bandwidth, memory is busy, and more requests in flight cannot help.
_SATURATED = (0.95, 1.15)


@dataclass(frozen=True)
class Evidence:
    """A figure that is clearly worse in the slow row, and what that may cost."""

    cause: Cause
    # What was measured, with {} where its two values go.
    figure: str
    # Those values, as text.
    slow: str
    fast: str
    source: Source
    # The time that the slow row's extra work takes, as far as that can be estimated.
    cost_us: float = 0
    # Where the figures allow a greater cost: at most this, of what other causes leave unexplained.
    most_us: float = 0
    # The causes that bring some of this work with them, which is not counted twice.
    includes: Collection[Cause] = ()
    # The instructions that it is about, where the cause alone does not tell.
    opcodes: Collection[str] = ()


@dataclass(frozen=True)
class Share:
    """How much of the gap one cause accounts for."""

    evidence: Evidence
    # Of the gap, from 0 to 1.
    value: float
    # Whether the value is an upper limit, and not an estimate.
    is_limit: bool


@dataclass(frozen=True)
class Gap:
    """Two rows of one problem whose times differ."""

    run: Run
    slow: Row
    fast: Row

    @property
    def time_us(self) -> float:
        return self.slow["time_us"] - self.fast["time_us"]

    @property
    def sm_cycles_per_us(self) -> float:
        device = self.run.manifest["device"]
        return device["clock_mhz"] * device["sm_count"]

    @property
    def memory_is_saturated(self) -> bool:
        """Whether both rows run at about the copy bandwidth. Far above it, that is no ceiling."""
        shares = self.both("copy_share")
        return shares is not None and _SATURATED[0] < shares[0] and shares[1] < _SATURATED[1]

    def is_bottleneck(self, cycles: float) -> bool:
        """Whether a unit that works for so many cycles is busy for a third of the slow row's time.

        If it is not, its work hides behind whatever the warps wait for.
        """
        return cycles / self.sm_cycles_per_us >= self.slow["time_us"] / 3

    def both(self, column: str) -> tuple[float, float] | None:
        """The slow row's value and the fast row's, unless one is missing."""
        pair = self.slow.get(column), self.fast.get(column)
        return None if pair[0] is None or pair[1] is None else (pair[0], pair[1])

    def counted(self, name: str) -> tuple[float, float] | None:
        """As `both`, for one of the profiler's counters."""
        return self.both(COUNTER_PREFIX + name)

    def dram_us(self, moved_bytes: float) -> float:
        """The time to move so many bytes at the copy bandwidth."""
        copy = self.run.manifest["copy_gb_per_s"]
        return moved_bytes / copy / 1000 if copy else 0

    def if_proportional_us(self, factor: float) -> float:
        """A factor's part of the gap, if time follows it. Factors multiply, hence the logs."""
        return self.time_us * log(factor) / log(self.slow["time_us"] / self.fast["time_us"])

    def executions(self, opcodes: Collection[str]) -> float | None:
        """How often the slow row's warps run these opcodes, all together. None if unknown."""
        launched = warps(self.slow)
        if not (launched and self._mix.counts):
            return None
        instructions = (self.slow.get(f"{COUNTER_PREFIX}instructions") or 0) / launched
        each = self._mix.runs(opcodes, instructions)
        return None if each is None else each * launched

    @cached_property
    def _mix(self) -> Mix:
        return Mix.of(self.run.sass(self.slow))

    def shares(self, evidence: Iterable[Evidence]) -> list[Share]:
        """The causes that can account for enough of the gap, the largest first."""
        found = list(evidence)

        def estimated_us(item: Evidence) -> float:
            included = (other for other in found if other.cause in item.includes)
            return max(0, item.cost_us - sum(map(estimated_us, included)))

        unexplained_us = max(0, self.time_us - sum(map(estimated_us, found)))

        def at_most_us(item: Evidence) -> float:
            if item.cause is Cause.NO_TENSOR_CORES:
                # Such a kernel is another algorithm, so its other figures cannot be set apart.
                return inf
            return max(estimated_us(item), min(item.most_us, estimated_us(item) + unexplained_us))

        found.sort(
            key=lambda item: (-at_most_us(item), item.source is Source.COMPILER, -item.most_us)
        )
        return [
            Share(
                item, min(1, at_most_us(item) / self.time_us), at_most_us(item) > estimated_us(item)
            )
            for item in found
            if at_most_us(item) >= _LEAST_SHARE * self.time_us
        ]


def is_profiled(row: Row) -> bool:
    return any(name.startswith(COUNTER_PREFIX) and row[name] is not None for name in row)


def as_text(pair: tuple[float, float]) -> tuple[str, str]:
    return amount(pair[0], 2), amount(pair[1], 2)


def warps(row: Row) -> int:
    """How many warps the row launches, or 0 if that is unknown."""
    return (row["blocks"] or 0) * ceil((row["block_threads"] or 0) / 32)

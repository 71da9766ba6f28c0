"""A speed-up in words, with whatever a reader must hear in the same sentence."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from gpubench.model import Row
from gpubench.ranking.speedup import Speedup, is_narrow, narrow_condition, sm_clocks_differ
from gpubench.report.words import listing, number


def with_condition(variant: str, condition: str) -> str:
    """A variant's name for a sentence that may call it fast."""
    return f"{variant} ({condition})" if condition else variant


def qualified_name(row: Row) -> str:
    """The name of the row's variant, with its condition if it is narrow."""
    return with_condition(row["variant"], narrow_condition(row))


def narrow_note(rows: Iterable[Row]) -> str:
    """Names each narrow variant among the rows, with its condition."""
    conditions = {row["variant"]: narrow_condition(row) for row in rows if is_narrow(row)}
    return listing(f"{variant} is {condition}" for variant, condition in conditions.items())


@dataclass(frozen=True)
class Ratio(Speedup):
    """A speed-up that can be put into words."""

    # Follows the claim, if the faster of the two rows is narrow.
    condition: str = ""
    # The two SM clocks, if they differ.
    clocks: str = ""

    @classmethod
    def of(cls, speedup: Speedup) -> Ratio:
        return cls(speedup.value, speedup.low, speedup.high, speedup.verdict)

    def with_condition(self, row: Row, other: Row) -> Ratio:
        """This speed-up of `row` over `other`, with the condition if the faster is narrow."""
        if self.verdict == "faster" and is_narrow(row):
            return replace(self, condition=f", but {narrow_condition(row)}")
        if self.verdict == "slower" and is_narrow(other):
            return replace(self, condition=f", but {narrow_note([other])}")
        return self

    def with_clocks(self, row: Row, other: Row) -> Ratio:
        """This speed-up between two rows of one job, with their SM clocks if those differ."""
        if not sm_clocks_differ(row, other):
            return self
        clocks = f"timed at {row['sm_clock_mhz']:,} against {other['sm_clock_mhz']:,} MHz"
        return replace(self, clocks=clocks)

    @property
    def times(self) -> str:
        """The value, with its multiplication sign."""
        return f"{self._figure(self.value)}×"

    @property
    def interval(self) -> str:
        """Such as `1.99 to 2.01`."""
        ends = f"{self._figure(self.low)} to {self._figure(self.high)}"
        return f"{ends}, {self.clocks}" if self.clocks else ends

    @property
    def as_worded(self) -> Ratio:
        """The inverse, if the verdict is `slower`: people say "twice as slow"."""
        if self.verdict != "slower":
            return self
        return replace(self, value=1 / self.value, low=1 / self.high, high=1 / self.low)

    @property
    def claim(self) -> str:
        """The verdict, with its figure if it is `faster` or `slower`, and the condition."""
        return self.bare_claim + self.condition

    @property
    def span(self) -> str:
        """The interval, as it reads after the claim."""
        # With no "faster" or "slower" before them, the figures need a direction of their own.
        return self.as_worded.interval if self.differs else f"speed {self.interval}"

    def __str__(self) -> str:
        return f"{self.bare_claim} ({self.span}){self.condition}"

    @property
    def bare_claim(self) -> str:
        """The claim without the condition, which the caller must add."""
        return f"{self.as_worded.times} {self.verdict}" if self.differs else self.verdict

    def _figure(self, value: float) -> str:
        # Near 1, the third decimal decides the verdict.
        return f"{value:.3f}" if 0.9 < self.value < 1.1 else number(value)

"""A rate of operations in the unit that people quote, and the ceiling that it is held against."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from gpubench.model import Row
from gpubench.report.words import number

_FLOATING = re.compile(r"float|(tf|bf|fp)\d")
# Each prefix, and how many Gop/s it stands for.
_PREFIXES = (("T", 1e3), ("G", 1.0), ("M", 1e-3), ("", 1e-9))


@dataclass(frozen=True)
class RateUnit:
    # Such as TFLOP/s.
    name: str
    # How many billion operations a second that is.
    gops_per_s: float

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "RateUnit":
        """A unit that suits the fastest row. It says FLOP only if all rows are floating-point."""
        rated = [row for row in rows if row["gops_per_s"]]
        top = max((row["gops_per_s"] for row in rated), default=1)
        prefix, size = next(((p, size) for p, size in _PREFIXES if top >= size), _PREFIXES[-1])
        floating = rated and all(_FLOATING.search(row.get("arithmetic") or "") for row in rated)
        return cls(f"{prefix}{'FLOP' if floating else 'op'}/s", size)

    def figure(self, gops_per_s: float) -> str:
        return number(gops_per_s / self.gops_per_s)

    def text(self, gops_per_s: float) -> str:
        return f"{self.figure(gops_per_s)} {self.name}"


def ceilings(rows: Iterable[Row]) -> dict[str, float]:
    """The card's top rate in Gop/s for each kind of arithmetic in these rows, the highest first."""
    found = {r["arithmetic"]: r["gops_per_s"] / r["peak_share"] for r in rows if r["peak_share"]}
    return {kind: found[kind] for kind in sorted(found, key=lambda kind: -found[kind])}

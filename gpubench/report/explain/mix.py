"""How often each kind of instruction runs, estimated from where it stands among the loops."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

# A kernel's name or a label; or else an opcode, and where it branches to.
_LINE = re.compile(
    r"^(\S+):\s*$|^\s*/\*[0-9a-f]{4,}\*/\s*(?:@\S+\s+)?(\w+)[^;`\n]*(?:`\((.*?)\))?", re.MULTILINE
)


def opcodes_and_loops(listing: str) -> tuple[list[str], dict[int, int]]:
    """Each instruction's opcode, and each loop's first position among those with its last."""
    opcodes: list[str] = []
    labels: dict[str, int] = {}
    loops = {}
    for label, opcode, target in _LINE.findall(listing):
        if label.startswith("."):
            labels[label] = len(opcodes)
        elif label:
            # Each kernel numbers its labels afresh.
            labels.clear()
        else:
            # Every kernel ends in a branch to itself, which is never reached.
            if opcode == "BRA" and labels.get(target, len(opcodes)) < len(opcodes):
                loops[labels[target]] = len(opcodes)
            opcodes.append(opcode)
    return opcodes, loops


@dataclass(frozen=True)
class Mix:
    # How many instructions there are of each opcode, inside each number of loops.
    counts: Counter[tuple[str, int]]

    @classmethod
    def of(cls, listing: str) -> "Mix":
        opcodes, loops = opcodes_and_loops(listing)
        depths = np.zeros(len(opcodes), int)
        for first, last in loops.items():
            depths[first : last + 1] += 1
        placed = zip(opcodes, depths.tolist(), strict=True)
        return cls(Counter((opcode, depth) for opcode, depth in placed if opcode != "NOP"))

    def runs(self, opcodes: Collection[str], instructions: float | None) -> float | None:
        """How often a warp runs these opcodes, if it runs so many `instructions` in all.

        Every loop is taken to turn equally often. Without that total, a loop gives None.
        """
        own = self._by_depth(opcodes)
        if not own[1:].any():
            return float(own[0])
        if not instructions:
            return None
        everything = np.polynomial.Polynomial(self._by_depth({name for name, _ in self.counts}))
        # The total rises with the number of turns, so at most one root is real and positive.
        roots = np.asarray((everything - instructions).roots(), complex)
        turns = roots.real[abs(roots.imag) < 1e-9].max(initial=0)
        return float(np.polynomial.Polynomial(own)(turns))

    def _by_depth(self, opcodes: Collection[str]) -> np.ndarray:
        totals = np.zeros(1 + max((depth for _, depth in self.counts), default=0))
        for (opcode, depth), count in self.counts.items():
            if opcode in opcodes:
                totals[depth] += count
        return totals

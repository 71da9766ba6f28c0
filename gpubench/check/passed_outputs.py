"""Finds the outputs among a function's arrays, and gives them first values that are no answer.

An `out=` array may already hold the answer, from a call of the user's own. A variant that left it
alone would then pass. An array is an output if, started with other values, everything ends as it
did before.
"""

from collections.abc import Mapping

import numpy as np

from gpubench.check.guards import POISONS, upload
from gpubench.check.made_up import rolled
from gpubench.check.reference import is_near
from gpubench.check.runner import Effects, Runner, first_values_of
from gpubench.devices.arrays import Array, as_bits, is_float

# However many arrays there are, the search takes no more launches than this.
_MOST_LAUNCHES = 12


def find_passed_outputs(runner: Runner, effects: Effects) -> dict[str, tuple[Array, Array]]:
    """By name, the new first values of each such output, and its right answer."""
    return _OutputSearch(runner, effects).run()


class _OutputSearch:
    def __init__(self, runner: Runner, effects: Effects) -> None:
        self._runner, self._effects, self._device = runner, effects, runner.data.device
        usage = runner.usage
        held = [
            name
            for name, each in usage.held.items()
            if not each.is_weight and each.held.can_be_varied
        ]
        names = [name for name in runner.data.first_values if name in usage.inputs] + held
        self._first_values = {
            name: first_values_of(runner, name)
            for name in names
            if name not in runner.data.may_change
        }

    def run(self) -> dict[str, tuple[Array, Array]]:
        groups = [group for group in (self._written_floats(), self._possible_integers()) if group]
        found: dict[str, tuple[Array, Array]] = {}
        for _ in range(_MOST_LAUNCHES):
            if not groups:
                break
            group = groups.pop(0)
            again = self._launch({name: self._blank(name) for name in group})
            ends = again.outputs if again else {}
            right = [name for name in group if name in ends and self._is_answer(name, ends[name])]
            if again and right == group and self._others_are_unaffected(again, group):
                found |= {name: (self._start(name, ends[name]), self._end(name)) for name in group}
            elif right and right != group:
                groups += [right, [name for name in group if name not in right]]
            elif len(group) > 1:
                groups += [group[: len(group) // 2], group[len(group) // 2 :]]
        return found

    def _written_floats(self) -> list[str]:
        """One launch on rolled values shows the writes that changed nothing before."""
        names = [name for name, first in self._first_values.items() if is_float(first.dtype)]
        # Each by its own amount, or an output could still match its input.
        starts = {
            name: rolled(self._device, self._first_values[name], steps)
            for steps, name in enumerate(names, 1)
        }
        probe = self._launch(starts) if starts else None
        written = self._effects.changed | (probe.changed if probe else set())
        return [name for name in names if name in written]

    def _possible_integers(self) -> list[str]:
        """Integers may be offsets, so they are touched only if an output must be among them."""
        integers = [name for name, first in self._first_values.items() if first.dtype.kind in "iub"]
        if self._effects.changed or not integers:
            return []
        digest = self._device.digest
        answers = {digest(values) for values in self._effects.outputs.values()}
        return [
            name for name in integers if not answers or digest(self._first_values[name]) in answers
        ]

    def _launch(self, starts: Mapping[str, Array]) -> Effects | None:
        try:
            with np.errstate(all="ignore"):
                return self._runner.on(self._runner.data.with_first_values(starts)).observe()
        except Exception:
            # This raises if the device has failed.
            self._device.synchronize()
            return None

    def _blank(self, name: str) -> Array:
        """NaN for floats, and zeros for integers."""
        blank = upload(self._device, self._first_values[name])
        self._device.fill(blank, POISONS[0] if is_float(blank.dtype) else 0)
        return blank

    def _end(self, name: str) -> Array:
        """How the array ended on the given values."""
        return self._effects.outputs.get(name, self._first_values[name])

    def _is_answer(self, name: str, end: Array) -> bool:
        """Floats that are still blank do not count: the function may write only part of them."""
        answer, mismatches = self._end(name), self._device.mismatches
        differing, _ = mismatches(as_bits(end), as_bits(answer))
        if not is_float(end.dtype):
            return not differing
        written, _ = mismatches(POISONS[0], as_bits(end))
        return differing in (0, end.size - written) or is_near(self._device, end, answer)

    def _others_are_unaffected(self, again: Effects, group: list[str]) -> bool:
        before = self._effects.outputs
        return all(
            name in before and is_near(self._device, values, before[name])
            for name, values in again.outputs.items()
            if name not in group
        )

    def _start(self, name: str, end: Array) -> Array:
        """Blank where the function writes, and as it was given elsewhere."""
        blank, first = self._blank(name), self._first_values[name]
        if not is_float(end.dtype):
            return blank
        if self._device.mismatches(POISONS[0], as_bits(end))[0] == end.size:
            return blank
        blank_bits, first_bits = as_bits(blank).reshape(-1), as_bits(first).reshape(-1)
        is_unwritten = as_bits(end).reshape(-1) == blank_bits
        start = self._device.xp.where(is_unwritten, first_bits, blank_bits)
        return start.view(first.dtype).reshape(first.shape)

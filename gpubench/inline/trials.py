"""Launches a function on private copies of `measure`'s arrays, to see what it does."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpubench.check.guards import POISONS, upload
from gpubench.devices import foreign
from gpubench.devices.arrays import Array, as_bits, is_float
from gpubench.devices.protocol import Action, Device
from gpubench.inline.inputs import outputs_of
from gpubench.variants.python import Invocation, as_array


@dataclass(frozen=True)
class Effects:
    returned: dict[str, Array]
    # The inputs that it changed, as it left them.
    changed: dict[str, Array]
    # The parts of its result that are no arrays or numbers.
    unread: list[str]


@dataclass
class Trials:
    device: Device
    arrays: dict[str, Any]
    call_on: Callable[[Mapping[str, Any]], Action]

    def attempt(self, others: Mapping[str, Array]) -> Effects:
        """`others` holds the memory of those arrays that are to start with other values."""
        device = self.device
        layouts = {name: foreign.layout_of(it) for name, it in self.arrays.items()}
        memory = {n: upload(device, others[n]) if n in others else self._copy(n) for n in layouts}
        before = {name: device.digest(it) for name, it in memory.items()}
        given = {name: foreign.as_made(device, memory[name], it) for name, it in layouts.items()}
        device.enter({}, id(self))
        try:
            device.share_stream()
            call = Invocation.of(self.call_on(given), given)
            call()
            device.synchronize()
            named, unread = outputs_of(*call.outcome)
            returned = {name: self._kept(as_array(device, name, it)) for name, it in named.items()}
        finally:
            device.synchronize()
            device.enter(None)
        changed = {
            name: self._kept(foreign.gathered(device, it, layouts[name]))
            for name, it in memory.items()
            if device.digest(it) != before[name]
        }
        return Effects(returned, changed, unread)

    def answer(self, effects: Effects) -> dict[str, Array]:
        """The right outputs. Those among the arrays get first values that are not the answer.

        An output may hold the answer already, from a call of the user's own. It is found by
        starting it with other values: everything then ends as it did before.
        """
        expect = effects.returned | effects.changed
        others = {n: it for n in self.arrays if (it := self._other(n, effects)) is not None}
        floats = {name: it for name, it in others.items() if is_float(it.dtype)}
        # One launch shows which of the floats are written at all.
        probe = self._quietly(floats) if floats else None
        for name, first in others.items():
            if name in floats and probe and name not in probe.changed:
                continue
            ends = {name: self._kept(foreign.plain(self.device, self.arrays[name]))} | expect
            end = self._overwritten(name, first, ends)
            if end is None:
                continue
            if name in floats:
                # It may be an input after all, that is sorted or summed in place.
                self.device.fill(first, POISONS[0])
                end = self._overwritten(name, first, ends)
            if end is not None and self._is_answer(end, ends[name], partly=name in floats):
                expect[name], layout = end, foreign.layout_of(self.arrays[name])
                self.arrays[name] = foreign.as_made(self.device, first, layout)
        return expect

    def _overwritten(self, name: str, first: Array, ends: Mapping[str, Array]) -> Array | None:
        """How the array ends from that start, if it is written and nothing else depends on it."""
        again, digest = self._quietly({name: first}), self.device.digest
        if not again or name not in again.changed:
            return None
        others = (pair for pair in (again.returned | again.changed).items() if pair[0] != name)
        same = all(key in ends and digest(it) == digest(ends[key]) for key, it in others)
        return again.changed[name] if same else None

    def _is_answer(self, end: Array, answer: Array, partly: bool) -> bool:
        """With `partly`, elements that still hold the poison do not count."""
        differing, _ = self.device.mismatches(as_bits(end), as_bits(answer))
        written, _ = self.device.mismatches(POISONS[0], as_bits(end))
        return differing == 0 or (partly and differing == end.size - written)

    def _other(self, name: str, effects: Effects) -> Array | None:
        """Values that are unlikely to crash the function, if it reads them after all."""
        memory = self._copy(name)
        if is_float(memory.dtype) and memory.size > 1:
            # Each by its own amount, or an output could still match its input.
            shift = 1 + list(self.arrays).index(name) % (memory.size - 1)
            rolled, flat = upload(self.device, memory), memory.reshape(-1)
            self.device.write(rolled.reshape(-1)[shift:], flat[:-shift])
            self.device.write(rolled.reshape(-1)[:shift], flat[-shift:])
            return rolled
        # Integers may be offsets, so they are touched only if an output must be among them.
        answers = {self.device.digest(it) for it in effects.returned.values()}
        if effects.changed or (answers and self.device.digest(memory) not in answers):
            return None
        self.device.fill(memory, 0)
        return memory

    def _quietly(self, others: Mapping[str, Array]) -> Effects | None:
        try:
            with np.errstate(all="ignore"):
                return self.attempt(others)
        except Exception:
            self.device.synchronize()
            return None

    def _copy(self, name: str) -> Array:
        array, device = self.arrays[name], self.device
        values = foreign.plain(device, array)
        return upload(device, foreign.span(device, values, foreign.layout_of(array)))

    def _kept(self, array: Array) -> Array:
        return upload(self.device, array).reshape(array.shape or (1,))

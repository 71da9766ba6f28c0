"""Arrays on a device, each between two guard bands."""

from collections.abc import Hashable
from functools import cached_property
from math import prod
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from gpubench.devices import arrays
from gpubench.devices.arrays import Array, as_bytes, mismatches
from gpubench.devices.protocol import Device
from gpubench.errors import Failure
from gpubench.findings.wrong import WritesOutside
from gpubench.model import Status, place_of

GUARD_BYTES = 4096
# As floats: NaN, huge, and hugely negative. Neither an unwritten output nor a value read from a
# guard band can pass all the checks, whether it goes into a sum, a maximum or a minimum.
POISONS = (0xFF, 0x7B, 0xFB)
_EXTREMES = {"i": {0x7B: 0x7F, 0xFB: 0x80}, "u": {0xFB: 0}, "b": {0xFB: 0}}
_ALIGNMENT_BYTES = 512


def poison_for(dtype: np.dtype, poison: int) -> int:
    """The byte that is to this type what `poison` is to floats."""
    return _EXTREMES.get(dtype.kind, {}).get(poison, poison)


def upload(device: Device, array: Array | np.ndarray) -> Array:
    """A private copy on the device, in C order."""
    xp = np if isinstance(array, np.ndarray) else device.xp
    copy = device.allocate(array.nbytes)
    device.write(copy, as_bytes(xp.ascontiguousarray(array)))
    return copy.view(array.dtype).reshape(array.shape)


def tools_for(device: Device, array: Array) -> Any:
    """What has `mismatches`, `digest` and their like for this array, where it lies."""
    return arrays if isinstance(array, np.ndarray) else device


class GuardedArray:
    """One array for the checks, and as many more copies of it as the timer asks for."""

    def __init__(
        self, device: Device, dtype: np.dtype, shape: tuple[int, ...], guard_bytes: int
    ) -> None:
        self._device = device
        self.dtype, self._shape, self._guard_bytes = dtype, shape, guard_bytes
        self.size_bytes = dtype.itemsize * prod(shape)
        self._span_bytes = self.size_bytes + 2 * guard_bytes
        self.stride_bytes = -(-self._span_bytes // _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES
        self.copies = self.places = 1
        self._others = device.allocate(0)
        self._views: dict[int, Array] = {}
        # The values that were last loaded into the first copy, while it is known to hold them.
        self.loaded: Array | None = None

    @cached_property
    def _first(self) -> Array:
        """Allocated at its first use: a function that returns an output never needs one."""
        return self._device.allocate(self._span_bytes)

    def extend(self, copies: int, places: int) -> None:
        """Grows to so many copies at each of so many places. `extend(1, 1)` frees the extras."""
        if copies > self.copies or places > self.places:
            copies, places = max(copies, self.copies), max(places, self.places)
        elif copies * places > 1:
            return
        # The old ones go first, to make room.
        self.copies, self.places, self._views = 1, 1, {}
        self._others = self._device.allocate(0)
        if others := copies * places - 1:
            self._others = self._device.allocate(others * self.stride_bytes)
            self.copies, self.places = copies, places

    def _index(self, copy: int) -> int:
        place, position = place_of(copy)
        # Where launches share an array, each place has only its first copy.
        return place % self.places * self.copies + (position if position < self.copies else 0)

    def _span(self, copy: int) -> Array:
        if not (index := self._index(copy)):
            return self._first
        start = (index - 1) * self.stride_bytes
        return self._others[start : start + self._span_bytes]

    def _stretch(self, copies: range | None) -> tuple[bool, Array]:
        """Whether the first array is among these copies, or all, and the memory of the others."""
        if copies is None:
            return True, self._others
        start = self._index(copies[0])
        stop = start + min(len(copies), self.copies)
        stride = self.stride_bytes
        return not start, self._others[max(start - 1, 0) * stride : (stop - 1) * stride]

    def view(self, copy: int) -> Array:
        if copy not in self._views:
            body = self._span(copy)[self._guard_bytes : self._guard_bytes + self.size_bytes]
            self._views[copy] = body.view(self.dtype).reshape(self._shape)
        return self._views[copy]

    def poison(self, copy: int, byte: int) -> None:
        self._device.fill(self._span(copy), byte)
        if not self._index(copy):
            self.loaded = None

    def poison_all(self, copies: range, byte: int) -> None:
        first, others = self._stretch(copies)
        if first:
            self.poison(0, byte)
        if others.size:
            self._device.fill(others, byte)

    def write(self, values: Array, copies: range | None = None) -> None:
        first, others = self._stretch(copies)
        if first:
            self._device.write(self.view(0), values)
            self.loaded = values
        if others.size and self.size_bytes:
            self._device.repeat(others[self._guard_bytes :], as_bytes(values), self.stride_bytes)

    def check_guards(self, name: str, copy: int, byte: int) -> None:
        if not self._guard_bytes:
            return
        span = self._span(copy)
        for start in (self.size_bytes, -GUARD_BYTES):
            # So few bytes are sooner fetched than compared where they lie.
            band = self._device.to_host(span[self._guard_bytes + start :][: self._guard_bytes])
            if band.tobytes() != bytes([byte]) * band.size:
                changed_bytes, offset = mismatches(byte, band)
                index = (start + offset) // self.dtype.itemsize
                found = WritesOutside(name, prod(self._shape), index, changed_bytes)
                raise Failure(Status.WRONG, found)


class MemoryPool:
    """Gives every draw of a problem's inputs the same addresses, as a real program does."""

    def __init__(self, device: Device, guard_bytes: int) -> None:
        self._device, self._guard_bytes = device, guard_bytes
        self._arrays: WeakValueDictionary[Hashable, GuardedArray] = WeakValueDictionary()

    def array(self, key: Hashable, like: Array) -> GuardedArray:
        """The memory under that key for an array of this type and shape."""
        key = key, like.dtype, like.shape
        if (found := self._arrays.get(key)) is None:
            found = GuardedArray(self._device, like.dtype, like.shape, self._guard_bytes)
            self._arrays[key] = found
        return found

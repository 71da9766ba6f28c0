"""Arrays that a function holds, such as a module's weights. They stay the user's own."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from gpubench.check import seeds
from gpubench.check.guards import tools_for, upload
from gpubench.devices import foreign
from gpubench.devices.arrays import Array, as_bytes
from gpubench.devices.protocol import Device
from gpubench.devices.pytorch import gradients, tensors
from gpubench.model import place_of

# The first values of an array that takes more than this share of free memory are kept on the host.
_MOST_SHARE = 1 / 8
_LARGE_BYTES = 64 << 20
_versions = count(1 << 20)


class HeldArray:
    """One such array, with the values that it had when it was found."""

    def __init__(self, device: Device, array: Any) -> None:
        self._device, self.array = device, array
        self.first = self.saved()
        # Whether any function writes to it at every call.
        self.is_written = False
        # Whether a function that holds it also holds the result of a forward pass, whose backward
        # pass would not follow new values.
        self.is_pinned_by_history = False
        # The values that it was last given, and whether a launch has changed them since.
        self._loaded, self._needs_loading = self.first, False
        self._version = tensors.version_of(array) if tensors.is_tensor(array) else None
        self._gradient = gradients.gradient_of(array)

    @cached_property
    def digest(self) -> int:
        """Of its first values."""
        return int(tools_for(self._device, self.first).digest(self.first))

    @property
    def is_on_device(self) -> bool:
        """False for one in the host's memory, when the device is a card."""
        is_on_host = isinstance(self.array, np.ndarray) or getattr(self.array, "is_cpu", False)
        return self._device.xp is np or not is_on_host

    @property
    def can_be_loaded(self) -> bool:
        """False if it is read-only, or if its elements overlap, as those of a broadcast do."""
        array = self.array
        if isinstance(array, np.ndarray) and not array.flags.writeable:
            return False
        axes = zip(foreign.strides_of(array), array.shape, strict=True)
        return all(stride or size == 1 for stride, size in axes)

    @property
    def can_be_varied(self) -> bool:
        return self.is_on_device and self.can_be_loaded and not self.is_pinned_by_history

    @cached_property
    def is_constant(self) -> bool:
        """Whether all its first values are the same."""
        flat = self.first.reshape(-1)
        return not tools_for(self._device, flat).mismatches(*_words(flat[1:], flat[:-1]))[0]

    def values(self) -> Array:
        """What it holds now, in C order. This may be its own memory."""
        values = foreign.plain(self._device, self.array)
        xp = np if isinstance(values, np.ndarray) else self._device.xp
        return values if values.flags.c_contiguous else xp.ascontiguousarray(values)

    def has_changed(self) -> bool:
        """Whether it differs from what it was loaded with. If so, the next `load` restores it."""
        now, before = self.values(), self._loaded
        if isinstance(now, np.ndarray) != isinstance(before, np.ndarray):
            now, before = upload(self._device, now), upload(self._device, before)
        if differs := bool(tools_for(self._device, now).mismatches(*_words(now, before))[0]):
            self.mark_changed()
        return differs

    def mark_changed(self) -> None:
        self._needs_loading = True

    def load(self, values: Array | None = None) -> None:
        """Makes it hold these values, or its first ones."""
        values = self.first if values is None else values
        if self._loaded is values and not self._needs_loading and not self.is_written:
            return
        if self.can_be_loaded:
            foreign.overwrite(self._device, self.array, values)
        if self._version is not None and self._loaded is not values:
            # A function may keep something that it derives from a weight, until that changes.
            version = self._version if values is self.first else next(_versions)
            tensors.set_version(self.array, version)
        self._loaded, self._needs_loading = values, False

    def saved(self) -> Array:
        """A copy of what it holds now."""
        values, device = foreign.plain(self._device, self.array), self._device
        if isinstance(values, np.ndarray):
            return np.array(values, order="C")
        if values.nbytes > _LARGE_BYTES and values.nbytes > _MOST_SHARE * device.free_bytes():
            return np.ascontiguousarray(device.to_host(values))
        return upload(device, values)

    def start_from(self, values: Array) -> None:
        """Takes these as its first values."""
        self.first = values
        self.load()
        for derived in ("digest", "is_constant"):
            vars(self).pop(derived, None)

    def give_back(self) -> None:
        """Leaves it as it was found: its values, its version and its gradient."""
        self.load()
        if self._version is not None:
            tensors.set_version(self.array, self._version)
        if gradients.collects_gradient(self.array):
            self.array.grad = self._gradient


def _words(*arrays: Array) -> list[Array]:
    word = foreign.movable(arrays[0].dtype) if arrays[0].itemsize in (2, 4, 8) else np.uint8
    return [as_bytes(array).view(word) for array in arrays]


class HeldArrays:
    """All that a problem's functions hold. Functions that share an array share its `HeldArray`."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._known: dict[int, HeldArray] = {}
        # By its id, each random generator that a function holds, and its state when it was found.
        self._generators: dict[int, tuple[Any, Any]] = {}

    def tracked(self, array: Any) -> HeldArray:
        if id(array) not in self._known:
            self._known[id(array)] = HeldArray(self.device, array)
        return self._known[id(array)]

    def knows(self, array: Any) -> bool:
        return id(array) in self._known

    def add(self, held: HeldArray) -> None:
        self._known[id(held.array)] = held

    def keep_only(self, arrays: Iterable[HeldArray]) -> None:
        kept = set(arrays)
        self._known = {key: held for key, held in self._known.items() if held in kept}

    def rewind(self, generator: Any) -> None:
        """Gives a random generator the state that it had at the first such call."""
        if id(generator) not in self._generators:
            self._generators[id(generator)] = generator, seeds.state_of(generator)
        seeds.set_state(*self._generators[id(generator)])

    def give_back(self) -> None:
        for generator, state in self._generators.values():
            seeds.set_state(generator, state)
        # Where arrays overlap, the one that was found first has the oldest values.
        for held in reversed(self._known.values()):
            # After a crash every call to CUDA fails.
            with suppress(RuntimeError):
                held.give_back()


class RotatedTensors:
    """Copies of held tensors, so that a launch does not find the last one's weights in L2.

    To the timer this is a `Buffer`.
    """

    consumed = placement_matters = False

    def __init__(self, held: list[HeldArray]) -> None:
        self._held = held
        self.size_bytes = sum(each.first.nbytes for each in held)
        self._copies: list[list[Any]] = []

    def extend(self, copies: int, places: int) -> None:
        if copies * places == 1:
            self._copies.clear()
        while len(self._copies) < copies - 1:
            for each in self._held:
                each.load()
            self._copies.append(tensors.clones([each.array for each in self._held]))

    def restore(self, copies: range) -> None:
        """No launch changes them."""

    def stand_ins(self, copy: int) -> list[tuple[Any, Any]]:
        """Each tensor, with the clone that takes its place in a launch on that copy."""
        _, position = place_of(copy)
        if not 0 < position <= len(self._copies):
            return []
        clones = self._copies[position - 1]
        return [(each.array, clone) for each, clone in zip(self._held, clones, strict=True)]

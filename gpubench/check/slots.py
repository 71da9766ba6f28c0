"""The device memory behind a named argument, and what must hold for it after a launch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gpubench.check.guards import POISONS, GuardedArray, poison_for
from gpubench.check.judge import Judge
from gpubench.check.reference import Reference, check_unchanged
from gpubench.devices.arrays import Array
from gpubench.devices.foreign import Layout
from gpubench.devices.protocol import Device, Image
from gpubench.model import place_of

# Larger arrays are spread over all of L2's slices, wherever they begin.
_PLACEMENT_BYTES = 64 << 10


class ArraySlot:
    """An input (`first`), an output (`reference`), an in-place array (both), or a workspace."""

    def __init__(
        self,
        device: Device,
        guard_bytes: int,
        first: Array | None = None,
        reference: Reference | None = None,
        scratch: bool = False,
    ) -> None:
        self._device, self.first, self.reference, self._scratch = device, first, reference, scratch
        like = reference.values if reference else first
        assert like is not None
        self._dtype = like.dtype
        self.memory = GuardedArray(device, like.dtype, like.shape, guard_bytes)
        self.size_bytes = self.memory.stride_bytes
        # A kernel can only contend for what it writes.
        self.placement_matters = like.nbytes <= _PLACEMENT_BYTES and (
            scratch or reference is not None
        )
        self.consumed = first is not None and (scratch or reference is not None)

    def value(self, copy: int) -> Array:
        return self.memory.view(copy)

    def extend(self, copies: int, places: int) -> None:
        self.memory.extend(copies, places if self.placement_matters else 1)
        self.restore(None)

    def restore(self, copies: range | None) -> None:
        if self.first is not None:
            self.memory.write(self.first, copies)

    def forget(self, copies: range) -> None:
        if self.first is None:
            self.memory.poison_all(copies, POISONS[0])

    def reset(self, copy: int, poison: int) -> None:
        self.memory.poison(copy, poison_for(self._dtype, poison))
        if self.first is not None:
            self._device.write(self.value(copy), self.first)

    def check(self, name: str, copy: int, poison: int, judge: Judge) -> None:
        poison = poison_for(self._dtype, poison)
        self.memory.check_guards(name, copy, poison)
        if self.reference:
            judge.compare(name, self.value(copy), poison)
        elif not self._scratch:
            check_unchanged(self._device, name, self.value(copy), self.first)


class ImageSlot:
    """A texture that holds `data`, or a surface that stands in for the array `output`."""

    def __init__(
        self, device: Device, data: Array, output: ArraySlot | None, normalized: bool = False
    ) -> None:
        self._device, self._data, self._output, self._normalized = device, data, output, normalized
        self._images: list[Image] = []
        self.size_bytes: int = data.nbytes
        self.consumed = output is not None and output.consumed
        self.placement_matters = False
        self.extend(1, 1)

    def _image(self, copy: int) -> Image:
        _, position = place_of(copy)
        return self._images[position if position < len(self._images) else 0]

    def value(self, copy: int) -> int:
        return self._image(copy).handle

    def extend(self, copies: int, places: int) -> None:
        surface = self._output is not None
        while len(self._images) < copies:
            image = self._device.image(self._data, surface=surface, normalized=self._normalized)
            image.write(self._data)
            self._images.append(image)

    def restore(self, copies: range) -> None:
        for copy in copies:
            self._image(copy).write(self._data)

    def forget(self, copies: range) -> None:
        """Each image needs a call of its own, which only a lone launch can afford."""
        if self._output and not self.consumed and len(copies) == 1:
            self.reset(copies[0], POISONS[0])

    def reset(self, copy: int, poison: int) -> None:
        """Comes after the output's own reset, whose poison or first value it takes."""
        if self._output:
            self._image(copy).write(self._output.value(copy))

    def collect(self, copy: int) -> None:
        if self._output:
            self._image(copy).read(self._output.value(copy))


Slot = ArraySlot | ImageSlot


@dataclass(frozen=True, eq=False)
class Arguments:
    """What a variant may bind by name, besides the parameters."""

    slots: Mapping[str, Slot]
    scalars: Mapping[str, Any]
    setup_us: float | None = None
    layouts: Mapping[str, Layout] = field(default_factory=dict)

    def values(self, copy: int) -> dict[str, Any]:
        return {name: slot.value(copy) for name, slot in self.slots.items()}

    def arrays(self) -> dict[str, ArraySlot]:
        return {name: slot for name, slot in self.slots.items() if isinstance(slot, ArraySlot)}

    def outputs(self) -> dict[str, ArraySlot]:
        return {name: slot for name, slot in self.arrays().items() if slot.reference}

    def pure_outputs(self) -> set[str]:
        """The outputs that have no first value, and no surface to stand in for them."""
        if len(self.arrays()) < len(self.slots):
            return set()
        return {name for name, slot in self.arrays().items() if slot.first is None}

    def forget(self, copies: range) -> None:
        for slot in self.slots.values():
            slot.forget(copies)

    def restore(self, copies: range) -> None:
        for slot in self.slots.values():
            if slot.consumed:
                slot.restore(copies)

    def reset(self, copy: int, poison: int) -> None:
        for slot in self.slots.values():
            slot.reset(copy, poison)

    def collect(self, copy: int) -> None:
        for slot in self.slots.values():
            if isinstance(slot, ImageSlot):
                slot.collect(copy)

    def check(self, copy: int, poison: int, judge: Judge) -> None:
        """Raises `Failure` unless that copy is as a right launch leaves it."""
        for name, slot in self.arrays().items():
            slot.check(name, copy, poison, judge)
        judge.ask_own(self.values(copy))

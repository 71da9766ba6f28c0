"""The device memory behind a named argument, and what must hold for it after a launch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gpubench.check.guards import POISONS, GuardedArray, poison_for
from gpubench.check.reference import check_unchanged
from gpubench.devices import foreign
from gpubench.devices.arrays import Array
from gpubench.devices.foreign import Layout
from gpubench.devices.protocol import Device, Image
from gpubench.devices.switches import Positions
from gpubench.model import place_of

# Larger arrays are spread over all of L2's slices, wherever they begin.
_PLACEMENT_BYTES = 64 << 10


@dataclass(eq=False)
class ArraySlot:
    """An input (it has `first` values), an output, an in-place array (both), or scratch."""

    device: Device
    memory: GuardedArray
    first: Array | None = None
    is_output: bool = False
    # Whether a launch may leave anything in it.
    is_scratch: bool = False
    # For a function, the memory is a span with the user's strides. Kernels get C order.
    layout: Layout = field(default_factory=Layout)

    @property
    def size_bytes(self) -> int:
        return self.memory.stride_bytes

    @property
    def is_written(self) -> bool:
        return self.is_output or self.is_scratch

    @property
    def consumed(self) -> bool:
        return self.first is not None and self.is_written

    @property
    def placement_matters(self) -> bool:
        # A kernel can only contend for what it writes.
        return self.is_written and self.memory.size_bytes <= _PLACEMENT_BYTES

    def value(self, copy: int) -> Array:
        return self.memory.view(copy)

    def result(self, copy: int) -> Array:
        """What that copy holds now, in C order."""
        return foreign.gathered(self.device, self.value(copy), self.layout)

    def extend(self, copies: int, places: int) -> None:
        self.memory.extend(copies, places if self.placement_matters else 1)
        self.restore(None)

    def restore(self, copies: range | None) -> None:
        if self.first is not None:
            self.memory.write(self.first, copies)

    def reload(self) -> None:
        """Gives the first copy its values again, if another draw of the inputs has used it."""
        if self.memory.loaded is not self.first:
            self.restore(range(1))

    def forget(self, copies: range) -> None:
        if self.first is None:
            self.memory.poison_all(copies, POISONS[0])

    def reset(self, copy: int, poison: int) -> None:
        """Fills that copy and its guard bands with the poison, and writes any first values."""
        self.memory.poison(copy, poison_for(self.memory.dtype, poison))
        self.restore(range(copy, copy + 1))

    def has_changed(self) -> bool:
        """Whether the first copy differs from the first values."""
        return self.device.digest(self.value(0)) != self._first_digest

    @cached_property
    def _first_digest(self) -> int:
        return self.device.digest(self.first)

    def check_guards(self, name: str, copy: int, poison: int) -> None:
        self.memory.check_guards(name, copy, poison_for(self.memory.dtype, poison))

    def check_unchanged(self, name: str, copy: int) -> None:
        if not self.is_written:
            check_unchanged(self.device, name, self.value(copy), self.first)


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
    # The global switches that `prepare` set.
    switches: Positions = field(default_factory=dict)

    def values(self, copy: int) -> dict[str, Any]:
        return {name: slot.value(copy) for name, slot in self.slots.items()}

    def arrays(self) -> dict[str, ArraySlot]:
        return {name: slot for name, slot in self.slots.items() if isinstance(slot, ArraySlot)}

    def outputs(self) -> dict[str, ArraySlot]:
        return {name: slot for name, slot in self.arrays().items() if slot.is_output}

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
            elif isinstance(slot, ArraySlot):
                slot.reload()

    def reset(self, copy: int, poison: int) -> None:
        for slot in self.slots.values():
            slot.reset(copy, poison)

    def collect(self, copy: int) -> None:
        for slot in self.slots.values():
            if isinstance(slot, ImageSlot):
                slot.collect(copy)

    def check_guards(self, copy: int, poison: int) -> None:
        """Raises `Failure` if a launch wrote outside an array."""
        for name, slot in self.arrays().items():
            slot.check_guards(name, copy, poison)

    def check_inputs(self, copy: int) -> None:
        """Raises `Failure` if a launch changed an array that it should only read."""
        for name, slot in self.arrays().items():
            slot.check_unchanged(name, copy)

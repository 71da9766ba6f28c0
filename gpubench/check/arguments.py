"""Puts a draw's arrays into slots: as the case gave them, and as each `prepare` adds to them."""

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from gpubench.case import Scratch, Surface, Texture
from gpubench.check.context import DataContext, Prepared
from gpubench.check.expected import scalar_or_array
from gpubench.check.guards import upload
from gpubench.check.inputs import Inputs
from gpubench.check.reference import Reference
from gpubench.check.slots import Arguments, ArraySlot, ImageSlot, Slot
from gpubench.check.validation import image_data, numeric
from gpubench.devices import foreign
from gpubench.devices.arrays import Array, is_array
from gpubench.errors import InputError, suggest
from gpubench.model import Point
from gpubench.usercode import asks_for, call_by_name


class Draw(Protocol):
    """What is needed of a `Dataset`, which says what these mean."""

    context: DataContext
    seed: Sequence[int]
    inputs: Inputs
    declared: Mapping[str, Any]
    first_values: dict[str, Array]
    references: dict[str, Reference]
    may_change: set[str]
    is_made_up: bool

    def user_array(self, name: str) -> Any: ...


class ArgumentMaker:
    def __init__(self, draw: Draw) -> None:
        self._draw, self._device = draw, draw.context.device
        self._prepared: dict[Hashable, Arguments] = {}
        self._laid_out: dict[Arguments, Arguments] = {}
        inputs = draw.inputs
        outputs = {
            name: self._slot(name, None, draw.references[name].values)
            for name in draw.declared or draw.references
            if name not in inputs.names and name not in draw.first_values
        }
        layouts = {n: foreign.Layout(foreign.layout_of(v).kind) for n, v in draw.declared.items()}
        layouts |= {name: foreign.layout_of(array) for name, array in inputs.arrays.items()}
        values = {
            name: scalar_or_array(self._device, draw.first_values[name])
            if name in draw.first_values
            else inputs.argument(name, draw.user_array)
            for name in inputs.names
        }
        self.arguments = self._extended(Arguments(outputs, {}, layouts=layouts), values, None)

    def prepared(self, prepare: Callable[..., Any] | None, knobs: Point) -> Arguments:
        """The arguments after `prepare`, shared by the rows that would give it the same knobs."""
        if prepare is None:
            return self.arguments
        asked = asks_for(prepare)
        key = (prepare, *((name, value) for name, value in knobs.items() if name in asked))
        if key not in self._prepared:
            made = self._result_of(prepare, knobs, key)
            layouts = {name: foreign.layout_of(value) for name, value in made.values.items()}
            base = replace(
                self.arguments,
                layouts={**self.arguments.layouts, **layouts},
                setup_us=made.setup_us,
                switches=made.switches,
            )
            values = {n: scalar_or_array(self._device, value) for n, value in made.values.items()}
            self._prepared[key] = self._extended(base, values, key)
        return self._prepared[key]

    def _result_of(self, prepare: Callable[..., Any], knobs: Point, key: Hashable) -> Prepared:
        draw, kept = self._draw, self._draw.context.prepared
        needs_inputs = any(name in draw.inputs.names for name in asks_for(prepare))
        # With declared answers, `prepare` may draw the same random numbers as `case` did.
        follows_draw = needs_inputs or (bool(draw.declared) and not draw.is_made_up)
        if key in kept and not follows_draw:
            return kept[key]
        made = self._call(prepare, knobs)
        if not needs_inputs:
            kept.setdefault(key, made)
        return made

    def _call(self, prepare: Callable[..., Any], knobs: Point) -> Prepared:
        draw, device = self._draw, self._device
        asked = (name for name in asks_for(prepare) if name in draw.inputs.names)
        inputs = {name: self._read_only(name) for name in asked}
        offer = {**draw.context.offer(draw.seed), **knobs, **inputs}
        device.enter({})
        device.synchronize()
        start = time.perf_counter()
        added = call_by_name(prepare, offer)
        device.synchronize()
        setup_us = (time.perf_counter() - start) * 1e6
        switches = device.switches.changes()
        device.enter(None)
        if not isinstance(added, Mapping):
            raise InputError(f"{prepare.__name__}() must return a dict of arguments by name.")
        values = {n: value for n, value in added.items() if value is not inputs.get(n, added)}
        return Prepared(values, setup_us, switches)

    def _read_only(self, name: str) -> Any:
        """One `prepare` must not change what the next is given. Only NumPy has such a flag."""
        value = self._draw.inputs.argument(name, self._draw.user_array)
        if foreign.kind_of(value) == "xp":
            value = scalar_or_array(self._device, value)
        if isinstance(value, np.ndarray):
            value = value.view()
            value.flags.writeable = False
        return value

    def laid_out(self, arguments: Arguments) -> Arguments:
        """The same for a function: every array has a slot, with the strides that it was given."""
        if arguments not in self._laid_out:
            slots, arrays, first_values = (
                dict(arguments.slots),
                arguments.arrays(),
                self._draw.first_values,
            )
            for name, layout in arguments.layouts.items():
                slot = arrays.get(name)
                if slot and layout.shape is None:
                    continue
                if slot:
                    first = slot.first
                elif name in arguments.scalars and layout.shape is not None:
                    first = np.asarray(arguments.scalars[name])
                elif name in first_values and name not in arguments.scalars:
                    first = first_values[name]
                else:
                    continue
                if layout.shape is not None:
                    first = upload(self._device, foreign.span(self._device, first, layout))
                is_own = arguments.layouts[name] is not self.arguments.layouts.get(name)
                owner = (arguments, "span") if is_own else "span"
                slots[name] = replace(self._slot(name, owner, first, first), layout=layout)
            self._laid_out[arguments] = replace(arguments, slots=slots)
        return self._laid_out[arguments]

    def forget_prepared(self) -> None:
        self._prepared.clear()
        self._laid_out.clear()

    def _slot(self, name: str, owner: Hashable, like: Array, first: Array = None) -> ArraySlot:
        """`owner` keeps apart the memory of arrays that share a name."""
        draw = self._draw
        memory = draw.context.memory.array((owner, name), like)
        return ArraySlot(
            self._device, memory, first, name in draw.references, name in draw.may_change
        )

    def _extended(self, base: Arguments, values: Mapping[str, Any], owner: Hashable) -> Arguments:
        slots = {name: slot for name, slot in base.slots.items() if name not in values}
        scalars = {name: value for name, value in base.scalars.items() if name not in values}
        # Surfaces come last, since each refers to an array.
        for name, value in sorted(values.items(), key=lambda item: isinstance(item[1], Surface)):
            if name in self._draw.references:
                first = self._in_place(name, value)
                slots[name] = self._slot(name, owner, first, first)
            elif isinstance(value, Scratch):
                first = np.full(value.shape, value.fill, foreign.dtype_of(value.dtype))
                slots[name] = slot = self._slot(name, owner, first, upload(self._device, first))
                slot.is_scratch = True
            elif isinstance(value, Texture):
                data = upload(self._device, image_data(name, value.data))
                slots[name] = ImageSlot(self._device, data, None, value.normalized)
            elif isinstance(value, Surface):
                slots[name] = self._surface(name, value.output, slots)
            elif is_array(value):
                slots[name] = self._slot(name, owner, value, self._private(name, value))
            else:
                scalars[name] = value
        return replace(base, slots=slots, scalars=scalars)

    def _private(self, name: str, array: Array) -> Array:
        """The array on the device, where the user's code cannot change it."""
        if array is self._draw.first_values.get(name):
            return array
        return upload(self._device, numeric(name, array))

    def _in_place(self, name: str, first: Any) -> Array:
        want = self._draw.references[name].values
        if np.isscalar(first):
            first = np.full(want.shape, first, want.dtype)
        if not is_array(first) or (first.dtype, first.size) != (want.dtype, want.size):
            given = f"{first.dtype} {first.shape}" if is_array(first) else type(first).__name__
            raise InputError(
                f"{name} starts as {given}, but expect holds {want.dtype} {want.shape}. "
                "An array that is updated in place needs one dtype and size in both."
            )
        return self._private(name, first).reshape(want.shape)

    def _surface(self, name: str, output: str, slots: Mapping[str, Slot]) -> ImageSlot:
        outputs = self._draw.references
        if output not in outputs:
            raise InputError(
                f"Surface('{output}') names nothing in expect. {suggest(output, outputs)}"
            )
        slot = slots[output]
        assert isinstance(slot, ArraySlot)
        data = slot.value(0) if slot.first is None else slot.first
        return ImageSlot(self._device, image_data(name, data), slot)

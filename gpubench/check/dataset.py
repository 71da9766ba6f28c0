"""One problem's data on a device: what `case()` gave, and what each `prepare` added."""

import copy
import random
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpubench.case import Baseline, Inferred, Scratch, Surface, Texture
from gpubench.check.guards import upload
from gpubench.check.judge import Judge, OwnCheck
from gpubench.check.reference import Reference, nan_warnings
from gpubench.check.slots import Arguments, ArraySlot, ImageSlot, Slot
from gpubench.check.tolerance import Tolerance
from gpubench.check.validation import image_data, numeric, validated
from gpubench.devices import foreign
from gpubench.devices.arrays import Array, as_bytes, is_array, number_dtype
from gpubench.devices.protocol import Device
from gpubench.errors import Failure, InputError, suggest
from gpubench.model import CType, Kernel, Point, Status
from gpubench.usercode import asks_for, call_by_name

# Ends the name of an in-place array's twin, which has the strides that the array was made with.
STRIDED = " as strided"


class Dataset:
    def __init__(
        self,
        device: Device,
        make_case: Callable[..., Any],
        params: Point,
        seed: Sequence[int],
        kernels: Sequence[Kernel],
        guard_bytes: int,
    ) -> None:
        self.device, self.params = device, params
        self._seed, self._guard_bytes = seed, guard_bytes
        self.case = validated(call_by_name(make_case, self.offer({})))
        self._inputs = {
            name: _frozen(_plain(device, value)) for name, value in self.case.inputs.items()
        }
        # The scalars and lists in `expect` that take whichever type a kernel declares.
        self.untyped: set[str] = set()
        self._typed: dict[str, Dataset] = {}
        parameters = [
            p for kernel in kernels for p in kernel.parameters if p.name in self.case.expect
        ]
        declared = _pointees((each.name, each.type) for each in reversed(parameters))
        expect = {name: self._expected(name, declared.get(name)) for name in self.case.expect}
        self._check_room(expect)
        self._refusal = ""
        self.warnings = list(self.case.warnings) if isinstance(self.case, Inferred) else []
        # The outputs whose right answer the first variant has yet to give.
        self.unknown = [name for name, it in self.case.expect.items() if isinstance(it, Baseline)]
        self._references: dict[str, Reference] = {}
        layouts = {
            name: foreign.Layout(foreign.layout_of(it).kind)
            for name, it in self.case.expect.items()
        }
        self.arguments = Arguments({}, {}, layouts=layouts | _layouts(self.case.inputs))
        self._expect(expect, self._inputs)

    def _expect(self, expect: Mapping[str, Array], inputs: Mapping[str, Any]) -> None:
        references = {name: Reference(self.device, name, it) for name, it in expect.items()}
        self._references = self._references | references
        self._own = self.case.check and OwnCheck(self.case.check, self._references)
        self._judges: dict[str, Judge] = {}
        self._prepared: dict[tuple[object, ...], Arguments] = {}
        self._laid_out: dict[Arguments, Arguments] = {}
        outputs = {
            name: ArraySlot(self.device, self._guard_bytes, reference=reference)
            for name, reference in references.items()
            if name not in inputs
        }
        slots = {**self.arguments.slots, **outputs}
        self.arguments = self._extended(replace(self.arguments, slots=slots), inputs)
        if not self.unknown:
            self._try_out()

    def typed(self, pointers: Mapping[str, CType]) -> "Dataset":
        """The same data, with its untyped outputs in the types that these pointers declare."""
        declared = _pointees(pair for pair in pointers.items() if pair[0] in self.untyped)
        changed = {
            name: expected
            for name, dtype in declared.items()
            if (expected := self._expected(name, dtype)).dtype == dtype
            and dtype != self._references[name].values.dtype
        }
        if not changed:
            return self
        if (key := repr({name: it.dtype for name, it in changed.items()})) not in self._typed:
            other = self._typed[key] = copy.copy(self)
            other._typed, other.warnings = {}, []
            other._expect(changed, {n: it for n, it in self._inputs.items() if n in changed})
            other.warnings = self.warnings
        return self._typed[key]

    def adopt(self, arguments: Arguments, variant: str) -> None:
        """Takes what the variant has left in the first copy as the unknown answers."""
        for name in self.unknown:
            self._references[name].adopt(arguments.slots[name].value(0))
            self.warnings += nan_warnings(self.device, name, self._references[name].values, variant)
        self.warnings.append(
            f"The right {' and '.join(self.unknown)} is unknown: rows only agree with {variant}."
        )
        self.unknown.clear()
        self._try_out()

    def judge(self, rtol: Tolerance = None, atol: Tolerance = None) -> Judge:
        """By the case's tolerance, or by a variant's own where it has one."""
        if self._refusal:
            raise InputError(self._refusal)
        if (key := repr((rtol, atol))) not in self._judges:
            limits = (self.case.rtol, rtol), (self.case.atol, atol)
            self._judges[key] = Judge(self._references, self._own or None, *limits)
        return self._judges[key]

    def _try_out(self) -> None:
        """Refuses a case that cannot tell right from wrong."""
        judge = self.judge()
        outputs, digest = self.arguments.outputs(), self.device.digest
        firsts = {name: slot.first for name, slot in outputs.items() if slot.first is not None}
        if self._own:
            self._own.try_out(firsts)
        idle = [n for n, it in firsts.items() if digest(it) == digest(self._references[n].values)]
        for name in idle:
            first, want = (
                foreign.plain(self.device, it[name]) for it in (self.case.inputs, self.case.expect)
            )
            if not is_array(want) or type(first) is not type(want):
                continue
            xp = np if isinstance(want, np.ndarray) else self.device.xp
            # Beside other outputs, a counter that a kernel must leave at zero is fair.
            counter = (
                len(idle) < len(outputs)
                and not self.device.mismatches(0, as_bytes(firsts[name]))[0]
            )
            if xp.may_share_memory(first, want) and not counter:
                self._refusal = (
                    f"expect['{name}'] is the input {name} itself, so a kernel that does nothing "
                    f"would pass. Compute the answer from a copy: {name}.copy()."
                )
        for name, first in firsts.items():
            if name not in idle and judge.passes(name, first):
                self.warnings.append(
                    f"Weak check: {name} is within the tolerance before any launch, so leaving it "
                    "alone would pass. Give inputs that the work changes more, or a smaller rtol."
                )
        if idle and len(idle) == len(outputs):
            self.warnings.append(
                f"Weak check: {' and '.join(idle)} already holds the expected values, so a kernel "
                "that does nothing would pass. Use inputs that the kernel changes."
            )

    def offer(self, knobs: Point) -> dict[str, Any]:
        """What any function in case.py may ask for. Random numbers start afresh for each."""
        rng = np.random.default_rng(self._seed)
        # Code that draws from the global generators is repeatable too.
        seed = self._seed[-1] ^ self._seed[0] % 2**32
        np.random.seed(seed)
        self.device.seed(seed)
        random.seed(str(self._seed))
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(seed)
        return {
            **self.params,
            **knobs,
            "rng": rng,
            "xp": self.device.xp,
            "device": self.device.info,
        }

    def prepared(self, prepare: Callable[..., Any] | None, knobs: Point) -> Arguments:
        """The arguments after `prepare`, shared by the rows that would give it the same knobs."""
        if prepare is None:
            return self.arguments
        asked = asks_for(prepare)
        key = (prepare, *((name, value) for name, value in knobs.items() if name in asked))
        if key not in self._prepared:
            inputs = self._inputs | {
                name: it
                for name, it in self.case.inputs.items()
                if foreign.kind_of(it) not in ("xp", None)
            }
            offer = self.offer(knobs) | inputs
            self.device.synchronize()
            start = time.perf_counter()
            added = call_by_name(prepare, offer)
            self.device.synchronize()
            setup_us = (time.perf_counter() - start) * 1e6
            if not isinstance(added, Mapping):
                raise InputError(f"{prepare.__name__}() must return a dict of arguments by name.")
            made = {n: it for n, it in added.items() if n not in inputs or it is not inputs[n]}
            base = replace(self.arguments, layouts={**self.arguments.layouts, **_layouts(made)})
            changes = {name: _plain(self.device, value) for name, value in made.items()}
            self._prepared[key] = self._extended(base, changes, setup_us)
        return self._prepared[key]

    def laid_out(self, arguments: Arguments) -> Arguments:
        """The same, with each input held in the strides that it was made with."""
        if arguments not in self._laid_out:
            slots = dict(arguments.slots)
            changed = self.case.changed if isinstance(self.case, Inferred) else ()
            for name, layout in arguments.layouts.items():
                if layout.shape is None and name not in changed:
                    continue
                slot = arguments.arrays().get(name)
                first = slot.first if slot else np.asarray(arguments.scalars[name])
                first = upload(self.device, foreign.span(self.device, first, layout))
                in_place = bool(slot and slot.reference)
                slots[name + STRIDED * in_place] = ArraySlot(
                    self.device, self._guard_bytes, first, scratch=in_place or name in changed
                )
            self._laid_out[arguments] = replace(arguments, slots=slots)
        return self._laid_out[arguments]

    def forget_prepared(self) -> None:
        for each in (self, *self._typed.values()):
            each._prepared.clear()
            each._laid_out.clear()

    def refuse_shadowed(self, knobs: Point) -> None:
        """Rows must not be labelled with a knob's value while the kernel is given another."""
        for name in knobs.keys() & self.arguments.scalars.keys():
            if not np.array_equal(knobs[name], self.arguments.scalars[name]):
                raise InputError(
                    f"{name} is {knobs[name]} in params, but case() sets it to "
                    f"{self.arguments.scalars[name]}. Have case() ask for {name}, or drop one."
                )

    def inputs_hash(self) -> str:
        """A checksum of the inputs, as the checks hold them."""
        sums = {
            name: self.device.digest(slot.first)
            for name, slot in self.arguments.arrays().items()
            if slot.first is not None
        }
        scalars = {name: str(value) for name, value in self.arguments.scalars.items()}
        return f"{zlib.crc32(repr((sums, scalars)).encode()):08x}"

    def fingerprint(self) -> tuple[object, ...]:
        """Changes if a stray write reaches the data against which results are judged."""
        answers = (self.device.digest(reference.values) for reference in self._references.values())
        return self.inputs_hash(), *answers

    def _expected(self, name: str, declared: np.dtype | None) -> Array:
        value = _plain(self.device, self.case.expect[name])
        if isinstance(value, Baseline):
            value = np.zeros(value.shape or 1, foreign.dtype_of(value.dtype))
        if is_array(value):
            return numeric(name, value)
        try:
            exact = numeric(name, np.atleast_1d(value))
        except ValueError:
            raise InputError(f"{name} has rows of different lengths. Give an array.") from None
        # Scalars and lists take the type that a kernel declares, or that of the first value.
        first = self._inputs.get(name)
        if not is_array(first):
            self.untyped.add(name)
        dtype = getattr(first, "dtype", None) if declared is None or is_array(first) else declared
        if dtype is None or exact.dtype.names or exact.dtype.kind == "c":
            return exact
        with np.errstate(all="ignore"):
            converted = exact.astype(dtype)
        fits = converted == exact if dtype.kind in "iub" else np.isinf(converted) == np.isinf(exact)
        return converted if fits.all() else exact

    def _check_room(self, expect: Mapping[str, Array]) -> None:
        inputs = {name: value for name, value in self._inputs.items() if is_array(value)}
        # Each array is held once as the reference or first value, and once for kernels to use.
        groups = (inputs, expect, inputs | dict(expect))
        needed = sum(array.nbytes for group in groups for array in group.values())
        if needed > (free := self.device.free_bytes()):
            raise Failure(
                Status.SKIPPED,
                f"needs {needed:,} bytes of memory and {free:,} are free. Use a smaller size.",
            )

    def _extended(
        self, base: Arguments, values: Mapping[str, Any], setup_us: float | None = None
    ) -> Arguments:
        slots = {name: slot for name, slot in base.slots.items() if name not in values}
        scalars = {name: value for name, value in base.scalars.items() if name not in values}
        # Surfaces come last, since each refers to an array.
        for name, value in sorted(values.items(), key=lambda item: isinstance(item[1], Surface)):
            if name in self._references:
                slots[name] = self._in_place(name, value)
            elif isinstance(value, Scratch):
                slots[name] = self._scratch(value)
            elif isinstance(value, Texture):
                data = upload(self.device, image_data(name, value.data))
                slots[name] = ImageSlot(self.device, data, None, value.normalized)
            elif isinstance(value, Surface):
                slots[name] = self._surface(name, value.output, slots)
            elif is_array(value):
                first = upload(self.device, numeric(name, value))
                slots[name] = ArraySlot(self.device, self._guard_bytes, first)
            else:
                scalars[name] = value
        return Arguments(slots, scalars, setup_us, base.layouts)

    def _in_place(self, name: str, first: Any) -> ArraySlot:
        reference = self._references[name]
        want = reference.values
        if np.isscalar(first):
            first = np.full(want.shape, first, want.dtype)
        if not is_array(first) or (first.dtype, first.size) != (want.dtype, want.size):
            given = f"{first.dtype} {first.shape}" if is_array(first) else type(first).__name__
            raise InputError(
                f"{name} starts as {given}, but expect holds {want.dtype} {want.shape}. "
                "An array that is updated in place needs one dtype and size in both."
            )
        first = upload(self.device, first).reshape(want.shape)
        return ArraySlot(self.device, self._guard_bytes, first, reference)

    def _scratch(self, scratch: Scratch) -> ArraySlot:
        first = upload(
            self.device, np.full(scratch.shape, scratch.fill, foreign.dtype_of(scratch.dtype))
        )
        return ArraySlot(self.device, self._guard_bytes, first, scratch=True)

    def _surface(self, name: str, output: str, slots: Mapping[str, Slot]) -> ImageSlot:
        if output not in self._references:
            raise InputError(
                f"Surface('{output}') names nothing in expect. {suggest(output, self._references)}"
            )
        slot = slots[output]
        assert isinstance(slot, ArraySlot)
        data = slot.value(0) if slot.first is None else slot.first
        return ImageSlot(self.device, image_data(name, data), slot)


def _plain(device: Device, value: Any) -> Any:
    """An array with no dimensions, such as a sum, is a scalar."""
    value = foreign.plain(device, value)
    if is_array(value) and value.ndim == 0:
        return (value if isinstance(value, np.ndarray) else device.to_host(value))[()]
    return value


def _layouts(values: Mapping[str, Any]) -> dict[str, foreign.Layout]:
    return {name: foreign.layout_of(value) for name, value in values.items()}


def _frozen(value: Any) -> Any:
    """One `prepare` must not change what the next is given. CuPy has no such flag."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _pointees(pointers: Iterable[tuple[str, CType]]) -> dict[str, np.dtype]:
    elements = ((name, ctype.element) for name, ctype in pointers)
    return {name: number_dtype(it.dtype) for name, it in elements if it and it.kind == "number"}

"""One draw of a problem's data on a device: the inputs, and the right answers."""

import copy
import weakref
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpubench.case import Baseline, Case
from gpubench.check import expected, floats
from gpubench.check.arguments import ArgumentMaker
from gpubench.check.context import DataContext
from gpubench.check.guards import upload
from gpubench.check.inputs import Inputs
from gpubench.check.judge import Judge, OwnCheck
from gpubench.check.reference import Reference
from gpubench.check.slots import Arguments
from gpubench.check.tolerance import Tolerance
from gpubench.check.validation import numeric, validated
from gpubench.devices import foreign
from gpubench.devices.arrays import Array, is_array, number_dtype
from gpubench.errors import Failure, InputError
from gpubench.findings.finding import Finding
from gpubench.findings.worker import TooLarge
from gpubench.model import CType, Kernel, Point, Status

# Of the card's memory. A check holds about six copies of the data, and caches may hold as many.
_LARGE_SHARE = 1 / 20


@dataclass
class Learnt:
    """What running the first variant, or a reference, has shown besides the answers."""

    # The outputs that are arrays which functions hold, or gradients of those.
    held_outputs: set[str] = field(default_factory=set)
    # The strides of each array that it returned.
    strides: dict[str, tuple[int, ...]] = field(default_factory=dict)


class Dataset:
    """It never changes: each `with_` method returns another, which shares what it can."""

    def __init__(
        self, context: DataContext, case: Case, seed: Sequence[int], kernels: Sequence[Kernel] = ()
    ) -> None:
        self.context, self.seed, self.case = context, seed, validated(case)
        self.device, self.params = context.device, context.params
        # The outputs that the case names. Without any, they are whatever a function gives.
        self.declared: Mapping[str, Any] = case.expect if isinstance(case.expect, Mapping) else {}
        self.inputs = Inputs(case.inputs, context.positional_names, not self.declared)
        self.may_change = self._arrays_named(case.may_change)
        # The declared outputs whose right answer the first variant has yet to give.
        self.unknown = [
            name for name, value in self.declared.items() if isinstance(value, Baseline)
        ]
        # The scalars and lists in `expect`, which take whichever type a variant gives them.
        self.untyped: set[str] = set()
        self.warnings: list[Finding] = []
        self.learnt = Learnt()
        # Whether its inputs are those of another draw, with some values changed.
        self.is_made_up = False
        # Other first values for arrays that functions hold, by the baseline's names for those.
        self.held_first_values: Mapping[str, Array] = {}
        # The inputs that no longer have the values that the user gave.
        self._replaced: set[str] = set()

        arrays = {n: foreign.plain(self.device, array) for n, array in self.inputs.arrays.items()}
        types = _pointees(
            (parameter.name, parameter.type)
            for kernel in reversed(kernels)
            for parameter in kernel.parameters
        )
        answers = {name: self._declared_answer(name, arrays, types) for name in self.declared}
        self._check_room(arrays, answers)
        # The values of each input array before a launch, in C order.
        self.first_values = {
            name: upload(self.device, numeric(name, array)).reshape(array.shape)
            for name, array in arrays.items()
        }
        self.references = {name: self._reference(name, array) for name, array in answers.items()}
        self._start_afresh()

    def _start_afresh(self) -> None:
        """Drops all that was derived from the inputs or the answers."""
        # If `with_types` made this one, the data from which it did so.
        self._origin: Dataset | None = None
        self._judges: dict[str, Judge] = {}
        self._typed: dict[str, Dataset] = {}
        self._argument_maker: ArgumentMaker | None = None

    def _copy(self) -> "Dataset":
        other = copy.copy(self)
        other._start_afresh()
        return other

    def with_first_values(
        self, first_values: Mapping[str, Array], is_made_up: bool = True
    ) -> "Dataset":
        """The same, with other first values for some inputs or held arrays."""
        other = self._copy()
        inputs = {
            name: values for name, values in first_values.items() if name in self.first_values
        }
        held = {
            name: values for name, values in first_values.items() if name not in self.first_values
        }
        other.first_values, other.held_first_values = (
            self.first_values | inputs,
            {**self.held_first_values, **held},
        )
        other._replaced = self._replaced | inputs.keys()
        other.is_made_up = is_made_up
        return other

    def with_answers(
        self, references: Mapping[str, Reference], warnings: Iterable[Finding] = ()
    ) -> "Dataset":
        """The same, with more right answers, or with others."""
        other = self._copy()
        other.references = self.references | dict(references)
        other.unknown = [name for name in self.unknown if name not in references]
        other.warnings = [*self.warnings, *warnings]
        other.learnt = copy.deepcopy(self.learnt)
        return other

    def typed(self, pointers: Mapping[str, CType]) -> "Dataset":
        """The same, with its outputs in the types that these pointers declare, where they may."""
        return self.with_types(_pointees(pointers.items()))

    def with_types(self, dtypes: Mapping[str, np.dtype], any_narrower: bool = False) -> "Dataset":
        """The same, with its outputs in these types, where they may take them.

        A scalar takes any type that it fits. Floats in `expect` take a narrower type if the inputs
        are no wider than that, or with `any_narrower`.
        """
        dtypes = {
            name: dtype
            for name, dtype in dtypes.items()
            if name in self.references and dtype != self.references[name].values.dtype
        }
        if not dtypes:
            return self
        if (key := repr((dtypes, any_narrower))) not in self._typed:
            found = {n: self._retyped(n, dtype, any_narrower) for n, dtype in dtypes.items()}
            changed = {name: reference for name, reference in found.items() if reference}
            if not changed:
                return self
            other = self._typed[key] = self.with_answers(changed)
            other.unknown, other._origin = self.unknown, self.in_own_types
        return self._typed[key]

    @property
    def in_own_types(self) -> "Dataset":
        """The data as it was before `with_types`."""
        return self._origin or self

    def _retyped(self, name: str, dtype: np.dtype, any_narrower: bool) -> Reference | None:
        reference = self.references[name]
        if name in self.untyped:
            value = expected.scalar_or_array(self.device, self.declared[name])
            array = expected.as_array(name, value, dtype)
            return expected.reference_to(self.device, name, array) if array.dtype == dtype else None
        if name in self.first_values or not floats.is_narrower(dtype, reference.values.dtype):
            return None
        is_given = name in self.declared and not isinstance(self.declared[name], Baseline)
        if any_narrower or (is_given and dtype.itemsize >= self.main_float.itemsize):
            return expected.narrowed(self.device, reference, dtype)
        return None

    @property
    def main_float(self) -> np.dtype:
        """The type of the largest input that holds floats, or else float32."""
        inputs = [first for first in self.first_values.values() if floats.holds_floats(first.dtype)]
        return max(inputs, key=lambda first: first.size).dtype if inputs else np.dtype("float32")

    @property
    def argument_maker(self) -> ArgumentMaker:
        if self._argument_maker is None:
            # With no cycle, a trial's memory is freed as soon as the trial is dropped.
            self._argument_maker = ArgumentMaker(weakref.proxy(self))
        return self._argument_maker

    @property
    def arguments(self) -> Arguments:
        """What a variant with no `prepare` is given."""
        return self.argument_maker.arguments

    def forget_prepared(self) -> None:
        """Frees the memory of all that `prepare` functions have made."""
        self.context.prepared.clear()
        for each in (self, *self._typed.values()):
            each.argument_maker.forget_prepared()

    def user_array(self, name: str) -> Any:
        """The input array as the user made it, with this draw's values."""
        array = self.inputs.arrays[name]
        if name not in self._replaced:
            return array
        return foreign.with_values(self.device, array, self.first_values[name])

    def judge(self, rtol: Tolerance = None, atol: Tolerance = None) -> Judge:
        """By the case's tolerance, or by a variant's own where it has one."""
        if (key := repr((rtol, atol))) not in self._judges:
            own = OwnCheck(self.case.check, self.references) if self.case.check else None
            # Tolerances name outputs, and an unchecked run has none.
            rtols = (self.case.rtol, rtol) if self.references else ()
            atols = (self.case.atol, atol) if self.references else ()
            self._judges[key] = Judge(self.references, own, rtols, atols)
        return self._judges[key]

    def offer(self, knobs: Point) -> dict[str, Any]:
        """What any function in case.py may ask for. Random numbers start afresh for each."""
        return self.context.offer(self.seed) | dict(knobs)

    def refuse_shadowed(self, knobs: Point) -> None:
        """Rows must not be labelled with a knob's value while the kernel is given another."""
        scalars = self.arguments.scalars
        for name in knobs.keys() & scalars.keys():
            if not np.array_equal(knobs[name], scalars[name]):
                raise InputError(
                    f"{name} is {knobs[name]} in params, but case() sets it to "
                    f"{scalars[name]}. Have case() ask for {name}, or drop one."
                )

    @property
    def is_large(self) -> bool:
        answers = (reference.values for reference in self.references.values())
        size_bytes = sum(array.nbytes for array in (*self.first_values.values(), *answers))
        return bool(size_bytes > _LARGE_SHARE * self.device.info.memory_bytes)

    def make_room(self) -> None:
        """Empties CuPy's and PyTorch's caches of memory, since neither can use the other's."""
        if self.is_large:
            self.device.release()

    def inputs_hash(self) -> str:
        """A checksum of the inputs, as the checks hold them."""
        sums = {name: self.device.digest(first) for name, first in self.first_values.items()}
        others = {
            n: self.inputs.text_of(n) for n in self.inputs.names if n not in self.first_values
        }
        return f"{zlib.crc32(repr((sums, others)).encode()):08x}"

    def fingerprint(self) -> tuple[object, ...]:
        """Changes if a stray write reaches the data against which results are judged."""
        return self.inputs_hash(), *self.answer_digests()

    def answer_digests(self) -> list[int]:
        return [self.device.digest(reference.values) for reference in self.references.values()]

    def _arrays_named(self, names: Collection[str]) -> set[str]:
        """Those names, and the names of the arrays in the arguments that they name."""
        arguments = (name for name in names if name in self.inputs.names)
        return {*names, *(array for name in arguments for array in self.inputs.arrays_in(name))}

    def _declared_answer(
        self, name: str, arrays: Mapping[str, Array], types: Mapping[str, np.dtype]
    ) -> Array:
        """A scalar or a list takes the type of its first values, or that of a kernel's pointer."""
        value = expected.scalar_or_array(self.device, self.declared[name])
        if name in arrays and arrays[name].ndim:
            return expected.as_array(name, value, arrays[name].dtype)
        if not is_array(value) and not isinstance(value, Baseline):
            self.untyped.add(name)
        first = (
            self.inputs.argument(name, arrays.__getitem__) if name in self.inputs.names else None
        )
        return expected.as_array(name, value, types.get(name, getattr(first, "dtype", None)))

    def _reference(self, name: str, answer: Array) -> Reference:
        reference = expected.reference_to(self.device, name, answer)
        if name in self.first_values and floats.is_narrower(
            self.first_values[name].dtype, answer.dtype
        ):
            return expected.narrowed(self.device, reference, self.first_values[name].dtype)
        return reference

    def _check_room(self, inputs: Mapping[str, Array], answers: Mapping[str, Array]) -> None:
        # Each array is held once as the answer or first value, and once for kernels to use.
        groups = (inputs, answers, {**inputs, **answers})
        needed = sum(array.nbytes for group in groups for array in group.values())
        if needed > (free := self.device.free_bytes()):
            raise Failure(Status.SKIPPED, TooLarge(needed, free))


def _pointees(pointers: Iterable[tuple[str, CType]]) -> dict[str, np.dtype]:
    """By name, the type of the numbers that each pointer points to."""
    elements = ((name, ctype.element) for name, ctype in pointers)
    return {
        name: number_dtype(element.dtype)
        for name, element in elements
        if element and element.kind == "number"
    }

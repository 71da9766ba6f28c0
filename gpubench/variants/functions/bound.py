"""A function bound to its data: what it returns and changes, as the check needs to see that."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from math import inf
from typing import Any

import numpy as np

from gpubench.check import floats
from gpubench.check.guards import POISONS, poison_for, upload
from gpubench.check.held import HeldArray
from gpubench.check.matching import match
from gpubench.check.reference import check_unchanged
from gpubench.check.runner import Effects, Usage
from gpubench.devices import foreign
from gpubench.devices.arrays import Array, number_dtype
from gpubench.devices.protocol import Action
from gpubench.devices.pytorch import float64, tensors
from gpubench.devices.pytorch.memory import ran_out
from gpubench.errors import Failure
from gpubench.findings import functions as found
from gpubench.findings.finding import Finding
from gpubench.model import ObservedKernel, Status
from gpubench.timing.schedule import LONG_LAUNCH_US
from gpubench.usercode import asks_for
from gpubench.variants.bound import BindContext, BoundVariant
from gpubench.variants.functions import results
from gpubench.variants.functions.caller import FunctionCaller
from gpubench.variants.functions.invocation import BackwardPass, CallResult
from gpubench.variants.functions.triton import compiled_during

_GRADIENT = "{}.grad"


class BoundFunction(FunctionCaller):
    def __init__(self, context: BindContext) -> None:
        super().__init__(context)
        earlier = context.earlier
        # The function that gives the answers, if that is another.
        self._oracle: BoundFunction | None = None
        if isinstance(earlier, BoundFunction):
            self._oracle = earlier._oracle
        # The strides of what its first checked launch returned.
        self._strides: dict[str, tuple[int, ...]] | None = None

    def warm_up(self) -> None:
        super().warm_up()
        data = self.context.data
        if not data.references:
            slots = self.arguments.arrays().items()
            self.behaviour.inputs_written = frozenset(n for n, slot in slots if slot.has_changed())
        outcome = self.invocation(0).outcome
        arrays = [*results.by_place(outcome.result).values(), *outcome.gradients.values()]
        self.behaviour.returned_sizes = [getattr(array, "nbytes", 0) for array in arrays]
        self.behaviour.returns_only_tensors = all(map(tensors.is_tensor, arrays))
        self._drop_results(range(1))

    @property
    def returned_bytes(self) -> int:
        return sum(self.behaviour.returned_sizes)

    def meet(self, oracle: BoundVariant) -> None:
        if not isinstance(oracle, BoundFunction) or oracle.behaviour is self.behaviour:
            return
        self._oracle = oracle
        self.holdings.matches = match(oracle.holdings.by_name, self.holdings.by_name)
        for name, holding in self.holdings.compared.items():
            # It may have held the answer already, so that its writes went unseen.
            holding.held.is_written |= name in self.context.data.references

    # What a launch gave.

    def _returned(self, outcome: CallResult) -> dict[str, Any]:
        """What it returned, by the names of the outputs."""
        declared = self.context.data.declared
        if not declared:
            return results.by_place(outcome.result)
        gradients = set(map(_GRADIENT.format, (*self.context.data.first_values, *self.held_leaves)))
        outputs = [name for name in declared if name not in gradients]
        named = results.by_expect(outcome.result, outputs, self.given)
        written = self.arguments.pure_outputs()
        return {name: value for name, value in named.items() if name not in written}

    def _input_gradients(self, outcome: CallResult) -> dict[str, Any]:
        pairs = outcome.gradients.items()
        return {
            _GRADIENT.format(n): each for n, each in pairs if n in self.context.data.first_values
        }

    def _held_gradients(self, outcome: CallResult) -> dict[str, Any]:
        """By the baseline's names."""
        own_names = {id(each): name for name, each in self.holdings.by_name.items()}
        return {
            _GRADIENT.format(name): outcome.gradients[own_names[id(holding)]]
            for name, holding in self.holdings.compared.items()
            if own_names[id(holding)] in outcome.gradients
        }

    def _replaced(self, outcome: CallResult) -> dict[str, Any]:
        """The new values of the held tensors that it replaced, by the baseline's names."""
        ids = {name: id(each.held.array) for name, each in self.holdings.compared.items()}
        return {
            n: outcome.replacements[key] for n, key in ids.items() if key in outcome.replacements
        }

    def _arrays(
        self, values: Mapping[str, Any], float_type: type | None = None
    ) -> dict[str, Array]:
        """Private copies on the device."""
        float_type = float_type or self._float_type()
        return {
            name: upload(self.device, results.as_array(self.device, name, value, float_type))
            for name, value in values.items()
        }

    def _float_type(self) -> type:
        """A Python float, as from `.item()`, is only as precise as the arrays that it came from."""
        held = (each.held.first for each in self.holdings.by_name.values())
        dtypes = [array.dtype for array in (*self.context.data.first_values.values(), *held)]
        computed = [dtype for dtype in dtypes if floats.holds_floats(dtype)]
        are_narrow = computed and all(floats.widest(dtype) != dtype for dtype in computed)
        return np.float32 if are_narrow else np.float64

    def outputs(self, copy: int) -> dict[str, Array]:
        data, invocation = self.context.data, self.invocation(copy)
        self.refuse_rebinding(invocation)
        outcome = invocation.outcome
        returned = self._returned(outcome)
        for name, value in returned.items():
            foreign.refuse_unknown(value, name)
        if self._strides is None:
            self._strides = _strides(returned)
        values = returned | self._input_gradients(outcome)
        self._refuse_other_names(list(values))
        values |= self._held_gradients(outcome)
        self._refuse_missing_gradients(list(values))
        values |= {name: each.held.array for name, each in self.holdings.compared.items()}
        values |= self._replaced(outcome)
        arrays = self._arrays({n: value for n, value in values.items() if n in data.references})
        self._take_types(arrays)
        return super().outputs(copy) | arrays

    def _refuse_other_names(self, names: list[str]) -> None:
        data = self.context.data
        arrays = data.first_values.keys() | data.learnt.held_outputs
        expected = [name for name in data.references if name not in arrays]
        # If the baseline only writes its results, a function may return them too.
        if not data.declared and expected and set(names) != set(expected):
            raise Failure(Status.WRONG, found.OtherOutputs(tuple(names), tuple(expected)))

    def _refuse_missing_gradients(self, names: list[str]) -> None:
        data = self.context.data
        owed = map(_GRADIENT.format, (*data.first_values, *self.holdings.compared))
        known = {*names, *self.holdings.compared}
        if missing := tuple(name for name in owed if name in data.references and name not in known):
            raise Failure(Status.WRONG, found.MissingGradients(missing))

    def _take_types(self, arrays: Mapping[str, Array]) -> None:
        """Has its results judged in their own types, and refuses those that may not differ."""
        has_own_tolerance = bool(self.configuration.variant.tolerance)
        dtypes = {name: array.dtype for name, array in arrays.items()}
        data = self.data.with_types(dtypes, any_narrower=has_own_tolerance)
        self.judged_data = data
        for name, array in arrays.items():
            want = data.references[name].values
            if (array.dtype, array.shape) != (want.dtype, want.shape):
                given, expected = (f"{each.dtype} {each.shape}" for each in (array, want))
                causes: list[Finding] = [found.OtherType(name, given, expected)]
                if array.shape == want.shape and floats.is_narrower(array.dtype, want.dtype):
                    causes.append(found.NarrowerType())
                raise Failure(Status.WRONG, *causes)

    # Checked launches.

    def prove(self, patience_s: float = inf) -> None:
        if not self.context.data.references:
            # Nothing is checked, but what it changes must still be restored.
            for name in self.behaviour.inputs_written:
                self.arguments.arrays()[name].is_scratch = True
        invocation = self.invocation(0)
        if not isinstance(invocation, BackwardPass):
            super().prove(patience_s)
            return
        # A plain backward pass frees the saved tensors as it goes, which lowers `peak_bytes`.
        invocation.is_repeatable = False
        try:
            super().prove(patience_s)
        finally:
            invocation.is_repeatable = True

    def verify(
        self, run: Action, copies: range = range(1), poison: int = POISONS[0], when: str = ""
    ) -> None:
        try:
            super().verify(run, copies, poison, when)
        finally:
            self._drop_results(copies)

    def _run_checked(self, run: Action, copies: range, poison: int) -> None:
        self._drop_results(copies)
        self.is_checking = True
        try:
            super()._run_checked(run, copies, poison)
        finally:
            self.is_checking = False

    def _drop_results(self, copies: range) -> None:
        for copy in copies:
            self.invocation(copy).direct = None

    def _checked_copies(self, copies: range) -> list[int]:
        return [copies[-1]] if self.behaviour.has_own_graphs else super()._checked_copies(copies)

    def _poison_free_memory(self, poison: int) -> None:
        references = self.context.data.references.values()
        dtypes = {reference.values.nbytes: reference.values.dtype for reference in references}
        blocks = [
            (size_bytes, poison_for(dtypes.get(size_bytes, np.dtype("float32")), poison))
            for size_bytes in self.behaviour.returned_sizes
        ]
        foreign.poison_free_memory(self.device, blocks, self.behaviour.returns_only_tensors)

    def _check_inputs(self, copy: int) -> None:
        super()._check_inputs(copy)
        data = self.context.data
        # With no answer from a function, nothing says which held arrays may change.
        if not self._oracle:
            return
        for name, holding in self.holdings.compared.items():
            if holding.held.is_written and name not in data.references.keys() | data.may_change:
                first = data.held_first_values.get(name, holding.held.first)
                now, first = (upload(self.device, each) for each in (holding.held.values(), first))
                check_unchanged(self.device, name, now, first)

    @property
    def usage(self) -> Usage:
        data, matches = self.context.data, self.holdings.matches
        inputs = self.behaviour.inputs_read
        has_own_floats = not matches or matches.has_unmatched_floats
        if self.arguments.setup_us is not None:
            # `prepare` may pass on the inputs that it asks for, or weights, in another form.
            prepare = self.context.functions[str(self.configuration.variant.prepare)]
            asked = (name for name in asks_for(prepare) if name in data.inputs.names)
            inputs = inputs.union(*map(data.inputs.arrays_in, asked))
            known = {*data.first_values, *data.references}
            has_own_floats |= bool(self.given & self.arguments.slots.keys() - known)
        held = self.holdings.shared
        if matches and has_own_floats:
            # It may have repacked a weight beforehand, and no longer read the original.
            held = {name: each for name, each in held.items() if self.may_touch(each.held)}
        return Usage(inputs, held, has_own_floats, self.behaviour.watch.needs_range)

    def stored_answer(self) -> tuple[str, str] | None:
        data, shared = self.context.data, [each.held for each in self.holdings.shared.values()]
        for name, holding in self.holdings.by_name.items():
            held = holding.held
            if held in shared or held.is_written or holding.is_parameter or not held.can_be_loaded:
                continue
            for output, reference in data.references.items():
                answer = reference.values
                if (answer.dtype, answer.size) != (held.first.dtype, held.first.size):
                    continue
                values = upload(self.device, held.first).reshape(answer.shape)
                is_answer = not held.is_constant and self.judge.passes(output, values)
                if is_answer and self._is_wrong_without(held, output):
                    return output, name
        return None

    def _is_wrong_without(self, held: HeldArray, output: str) -> bool:
        """Whether the output is wrong when that array starts as zeros."""
        first = held.first
        held.start_from(np.zeros(first.shape, first.dtype))
        try:
            result = self.observe().outputs.get(output)
        finally:
            held.start_from(first)
        return result is not None and not self.judge.passes(output, result)

    def observe(self, poison: int = POISONS[0]) -> Effects:
        effects = super().observe(poison)
        outcome, changed = self.invocation(0).outcome, self.holdings.changed(with_parameters=False)
        for held in changed:
            held.is_written = True
        compared = self.holdings.compared.items()
        written = {name: each.held.array for name, each in compared if each.held in changed}
        written |= self._replaced(outcome)
        returned, gradients = self._returned(outcome), self._input_gradients(outcome)
        held_outputs = written | self._held_gradients(outcome)
        effects = Effects(
            outputs=effects.outputs | self._arrays(returned | gradients | held_outputs),
            changed=effects.changed | written.keys(),
            held=set(held_outputs),
            gradients=set(gradients),
            strides=_strides(returned),
            unread=results.unread_parts(outcome.result),
        )
        self._drop_results(range(1))
        return effects

    def observe_in_float64(self, coarsest: str) -> Mapping[str, Array]:
        behaviour = self.behaviour
        if self.holdings.has_own_kernels or behaviour.watch.takes_addresses or behaviour.is_random:
            return {}
        try:
            with np.errstate(all="ignore"):
                return self._run_in_float64(coarsest)
        except Exception as error:
            # This raises if the device has failed.
            self.device.synchronize()
            if ran_out(error):
                raise MemoryError from None
            return {}
        finally:
            self.holdings.restore_carried()
            self._enter()

    def _run_in_float64(self, coarsest: str) -> dict[str, Array]:
        self._enter()
        self.arguments.reset(0, POISONS[0])
        self.holdings.load(self.context.data)
        slots = self.arguments.arrays()
        wide = {
            name: floats.converted(self.device, slot.value(0), floats.widest(slot.memory.dtype))
            for name, slot in slots.items()
        }
        views = {name: self.as_made(name, memory) for name, memory in wide.items()}
        invocation = self.invocation_on(self._scalars | self.arguments.values(0) | views)
        twins = float64.Twins(held.array for held in self.held_arrays)
        invocation.leaves = {name: twins.of(leaf) for name, leaf in invocation.leaves.items()}
        coarsest_bytes = number_dtype(coarsest).itemsize
        with (
            twins.in_modules(self.holdings.modules),
            float64.wide_arithmetic(twins, coarsest_bytes),
        ):
            invocation.prepare()
            invocation()
        outcome = invocation.outcome
        values = self._returned(outcome) | self._input_gradients(outcome)
        values |= self._held_gradients(outcome)
        for name, holding in self.holdings.compared.items():
            if holding.held.is_written:
                values[name] = twins.of(holding.held.array)
        values |= self._replaced(outcome)
        returned = self._arrays(values, np.float64)
        written = {
            n: foreign.gathered(self.device, wide[n], slot.layout) for n, slot in slots.items()
        }
        return {
            name: array.reshape(array.shape or (1,)) for name, array in written.items()
        } | returned

    # Findings.

    def cautions(self) -> list[Finding]:
        return [*super().cautions(), *self._training_mode(), *self._layout(), *self._uncompared()]

    def likely_causes(self) -> list[Finding]:
        causes: list[Finding] = []
        if self.holdings.matches and self.holdings.matches.different:
            causes.append(found.DifferentWeights(self.holdings.matches.different))
        functions = [self, self._oracle] if self._oracle else [self]
        for function in functions:
            causes += function._training_mode()
        if any(function.behaviour.is_random for function in functions):
            causes.append(found.RandomNumbers())
        return causes

    def _training_mode(self) -> Iterator[Finding]:
        is_training = self.behaviour.watch.runs_backward or self.behaviour.incoming
        if not is_training and (layers := tuple(dict.fromkeys(self.holdings.layers_in_training()))):
            yield found.TrainingMode(self.configuration.variant.name, layers)

    def _layout(self) -> Iterator[Finding]:
        baseline = self.context.data.learnt.strides
        for name, strides in (self._strides or {}).items():
            if name in baseline and name in self.context.data.references:
                shape = self.context.data.references[name].values.shape
                # The stride of an axis of size one means nothing.
                axes = zip(shape, strides, baseline[name], strict=False)
                if any(size > 1 and own != theirs for size, own, theirs in axes):
                    yield found.OtherLayout(name, strides, baseline[name])

    def _uncompared(self) -> Iterator[Finding]:
        """The baseline's gradients, or its only outputs, need a match. Its workspace does not."""
        data, compared = self.context.data, self.holdings.compared
        matched = {*compared, *map(_GRADIENT.format, compared)}
        unmatched = data.learnt.held_outputs - matched
        if self._oracle and unmatched != data.references.keys():
            unmatched -= self._oracle.holdings.by_name.keys()
        if unmatched:
            yield found.WeightsNotCompared(tuple(sorted(unmatched)))

    def remarks(self, time_us: float, host_us: float) -> list[Finding]:
        return [found.WaitsForHost()] if host_us >= 2 * time_us else []

    def peak_bytes(self) -> int | None:
        uses_numba = any(layout.kind == "numba" for layout in self.arguments.layouts.values())
        return None if uses_numba else super().peak_bytes()

    def identify(self, seen: Sequence[ObservedKernel]) -> None:
        self.restore(range(1))
        call, stopwatch = self.action_on(0), self.device.stopwatch
        if stopwatch and self.is_slower_than(LONG_LAUNCH_US / 1e6):
            # A capture shows the same kernels, without the wait for them.
            call = partial(stopwatch.graph, [call])
        for kernel, launch in compiled_during(call, seen):
            self.launched.setdefault(kernel.build, (kernel, launch))


def _strides(returned: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    return {n: foreign.strides_of(value) for n, value in returned.items() if foreign.kind_of(value)}

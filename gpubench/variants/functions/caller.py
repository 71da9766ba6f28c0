"""Launches a function on a draw's arrays, and learns how it behaves from its first calls."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

from gpubench.check import seeds
from gpubench.check.guards import POISONS, GuardedArray, upload
from gpubench.check.held import HeldArray, RotatedTensors
from gpubench.check.nested import leaves
from gpubench.check.reference import is_near
from gpubench.check.slots import ArraySlot
from gpubench.devices import foreign
from gpubench.devices.arrays import Array
from gpubench.devices.foreign import Layout
from gpubench.devices.protocol import Action
from gpubench.devices.pytorch import compiler, gradients, tensors
from gpubench.devices.pytorch.watch import was_used
from gpubench.errors import Failure, InputError
from gpubench.findings.functions import NothingToDifferentiate
from gpubench.model import Status
from gpubench.timing.workload import Buffer
from gpubench.variants.bound import BindContext, BoundVariant
from gpubench.variants.functions.behaviour import Behaviour
from gpubench.variants.functions.calling import CallPlan
from gpubench.variants.functions.holdings import Holdings
from gpubench.variants.functions.invocation import (
    BackwardPass,
    BothPasses,
    Invocation,
    differentiable,
)
from gpubench.variants.functions.search import Named, is_plain

_INVOCATIONS = {"forward": Invocation, "backward": BackwardPass, "both": BothPasses}
_INCOMING = "gradient of {}"
# From this size, held arrays that stay in L2 between launches would change a cold time.
_WARM_BYTES = 64 << 10


class FunctionCaller(BoundVariant):
    """All of a bound function but the judging of its results."""

    runs_host_code = returns_outputs = True

    def __init__(self, context: BindContext) -> None:
        super().__init__(context)
        data, earlier = context.data, cast(FunctionCaller | None, context.earlier)
        self.function = context.functions[self.configuration.variant.entry]
        self.behaviour: Behaviour = earlier.behaviour if earlier else Behaviour()
        self._plan = CallPlan(self.function, data, self.configuration.args)
        taken = self._plan.taken
        nested = (data.inputs.arrays_in(name) for name in data.inputs.names if name in taken)
        # The names of all that it is given, and of the arrays that lie in those.
        self.given = taken.union(*nested)
        if not data.declared:
            self.given -= data.references.keys() - data.first_values.keys()
        laid_out = data.argument_maker.laid_out(self.arguments)
        returned = laid_out.pure_outputs() - self.given
        slots = {name: slot for name, slot in laid_out.slots.items() if name not in returned}
        self.arguments = replace(laid_out, slots=slots)
        self._add_incoming_slots()
        self._offer = data.offer(context.knobs) | self._scalars
        self.holdings: Holdings = self._holdings_from(earlier)
        # For each call, what its array arguments were before it first ran.
        self._identities: dict[object, dict[str, object]] = {}
        # Whether launches are being checked, and so must each start from the same random state.
        self.is_checking = False

    def _holdings_from(self, earlier: "FunctionCaller | None") -> Holdings:
        if not earlier:
            spans = (slot.value(0) for slot in self.arguments.arrays().values())
            return Holdings(self.context.data, [foreign.address_range(span) for span in spans])
        objects = self._objects()
        if [id(each) for _, each in objects] == [id(each) for _, each in earlier._objects()]:
            return earlier.holdings
        return earlier.holdings.with_objects(objects)

    def _objects(self) -> list[Named]:
        """The arguments that are none of our arrays, but might hold the user's."""
        inputs, found = self.context.data.inputs, []
        for name in sorted(self._plan.taken & self._offer.keys() - self.arguments.slots.keys()):
            value = self._offer[name]
            if name in inputs.names and value is self.context.data.arguments.scalars.get(name):
                value = inputs.argument(name, lambda _: None)
            found += [pair for pair in leaves(value, name) if not is_plain(pair[1])]
        return found

    # Calling.

    def action(self, values: Mapping[str, Any]) -> Action:
        slots = self.arguments.arrays().items()
        views = {name: self._view(name, slot, values[name]) for name, slot in slots}
        invocation = self.invocation_on({**values, **views})
        self._identities[invocation] = _identities(invocation)
        return invocation

    def _view(self, name: str, slot: ArraySlot, memory: Array) -> Any:
        address = self.device.address
        if address(memory) != address(slot.value(0)):
            return self.as_made(name, memory)
        key = name, (slot.memory, id(self.context.data.inputs.arrays.get(name)))
        if key not in self.behaviour.views:
            self.behaviour.views[key] = self.as_made(name, memory)
        return self.behaviour.views[key]

    def action_on(self, copy: int) -> Action:
        is_new = copy not in self._actions
        invocation = cast(Invocation, super().action_on(copy))
        if is_new and copy:
            invocation.stand_ins = partial(self._rotated.stand_ins, copy)
        return invocation

    def invocation(self, copy: int) -> Invocation:
        return cast(Invocation, self.action_on(copy))

    def as_made(self, name: str, memory: Array) -> Any:
        """A view of that argument's memory, as the user made the array."""
        layout = self.arguments.layouts.get(name, Layout())
        if name in self._plan.as_tensors and layout.kind != "torch":
            layout = replace(layout, kind="torch")
        return foreign.as_made(self.device, memory, layout)

    def invocation_on(self, values: Mapping[str, Any]) -> Invocation:
        """A launch with these values. Each array among them is as the function is to get it."""
        data = self.context.data
        offer = self._offer | dict(values)
        for name in data.inputs.names:
            is_the_cases = self._scalars.get(name) is data.arguments.scalars.get(name)
            if name not in self.arguments.slots and is_the_cases:
                offer[name] = data.inputs.argument(name, values.__getitem__)
        by_position = {name: offer.pop(name) for name in data.inputs.order}
        # A parameter may share its name with the first variant's name for a member of the tuple.
        offer |= {name: data.params[name] for name in data.params.keys() & by_position.keys()}
        inputs = {name: values[name] for name in self.arguments.arrays() if name in self.given}
        tensors_with_gradients = {
            name: array for name, array in inputs.items() if gradients.collects_gradient(array)
        }
        incoming = {place: values[_INCOMING.format(place)] for place in self.behaviour.incoming}
        kind = _INVOCATIONS[data.context.mode] if incoming else Invocation
        return kind(
            self._plan.bound(offer, by_position),
            tensors_with_gradients | self.held_leaves,
            self.device.stopwatch,
            before=self._before_call(),
            put_back=self.holdings.restore_carried,
            incoming=incoming,
        )

    @property
    def held_leaves(self) -> dict[str, Any]:
        """The held tensors on which its backward pass, if it has one, leaves gradients."""
        if not (self.behaviour.watch.runs_backward or self.behaviour.incoming):
            return {}
        arrays = {name: each.held.array for name, each in self.holdings.by_name.items()}
        return {name: array for name, array in arrays.items() if gradients.collects_gradient(array)}

    @property
    def held_arrays(self) -> list[HeldArray]:
        return [each.held for each in self.holdings.by_name.values()]

    def _before_call(self) -> Callable[[], None]:
        if not (self.behaviour.is_random or self.behaviour.has_own_graphs or self.holdings.carried):
            return lambda: None

        def before() -> None:
            self.holdings.restore_carried()
            if self.behaviour.has_own_graphs:
                compiler.begin_step()
            if self.behaviour.is_random and self.is_checking:
                self._seed()

        return before

    def _seed(self) -> None:
        data = self.context.data
        data.context.generators.seed(data.seed)
        self.holdings.rewind_generators()

    def _random_state(self) -> tuple[object, ...]:
        own = map(seeds.fingerprint, self.holdings.generators)
        return *self.context.data.context.generators.state(), *own

    def restore(self, copies: range) -> None:
        super().restore(copies)
        self.holdings.load(self.context.data)
        if self.context.data.context.mode == "backward":
            for copy in copies:
                self.invocation(copy).prepare()

    def refuse_rebinding(self, invocation: Invocation) -> None:
        before, now = self._identities[invocation], _identities(invocation)
        if changed := [name for name in before | now if before.get(name) != now.get(name)]:
            raise InputError(
                f"it replaces, reshapes or adds {changed[0]}, which cannot be undone between "
                "calls. Write into the array, as copy_() does, or return the new one."
            )

    # The first calls.

    def warm_up(self) -> None:
        """The first call is watched, and may set things up. The second is like all later ones."""
        self._enter()
        self._keep_switches()
        self.holdings.find([*self._objects(), ("", self.function)])
        found = self.holdings.bindings()
        try:
            self._watch_first_call()
            set_up = {held: held.saved() for held in self.holdings.changed()}
            self.holdings.find([("", self.function), *self._objects()], is_late=True)
            warm = self.holdings.bindings()
            self._second_call()
            self.holdings.find_carried(found, warm)
            self.invocation(0).before = self._before_call()
        finally:
            written = self.holdings.changed()
        for held in written:
            held.is_written = True
        for held in set_up.keys() - written:
            held.start_from(set_up[held])
        if isinstance(self.invocation(0), BackwardPass):
            self.behaviour.consumes_saved_tensors = not self._can_repeat_backward()

    def _watch_first_call(self) -> None:
        behaviour = self.behaviour
        self.restore(range(1))
        self._seed()
        invocation, state = self.invocation(0), self._random_state()
        is_forward_only = self.context.data.context.mode == "forward"
        if is_forward_only:
            behaviour.watch = self.holdings.watch(invocation)
        else:
            with gradients.recording():
                behaviour.watch = self.holdings.watch(invocation)
            self._make_incoming_gradients(invocation.outcome.result)
        self._keep_switches()
        self.device.synchronize()
        invocation.direct = None
        self.refuse_rebinding(invocation)
        behaviour.is_random = self._random_state() != state
        behaviour.inputs_read = self._inputs_read()
        if behaviour.watch.runs_backward or not is_forward_only:
            self.holdings.drop_gradients()

    def _second_call(self) -> None:
        compiler.compile_as_if_alone()
        if self.context.data.context.mode == "backward":
            compiler.allow_repeated_backward()
        # The launches are made anew, now that its gradients and its held tensors are known.
        self._actions.clear()
        step = compiler.own_graphs_step()
        self.arguments.reset(0, POISONS[0])
        self.restore(range(1))
        compiler.begin_step()
        start = time.perf_counter()
        self.invocation(0)()
        self._keep_switches()
        self.device.synchronize()
        self.launches_s.append(time.perf_counter() - start)
        if compiler.own_graphs_step() != step:
            self.behaviour.has_own_graphs = True

    def _inputs_read(self) -> frozenset[str]:
        """Those that it is given, less any tensors that PyTorch saw it leave alone."""
        given = self.given & self.context.data.first_values.keys()
        views = {key[0]: view for key, view in self.behaviour.views.items()}
        unused = {
            name
            for name in given
            if tensors.is_tensor(views.get(name))
            and not was_used(self.behaviour.watch, views[name])
        }
        return frozenset(
            given if self.holdings.has_own_kernels or unused == given else given - unused
        )

    def _make_incoming_gradients(self, result: Any) -> None:
        if not (results := differentiable(result)):
            raise Failure(Status.INVALID, NothingToDifferentiate())
        for number, (place, tensor) in enumerate(results.items()):
            # Not the run's own seed, from which the user may have drawn an input of this shape.
            seed = hash((*self.context.data.seed, number)) % 2**63
            incoming = gradients.incoming_gradient(tensor, seed)
            first = upload(self.device, foreign.plain(self.device, incoming))
            memory = GuardedArray(self.device, first.dtype, first.shape, guard_bytes=0)
            # Some backward passes write their result over it.
            self.behaviour.incoming[place] = ArraySlot(self.device, memory, first, is_scratch=True)
        self._add_incoming_slots()

    def _add_incoming_slots(self) -> None:
        slots = {_INCOMING.format(place): slot for place, slot in self.behaviour.incoming.items()}
        self.arguments = replace(
            self.arguments,
            slots={**self.arguments.slots, **slots},
            layouts={**self.arguments.layouts, **dict.fromkeys(slots, Layout("torch"))},
        )

    def _can_repeat_backward(self) -> bool:
        """Whether a second backward pass from one forward pass gives the same, as a graph needs."""
        invocation = cast(BackwardPass, self.invocation(0))

        def found() -> dict[str, Array]:
            pairs = invocation.outcome.gradients.items()
            return {n: upload(self.device, foreign.plain(self.device, each)) for n, each in pairs}

        first, forward_result = found(), invocation.forward_result
        self.restore(range(1))
        invocation.forward_result = forward_result
        try:
            invocation()
        except Exception:
            # This raises if the device has failed.
            self.device.synchronize()
            return False
        return all(is_near(self.device, values, first[name]) for name, values in found().items())

    # For the timer.

    def may_touch(self, held: HeldArray) -> bool:
        """False for a tensor that PyTorch saw it leave alone."""
        is_watched = tensors.is_tensor(held.array) and not self.holdings.has_own_kernels
        return not is_watched or was_used(self.behaviour.watch, held.array)

    @cached_property
    def _held_on_device(self) -> list[HeldArray]:
        return [held for held in self.held_arrays if held.is_on_device and self.may_touch(held)]

    @cached_property
    def _rotated(self) -> RotatedTensors:
        """None of a function that has made a cache, which it might key by their addresses."""
        has_cache = any(each.is_late for each in self.holdings.by_name.values())
        if not self.context.is_cold or has_cache or self.behaviour.has_own_graphs:
            return RotatedTensors([])
        held = (each for each in self._held_on_device if tensors.is_tensor(each.array))
        return RotatedTensors(
            [each for each in held if tensors.owns_its_memory(each.array) and not each.is_written]
        )

    @property
    def _unrotated_bytes(self) -> int:
        return sum(each.first.nbytes for each in self._held_on_device) - self._rotated.size_bytes

    @property
    def buffers(self) -> list[Buffer]:
        rotates = self._rotated.size_bytes and not self.needs_lone_launches
        return [*super().buffers, self._rotated] if rotates else list(super().buffers)

    @property
    def needs_lone_launches(self) -> bool:
        return (
            self.context.data.context.mode == "backward"
            or any(each.held.is_written for each in self.holdings.by_name.values())
            or (self.context.is_cold and self._unrotated_bytes >= _WARM_BYTES)
        )

    @property
    def may_be_captured(self) -> bool:
        behaviour = self.behaviour
        return not (
            behaviour.is_random
            or behaviour.has_own_graphs
            or behaviour.consumes_saved_tensors
            or behaviour.watch.confuses_allocator
        )

    def copies_share_no_memory(self) -> bool:
        has_inputs = any(slot.first is not None for slot in self.arguments.arrays().values())
        return (has_inputs or bool(self._rotated.size_bytes)) and not self._unrotated_bytes


def _identities(invocation: Invocation) -> dict[str, object]:
    """For each array among the arguments: which object it is, and what memory it shows."""
    call = cast(partial[Any], invocation.function)
    arguments = [*leaves(call.args, "inputs"), *leaves(call.keywords, "inputs")]
    return {
        name: (
            id(array),
            tuple(array.shape),
            foreign.address_range(array),
            foreign.strides_of(array),
        )
        for name, array in arguments
        if foreign.kind_of(array)
    }

"""A configuration bound to its data: a workload for the timer, and the proof that it is right."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any, Self, cast

from gpubench.check.dataset import Dataset
from gpubench.check.diagnosis import diagnosed
from gpubench.check.guards import POISONS, upload
from gpubench.check.held import HeldArray
from gpubench.check.judge import Judge
from gpubench.check.runner import Effects, Usage
from gpubench.check.slots import ArraySlot
from gpubench.devices.arrays import Array, as_bytes, is_array
from gpubench.devices.limits import check_limits
from gpubench.devices.protocol import Action, Eager
from gpubench.devices.pytorch.switches import sets_precision
from gpubench.devices.switches import Positions
from gpubench.errors import Failure, suggest
from gpubench.findings.binding import UnknownArgument
from gpubench.findings.finding import Finding
from gpubench.findings.functions import ChangesPrecision
from gpubench.findings.wrong import AtLaterLaunch
from gpubench.model import Build, Constant, Kernel, Launch, ObservedKernel, Point, Status
from gpubench.timing.workload import Buffer, OwnClock
from gpubench.variants.constants import Constants
from gpubench.variants.packing import Binder, is_empty
from gpubench.variants.variant import Compile, Compiled, Configuration

_ORDINALS = ("first", "second", "third", "fourth")


@dataclass(frozen=True)
class BindContext:
    """What a variant binds itself with."""

    configuration: Configuration
    compiled: Compiled
    data: Dataset
    # The configuration's, with the path of any data file in place of its name.
    knobs: Point
    # Those of case.py, by name.
    functions: Mapping[str, Callable[..., Any]]
    # For kernels that are known only once the variant runs.
    compile: Compile
    # Whether the timing is cold.
    is_cold: bool = True
    # The same row on other data, if it has been bound before.
    earlier: BoundVariant | None = None


class BoundVariant(ABC):
    """To the timer this is a `Workload`, and to the check a `Runner`. Those say what it offers."""

    own_clock: OwnClock | None = None
    runs_host_code = returns_outputs = False

    def __init__(self, context: BindContext) -> None:
        data, knobs = context.data, context.knobs
        self.context, self.configuration = context, context.configuration
        self.device = data.device
        # A function replaces this with the same in the types that it returns.
        self.judged_data = data
        data.refuse_shadowed(knobs)
        name = self.configuration.variant.prepare
        prepare = context.functions[name] if name else None
        self.arguments = data.argument_maker.prepared(prepare, knobs)
        # Each kernel that has been used, with its first launch.
        self.launched: dict[Build, tuple[Kernel, Launch]] = {}
        # The relative error of each float output at its first checked launch.
        self.errors: dict[str, float] | None = None
        # The wall time of each launch that was waited for.
        self.launches_s: list[float] = []
        self._peak_bytes: int | None = None if self.device.info.kind == "host" else 0
        self._scalars = {**data.params, **knobs, **self.arguments.scalars}
        self._actions: dict[int, Action] = {}
        self._constants = Constants(self.device)
        # The global switches that its own code has set.
        self._switches: Positions = self.arguments.switches
        if context.earlier:
            self._switches = context.earlier._switches

    @abstractmethod
    def action(self, values: Mapping[str, Any]) -> Action:
        """Does any set-up, and returns a function that launches the work once on these values."""

    def collect(self, copy: int) -> None:
        """Brings outputs that a launch left elsewhere into their arrays."""
        self.arguments.collect(copy)

    def outputs(self, copy: int) -> dict[str, Array]:
        """What the last launch on that copy gave, to be judged."""
        return {name: slot.result(copy) for name, slot in self.arguments.outputs().items()}

    def warm_up(self) -> None:
        """Does what only a first launch does, such as compiling, with no limit on its time."""
        return

    def meet(self, oracle: BoundVariant) -> None:
        """Learns what it shares with the variant that gives the answers."""
        return

    def cautions(self) -> list[Finding]:
        """Warnings that its check calls for."""
        changed = tuple(name for name in self._switches if sets_precision(name))
        return [ChangesPrecision(changed)] if changed else []

    def likely_causes(self) -> list[Finding]:
        """What is known of it that may explain a wrong result."""
        return []

    def remarks(self, time_us: float, host_us: float) -> list[Finding]:
        """Warnings that its times call for."""
        return []

    def identify(self, seen: Sequence[ObservedKernel]) -> None:
        """Adds to `launched` those of the kernels in a graph of its work whose code it has."""
        return

    def peak_bytes(self) -> int | None:
        """The most of the card's memory that one launch allocates. None if that is not known."""
        return self._peak_bytes

    @property
    def data(self) -> Dataset:
        return self.context.data.in_own_types

    def on(self, data: Dataset) -> Self:
        self.device.enter(None)
        context = replace(self.context, data=data, earlier=self.context.earlier or self)
        other = self.configuration.variant.bind(context)
        other.set_up()
        return cast(Self, other)

    def set_up(self) -> None:
        """Binds the first copy, on inputs that nothing has touched."""
        self.arguments.reset(0, POISONS[0])
        self.action_on(0)

    def action_on(self, copy: int) -> Action:
        if copy not in self._actions:
            values = self.arguments.values(copy)
            for name, slot in self.arguments.arrays().items():
                if not slot.is_written:
                    self._constants.inputs[id(values[name])] = values[name], name
            # A function has no set-up of its own, which could set a switch.
            has_set_up = self.runs_host_code and not self.returns_outputs
            if has_set_up:
                self._enter()
                self.device.share_stream()
            self._actions[copy] = self.action(self._scalars | values)
            if has_set_up:
                self._keep_switches()
        return self._actions[copy]

    def _enter(self) -> None:
        """Undoes what other variants have left behind, and sets its own switches."""
        hints = any(kernel.keeps_lines for kernel, _ in self.launched.values())
        switches = self._switches if self.runs_host_code or self._switches else None
        self.device.enter(switches, id(self) if self.runs_host_code or hints else 0)

    def _keep_switches(self) -> None:
        """Takes the switches as they stand for its own. It may have imported PyTorch just now."""
        self.device.share_stream()
        self._switches = self.device.switches.changes()

    # For the timer.

    @property
    def buffers(self) -> Sequence[Buffer]:
        return list(self.arguments.slots.values())

    @property
    def may_be_captured(self) -> bool:
        return True

    @property
    def needs_lone_launches(self) -> bool:
        return False

    @property
    def returned_bytes(self) -> int:
        return 0

    @property
    def written_bytes(self) -> int:
        outputs = self.arguments.outputs().values()
        return max(self.returned_bytes, sum(slot.size_bytes for slot in outputs))

    @property
    def may_keep_state(self) -> bool:
        return self.runs_host_code or self.has_variables

    @property
    def has_variables(self) -> bool:
        return any(kernel.variables for kernel, _ in self.launched.values())

    def copies_share_no_memory(self) -> bool:
        return False

    def restore(self, copies: range) -> None:
        self._enter()
        self.arguments.restore(copies)
        self._constants.restore()

    def forget(self, copies: range) -> None:
        self.arguments.forget(copies)
        # A set-up may have filled its kernels' variables on purpose.
        if not self.runs_host_code:
            for kernel, _ in self.launched.values():
                self.device.reset_variables(kernel)
            if self.has_variables:
                self._constants.restore()

    def poison_outputs(self) -> None:
        for slot in self.arguments.outputs().values():
            slot.memory.poison(0, POISONS[0])

    def still_poisoned(self) -> bool:
        outputs = (as_bytes(slot.value(0)) for slot in self.arguments.outputs().values())
        return not any(self.device.mismatches(POISONS[0], each)[0] for each in outputs)

    def is_right(self, run: Action, copies: range) -> bool:
        try:
            self.verify(run, copies)
        except Failure as failure:
            if failure.status is not Status.WRONG:
                raise
            return False
        return True

    # For the check.

    @property
    def judge(self) -> Judge:
        variant = self.configuration.variant
        return self.judged_data.judge(variant.rtol, variant.atol)

    @property
    def usage(self) -> Usage:
        return Usage(frozenset(self.data.first_values))

    @property
    def held_arrays(self) -> list[HeldArray]:
        return []

    def prove(self, patience_s: float = inf) -> None:
        """Checks a launch under each poison. One slower than `patience_s` gets fewer."""
        action = self.action_on(0)

        def launch() -> None:
            if self.runs_host_code:
                self._peak_bytes = self.device.peak_bytes(action)
                self._keep_switches()
            else:
                action()

        try:
            self.verify(launch)
        except Failure as failure:
            raise diagnosed(failure, lambda poison: self.verify(action, poison=poison)) from None
        poisons = list(POISONS[1:])
        # Shared memory has no type, and no poison so far is the least of unsigned values.
        kinds = {slot.memory.dtype.kind for slot in self.arguments.outputs().values()}
        launched = self.launched.values()
        uses_shared = any(kernel.shared_bytes + how.shared_bytes for kernel, how in launched)
        if uses_shared and kinds & {"u", "b"}:
            poisons.append(0)
        for attempt, poison in enumerate(poisons, 1):
            if self.is_slower_than(patience_s):
                return
            self.verify(launch, poison=poison, when=f"at its {_ORDINALS[attempt]} launch")

    def is_slower_than(self, time_s: float) -> bool:
        """Two launches must show it, since one may have compiled or loaded something."""
        return len(self.launches_s) > 1 and min(self.launches_s) > time_s

    def verify(
        self, run: Action, copies: range = range(1), poison: int = POISONS[0], when: str = ""
    ) -> None:
        """Calls `run`, which launches on these copies, and checks the first and the last."""
        self._run_checked(run, copies, poison)
        try:
            for copy in self._checked_copies(copies):
                self.collect(copy)
                self.arguments.check_guards(copy, poison)
                outputs = self.outputs(copy)
                if self.errors is None:
                    self.errors = self.judge.errors(outputs)
                self.judge.check(outputs, poison)
                self._check_inputs(copy)
        except Failure as failure:
            if when:
                failure = failure.adding(AtLaterLaunch(when))
            raise self.device.explain(failure) from None

    def _checked_copies(self, copies: range) -> list[int]:
        return sorted({copies[0], copies[-1]})

    def _check_inputs(self, copy: int) -> None:
        self.arguments.check_inputs(copy)

    def _run_checked(self, run: Action, copies: range, poison: int) -> None:
        """Runs the launches on first values and poisoned outputs, and waits for them."""
        self._enter()
        for copy in self._checked_copies(copies):
            self.arguments.reset(copy, poison)
        self.restore(copies)
        self.device.perturb(poison, reverse=poison == POISONS[1])
        if self.runs_host_code:
            self.data.make_room()
            self._poison_free_memory(poison)
            # Another stream need not wait for the poison.
            self.device.synchronize()
        start = time.perf_counter()
        run()
        self.device.synchronize()
        self.launches_s.append(time.perf_counter() - start)
        if self.runs_host_code:
            self.data.make_room()
        self._enter()

    def _poison_free_memory(self, poison: int) -> None:
        """For a variant that allocates its outputs."""
        return

    def observe(self, poison: int = POISONS[0]) -> Effects:
        self._run_checked(self.action_on(0), range(1), poison)
        self.collect(0)
        self.arguments.check_guards(0, poison)
        slots = self.arguments.arrays()
        inputs = {name: slot for name, slot in slots.items() if name in self.data.first_values}
        changed = {name for name, slot in inputs.items() if slot.has_changed()}
        for name in changed:
            slots[name].memory.loaded = None
        written = (name for name, slot in slots.items() if slot.is_output or name in changed)
        return Effects({name: self._kept(slots[name]) for name in written}, changed)

    def _kept(self, slot: ArraySlot) -> Array:
        result = slot.result(0)
        return upload(self.device, result).reshape(result.shape or (1,))

    def stored_answer(self) -> tuple[str, str] | None:
        return None

    def observe_in_float64(self, coarsest: str) -> Mapping[str, Array]:
        return {}

    # Launching kernels.

    def kernel_action(
        self, kernel: Kernel, launch: Launch, values: Mapping[str, Any], given: Mapping[str, Any]
    ) -> tuple[Action, Mapping[str, Any]]:
        """A launch of the kernel, bound by name, and the arrays that it takes.

        What is `given` to this launch alone comes before the `values`.
        """
        values = {**values, **given}
        binder = self.binder(values)
        first_use = kernel.build not in self.launched
        self.launched.setdefault(kernel.build, (kernel, launch))
        arguments = []
        for parameter in kernel.parameters:
            if is_empty(parameter.type):
                arguments.append(bytes(parameter.type.size_bytes))
                continue
            name, value = self._value(binder, parameter.name, kernel)
            if parameter.type.kind != "pointer" and is_array(value) and parameter.type.members:
                value = self.device.to_host(value)
            arguments.append(binder.pack(name, value, parameter.type))
        if first_use or launch != self.launched[kernel.build][1]:
            check_limits(kernel, launch, self.device.info)
        writes = [
            write
            for each in kernel.constants
            if each.name in given or self._fills(kernel, each)
            for write in self._constants.bind(
                kernel, each, *self._value(binder, each.name, kernel), binder
            )
        ]
        action = self.device.kernel_launch(kernel, launch, arguments, binder.arrays)
        return Eager([*writes, action]).run if writes else action, binder.arrays

    def binder(self, values: Mapping[str, Any]) -> Binder:
        device = self.device
        return Binder(
            values, device.address, self._constants.table, self.runs_host_code, device.tensor_map
        )

    def _fills(self, kernel: Kernel, variable: Constant) -> bool:
        """Whether the case has a value for this `__constant__` or `__device__` variable."""
        name, arguments = variable.name, self.arguments
        if name in self.configuration.args:
            return True
        if variable.symbol not in dict(kernel.variables):
            return name in arguments.slots or name in self._scalars
        # A `__device__` counter may share its name with a parameter or an output by chance.
        return name in arguments.scalars or name in arguments.slots.keys() - arguments.outputs()

    def _value(self, binder: Binder, parameter: str, kernel: Kernel) -> tuple[str, Any]:
        """The name and the value that a parameter is bound to, after the variant's `args`."""
        source = self.configuration.args.get(parameter, parameter)
        if isinstance(source, str):
            return source, binder.lookup(source, f"the kernel {kernel.build.kernel}")
        return parameter, source


def refuse_unknown_names(given: Iterable[str], by: str, kernel: Kernel) -> None:
    for name in given:
        if name not in kernel.bound_names:
            suggestion = suggest(name, kernel.bound_names)
            raise Failure(
                Status.INVALID, UnknownArgument(name, by, kernel.build.kernel, suggestion)
            )

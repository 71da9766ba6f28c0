"""A configuration bound to its data: a workload for the timer, and the proof that it is right."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpubench.check.dataset import Dataset
from gpubench.check.guards import POISONS
from gpubench.check.judge import Judge
from gpubench.devices.arrays import as_bytes, is_array
from gpubench.devices.limits import check_limits
from gpubench.devices.protocol import Action, Eager
from gpubench.errors import Failure, suggest
from gpubench.model import Build, Constant, Kernel, Launch, ObservedKernel, Point, Status
from gpubench.timing.workload import OwnClock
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


class BoundVariant(ABC):
    own_clock: OwnClock | None = None
    # `Workload`, in timing/workload.py, says what these mean.
    runs_host_code = returns_outputs = needs_lone_launches = False
    may_be_captured = True
    returned_bytes = 0

    def __init__(self, context: BindContext) -> None:
        data, knobs = context.data, context.knobs
        self.context, self.configuration = context, context.configuration
        self.device = data.device
        data.refuse_shadowed(knobs)
        prepare = self.configuration.variant.prepare
        self.arguments = data.prepared(context.functions[prepare] if prepare else None, knobs)
        self.buffers = list(self.arguments.slots.values())
        # Each kernel that has been used, with its first launch.
        self.launched: dict[Build, tuple[Kernel, Launch]] = {}
        self._scalars = {**data.params, **knobs, **self.arguments.scalars}
        self._actions: dict[int, Action] = {}
        self._constants = Constants(self.device)
        self._settings: dict[str, Any] | None = {} if self.runs_host_code else None

    @abstractmethod
    def action(self, values: Mapping[str, Any]) -> Action:
        """Does any set-up, and returns a function that launches the work once on these values."""

    def collect(self, copy: int) -> None:
        """Brings outputs that a launch left elsewhere into their arrays."""
        self.arguments.collect(copy)

    def warm_up(self) -> None:
        """Does what only a first launch does, such as compiling, with no limit on its time."""
        return

    def remarks(self, time_us: float, host_us: float) -> list[str]:
        """Warnings that its times call for."""
        return []

    def identify(self, seen: Sequence[ObservedKernel]) -> None:
        """Adds to `launched` those of the kernels in a graph of its work whose code it has."""
        return

    @property
    def judge(self) -> Judge:
        variant = self.configuration.variant
        return self.context.data.judge(variant.rtol, variant.atol)

    def action_on(self, copy: int) -> Action:
        if copy not in self._actions:
            values = self.arguments.values(copy)
            for name, slot in self.arguments.arrays().items():
                if slot.first is not None and not slot.consumed:
                    self._constants.inputs[id(values[name])] = values[name], name
            # A function has no set-up of its own, so its later copies can change no setting.
            watched = self.runs_host_code and not (self.returns_outputs and self._actions)
            if watched:
                self._enter()
            self._actions[copy] = self.action(self._scalars | values)
            if watched:
                self._settings = self.device.settings()
        return self._actions[copy]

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

    def _enter(self) -> None:
        hints = any(kernel.keeps_lines for kernel, _ in self.launched.values())
        self.device.enter(self._settings, id(self) if self.runs_host_code or hints else 0)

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

    def restore(self, copies: range) -> None:
        self._enter()
        self.arguments.restore(copies)
        self._constants.restore()

    def set_up(self) -> None:
        """Binds the first copy, on inputs that nothing has touched."""
        self.arguments.reset(0, POISONS[0])
        self.action_on(0)

    def prove(self) -> None:
        """Checks a launch under each poison."""
        poisons = list(POISONS)
        for attempt, poison in enumerate(poisons):
            when = f"at its {_ORDINALS[attempt]} launch" if attempt else ""
            self.verify(self.action_on(0), poison=poison, when=when)
            # Shared memory has no type, and no poison so far is the least of unsigned values.
            kinds = {slot.value(0).dtype.kind for slot in self.arguments.outputs().values()}
            shared = any(k.shared_bytes + how.shared_bytes for k, how in self.launched.values())
            if not attempt and shared and kinds & {"u", "b"}:
                poisons.append(0)

    def give_answer(self) -> None:
        """Makes its own outputs the right answer, where the case has none."""
        self.restore(range(1))
        self.device.perturb(POISONS[0], reverse=False)
        self.action_on(0)()
        self.device.synchronize()
        self.collect(0)
        self.context.data.adopt(self.arguments, self.configuration.variant.name)

    def verify(
        self, run: Action, copies: range = range(1), poison: int = POISONS[0], when: str = ""
    ) -> None:
        """Calls `run`, which launches on these copies, and checks the first and the last."""
        ends, judge = sorted({copies[0], copies[-1]}), self.judge
        self._enter()
        for copy in ends:
            self.arguments.reset(copy, poison)
        self.restore(copies)
        self.device.perturb(poison, reverse=poison == POISONS[1])
        if self.runs_host_code:
            # Another stream need not wait for the poison.
            self.device.synchronize()
        run()
        self.device.synchronize()
        self._enter()
        try:
            for copy in ends:
                self.collect(copy)
                self.arguments.check(copy, poison, judge)
        except Failure as failure:
            if when:
                failure = failure.adding(
                    f"This happened {when}, though its first launch was right: look for state "
                    "kept between launches, a race, or a read of memory that nothing wrote."
                )
            raise self.device.explain(failure) from None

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
        name, arguments = variable.name, self.arguments
        if name in self.configuration.args:
            return True
        if variable.symbol not in dict(kernel.variables):
            return name in arguments.slots or name in self._scalars
        # A `__device__` counter may share its name with a parameter or an output by chance.
        return name in arguments.scalars or name in arguments.slots.keys() - arguments.outputs()

    def _value(self, binder: Binder, parameter: str, kernel: Kernel) -> tuple[str, Any]:
        source = self.configuration.args.get(parameter, parameter)
        if isinstance(source, str):
            return source, binder.lookup(source, f"the kernel {kernel.build.kernel}")
        return parameter, source


def refuse_unknown_names(given: Iterable[str], by: str, kernel: Kernel) -> None:
    for name in given:
        if name not in kernel.bound_names:
            raise Failure(
                Status.INVALID,
                f"{by} sets '{name}', which {kernel.build.kernel} does not take. "
                f"{suggest(name, kernel.bound_names)}",
            )

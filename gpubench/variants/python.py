"""A Python function as the work to time, for `function:` and for `measure`."""

from __future__ import annotations

import builtins
import gc
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import numpy as np

from gpubench.check.dataset import STRIDED
from gpubench.check.guards import POISONS, poison_for, upload
from gpubench.devices import foreign
from gpubench.devices.arrays import Array
from gpubench.devices.foreign import Layout
from gpubench.devices.protocol import Action, Device, Stopwatch
from gpubench.errors import Failure, InputError, suggest
from gpubench.model import CType, ObservedKernel, Status
from gpubench.usercode import parameters_of, taken_by
from gpubench.variants.bound import BindContext, BoundVariant
from gpubench.variants.triton import compiled_during
from gpubench.variants.variant import Variant

_NOTHING = object()
_MOST_HELD = 20_000


class FunctionVariant(Variant):
    runs_on_cpu = False
    own_keys = ("args",)

    def functions(self) -> list[str]:
        return [*super().functions(), self.entry]

    def source_of(self, kernel: str) -> Path:
        return Path("case.py")

    def bound(self, context: BindContext) -> BoundFunction:
        return BoundFunction(context)

    def bind(self, context: BindContext) -> BoundVariant:
        if context.data.untyped:
            # Whatever goes wrong here will do so again, and be reported then.
            with suppress(Exception):
                context = replace(context, data=context.data.typed(self._types(context)))
        return self.bound(context)

    def _types(self, context: BindContext) -> dict[str, CType]:
        """A scalar in `expect` takes the type in which the function returns it."""
        trial = self.bound(context)
        trial.set_up()
        trial.action_on(0)()
        return {
            name: CType("", "pointer", 8, element=CType("", "number", it.itemsize, it.dtype.name))
            for name, it in trial.returned(0).items()
        }


@dataclass(eq=False)
class Invocation:
    """One launch of a function. It keeps what is returned, so that nothing need be copied."""

    function: Callable[[], Any]
    # Their gradients would otherwise add up from launch to launch.
    tensors: Mapping[str, Any]
    watch: Stopwatch | None = None
    # The outcome of its last call outside a graph capture.
    direct: Any = _NOTHING
    # A graph writes the same arrays at each replay.
    captured: Any = _NOTHING

    @classmethod
    def of(
        cls, function: Callable[[], Any], arrays: Mapping[str, Any], watch: Stopwatch | None = None
    ) -> Invocation:
        return cls(function, {n: it for n, it in arrays.items() if hasattr(it, "is_leaf")}, watch)

    def __call__(self) -> None:
        self.direct = _NOTHING
        for tensor in self.tensors.values():
            tensor.grad = None
        outcome = self.function(), {n: it.grad for n, it in self.tensors.items() if it.is_leaf}
        if self.watch and self.watch.capturing:
            self.captured = outcome
        else:
            self.direct = outcome

    @property
    def outcome(self) -> tuple[Any, dict[str, Any]]:
        """What it returned, and its inputs' gradients."""
        return self.captured if self.direct is _NOTHING else self.direct


class BoundFunction(BoundVariant):
    runs_host_code = returns_outputs = True

    def __init__(self, context: BindContext) -> None:
        super().__init__(context)
        self.function = context.functions[self.configuration.variant.entry]
        self.arguments = context.data.laid_out(self.arguments)
        self.buffers = list(self.arguments.slots.values())
        self._asked = parameters_of(self.function)
        # By the arrays' addresses, which many copies share.
        self._calls: dict[tuple[int, ...], tuple[Callable[[], Any], dict[str, Any]]] = {}

    def action(self, values: Mapping[str, Any]) -> Action:
        if not self._actions:
            self.device.share_stream()
        names = self.arguments.arrays()
        if (key := tuple(self.device.address(values[name]) for name in names)) not in self._calls:
            arrays = {name: self._as_made(name, values) for name in names}
            self._calls[key] = self.caller({**values, **arrays}), arrays
        return Invocation.of(*self._calls[key], self.device.stopwatch)

    def caller(self, values: Mapping[str, Any]) -> Callable[[], Any]:
        """The function with all that it is given."""
        offer = {**self.context.data.offer(self.context.knobs), **values}
        for name, source in self.configuration.args.items():
            if name not in self._asked:
                raise InputError(f"args sets '{name}'. {suggest(name, self._asked)}")
            if isinstance(source, str):
                source = self.binder(offer).lookup(source, f"args.{name}")
            offer[name] = source
        return partial(self.function, **taken_by(self.function, offer))

    def _as_made(self, name: str, values: Mapping[str, Any]) -> Any:
        layout = self.arguments.layouts.get(name, Layout())
        if name in self._asked and re.search(r"\bTensor\b", str(self._asked[name].annotation)):
            layout = replace(layout, kind="torch")
        return foreign.as_made(self.device, values.get(name + STRIDED, values[name]), layout)

    def copies_share_no_memory(self) -> bool:
        has_inputs = any(slot.first is not None for slot in self.arguments.arrays().values())
        return has_inputs and not holds_arrays([self.function, self.arguments.scalars])

    def warm_up(self) -> None:
        self.restore(range(1))
        self.action_on(0)()
        # It may have imported PyTorch only now.
        self.device.share_stream()
        self._settings = self.device.settings()
        self.returned_bytes = sum(it.nbytes for it in self.returned(0).values())

    def verify(
        self, run: Action, copies: range = range(1), poison: int = POISONS[0], when: str = ""
    ) -> None:
        calls = [cast(Invocation, self.action_on(copy)) for copy in copies]
        outputs = (slot.value(0) for slot in self.arguments.outputs().values())
        blocks = [(it.nbytes, poison_for(it.dtype, poison)) for it in outputs]

        def drop_results() -> None:
            for call in calls:
                call.direct = _NOTHING

        def run_on_poison() -> None:
            foreign.poison_free_memory(self.device, blocks)
            self.device.synchronize()
            run()

        drop_results()
        try:
            super().verify(run_on_poison, copies, poison, when)
        finally:
            drop_results()

    def collect(self, copy: int) -> None:
        super().collect(copy)
        values = self.arguments.values(copy)
        for name in self.arguments.outputs():
            if name + STRIDED in values:
                layout = self.arguments.layouts[name]
                self.device.write(
                    values[name], foreign.gathered(self.device, values[name + STRIDED], layout)
                )
        for name, result in self.returned(copy).items():
            want = values[name]
            if result.dtype != want.dtype or (result.shape or (1,)) != want.shape:
                raise Failure(
                    Status.WRONG,
                    f"returns {name} as {result.dtype} {result.shape}, "
                    f"expected {want.dtype} {want.shape}",
                )
            self.device.write(want, upload(self.device, result))

    def returned(self, copy: int) -> dict[str, Array]:
        """By name, the outputs that the last launch on that copy returned."""
        named = self.named(*cast(Invocation, self.action_on(copy)).outcome)
        return {name: as_array(self.device, name, value) for name, value in named.items()}

    def named(self, result: Any, gradients: Mapping[str, Any]) -> Mapping[str, Any]:
        outputs = list(self.context.data.case.expect)
        asked = {self.configuration.args.get(name, name) for name in self._asked}
        owed = [name for name in outputs if name not in asked]
        if isinstance(result, Mapping):
            named = dict(result)
            for name in named.keys() - outputs:
                raise InputError(f"it returns '{name}', which is not in expect: {outputs}.")
        else:
            # A Triton launch, for one, returns something that is no output.
            every = result if isinstance(result, tuple | list) else (result,)
            parts = list(filter(is_value, every))
            names = outputs if len(parts) == len(outputs) else owed
            named = dict(zip(names, parts, strict=True)) if len(parts) == len(names) else {}
        if missing := [name for name in owed if name not in named]:
            raise InputError(
                f"it neither returns nor asks for {', '.join(missing)}. Return one array, a tuple "
                f"in the order {', '.join(outputs)}, or a dict."
            )
        written = asked & self.arguments.pure_outputs()
        return {name: it for name, it in named.items() if name not in written}

    def identify(self, seen: Sequence[ObservedKernel]) -> None:
        self.restore(range(1))
        for kernel, launch in compiled_during(self.action_on(0), seen):
            self.launched.setdefault(kernel.build, (kernel, launch))

    def remarks(self, time_us: float, host_us: float) -> list[str]:
        if host_us < 2 * time_us:
            return []
        return [
            "Called from Python, this work mostly waits for the host (host_us), and this time is "
            "the GPU's alone. Capture it in a CUDA graph, or give each call more to do."
        ]


def holds_arrays(holder: object) -> bool:
    """Whether it is seen to reach any, or is too large to search."""
    found, known = [holder], set()
    for each in found:
        is_namespace = isinstance(each, dict) and ("__builtins__" in each or each is vars(builtins))
        if id(each) in known or is_namespace or isinstance(each, ModuleType | type | CodeType):
            continue
        if foreign.kind_of(each) or len(found) > _MOST_HELD:
            return True
        known.add(id(each))
        found += [it for it in gc.get_referents(each) if not isinstance(it, str | Number)]
        if isinstance(each, FunctionType):
            found += [each.__globals__.get(name) for name in each.__code__.co_names]
    return False


def is_value(value: Any) -> bool:
    return isinstance(value, Number | np.generic) or any(
        hasattr(value, mark) for mark in ("__dlpack__", "__cuda_array_interface__")
    )


def as_array(device: Device, name: str, value: Any) -> Array:
    foreign.refuse_unknown(value, name)
    if not is_value(value):
        raise InputError(f"it returns {name} as {type(value).__name__}. Return an array.")
    return foreign.plain(device, value) if foreign.kind_of(value) else np.asarray(value)

"""`call:` is a function in case.py that does its set-up, and returns the work to time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from numbers import Real
from typing import Any

import numpy as np

from gpubench.case import External
from gpubench.check.guards import upload
from gpubench.devices.arrays import Array, is_array
from gpubench.devices.protocol import Action
from gpubench.errors import Failure, InputError
from gpubench.model import CType, Dim3, Kernel, Launch, Status
from gpubench.usercode import call_by_name
from gpubench.variants.bound import BindContext, BoundVariant, refuse_unknown_names
from gpubench.variants.variant import Variant

# In a dry run nothing is launched, so a loop that waits for a kernel's result would never end.
_DRY_LAUNCHES = 256


class CallVariant(Variant):
    own_keys = ("source", "defines", "options", "args")

    def functions(self) -> list[str]:
        return [*super().functions(), self.entry]

    def bind(self, context: BindContext) -> BoundVariant:
        if context.data.untyped:
            types: dict[str, CType] = {}
            # Whatever goes wrong here will do so again, and be reported then.
            with suppress(Exception):
                _DryCall(context, types).run()
            context = replace(context, data=context.data.typed(types))
        return BoundCall(context)


class BoundCall(BoundVariant):
    runs_host_code = True

    def __init__(self, context: BindContext) -> None:
        super().__init__(context)
        # One for each copy of the data, if the work runs through another API.
        self._externals: list[External] = []
        # For each of the first two copies, the addresses that its `kernels` have been given.
        self._addresses: list[set[int]] = []

    def copies_share_no_memory(self) -> bool:
        first, second = self._addresses
        return bool(first) and first.isdisjoint(second) and not self.has_variables

    def action(self, values: Mapping[str, Any]) -> Action:
        call = self.context.functions[self.configuration.variant.entry]
        seen: set[int] | None = None
        if len(self._addresses) < 2:
            self._addresses.append(seen := set())
        kernels = _Kernels(partial(self._launch, values, seen))
        offer = {**self.context.data.offer(self.context.knobs), **values, "kernels": kernels}
        result = call_by_name(call, offer)
        if isinstance(result, External):
            if any(slot.consumed for slot in self.buffers):
                raise InputError("External work cannot use in-place arrays or Scratch.")
            self._externals.append(result)
            self.own_clock = self._externals[0]
            return result.launch
        if not callable(result):
            raise InputError(f"{call.__name__}() must return the function to time.")
        return result

    def prove(self, patience_s: float = inf) -> None:
        try:
            super().prove(patience_s)
        except Failure as failure:
            if failure.status is Status.COMPILED:
                self._bind_the_rest()
            raise

    def _bind_the_rest(self) -> None:
        """The CPU has stopped at one kernel. A mistake in a later launch matters more."""
        try:
            _DryCall(self.context).run()
        except (Failure, InputError):
            raise
        except Exception:
            # The function may have tripped over a result that no kernel wrote.
            return

    def peak_bytes(self) -> int | None:
        return None if self._externals else super().peak_bytes()

    def collect(self, copy: int) -> None:
        super().collect(copy)
        if not self._externals:
            return
        results = self._externals[copy].read()
        for name, slot in self.arguments.outputs().items():
            target, result = slot.value(copy), np.asarray(results.get(name))
            if (result.dtype, result.size) != (target.dtype, target.size):
                raise InputError(f"read() must return {name} as {target.dtype} {target.shape}.")
            self.device.write(target, upload(self.device, result))

    def _launch(
        self,
        defaults: Mapping[str, Any],
        seen: set[int] | None,
        name: str,
        /,
        *unnamed: Any,
        grid: Any = None,
        block: Any = None,
        shared: int = 0,
        **values: Any,
    ) -> None:
        if unnamed:
            raise InputError(f"kernels['{name}']() takes grid=, block= and each value by name.")
        source = self.configuration.variant.source_of(name)
        build = replace(self.configuration.build, source=source, kernel=name)
        known = self.launched.get(build)
        kernel = known[0] if known else self.context.compile(build)
        # A kernel may have a parameter of that name.
        is_shape = "cluster" in values and "cluster" not in kernel.bound_names
        cluster = _dim3("cluster", values.pop("cluster")) if is_shape else None
        refuse_unknown_names(values, f"kernels['{name}']()", kernel)
        launch = Launch(_dim3("grid", grid), _dim3("block", block), int(shared), cluster)
        arrays = self._run(kernel, launch, defaults, values)
        if seen is not None:
            seen.update(map(self.device.address, arrays))

    def _run(
        self, kernel: Kernel, launch: Launch, values: Mapping[str, Any], given: Mapping[str, Any]
    ) -> Iterable[Array]:
        action, arrays = self.kernel_action(kernel, launch, values, given)
        action()
        return arrays.values()


class _DryCall(BoundCall):
    """Goes through the function and launches no kernel.

    It binds each one, or else notes in `types` the pointers that untyped outputs are given to.
    """

    def __init__(self, context: BindContext, types: dict[str, CType] | None = None) -> None:
        super().__init__(context)
        self._types, self._launches = types, 0

    def run(self) -> None:
        self.set_up()
        self.action_on(0)()

    def _run(
        self, kernel: Kernel, launch: Launch, values: Mapping[str, Any], given: Mapping[str, Any]
    ) -> Iterable[Array]:
        self._launches += 1
        if self._launches > _DRY_LAUNCHES:
            raise RuntimeError("Enough launches have been seen.")
        self.launched.setdefault(kernel.build, (kernel, launch))
        if self._types is None:
            self.kernel_action(kernel, launch, values, given)
            return ()
        address, arrays = self.device.address, self.arguments.values(0)
        names = {address(arrays[name]): name for name in self.context.data.untyped}
        for each in kernel.parameters:
            value = {**values, **given}.get(str(self.configuration.args.get(each.name, each.name)))
            if is_array(value) and address(value) in names:
                self._types.setdefault(names[address(value)], each.type)
        return ()


@dataclass(frozen=True)
class _Kernels:
    """The `kernels` that `call` is given."""

    launch: Callable[..., None]

    def __getitem__(self, name: str) -> Callable[..., None]:
        return partial(self.launch, name)


def _dim3(what: str, value: Any) -> Dim3:
    sizes = list(value) if isinstance(value, tuple | list) else [value]
    if not 1 <= len(sizes) <= 3 or not all(
        isinstance(n, Real) and n == int(float(n)) > 0 for n in sizes
    ):
        raise InputError(f"{what}={value!r}: give one to three whole numbers, each 1 or more.")
    x, y, z = (*map(int, sizes), 1, 1)[:3]
    return x, y, z


VARIANT = CallVariant

"""A function that is called as `measure`'s user would call it, and matched with the baseline."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from gpubench.devices import foreign
from gpubench.devices.arrays import Array
from gpubench.errors import Failure, InputError
from gpubench.inline.inputs import PASSED, leaves, outputs_of
from gpubench.model import Point, Status
from gpubench.variants.bound import BindContext
from gpubench.variants.python import BoundFunction, FunctionVariant, Invocation

_UNREPEATABLE = (
    "it does not repeat its own result. If it changes data that it holds, pass that in inputs. "
    "If it draws random numbers, set check=False. If its sums vary in order, raise rtol."
)
_REMEDIES = {
    "(if that is meant, name it in expect too)": (
        "(the baseline leaves it alone. If that is meant, set check=False)"
    ),
    "in Case() or on this variant": "given to measure()",
}


@dataclass(frozen=True)
class InlineVariant(FunctionVariant):
    # By parameter, each value by its label.
    values: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)
    is_baseline: bool = False
    # Shared by all variants: the points at which the baseline did not give its own answer.
    disputed: list[Point] = field(default_factory=list)

    def bound(self, context: BindContext) -> BoundFunction:
        knobs = {name: self.values[name][label] for name, label in context.knobs.items()}
        if PASSED in context.data.case.inputs:
            return _Bound(replace(context, knobs=knobs), self)
        params = {name: self.values[name][it] for name, it in context.data.params.items()}
        return BoundFunction(replace(context, knobs=params | knobs))


class _Bound(BoundFunction):
    def __init__(self, context: BindContext, variant: InlineVariant) -> None:
        super().__init__(context)
        self._case, self._variant = context.data.case, variant
        self._call_on = self._case.inputs[PASSED].to(self.function, context.knobs)
        # For each call, what its arguments were before it first ran.
        self._given: dict[object, dict[str, object]] = {}

    def caller(self, values: Mapping[str, Any]) -> Callable[[], Any]:
        call = self._call_on(values)
        self._given[call] = _identities(call)
        return call

    def warm_up(self) -> None:
        super().warm_up()
        # What is not checked takes room too.
        named, _ = outputs_of(*cast(Invocation, self.action_on(0)).outcome)
        self.returned_bytes = sum(getattr(it, "nbytes", 0) for it in named.values())

    def returned(self, copy: int) -> dict[str, Array]:
        call = cast(Invocation, self.action_on(copy)).function
        before, now = self._given[call], _identities(call)
        if changed := [name for name in before | now if before.get(name) != now.get(name)]:
            raise InputError(
                f"it replaces, reshapes or adds {changed[0]}, which cannot be undone between "
                "calls. Write into the array, as copy_() does, or return the new one."
            )
        return super().returned(copy)

    def named(self, result: Any, gradients: Mapping[str, Any]) -> Mapping[str, Any]:
        named, _ = outputs_of(result, gradients)
        for name, value in named.items():
            foreign.refuse_unknown(value, name)
        owed = [name for name in self._case.expect if name not in self._case.inputs]
        if owed and named.keys() != set(owed):
            raise Failure(
                Status.WRONG,
                f"gives {', '.join(named) or 'no array'}, and the baseline {', '.join(owed)}",
            )
        return named if owed else {}

    def prove(self) -> None:
        variant, knobs = self._variant, self.configuration.knobs
        point = {**self.context.data.params, **knobs}
        for disputed in () if variant.is_baseline else variant.disputed:
            shared = disputed.keys() & knobs.keys()
            if shared and all(point.get(name, it) == it for name, it in disputed.items()):
                raise InputError(f"its right answer is unknown: {_disagreement(shared)}")
        try:
            super().prove()
        except Failure as failure:
            message = failure.message
            for ours, theirs in _REMEDIES.items():
                message = message.replace(ours, theirs)
            if variant.is_baseline and failure.status is Status.WRONG:
                variant.disputed.append(point)
                cause = _disagreement(knobs) if knobs else _UNREPEATABLE
                message = f"{message.partition('. ')[0]}: {cause}"
            raise Failure(failure.status, message) from None
        if not self._case.expect and not self.device.stopwatch:
            raise Failure(Status.SKIPPED, "it runs, but there is no check and no GPU to time it.")


def _disagreement(knobs: Collection[str]) -> str:
    return (
        "the baseline gives another answer here than at its first knob values. If that is meant, "
        f"make each a problem of its own: inputs=lambda {', '.join(sorted(knobs))}: ..."
    )


def _identities(call: Any) -> dict[str, object]:
    every = [*leaves(call.args, "inputs"), *leaves(call.keywords, "inputs")]
    return {
        name: (id(it), tuple(it.shape), hasattr(it, "stride") and (it.stride(), it.data_ptr()))
        for name, it in every
        if foreign.kind_of(it)
    }

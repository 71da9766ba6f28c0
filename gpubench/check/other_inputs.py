"""Tries variants on made-up inputs, to tell those that are right from the narrow and the wrong.

Such inputs can be badly conditioned, so only errors that rounding cannot explain count.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gpubench.check import floats
from gpubench.check.dataset import Dataset
from gpubench.check.guards import upload
from gpubench.check.judge import Judge
from gpubench.check.made_up import Change, Original, Recipe, nudged
from gpubench.check.reference import Part, Reference
from gpubench.check.runner import Effects, Runner, Usage, first_values_of
from gpubench.check.tolerance import DEFAULT_RTOL
from gpubench.devices.arrays import Array, is_float
from gpubench.devices.pytorch.memory import ran_out
from gpubench.errors import Failure
from gpubench.findings.wrong import IgnoresInputs, Narrow, OmitsWrite, StoredAnswer
from gpubench.model import Status

# An error is gross at so many times the tolerance, the error on the given inputs, or the effect
# of rounding the inputs.
_GROSS = 4
_NUDGES = 2


def arrays_to_vary(oracle: Usage, rival: Usage, data: Dataset) -> frozenset[str]:
    """The inputs and held arrays that both can be given new values for."""
    # An input that only the rival takes may be a repacked copy of one that only the oracle has.
    others = rival.inputs - oracle.inputs
    may_have_copies = any(is_float(data.first_values[name].dtype) for name in others)
    inputs = oracle.inputs & rival.inputs if may_have_copies else oracle.inputs
    lacks_weights = not may_have_copies and not rival.has_unmatched_floats
    held = {
        name
        for name, holding in oracle.held.items()
        if holding.held.can_be_varied
        and (
            rival.held[name].held.can_be_varied
            if name in rival.held
            else holding.is_parameter and lacks_weights
        )
    }
    return inputs | held


class MadeUpInputs:
    """Makes trials from one draw of the data. `oracle`, which is bound to it, gives the answers."""

    def __init__(self, oracle: Runner) -> None:
        self.oracle, self.data = oracle, oracle.data
        self._originals: dict[str, Original] = {}
        # For each trial so far, whether the oracle's answer changed.
        self._followed: list[bool] = []

    def inputs(self, change: Change, names: frozenset[str], seed: int) -> Dataset | None:
        """The data with these arrays changed. None if the change applies to none of them."""
        new = {name: change(self._original(name), seed) for name in sorted(names)}
        first_values = {name: values for name, values in new.items() if values is not None}
        return self.data.with_first_values(first_values) if first_values else None

    def trial(self, recipe: Recipe, names: frozenset[str]) -> "Trial | None":
        """None if the oracle cannot work on such inputs, or its answer does not depend on them."""
        for change in recipe.changes:
            if not (data := self.inputs(change, names, self.data.seed[0])):
                return None
            if observed := observed_on(self.oracle, data):
                trial = Trial(recipe, *observed, names)
                if self._stays_finite(trial):
                    self._followed.append(self._follows_inputs(trial))
                    return trial if self._followed[-1] else None
        return None

    def refuse_stored_answer(self, row: Runner) -> None:
        """Raises `Failure` if the row copies its answer from an array that it holds.

        No made-up input shows that if the inputs are integers, or if it holds none of them.
        """
        usage, digest = self.oracle.usage, self.data.device.digest
        is_constant = bool(self._followed) and not any(self._followed)
        if is_constant or not (usage.inputs or usage.held) or not (stored := row.stored_answer()):
            return
        arrays = (self._original(name).values for name in (*usage.inputs, *usage.held))
        # To copy an input is fair work.
        if digest(self.data.references[stored[0]].values) not in map(digest, arrays):
            raise Failure(Status.WRONG, StoredAnswer(*stored))

    def _original(self, name: str) -> Original:
        if name not in self._originals:
            device, holding = self.data.device, self.oracle.usage.held.get(name)
            values = first_values_of(self.oracle, name)
            if not isinstance(values, device.xp.ndarray):
                values = upload(device, values)
            sizes = [reference.values.size for reference in self.data.references.values()]
            is_weight = holding is not None and holding.is_weight
            self._originals[name] = Original(device, values, is_weight, max(sizes, default=1))
        return self._originals[name]

    def _stays_finite(self, trial: "Trial") -> bool:
        given = {
            part.name: part.not_finite_count
            for reference in self.data.references.values()
            for part in reference.parts
        }
        parts = (
            part
            for name, reference in trial.answers.items()
            if name in self.data.references
            for part in reference.parts
        )
        return all(part.not_finite_count <= given.get(part.name, 0) for part in parts)

    def _follows_inputs(self, trial: "Trial") -> bool:
        digest, given = self.data.device.digest, self.data.references
        return any(
            name not in given or digest(answer.values) != digest(given[name].values)
            for name, answer in trial.answers.items()
        )


def observed_on(oracle: Runner, data: Dataset) -> tuple[Runner, Effects] | None:
    """The oracle on that data, and what a launch does. None if it fails there."""
    try:
        with np.errstate(all="ignore"):
            runner = oracle.on(data)
            return runner, runner.observe()
    except Exception as error:
        if ran_out(error) or (isinstance(error, Failure) and error.status is Status.CRASHED):
            raise
        # This raises if the device has failed.
        data.device.synchronize()
        return None


class Trial:
    """Made-up inputs, and the oracle's answer for them."""

    def __init__(
        self, recipe: Recipe, oracle: Runner, effects: Effects, varied: frozenset[str]
    ) -> None:
        self.recipe, self.oracle, self.effects, self._varied = recipe, oracle, effects, varied
        self.data = oracle.data
        self.answers = {
            name: Reference(self.data.device, name, values)
            for name, values in effects.outputs.items()
            if name not in self.data.may_change
        }

    def explained_distance(self, name: str, part: Part) -> float:
        """How far a result may lie from this answer for no better reason than rounding."""
        others = [outputs[name] for outputs in self._nearby_answers if name in outputs]
        reference = self.answers[name]
        distances = [
            part.distance(reference.split(other)[part.name])
            for other in others
            if other.shape == reference.values.shape
        ]
        return max(distances, default=0)

    @cached_property
    def _nearby_answers(self) -> list[Mapping[str, Array]]:
        """The oracle's, for inputs that are rounded otherwise, and in float64."""
        coarsest = floats.coarsest(first.dtype for first in self.data.first_values.values())
        answers = []
        with suppress(MemoryError):
            answers.append(self.oracle.observe_in_float64(coarsest))
        nearby = MadeUpInputs(self.oracle)
        for seed in range(_NUDGES):
            data = nearby.inputs(nudged(DEFAULT_RTOL[coarsest]), self._varied, seed)
            if data and (observed := observed_on(self.oracle, data)):
                answers.append(observed[1].outputs)
        return answers


@dataclass
class Record:
    """How one row has done in the trials so far."""

    # The row on the given data, and its judge and relative errors there.
    runner: Runner
    judge: Judge
    errors: Mapping[str, float]
    # The first made-up inputs on which it failed.
    narrow: Narrow | None = None
    # The outputs that have kept their given values where they should not, and those that moved.
    _kept: set[str] = field(default_factory=set)
    _moved: set[str] = field(default_factory=set)

    @property
    def is_settled(self) -> bool:
        """Whether no further trial can change the verdict."""
        return self.narrow is not None and not self._kept - self._moved

    def fail(self, recipe: Recipe, symptom: str) -> None:
        self.narrow = self.narrow or Narrow(recipe.inputs, symptom)

    def add(self, trial: Trial) -> None:
        """Launches the row on the trial's inputs. Raises `Failure` if it omits a write."""
        with np.errstate(all="ignore"):
            runner = self.runner.on(trial.data)
            effects = runner.observe()
        for name in sorted(effects.changed - trial.effects.changed - trial.data.may_change):
            self.fail(trial.recipe, f"it changes {name}")
        for name in trial.answers:
            if (result := self._result(name, runner, effects, trial)) is None:
                continue
            symptom = next(self._symptoms(name, result, trial), None)
            if symptom and name in trial.effects.changed - effects.changed:
                raise Failure(Status.WRONG, OmitsWrite(name))
            if symptom:
                self.fail(trial.recipe, symptom)
            if trial.recipe.changes_data:
                self._note_whether_it_moved(name, result, is_wrong=bool(symptom))

    def conclude(self) -> None:
        """Raises `Failure` if an output never followed the inputs, where the oracle's did."""
        if ignoring := sorted(self._kept - self._moved):
            raise Failure(Status.WRONG, IgnoresInputs(ignoring[0]))

    def _result(self, name: str, runner: Runner, effects: Effects, trial: Trial) -> Array | None:
        """None for what the row has no counterpart of, such as another function's workspace."""
        if name in effects.outputs:
            return effects.outputs[name]
        has_array = name in trial.data.first_values or name in runner.usage.held
        if name in trial.effects.changed and has_array:
            return upload(trial.data.device, first_values_of(runner, name))
        return None

    def _symptoms(self, name: str, result: Array, trial: Trial) -> Iterator[str]:
        answer = trial.answers[name]
        if result.size != answer.values.size:
            yield f"{name} has another shape"
            return
        dtypes = result.dtype, answer.values.dtype
        if dtypes[0] != dtypes[1] and not all(map(is_float, dtypes)):
            # Each variant may give a scalar its own type.
            return
        results = answer.split(result)
        for part in answer.parts:
            got = results[part.name]
            limit = part.limit(*self.judge.given.get(part.name, (None, None)))
            if part.passes(got, limit):
                continue
            distance, usual = part.distance(got), 0.0
            if is_float(part.dtype):
                rtol = max(limit.rtol, part.limit().rtol)
                usual = max(rtol, 2 * self.errors.get(part.name, 0))
            if distance <= _GROSS * usual:
                continue
            explained = trial.explained_distance(name, part)
            is_extreme = trial.recipe.may_be_extreme and explained > _GROSS * usual > 0
            if distance <= _GROSS * explained or (is_extreme and np.isfinite(distance)):
                continue
            if not is_float(part.dtype):
                yield f"{distance:.2%} of {part.name} differs"
            elif np.isfinite(distance):
                yield f"{part.name} is off by {distance:.2g} of its size"
            else:
                yield f"{part.name} has NaN, infinities, or values where there should be zeros"

    def _note_whether_it_moved(self, name: str, result: Array, is_wrong: bool) -> None:
        given = self.runner.data.references.get(name)
        if name in self._moved or given is None or name in self.runner.data.first_values:
            return
        is_alike = (result.dtype, result.shape) == (given.values.dtype, given.values.shape)
        if not (is_alike and self.judge.passes(name, result)):
            self._moved.add(name)
        elif is_wrong:
            self._kept.add(name)

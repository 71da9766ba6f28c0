"""One problem in the worker: its data, the oracle that gives its answers, and fresh draws."""

import zlib

from gpubench.check import answers, strength
from gpubench.check.context import DataContext
from gpubench.check.dataset import Dataset
from gpubench.check.guards import MemoryPool
from gpubench.check.held import HeldArrays
from gpubench.check.seeds import GlobalGenerators
from gpubench.errors import InputError, suggest
from gpubench.findings.answers import ConstantAnswer
from gpubench.model import Point, label
from gpubench.usercode import call_by_name
from gpubench.variants.bound import BoundVariant
from gpubench.worker.oracle import answered
from gpubench.worker.steps import Steps


class ProblemData:
    """It lasts from batch to batch. `make` must be called before it is used."""

    def __init__(self, steps: Steps, generators: GlobalGenerators) -> None:
        batch, device = steps.batch, steps.device
        self._steps, self.key = steps, batch.problem
        self.seed = (batch.settings.seed, zlib.crc32(label(batch.params).encode()))
        self.context = DataContext(
            device,
            steps.values_of(batch.params),
            batch.mode,
            batch.experiment.variants[0].positional_names(steps.functions),
            generators,
            MemoryPool(device, batch.guard_bytes),
            HeldArrays(device),
        )
        # `oracle.Answered` says what these two are.
        self.oracle: BoundVariant | None = None
        self.first_variant: BoundVariant | None = None
        # `Checking` adds the knob values at which the first variant gave another answer.
        self.disputed: list[Point] = []
        # Whether `case()` may give other inputs when it is called again.
        self.may_draw = True
        self._draws = 0

    def make(self) -> None:
        """Calls `case()`, and completes its answers. Raises if either fails."""
        drawn = self._dataset(self.seed)
        self._inputs_hash = drawn.inputs_hash()
        found = answered(self._steps, drawn)
        self.data, self.oracle, self.first_variant = found.data, found.oracle, found.first_variant
        self._validate_may_change()
        if self.data.references:
            self.data.warnings += strength.weaknesses(self.data)
        self.fingerprint = self.data.fingerprint()

    def _dataset(self, seed: tuple[int, ...]) -> Dataset:
        steps = self._steps
        steps.device.enter(None)
        case = call_by_name(steps.functions["case"], self.context.offer(seed))
        kernels = [each for _, compiled in steps.batch.rows.values() for each in compiled.kernels]
        return Dataset(self.context, case, seed, kernels)

    def _validate_may_change(self) -> None:
        held = self.first_variant.usage.held if self.first_variant else {}
        known = {*self.data.inputs.names, *self.data.first_values, *held}
        for name in self.data.case.may_change:
            if name in self.data.declared:
                raise InputError(f"may_change names '{name}', which expect has too. Drop one.")
            if name not in known:
                raise InputError(
                    f"may_change names '{name}', which is no input. {suggest(name, known)}"
                )

    def fresh_draw(self) -> Dataset | None:
        """Another draw of the case, with its answers. None if the case draws nothing."""
        if not self.may_draw:
            return None
        self._draws += 1
        self.data.make_room()
        data = self._dataset((*self.seed, self._draws))
        if data.inputs_hash() == self._inputs_hash:
            self.may_draw = False
            return None
        if not self.oracle:
            return data
        first_variant = None
        if self.first_variant and self.first_variant is not self.oracle:
            first_variant = self.first_variant.on(data)
        name = self.oracle.configuration.variant.name
        data = answers.with_answers_from(self.oracle.on(data), name, first_variant)
        data.make_room()
        # An oracle that replays its first answer must not make the others wrong.
        if not data.declared and data.answer_digests() == self.data.answer_digests():
            self.data.warnings.append(ConstantAnswer(name))
            return None
        return data

    def restore_held_arrays(self) -> None:
        """Leaves the arrays that functions hold as they were, and forgets those of the rivals."""
        self.context.held.give_back()
        kept = (each for each in (self.oracle, self.first_variant) if each)
        self.context.held.keep_only(array for each in kept for array in each.held_arrays)

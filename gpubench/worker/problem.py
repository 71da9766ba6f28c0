"""One problem in the worker: its data, the variant that gives its answers, and fresh draws."""

import zlib
from collections.abc import Iterator
from pathlib import Path

from gpubench.check import answers, strength
from gpubench.check.context import DataContext
from gpubench.check.dataset import Dataset
from gpubench.check.guards import MemoryPool
from gpubench.check.held import HeldArrays
from gpubench.check.seeds import GlobalGenerators
from gpubench.errors import Failure, InputError, suggest
from gpubench.findings.answers import (
    AnswerFromRival,
    NotChecked,
    OnlyKnobsCompared,
    ReferenceFailed,
)
from gpubench.findings.finding import Finding
from gpubench.findings.functions import NothingToDifferentiate
from gpubench.model import Activity, Build, Point, Status, label
from gpubench.usercode import call_by_name
from gpubench.variants.bound import BoundVariant
from gpubench.variants.functions.variant import FunctionVariant
from gpubench.variants.variant import Compiled, Configuration
from gpubench.worker.steps import Steps

# No function of the user's can have this name.
_REFERENCE = "the reference"


class FirstVariantFailed(Exception):
    """The case leaves its answer to the first variant, which gave none."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure


class ProblemData:
    """It lasts from batch to batch. Making it raises if the case, or its answer, cannot be had."""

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
        # What gives the answers for any inputs, if anything can: a reference, or a variant.
        self.source: BoundVariant | None = None
        # The first variant that runs. Without a reference it is the source.
        self.first: BoundVariant | None = None
        # The first variant's knob values at which it did not give its own answer.
        self.disputed: list[Point] = []
        # Whether `case()` may give other inputs when it is called again.
        self.may_draw = True
        self._draws = 0

    def make(self) -> None:
        drawn = self._dataset(self.seed)
        self._inputs_hash = drawn.inputs_hash()
        self.data = (
            self._with_declared_answers(drawn) if drawn.declared else self._with_answers(drawn)
        )
        self._refuse_unknown_scratch()
        if self.data.references:
            self.data.warnings += strength.weaknesses(self.data)
        self.fingerprint = self.data.fingerprint()

    @property
    def has_reference(self) -> bool:
        return self.source is not self.first and self.source is not None

    def _dataset(self, seed: tuple[int, ...]) -> Dataset:
        steps = self._steps
        steps.device.enter(None)
        case = call_by_name(steps.functions["case"], self.context.offer(seed))
        kernels = [each for _, compiled in steps.batch.rows.values() for each in compiled.kernels]
        return Dataset(self.context, case, seed, kernels)

    def _running(
        self, row: int | None, configuration: Configuration, compiled: Compiled, data: Dataset
    ) -> BoundVariant:
        """The variant, set up and warm. `row` is its own, if it is in the batch."""
        self._steps.announce(Activity("setting up", row, allowance_s=None))
        bound = self._steps.bind(configuration, compiled, data)
        bound.set_up()
        bound.warm_up()
        self._steps.announce(Activity("running the first variant", row))
        return bound

    def _candidates(
        self, with_rivals: bool
    ) -> Iterator[tuple[int | None, Configuration, Compiled]]:
        """The first variant's rows, and then the batch's others."""
        batch = self._steps.batch
        rest = dict(batch.rows)
        for configuration, compiled in batch.baselines:
            row = next((row for row, (each, _) in rest.items() if each == configuration), None)
            if row is not None:
                del rest[row]
            yield row, configuration, compiled
        if with_rivals:
            yield from ((row, *pair) for row, pair in rest.items())

    def _with_declared_answers(self, data: Dataset) -> Dataset:
        """The first variant adds any `Baseline`, and a function what it does to its own tensors."""
        steps = self._steps
        has_backward = steps.batch.mode != "forward"
        failure = None
        for row, configuration, compiled in self._candidates(with_rivals=has_backward):
            is_function = configuration.variant.is_function
            if has_backward and not is_function:
                continue
            if not (data.unknown or has_backward or (is_function and row is not None)):
                break
            try:
                bound = self._running(row, configuration, compiled, data)
                full = answers.with_answers_from(bound, configuration.variant.name)
                bound.on(full).prove()
            except (Exception, SystemExit) as error:
                failure = _unless_the_cases_fault(steps.unless_crashed(error))
                if failure.status is Status.SKIPPED:
                    continue
                break
            self.source = self.first = bound
            return full
        if data.unknown or (has_backward and failure):
            raise FirstVariantFailed(failure or Failure(Status.SKIPPED))
        return data

    def _with_answers(self, data: Dataset) -> Dataset:
        """For a case that names no outputs: all that the reference or the first variant does."""
        batch = self._steps.batch
        baseline = batch.experiment.variants[0].name
        has_reference = callable(data.case.expect) and batch.settings.check is not False
        if has_reference:
            self.source = self._reference(data)
        has_rivals = len(batch.experiment.variants) > 1
        why_not = "check=False" if batch.settings.check is False else ""
        if not (why_not or has_reference or has_rivals or len(batch.baselines) > 1):
            why_not = "there is nothing to compare it with"
        failure = None
        is_strict = batch.settings.check == "strict" and not has_reference
        for row, configuration, compiled in self._candidates(with_rivals=not is_strict):
            name = configuration.variant.name
            try:
                first = self._running(row, configuration, compiled, data)
                answers.refuse_lost_history(first)
                full = data if why_not else self._answers_from(first, name)
            except answers.LostHistory:
                raise
            except (Exception, SystemExit) as error:
                own_failure = self._steps.unless_crashed(error)
                failure = failure or _unless_the_cases_fault(own_failure)
                continue
            self.first = first
            if not full.references:
                why_not = (
                    why_not or f"{name} changes no input, and returns no array that can be read"
                )
                self.source = None
                return full.with_answers({}, [NotChecked(why_not)])
            self.source = self.source or first
            warnings: list[Finding] = []
            if not has_reference and name != baseline:
                warnings.append(AnswerFromRival(baseline, name))
            if not has_reference and not has_rivals:
                warnings.append(OnlyKnobsCompared())
            return full.with_answers({}, warnings)
        if self.source:
            return answers.with_answers_from(self.source, _REFERENCE)
        if is_strict:
            raise FirstVariantFailed(failure or Failure(Status.SKIPPED))
        return data.with_answers({}, [NotChecked(why_not or "no variant gave an answer")])

    def _answers_from(self, first: BoundVariant, name: str) -> Dataset:
        if self.source:
            return answers.with_answers_from(self.source, _REFERENCE, first)
        return answers.with_answers_from(first, name)

    def _reference(self, data: Dataset) -> BoundVariant:
        steps, function = self._steps, data.case.expect
        assert callable(function)
        variant = FunctionVariant(_REFERENCE, _REFERENCE)
        configuration = Configuration(variant, {}, Build(Path("case.py"), _REFERENCE), {})
        try:
            bound = steps.bind(configuration, Compiled(), data, {_REFERENCE: function})
            bound.set_up()
            bound.warm_up()
        except Exception as error:
            failure = steps.as_failure(error)
            raise Failure(failure.status, ReferenceFailed(), *failure.causes) from None
        return bound

    def _refuse_unknown_scratch(self) -> None:
        held = self.first.usage.held if self.first else {}
        known = {*self.data.inputs.names, *self.data.firsts, *held}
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
        if not self.source:
            return data
        first = self.first.on(data) if self.first and self.has_reference else None
        data = answers.with_answers_from(self.source.on(data), "", first)
        data.make_room()
        # A first variant that replays its answer must not make the others wrong.
        is_replayed = data.fingerprint()[1:] == self.fingerprint[1:] and not data.declared
        return None if is_replayed else data

    def give_back(self) -> None:
        """Leaves the arrays that functions hold as they were, and forgets those of the rivals."""
        self.context.held.give_back()
        kept = (each for each in (self.source, self.first) if each)
        self.context.held.keep_only(array for each in kept for array in each.held_arrays)


def _unless_the_cases_fault(failure: Failure) -> Failure:
    if failure.has(NothingToDifferentiate):
        raise failure
    return failure

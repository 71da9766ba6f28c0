"""Chooses a problem's oracle: the code that is run to get the answers which the case leaves open.

That is the user's reference function if there is one, and otherwise the first variant.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpubench.check import answers
from gpubench.check.dataset import Dataset
from gpubench.errors import Failure
from gpubench.findings.answers import (
    AnswerFromRival,
    NotChecked,
    OnlyKnobsCompared,
    ReferenceFailed,
)
from gpubench.findings.finding import Finding
from gpubench.findings.functions import NothingToDifferentiate
from gpubench.model import Activity, Build, Status
from gpubench.variants.bound import BoundVariant
from gpubench.variants.functions.variant import FunctionVariant
from gpubench.variants.variant import Compiled, Configuration
from gpubench.worker.steps import Steps

# No function of the user's can have this name.
REFERENCE = "the reference"


class FirstVariantFailed(Exception):
    """The case leaves its answer to the first variant, which gave none."""

    def __init__(self, failure: Failure | None) -> None:
        super().__init__(failure)
        # With no causes if the first variant was skipped or did not compile.
        self.failure = failure or Failure(Status.SKIPPED)


@dataclass(frozen=True)
class Answered:
    # The data, with all its right answers.
    data: Dataset
    # None if nothing can be run to get the answers for other inputs.
    oracle: BoundVariant | None = None
    # The first variant that ran, if one was run. Without a reference function it is the oracle.
    first_variant: BoundVariant | None = None


@dataclass(frozen=True)
class _PossibleOracle:
    # None if it is not among this batch's rows.
    row: int | None
    configuration: Configuration
    compiled: Compiled


def answered(steps: Steps, data: Dataset) -> Answered:
    """Completes the data's answers. Raises `FirstVariantFailed`, or the case's own fault."""
    return _complete_expect(steps, data) if data.declared else _learn_all_outputs(steps, data)


def _complete_expect(steps: Steps, data: Dataset) -> Answered:
    """For a case whose `expect` names its outputs.

    The first variant must supply each `Baseline` in it, and the gradients of a backward pass. If
    that variant is a function, what it does to the arrays that it holds becomes an answer too.
    """
    has_backward = steps.batch.mode != "forward"
    is_needed = bool(data.unknown) or has_backward
    failure = None
    for candidate in _candidates(steps, with_rivals=has_backward):
        variant = candidate.configuration.variant
        if has_backward and not variant.is_function:
            continue
        # A function whose row has left the batch may have crashed, and would do so again.
        is_useful = variant.is_function and candidate.row is not None
        if not (is_needed or is_useful):
            break
        try:
            bound = _started(steps, candidate, data)
            complete = answers.with_answers_from(bound, variant.name)
            # An oracle must be right itself, and must repeat its own answers.
            bound.on(complete).prove()
        except (Exception, SystemExit) as error:
            failure = _failure_of_oracle(steps, error)
            if failure.status is Status.SKIPPED:
                continue
            break
        return Answered(complete, oracle=bound, first_variant=bound)
    if data.unknown or (has_backward and failure):
        raise FirstVariantFailed(failure)
    return Answered(data)


def _learn_all_outputs(steps: Steps, data: Dataset) -> Answered:
    """For a case that names no outputs: they are all that the oracle returns and changes."""
    unchecked = _why_unchecked(steps, data)
    reference = _reference(steps, data) if callable(data.case.expect) and not unchecked else None
    needs_baseline = steps.batch.settings.check == "strict" and not reference
    failures: list[Failure] = []
    for candidate in _candidates(steps, with_rivals=not needs_baseline):
        try:
            first = _started(steps, candidate, data)
            answers.refuse_lost_history(first)
            if unchecked:
                return Answered(data.with_answers({}, [unchecked]), first_variant=first)
            return _answered_by(steps, first, reference)
        except answers.LostHistory:
            raise
        except (Exception, SystemExit) as error:
            if failures:
                failures.append(steps.unless_crashed(error))
            else:
                failures.append(_failure_of_oracle(steps, error))
    if reference:
        return Answered(answers.with_answers_from(reference, REFERENCE), reference)
    if needs_baseline:
        raise FirstVariantFailed(failures[0] if failures else None)
    # Each row will now fail by itself, with its own cause.
    return Answered(data.with_answers({}, [unchecked or NotChecked("no variant gave an answer")]))


def _why_unchecked(steps: Steps, data: Dataset) -> NotChecked | None:
    batch = steps.batch
    if batch.settings.check is False:
        return NotChecked("check=False")
    has_one_row = len(batch.experiment.variants) == 1 and len(batch.baselines) <= 1
    if has_one_row and not callable(data.case.expect):
        return NotChecked("there is nothing to compare it with")
    return None


def _answered_by(steps: Steps, first: BoundVariant, reference: BoundVariant | None) -> Answered:
    variants, name = steps.batch.experiment.variants, first.configuration.variant.name
    warnings: list[Finding] = []
    if reference:
        name, data = REFERENCE, answers.with_answers_from(reference, REFERENCE, first)
    else:
        data = answers.with_answers_from(first, name)
        if name != variants[0].name:
            warnings.append(AnswerFromRival(variants[0].name, name))
        if len(variants) == 1:
            warnings.append(OnlyKnobsCompared())
    if not data.references:
        unchecked = NotChecked(f"{name} changes no input, and returns no array that can be read")
        return Answered(data.with_answers({}, [unchecked]), first_variant=first)
    return Answered(data.with_answers({}, warnings), reference or first, first)


def _candidates(steps: Steps, with_rivals: bool) -> Iterator[_PossibleOracle]:
    """The first variant's configurations, and then those of the batch's other rows."""
    rest = dict(steps.batch.rows)
    for configuration, compiled in steps.batch.baselines:
        row = next((row for row, (each, _) in rest.items() if each == configuration), None)
        if row is not None:
            del rest[row]
        yield _PossibleOracle(row, configuration, compiled)
    if with_rivals:
        yield from (_PossibleOracle(row, *pair) for row, pair in rest.items())


def _started(steps: Steps, candidate: _PossibleOracle, data: Dataset) -> BoundVariant:
    """The candidate, set up and warmed up on the data."""
    steps.announce(Activity("setting up", candidate.row, allowance_s=None))
    bound = steps.bind(candidate.configuration, candidate.compiled, data)
    bound.set_up()
    bound.warm_up()
    steps.announce(Activity("running the first variant", candidate.row))
    return bound


def _failure_of_oracle(steps: Steps, error: BaseException) -> Failure:
    """The error as a failure. Raises a crash, and a failure that no other variant could avoid."""
    failure = steps.unless_crashed(error)
    if failure.has(NothingToDifferentiate):
        raise failure
    return failure


def _reference(steps: Steps, data: Dataset) -> BoundVariant:
    """The user's reference function, bound as a variant would be."""
    function = data.case.expect
    assert callable(function)
    variant = FunctionVariant(REFERENCE, REFERENCE)
    configuration = Configuration(variant, {}, Build(Path("case.py"), REFERENCE), {})
    try:
        bound = steps.bind(configuration, Compiled(), data, {REFERENCE: function})
        bound.set_up()
        bound.warm_up()
    except Exception as error:
        failure = steps.as_failure(error)
        raise Failure(failure.status, ReferenceFailed(), *failure.causes) from None
    return bound

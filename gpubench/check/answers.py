"""Takes the answers that a case does not give from an oracle: a reference, or the first variant."""

from collections.abc import Iterator, Mapping
from itertools import product

from gpubench.check import floats
from gpubench.check.accuracy import Truth
from gpubench.check.dataset import Dataset, Learnt
from gpubench.check.guards import POISONS, poison_for
from gpubench.check.made_up import LEAST_REDUCTION
from gpubench.check.passed_outputs import find_passed_outputs
from gpubench.check.reference import Reference
from gpubench.check.runner import Effects, Runner
from gpubench.devices import foreign
from gpubench.devices.arrays import Array, as_bits, is_float
from gpubench.devices.pytorch import gradients
from gpubench.errors import Failure, InputError
from gpubench.findings.answers import (
    AgreesWithFirst,
    GradientNotPassed,
    InputsOverlap,
    MostlyNaN,
    NoRoomForFloat64,
    ResultNotRead,
    UnwrittenAnswer,
)
from gpubench.findings.finding import Finding
from gpubench.model import Status

# More NaN than this, in an answer that no one has seen, suggests inputs outside the work's domain.
_MOST_NAN = 0.1


class LostHistory(InputError):
    """No variant can mend this, so it is the case's fault."""


def with_answers_from(oracle: Runner, name: str, first_variant: Runner | None = None) -> Dataset:
    """The oracle's data, with the answers that it gives. `name` is the oracle's, for warnings.

    If the oracle is a reference, `first_variant` shows the types that results have.
    """
    data, effects = oracle.data, oracle.observe()
    if data.declared:
        answers = _undeclared_answers(oracle, effects)
        warnings: list[Finding] = []
        if data.unknown:
            warnings.append(AgreesWithFirst(tuple(data.unknown), name))
    else:
        warnings = list(_doubts(data, effects))
        answers = {n: values for n, values in effects.outputs.items() if n not in data.may_change}
        passed = find_passed_outputs(oracle, effects)
        answers |= {output: answer for output, (_, answer) in passed.items()}
        effects.held |= passed.keys() - data.first_values.keys()
        starts = {output: start for output, (start, _) in passed.items()}
        data = data.with_first_values(starts, is_made_up=False)
    warnings += _nan_warnings(data, answers, name)
    shown = first_variant.observe() if first_variant else effects
    try:
        references = _references(oracle, answers, shown.outputs)
    except MemoryError:
        references = {n: Reference(data.device, n, values) for n, values in answers.items()}
        warnings.append(NoRoomForFloat64())
    data = data.with_answers(references, warnings)
    data.learnt = Learnt(effects.held & answers.keys(), shown.strides)
    return data


def _undeclared_answers(oracle: Runner, effects: Effects) -> dict[str, Array]:
    """What a case with an `expect` of its own leaves to the first variant."""
    data = oracle.data
    if data.unknown:
        _refuse_unwritten(oracle, effects)
    names = {*data.unknown, *effects.held}
    if data.context.mode != "forward":
        names |= effects.gradients - data.declared.keys()
    return {n: values for n, values in effects.outputs.items() if n in names - data.may_change}


def _refuse_unwritten(oracle: Runner, effects: Effects) -> None:
    """Raises `Failure` if elements of an answer keep the poison, whichever that is."""
    device = oracle.data.device

    def poisoned(values: Array, poison: int) -> int:
        if values.itemsize not in (1, 2, 4, 8):
            return 0
        byte = poison_for(values.dtype, poison)
        return int(values.size - device.mismatches(byte, as_bits(values))[0])

    counts = {name: poisoned(effects.outputs[name], POISONS[0]) for name in oracle.data.unknown}
    if not any(counts.values()):
        return
    again = oracle.observe(POISONS[1]).outputs
    for name, count in counts.items():
        if unwritten := min(count, poisoned(again[name], POISONS[1])):
            raise Failure(Status.WRONG, UnwrittenAnswer(name, unwritten, again[name].size))


def _references(
    oracle: Runner, answers: Mapping[str, Array], results: Mapping[str, Array]
) -> dict[str, Reference]:
    """Each answer in the type of the first variant's result, with a wider one as its truth."""
    data, device = oracle.data, oracle.data.device
    dtypes = [array.dtype for array in (*data.first_values.values(), *results.values())]
    coarsest = floats.coarsest(dtypes)
    largest_input = max((first.size for first in data.first_values.values()), default=0)

    def truth_for(wide: Array, result: Array, is_independent: bool) -> Truth:
        is_long_sum = largest_input >= LEAST_REDUCTION * result.size
        return Truth(wide, result, coarsest, is_independent, len(answers) > 1, is_long_sum)

    references = {}
    for name, answer in answers.items():
        result = results.get(name, answer)
        if result.shape == answer.shape and floats.is_narrower(result.dtype, answer.dtype):
            values = floats.converted(device, answer, result.dtype)
            truth = truth_for(answer, result, is_independent=True)
            references[name] = Reference(device, name, values, truth=truth)
    rest = {name: answer for name, answer in answers.items() if name not in references}
    truths: Mapping[str, Array] = {}
    if any(floats.widest(answer.dtype) != answer.dtype for answer in rest.values()):
        _require_room(oracle, rest)
        truths = oracle.observe_in_float64(coarsest)
    for name, answer in rest.items():
        references[name] = Reference(device, name, answer)
        wide = truths.get(name, answer)
        if wide.shape == answer.shape and floats.is_narrower(answer.dtype, wide.dtype):
            references[name].truth = truth_for(wide, answer, is_independent=False)
    return {name: references[name] for name in answers}


def _require_room(oracle: Runner, answers: Mapping[str, Array]) -> None:
    """For the inputs in float64, and the answers twice over: as results and as our copies."""
    held = [holding.held.first for holding in oracle.usage.held.values()]
    arrays = [*oracle.data.first_values.values(), *held, *answers.values(), *answers.values()]
    needed = sum(array.size * floats.widest(array.dtype).itemsize for array in arrays)
    oracle.data.make_room()
    # The truth is kept, and must leave room for a fresh draw.
    if needed > oracle.data.device.free_bytes() // 2:
        raise MemoryError


def _nan_warnings(data: Dataset, answers: Mapping[str, Array], name: str) -> Iterator[Finding]:
    for output, values in answers.items():
        if is_float(values.dtype) and values.itemsize > 1 and values.size:
            share = 1 - data.device.mismatches(POISONS[0], values)[0] / values.size
            if share > _MOST_NAN:
                yield MostlyNaN(output, share, name)


def _doubts(data: Dataset, effects: Effects) -> Iterator[Finding]:
    """Warnings of what the check cannot see, or sees otherwise than a plain call would."""
    if effects.unread:
        yield ResultNotRead(effects.unread)
    arrays = data.inputs.arrays
    for name, array in arrays.items():
        if gradients.gradient_of(array) is not None and f"{name}.grad" not in effects.gradients:
            yield GradientNotPassed(name)
    written = [name for name in arrays if name in effects.changed]
    ranges = {name: foreign.address_range(array) for name, array in arrays.items() if written}
    for name, other in product(written, ranges):
        (start, stop), (other_start, other_stop) = ranges[name], ranges[other]
        if name != other and start < other_stop and other_start < stop:
            yield InputsOverlap(name, other)


def refuse_lost_history(oracle: Runner) -> None:
    """Raises `LostHistory` if its backward pass should go on through an input's forward pass."""
    data = oracle.data
    names = [name for name, array in data.inputs.arrays.items() if gradients.has_history(array)]
    # In the other modes we start the backward pass, and it is meant to end at the inputs.
    if not names or data.context.mode != "forward":
        return
    found = oracle.observe().gradients
    for name in names:
        if f"{name}.grad" in found:
            raise LostHistory(
                f"{name} comes from a forward pass, and a backward pass would stop at its copy. "
                "To time a backward pass, give the forward function and mode='backward'. "
                "If it is meant to stop there, pass .detach().requires_grad_()."
            )

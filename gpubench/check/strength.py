"""Tests a case before any variant: it must be able to tell right from wrong."""

import numpy as np

from gpubench.check.dataset import Dataset
from gpubench.devices import foreign
from gpubench.devices.arrays import as_bytes, is_array
from gpubench.errors import InputError
from gpubench.findings.answers import AlreadyNear, AlreadyRight
from gpubench.findings.finding import Finding


def weaknesses(data: Dataset) -> list[Finding]:
    """Warnings of what a variant could leave undone. Raises `InputError` if that is everything."""
    judge, digest = data.judge(), data.device.digest
    outputs = data.arguments.outputs()
    first_values = {name: slot.first for name, slot in outputs.items() if slot.first is not None}
    if judge.own:
        judge.own.try_out(first_values)
    already_right = [
        name
        for name, first in first_values.items()
        if digest(first) == digest(data.references[name].values)
    ]
    if already_right and len(already_right) == len(outputs):
        return [AlreadyRight(tuple(already_right))]
    return [
        AlreadyNear(name)
        for name, first in first_values.items()
        if name not in already_right and judge.passes(name, first)
    ]


def refuse_input_as_answer(data: Dataset) -> None:
    """Raises `InputError` if an expected array is the very memory of its first values."""
    device = data.device
    for name in data.declared.keys() & data.inputs.arrays.keys():
        first = foreign.plain(device, data.inputs.arrays[name])
        want = foreign.plain(device, data.declared[name])
        if not is_array(want) or type(first) is not type(want) or first.nbytes != want.nbytes:
            continue
        xp = np if isinstance(want, np.ndarray) else device.xp
        is_same = device.digest(data.first_values[name]) == device.digest(
            data.references[name].values
        )
        # Beside other outputs, a counter that a kernel must leave at zero is fair.
        is_zero = not device.mismatches(0, as_bytes(data.first_values[name]))[0]
        is_counter = is_zero and len(data.declared) > 1
        if is_same and xp.may_share_memory(first, want) and not is_counter:
            raise InputError(
                f"expect['{name}'] is the input {name} itself, so a kernel that does nothing "
                f"would pass. Compute the answer from a copy: {name}.copy()."
            )

"""The random generators of Python, NumPy, CuPy and PyTorch."""

import pickle
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpubench.devices.protocol import Device
from gpubench.devices.pytorch import generators


@dataclass(frozen=True)
class GlobalGenerators:
    device: Device
    # Whether other threads may be drawing from Python's and NumPy's, which are then left alone.
    are_shared: bool = False

    def seed(self, seed: Sequence[int]) -> None:
        number = seed[-1] ^ seed[0] % 2**32
        if not self.are_shared:
            np.random.seed(number)
            random.seed(str(seed))
        self.device.seed(number)
        generators.seed_cpu(number)

    def state(self) -> tuple[object, ...]:
        """Differs from what it was just after `seed` if any of them has been drawn from."""
        state: tuple[object, ...] = generators.state(), self.device.has_drawn()
        if self.are_shared:
            return state
        _, key, *position = np.random.get_state()
        return *state, random.getstate(), np.asarray(key).tobytes(), *position


def is_generator(value: Any) -> bool:
    """Whether it is one whose state `state_of` can save."""
    is_numpys = isinstance(value, np.random.Generator | np.random.RandomState)
    return is_numpys or generators.is_generator(value)


def state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.get_state()


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        generator.set_state(state)


def fingerprint(generator: Any) -> bytes:
    """Changes whenever it is drawn from."""
    state = state_of(generator)
    return pickle.dumps(np.asarray(state) if generators.is_generator(generator) else state)

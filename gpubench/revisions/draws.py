"""Gives a revision's case.py the random numbers that the working tree's drew as it was imported.

Otherwise weights that are made at the top of the file would differ, and the old results with them.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gpubench.devices.pytorch import generators


class RandomStates:
    """The states of Python's and NumPy's global generators, when this object was made."""

    def __init__(self) -> None:
        self._python, self._numpy = random.getstate(), np.random.get_state()

    @contextmanager
    def replayed(self) -> Iterator[None]:
        """In the block, the generators repeat what they have drawn since. So do PyTorch's."""
        present = RandomStates()
        self._restore()
        try:
            with generators.restarted():
                yield
        finally:
            present._restore()

    def _restore(self) -> None:
        random.setstate(self._python)
        np.random.set_state(self._numpy)

"""The GPU in a process that belongs to the user, and is left as it was found."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import cupy

from gpubench.devices.cuda.cards import card_at
from gpubench.devices.cuda.device import CudaDevice
from gpubench.model import Card

# Kept, since a new one measures the clock again, and libraries keep a workspace for each stream.
_devices: dict[Card, CudaDevice] = {}


def current_card() -> Card:
    """That of the thread's context, which CuPy, PyTorch and Numba share."""
    card = card_at(cupy.cuda.runtime.getDevice())
    # This raises if an earlier kernel has failed.
    cupy.cuda.runtime.deviceSynchronize()
    return card


@contextmanager
def visiting(card: Card) -> Iterator[CudaDevice]:
    with ExitStack() as undo:
        undo.callback(cupy.cuda.get_current_stream().use)
        # Seeding changes both. CuPy has no public way to save its generators.
        seed = os.environ.get("CUPY_SEED")
        undo.callback(os.environ.update, {} if seed is None else {"CUPY_SEED": seed})
        undo.callback(os.environ.pop, "CUPY_SEED", None)
        generators = cupy.random._generator
        undo.callback(setattr, generators, "_random_states", generators._random_states)
        generators._random_states = {}
        if device := _devices.get(card):
            device.arrive()
        else:
            device = _devices[card] = CudaDevice(card)
        undo.callback(_quietly, device.leave)
        undo.callback(_quietly, device.enter, None)
        device.release()
        yield device


def _quietly(step: Callable[..., object], *arguments: object) -> None:
    """After a crash every call to CUDA fails, and the caller must still get the rows."""
    with suppress(RuntimeError):
        step(*arguments)

"""PyTorch's random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from gpubench.devices import pytorch


def seed_cpu(seed: int) -> None:
    if torch := pytorch.loaded():
        torch.default_generator.manual_seed(seed)


def seed_card(seed: int) -> None:
    if torch := pytorch.loaded():
        torch.cuda.manual_seed(seed)


def state() -> bytes:
    """Changes whenever a global generator is drawn from."""
    if not (torch := pytorch.loaded()):
        return b""
    states = [torch.get_rng_state()]
    if pytorch.on_card():
        states.append(torch.cuda.get_rng_state())
    return b"".join(each.numpy().tobytes() for each in states)


def chosen_seed() -> int | None:
    """What the user gave to `torch.manual_seed`. PyTorch's own seeds are far larger."""
    torch = pytorch.loaded()
    return torch.initial_seed() if torch and torch.initial_seed() < 2**32 else None


def is_generator(value: Any) -> bool:
    torch = pytorch.loaded()
    return bool(torch) and isinstance(value, torch.Generator)


@contextmanager
def rewinding(card: bool) -> Iterator[None]:
    """Afterwards the CPU's generator, and with `card` the GPU's too, are as they were."""
    if not (torch := pytorch.loaded()):
        yield
        return
    owners = [torch, torch.cuda] if card and torch.cuda.is_available() else [torch]
    states = [owner.get_rng_state() for owner in owners]
    try:
        yield
    finally:
        for owner, saved in zip(owners, states, strict=True):
            # After a crash every call to CUDA fails.
            with suppress(RuntimeError):
                owner.set_rng_state(saved)


@contextmanager
def restarted() -> Iterator[None]:
    """In the block, the generators start again from their seeds."""
    with rewinding(card=bool(pytorch.on_card())):
        if torch := pytorch.loaded():
            seed_cpu(torch.initial_seed())
        if torch := pytorch.on_card():
            seed_card(torch.cuda.initial_seed())
        yield

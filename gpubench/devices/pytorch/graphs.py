"""Makes PyTorch's work run on our stream, and in our CUDA graphs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gpubench.devices import pytorch


def share_stream(pointer: int) -> None:
    """Makes the CUDA stream at this address PyTorch's current one."""
    torch = pytorch.loaded()
    if torch and torch.cuda.is_available():
        torch.cuda.set_stream(torch.cuda.ExternalStream(pointer))


def clear_error() -> None:
    """Takes up the error of a failed capture, which PyTorch would blame on its next kernel."""
    if torch := pytorch.on_card():
        with suppress(RuntimeError):
            torch.ones(1, device="cuda")


def release() -> None:
    """Gives the memory that PyTorch has cached back to the card."""
    Pool.any_dropped = False
    if torch := pytorch.on_card():
        torch.cuda.empty_cache()


class Pool:
    """The memory of one graph's tensors, which PyTorch must not hand to anything else.

    These private names are what `torch.cuda.graph` rests on. That cannot be used itself, because a
    capture that fails under it can leave PyTorch's allocator and random numbers unusable.

    From PyTorch 2.13 these calls do not tell the allocator that a capture is running. Work that
    depends on its knowing is never captured: see `watch.Watch.confuses_allocator`.
    """

    any_dropped = False

    def __init__(self) -> None:
        self._torch = pytorch.on_card()

    @contextmanager
    def taking(self) -> Iterator[None]:
        """Within this block, new tensors come from the pool."""
        if not (torch := self._torch):
            yield
            return
        # The memory of a dropped pool serves nothing until the cache is emptied.
        if Pool.any_dropped:
            release()
        key = torch.cuda.current_device(), torch.cuda.graph_pool_handle()
        # For every thread, since a backward pass runs on one of its own.
        torch._C._cuda_beginAllocateToPool(*key)
        self._key = key
        try:
            yield
        finally:
            torch._C._cuda_endAllocateToPool(*key)

    def __del__(self) -> None:
        if self._torch and hasattr(self, "_key") and not sys.is_finalizing():
            self._torch._C._cuda_releasePool(*self._key)
            Pool.any_dropped = True

"""How much of the card's memory PyTorch takes for a piece of work, and whether it ran out."""

from collections.abc import Callable

from gpubench.devices import pytorch


def peak_bytes(work: Callable[[], object]) -> int:
    """Runs the work. Returns the most that PyTorch had allocated, beyond what it had before."""
    if not (torch := pytorch.on_card()):
        work()
        return 0
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return int(torch.cuda.max_memory_allocated() - before)


def ran_out(error: BaseException) -> bool:
    """Whether the error is any library's lack of memory. PyTorch's is no `MemoryError`."""
    torch = pytorch.loaded()
    return isinstance(error, MemoryError) or bool(
        torch and isinstance(error, torch.OutOfMemoryError)
    )

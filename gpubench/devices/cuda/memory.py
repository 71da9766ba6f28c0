"""How much of the card's memory a piece of work takes from CuPy and PyTorch."""

from typing import Any

import cupy

from gpubench.devices.protocol import Action
from gpubench.devices.pytorch import memory as pytorch_memory


class _Counter(cupy.cuda.MemoryHook):
    """Follows the blocks that CuPy's pool hands out and takes back."""

    name = "gpubench"

    def __init__(self) -> None:
        self.now_bytes = self.peak_bytes = 0

    def malloc_postprocess(self, **block: Any) -> None:
        self.now_bytes += block["mem_size"]
        self.peak_bytes = max(self.peak_bytes, self.now_bytes)

    def free_postprocess(self, **block: Any) -> None:
        self.now_bytes -= block["mem_size"]


def peak_bytes(work: Action) -> int:
    """Runs the work. Returns the sum of the two libraries' peaks."""
    counter = _Counter()
    with counter:
        torch_bytes = pytorch_memory.peak_bytes(work)
    return torch_bytes + counter.peak_bytes

"""All that gpubench knows of PyTorch. Nothing here imports it before the user has."""

import sys
from typing import Any


def loaded() -> Any:
    """The `torch` module if the user has imported it, and otherwise None."""
    return sys.modules.get("torch")


def on_card() -> Any:
    """The `torch` module if it has started to use a GPU, and otherwise None."""
    torch = loaded()
    return torch if torch and torch.cuda.is_initialized() else None

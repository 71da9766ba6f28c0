"""Finds the functions of PyTorch that the user's code has replaced, and puts them back."""

import inspect
from collections.abc import Iterator
from operator import attrgetter, is_
from pathlib import Path
from typing import Any

from gpubench.devices import pytorch
from gpubench.pinning import is_installed

# Below `torch`. The classes in `torch.nn` are watched too.
_WATCHED = ("Tensor", "nn", "nn.functional", "linalg", "fft", "special", "cuda")


class Originals:
    """PyTorch's functions as they are now. Empty if the user has not imported it."""

    def __init__(self) -> None:
        self._saved = [(path, owner, dict(vars(owner))) for path, owner in _namespaces()]

    def restore(self) -> list[str]:
        """Undoes the user's patches, and returns their names."""
        names = []
        for path, owner, saved in self._saved:
            now = vars(owner)
            if len(now) == len(saved) and all(map(is_, now.values(), saved.values())):
                continue
            for name, value in list(now.items()):
                if value is saved.get(name) or not _is_patch(owner, name, value, saved):
                    continue
                names.append(f"{path}.{name}")
                if name in saved:
                    setattr(owner, name, saved[name])
                else:
                    delattr(owner, name)
        return names


def _namespaces() -> Iterator[tuple[str, Any]]:
    if not (torch := pytorch.loaded()):
        return
    yield "torch", torch
    for path in _WATCHED:
        yield f"torch.{path}", attrgetter(path)(torch)
    for name, value in vars(torch.nn).items():
        if isinstance(value, type):
            yield f"torch.nn.{name}", value


def _is_patch(owner: Any, name: str, value: Any, saved: dict[str, Any]) -> bool:
    original = saved.get(name)
    if name not in saved and isinstance(owner, type):
        # A new method may hide an inherited one.
        original = getattr(super(owner, owner), name, None)
    if not callable(original) or not callable(value):
        return False
    # Libraries wrap some functions as they are imported, as `torch.compile` does.
    is_a_wrapper = inspect.isfunction(value) and is_installed(Path(value.__code__.co_filename))
    if is_a_wrapper and hasattr(value, "__wrapped__"):
        # Such as the user's function under `torch.no_grad()`.
        inner = inspect.unwrap(value)
        return inspect.isfunction(inner) and not is_installed(Path(inner.__code__.co_filename))
    return not is_a_wrapper

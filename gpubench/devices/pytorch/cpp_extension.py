"""The extensions that the user's code builds itself, with `load_inline` or `load`."""

import os
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

_FOLDER = "TORCH_EXTENSIONS_DIR"
_USERS_FOLDER = os.environ.get(_FOLDER)


def root() -> Path:
    """Within PyTorch's own folder for such builds, one for this Python and this PyTorch."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    try:
        release = version("torch")
    except PackageNotFoundError:
        release = "none"
    versions = f"gpubench-{sys.implementation.cache_tag}-{release}"
    return Path(_USERS_FOLDER or cache / "torch_extensions", versions).absolute()


def build_in(folder: Path | None) -> None:
    """Sends later builds to that folder, or with None to where they went at first."""
    if place := folder or _USERS_FOLDER:
        os.environ[_FOLDER] = str(place)
    else:
        os.environ.pop(_FOLDER, None)


def remove_locks(folder: Path) -> None:
    """PyTorch would wait for ever on the lock of a build that was killed."""
    for lock in folder.glob("*/lock"):
        lock.unlink(missing_ok=True)


def any_loaded() -> bool:
    """Whether this process has one. It cannot be unloaded, and another may want its names."""
    module = sys.modules.get("torch.utils.cpp_extension")
    return bool(module and module.JIT_EXTENSION_VERSIONER.entries)


def build_log(error: BaseException) -> str | None:
    """The compilers' output, if the error is that of a failed build."""
    is_build = isinstance(error, RuntimeError) and str(error).startswith("Error building extension")
    return str(error) if is_build else None

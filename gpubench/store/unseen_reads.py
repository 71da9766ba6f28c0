"""Finds the data files that a library read in native code, where Python sees no `open`.

Arrow, HDF5 and SciPy's Matrix Market reader do so. The link to such a file in the working copy
shows by its access time that the run looked it up. A mere listing of the folder may do that too,
so the user's Python must also name the file or, for a format of bulk data, its suffix.
"""

import ast
import re
import warnings
from contextlib import suppress
from pathlib import Path

from gpubench.store.sendable import is_private
from gpubench.working_copy import WorkingCopy

_DATA_SUFFIXES = (
    *(".arrow", ".feather", ".parquet", ".h5", ".hdf5", ".nc", ".mat", ".mtx"),
    *(".bin", ".gguf", ".onnx", ".pt", ".safetensors", ".bz2", ".gz"),
    *(".bmp", ".exr", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".wav"),
)
_MOST_FOLDERS = 100


def prepare(copy: WorkingCopy) -> None:
    """Gives each file its own link, in the nearby folders that the user's Python names."""
    names = _quoted_names(copy) - {".", ".."}
    folders = [copy.folder, copy.folder.parent]
    # The list grows as folders are opened.
    for folder in folders:
        for entry in folder.iterdir():
            is_new = entry.name in names and entry not in folders and len(folders) < _MOST_FOLDERS
            if is_new and entry.is_dir() and copy.open_folder(entry):
                folders.append(entry)


def pin_looked_up(copy: WorkingCopy) -> None:
    """Pins each file whose link has been followed, if the user's Python names it."""
    links = [(path, path.lstat()) for path in copy.entries(copy.tree) if path.is_symlink()]
    followed = [path for path, status in links if status.st_atime_ns > status.st_mtime_ns]
    names = _quoted_names(copy)
    for path in followed:
        has_named_suffix = not names.isdisjoint({path.suffix, "".join(path.suffixes)})
        is_named = path.name in names or (has_named_suffix and path.suffix in _DATA_SUFFIXES)
        if is_named and path.is_file() and not path.name.startswith(".") and not is_private(path):
            copy.pin(path)


def _quoted_names(copy: WorkingCopy) -> set[str]:
    """Each word that could name a file, in the strings of the pinned Python files."""
    scripts = [path for path in copy.pinned() if path.suffix == ".py"]
    return {name for path in scripts for text in _strings(path) for name in _words(text)}


def _words(text: str) -> list[str]:
    return re.findall(r"[^/*]+", text)


def _strings(script: Path) -> list[str]:
    # A file that does not parse is reported when it is imported.
    with suppress(OSError, SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        nodes = ast.walk(ast.parse(script.read_bytes()))
        values = [node.value for node in nodes if isinstance(node, ast.Constant)]
        return [value for value in values if isinstance(value, str)]
    return []

"""The files of an experiment's folder that a run saves even if it does not use them.

People send runs to each other. So this leaves out all that may be secret: what git ignores, what
is hidden, what only its owner may read, and what a link reaches elsewhere.
"""

import os
import stat
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from gpubench.errors import InputError
from gpubench.git import GitError, git
from gpubench.store.folder import MANIFEST, UNFINISHED

# A larger file that merely lies in the folder is left out, and the manifest says so.
MAX_UNUSED_FILE_BYTES = 16 * 2**20
MAX_SOURCE_FILES = 5000
MAX_SOURCE_BYTES = 256 * 2**20

_SKIPPED_FOLDERS = ("outputs", "multirun", "__pycache__", "node_modules")
# What marks a folder as a job, a sweep, a Python environment or a cache.
_SKIPPED_MARKS = (".hydra", UNFINISHED, "multirun.yaml", "pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


def sendable_files(folder: Path, repository: Path | None) -> tuple[list[Path], list[Path]]:
    """The files to save, and those that are left out only for their size."""
    names = _not_ignored(folder, repository)
    is_skipped = cache(partial(is_skipped_folder, top=folder))
    known = {folder / name for name in names}
    small, large, total_bytes = [], [], 0
    for path in sorted(known):
        if is_skipped(path.parent) or not path.is_file() or not os.access(path, os.R_OK):
            continue
        # A link is as sendable as the file that it reaches.
        target = path.resolve()
        if target not in known or is_skipped(target.parent) or is_private(target):
            continue
        size_bytes = target.stat().st_size
        if size_bytes > MAX_UNUSED_FILE_BYTES:
            large.append(path)
            continue
        small.append(path)
        total_bytes += size_bytes
        if len(small) > MAX_SOURCE_FILES or total_bytes > MAX_SOURCE_BYTES:
            raise InputError(
                f"{folder} is above the limit of {MAX_SOURCE_FILES} files or "
                f"{MAX_SOURCE_BYTES >> 20} MiB, and each run keeps a copy of it. "
                "Give the experiment a folder of its own."
            )
    return small, large


def is_private(path: Path) -> bool:
    """Whether only its owner may read the file or folder."""
    return not path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)


def is_skipped_folder(folder: Path, top: Path) -> bool:
    """Whether it, or a folder between it and `top`, is private or holds no source."""
    if folder == top:
        return False
    return (
        is_skipped_folder(folder.parent, top)
        or folder.name in _SKIPPED_FOLDERS
        or not folder.is_dir()
        or is_private(folder)
        or any((folder / mark).exists() for mark in _SKIPPED_MARKS)
        or ((folder / MANIFEST).exists() and any(folder.glob("results.*")))
    )


def _not_ignored(folder: Path, repository: Path | None) -> list[str]:
    """The files that git would not ignore, but for hidden ones. None are known without git."""
    listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listing += [f"--exclude={name}" for name in (".*", *_SKIPPED_FOLDERS)]
    try:
        if repository:
            names = git(folder, *listing)
        else:
            # An empty repository lets git read the folder's own .gitignore files.
            with TemporaryDirectory() as empty:
                git(Path(empty), "init", "--bare", "--template=")
                names = git(folder, f"--git-dir={empty}", "--work-tree=.", *listing)
    except GitError:
        return []
    return [name for name in names.split("\0") if name and "/." not in f"/{name}"]

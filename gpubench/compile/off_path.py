"""Looks through the user's project for a header that the compiler did not find."""

import os
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from gpubench.compile import libraries, toolkit
from gpubench.compile.flags import experiment_folder
from gpubench.compile.header_folders import read_index
from gpubench.compile.source.program import Sources

# A home folder may be a git repository.
_MOST_FOLDERS = 20_000
# What marks a folder as a run, a Python environment or a cache.
_NOT_SOURCE = {".hydra", "multirun.yaml", "pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}


def folder_of_missing(header: str, sources: Sources) -> str | None:
    """A folder in the experiment or its source's repository that has the header, if any.

    It is relative to the experiment's folder.
    """
    experiment = experiment_folder(sources.build.source).absolute()
    known = read_index(experiment).off_path
    if header in known:
        return known[header]
    if not is_missing(header, sources):
        return None
    for root in filter(None, [experiment, _repository(sources.folder)]):
        for folder in _source_folders(root):
            if Path(folder, header).is_file():
                return os.path.relpath(folder, experiment)
    return None


def is_missing(header: str, sources: Sources) -> bool:
    """Whether nvcc would not find the header either, and no library is known to have it."""
    if libraries.is_standard(header) or libraries.is_for_host_alone(header):
        return False
    folders = [folder.path for folder in sources.flags.folders]
    folders += [*toolkit.include_dirs(libraries.nvidia_libraries([header])), Path("/usr/include")]
    return not any((folder / header).is_file() for folder in folders)


def _repository(folder: Path) -> Path | None:
    return next((root for root in (folder, *folder.parents) if (root / ".git").exists()), None)


@lru_cache(maxsize=8)
def _source_folders(root: Path) -> list[str]:
    return list(islice(_walk(root), _MOST_FOLDERS))


def _walk(root: Path) -> Iterator[str]:
    for folder, subfolders, files in os.walk(root):
        if folder != str(root) and _NOT_SOURCE.intersection([*subfolders, *files]):
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield folder

"""Makes working copies from the folders that a run has saved, for `rerun` and `resume`."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from gpubench.config.paths import built_ins, expanded, find_experiment
from gpubench.config.tree import Tree
from gpubench.errors import InputError
from gpubench.git import repository_of
from gpubench.store import manifest, snapshot
from gpubench.store.folder import inside
from gpubench.working_copy import WorkingCopy, normalized


class SavedFolders:
    def __init__(self, folder: Path) -> None:
        self._folder, self._manifest = folder, manifest.read(folder)
        self._records = {
            normalized(inside(folder, record["source_folder"])): record
            for record in snapshot.folder_records(self._manifest)
        }

    def holds(self, folder: Path) -> bool:
        return normalized(folder) in self._records

    def restore(self, folder: Path, root: Path) -> WorkingCopy:
        """A working copy in `root`, with every file that was saved for `folder` pinned."""
        folder = normalized(folder)
        record = self._records[folder]
        original = self._original_of(folder)
        if original:
            copy = WorkingCopy.create(root, original, repository_of(original))
        else:
            copy = WorkingCopy.create(root, folder, repository=None)
        for name in record["sources"]:
            saved = inside(self._folder, snapshot.saved_path(record, name))
            if saved.is_file():
                copy.put(normalized(copy.folder / name), saved)
        for name, digest in record.get("too_large", {}).items():
            inside(self._folder, snapshot.saved_path(record, name))
            copy.put(normalized(copy.folder / name), self._find_large_file(name, digest))
        for name, import_root in record.get("modules", {}).items():
            inside(self._folder, snapshot.saved_path(record, import_root))
            copy.add_module(name, normalized(copy.folder / import_root))
        if directory := record.get("working_directory"):
            copy.set_working_directory(normalized(copy.folder / directory))
        return copy

    def _original_of(self, folder: Path) -> Path | None:
        """The user's own folder, for an unfinished run: its other rows may open other data."""
        if self._manifest["complete"]:
            return None
        saved = map(normalized, snapshot.kept_folders(self._folder, self._manifest))
        return dict(zip(saved, self._original_folders, strict=False)).get(folder)

    @cached_property
    def _original_folders(self) -> tuple[Path, ...]:
        tree = original_experiment(self._manifest["config"], self._folder)
        return tree.folders if tree else ()

    def _find_large_file(self, name: str, digest: str) -> Path:
        """A file of that name and hash: beside the original experiment, here, or around the run."""
        file_name = Path(name).name
        spellings = [name, file_name, *self._manifest["files"]]
        places = [*self._original_folders, Path.cwd(), *self._folder.absolute().parents]
        paths = (normalized(place / expanded(text)) for place in places for text in spellings)
        found = [path for path in dict.fromkeys(paths) if path.name == file_name and path.is_file()]
        for path in found:
            if snapshot.sha256(path) == digest:
                return path
        state = f"{found[0]} has changed since" if found else "it is gone"
        raise InputError(
            f"The run used {name}, which was too large to save, and {state}. Put that file "
            f"(SHA-256 {digest[:12]}...) in the working directory, as {file_name}."
        )


def original_experiment(config: Mapping[str, Any], run_folder: Path) -> Tree | None:
    """The experiment that a run came from, if it can be found.

    A run records only the path that the user wrote. That is tried from the working directory, and
    from each folder around the run.
    """
    choice = config["experiment"]
    starts = [Path.cwd(), *run_folder.absolute().parents]
    paths = [choice] if choice in built_ins() else [start / expanded(choice) for start in starts]
    for path in paths:
        with suppress(InputError):
            return Tree(find_experiment(str(path)), None)
    return None

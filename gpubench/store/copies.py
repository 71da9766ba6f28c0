"""Saves the pinned files of a job's working copies in its run, and records them in the manifest."""

import os
import shutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpubench.store import manifest as manifests
from gpubench.store import snapshot, unseen_reads
from gpubench.store.folder import BASES, DATA, SOURCE, replacing
from gpubench.store.sendable import is_private
from gpubench.working_copy import MAX_COPIED_BYTES, WorkingCopy

# The limit for a file that a parameter names. Any other has that of a working copy.
MAX_DATA_FILE_BYTES = 16 * 2**30


@dataclass
class Copies:
    """A job's working copies, and what the manifest must say of them. `measure` has none."""

    # By its home, which is the folder of the run that it is saved in, such as `bases/1`.
    by_home: dict[str, WorkingCopy] = field(default_factory=dict)
    # By the same key, the unused files that are too large to be worth saving.
    left_out: dict[str, list[str]] = field(default_factory=dict)
    # The manifest's `files` and `outside_sources`: by the user's text, the file in a working copy.
    named: dict[str, dict[str, Path]] = field(default_factory=dict)
    # Returns the manifest's `against`.
    describe_revision: Callable[["Copies"], dict[str, Any]] | None = None
    # How far the working copies had got at the last save.
    _progress: int | None = None

    def save(self, run_folder: Path, manifest: Mapping[str, Any]) -> dict[str, Any]:
        """Saves what has been pinned since the last call. Returns the manifest's new entries."""
        progress = sum(copy.progress() for copy in self.by_home.values())
        if progress == self._progress:
            return {}
        self._progress = progress
        savers = {
            home: _FolderSaver(run_folder, home, copy, _earlier_record(manifest, home))
            for home, copy in self.by_home.items()
        }
        records = {home: saver.save(self.left_out.get(home, [])) for home, saver in savers.items()}
        named_files: dict[str, Any] = {"files": {}}
        for key, files in self.named.items():
            named_files[key] = {
                text: self._file_record(path, records) for text, path in files.items()
            }
        return {
            **records.get(SOURCE, _empty_record(SOURCE)),
            "bases": [records[home] for home in records if home.startswith(BASES)],
            "other_folders": [
                records[home] for home in records if not home.startswith((SOURCE, BASES))
            ],
            **named_files,
            "against": self.describe_revision(self) if self.describe_revision else None,
            "notes": _notes(savers.values()),
        }

    def finish(self) -> list[str]:
        """Pins what native code has read. Returns a note for each file that changed in use."""
        notes = []
        for copy in self.by_home.values():
            unseen_reads.pin_looked_up(copy)
            for path, time_ns in copy.pinned().items():
                is_link = path.resolve() != path
                if is_link and (not path.exists() or path.stat().st_mtime_ns != time_ns):
                    notes.append(
                        f"{path.name} changed during the run, and was too large to be read from a "
                        "copy. Rows may differ in their data, so run again."
                    )
        return notes

    def save_after_analysis(self, run_folder: Path) -> None:
        """Adds to a finished run the files that only its analysis.py has read."""
        self.finish()
        saved = manifests.read(run_folder)
        if entries := self.save(run_folder, saved):
            entries["notes"] = [*saved["notes"], *entries["notes"]]
            manifests.write(run_folder, saved | entries)

    def _file_record(self, path: Path, records: Mapping[str, Any]) -> dict[str, str]:
        home = next(home for home, copy in self.by_home.items() if path.is_relative_to(copy.tree))
        record, name = records[home], os.path.relpath(path, self.by_home[home].folder)
        digest = record["sources"].get(name) or record["too_large"][name]
        return {"path": snapshot.saved_path(record, name), "sha256": digest}


def _empty_record(home: str) -> snapshot.FolderRecord:
    return {"source_folder": home, "sources": {}, "left_out": []}


def _earlier_record(manifest: Mapping[str, Any], home: str) -> snapshot.FolderRecord:
    """What the manifest already says of the files in that folder of the run."""
    if "sources" in manifest:
        for record in snapshot.folder_records(manifest):
            if Path(record["source_folder"]).is_relative_to(home):
                return record
    return _empty_record(home)


def _notes(savers: Collection["_FolderSaver"]) -> list[str]:
    notes = [note for saver in savers for note in saver.notes]
    if private := [name for saver in savers for name in saver.private]:
        notes.append(
            "Saved because the run used it, though only its owner may read it: "
            f"{', '.join(private)}. Think of that before you send the run."
        )
    return notes


class _FolderSaver:
    """Brings one folder of the run up to date with its working copy."""

    def __init__(
        self, run_folder: Path, home: str, copy: WorkingCopy, record: snapshot.FolderRecord
    ) -> None:
        self._run_folder, self._home, self._copy = run_folder, home, copy
        self._folder = Path(record["source_folder"])
        self._sources = dict(record["sources"])
        self._too_large = dict(record.get("too_large", {}))
        self.notes: list[str] = []
        # The private files among those that it has saved, by their paths in the run.
        self.private: list[str] = []

    def save(self, left_out: list[str]) -> dict[str, Any]:
        """Returns the folder's record. `left_out` names the large files that were not pinned."""
        files = {self._name(path): path for path in sorted(self._copy.pinned())}
        modules = {name: self._name(root) for name, root in self._copy.modules().items()}
        directory = self._copy.working_directory()
        directory_name = self._name(directory) if directory else None
        names = [*files, *modules.values(), directory_name or "."]
        self._make_room(max(Path(name).parts.count("..") for name in names))
        (self._run_folder / self._folder).mkdir(parents=True, exist_ok=True)
        for name, path in files.items():
            if name not in self._sources and name not in self._too_large:
                self._save_file(name, path)
        return {
            "source_folder": self._folder.as_posix(),
            "sources": dict(sorted(self._sources.items())),
            "too_large": self._too_large,
            "modules": modules,
            "working_directory": directory_name,
            "left_out": [name for name in left_out if name not in files],
        }

    def _name(self, path: Path) -> str:
        """The path relative to the folder, which may start with `..`."""
        return os.path.relpath(path, self._copy.folder)

    def _make_room(self, levels: int) -> None:
        """Moves the saved folder down, until so many levels above it lie inside its home.

        Files from outside keep their place beside it, so that `../common/x.cuh` still works.
        """
        inner = self._folder.relative_to(self._home)
        if levels <= len(inner.parts):
            return
        parts = self._copy.folder.parts
        added = Path(*parts[len(parts) - levels : len(parts) - len(inner.parts)])
        home = self._run_folder / self._home
        if home.exists():
            moved = home.rename(home.with_name(f".{home.name}.draft"))
            (home / added).parent.mkdir(parents=True)
            moved.rename(home / added)
        self._folder = self._home / added / inner

    def _save_file(self, name: str, path: Path) -> None:
        limit_bytes = MAX_DATA_FILE_BYTES if self._home.startswith(DATA) else MAX_COPIED_BYTES
        if path.stat().st_size > limit_bytes:
            self._too_large[name] = snapshot.sha256(path)
            self.notes.append(f"{name} is too large to save, so `rerun` needs the original.")
            return
        saved = Path(os.path.normpath(self._run_folder / self._folder / name))
        saved.parent.mkdir(parents=True, exist_ok=True)
        with replacing(saved) as draft:
            # Nobody else may open it before it has its own permissions.
            draft.touch(mode=0o600)
            shutil.copyfile(path, draft)
            if self._was_private(path):
                draft.chmod(path.stat().st_mode & 0o700)
                self.private.append(str(saved.relative_to(self._run_folder)))
            else:
                shutil.copymode(path, draft)
        self._sources[name] = snapshot.sha256(saved)

    def _was_private(self, path: Path) -> bool:
        """Whether the file is private, or a folder between it and the experiment's."""
        between = [
            folder for folder in path.parents if not self._copy.folder.is_relative_to(folder)
        ]
        originals = map(self._copy.original_of, between)
        return is_private(path) or any(
            folder.exists() and is_private(folder) for folder in originals
        )

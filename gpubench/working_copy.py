"""A job's private view of the user's files, which later edits do not reach.

It is a temporary folder that mirrors the file system. Each entry starts as a link to the original,
so every relative path works as it does in the experiment's own folder. *Pinning* a file replaces
its link by a copy, and lists it as used. A run saves the pinned files, and nothing else.

All state is on disk, because the job, its compilers and its workers each pin what they read.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

# The name of the folder that stands for `/`.
TREE = "gpubench-working-copy"
# A larger file is listed as used, but is read where it is.
MAX_COPIED_BYTES = 256 * 2**20
# So is a file in a folder that has more entries than this.
_MOST_LINKS = 20_000
# Far above the experiment, a crowded folder such as /tmp is not worth its links.
_MOST_DISTANT_LINKS = 200


@dataclass(frozen=True)
class WorkingCopy:
    # Holds the tree, and the lists that describe it.
    root: Path

    @classmethod
    def create(
        cls,
        root: Path,
        folder: Path,
        repository: Path | None,
        shared: Path | None = None,
        checkout: Path | None = None,
    ) -> WorkingCopy:
        """Mirrors the surroundings of `folder`.

        `shared` is a folder that keeps the first content seen of each file, for a sweep's jobs.
        `checkout` holds another revision of the repository, which is then mirrored in its place.
        """
        copy = cls(root.resolve())
        copy.tree.mkdir(parents=True)
        settings = {
            "folder": folder,
            "repository": repository,
            "shared": shared,
            "checkout": checkout,
        }
        (root / "settings.json").write_text(json.dumps(settings, default=str))
        for original in (*reversed(folder.parents), folder):
            path = copy.path_of(original)
            if path.is_symlink():
                path.unlink()
            path.mkdir(exist_ok=True)
            is_near = original == folder.parent or original.is_relative_to(repository or folder)
            content = original
            if checkout and repository and original.is_relative_to(repository):
                content = checkout / original.relative_to(repository)
            _link_entries(content, path, _MOST_LINKS if is_near else _MOST_DISTANT_LINKS)
        return copy

    @classmethod
    def around(cls, path: Path) -> WorkingCopy | None:
        """The working copy that `path` lies in, if any."""
        if TREE not in path.parts:
            return None
        return cls(Path(*path.parts[: path.parts.index(TREE)]))

    @property
    def tree(self) -> Path:
        return self.root / TREE

    @property
    def folder(self) -> Path:
        """The folder that it was made for, inside the tree."""
        return self.path_of(self._settings["folder"])

    @property
    def repository(self) -> Path | None:
        """The original git repository that the folder lies in."""
        return self._settings.get("repository")

    @cached_property
    def _settings(self) -> dict[str, Path]:
        saved = json.loads((self.root / "settings.json").read_text())
        return {name: Path(text) for name, text in saved.items() if text}

    def path_of(self, original: Path) -> Path:
        original, checkout = normalized(original), self._settings.get("checkout")
        if checkout and original.is_relative_to(checkout):
            original = self._settings["repository"] / original.relative_to(checkout)
        return self.tree / original.relative_to("/")

    def original_of(self, path: Path) -> Path:
        return "/" / path.relative_to(self.tree)

    def pin(self, path: Path) -> bool:
        """Lists the file as used. Returns whether it has only now become a copy."""
        path = normalized(path)
        if not (path.is_relative_to(self.tree) and _is_behind_link(path) and path.is_file()):
            return False
        with FileLock(self.root / "lock"):
            if not _is_behind_link(path):
                return False
            fits = path.stat().st_size <= MAX_COPIED_BYTES and self.open_folder(path.parent)
            if fits:
                replace_by_copy(path, self._first_seen(path.readlink()))
            if fits or path not in self.pinned():
                self._list_as_pinned(path)
            return fits

    def put(self, path: Path, content: Path | bytes) -> None:
        """Pins `path` with that content, or that file's, whatever the original holds."""
        self.open_folder(path.parent, force=True)
        if isinstance(content, bytes):
            path.unlink(missing_ok=True)
            path.write_bytes(content)
        elif content.stat().st_size <= MAX_COPIED_BYTES:
            replace_by_copy(path, self._first_seen(content))
        else:
            path.unlink(missing_ok=True)
            path.symlink_to(content)
        self._list_as_pinned(path)

    def open_folder(self, folder: Path, force: bool = False) -> bool:
        """Makes it a real folder, with a link for each entry. False if it has too many of them."""
        if folder == self.tree or (folder.is_dir() and not _is_behind_link(folder)):
            return True
        if not self.open_folder(folder.parent, force):
            return False
        draft = self.root / "folder.draft"
        draft.mkdir(exist_ok=True)
        if folder.is_symlink():
            if not _link_entries(folder.readlink(), draft, _MOST_LINKS) and not force:
                return False
            folder.unlink()
        draft.rename(folder)
        return True

    def pinned(self) -> dict[Path, int]:
        """Each pinned file, with the modification time in ns that it had then."""
        return {Path(path): time_ns for path, time_ns in self._read("files")}

    def add_module(self, name: str, import_root: Path) -> None:
        """Notes the folder of the tree in which a top-level Python module or package was found."""
        self._append("modules", [name, str(import_root)])

    def modules(self) -> dict[str, Path]:
        return {name: Path(import_root) for name, import_root in self._read("modules")}

    def set_working_directory(self, folder: Path) -> None:
        """Notes the folder of the tree from which the user's code has opened a relative path."""
        if self.working_directory() != folder:
            self._append("working_directory", str(folder))

    def working_directory(self) -> Path | None:
        return next(map(Path, reversed(self._read("working_directory"))), None)

    def progress(self) -> int:
        """A number that grows whenever a file is pinned, or anything else is noted."""
        return sum(path.stat().st_size for path in self.root.glob("*.jsonl"))

    def entries(self, folder: Path) -> Iterator[Path]:
        """The files and links below a real folder of the tree. No link is followed."""
        for entry in list(os.scandir(folder)):
            if entry.is_dir(follow_symlinks=False):
                yield from self.entries(Path(entry.path))
            else:
                yield Path(entry.path)

    def remember(self, originals: Iterable[Path]) -> None:
        """Keeps the present content of these files, in case they are pinned later."""
        self._first_seen_folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._first_seen_folder / "lock"):
            for original in originals:
                if not (kept := self._first_seen_path(original)).exists():
                    replace_by_copy(kept, original)

    def _first_seen(self, original: Path) -> Path:
        """The file to copy: the original as it was remembered, or as a sweep first read it."""
        if "shared" in self._settings:
            self.remember([original])
        kept = self._first_seen_path(original)
        return kept if kept.exists() else original

    @property
    def _first_seen_folder(self) -> Path:
        return self._settings.get("shared", self.root / "first_seen")

    def _first_seen_path(self, original: Path) -> Path:
        # The name gives no path away.
        return self._first_seen_folder / hashlib.sha256(bytes(original)).hexdigest()

    def _list_as_pinned(self, path: Path) -> None:
        self._append("files", [str(path), path.stat().st_mtime_ns])

    def _append(self, name: str, value: object) -> None:
        with (self.root / f"{name}.jsonl").open("a") as file:
            file.write(json.dumps(value) + "\n")

    def _read(self, name: str) -> list[Any]:
        with suppress(FileNotFoundError), (self.root / f"{name}.jsonl").open() as file:
            return [json.loads(line) for line in file if line.endswith("\n")]
        return []


def pin(path: Path) -> bool:
    """Call this before reading a file of the user's. Outside a working copy, it does nothing.

    Returns True if the file could still change until now, so that an earlier read does not count.
    """
    copy = WorkingCopy.around(path)
    return copy.pin(path) if copy else False


def original(path: Path) -> Path:
    """The user's own path for one in a working copy. Any other path is returned as it is."""
    copy = WorkingCopy.around(path)
    return copy.original_of(path) if copy else path


def normalized(path: Path) -> Path:
    """Absolute and without `..`, but with links as they are: a linked file keeps its name."""
    return Path(os.path.normpath(path.absolute()))


def _is_behind_link(path: Path) -> bool:
    return path.resolve() != path


def _link_entries(original: Path, folder: Path, most: int) -> bool:
    """Fills `folder` with a link to each entry of `original`. False if there are too many."""
    names = []
    # Some folders may be entered, but not listed.
    with suppress(OSError):
        names = [entry.name for entry in original.iterdir()]
    if len(names) > most:
        return False
    for name in names:
        # Python would load the compiled form of a module, and never read its source.
        if name != "__pycache__":
            (folder / name).symlink_to(original / name)
    return True


def replace_by_copy(path: Path, content: Path) -> None:
    """Copies the file `content` to `path`, with its date and permissions. It appears whole."""
    draft = path.with_name(f".{os.urandom(8).hex()}.draft")
    shutil.copy2(content, draft)
    draft.replace(path)

"""The files that differ between the working tree and the revision of a run with `against=`."""

import os
import re
from dataclasses import dataclass
from difflib import unified_diff
from itertools import islice
from pathlib import Path

from gpubench.compile.header_folders import INDEX, SAVED_HEADERS
from gpubench.store import snapshot
from gpubench.store.folder import AGAINST, inside
from gpubench.store.run import Run

# Of the files that the revision lacks, only these count. A run also saves notes and the like.
_CODE_SUFFIXES = (".py", ".cu", ".cuh", ".h", ".hpp", ".cpp", ".cc", ".c", ".inl", ".yaml")
# Where a run keeps a header from CPATH or an absolute -I, which says nothing to a reader.
_SAVED_HEADERS = re.compile(rf".*{SAVED_HEADERS}/\d+/")
_MOST_BYTES = 2**20
_MOST_LINES = 1000


@dataclass(frozen=True)
class SourceChange:
    # Relative to the repository.
    name: str
    # The run's copies. None for a version that does not use the file.
    old: Path | None
    new: Path | None

    def diff(self) -> list[str]:
        """The lines of a unified diff, without its two lines of file names."""
        old, new = _lines(self.old), _lines(self.new)
        if old is None or new is None:
            return ["@@ not text, or too long to show @@"]
        lines = list(islice(unified_diff(old, new, lineterm=""), 2, _MOST_LINES + 3))
        if len(lines) > _MOST_LINES:
            lines[-1] = "@@ cut short: the run's folder has both files whole @@"
        return lines


def source_changes(run: Run) -> list[SourceChange]:
    """Empty for a run without `against`."""
    if not run.manifest.get("against"):
        return []
    old, new = _saved_files(run, of_revision=True), _saved_files(run, of_revision=False)
    added = [
        name for name in run.manifest["against"]["added_files"] if name.endswith(_CODE_SUFFIXES)
    ]
    changes = []
    for name in sorted({*old, *added}):
        old_path, old_hash = old.get(name, (None, None))
        new_path, new_hash = new.get(name, (None, None))
        if old_hash != new_hash and not name.endswith(f"{SAVED_HEADERS}/{INDEX}"):
            changes.append(SourceChange(_SAVED_HEADERS.sub("", name), old_path, new_path))
    # A checkout may give a file other line endings, which is no edit.
    return [change for change in changes if change.diff()]


def uses_revision(run: Run) -> bool:
    """Whether any file of the old variants came from the revision, and not the working tree."""
    names = _saved_files(run, of_revision=True).keys() - run.manifest["against"]["borrowed_files"]
    return any(not name.endswith(f"{SAVED_HEADERS}/{INDEX}") for name in names)


def _saved_files(run: Run, of_revision: bool) -> dict[str, tuple[Path, str]]:
    """By its path in the repository, the copy and the hash of each file of one version."""
    files = {}
    for home, place in run.manifest["against"]["places"].items():
        for record in snapshot.folder_records(run.manifest):
            is_here = Path(record["source_folder"]).is_relative_to(home)
            if is_here and home.startswith(AGAINST) == of_revision:
                for name, digest in record["sources"].items():
                    copy = inside(run.folder, snapshot.saved_path(record, name))
                    files[os.path.normpath(f"{place}/{name}")] = copy, digest
    return files


def _lines(path: Path | None) -> list[str] | None:
    """None for a file that is missing, large or binary."""
    if path is None:
        return []
    if not path.is_file() or path.stat().st_size > _MOST_BYTES:
        return None
    content = path.read_bytes()
    return None if b"\0" in content else content.decode("utf-8-sig", "replace").splitlines()

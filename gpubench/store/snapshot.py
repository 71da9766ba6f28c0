"""Reads the manifest's record of the files that a run saved, in `source/` and beside it."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpubench.store.folder import AGAINST, BASES, SOURCE, inside

# The record of one saved folder: `source_folder`, `sources` and `left_out`. Runs of earlier
# releases lack its other keys: `too_large`, `modules` and `working_directory`.
FolderRecord = Mapping[str, Any]


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folder_records(manifest: Mapping[str, Any]) -> list[FolderRecord]:
    """Those of the experiment, of its bases, and of every other folder that the run read from."""
    return [*_experiment_records(manifest), *manifest.get("other_folders", ())]


def kept_folders(run_folder: Path, manifest: Mapping[str, Any]) -> tuple[Path, ...]:
    """`Experiment.folders`, from the run's own copies."""
    records = _experiment_records(manifest)
    return tuple(inside(run_folder, record["source_folder"]) for record in records)


def revision_folders(run_folder: Path, manifest: Mapping[str, Any]) -> tuple[Path, ...]:
    """The same, for the revision that the run was timed against."""
    homes = f"{AGAINST}/{SOURCE}", f"{AGAINST}/{BASES}"
    names = [record["source_folder"] for record in manifest["other_folders"]]
    return tuple(inside(run_folder, name) for name in names if name.startswith(homes))


def old_variants(manifest: Mapping[str, Any]) -> set[str]:
    """The variants named `NAME@REV`, of a run with `against=REV`."""
    return set(manifest["against"]["variants"].values()) if manifest.get("against") else set()


def kept_files(
    run_folder: Path, manifest: Mapping[str, Any], key: str = "files"
) -> dict[str, Path]:
    """The run's copy of each data file or, with that key, of each of its `outside_sources`."""
    return {name: inside(run_folder, file["path"]) for name, file in manifest.get(key, {}).items()}


def missing_data_files(run_folder: Path, manifest: Mapping[str, Any]) -> list[str]:
    """The copies of data files that the run should have, and lacks."""
    paths = {file["path"] for file in manifest["files"].values()} - _too_large(manifest)
    return [path for path in sorted(paths) if not inside(run_folder, path).is_file()]


def edited(run_folder: Path, manifest: Mapping[str, Any]) -> list[str]:
    """The run's copies that are missing, or no longer what ran."""
    hashes = {file["path"]: file["sha256"] for file in manifest["files"].values()}
    for record in folder_records(manifest):
        for name, digest in record["sources"].items():
            hashes[saved_path(record, name)] = digest
    copies = {
        name: inside(run_folder, name) for name in sorted(hashes.keys() - _too_large(manifest))
    }
    return [
        name for name, copy in copies.items() if not copy.is_file() or sha256(copy) != hashes[name]
    ]


def saved_path(record: FolderRecord, name: str) -> str:
    """Where in the run one of a folder's files lies."""
    return os.path.normpath(f"{record['source_folder']}/{name}")


def _too_large(manifest: Mapping[str, Any]) -> set[str]:
    """Where the files would lie that were too large to save."""
    records = folder_records(manifest)
    return {saved_path(record, name) for record in records for name in record.get("too_large", ())}


def _experiment_records(manifest: Mapping[str, Any]) -> list[FolderRecord]:
    return [manifest, *manifest.get("bases", ())]

"""What every release has saved, so that a folder which lacks it is damaged, and not merely old.

A key or a column that a release adds must never be required here.
"""

import sys
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gpubench.errors import InputError
from gpubench.store.columns import PARAM_PREFIX
from gpubench.store.folder import MANIFEST, RESULTS_PARQUET, SAMPLES_PARQUET

_REMEDY = "Restore it from an unedited copy of the run."
# Without one of these, an answer would be wrong.
_NEEDED = {
    RESULTS_PARQUET: """
        experiment variant problem knobs seed timing timer status best time_us time_low_us
        time_high_us speedup speedup_low speedup_high verdict baseline_knobs""",
    SAMPLES_PARQUET: "experiment variant problem knobs phase block time_us",
}
# Without one of these, it only says less.
_EXPECTED = {
    RESULTS_PARQUET: """
        device message warning parent change parent_knobs parent_speedup parent_speedup_low
        parent_speedup_high parent_verdict bytes gb_per_s copy_share ops gops_per_s host_us setup_us
        launch_floor_us launches rounds copies_bytes sm_clock_mhz inputs_hash blocks block_threads
        occupancy registers spill_bytes stack_bytes shared_bytes code sass_hash instructions
        global_loads global_stores load_width_bytes loads_in_flight shared_accesses local_accesses
        atomics barriers branches special_reads""",
    SAMPLES_PARQUET: "round position launches elapsed_us",
}


class _Keys(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


class _DeviceKeys(_Keys):
    name: str
    kind: str
    arch: str
    sm_count: int
    clock_mhz: int
    uuid: str | None
    driver: str | None


class _SettingsKeys(_Keys):
    margin: float
    profile: bool | str


class _DataFileKeys(_Keys):
    path: str
    sha256: str


class _SnapshotKeys(_Keys):
    source_folder: str
    sources: dict[str, str]
    left_out: list[str]
    too_large: dict[str, str] = {}
    modules: dict[str, str] = {}
    working_directory: str | None = None


class _VerdictKeys(_Keys):
    status: str
    message: str
    point: str


class _AgainstKeys(_Keys):
    revision: str
    commit: str
    config: dict[str, Any]
    variants: dict[str, str]
    new: list[str]
    removed: list[str]
    unfit: dict[str, str]
    places: dict[str, str]
    added_files: list[str]
    borrowed_files: list[str]


class _JobKeys(_Keys):
    job: int
    folder: str
    overrides: list[str]
    error: str | None
    complete: bool


class _ManifestKeys(_Keys):
    kind: Literal["run", "sweep"]
    complete: bool
    experiment: str
    question: str
    variants: list[str]
    params: list[str]
    seed: int | None
    started: str | None
    finished: str | None
    copy_gb_per_s: float | None
    clocks: dict[str, Any] | None
    compiler: str
    flags: list[str]
    notes: list[Any]
    packages: dict[str, Any]
    git_commit: str | None
    overrides: list[str]
    config: dict[str, Any]


class _RunKeys(_ManifestKeys, _SnapshotKeys):
    variants: list[str] = Field(min_length=1)
    resumed: list[str]
    device: _DeviceKeys
    settings: _SettingsKeys
    files: dict[str, _DataFileKeys]
    plan: dict[str, Any]
    bases: list[_SnapshotKeys] = []
    other_folders: list[_SnapshotKeys] = []
    outside_sources: dict[str, _DataFileKeys] = {}
    against: _AgainstKeys | None = None
    against_sources: dict[str, _DataFileKeys] = {}
    cpu_check: dict[str, _VerdictKeys] = {}


class _SweepKeys(_ManifestKeys):
    # These hold only what its jobs agree on.
    device: dict[str, Any]
    settings: dict[str, Any]
    sources: dict[str, Any]
    files: dict[str, Any]
    jobs: list[_JobKeys]


class _ConfigKeys(_Keys):
    experiment: str
    variants: dict[str, Any]


class _RepeatableKeys(_Keys):
    experiment: str
    config: _ConfigKeys


class _RepeatableSweepKeys(_Keys):
    jobs: list[_RepeatableKeys]


def check_keys(folder: Path, manifest: Mapping[str, Any]) -> None:
    is_sweep = manifest.get("kind", "sweep" if "jobs" in manifest else "run") == "sweep"
    _check(folder, manifest, _SweepKeys if is_sweep else _RunKeys)


def check_repeatable(folder: Path, manifest: Mapping[str, Any]) -> None:
    """Checks the keys that only `rerun` and `resume` read."""
    _check(
        folder, manifest, _RepeatableSweepKeys if manifest["kind"] == "sweep" else _RepeatableKeys
    )


def check_columns(path: Path, columns: Collection[str], manifest: Mapping[str, Any]) -> None:
    needed = _NEEDED[path.name].split() + ["job"] * (manifest["kind"] == "sweep")
    if path.name == RESULTS_PARQUET:
        needed += [PARAM_PREFIX + name for name in manifest["params"]]
    if lacking := _lacking(needed, columns):
        raise InputError(f"{path} is damaged: it has no column {lacking}. {_REMEDY}")
    if lacking := _lacking(_EXPECTED[path.name].split(), columns):
        _say_once(f"warning: {path} has no column {lacking}, so that is left empty. {_REMEDY}")


def _check(folder: Path, manifest: Mapping[str, Any], model: type[BaseModel]) -> None:
    try:
        model.model_validate(manifest)
    except ValidationError as error:
        faults = []
        for each in error.errors():
            key = ".".join(map(str, each["loc"]))
            missing = each["type"] == "missing"
            faults.append(f"it has no key '{key}'" if missing else f"'{key}' has a wrong value")
        more = f", and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise InputError(
            f"{folder / MANIFEST} is damaged: {', '.join(faults[:3])}{more}. {_REMEDY}"
        ) from None


def _lacking(names: Iterable[str], columns: Collection[str]) -> str:
    return " or ".join(f"'{name}'" for name in names if name not in columns)


@cache
def _say_once(text: str) -> None:
    """One command may load a run several times."""
    print(f"gpubench: {text}", file=sys.stderr)

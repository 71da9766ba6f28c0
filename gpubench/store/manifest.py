"""`manifest.json`: what ran, on what, and whether it finished."""

import json
import platform
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from gpubench.config.job import Job
from gpubench.errors import InputError
from gpubench.git import GitError, git
from gpubench.model import Card
from gpubench.store import required
from gpubench.store.folder import HYDRA, MANIFEST, UNFINISHED, replacing
from gpubench.store.portable import portable_data

Manifest = dict[str, Any]

# Raised only when an older release would misread a newer run. New keys and columns do not count.
FORMAT_VERSION = 1

# Those that can change a time, an input or a reference answer.
_PACKAGES = (
    "gpubench-cupy",
    "cupy-cuda13x",
    "cupy-cuda12x",
    "cuda-bindings",
    "nvidia-cuda-nvrtc",
    "nvidia-cuda-runtime",
    "nvidia-cuda-cccl",
    "nvidia-cuda-nvdisasm",
    "nvidia-cusparse",
    "nvidia-cuda-nvrtc-cu12",
    "nvidia-cuda-runtime-cu12",
    "nvidia-cuda-cccl-cu12",
    "nvidia-cusparse-cu12",
    "nvidia-cuda-nvcc",
    "nvidia-cublas",
    "torch",
    "triton",
    "numba-cuda",
    "numpy",
    "scipy",
    "ml-dtypes",
    "moderngl",
    "pyopencl",
    "hydra-core",
)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def describe(job: Job, card: Card, compiler: str) -> Manifest:
    """The manifest of a run that is about to start."""
    experiment = job.experiment
    return {
        "format_version": FORMAT_VERSION,
        "kind": "run",
        "complete": False,
        "experiment": experiment.name,
        "question": experiment.question,
        "variants": [variant.name for variant in experiment.variants],
        "params": job.param_names,
        "seed": job.settings.seed,
        "started": now(),
        "finished": None,
        "resumed": [],
        "device": {**asdict(card.info), "uuid": card.uuid, "driver": card.driver},
        "copy_gb_per_s": None,
        "block_start_ns": None,
        "clocks": {},
        "compiler": compiler,
        "flags": [],
        "notes": [],
        "packages": dict(_versions()),
        "git_commit": _git_commit(job),
        "settings": asdict(job.settings),
        "overrides": without_hydra(job.overrides),
        "config": job.config,
    }


def without_hydra(overrides: Iterable[str]) -> list[str]:
    """Hydra's own overrides name one machine's folders and queues, and change no result."""
    return [text for text in overrides if not text.lstrip("+~").startswith(("hydra.", "hydra/"))]


def write(folder: Path, manifest: Mapping[str, Any]) -> None:
    """Saves the manifest, without any absolute path but those in the user's config."""
    jobs = manifest.get("jobs", [])
    configs = [manifest["config"], *(job.get("config") for job in jobs)]
    written = json.dumps(configs, ensure_ascii=False)
    saved = dict(manifest)
    for key in saved.keys() & {"flags", "notes", "cpu_check"}:
        saved[key] = portable_data(saved[key], written)
    if jobs:
        saved["jobs"] = [{**job, "error": portable_data(job["error"], written)} for job in jobs]
    with replacing(folder / MANIFEST) as draft:
        draft.write_text(json.dumps(saved, indent=2) + "\n")


def read(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(_why_no_run(folder))
    try:
        manifest = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from None
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{folder} is not a gpubench run: its {MANIFEST} has no format_version.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format_version {version}, and this gpubench reads up to "
            f"{FORMAT_VERSION}. Upgrade gpubench to open it."
        )
    required.check_keys(folder, manifest)
    return manifest


def _why_no_run(folder: Path) -> str:
    if not folder.exists():
        return f"{folder} does not exist. Give the folder of a run or a sweep."
    if not folder.is_dir():
        return f"{folder} is a file. Give the folder of a run or a sweep, such as {folder.parent}."
    if (folder / HYDRA).is_dir() or (folder / UNFINISHED).is_dir():
        return f"{folder} holds no results: that run stopped before it began. Start it again."
    below = [*folder.glob(f"*/{MANIFEST}")] or [*folder.glob(f"*/*/{MANIFEST}")]
    hint = f"Did you mean {max(below).parent}?" if below else "Give the folder that a run printed."
    return f"{folder} is not a gpubench run: it has no {MANIFEST}. {hint}"


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _git_commit(job: Job) -> str | None:
    """The checked-out commit, if git tracks the experiment. A rerun has that of the first run."""
    if job.saved_run:
        return read(job.saved_run)["git_commit"]
    if not job.experiment.folders:
        return None
    file = job.experiment.file
    try:
        is_tracked = bool(git(file.parent, "ls-files", "--", file.name))
        return git(file.parent, "rev-parse", "HEAD") if is_tracked else None
    except GitError:
        return None

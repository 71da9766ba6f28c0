"""Writes `.hydra/` and `multirun.yaml` as Hydra would, but without this machine's paths."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

# gpubench adds these overrides itself. Saved, they would give away a path, and go stale on a move.
_NOT_SAVED = ("hydra.run.dir=", "hydra.sweep.dir=", "hydra.output_subdir=")


def save_job_config(config: DictConfig, hydra_section: Any, hydra_folder: Path) -> None:
    hydra = _without_paths(hydra_section)
    files = {
        "config": _own_keys(config),
        "hydra": {"hydra": hydra},
        "overrides": hydra["overrides"]["task"],
    }
    hydra_folder.mkdir(exist_ok=True)
    for name, content in files.items():
        OmegaConf.save(content, hydra_folder / f"{name}.yaml")


def save_sweep_config(config: DictConfig, sweep_folder: Path) -> None:
    content = {"hydra": _without_paths(config.hydra), **_own_keys(config)}
    OmegaConf.save(OmegaConf.create(content), sweep_folder / "multirun.yaml")


def _own_keys(config: DictConfig) -> dict[str, Any]:
    data: Any = OmegaConf.to_container(config)
    return {key: value for key, value in data.items() if key != "hydra"}


def _without_paths(hydra_section: Any) -> Any:
    hydra: Any = OmegaConf.to_container(hydra_section)
    hydra["run"]["dir"] = hydra["sweep"]["dir"] = "."
    hydra["runtime"] |= {"cwd": ".", "output_dir": ".", "config_sources": []}
    overrides = hydra["overrides"]
    overrides["hydra"] = [line for line in overrides["hydra"] if not line.startswith(_NOT_SAVED)]
    # Hydra fills these in from the environment, which may hold secrets as well as paths.
    for name in hydra["job"]["env_copy"]:
        hydra["job"]["env_set"].pop(name, None)
    return hydra

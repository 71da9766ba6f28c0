"""The job for variants and settings that were given in Python, with no file."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from gpubench.config.job import Experiment, Job
from gpubench.config.paths import CONF
from gpubench.config.problems import listed_problems
from gpubench.config.schema import Config, blaming
from gpubench.model import Settings
from gpubench.variants.variant import Variant

NAME = "measure"
_ORIGIN = Path("gpubench.measure")


def given_job(
    variants: Sequence[Variant],
    params: Mapping[str, Any],
    settings: Mapping[str, Any],
    problems: Sequence[Mapping[str, Any]] | None = None,
) -> Job:
    names: dict[str, Any] = {variant.name: {} for variant in variants}
    config = {**_defaults(), **settings, "experiment": NAME, "params": params, "variants": names}
    if problems is not None:
        config["problems"] = problems
    # An experiment's file may not turn the check off.
    is_checked = config["check"] is not False
    with blaming(_ORIGIN, ()):
        valid = Config.model_validate(config if is_checked else config | {"check": True})
        all_params = valid.all_params()
    experiment = Experiment(
        name=NAME,
        file=_ORIGIN,
        folders=(),
        question="Which is faster?" if len(variants) > 1 else "How long does it take?",
        params=all_params,
        problems=listed_problems(valid.problems),
        small={},
        variants=tuple(variants),
        files={},
        searched=valid.search_s is not None,
    )
    return Job(experiment, replace(valid.settings(), check=is_checked and valid.check), config)


def was_given(manifest: Mapping[str, Any]) -> bool:
    """Whether `measure` made the run, or all the sweep's jobs. Any other has sources."""
    return manifest["config"].get("experiment") == NAME and not manifest["sources"]


@cache
def _defaults() -> dict[str, Any]:
    saved = yaml.safe_load((CONF / "config.yaml").read_text())
    return {field.name: saved[field.name] for field in fields(Settings)}

"""Composes conf/config.yaml, an experiment.yaml and the command line, through Hydra."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.errors import ConfigCompositionException, HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from gpubench.compile import wheels
from gpubench.config.job import Job
from gpubench.config.listing import with_listed_problems
from gpubench.config.loader import CONFIG_NAME, Loader
from gpubench.config.overrides import parsed, quoted, tidy
from gpubench.config.paths import built_ins
from gpubench.config.reader import SHARED_NAMES
from gpubench.config.schema import Config, job_from_config
from gpubench.config.tree import ROOT, Tree, literal
from gpubench.errors import InputError, suggest

_EXTRAS = {
    "hydra/launcher/joblib": "joblib",
    "hydra/launcher/submitit_local": "slurm",
    "hydra/launcher/submitit_slurm": "slurm",
    "hydra/sweeper/optuna": "optuna",
}


def compose(loader: Loader, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
    """The config for these overrides, not yet validated."""
    with hydra_errors():
        try:
            return loader.load_configuration(CONFIG_NAME, list(overrides), mode)
        except ConfigCompositionException:
            others = [line for line in overrides if not line.startswith("~")]
            if len(others) < len(overrides):
                _check_removals(loader.load_configuration(CONFIG_NAME, others, mode), overrides)
            raise


def job_of(loader: Loader, config: DictConfig, overrides: Sequence[str]) -> Job:
    """The validated job of a composed config."""
    tree = loader.tree(overrides)
    data = _final_data(config, tree, overrides)
    own = [line for line in overrides if not parsed(line).is_hydra_override()]
    job = job_from_config(data, tree.folders, tree.name, own, file=tree.file)
    return replace(job, config_files=dict(tree.contents), config_dir=loader.config_dir)


def compose_job(experiment: str | Path, overrides: Sequence[str] = ()) -> Job:
    lines, loader = tidy([experiment_override(experiment), *overrides]), Loader()
    return job_of(loader, compose(loader, lines), lines)


def compose_revision(
    job: Job, old_path: Callable[[Path], Path]
) -> tuple[dict[str, Any], tuple[Path, ...]]:
    """The job's config, composed from a git revision's files, and the folders of those.

    An override counts if it fits: it may name a key that the revision does not have yet.
    """
    loader = Loader(old_path(job.config_dir.resolve()) if job.config_dir else None)
    lines = [experiment_override(old_path(job.experiment.file))]
    overrides = [line for line in job.overrides if parsed(line).key_or_group != "experiment"]
    try:
        config = compose(loader, [*lines, *overrides])
        lines += overrides
    except InputError:
        config = compose(loader, lines)
        for line in overrides:
            with suppress(InputError):
                config = compose(loader, [*lines, line])
                lines.append(line)
    tree = loader.tree(lines)
    return _final_data(config, tree, lines) | {"experiment": job.config["experiment"]}, tree.folders


def experiment_override(experiment: str | Path) -> str:
    """The `experiment=` for a name or a path. A relative path stays one, since runs record it."""
    text = str(experiment)
    if isinstance(experiment, Path) and not text.startswith(("/", "./", "../")):
        text = f"./{text}"
    return f"experiment={text if text in built_ins() else quoted(literal(text))}"


def _final_data(config: DictConfig, tree: Tree, overrides: Sequence[str]) -> dict[str, Any]:
    """The config as plain data, without the keys that its overrides have displaced."""
    try:
        data = _plain(config, tree.file)
    except OmegaConfBaseException as error:
        raise InputError(f"{tree.file}: {_error_message(error)}") from None
    changes = [parsed(line) for line in overrides]
    data = with_listed_problems(data, tree.folders)
    _let_command_line_win(data, changes)
    _let_problems_replace_params(data, changes, tree)
    _forget_removed_parents(data, changes)
    return data


def _plain(config: DictConfig, file: Path) -> dict[str, Any]:
    """The resolved config, without Hydra's section and the keys that only serve `${...}`."""
    keys = [str(key) for key in config if key != "hydra"]
    users_keys = set(keys).difference(Config.key_names()) | _own_keys_named_like_settings(config)
    for key in users_keys:
        if _is_referred_to(key, config):
            keys.remove(key)
        elif key in config.hydra.runtime.choices:
            raise InputError(
                f"{file}: nothing reads the group '{key}'. Start its files with the line "
                f"'# @package _global_', or refer to their values as ${{{key}.NAME}}."
            )
    # Key by key, because copying a config with long lists would be slow.
    data = {key: config[key] for key in keys}
    for key, value in data.items():
        if OmegaConf.is_config(value):
            data[key] = OmegaConf.to_container(value, resolve=True)
    return data


def _own_keys_named_like_settings(config: DictConfig) -> set[str]:
    """Such a key is the experiment's own if it has keys itself, or the experiment refers to it."""
    experiment = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    return {
        key
        for key in SHARED_NAMES.intersection(config)
        if OmegaConf.is_dict(config[key]) or _is_referred_to(key, experiment)
    }


def _is_referred_to(key: str, config: DictConfig) -> bool:
    return bool(re.search(rf"\$\{{([\w.]+:)?[\s.]*{re.escape(key)}\b", str(config)))


def _check_removals(config: DictConfig, overrides: Sequence[str]) -> None:
    """Hydra's own message for `~variants.tield` offers no names."""
    for line in overrides:
        section, _, key = parsed(line).key_or_group.partition(".")
        names = config.get(section) if line.startswith("~") else None
        if key.isidentifier() and isinstance(names, DictConfig) and key not in names:
            offer = suggest(key, map(str, names))
            raise InputError(f"{line}: there is no '{key}' to remove. {offer}")


def _let_command_line_win(data: dict[str, Any], changes: Sequence[Override]) -> None:
    """A parameter that is set on the command line loses its `small` values."""
    if isinstance(data.get("small"), dict):
        for name in _overridden_keys("params", changes) - _overridden_keys("small", changes):
            data["small"].pop(name, None)


def _let_problems_replace_params(
    data: dict[str, Any], changes: Sequence[Override], tree: Tree
) -> None:
    """Listed problems take the place of another file's parameters with the same names.

    A parameter that is set beside them, or on the command line, stays and is then refused.
    """
    problems, params = data.get("problems"), data.get("params")
    if not isinstance(problems, list) or not isinstance(params, dict):
        return
    kept = _overridden_keys("params", changes)
    _, own_file = tree.config(ROOT) or (None, {})
    if own_file.get("problems"):
        kept |= set(own_file.get("params") or ())
    for problem in problems:
        if isinstance(problem, dict):
            for name in problem.keys() - kept - {"name"}:
                params.pop(name, None)


def _forget_removed_parents(data: dict[str, Any], changes: Sequence[Override]) -> None:
    """A variant whose parent the command line has removed is left without a parent."""
    removed = {change.key_or_group for change in changes if change.is_delete()}
    variants = data.get("variants")
    if not isinstance(variants, dict):
        return
    for variant in variants.values():
        if isinstance(variant, dict) and f"variants.{variant.get('parent')}" in removed:
            variant.update(parent=None, change=None)


def _overridden_keys(section: str, changes: Sequence[Override]) -> set[str]:
    """The keys of a section that the command line sets or removes."""
    names: set[str] = set()
    for change in changes:
        top_key, *inner_keys = change.key_or_group.split(".")
        if top_key == section and inner_keys:
            names.add(inner_keys[0])
        elif top_key == section and isinstance(value := change.value(), dict):
            names.update(value)
    return names


@contextmanager
def hydra_errors() -> Iterator[None]:
    """Turns Hydra's and OmegaConf's complaints into input errors."""
    try:
        yield
    except MissingConfigException as error:
        raise InputError(_missing_option(error)) from None
    except (InputError, OSError):
        raise
    except Exception as error:
        # For some overrides Hydra raises a bare ValueError, TypeError or AssertionError.
        raise InputError(_error_message(error)) from None


def _missing_option(error: MissingConfigException) -> str:
    group, _, name = (error.missing_cfg_file or "").rpartition("/")
    if extra := _EXTRAS.get(f"{group}/{name}"):
        return (
            f"The {name} {group.removeprefix('hydra/')} is not installed. "
            f"Run: {wheels.pip_install(*wheels.extras()[extra])}"
        )
    return f"{group} has no option '{name}'. {suggest(name, error.options or ())}"


def _error_message(error: Exception) -> str:
    cause = error.__cause__ if isinstance(error, HydraException) else error
    if isinstance(cause, ConfigAttributeError | ConfigKeyError) and cause.parent_node is not None:
        keys = [str(key) for key in cause.parent_node]
        offer = suggest(str(cause.key), keys)
        return f"There is no key '{cause.full_key}'. {offer} Put + before a key to add it."
    if isinstance(cause, OmegaConfBaseException):
        return f"{cause.full_key or error}: " + str(cause).partition("\n")[0]
    return str(error)

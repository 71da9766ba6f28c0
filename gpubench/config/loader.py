"""Hydra's loader, with the experiment that the overrides choose on its search path."""

import re
from collections.abc import Sequence
from pathlib import Path
from threading import RLock
from typing import Any, cast

from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.plugins.config_source import ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from gpubench.config.internals import ConfigLoaderImpl, create_config_search_path
from gpubench.config.overrides import parsed
from gpubench.config.paths import CONF, find_experiment, named_experiments, new_folder
from gpubench.config.reader import SHARED_NAMES, read_yaml
from gpubench.config.tree import Tree, TreeSource
from gpubench.config.versions import register_resolver
from gpubench.errors import InputError, suggest

CONFIG_NAME = "config"

# Hydra's plugin registry, resolvers and parser are shared by the whole process.
_LOCK = RLock()


class Loader(ConfigLoader):
    """Composes configs for any experiment. It can be pickled, as launchers need for their jobs."""

    def __init__(self, config_dir: Path | None = None) -> None:
        self.config_dir = config_dir
        self._trees: dict[str, Tree] = {}
        # Hydra asks for groups and sources without saying of which experiment.
        self._latest_overrides: Sequence[str] = ()

    def tree(self, overrides: Sequence[str]) -> Tree:
        """The YAML files of the experiment that the overrides choose."""
        choice = _chosen_experiment(overrides)
        if choice not in self._trees:
            self._trees[choice] = Tree(find_experiment(choice, self.config_dir), self.config_dir)
        return self._trees[choice]

    def load_configuration(
        self, config_name: str | None, overrides: list[str], *args: Any, **kwargs: Any
    ) -> DictConfig:
        with _LOCK:
            lines = self._with_settings_replaced(overrides)
            return self._hydra(overrides).load_configuration(config_name, lines, *args, **kwargs)

    def load_sweep_config(
        self, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        with _LOCK:
            lines = self._with_settings_replaced(sweep_overrides)
            return self._hydra(sweep_overrides).load_sweep_config(master_config, lines)

    def compute_defaults_list(
        self, config_name: str | None, overrides: list[str], run_mode: RunMode
    ) -> Any:
        return self._hydra(overrides).compute_defaults_list(config_name, overrides, run_mode)

    def get_group_options(
        self,
        group_name: str,
        results_filter: ObjectType | None = ObjectType.CONFIG,
        config_name: str | None = None,
        overrides: list[str] | None = None,
    ) -> list[str]:
        if group_name == "experiment" and results_filter != ObjectType.GROUP:
            return sorted(named_experiments(self.config_dir))
        hydra = self._hydra(overrides or self._latest_overrides)
        return hydra.get_group_options(group_name, results_filter, config_name, overrides)

    def list_groups(self, parent_name: str) -> list[str]:
        return self._hydra(self._latest_overrides).list_groups(parent_name)

    def get_search_path(self) -> ConfigSearchPath:
        return self._hydra(self._latest_overrides).get_search_path()

    def get_sources(self) -> list[ConfigSource]:
        return self._hydra(self._latest_overrides).get_sources()

    def _with_settings_replaced(self, overrides: Sequence[str]) -> list[str]:
        """Lets `+mode=x` add the experiment's own key, though there is a setting of that name."""
        tree = self.tree(overrides)
        for line in overrides:
            _refuse_value_for_a_group(tree, line)
        additions = tuple(f"+{name}=" for name in SHARED_NAMES if not tree.options(name))
        return [f"+{line}" if line.startswith(additions) else line for line in overrides]

    def _hydra(self, overrides: Sequence[str]) -> ConfigLoader:
        """Hydra's own loader, set to search conf/ and the chosen experiment."""
        source = TreeSource.path_of(self.tree(overrides))
        self._latest_overrides = overrides
        setup_globals()
        if not OmegaConf.has_resolver("gpubench_folder"):
            # The cache is the config's own, and a sweep's jobs inherit it.
            register_resolver("gpubench_folder", _new_folder, use_cache=True)
        Plugins.instance().register(TreeSource)
        path = create_config_search_path(str(CONF))
        path.append("experiment", source, SearchPathQuery(provider="main"))
        return ConfigLoaderImpl(path)


def as_typed(overrides: Any) -> list[str]:
    """A list under `hydra.overrides`. Reading it directly would resolve any `${...}` in it."""
    return cast(list[str], OmegaConf.to_container(overrides))


def _refuse_value_for_a_group(tree: Tree, line: str) -> None:
    """Where a key is also the name of a group, Hydra takes any value for the name of a file."""
    key, _, value = line.lstrip("+").partition("=")
    if key == "problems" and re.match(r"\[\s*\{", value) and tree.options(key):
        raise InputError(
            f"{line}: this experiment has a folder problems/, so problems= names one of its "
            "files. Save the list there as NAME.yaml, and write +problems=NAME."
        )
    is_one_name = value.isidentifier() and value != "null"
    options = tree.options(key) if key in SHARED_NAMES else {}
    if options and is_one_name and value not in options:
        raise InputError(
            f"{line}: this experiment has a folder {key}/, so {key}= names one of its files. "
            f"{suggest(value, options)} For the setting '{key}', rename that folder."
        )


def _new_folder() -> str:
    return str(new_folder())


def _chosen_experiment(overrides: Sequence[str]) -> str:
    """The last `experiment=`, or the default. A sweep's own config takes its first experiment."""
    for line in reversed(overrides):
        if line.lstrip("+").startswith("experiment="):
            override = parsed(line)
            if override.is_sweep_override():
                override = parsed(f"experiment={next(override.sweep_string_iterator())}")
            return str(OmegaConf.create({"choice": override.value()}).choice)
    return read_yaml(CONF / f"{CONFIG_NAME}.yaml")["experiment"]

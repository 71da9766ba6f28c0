"""The YAML files of one experiment: its own, those that it builds on, and its config groups."""

import re
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gpubench.config.paths import EXPERIMENT_FILE, find_base
from gpubench.config.reader import RESERVED_NAMES, Keys, is_prose, read_config
from gpubench.errors import InputError

# The entry in conf/config.yaml's defaults.
ROOT = "gpubench_experiment"


class Tree:
    """Reads each file once, so that all jobs of a sweep see the same text, wherever they run."""

    def __init__(self, file: Path, config_dir: Path | None) -> None:
        self.file = file
        self.name = file.parent.name if file.name == EXPERIMENT_FILE else file.stem
        self._config_dir = config_dir
        # By the name that Hydra knows: each file's package and content.
        self._configs: dict[str, tuple[str | None, dict[str, Any]]] = {}
        self._files: dict[Path, str] = {}
        # Each file that has been read.
        self.contents: dict[Path, bytes] = {}
        self._add(file, ())
        self.folders = tuple(dict.fromkeys(path.parent for path in self._files))
        own, *bases = self.folders
        self._group_folders = [own, *filter(None, [config_dir]), *bases]

    def config(self, name: str) -> tuple[str | None, dict[str, Any]] | None:
        """The package and the content of what Hydra calls `name`, such as `sizes/large`."""
        name = name.removesuffix(".yaml")
        group, _, option = name.rpartition("/")
        if name not in self._configs and group and (file := self.options(group).get(option)):
            self._configs[name] = self._read(file, tuple(group.split("/")))
        return self._configs.get(name)

    def options(self, group: str) -> dict[str, Path]:
        """The files of a config group, by name."""
        # A folder that is named like a setting is no group: `device=cuda` must still work.
        if not group or group in RESERVED_NAMES:
            return {}
        return {
            file.stem: file
            for folder in reversed(self._group_folders)
            for file in (folder / group).glob("*.yaml")
            if file.name != EXPERIMENT_FILE
        }

    def groups(self, parent: str) -> list[str]:
        """The config groups inside the group `parent`, or at the top if that is empty."""
        names = {
            path.name for folder in self._group_folders for path in (folder / parent).glob("[!.]*/")
        }
        return [name for name in names if self.options(f"{parent}/{name}".lstrip("/"))]

    def _add(self, file: Path, dependents: tuple[Path, ...]) -> str:
        """Reads the file and its bases, and returns its name for Hydra.

        `dependents` are the files that build on it, starting with the experiment's own.
        """
        if file in dependents:
            cycle = " -> ".join(map(str, (*dependents, file)))
            raise InputError(f"These build on each other: {cycle}. Take one out of `defaults`.")
        if file in self._files:
            return self._files[file]
        name = self._files[file] = f"{ROOT}_base_{len(self._files)}" if dependents else ROOT
        package, data = self._read(file, ())
        if "experiment" in data:
            raise InputError(
                f"{file}: unknown key 'experiment'. To build on one, name it in `defaults`."
            )
        defaults = data.get("defaults") or []
        if not isinstance(defaults, list):
            defaults = [defaults]
        data["defaults"] = defaults
        # Later entries win, so their folders must come first.
        for index, entry in reversed(list(enumerate(defaults))):
            if isinstance(entry, dict):
                entry = entry.get("experiment") or entry.get("/experiment")
            if isinstance(entry, str) and (base := find_base(entry, file, self._config_dir)):
                defaults[index] = self._add(base, (*dependents, file))
        self._configs[name] = package or "_global_", data
        return name

    def _read(self, file: Path, group: Keys) -> tuple[str | None, dict[str, Any]]:
        package, keys, data = read_config(file, group)
        self.contents[file] = file.read_bytes()
        return package, _for_hydra(data, keys)


def literal(text: str) -> str:
    """The text, spelled so that OmegaConf finds no interpolation in it."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _for_hydra(value: Any, keys: Keys) -> Any:
    """The value under `keys`, changed so that Hydra keeps empty variants and leaves prose alone."""
    if isinstance(value, dict):
        return {key: _for_hydra(item, (*keys, key)) for key, item in value.items()}
    if value is None and keys[:-1] == ("variants",):
        # Hydra takes a key with no value for one that is absent.
        return {}
    return literal(value) if is_prose(keys) and isinstance(value, str) else value


class TreeSource(ConfigSource):
    """Serves a tree to Hydra, which makes and copies its sources from a path alone."""

    _trees: ClassVar[WeakValueDictionary[str, Tree]] = WeakValueDictionary()

    @classmethod
    def path_of(cls, tree: Tree) -> str:
        cls._trees[str(id(tree))] = tree
        return f"{cls.scheme()}://{id(tree)}"

    @staticmethod
    def scheme() -> str:
        return "gpubench"

    def available(self) -> bool:
        return self.path in self._trees

    def is_group(self, config_path: str) -> bool:
        return not config_path or bool(self._trees[self.path].options(config_path))

    def is_config(self, config_path: str) -> bool:
        return self._trees[self.path].config(config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        tree = self._trees[self.path]
        package, data = tree.config(config_path) or (None, {})
        try:
            config = OmegaConf.create(data)
        except OmegaConfBaseException as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{tree.file}: {error.full_key}: {cause}") from None
        return ConfigResult(self.provider, str(tree.file.parent), config, {"package": package})

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        tree = self._trees[self.path]
        groups = [] if results_filter == ObjectType.CONFIG else tree.groups(config_path)
        options = {} if results_filter == ObjectType.GROUP else tree.options(config_path)
        return sorted([*groups, *options])

"""Validates a composed config, and builds the job that it describes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    create_model,
    model_validator,
)

from gpubench.config.job import Experiment, Job, absolute_sources, with_sources_moved
from gpubench.config.paths import EXPERIMENT_FILE, find_data_file
from gpubench.config.problems import Problems, listed_problems, with_problem_keys
from gpubench.config.references import check_references
from gpubench.config.values import (
    CheckLevel,
    Dimensions,
    MacroValue,
    Name,
    Options,
    Params,
    Positive,
    ProfileLevel,
    Revision,
    Scalar,
    Text,
    Tolerance,
    distinct,
    listed,
    shown,
)
from gpubench.errors import InputError, suggest
from gpubench.model import CacheMode, Mode, Settings, Value
from gpubench.variants import kinds
from gpubench.variants.variant import Variant

# The one value of `_target_` that a release has documented. It chooses nothing.
_DEFAULT_TARGET = "gpubench.model.RawKernelVariant"


class _Section(BaseModel):
    @classmethod
    def key_names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        """Refuses unknown keys. A key with no value is as good as absent."""
        if not isinstance(data, Mapping | None):
            raise ValueError(
                f"expected keys ({', '.join(cls.key_names())}), but found {shown(data)}"
            )
        for key in data or {}:
            if key not in cls.key_names():
                raise ValueError(f"unknown key '{key}'. {suggest(str(key), cls.key_names())}")
        return {key: value for key, value in (data or {}).items() if value is not None}


class _LaunchSection(_Section):
    block: Dimensions | None = None
    threads: Dimensions | None = None
    grid: Dimensions | None = None
    shared: Scalar | None = None
    cluster: Dimensions | None = None

    @model_validator(mode="after")
    def _one_extent(self) -> "_LaunchSection":
        if self.threads and self.grid:
            raise ValueError("give 'threads' (the total) or 'grid' (the blocks), not both")
        return self

    def over(self, base: Mapping[str, tuple[Value, ...]]) -> dict[str, tuple[Value, ...]]:
        """These keys merged over `base`. `threads` and `grid` replace each other."""
        replaced = ("threads", "grid") if self.threads or self.grid else ()
        own = {key: tuple(listed(value)) for key, value in self if value is not None}
        return {key: value for key, value in base.items() if key not in replaced} | own


def _source_files(value: Any) -> Any:
    names = listed(value)
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"expected a file's name, or a list of them, but found {shown(value)}")
    if len(set(names)) < len(names):
        raise ValueError(f"it lists {max(names, key=names.count)} twice")
    return value if isinstance(value, str) else tuple(names)


class _CodeSettings(_Section):
    """At the top level, these are defaults for every variant."""

    source: Annotated[str | tuple[str, ...], BeforeValidator(_source_files)] = Variant.source
    defines: dict[str, MacroValue] = {}
    options: Options = ()


class _CommonKeys(_Section):
    """What every kind of variant takes."""

    where: Text | None = None
    parent: Text | None = None
    change: Text = ""
    prepare: Name | None = None
    requires: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    rtol: Tolerance = None
    atol: Tolerance = None


class _AllKeys(_CommonKeys, _CodeSettings):
    """The common keys, and those that a kind takes only if it lists them in `own_keys`."""

    launch: _LaunchSection = _LaunchSection()
    args: dict[Name, Scalar] = {}
    prebuild: Name | None = None
    target: str = Field(_DEFAULT_TARGET, alias="_target_")


_COMMON_KEYS = tuple(_CommonKeys.model_fields)
_KINDS = kinds.classes()
_KIND_KEYS: dict[str, Any] = dict.fromkeys(_KINDS, (str | None, None))
_VariantSection: Any = create_model("_VariantSection", __base__=_AllKeys, **_KIND_KEYS)


class Config(_CodeSettings):
    """The keys of experiment.yaml, then those of conf/config.yaml."""

    question: Text = ""
    params: Params = {}
    problems: Problems = ()
    # Composing turns this into `problems`.
    problems_from: None = None
    small: Params = {}
    where: Text | None = None
    launch: _LaunchSection = _LaunchSection()
    variants: Annotated[dict[str, _VariantSection], Field(min_length=1)]

    experiment: Text = ""
    device: Literal["auto", "cuda", "host"]
    timing: CacheMode
    seed: Annotated[int, Field(ge=0, lt=2**63, strict=True)]
    timeout_s: Positive
    setup_timeout_s: Positive | None = None
    margin: Annotated[float, Field(ge=0, lt=1, strict=True)]
    budget_s: Annotated[float, Field(ge=0, le=1e6, strict=True)]
    profile: ProfileLevel
    sanitize: bool
    search_s: Positive | None = None
    load: Literal["burst", "sustained"] = "burst"
    against: Revision | None = None
    check: CheckLevel = True
    mode: Annotated[tuple[Mode, ...], BeforeValidator(listed), AfterValidator(distinct)] = (
        "forward",
    )

    def all_params(self) -> Params:
        return with_problem_keys(self.params, self.problems)

    def settings(self) -> Settings:
        return Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})


@dataclass(frozen=True)
class SavedFiles:
    """Where a run keeps the files that its config names. None has the data files looked for."""

    data: Mapping[str, Path] | None
    outside_sources: Mapping[str, Path]


def job_from_config(
    config: Mapping[str, Any],
    folders: tuple[Path, ...],
    name: str,
    overrides: Sequence[str] = (),
    file: Path | None = None,
    saved: SavedFiles | None = None,
) -> Job:
    """The job for plain config data: newly composed, or from a run that has `saved` its files."""
    file = file or folders[0] / EXPERIMENT_FILE
    with blaming(file, overrides):
        valid = Config.model_validate(config)
        if valid.search_s and valid.sanitize:
            raise InputError(
                "sanitize watches every configuration, so it cannot go with search_s. "
                "Search first, then run again with the winner's knobs."
            )
        # A saved config may come from a release that let such keys pass.
        if saved is None:
            for key, section in valid.variants.items():
                _refuse_idle_keys(key, section)
        variants = [_variant(key, valid, folders) for key in valid.variants]
        outside = {text: Path(text) for text in absolute_sources(variants)}
        if saved:
            outside = {
                text: saved.outside_sources.get(text, path) for text, path in outside.items()
            }
        experiment = Experiment(
            name=name,
            file=file,
            folders=folders,
            question=" ".join(valid.question.split()) or name,
            params=valid.all_params(),
            problems=listed_problems(valid.problems),
            small=valid.small,
            variants=tuple(with_sources_moved(variant, outside) for variant in variants),
            files=saved.data if saved and saved.data is not None else _data_files(valid, folders),
            searched=valid.search_s is not None,
            outside_sources=outside,
        )
        check_references(experiment)
    return Job(experiment, valid.settings(), config, tuple(overrides))


def revision_experiment(
    new: Experiment, config: Mapping[str, Any], folders: tuple[Path, ...]
) -> Experiment:
    """The experiment as an old revision's config has it. Its variants are yet to be checked."""
    with blaming(folders[0] / new.file.name, ()):
        valid = Config.model_validate(config)
    variants = tuple(_variant(name, valid, folders) for name in valid.variants)
    return replace(
        new,
        folders=folders,
        params=valid.all_params(),
        small=valid.small,
        variants=variants,
        files={},
        outside_sources={text: Path(text) for text in absolute_sources(variants)},
    )


def saved_variants(config: Mapping[str, Any], folder: Path) -> dict[str, Variant]:
    """The variants of a saved config, by name, for `export` to read their builds and launches.

    The config may be a stranger's, so no `source` that it names is opened.
    """
    with blaming(folder, ()):
        valid = Config.model_validate(config)
        valid.source = Variant.source
        for section in valid.variants.values():
            section.source = Variant.source
        return {name: _variant(name, valid, (folder,)) for name in valid.variants}


@contextmanager
def blaming(file: Path, overrides: Sequence[str]) -> Iterator[None]:
    """Words validation errors, and starts each with where the config came from."""
    changes = [line for line in overrides if not line.startswith(("experiment=", "hydra"))]
    origin = f"{file} (with {' '.join(changes):.200})" if changes else str(file)
    try:
        yield
    except ValidationError as error:
        lines = [f"{origin}: {_problem_text(problem)}" for problem in error.errors()[:5]]
        raise InputError("\n".join(lines)) from None
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def _problem_text(problem: Mapping[str, Any]) -> str:
    """One of pydantic's errors, as the key's path and the cause."""
    place = ".".join(str(key) for key in problem["loc"] if key != "[key]")
    if problem["type"] == "value_error":
        cause = str(problem["ctx"]["error"]).rstrip(".")
    elif problem["type"] == "missing":
        cause = "this key is missing"
    elif problem["type"] in ("float_type", "int_type") and isinstance(problem["input"], str):
        cause = f"expected a number without quotes or a unit, but found {shown(problem['input'])}"
    elif problem["type"] == "dict_type":
        cause = f"expected 'name: value' entries, but found {shown(problem['input'])}"
    else:
        cause = f"{problem['msg']}, but found {shown(problem['input'])}"
    return f"{place}: {cause}." if place else f"{cause}."


def _variant(name: str, config: Config, folders: tuple[Path, ...]) -> Variant:
    """The variant of one entry under `variants`, with the experiment's defaults merged in."""
    section = config.variants[name]
    kind = _kinds_named(section)[0]
    with_defaults = {
        "source": section.source if "source" in section.model_fields_set else config.source,
        "defines": config.defines | section.defines,
        "options": (*config.options, *section.options),
        "launch": section.launch.over(config.launch.over({})),
        "where": tuple(text for text in (config.where, section.where) if text is not None),
    }
    settings = dict(section) | with_defaults
    variant_class = _KINDS[kind]
    return variant_class(
        name=name,
        entry=settings[kind] or name,
        folders=folders,
        **{key: settings[key] for key in (*_COMMON_KEYS, *variant_class.own_keys)},
    )


def _kinds_named(section: BaseModel) -> list[str]:
    """The kinds that a variant's keys choose. The default kind comes last, or stands alone."""
    named = [kind for kind in _KINDS if kind in section.model_fields_set] or [kinds.DEFAULT]
    return sorted(named, key=lambda kind: kind == kinds.DEFAULT)


def _refuse_idle_keys(name: str, section: Any) -> None:
    """Refuses a key that would have no effect on this kind of variant."""
    kind, *others = _kinds_named(section)
    if others:
        raise InputError(f"variants.{name}: give '{kind}' or '{others[0]}', not both.")
    if section.target != _DEFAULT_TARGET:
        raise InputError(
            f"variants.{name}._target_: '{section.target}' is never imported. Remove the key, "
            f"and choose the kind with one of {', '.join(_KINDS)}."
        )
    allowed = {kind, "target", *_COMMON_KEYS, *_KINDS[kind].own_keys}
    for key in sorted(section.model_fields_set - allowed):
        owners = [f"'{other}'" for other in _KINDS if key in _KINDS[other].own_keys]
        raise InputError(
            f"variants.{name}: '{key}' has no effect on a '{kind}' variant, only on "
            f"{', '.join(owners)}. Remove it, or set it to null."
        )


def _data_files(config: Config, folders: Sequence[Path]) -> dict[str, Path]:
    """By the parameter value that names it, each data file."""
    files = {}
    for name, values in (*config.all_params().items(), *config.small.items()):
        for value in values:
            try:
                if isinstance(value, str) and (file := find_data_file(value, folders)):
                    files[value] = file
            except InputError as error:
                raise InputError(f"params.{name}: {error}") from None
    return files

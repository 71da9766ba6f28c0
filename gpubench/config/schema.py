"""Validates a composed config, and builds the job that it describes."""

import keyword
import math
import os
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationError,
    WrapValidator,
    create_model,
    model_validator,
)

from gpubench.config.job import Experiment, Job
from gpubench.config.paths import EXPERIMENT_FILE, expanded
from gpubench.config.references import check_references
from gpubench.config.versions import allowing
from gpubench.errors import InputError, suggest
from gpubench.expressions import RESERVED
from gpubench.model import PROVIDED, CacheMode, Mode, Settings, Value
from gpubench.variants import kinds
from gpubench.variants.variant import Variant

# The first release's default for `_target_`. It stands for whichever kind the settings choose.
_ANY_KIND = "gpubench.model.RawKernelVariant"


def _scalar(value: Any) -> Value:
    if not isinstance(value, Value) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError(f"expected a finite number or text, but found {_shown(value)}")
    return value


def _shown(value: Any) -> str:
    return "nothing" if value is None else f"{value!r:.60}"


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: tuple[Value, ...]) -> tuple[Value, ...]:
    if not values:
        raise ValueError("the list is empty")
    if "???" in values:
        raise ValueError("??? asks for a value. Give one on the command line")
    # 1 and '1' would share a label in the results.
    for spellings in (values, map(str, values)):
        value, count = Counter(spellings).most_common(1)[0]
        if count > 1:
            raise ValueError(f"the value {value} is listed {count} times")
    return values


def _dimensions(values: tuple[Value, ...]) -> tuple[Value, ...]:
    if not 1 <= len(values) <= 3:
        raise ValueError(f"expected one to three dimensions, but found {len(values)}")
    return values


def _true_false_or_best(value: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(value)
    except ValidationError:
        raise ValueError(f"expected true, false or best, but found {_shown(value)}") from None


def _check_level(value: Any) -> Any:
    if value is not True and value not in ("strict", "given"):
        raise ValueError(f"expected true, strict or given, but found {_shown(value)}")
    return value


def _identifier(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("a name has only letters, digits and _, and starts with no digit")
    return name


def _parameter_name(name: str) -> str:
    if keyword.iskeyword(name) or name in (*PROVIDED, *RESERVED, "kernels"):
        raise ValueError(f"the name '{name}' is reserved; choose another")
    return _identifier(name)


def _flags(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) and "{" not in value else _listed(value)


_Scalar = Annotated[Value, PlainValidator(_scalar)]
_Text = Annotated[str, PlainValidator(lambda value: str(_scalar(value)))]
_Scalars = Annotated[tuple[_Scalar, ...], BeforeValidator(_listed)]
_Dimensions = Annotated[_Scalars, AfterValidator(_dimensions)]
_Name = Annotated[str, AfterValidator(_identifier)]
_Params = dict[
    Annotated[str, AfterValidator(_parameter_name)], Annotated[_Scalars, AfterValidator(_distinct)]
]
_Positive = Annotated[float, Field(gt=0, le=1e6, strict=True)]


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
                f"expected keys ({', '.join(cls.key_names())}), but found {_shown(data)}"
            )
        for key in data or {}:
            if key not in cls.key_names():
                raise ValueError(f"unknown key '{key}'. {suggest(str(key), cls.key_names())}")
        return {key: value for key, value in (data or {}).items() if value is not None}


class _LaunchSection(_Section):
    block: _Dimensions | None = None
    threads: _Dimensions | None = None
    grid: _Dimensions | None = None
    shared: _Scalar | None = None
    cluster: _Dimensions | None = None

    @model_validator(mode="after")
    def _one_extent(self) -> "_LaunchSection":
        if self.threads and self.grid:
            raise ValueError("give 'threads' (the total) or 'grid' (the blocks), not both")
        return self

    def over(self, base: Mapping[str, tuple[Value, ...]]) -> dict[str, tuple[Value, ...]]:
        replaced = ("threads", "grid") if self.threads or self.grid else ()
        own = {key: tuple(_listed(value)) for key, value in self if value is not None}
        return {key: value for key, value in base.items() if key not in replaced} | own


def _tolerance(value: Any) -> Any:
    for amount in value.values() if isinstance(value, dict) else [value]:
        if amount is not None and not (type(amount) in (int, float) and 0 <= amount < math.inf):
            raise ValueError(f"give a number, 0 or more, or one for each output, not {amount!r}")
    return value


_ToleranceValue = Annotated[float | dict[str, float] | None, BeforeValidator(_tolerance)]


class _CodeSettings(_Section):
    """At the top level, these are defaults for every variant."""

    source: str = Variant.source
    # As with -D, a macro that is given no value is 1.
    defines: dict[str, Annotated[_Scalar, BeforeValidator(lambda v: 1 if v is None else v)]] = {}
    options: Annotated[tuple[_Text, ...], BeforeValidator(_flags)] = ()


class _SharedSettings(_CodeSettings):
    launch: _LaunchSection = _LaunchSection()
    where: _Text | None = None
    args: dict[_Name, _Scalar] = {}
    parent: _Text | None = None
    change: _Text = ""
    prepare: _Name | None = None
    requires: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    rtol: _ToleranceValue = None
    atol: _ToleranceValue = None
    target: str = Field(_ANY_KIND, alias="_target_")


_KIND_SETTINGS: dict[str, Any] = dict.fromkeys(kinds.targets(), (str | None, None))
_VariantSection: Any = create_model("_VariantSection", __base__=_SharedSettings, **_KIND_SETTINGS)


class Config(_CodeSettings):
    """The keys of experiment.yaml, then those of conf/config.yaml."""

    question: _Text = ""
    params: _Params = {}
    small: _Params = {}
    where: _Text | None = None
    launch: _LaunchSection = _LaunchSection()
    variants: Annotated[dict[str, _VariantSection], Field(min_length=1)]

    experiment: _Text = ""
    device: Literal["auto", "cuda", "host"]
    timing: CacheMode
    seed: Annotated[int, Field(ge=0, lt=2**63, strict=True)]
    timeout_s: _Positive
    margin: Annotated[float, Field(ge=0, lt=1, strict=True)]
    budget_s: Annotated[float, Field(ge=0, le=1e6, strict=True)]
    profile: Annotated[bool | Literal["best"], WrapValidator(_true_false_or_best)]
    sanitize: bool
    search_s: _Positive | None = None
    load: Literal["burst", "sustained"] = "burst"
    check: Annotated[bool | Literal["strict", "given"], PlainValidator(_check_level)] = True
    mode: Annotated[tuple[Mode, ...], BeforeValidator(_listed), AfterValidator(_distinct)] = (
        "forward",
    )

    def settings(self) -> Settings:
        return Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})


def job_from_config(
    config: Mapping[str, Any],
    folders: tuple[Path, ...],
    name: str,
    overrides: Sequence[str] = (),
    files: Mapping[str, Path] | None = None,
    file: Path | None = None,
) -> Job:
    """The job for plain config data. Without `files`, the data files are looked for."""
    file = file or folders[0] / EXPERIMENT_FILE
    with blaming(file, overrides):
        valid = Config.model_validate(config)
        if valid.search_s and valid.sanitize:
            raise InputError(
                "sanitize watches every configuration, so it cannot go with search_s. "
                "Search first, then run again with the winner's knobs."
            )
        experiment = Experiment(
            name=name,
            file=file,
            folders=folders,
            question=" ".join(valid.question.split()) or name,
            params=valid.params,
            small=valid.small,
            variants=tuple(_variant(key, valid, folders) for key in valid.variants),
            files=_data_files(valid, folders) if files is None else files,
            searched=valid.search_s is not None,
        )
        check_references(experiment)
    return Job(experiment, valid.settings(), config, tuple(overrides))


def saved_variants(config: Mapping[str, Any], folder: Path) -> dict[str, Variant]:
    """The variants of a saved config, by name, for `export` to read their builds and launches.

    The config may be a stranger's, so no `_target_` in it is imported and no `source` is opened.
    """
    with blaming(folder, ()):
        valid = Config.model_validate(config)
        valid.source = Variant.source
        for section in valid.variants.values():
            section.target, section.source = _ANY_KIND, Variant.source
        return {name: _variant(name, valid, (folder,)) for name in valid.variants}


@contextmanager
def blaming(file: Path, overrides: Sequence[str]) -> Iterator[None]:
    """Words validation errors, and starts each with where the config came from."""
    changes = [line for line in overrides if not line.startswith(("experiment=", "hydra"))]
    origin = f"{file} (with {' '.join(changes):.200})" if changes else str(file)
    try:
        yield
    except ValidationError as error:
        lines = [f"{origin}: {_worded(problem)}" for problem in error.errors()[:5]]
        raise InputError("\n".join(lines)) from None
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def _worded(problem: Mapping[str, Any]) -> str:
    place = ".".join(str(key) for key in problem["loc"] if key != "[key]")
    if problem["type"] == "value_error":
        cause = str(problem["ctx"]["error"]).rstrip(".")
    elif problem["type"] == "missing":
        cause = "this key is missing"
    elif problem["type"] in ("float_type", "int_type") and isinstance(problem["input"], str):
        cause = f"expected a number without quotes or a unit, but found {_shown(problem['input'])}"
    elif problem["type"] == "dict_type":
        cause = f"expected 'name: value' entries, but found {_shown(problem['input'])}"
    else:
        cause = f"{problem['msg']}, but found {_shown(problem['input'])}"
    return f"{place}: {cause}." if place else f"{cause}."


def _variant(name: str, config: Config, folders: tuple[Path, ...]) -> Variant:
    section = config.variants[name]
    settings = dict(section)
    entries = {kind: entry for kind in _KIND_SETTINGS if (entry := settings.pop(kind))}
    kind, *others = [kind for kind in entries if kind != kinds.DEFAULT] or [kinds.DEFAULT]
    if others:
        raise InputError(f"variants.{name}: give '{kind}' or '{others[0]}', not both.")
    target = kinds.targets()[kind] if settings.pop("target") == _ANY_KIND else section.target
    settings |= {
        "name": name,
        "entry": entries.get(kind, name),
        "folders": folders,
        "source": (section if "source" in section.model_fields_set else config).source,
        "defines": config.defines | section.defines,
        "options": (*config.options, *section.options),
        "launch": section.launch.over(config.launch.over({})),
        "where": tuple(text for text in (config.where, section.where) if text is not None),
    }
    try:
        # Partial, so that the settings do not pass through OmegaConf's interpolation again.
        with allowing(target):
            variant = instantiate({"_target_": target, "_partial_": True})(**settings)
    except (InstantiationException, TypeError) as error:
        cause = str(error).splitlines()[0].partition(", set env var")[0]
        raise InputError(f"variants.{name}._target_: {cause}.") from None
    if not isinstance(variant, Variant):
        raise InputError(f"variants.{name}._target_: '{target}' does not build a variant.")
    return variant


def _data_files(config: Config, folders: Sequence[Path]) -> dict[str, Path]:
    files = {}
    for name, values in (*config.params.items(), *config.small.items()):
        for text in values:
            if not isinstance(text, str) or not ("." in text or "/" in text):
                continue
            path = expanded(text)
            # Path.is_file would raise for text that is too long to be a file's name.
            places = [path, *(folder / path for folder in folders)]
            if found := [file for file in places if os.path.isfile(file)]:  # noqa: PTH113
                files[text] = found[0].absolute()
            elif text.startswith(("/", "./", "../", "~/")):
                raise InputError(f"params.{name}: there is no file {text}.")
    return files

"""A valid experiment, and a job that runs it. Neither needs Hydra any more."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gpubench.findings.finding import EXPERIMENT, Caller
from gpubench.model import Point, Settings, Value
from gpubench.revisions.modules import functions_of_both
from gpubench.usercode import case_functions
from gpubench.variants.variant import Variant


@dataclass(frozen=True)
class ListedProblem:
    # Empty if it has none.
    name: str
    point: Point


@dataclass(frozen=True)
class OldVersion:
    """What an experiment holds of the git revision that it is timed against."""

    revision: str
    # The names of the revision's variants, each of the form `NAME@REV`.
    variants: frozenset[str]
    folders: tuple[Path, ...]
    # Its variants take their knobs from these. The problems are the working tree's.
    params: Mapping[str, tuple[Value, ...]]
    small: Mapping[str, tuple[Value, ...]]


@dataclass(frozen=True)
class Experiment:
    name: str
    # Its YAML file, for messages.
    file: Path
    # Its own folder, then those that it builds on. A file or function comes from the first with it.
    folders: tuple[Path, ...]
    question: str
    # Also holds each key of `problems`, with all the values that it takes there.
    params: Mapping[str, tuple[Value, ...]]
    # Holds no parameter that the command line set.
    small: Mapping[str, tuple[Value, ...]]
    variants: tuple[Variant, ...]
    # Parameter values that name a data file, and where that file is.
    files: Mapping[str, Path]
    # Each of these is crossed with the other parameters.
    problems: tuple[ListedProblem, ...] = ()
    # Whether a search chooses among its configurations.
    searched: bool = False
    # In place of case.py, for an experiment that has no folder.
    given: Mapping[str, Callable[..., Any]] | None = None
    # By parameter, the Python object that each of its values stands for, such as a dtype.
    objects: Mapping[str, Mapping[Value, Any]] = field(default_factory=dict)
    # Each `source` that is an absolute path, and where that file is.
    outside_sources: Mapping[str, Path] = field(default_factory=dict)
    old: OldVersion | None = None

    @property
    def problem_keys(self) -> list[str]:
        return list(self.problems[0].point) if self.problems else []

    def is_old(self, variant: Variant) -> bool:
        return self.old is not None and variant.name in self.old.variants

    def param_names_for(self, variant: Variant) -> set[str]:
        """The parameters that the variant may use."""
        if self.old and self.is_old(variant):
            return {*self.params, *self.old.params}
        return set(self.params)

    @contextmanager
    def functions(self) -> Iterator[Mapping[str, Callable[..., Any]]]:
        """Those of case.py by name, and the old version's as `NAME@REV`."""
        if self.given is not None:
            yield self.given
        elif self.old and any(self.is_old(each) and each.functions() for each in self.variants):
            with functions_of_both(self.folders, self.old.folders) as (new, old):
                yield {**new, **{f"{name}@{self.old.revision}": old[name] for name in old}}
        else:
            with case_functions(self.folders) as functions:
                yield functions


@dataclass(frozen=True)
class Job:
    experiment: Experiment
    settings: Settings
    # The composed config as plain data: with the experiment's folders, enough to build this job.
    config: Mapping[str, Any]
    overrides: tuple[str, ...] = ()
    # The manifest's `search`, from the run that this one repeats.
    searches: Mapping[str, Any] = field(default_factory=dict)
    # Decides the remedies in its rows' findings.
    caller: Caller = EXPERIMENT
    # The YAML files that the config was composed from, each with its content at that time.
    config_files: Mapping[Path, bytes] = field(default_factory=dict, compare=False)
    # From `--config-dir`.
    config_dir: Path | None = None
    # The run that holds the experiment's folders, if this job repeats or resumes one.
    saved_run: Path | None = None
    # The folder in which a sweep keeps each file as its first job saw it, for the later jobs.
    first_seen: Path | None = None

    @property
    def param_names(self) -> list[str]:
        """The names that have a `param_` column in the results."""
        names = list(self.experiment.params)
        if old := self.experiment.old:
            names += [name for name in old.params if name not in names]
        return [*names, "mode"] if self.settings.mode_is_parameter else names

    def with_functions(
        self,
        given: Mapping[str, Callable[..., Any]],
        objects: Mapping[str, Mapping[Value, Any]],
        caller: Caller,
    ) -> "Job":
        experiment = replace(self.experiment, given=given, objects=objects)
        return replace(self, experiment=experiment, caller=caller)


def absolute_sources(variants: Iterable[Variant]) -> list[str]:
    """Each `source` that is an absolute path."""
    return [name for variant in variants for name in variant.source_names if name.startswith("/")]


def with_sources_moved(variant: Variant, new_paths: Mapping[str, Path]) -> Variant:
    """The variant with a new path for each `source` that is a key of `new_paths`."""
    names = tuple(str(new_paths.get(name, name)) for name in variant.source_names)
    return replace(variant, source=names[0] if len(names) == 1 else names)

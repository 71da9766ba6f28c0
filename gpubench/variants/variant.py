"""What every kind of variant does: it names its knobs, builds itself, and binds itself to data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol

from gpubench.check.tolerance import Tolerance
from gpubench.compile.source.program import kernel_names
from gpubench.errors import InputError, suggest
from gpubench.expressions import PLACEHOLDER, Evaluator, is_formula
from gpubench.model import Build, Kernel, Launch, Point, Value

if TYPE_CHECKING:
    from gpubench.compile.launcher import Library
    from gpubench.variants.bound import BindContext, BoundVariant

# Raises `Failure` if the build does not compile.
Compile = Callable[[Build], Kernel]


class Compilers(Protocol):
    """Builds a kernel when it is called. Both raise `Failure`."""

    def __call__(self, build: Build, /) -> Kernel: ...

    def library(self, build: Build) -> Library: ...


@dataclass(frozen=True)
class Compiled:
    """What can be built of a configuration before there is any data."""

    kernels: tuple[Kernel, ...] = ()
    # The names that its code takes. Those that are parameters are knobs of the variant.
    names: frozenset[str] = frozenset()
    # Host code, whose kernels are known only once it runs.
    library: Library | None = None


@dataclass(frozen=True)
class Variant(ABC):
    """One entry under `variants`, with the experiment's `launch` and `where` merged in."""

    # Whether the CPU check has anything to say about its answers.
    runs_on_cpu: ClassVar[bool] = True
    # The keys that this kind takes in experiment.yaml, besides those that every kind takes.
    own_keys: ClassVar[tuple[str, ...]] = ()

    name: str
    # What the kind's own setting names, such as a kernel or a function.
    entry: str
    # Where `source` is looked for: the experiment's folder, then those that it builds on.
    folders: tuple[Path, ...] = ()
    source: str = "kernels.cu"
    defines: Mapping[str, Value] = field(default_factory=dict)
    options: tuple[str, ...] = ()
    launch: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    where: tuple[str, ...] = ()
    args: Mapping[str, Value] = field(default_factory=dict)
    parent: str | None = None
    change: str = ""
    prepare: str | None = None
    requires: tuple[str, ...] = ()
    # In place of the case's, for a variant that trades precision on purpose.
    rtol: Tolerance = None
    atol: Tolerance = None

    @property
    def tolerance(self) -> str:
        """Its own, as the report shows it."""
        given = {"rtol": self.rtol, "atol": self.atol}
        return ", ".join(f"{key}={it}" for key, it in given.items() if it is not None)

    def validate(self) -> None:
        """Raises `InputError` for what is known to be wrong without running the user's code."""
        if self.source != Variant.source:
            self.require_source()

    def expressions(self, params: Collection[str]) -> Iterator[tuple[str, str]]:
        """The key and the text of each expression but `where`. What they read are its knobs."""
        for macro, value in self.defines.items():
            if is_formula(value, params):
                yield f"defines.{macro}", str(value)
        for option in self.options:
            yield from (("options", text) for text in PLACEHOLDER.findall(option))
        for name, value in self.args.items():
            # Any other bare name is one of the case's arrays or scalars.
            if isinstance(value, str) and (value in params or not value.isidentifier()):
                yield f"args.{name}", value

    def functions(self) -> list[str]:
        """Its functions in case.py. What they ask for are its knobs too."""
        return [self.prepare] if self.prepare else []

    def configure(self, problem: Point, knobs: Point, evaluate: Evaluator) -> Configuration:
        point = {**problem, **knobs}
        args = {
            name: text if isinstance(text, str) and text.isidentifier() else evaluate(text, point)
            for name, text in self.args.items()
        }
        defines = []
        for macro, text in self.defines.items():
            value = evaluate(text, point) if is_formula(text, point) else text
            defines.append((macro, str(int(value) if isinstance(value, bool) else value)))
        options = tuple(evaluate.fill(option, point) for option in self.options)
        entry = evaluate.fill(self.entry, point)
        build = Build(self.source_of(entry), entry, tuple(defines), options)
        return Configuration(self, knobs, build, args)

    def build(self, build: Build, compile: Compilers) -> Compiled:
        """Runs ahead of the timing, on any thread. Raises `Failure`."""
        return Compiled()

    @abstractmethod
    def bind(self, context: BindContext) -> BoundVariant: ...

    @cached_property
    def sources(self) -> dict[Path, Path]:
        """By folder, each file that `source` may stand for."""
        files = {folder: folder / self.source for folder in self.folders}
        return {folder: file for folder, file in files.items() if file.is_file()}

    def source_of(self, kernel: str) -> Path:
        """The first of them that defines the kernel, or else has a macro that may."""
        name = kernel.partition("<")[0].rpartition("::")[2].strip()
        files = list(self.sources.values()) or [self.folders[0] / self.source]
        if len(files) == 1:
            return files[0]
        return min(files, key=lambda file: [n not in self._entries[file] for n in (name, "")])

    @cached_property
    def _entries(self) -> dict[Path, set[str]]:
        options = tuple(option for option in self.options if not PLACEHOLDER.search(option))
        files = self.sources.values()
        return {file: self.entries_in(Build(file, "", (), options)) for file in files}

    def entries_in(self, build: Build) -> set[str]:
        """What this kind of variant could name in the build's source."""
        return kernel_names(build)

    def require_source(self) -> None:
        if not self.sources:
            offer = {file.name for folder in self.folders for file in folder.glob("*.cu")}
            raise InputError(
                f"there is no source file '{self.source}'. {suggest(self.source, offer)}"
            )


@dataclass(frozen=True)
class Configuration:
    """One variant at one point: a row to be."""

    variant: Variant
    # The values of just the knobs that this variant uses.
    knobs: Point
    build: Build
    # The variant's `args`: text is the name to bind instead, and a number is the value itself.
    args: Mapping[str, Value]
    # None where the variant's own code chooses it.
    launch: Launch | None = None
    # Positions in the problem's configurations. The baseline's own rows point at themselves.
    baseline: int | None = None
    parent: int | None = None
    # Why its expressions could not be evaluated. It cannot run then.
    error: str = ""

    @property
    def references(self) -> list[int]:
        """The rows that its speed-ups are against."""
        return [row for row in (self.baseline, self.parent) if row is not None]

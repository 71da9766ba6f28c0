"""What every kind of variant does: it names its knobs, builds itself, and binds itself to data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from gpubench.check.tolerance import Tolerance
from gpubench.compile.source.program import kernel_names, plain_name
from gpubench.errors import InputError, suggest
from gpubench.expressions import PLACEHOLDER, Evaluator, is_formula
from gpubench.model import Build, Kernel, Launch, Point, Value

if TYPE_CHECKING:
    from gpubench.compile.framework import Framework
    from gpubench.compile.library import Library
    from gpubench.compile.loaded import LoadedLauncher
    from gpubench.variants.bound import BindContext, BoundVariant

# Raises `Failure` if the build does not compile.
Compile = Callable[[Build], Kernel]


class Compilers(Protocol):
    """Builds a kernel when it is called. Both raise `Failure`."""

    def __call__(self, build: Build, /) -> Kernel: ...

    def library(self, build: Build, frameworks: Sequence[Framework]) -> Library: ...

    def start_libraries(self, builds: Sequence[Build], frameworks: Sequence[Framework]) -> None: ...


@dataclass(frozen=True)
class Compiled:
    """What can be built of a configuration before there is any data."""

    kernels: tuple[Kernel, ...] = ()
    # The names that its code takes. Those that are parameters are knobs of the variant.
    names: frozenset[str] = frozenset()
    # Host code, whose kernels are known only once it runs.
    library: Library | None = None
    # The same, in the process that runs it. It lasts as long as the row.
    loaded: LoadedLauncher | None = None


@dataclass(frozen=True)
class Variant(ABC):
    """One entry under `variants`, with the experiment's `launch` and `where` merged in."""

    # Whether the CPU check has anything to say about its answers.
    runs_on_cpu: ClassVar[bool] = True
    # Whether its work is a Python function, which may have a backward pass and may hold arrays.
    is_function: ClassVar[bool] = False
    # The keys that this kind takes in experiment.yaml, besides those that every kind takes.
    own_keys: ClassVar[tuple[str, ...]] = ()

    name: str
    # What the kind's own setting names, such as a kernel or a function.
    entry: str
    # Where `source` is looked for: the experiment's folder, then those that it builds on.
    folders: tuple[Path, ...] = ()
    source: str | tuple[str, ...] = "kernels.cu"
    defines: Mapping[str, Value] = field(default_factory=dict)
    options: tuple[str, ...] = ()
    launch: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    where: tuple[str, ...] = ()
    args: Mapping[str, Value] = field(default_factory=dict)
    parent: str | None = None
    change: str = ""
    prepare: str | None = None
    # A function in case.py that is called ahead, in another process, to fill a cache of builds.
    prebuild: str | None = None
    requires: tuple[str, ...] = ()
    # In place of the case's, for a variant that trades precision on purpose.
    rtol: Tolerance = None
    atol: Tolerance = None

    @property
    def tolerance(self) -> str:
        """Its own, as the report shows it."""
        given = {"rtol": self.rtol, "atol": self.atol}
        return ", ".join(f"{key}={amount}" for key, amount in given.items() if amount is not None)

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
        return [name for name in (self.prebuild, self.prepare) if name]

    def positional_names(self, functions: Mapping[str, Callable[..., Any]]) -> list[str]:
        """The names under which it takes the members of a tuple of inputs."""
        return []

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

    @classmethod
    def start_builds(cls, builds: Sequence[Build], compile: Compilers) -> None:
        """Comes before `build`, for a kind that can make several builds at once."""
        return

    def build(self, build: Build, compile: Compilers) -> Compiled:
        """Runs ahead of the timing, on any thread. Raises `Failure`."""
        return Compiled()

    @abstractmethod
    def bind(self, context: BindContext) -> BoundVariant: ...

    @property
    def source_names(self) -> tuple[str, ...]:
        return (self.source,) if isinstance(self.source, str) else self.source

    @cached_property
    def sources(self) -> list[tuple[Path, Path]]:
        """Each file that `source` may stand for, after the folder in which it was looked for."""
        files = ((folder, folder / name) for folder in self.folders for name in self.source_names)
        return [(folder, file) for folder, file in files if file.is_file()]

    def find_source(self, name: str) -> Path | None:
        """One of `source_names`, in the first folder that has it."""
        return next(filter(Path.is_file, (folder / name for folder in self.folders)), None)

    def source_of(self, kernel: str) -> Path:
        """The first of them that defines the kernel, or else has a macro that may."""
        name = plain_name(kernel)
        files = [file for _, file in self.sources] or [self.folders[0] / self.source_names[0]]
        if len(files) == 1:
            return files[0]
        return min(files, key=lambda file: [n not in self._entries[file] for n in (name, "")])

    @cached_property
    def _entries(self) -> dict[Path, set[str]]:
        options = tuple(option for option in self.options if not PLACEHOLDER.search(option))
        files = [file for _, file in self.sources]
        return {file: self.entries_in(Build(file, "", (), options)) for file in files}

    def entries_in(self, build: Build) -> set[str]:
        """What this kind of variant could name in the build's source."""
        return kernel_names(build)

    def require_source(self) -> None:
        for name in self.source_names:
            if not self.find_source(name):
                offer = {file.name for folder in self.folders for file in folder.glob("*.c[up]*")}
                raise InputError(f"there is no source file '{name}'. {suggest(name, offer)}")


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

"""`launcher:` is a host function in the `.cu` file, built by nvcc, that launches what it likes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpubench.compile.loaded import LoadedLauncher
from gpubench.compile.source.program import function_names
from gpubench.devices.protocol import Action
from gpubench.devices.pytorch import extensions
from gpubench.errors import InputError, suggest
from gpubench.expressions import PLACEHOLDER, Evaluator
from gpubench.model import Build, Point
from gpubench.variants.bound import BindContext, BoundVariant
from gpubench.variants.extension import BoundExtension
from gpubench.variants.launching import Launching
from gpubench.variants.variant import Compiled, Compilers, Configuration, Variant


class LauncherVariant(Variant):
    runs_on_cpu = False
    own_keys = ("source", "defines", "options", "args")

    def validate(self) -> None:
        self.require_source()

    def expressions(self, params: Collection[str]) -> Iterator[tuple[str, str]]:
        yield from (("launcher", text) for text in PLACEHOLDER.findall(self.entry))
        yield from super().expressions(params)

    def configure(self, problem: Point, knobs: Point, evaluate: Evaluator) -> Configuration:
        configuration = super().configure(problem, knobs, evaluate)
        files = list(filter(None, map(self.find_source, self.source_names)))
        if len(files) < 2:
            return configuration
        build = replace(configuration.build, source=files[0], more_sources=tuple(files[1:]))
        return replace(configuration, build=build)

    def entries_in(self, build: Build) -> set[str]:
        return function_names(build)

    @classmethod
    def start_builds(cls, builds: Sequence[Build], compile: Compilers) -> None:
        compile.start_libraries(builds, [extensions.framework()])

    def build(self, build: Build, compile: Compilers) -> Compiled:
        library = compile.library(build, [extensions.framework()])
        names = frozenset(parameter.name for parameter in library.given_parameters)
        return Compiled(names=names, library=library)

    def bind(self, context: BindContext) -> BoundVariant:
        compiled, args = context.compiled, context.configuration.args
        library = compiled.library
        assert library
        types = {str(args.get(each.name, each.name)): each.type for each in library.parameters}
        compiled = replace(compiled, loaded=compiled.loaded or LoadedLauncher(library))
        context = replace(context, compiled=compiled, data=context.data.typed(types))
        return BoundExtension(context) if library.is_extension else BoundLauncher(context)


class BoundLauncher(Launching):
    """One that takes pointers, and writes its outputs through them."""

    def __init__(self, context: BindContext) -> None:
        super().__init__(context)
        # For each copy of the data, the addresses that the launcher is given.
        self._addresses: list[set[int]] = []

    def action(self, values: Mapping[str, Any]) -> Action:
        binder = self.binder(values)
        packed = {each: self.pack(each, binder) for each in self.library.given_parameters}
        self.refuse_unknown_args()
        self._refuse_untaken_outputs(binder.arrays)
        self.stop_without_gpu()
        addresses = tuple(map(self.device.address, binder.arrays.values()))
        self._addresses.append(set(addresses))

        def launch() -> None:
            self.instance_for(addresses).call(packed)

        return launch

    def copies_share_no_memory(self) -> bool:
        first, second = self._addresses[:2]
        return first.isdisjoint(second) and not self.keeps_device_memory

    def _refuse_untaken_outputs(self, arrays: Collection[str]) -> None:
        for name in self.arguments.pure_outputs() - set(arrays):
            raise InputError(
                f"expect has '{name}', which {self.library.build.kernel} does not take. "
                f"{suggest(name, arrays)} Rename it, or map it in the variant's args."
            )


VARIANT = LauncherVariant

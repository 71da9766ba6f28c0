"""`launcher:` is a host function in the `.cu` file, built by nvcc, that launches what it likes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpubench.compile.loaded import HANDLES, STREAM, Loaded, load
from gpubench.compile.source.program import function_names
from gpubench.devices.arrays import is_array
from gpubench.devices.protocol import Action
from gpubench.errors import Failure, InputError, suggest
from gpubench.expressions import PLACEHOLDER
from gpubench.model import Build, Member, ObservedKernel, Status
from gpubench.variants.bound import BindContext, BoundVariant
from gpubench.variants.packing import Binder, is_empty
from gpubench.variants.variant import Compiled, Compilers, Variant


class LauncherVariant(Variant):
    runs_on_cpu = False
    own_keys = ("source", "defines", "options", "args")

    def validate(self) -> None:
        self.require_source()

    def expressions(self, params: Collection[str]) -> Iterator[tuple[str, str]]:
        yield from (("launcher", text) for text in PLACEHOLDER.findall(self.entry))
        yield from super().expressions(params)

    def entries_in(self, build: Build) -> set[str]:
        return function_names(build)

    def build(self, build: Build, compile: Compilers) -> Compiled:
        library = compile.library(build)
        names = frozenset(each.name for each in library.parameters if not _is_provided(each))
        return Compiled(names=names, library=library)

    def bind(self, context: BindContext) -> BoundVariant:
        library, args = context.compiled.library, context.configuration.args
        assert library
        types = {str(args.get(each.name, each.name)): each.type for each in library.parameters}
        return BoundLauncher(replace(context, data=context.data.typed(types)))


class BoundLauncher(BoundVariant):
    runs_host_code = True

    def __init__(self, context: BindContext) -> None:
        super().__init__(context)
        assert context.compiled.library
        self._library, self._name = context.compiled.library, self.configuration.build.kernel
        self._loaded: Loaded | None = None
        # For each copy of the data, the addresses that the launcher is given.
        self._addresses: list[set[int]] = []

    def action(self, values: Mapping[str, Any]) -> Action:
        binder = self.binder(values)
        parameters = self._library.parameters
        packed = {each: self._pack(each, binder) for each in parameters if not _is_provided(each)}
        self._refuse_unused([each.name for each in packed], binder.arrays)
        if self.device.info.kind == "host":
            message = "its arguments fit, but a launcher runs only on a GPU."
            raise Failure(Status.COMPILED, f"{message} {self._library.unset_warning}".strip())
        self._addresses.append(set(map(self.device.address, binder.arrays.values())))
        stream = self.device.xp.cuda.get_current_stream().ptr
        loaded = self._loaded = self._loaded or load(self._library, stream, self)
        return loaded.call([packed.get(p) or loaded.provided(p.type.spelling) for p in parameters])

    def remarks(self, time_us: float, host_us: float) -> list[str]:
        """A count of SMs that stays at zero may give the right answer, but slowly."""
        return [warning] if (warning := self._library.unset_warning) else []

    def identify(self, seen: Sequence[ObservedKernel]) -> None:
        for each in seen:
            key = replace(self.configuration.build, kernel=each.symbol)
            if key not in self.launched and (kernel := self._library.kernel(each.symbol)):
                self.launched[key] = kernel, each.launch

    @property
    def has_variables(self) -> bool:
        """Its kernels are known only once it has been timed, so the whole file's count."""
        return self._library.has_variables

    def copies_share_no_memory(self) -> bool:
        first, second = self._addresses[:2]
        keeps_data = self.has_variables or (self._loaded and self._loaded.holds_memory)
        return first.isdisjoint(second) and not keeps_data

    def _pack(self, parameter: Member, binder: Binder) -> bytes:
        # An unnamed parameter is one that the function never reads.
        if is_empty(parameter.type) or not parameter.name:
            return bytes(parameter.type.size_bytes)
        name = parameter.name
        value: Any = self.configuration.args.get(name, name)
        if isinstance(value, str):
            name, value = value, binder.lookup(value, f"the launcher {self._name}")
        if parameter.type.kind != "pointer" and is_array(value) and parameter.type.members:
            value = self.device.to_host(value)
        try:
            return binder.pack(name, value, parameter.type)
        except Failure as failure:
            raise Failure(
                failure.status, failure.message.replace("the kernel", self._name)
            ) from None

    def _refuse_unused(self, parameters: Collection[str], arrays: Collection[str]) -> None:
        for name in self.configuration.args.keys() - set(parameters):
            raise InputError(
                f"args sets '{name}', which {self._name} does not take. {suggest(name, parameters)}"
            )
        for name in self.arguments.pure_outputs() - set(arrays):
            raise InputError(
                f"expect has '{name}', which {self._name} does not take. "
                f"{suggest(name, arrays)} Rename it, or map it in the variant's args."
            )


def _is_provided(parameter: Member) -> bool:
    return parameter.type.spelling in (STREAM, *HANDLES)


VARIANT = LauncherVariant

"""`kernel:` is a `__global__` function, which NVRTC builds and CuPy launches as a RawKernel."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from gpubench.devices.protocol import Action
from gpubench.errors import InputError, suggest
from gpubench.expressions import PLACEHOLDER, Evaluator
from gpubench.model import Build, Dim3, Launch, Point, Value, label
from gpubench.variants.bound import BindContext, BoundVariant, refuse_unknown_names
from gpubench.variants.variant import Compile, Compiled, Configuration, Variant


class RawKernelVariant(Variant):
    own_keys = ("source", "defines", "options", "launch", "args")

    def validate(self) -> None:
        self.require_source()
        if "block" not in self.launch or not self.launch.keys() & {"threads", "grid"}:
            raise InputError("its launch needs 'block', and 'threads' (the total) or 'grid'.")

    def expressions(self, params: Collection[str]) -> Iterator[tuple[str, str]]:
        for key, sizes in self.launch.items():
            yield from ((f"launch.{key}", size) for size in sizes if isinstance(size, str))
        yield from (("kernel", text) for text in PLACEHOLDER.findall(self.entry))
        yield from super().expressions(params)

    def configure(self, problem: Point, knobs: Point, evaluate: Evaluator) -> Configuration:
        point = {**problem, **knobs}

        def sizes(key: str) -> Dim3:
            x, y, z = [*(_size(key, text, point, evaluate) for text in self.launch[key]), 1, 1][:3]
            return x, y, z

        block, cluster = sizes("block"), sizes("cluster") if "cluster" in self.launch else None
        if "grid" in self.launch:
            grid = sizes("grid")
        else:
            axes = zip(sizes("threads"), block, cluster or (1, 1, 1), strict=True)
            x, y, z = (-(-total // (per * side)) * side for total, per, side in axes)
            grid = x, y, z
        launch = Launch(grid, block, sizes("shared")[0] if "shared" in self.launch else 0, cluster)
        return replace(super().configure(problem, knobs, evaluate), launch=launch)

    def build(self, build: Build, compile: Compile) -> Compiled:
        kernel = compile(build)
        # No parameter fills a `__device__` variable unasked.
        read = [each for each in kernel.constants if each.symbol not in dict(kernel.variables)]
        names = [each.name for each in kernel.parameters] + [each.name for each in read]
        return Compiled((kernel,), frozenset(names))

    def bind(self, context: BindContext) -> BoundVariant:
        (kernel,), args = context.compiled.kernels, context.configuration.args
        types = {str(args.get(each.name, each.name)): each.type for each in kernel.parameters}
        return BoundKernel(replace(context, data=context.data.typed(types)))


class BoundKernel(BoundVariant):
    def action(self, values: Mapping[str, Any]) -> Action:
        (kernel,), launch = self.context.compiled.kernels, self.configuration.launch
        assert launch
        refuse_unknown_names(self.configuration.args, "args", kernel)
        action, arrays = self.kernel_action(kernel, launch, values, {})
        for name in self.arguments.pure_outputs() - arrays.keys():
            raise InputError(
                f"expect has '{name}', which {kernel.build.kernel} does not take. "
                f"{suggest(name, arrays)} Rename it, or map it in the variant's args."
            )
        return action


def _size(key: str, source: Value, point: Point, evaluate: Evaluator) -> int:
    size = evaluate(source, point)
    least = 0 if key == "shared" else 1
    if isinstance(size, str | bool) or size != int(size) or not least <= size < 2**63:
        origin = f" ('{source}' at {label(point)})" if isinstance(source, str) else ""
        raise InputError(
            f"launch.{key} is {size!r}{origin}, but must be a whole number from {least} to "
            "2**63. Round with // or ceil(), or leave the point out with 'where'."
        )
    return int(size)


VARIANT = RawKernelVariant

"""The variant whose work is a Python function."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from gpubench.variants.bound import BindContext, BoundVariant
from gpubench.variants.functions.bound import BoundFunction
from gpubench.variants.functions.calling import positional_names
from gpubench.variants.variant import Variant


class FunctionVariant(Variant):
    runs_on_cpu = False
    is_function = True
    own_keys = ("args", "prebuild")

    def functions(self) -> list[str]:
        return [*super().functions(), self.entry]

    def positional_names(self, functions: Mapping[str, Callable[..., Any]]) -> list[str]:
        return positional_names(functions[self.entry])

    def source_of(self, kernel: str) -> Path:
        return Path("case.py")

    def bind(self, context: BindContext) -> BoundVariant:
        return BoundFunction(context)

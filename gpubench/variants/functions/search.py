"""Searches a function's closure, its globals and its objects for the arrays that it holds."""

import sys
import sysconfig
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from numbers import Number
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gpubench.check.seeds import is_generator
from gpubench.devices import foreign
from gpubench.devices.pytorch import compiler, gradients, modules

_MOST_OBJECTS = 20_000
# Their kernels take arrays by address, and are compiled for the types that they were written for.
_KERNEL_LIBRARIES = ("triton", "numba", "numba_cuda", "ctypes")
_CUPY_KERNELS = ("RawKernel", "RawModule", "Function")

Named = tuple[str, Any]


@dataclass
class Reachable:
    # Each array, with a name that its owner would know it by, and whether it is a module's weight.
    arrays: list[tuple[str, Any, bool]] = field(default_factory=list)
    modules: list[Any] = field(default_factory=list)
    generators: list[Any] = field(default_factory=list)
    # Whether it reaches a kernel that PyTorch and CuPy know nothing of.
    has_own_kernels: bool = False


def search(roots: Iterable[Named]) -> Reachable:
    """Nearer objects come first. The search ends after a fixed number of them."""
    found, queue = Reachable(), deque(roots)
    # This also keeps the objects alive, so that no id is used twice.
    seen: dict[int, Any] = {}
    while queue and len(seen) < _MOST_OBJECTS:
        name, value = queue.popleft()
        if id(value) in seen or is_plain(value):
            continue
        seen[id(value)] = value
        if foreign.kind_of(value):
            found.arrays.append((name, value, False))
            queue.append((f"{name}.grad", gradients.gradient_of(value)))
        elif modules.is_module(value):
            found.modules.append(value)
            for key, weight in modules.weights_of(value):
                found.arrays.append((key, weight, True))
                queue.append((f"{key}.grad", gradients.gradient_of(weight)))
            queue.extend(modules.other_attributes(value))
        elif is_generator(value):
            found.generators.append(value)
        elif _is_kernel(value):
            found.has_own_kernels = True
        else:
            queue.extend(islice(_parts(name, value), _MOST_OBJECTS))
    return found


def is_plain(value: Any) -> bool:
    """Whether it can hold no array."""
    if type(value).__module__ in ("builtins", "collections") and isinstance(value, dict | set):
        return not value
    return isinstance(value, str | bytes | Number | np.generic | None)


def _is_kernel(value: Any) -> bool:
    if isinstance(value, BuiltinFunctionType):
        # A function of a C++ extension. PyTorch's own, and Python's, belong to no such record.
        owner = type(value.__self__).__name__
        is_pybind = owner == "PyCapsule" or owner.startswith("pybind11")
        return is_pybind and not str(value.__module__).startswith("torch.")
    library = foreign.library_of(value)
    return library in _KERNEL_LIBRARIES or (
        library == "cupy" and type(value).__name__ in _CUPY_KERNELS
    )


def _parts(name: str, value: Any) -> Iterator[Named]:
    if isinstance(value, partial):
        yield from [(name, value.func), (name, value.args), *value.keywords.items()]
    elif isinstance(value, MethodType):
        yield from [("", value.__self__), (name, value.__func__)]
    elif isinstance(value, FunctionType):
        yield from _parts_of_function(value)
    elif isinstance(value, Mapping):
        yield from ((f"{name}[{key!r}]", part) for key, part in value.items())
    elif isinstance(value, list | tuple | deque):
        yield from ((f"{name}[{position}]", part) for position, part in enumerate(value))
    elif not isinstance(value, ModuleType | type) and foreign.library_of(value) != "gpubench":
        yield from _parts_of_object(name, value)


def _parts_of_function(function: FunctionType) -> Iterator[Named]:
    if (source := compiler.source_of(function)) is not function:
        yield "", source
        return
    code = function.__code__
    enclosed = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        # A cell is empty until its variable is assigned.
        with suppress(ValueError):
            enclosed[name] = cell.cell_contents
    yield from enclosed.items()
    last_parameters = reversed(code.co_varnames[: code.co_argcount])
    yield from zip(last_parameters, reversed(function.__defaults__ or ()), strict=False)
    yield from (function.__kwdefaults__ or {}).items()
    yield from vars(function).items()
    if _is_library_file(code.co_filename):
        return
    names = dict.fromkeys(_names_in(code))
    found = {name: function.__globals__[name] for name in names if name in function.__globals__}
    yield from found.items()
    for owner in (*enclosed.values(), *found.values()):
        if isinstance(owner, ModuleType | type) and not _is_library(owner):
            yield from ((name, vars(owner)[name]) for name in names if name in vars(owner))


def _names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that it names, in its inner functions too."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _parts_of_object(name: str, value: Any) -> Iterator[Named]:
    """A library's object, such as a logger, is not followed into other objects."""
    is_users = not _is_library(type(value))
    for key, part in getattr(value, "__dict__", {}).items():
        is_data = foreign.kind_of(part) or isinstance(part, list | tuple) or modules.is_module(part)
        if is_users or is_data or type(value).__name__ == "SimpleNamespace":
            yield f"{name}.{key}".lstrip("."), part
    if is_users:
        yield from vars(type(value)).items()


def _is_library(owner: ModuleType | type) -> bool:
    module = owner if isinstance(owner, ModuleType) else sys.modules.get(str(owner.__module__))
    if module is None:
        return False
    is_built_in = module.__name__ in sys.builtin_module_names
    return is_built_in or _is_library_file(vars(module).get("__file__") or "")


@cache
def _is_library_file(path: str) -> bool:
    return "-packages/" in path or path.startswith((sysconfig.get_path("stdlib"), "<frozen"))

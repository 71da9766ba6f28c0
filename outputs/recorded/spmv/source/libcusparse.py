"""cuSPARSE's CSR product at its best: descriptors, buffer and preprocessing are made beforehand.

CuPy's own product makes them on every call, and refuses to be captured in a graph.
"""

import ctypes
import weakref
from collections.abc import Callable
from ctypes import byref, c_float, c_int64, c_size_t, c_void_p
from functools import cache
from types import ModuleType
from typing import Any

from gpubench import Skip

# From cusparse.h and library_types.h.
NON_TRANSPOSE = BASE_ZERO = REAL_32F = 0
INDEX_32I = 2
CSR_ALGORITHMS = {1: 2, 2: 3}


@cache
def library() -> ctypes.CDLL:
    from cuda import pathfinder

    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cusparse").abs_path)
    except pathfinder.DynamicLibNotFoundError:
        raise Skip("cuSPARSE is missing. `gpubench doctor` prints the command to add it.") from None


def invoke(name: str, *arguments: Any) -> None:
    if status := getattr(library(), f"cusparse{name}")(*arguments):
        raise RuntimeError(f"cusparse{name} failed with status {status}")


def create(name: str, *arguments: Any) -> c_void_p:
    made = c_void_p()
    invoke(f"Create{name}", byref(made), *arguments)
    return made


@cache
def handle() -> c_void_p:
    return create("")


def pointer(array: Any) -> c_void_p:
    return c_void_p(array.data.ptr)


def cusparse(
    xp: ModuleType, row_start: Any, columns: Any, values: Any, x: Any, y: Any, algorithm: int
) -> Callable[[], object]:
    def invoke_on_stream(name: str, *arguments: Any) -> None:
        invoke("SetStream", handle(), c_void_p(xp.cuda.get_current_stream().ptr))
        invoke(name, handle(), NON_TRANSPOSE, *arguments)

    sizes = map(c_int64, (y.size, x.size, values.size))
    arrays = map(pointer, (row_start, columns, values))
    matrix = create("Csr", *sizes, *arrays, INDEX_32I, INDEX_32I, BASE_ZERO, REAL_32F)
    source, target = (create("DnVec", c_int64(v.size), pointer(v), REAL_32F) for v in (x, y))
    one, zero = byref(c_float(1)), byref(c_float(0))
    product = (one, matrix, source, zero, target, REAL_32F, CSR_ALGORITHMS[algorithm])
    buffer_bytes = c_size_t()
    invoke_on_stream("SpMV_bufferSize", *product, byref(buffer_bytes))
    buffer = xp.empty(buffer_bytes.value, "uint8")
    invoke_on_stream("SpMV_preprocess", *product, pointer(buffer))

    def multiply() -> None:
        invoke_on_stream("SpMV", *product, pointer(buffer))

    for name, made in (("SpMat", matrix), ("DnVec", source), ("DnVec", target)):
        weakref.finalize(multiply, invoke, f"Destroy{name}", made)
    return multiply

"""How to build a C++ extension of the installed PyTorch, and how tensors pass in and out of it."""

import ctypes
import re
import sysconfig
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gpubench.compile import wheels
from gpubench.compile.framework import Framework
from gpubench.findings.building import MissingForExtension

_HEADERS = r"(torch|ATen|c10)/.*"
_LIBRARIES = ("c10", "c10_cuda", "torch_cpu", "torch_cuda", "torch_python")
# PyTorch's own builds set these, and most projects take some back.
_NO_HALF_OPERATORS = (
    "__CUDA_NO_HALF_OPERATORS__",
    "__CUDA_NO_HALF_CONVERSIONS__",
    "__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "__CUDA_NO_HALF2_OPERATORS__",
)
# Registering an operator twice ends the process, and each launcher has a library of its own.
_WITHOUT_REGISTRATION = """\
#include_next <torch/library.h>
#undef TORCH_LIBRARY
#undef TORCH_LIBRARY_FRAGMENT
#undef TORCH_LIBRARY_IMPL
#define TORCH_LIBRARY(name, m) [[maybe_unused]] static void C10_CONCATENATE(gpubench_unused_, __COUNTER__)(torch::Library& m)
#define TORCH_LIBRARY_FRAGMENT(name, m) TORCH_LIBRARY(name, m)
#define TORCH_LIBRARY_IMPL(name, key, m) TORCH_LIBRARY(name, m)
"""  # noqa: E501
# The bindings are never run, and most extensions use only tensors. All of torch/extension.h takes
# twice as long to compile, and needs Python's own headers.
_ONLY_TENSORS = """\
#pragma once
#include <torch/cuda.h>
#include <torch/library.h>
#include <torch/types.h>
#include <torch/version.h>
#define PYBIND11_MODULE(name, m, ...) template <class Module> void gpubench_unused(Module& m)
"""
_DLPACK_NAME = b"dltensor"
_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))


@cache
def framework() -> Framework:
    """Describes the installed PyTorch, without importing it."""
    spec = find_spec("torch")
    if spec is None or spec.origin is None:
        missing = MissingForExtension("PyTorch", f"Run `{wheels.pip_install('torch')}`.")
        return Framework(_HEADERS, missing_headers={_HEADERS: missing})
    return framework_in(Path(spec.origin).parent)


def framework_in(folder: Path) -> Framework:
    """`folder` is that of the package `torch`."""
    settings = _text_of(folder / "share/cmake/Torch/TorchConfig.cmake")
    standard = re.search(r"CXX_STANDARD (\d+)", settings)
    libraries = (folder / f"lib/lib{name}.so" for name in _LIBRARIES)
    index = f"https://download.pytorch.org/whl/cu{130 if wheels.generation() == 13 else 128}"
    install = wheels.pip_install("--force-reinstall", "torch", "--index-url", index)
    with_cuda = MissingForExtension("a build of PyTorch with CUDA", f"Run `{install}`.")
    python = MissingForExtension("Python's headers", "Install the package python3-dev.")
    missing_headers = {r"c10/cuda/impl/cuda_cmake_macros\.h|ATen/cuda/CUDAConfig\.h": with_cuda}
    if not (folder / "include/torch").is_dir():
        missing_headers = {_HEADERS: with_cuda}
    return Framework(
        _HEADERS,
        missing_headers={**missing_headers, r"Python\.h": python},
        include_dirs=(
            folder / "include",
            folder / "include/torch/csrc/api/include",
            Path(sysconfig.get_path("include")),
        ),
        replaced_headers={"torch/library.h": _WITHOUT_REGISTRATION},
        lighter_headers={"torch/extension.h": _ONLY_TENSORS},
        needs_full_headers=r"\b(py ::|pybind11\b|Py[A-Z_]\w+|torch :: (nn|autograd)\b)",
        standard=f"c++{standard[1]}" if standard else "c++17",
        defines=(
            "TORCH_EXTENSION_NAME=gpubench_extension",
            "TORCH_API_INCLUDE_EXTENSION_H",
            *dict.fromkeys(re.findall(r"_GLIBCXX_USE_CXX11_ABI=\d", settings)),
        ),
        defines_against_ambiguity=_NO_HALF_OPERATORS,
        libraries=tuple(filter(Path.is_file, libraries)),
        provided_symbols=r"_?Py\w+",
        entry_code=Path(__file__).with_name("extension_entry.h").read_text(),
        tensor_types=r"Tensor|optional<(const )?at::Tensor>",
    )


def load() -> None:
    """Imports PyTorch, whose libraries an extension needs in the process."""
    import_module("torch")


def packed(tensor: Any) -> bytes:
    """What extension_entry.h makes a tensor from. It holds only while the tensor lives."""
    return bytes(ctypes.c_void_p(None if tensor is None else tensor._cdata))


def returned_tensor(address: int) -> Any:
    """Takes over the DLPack tensor that extension_entry.h has made."""
    return import_module("torch").from_dlpack(_new_capsule(address, _DLPACK_NAME, None))


def _text_of(path: Path) -> str:
    return path.read_text() if path.is_file() else ""

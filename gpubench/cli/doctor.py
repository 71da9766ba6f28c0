"""`gpubench doctor`: tries each thing that a run needs, and gives the remedy for what is amiss."""

import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from gpubench.compile import cache, nvcc, nvrtc, sass, toolkit, wheels
from gpubench.compile.kernel import compile_kernel
from gpubench.devices.cuda.cards import cards, why_unusable
from gpubench.devices.host import toolchain
from gpubench.errors import Failure, InputError
from gpubench.model import Build, Card

_PROBE = "#include <cuda_fp16.h>\n__global__ void probe(__half* x) { x[0] = x[1]; }\n"
_TOOLS = {
    "ncu": "profile=true needs it. Install Nsight Compute, and put ncu on PATH.",
    "compute-sanitizer": "sanitize=true needs it. Install the CUDA toolkit, and put it on PATH.",
}


@dataclass(frozen=True)
class _Diagnosis:
    # Something "absent" takes a feature away. A "PROBLEM" stops runs.
    state: Literal["ok", "absent", "PROBLEM"]
    topic: str
    text: str
    # On a line of its own, to be copied.
    command: str = ""


def doctor() -> int:
    """The exit status is 1 if runs would fail. A machine with no GPU can still check kernels."""
    if sys.platform != "linux":
        print("Experiments run on Linux and WSL2. This system can only read saved runs.")
        return 1
    found = cards()
    diagnoses = [
        *_gpu(found),
        *_packages(),
        *_compiler(found[0].info.arch if found else "sm_90"),
        _host_compiler(needed=not found),
        _nvcc(),
        _cublas(),
        *_optional(),
    ]
    for diagnosis in diagnoses:
        start = f"{diagnosis.state:8} {diagnosis.topic:18} "
        lines = textwrap.wrap(
            diagnosis.text, 100 - len(start), break_on_hyphens=False, break_long_words=False
        )
        print(start + f"\n{' ' * len(start)}".join(filter(None, [*lines, diagnosis.command])))
    if any(diagnosis.state == "PROBLEM" for diagnosis in diagnoses):
        print("\nFix each PROBLEM above, then run `gpubench doctor` again.")
        return 1
    print(
        "\nReady to time kernels." if found else "\nReady to check kernels, but not to time them."
    )
    return 0


def _gpu(found: Sequence[Card]) -> Iterator[_Diagnosis]:
    if why := why_unusable():
        yield _Diagnosis("PROBLEM", "GPU", f"cannot be used. {why}")
    elif not found:
        remedy = "Timing needs an NVIDIA GPU and its driver. In Docker, add `--gpus all`."
        yield _Diagnosis("absent", "GPU", f"none was found. {remedy}")
    else:
        yield _Diagnosis("ok", "driver", found[0].driver)
    for card in found:
        info = card.info
        yield _Diagnosis("ok", "card", f"{info.name}, {info.arch}, {info.memory_bytes >> 30} GiB")


def _packages() -> Iterator[_Diagnosis]:
    reinstall = wheels.reinstall()
    cupy = [name for name in ("cupy-cuda13x", "cupy-cuda12x", "cupy") if wheels.installed(name)]
    if len(cupy) > 1:
        yield _Diagnosis(
            "PROBLEM", "CuPy", f"{' and '.join(cupy)} overwrite each other. {reinstall}"
        )
    for name in (*(cupy or [f"cupy-cuda{wheels.generation()}x"]), "cuda-bindings", "nvidia-ml-py"):
        if version := wheels.installed(name):
            yield _Diagnosis("ok", name, version)
        else:
            yield _Diagnosis("PROBLEM", name, f"is not installed. {reinstall}")
    for package, header in toolkit.HEADERS.items():
        if folder := toolkit.header_dirs().get(package):
            source = "its wheel" if "nvidia" in folder.parts else str(folder)
            yield _Diagnosis("ok", package.removeprefix("nvidia-"), f"headers from {source}")
        else:
            text = f"{header} is in neither {package} nor a CUDA toolkit. {reinstall}"
            yield _Diagnosis("PROBLEM", package.removeprefix("nvidia-"), text)


def _compiler(arch: str) -> Iterator[_Diagnosis]:
    limit_mib = cache.limit_mib()
    try:
        with TemporaryDirectory() as scratch:
            source = Path(scratch, "probe.cu")
            source.write_text(_PROBE)
            kernel = compile_kernel(Build(source, "probe"), arch)
    except InputError as error:
        yield _Diagnosis("PROBLEM", "NVRTC", str(error))
        return
    except Failure as failure:
        text = f"cannot compile for {arch} ({failure}). {wheels.reinstall()}"
        yield _Diagnosis("PROBLEM", "NVRTC", text)
        return
    yield _Diagnosis("ok", "NVRTC", f"{nvrtc.version()}, compiles for {arch}")
    yield _Diagnosis("ok", "compile cache", f"{cache.root()}, up to {limit_mib:,} MiB")
    if toolkit.program("nvdisasm") and sass.disassemble(kernel):
        yield _Diagnosis("ok", "nvdisasm", f"reads {arch}")
    else:
        text = f"none was found that reads {arch}, so runs will have no SASS. To add it:"
        command = wheels.pip_install("--upgrade", "nvidia-cuda-nvdisasm")
        # Only CUDA 12's reads cards before Turing, and it comes in no wheel.
        if int(arch.removeprefix("sm_")) < 75:
            command = "conda install -c conda-forge cuda-nvdisasm=12"
        yield _Diagnosis("absent", "nvdisasm", text, command)


def _host_compiler(needed: bool) -> _Diagnosis:
    try:
        toolchain.runtime()
    except InputError as error:
        return _Diagnosis("PROBLEM" if needed else "absent", "C++ compiler", str(error))
    return _Diagnosis("ok", "C++ compiler", toolchain.compiler().version)


def _nvcc() -> _Diagnosis:
    if not (found := nvcc.find()):
        text, command = nvcc.how_to_install()
        return _Diagnosis("absent", "nvcc", f"`launcher:` needs it. {text}", command)
    if cause := nvcc.why_broken():
        return _Diagnosis("absent", "nvcc", f"{found.path} cannot compile: {cause}")
    return _Diagnosis("ok", "nvcc", f"{found.version}, {found.path}")


def _cublas() -> _Diagnosis:
    if path := nvcc.library("cublas"):
        return _Diagnosis("ok", "cuBLAS", str(path))
    command = wheels.pip_install(*wheels.extras()["cublas"])
    return _Diagnosis("absent", "cuBLAS", "To use it as a baseline:", command)


def _optional() -> Iterator[_Diagnosis]:
    for name, remedy in _TOOLS.items():
        path = toolkit.program(name)
        yield _Diagnosis("ok", name, str(path)) if path else _Diagnosis("absent", name, remedy)
    for extra, packages in wheels.extras().items():
        if extra in ("nvcc", "cublas"):
            # A toolkit may stand in for these, so they have lines of their own.
            continue
        if version := wheels.installed(re.split("[>=]", packages[0])[0]):
            yield _Diagnosis("ok", extra, version)
        else:
            yield _Diagnosis("absent", extra, "To add this extra:", wheels.pip_install(*packages))

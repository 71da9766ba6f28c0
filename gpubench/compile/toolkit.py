"""Finds NVIDIA's headers, libraries and programs: in the wheels first, then in a toolkit."""

import os
import shutil
import site
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

# One header from each package that every kernel needs.
HEADERS = {
    "nvidia-cuda-runtime": "cuda_fp16.h",
    "nvidia-cuda-crt": "crt/mma.h",
    "nvidia-cuda-cccl": "cuda/std/type_traits",
}
# NVIDIA's libraries that may be installed, by pathfinder's name, and a header of each.
LIBRARY_HEADERS = {
    "cublas": "cublas_v2.h",
    "curand": "curand_kernel.h",
    "cusparse": "cusparse.h",
    "cufft": "cufft.h",
    "cusolver": "cusolverDn.h",
}
# Headers that pathfinder does not know, and their folder within a wheel.
_IN_OTHER_WHEELS = {
    "cutlass/cutlass.h": "cutlass_library/source/include",
    "cupy/complex.cuh": "cupy/_core/include",
}


@cache
def header_dirs() -> dict[str, Path]:
    """The include folder of each package in `HEADERS` that is installed."""
    # In CUDA 12, the crt headers come with nvcc's.
    names = ("cudart", "cccl", "nvcc")
    folders = {package: _folder_with(header, names) for package, header in HEADERS.items()}
    return {package: folder for package, folder in folders.items() if folder}


@cache
def library_dir(name: str) -> Path | None:
    """The include folder of one of `LIBRARY_HEADERS`, if it is installed."""
    return _folder_with(LIBRARY_HEADERS[name], [name])


def include_dirs(libraries: Iterable[str] = LIBRARY_HEADERS) -> list[Path]:
    """The folders of the installed headers. To look for a missing library takes a process."""
    folders = [*header_dirs().values(), *map(library_dir, libraries), *_other_wheels()]
    return list(dict.fromkeys(folder for folder in folders if folder))


def has_header(header: str) -> bool:
    return any((folder / header).is_file() for folder in include_dirs())


def shared_library(name: str) -> Path | None:
    """The file of one of NVIDIA's libraries, such as cublas. Pathfinder also loads it."""
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        path = load_nvidia_dynamic_lib(name).abs_path
    except DynamicLibNotFoundError:
        return None
    return Path(path) if path else None


def programs(name: str) -> Iterator[Path]:
    """Every copy of a program, the preferred one first. Pathfinder would give only one."""
    wheels = [Path(entry, "nvidia", wheel) for wheel in ("cu13", "cuda_nvcc") for entry in sys.path]
    folders = [str(home / "bin") for home in [*wheels, *_toolkit_homes()]] + os.get_exec_path()
    for folder in dict.fromkeys(folders):
        if path := shutil.which(name, path=folder):
            yield Path(path).absolute()


@cache
def program(name: str) -> Path | None:
    """The preferred copy of a program such as nvdisasm."""
    return next(programs(name), None)


def wheels_off_site() -> list[Path]:
    """The folders of NVIDIA's wheels that lie on `sys.path`, but not in site-packages."""
    entries = [entry for entry in sys.path if entry not in site.getsitepackages()]
    return [wheel for entry in entries for wheel in sorted(Path(entry).glob("nvidia/*"))]


def _folder_with(header: str, pathfinder_names: Iterable[str]) -> Path | None:
    from cuda.pathfinder import find_nvidia_header_directory

    # Pathfinder misses wheels on PYTHONPATH, as from `pip install --target`.
    if folder := _first_with(header, wheels_off_site()):
        return folder
    for name in pathfinder_names:
        found = find_nvidia_header_directory(name)
        if found and Path(found, header).is_file():
            return Path(found).absolute()
    # Pathfinder misses a toolkit that is known only by its nvcc on PATH.
    return _first_with(header, _toolkit_homes())


def _first_with(header: str, homes: Iterable[Path]) -> Path | None:
    folders = (home / inner for home in homes for inner in ("include/cccl", "include"))
    return next((folder.absolute() for folder in folders if (folder / header).is_file()), None)


@cache
def _other_wheels() -> list[Path]:
    found = []
    for header, inner in _IN_OTHER_WHEELS.items():
        folders = [Path(entry, inner) for entry in sys.path]
        folders += [home / "include" for home in _toolkit_homes()]
        found += [folder.absolute() for folder in folders if (folder / header).is_file()][:1]
    return found


def _toolkit_homes() -> list[Path]:
    homes = [Path(home) for name in ("CUDA_HOME", "CUDA_PATH") if (home := os.environ.get(name))]
    homes += Path(sys.prefix).glob("targets/*-linux")
    if nvcc := shutil.which("nvcc"):
        homes.append(Path(nvcc).resolve().parents[1])
    return [*homes, Path("/usr/local/cuda")]

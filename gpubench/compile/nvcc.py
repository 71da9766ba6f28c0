"""Finds nvcc, and runs it. It needs the host's C++ compiler, and no GPU."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from gpubench.compile import nvrtc, toolkit, wheels
from gpubench.compile.cache import digest
from gpubench.compile.header_folders import PATH_VARIABLES
from gpubench.errors import Failure
from gpubench.findings.building import NvccBroken, NvccMissing
from gpubench.model import Status

_HOST_COMPILER_ADVICE = (
    "It needs a g++ that it supports. If that is not the default one, name it in NVCC_CCBIN."
)


@dataclass(frozen=True)
class Nvcc:
    path: Path
    major: int
    version: str
    # Where the libraries of its own toolkit may lie.
    library_dirs: tuple[Path, ...]


@cache
def find() -> Nvcc | None:
    """The first nvcc that runs, and whose code this machine's driver can take."""
    for path in toolkit.programs("nvcc"):
        with suppress(OSError):
            plan = _run([path, "--dryrun", "-c", "probe.cu"]).stdout
            release = re.search(r"release (\d+)\.\d+, V(\S+)", _run([path, "--version"]).stdout)
            if release and int(release[1]) <= wheels.generation():
                folders = [*map(Path, re.findall(r'-L([^"]+)"', plan)), path.parents[1] / "lib"]
                return Nvcc(path, int(release[1]), release[2], tuple(folders))
    return None


def required() -> Nvcc:
    """Raises `Failure` if there is no nvcc."""
    if found := find():
        return found
    raise Failure(Status.SKIPPED, NvccMissing(" ".join(how_to_install()).strip()))


def how_to_install() -> tuple[str, str]:
    """A sentence, and the command that it ends with, if there is one."""
    if packages := wheels.extras().get("nvcc"):
        return "Install the CUDA toolkit, or run:", wheels.pip_install(*packages)
    return "Install a CUDA 12 toolkit, and name it in CUDA_HOME.", ""


@cache
def library(name: str) -> Path | None:
    """The file of one of NVIDIA's libraries, such as cublas, that suits nvcc.

    The wheels have no `libcublas.so` for `-l` to find.
    """
    nvcc = find()
    # Only these are numbered as CUDA itself is.
    is_numbered = nvcc and name.startswith(("cudart", "cublas"))
    pattern = f"lib{name}.so.{nvcc.major}" if nvcc and is_numbered else f"lib{name}.so.[0-9]*"
    installed = toolkit.shared_library(name)
    if installed and (installed.match(pattern) or installed.match(f"{pattern}.*")):
        return installed
    # A toolkit that is off the loader's path, or of another generation than the wheels.
    folders = [wheel / "lib" for wheel in toolkit.wheels_off_site()]
    for folder in [*(nvcc.library_dirs if nvcc else ()), *folders]:
        if paths := sorted(folder.glob(pattern)):
            return Path(os.path.normpath(paths[0]))
    return None


@cache
def fingerprint() -> str:
    """Changes with nvcc, the host's compiler, and all that NVRTC's fingerprint covers."""
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NVCC_"))
    compiler = Path(shutil.which("g++") or os.devnull).stat()
    return digest(required(), settings, compiler.st_size, compiler.st_mtime, nvrtc.fingerprint())


@cache
def why_broken() -> str:
    """Why nvcc cannot compile, as with a g++ that is missing or too new. Empty if it can."""
    with TemporaryDirectory() as scratch:
        Path(scratch, "probe.cu").touch()
        done = run([*_wheel_headers(), "-E", "probe.cu", "-o", "probe.ii"], Path(scratch))
    if not done.returncode:
        return ""
    error = re.search(r"(?m)(?:error|fatal) *: *(?:#error -- )?(.*?)[.!]?$", done.stdout)
    cause = error[1] if error else done.stdout.strip()
    return f"{cause[:200]}. {_HOST_COMPILER_ADVICE}"


def compile_host_code(text: str) -> bytes:
    """An object file, for a shared library, from C++ of our own."""
    flags = ["-std=c++17", "-O1", "-Xcompiler=-fPIC,-ffunction-sections,-fdata-sections"]
    with TemporaryDirectory() as scratch:
        Path(scratch, "own.cpp").write_text(text)
        done = run([*flags, *_wheel_headers(), "-c", "own.cpp", "-o", "own.o"], Path(scratch))
        if done.returncode:
            cause = why_broken() or done.stdout.strip()[:600]
            raise Failure(Status.COMPILE_ERROR, NvccBroken(cause))
        return Path(scratch, "own.o").read_bytes()


def run(arguments: Sequence[str], folder: Path) -> subprocess.CompletedProcess[str]:
    """Runs nvcc in that folder. `stdout` has all that it printed."""
    return _run([required().path, *arguments], folder)


def _wheel_headers() -> list[str]:
    """The wheels' folders come last, so that a toolkit's nvcc keeps its own headers."""
    return [f'-Xcompiler=-idirafter,"{folder}"' for folder in toolkit.include_dirs(libraries=())]


def _run(
    command: Sequence[str | Path], folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"LC_ALL": "C"}
    for name in environment.keys() & PATH_VARIABLES:
        # A relative entry starts from the user's working directory, and not from `folder`.
        entries = filter(None, environment[name].split(":"))
        environment[name] = ":".join(map(os.path.abspath, entries))
    return subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )

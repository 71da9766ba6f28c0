"""Builds a kernel for the CPU, as a cached shared library."""

import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from gpubench.compile import cache
from gpubench.compile.flags import read_flags
from gpubench.devices.host import toolchain
from gpubench.devices.host.rewrite import MAIN, host_files
from gpubench.devices.host.unsupported import cannot_run
from gpubench.errors import Failure
from gpubench.model import Build, Kernel

_PRELUDE = toolchain.INCLUDE / "gpubench/prelude.h"
_UNDEFINED = (
    "alignment,signed-integer-overflow,integer-divide-by-zero,shift-exponent,float-cast-overflow"
)
_FLAGS = (
    # Unoptimised code builds fastest, and makes every access that the source has.
    *("-O0", "-g1", "-gdwarf-4", "-w", "-pipe", "-fPIC", "-fvisibility=hidden"),
    *("-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-fno-stack-protector"),
    *("-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables"),
    # The runtime answers the sanitizers' calls.
    f"-fsanitize=thread,{_UNDEFINED}",
)
_GCC_FLAGS = (
    "--param=tsan-distinguish-volatile=1",
    "--param=tsan-instrument-func-entry-exit=0",
    # Otherwise a struct that is passed or returned by value is copied unseen.
    "-fno-elide-constructors",
    # nvcc accepts much that the standard does not.
    *("-fpermissive", "-Wno-narrowing", "-fmax-errors=1"),
)
_CLANG_FLAGS = (
    *("-mllvm", "-tsan-distinguish-volatile=1", "-fno-sanitize-thread-func-entry-exit"),
    *("-mllvm", "-tsan-instrument-read-before-write=1"),
    # Before version 16, it copies structs with the C library's functions.
    "-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset",
    *("-Wno-c++11-narrowing", "-ferror-limit=1"),
)
_UNDECLARED = re.compile(
    r"'([^']*)' (?:in \w+ '[^']*' )?(?:was not declared|is not a member|has not been|does not name)"
    r"|(?:undeclared identifier|no \w+ named|unknown type name) '(.*?)'"
)


def prefetch(kernel: Kernel, timeout_s: float) -> None:
    """Builds the kernel's library ahead of its use. Safe to call from several threads.

    Only a timeout is raised: a kernel that the CPU cannot run must still have its binding checked.
    """
    try:
        with suppress(Failure):
            library(kernel.build, timeout_s)
    except subprocess.TimeoutExpired:
        raise cannot_run(f"building it took more than timeout_s ({timeout_s:g} s)") from None


def library(build: Build, timeout_s: float | None = None) -> Path:
    """Raises `Failure` with the status `compiled` if the CPU cannot run the kernel."""
    files, flags = host_files(build), _flags(build)
    entry = toolchain.folder() / cache.digest(files, flags)
    if reason := cache.load(entry.with_suffix(".error")):
        raise cannot_run(reason)
    try:
        return cache.built(entry, ".so", lambda: _compile(files, flags, timeout_s))
    except toolchain.BuildError as error:
        reason = _first_error(str(error))
        # A fault in the source will be there next time too. A full disk may not.
        if re.search(r":\d+: error: ", str(error)):
            cache.save(entry.with_suffix(".error"), reason)
        raise cannot_run(reason) from None


def _flags(build: Build) -> list[str]:
    options = read_flags(build).effective(arch="")
    standard = "-std=c++20" if "-std=c++20" in options else "-std=c++17"
    own = _CLANG_FLAGS if toolchain.compiler().is_clang else _GCC_FLAGS
    return [standard, *_FLAGS, *own, f"-I{toolchain.INCLUDE}"]


def _compile(files: Mapping[str, str], flags: list[str], timeout_s: float | None) -> bytes:
    # Without the standard libraries, the sanitizers' own runtimes stay out too.
    link = ["-shared", "-nostdlib", "-Wl,-Bsymbolic", str(toolchain.runtime()), "-lgcc"]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        toolchain.run(
            [*flags, "-include", _PRELUDE, MAIN, *link, "-o", "kernel.so"], folder, timeout_s
        )
        return (folder / "kernel.so").read_bytes()


def _first_error(log: str) -> str:
    error = re.search(r"^(.*?:\d+):\d+: (?:fatal )?error: (.*)", log, re.MULTILINE)
    if not error:
        return log.strip().partition("\n")[0]
    place = "" if error[1].startswith(str(toolchain.FOLDER)) else f"{error[1]}: "
    missing = _UNDECLARED.search(error[2])
    return place + (
        f"the CPU's headers lack {missing[1] or missing[2]}" if missing else error[2][:200]
    )

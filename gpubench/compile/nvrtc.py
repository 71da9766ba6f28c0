"""Calls NVRTC, NVIDIA's compiler library. It needs no GPU."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gpubench import model
from gpubench.compile import toolkit, wheels
from gpubench.compile.cache import digest
from gpubench.errors import InputError


@dataclass(frozen=True)
class Output:
    log: str
    cubin: bytes
    ptx: str
    # The symbol of each name that was asked for.
    symbols: tuple[str, ...]


class Rejected(Exception):
    """The program does not compile."""

    def __init__(self, log: str) -> None:
        super().__init__(log)
        self.log = log


@cache
def _load() -> tuple[Any, Path]:
    """NVRTC's functions and its file, from its wheel if there is one."""
    try:
        from cuda.bindings import nvrtc
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return nvrtc, Path(load_nvidia_dynamic_lib("nvrtc").abs_path or "")
    except (ImportError, RuntimeError):
        raise InputError(
            "NVRTC, the CUDA compiler, cannot be loaded. It needs Linux or WSL2, and NVIDIA's "
            f"packages. {wheels.reinstall()}"
        ) from None


def version() -> str:
    _, major, minor = _load()[0].nvrtcVersion()
    return f"{major}.{minor}"


@cache
def fingerprint() -> str:
    """Changes with NVRTC, with NVIDIA's headers, and with the code that prepares the source.

    NVRTC reports no patch level, so the files' sizes and dates stand in for it.
    """
    headers = [folder / toolkit.HEADERS[name] for name, folder in toolkit.header_dirs().items()]
    installed = [path.stat() for path in (_load()[1], *headers)]
    files = (path for path in Path(__file__).parent.rglob("*") if path.suffix in (".py", ".h"))
    own = [*sorted(files), Path(model.__file__)]
    return digest([(s.st_size, s.st_mtime) for s in installed], [p.read_bytes() for p in own])


def compile_program(
    name: str, text: str, headers: Mapping[str, str], options: Sequence[str], names: Sequence[str]
) -> Output:
    api, _ = _load()
    _, program = api.nvrtcCreateProgram(
        text.encode(),
        name.encode(),
        len(headers),
        [header.encode() for header in headers.values()],
        [header.encode() for header in headers],
    )

    def fetch(what: str) -> bytes:
        # NVRTC writes into the buffer, and Python shares short `bytes` objects.
        buffer = bytearray(getattr(api, f"nvrtcGet{what}Size")(program)[1])
        getattr(api, f"nvrtcGet{what}")(program, buffer)
        return bytes(buffer)

    def fetch_text(what: str) -> str:
        return fetch(what).replace(b"\0", b"").decode(errors="replace")

    # NVRTC's own cache, new in 12.9, would leave out ptxas's report.
    if api.nvrtcVersion()[1:] >= (12, 9):
        options = [*options, "--no-cache"]
    try:
        for expression in names:
            api.nvrtcAddNameExpression(program, expression.encode())
        (status,) = api.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        log = fetch_text("ProgramLog")
        if status != api.nvrtcResult.NVRTC_SUCCESS:
            raise Rejected(log or status.name)
        symbols = [api.nvrtcGetLoweredName(program, n.encode())[1].decode() for n in names]
        return Output(log, fetch("CUBIN"), fetch_text("PTX"), tuple(symbols))
    finally:
        api.nvrtcDestroyProgram(program)

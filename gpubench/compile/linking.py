"""Links a launcher's compiled files, our layer over the CUDA runtime, and NVIDIA's libraries."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gpubench import working_copy
from gpubench.compile import cache, compiler_log, nvcc
from gpubench.compile.flags import experiment_folder
from gpubench.compile.framework import Framework
from gpubench.compile.launcher_entries import CUBLAS_WRAPPERS
from gpubench.compile.nvcc_unit import CompiledUnit, gencode
from gpubench.compile.source.program import Sources
from gpubench.compile.symbols import demangled
from gpubench.errors import Failure
from gpubench.findings.building import DuplicateSymbols, UndefinedSymbols
from gpubench.model import Status

_RUNTIME = (Path(__file__).parent / "launcher_runtime.h").read_text()
_WRAPPED = re.findall(r"(?m)^WRAP(?:_CUBLAS)?\((\w+)", _RUNTIME + CUBLAS_WRAPPERS)
_FLAGS = (
    *("-shared", "--no-device-link", "-cudart=none", "-cudadevrt=none"),
    *(f"-Xlinker=--wrap={name}" for name in _WRAPPED),
    "-Xlinker=--gc-sections,--as-needed",
    # The driver's functions are found once the library is loaded. Any other is an error.
    "-Xlinker=--no-undefined,--warn-unresolved-symbols",
)
# Each is linked if it is installed, and the code uses it.
_NVIDIA_LIBRARIES = ("cudart", "cublas", "cublasLt", "curand", "cusparse", "cufft", "cusolver")
_DRIVER_FUNCTION = re.compile(r"cu[A-Z]\w+")


@dataclass(frozen=True)
class Linked:
    content: bytes
    # The functions that no library had.
    undefined: tuple[str, ...]

    @property
    def calls_driver(self) -> bool:
        return any(map(_DRIVER_FUNCTION.fullmatch, self.undefined))


class Linker:
    """Makes shared libraries from one set of compiled files, in a scratch folder."""

    def __init__(
        self,
        sources: Sources,
        compiled: Sequence[CompiledUnit],
        framework: Framework | None,
        folder: Path,
    ) -> None:
        self._sources, self._framework, self._folder = sources, framework, folder
        self._arch = max(unit.arch for unit in compiled)
        self._objects = [f"{position}.o" for position in range(len(compiled))]
        for name, unit in zip(self._objects, compiled, strict=True):
            (folder / name).write_bytes(unit.output)
        entry = cache.root() / "kernels" / cache.digest(nvcc.fingerprint(), "runtime")
        runtime = cache.built(entry, ".o", partial(nvcc.compile_host_code, _RUNTIME))
        (folder / "runtime.o").symlink_to(runtime)
        # To find a library is to load it, so only those that the code names are looked for.
        named = [n for n in _NVIDIA_LIBRARIES if any(n.encode() in u.output for u in compiled)]
        self._libraries = _library_flags(sources, framework, named)

    def link_device_code(self) -> tuple[bytes, str]:
        """For relocatable device code. Returns the cubin of all the files, and nvlink's report."""
        flags = ["-dlink", gencode(self._arch), "-Xnvlink=-v", "-Xcompiler=-fPIC", "--keep"]
        folders = [f'-L"{folder}"' for folder in nvcc.required().library_dirs]
        log = self._run([*flags, *self._objects, *folders, *self._libraries, "-o", "device.o"])
        self._objects.append("device.o")
        # Kernels that launch kernels need this.
        archives = (folder / "libcudadevrt.a" for folder in nvcc.required().library_dirs)
        if archive := next(filter(Path.is_file, archives), None):
            self._objects.append(f'-Xlinker="{archive}"')
        return next(self._folder.glob("device*.cubin")).read_bytes(), log

    def link(self, exports: Sequence[str], keep_debug_info: bool = False) -> Linked:
        """The linker drops `main`, and whatever else the exported symbols cannot reach."""
        name = cache.digest(exports, keep_debug_info)
        exported = "".join(f"{symbol}; " for symbol in ("gpubench_runtime_*", *exports))
        (self._folder / f"{name}.txt").write_text(f"{{ global: {exported} local: *; }};")
        flags = [*_FLAGS, f"-Xlinker=--version-script={name}.txt"]
        if not keep_debug_info:
            flags.append("-Xlinker=--strip-debug")
        log = self._run([*flags, "runtime.o", *self._objects, *self._libraries, "-o", f"{name}.so"])
        undefined = dict.fromkeys(re.findall(r"undefined reference to `(.*)'", log))
        return Linked((self._folder / f"{name}.so").read_bytes(), tuple(undefined))

    def refuse_undefined(self, linked: Linked) -> None:
        """Raises `Failure` for functions that will not be there once the library is loaded."""
        names = [name for name in linked.undefined if not _DRIVER_FUNCTION.fullmatch(name)]
        if self._framework:
            provided = re.compile(self._framework.provided_symbols)
            names = [name for name in names if not provided.fullmatch(name)]
        if names:
            raise Failure(Status.COMPILE_ERROR, UndefinedSymbols(self._sources.name, tuple(names)))

    def _run(self, arguments: Sequence[str]) -> str:
        done = nvcc.run(arguments, self._folder)
        if not done.returncode:
            return done.stdout
        if names := _symbols_after("[Mm]ultiple definition of", done.stdout):
            raise Failure(Status.COMPILE_ERROR, DuplicateSymbols(names))
        if names := _symbols_after("Undefined reference to", done.stdout):
            raise Failure(Status.COMPILE_ERROR, UndefinedSymbols(self._sources.name, names))
        findings = compiler_log.errors_without_lines(done.stdout, self._sources)
        raise Failure(Status.COMPILE_ERROR, *findings)


def _library_flags(
    sources: Sources, framework: Framework | None, nvidia: Sequence[str]
) -> list[str]:
    """nvcc's flags for NVIDIA's libraries, the framework's and the user's."""
    flags, provided = [], {"cuda", "cudart_static", "cudadevrt"}
    asked = sources.flags.values_of("-l")
    paths = list(framework.libraries) if framework else []
    wanted = {"cudart", *nvidia, *asked}
    for name in (name for name in _NVIDIA_LIBRARIES if name in wanted):
        if path := nvcc.library(name):
            provided.add(name)
            paths.append(path)
        elif name == "cudart":
            # A distribution's toolkit has it among the system's libraries.
            flags.append("-lcudart")
    flags += [f'-Xlinker="{path}",-rpath,"{path.parent}"' for path in paths]
    flags += [f'-Xlinker=-L,"{folder}",-rpath,"{folder}"' for folder in _library_folders(sources)]
    flags += [f"-l{name}" for name in asked if name not in provided]
    tools = ("-Xlinker", "-Xcompiler", "-ccbin")
    return flags + [option for option in sources.flags.host_options if option.startswith(tools)]


def own_libraries(sources: Sources) -> Iterator[Path]:
    """The files that `-l` names in `-L` folders, and those that `-Xlinker` names."""
    for folder in _library_folders(sources):
        for name in sources.flags.values_of("-l"):
            yield from filter(Path.is_file, (folder / f"lib{name}.a", folder / f"lib{name}.so"))
    for option in sources.flags.host_options:
        if option.startswith("-Xlinker="):
            paths = map(Path, option.removeprefix("-Xlinker=").split(","))
            yield from (path for path in paths if path.is_absolute() and path.is_file())


def _library_folders(sources: Sources) -> list[Path]:
    experiment = experiment_folder(sources.build.source)
    return [working_copy.normalized(experiment / name) for name in sources.flags.values_of("-L")]


def _symbols_after(words: str, log: str) -> tuple[str, ...]:
    symbols = re.findall(rf"{words} [`'](.*?)'", log)
    return tuple(dict.fromkeys(map(demangled, symbols)))

"""Builds a host function, with its whole file, into a shared library, through the cache."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gpubench.compile import cache, nvcc, ptx
from gpubench.compile.diagnostics import unread_defines
from gpubench.compile.flags import experiment_folder
from gpubench.compile.nvcc_log import ENTRY_FILE
from gpubench.compile.signature import scoped_name
from gpubench.compile.source.program import Program, Sources, kernel_names, launcher_names
from gpubench.compile.source.set_up import SETUP, unset_globals
from gpubench.errors import Failure, suggest
from gpubench.model import Build, Kernel, Member, Status

_HERE = Path(__file__).parent
_NOT_PLAIN = "a parameter owns memory"
_ENTRY = f"""\
extern "C" {{ auto gpubench_launcher = &{{name}}; }}
static_assert(gpubench_entry::gpubench_is_plain(decltype(gpubench_launcher)()), "{_NOT_PLAIN}");
extern "C" int gpubench_call(const char* const* gpubench_values) {{
  return gpubench_entry::gpubench_apply(gpubench_launcher, gpubench_values);
}}
extern "C" void gpubench_set_up() {{
#ifdef {SETUP}
// "Expression has no effect", as when a function's name lacks its brackets.
#pragma nv_diag_error 174
#line 1 "{SETUP}"
  {SETUP};
#line 1 "{ENTRY_FILE}"
#pragma nv_diag_default 174
#endif
}}
"""
# With just these exported, the linker drops `main` and whatever else the launcher cannot reach.
_EXPORTS = b"{ global: gpubench_*; local: *; };"
_ARGUMENTS = (
    *("-shared", "--no-device-link", "-cudart=none", "-cudadevrt=none", "runtime.o"),
    # At -O2, g++ splits and merges functions, and their debug information with them.
    *("-O1", "-g", "-Xcompiler=-gdwarf-4,-fPIC,-ffunction-sections,-fdata-sections"),
    "-Xlinker=--version-script=exports,--gc-sections,--as-needed",
    # The driver's functions are found once the library is loaded. Any other is an error.
    "-Xlinker=--no-undefined,--warn-unresolved-symbols",
)
# Each is linked if it is installed, and the file uses it.
_NVIDIA = ("cudart", "cublas", "cublasLt", "curand", "cusparse", "cufft", "cusolver")
_DRIVER = re.compile(r"cu[A-Z]\w+")
# With any of these, it may matter which stream is the default, or the host may see a result that
# it has only waited for.
_AS_WRITTEN = re.compile(
    r"(__)?cuda\w*(Managed|Host|StreamCreate|Callback|Elapsed|Query|Graph|Capture|FromPool)\w*"
    # A default stream for each thread renames the runtime's functions, so they are not wrapped.
    r"|cudaStreamSetAttribute|cuda\w+_pt(ds|sz)"
    r"|cudaMemcpy(?!(ToSymbol)?(Async)?$)\w+|cublas[GS]et(Vector|Matrix)\w*|cu(?!TensorMap)[A-Z]\w+"
)


@dataclass(frozen=True)
class Library:
    """A compiled launcher. Its files lie in the compile cache, named by their content."""

    build: Build
    path: Path
    # Those of all the file's kernels.
    cubin: Path
    ptx: Path
    log: str
    parameters: tuple[Member, ...]
    # Where its global cuBLAS handles lie, counted from the symbol `gpubench_launcher`.
    handle_offsets: tuple[int, ...]
    calls_driver: bool
    # Whether any kernel of the file could keep state in a `__device__` variable.
    has_variables: bool
    # Whether it must keep the true default stream, and its waits.
    as_written: bool
    # Names the globals that it uses and only `main` would set. Empty if there are none.
    unset_warning: str
    flags: tuple[str, ...]
    notes: tuple[str, ...]

    def kernel(self, symbol: str) -> Kernel | None:
        """None for one whose code lies in another library, such as cuBLAS."""
        if symbol not in ptx.kernels(self.log):
            return None
        own = ptx.without_other_kernels(self.ptx.read_text(), symbol)
        build = replace(self.build, kernel=scoped_name(symbol)[-1])
        kernel = ptx.described(build, symbol, self.cubin, own, self.log, self.flags)
        return replace(kernel, notes=self.notes)


def compile_library(build: Build, arch: str) -> Library:
    """`build.kernel` names the launcher. Raises `Failure` if it does not build."""
    if library := cached_library(build, arch):
        return library
    sources = Sources(build)
    library = _compile(sources, arch)
    if sources.are_all_known:
        cache.save(_entry(sources, arch), library)
    return library


def cached_library(build: Build, arch: str) -> Library | None:
    library = cache.load(_entry(Sources(build), arch))
    if library is None:
        return None
    # The experiment, or the cache, may have moved since.
    path, cubin, text = (cache.kept(f.name) for f in (library.path, library.cubin, library.ptx))
    if path and cubin and text:
        return replace(library, build=build, path=path, cubin=cubin, ptx=text)
    return None


def _entry(sources: Sources, arch: str) -> Path:
    # A static library's code is copied into the build.
    folders = (_library_folder(sources, it) for it in sources.flags.host_options if it[:2] == "-L")
    archives = (path for folder in folders for path in folder.glob("*.a") if path.is_file())
    stamps = sorted((path.name, path.stat().st_size, path.stat().st_mtime) for path in archives)
    key = cache.digest(nvcc.fingerprint(), list(_linked(sources)), stamps, sources.key(), arch)
    return cache.root() / "kernels" / key


def _compile(sources: Sources, card_arch: str) -> Library:
    from gpubench.compile.host_symbols import HostSymbols

    build, flags, source = sources.build, sources.flags, sources.files[0].name
    if _plain_name(build) in kernel_names(build):
        message = (
            f"{source}: '{build.kernel}' is a kernel. Name it with `kernel:`, not `launcher:`."
        )
        raise Failure(Status.COMPILE_ERROR, message)
    before, runtime, cublas = (
        (_HERE / f"launcher_{part}.h").read_text() for part in ("entry", "runtime", "cublas")
    )
    wrapped = re.findall(r"(?m)^(?:WRAP\(|cublasStatus_t __wrap_)(\w+)", runtime + cublas)
    entry = cache.root() / "kernels" / cache.digest(nvcc.fingerprint(), "runtime")
    compiled_runtime = cache.built(entry, ".o", partial(nvcc.compile_host_code, runtime))
    product = nvcc.compile_source(
        sources,
        card_arch,
        (before, _ENTRY.replace("{name}", build.kernel) + cublas),
        [*_ARGUMENTS, *(f"-Xlinker=--wrap={name}" for name in wrapped), *_linked(sources)],
        {"runtime.o": compiled_runtime.read_bytes(), "exports": _EXPORTS},
        partial(_bad_name, sources),
    )
    undefined = list(dict.fromkeys(re.findall(r"undefined reference to `(.*)'", product.log)))
    _refuse_undefined([name for name in undefined if not _DRIVER.fullmatch(name)], source)
    symbols = HostSymbols(product.output)
    return Library(
        build=build,
        path=cache.keep(product.output, ".so"),
        cubin=cache.keep(product.cubin, ".cubin"),
        ptx=cache.keep(product.ptx.encode(), ".ptx"),
        log=product.log,
        parameters=symbols.parameters(),
        handle_offsets=symbols.handle_offsets(),
        calls_driver=bool(undefined),
        has_variables=bool(ptx.variables(product.ptx)),
        as_written=any(map(_AS_WRITTEN.fullmatch, symbols.imports())),
        unset_warning=_unset_warning(sources),
        flags=(*flags.recorded(product.arch), *flags.host_options),
        notes=(
            *flags.notes_for(product.arch, card_arch, host=True),
            *unread_defines(sources, also_read={SETUP}),
        ),
    )


def _unset_warning(sources: Sources) -> str:
    if SETUP not in sources.flags.defines:
        # nvcc takes some files that cannot be read here.
        with suppress(Failure):
            program = Program(replace(sources.build, kernel=""))
            if unset := unset_globals(program, _plain_name(sources.build)):
                return unset.warning
    return ""


def _linked(sources: Sources) -> Iterator[str]:
    """The flags for the host's compiler and linker."""
    provided = {"cuda", "cudart_static"}
    for name in _NVIDIA:
        if path := nvcc.library(name):
            provided.add(name)
            yield f'-Xlinker="{path}",-rpath,"{path.parent}"'
        elif name == "cudart":
            # A distribution's toolkit has it among the system's libraries.
            yield "-lcudart"
    for option in sources.flags.host_options:
        if option.startswith("-L"):
            folder = _library_folder(sources, option)
            yield f'-Xlinker=-L,"{folder}",-rpath,"{folder}"'
        elif option.removeprefix("-l") not in provided:
            yield option


def _library_folder(sources: Sources, option: str) -> Path:
    return (experiment_folder(sources.build.source) / option.removeprefix("-L")).absolute()


def _plain_name(build: Build) -> str:
    return build.kernel.partition("<")[0].rpartition("::")[2].strip()


def _bad_name(sources: Sources, reason: str) -> str:
    source, asked = sources.files[0].name, sources.build.kernel
    name = _plain_name(sources.build)
    if _NOT_PLAIN in reason:
        return (
            f"{source}: '{asked}' takes an object that owns memory, such as a std::vector or a "
            "tensor. Name a function that takes pointers, numbers and plain structs."
        )
    if "undefined" in reason or "has no member" in reason:
        offer = launcher_names(sources.build)
        if asked.partition("<")[0].strip() in offer and f'"{name}"' in reason:
            return f"{source}: an #if leaves out '{name}'. Set the define that it needs."
        if f'"{name}"' in reason:
            return f"{source} has no function '{asked}'. {suggest(asked, offer)}"
    if "auto" in reason:
        return (
            f"{source}: '{asked}' does not name one function. Give a template all its arguments, "
            f"as in `launcher: {name}<float, 32>`, or give each overload a name of its own."
        )
    return f"{source}: cannot use the launcher '{asked}': {reason}"


def _refuse_undefined(names: Sequence[str], source: str) -> None:
    if names:
        raise Failure(
            Status.COMPILE_ERROR,
            f"{source}: nothing defines {', '.join(names[:3])}. #include the file that does, "
            "or add its library to `options`, as -LFOLDER and -lNAME.",
        )

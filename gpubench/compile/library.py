"""What a launcher's build makes: a shared library, and all that is known of it before it runs."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from gpubench.compile import cache, ptx
from gpubench.compile.symbols import scoped_name, stable_symbol
from gpubench.findings.launcher import UnsetGlobals
from gpubench.model import Build, CType, Kernel, Member

# The types of the parameters that gpubench fills itself.
STREAM = "CUstream_st*"
CUBLAS_HANDLES = ("cublasContext*", "cublasLtContext*")
# How a framework's tensors are spelt among the parameters. They count as pointers to anything.
TENSOR = "Tensor"
OPTIONAL_TENSOR = "optional<Tensor>"


@dataclass(frozen=True)
class DeviceCode:
    """The kernels of one source file."""

    # The file's position in `Build.units`.
    unit: int
    cubin: Path
    ptx: Path
    # The report of ptxas, or of the device linker if there was one.
    log: str
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Library:
    """A compiled launcher. Its files lie in the compile cache, named by their content."""

    build: Build
    path: Path
    # The exported function that calls the launcher on packed values.
    entry_symbol: str
    device_code: tuple[DeviceCode, ...]
    parameters: tuple[Member, ...]
    returns_value: bool
    # Where its global cuBLAS handles lie, counted from `entry_symbol`.
    handle_offsets: tuple[int, ...]
    calls_driver: bool
    # Whether its source is an extension of a framework, such as PyTorch.
    is_extension: bool
    # Whether any kernel of its files could keep state in a `__device__` variable.
    has_variables: bool
    # Whether its host code can reach a global or static variable, or write one on the device.
    has_host_state: bool
    # Whether its host code can write a `__constant__` or `__device__` variable.
    writes_symbols: bool
    # Whether it must keep the true default stream, and its waits.
    as_written: bool
    # Whether it can allocate device memory in a way that launcher_runtime.h does not count.
    allocates_unseen: bool
    unset_globals: UnsetGlobals | None
    notes: tuple[str, ...]

    @property
    def has_state(self) -> bool:
        """Whether one call can leave something for the next."""
        return self.has_host_state or self.has_variables

    @property
    def given_parameters(self) -> list[Member]:
        """Those whose values come from the case, `params` or `args`."""
        provided = (STREAM, *CUBLAS_HANDLES)
        # An unnamed parameter is one that the function never reads.
        named = (each for each in self.parameters if each.name and not _is_empty(each.type))
        return [each for each in named if each.type.spelling not in provided]

    def kernel(self, symbol: str) -> Kernel | None:
        """None for one whose code lies in another library, such as cuBLAS."""
        for code in self.device_code:
            if symbol in ptx.kernel_symbols(code.log):
                own_ptx = ptx.without_other_kernels(code.ptx.read_text(), symbol)
                build = replace(self.build.units()[code.unit], kernel=scoped_name(symbol)[-1])
                kernel = ptx.describe(build, symbol, code.cubin, own_ptx, code.log, code.flags)
                return replace(kernel, notes=self.notes)
        return None

    def cubin_with(self, symbol: str) -> Path | None:
        """The cubin that has a kernel, whose symbol may come from another build."""
        wanted = stable_symbol(symbol)
        for code in self.device_code:
            if wanted in map(stable_symbol, ptx.kernel_symbols(code.log)):
                return code.cubin
        return None

    def found_again(self, build: Build) -> Self | None:
        """With the paths of today's experiment and cache. None if a file has left the cache."""
        device_code = []
        for code in self.device_code:
            cubin, ptx_file = cache.kept(code.cubin.name), cache.kept(code.ptx.name)
            if not (cubin and ptx_file):
                return None
            device_code.append(replace(code, cubin=cubin, ptx=ptx_file))
        if path := cache.kept(self.path.name):
            return replace(self, build=build, path=path, device_code=tuple(device_code))
        return None


def _is_empty(ctype: CType) -> bool:
    """Whether its type says it all, as for a functor."""
    return ctype.kind == "struct" and all(_is_empty(member.type) for member in ctype.members)

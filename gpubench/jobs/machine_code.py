"""Disassembles a job's kernels, saves their code in the run, and describes it in columns."""

from collections.abc import Sequence
from typing import NamedTuple

from gpubench.compile import sass
from gpubench.compile.cache import digest
from gpubench.compile.pool import CompilePool
from gpubench.model import Build, Kernel, Row
from gpubench.store.writer import RunWriter

# Over a row's kernels these take the maximum. The other counts add up.
_MAXIMUM_COLUMNS = ("load_width_bytes", "loads_in_flight")
# A launcher's kernels may share a name, with each other or with one that NVRTC has built.
_KernelKey = tuple[Build, str, str]


class _Listing(NamedTuple):
    sass: str
    # Its hash and its counts of instructions. Empty if there is no disassembler.
    columns: Row


class MachineCode:
    def __init__(self, pool: CompilePool) -> None:
        self._pool = pool
        self._listings: dict[_KernelKey, _Listing] = {}
        # The names, without extensions, of the files that each saved kernel has in the run.
        self._stems: dict[_KernelKey, str] = {}
        self._flags: set[str] = set()
        self._notes: set[str] = set()

    def not_disassembled(self, kernels: Sequence[Kernel]) -> list[Kernel]:
        return [kernel for kernel in kernels if _key(kernel) not in self._listings]

    def disassemble(self, kernels: Sequence[Kernel]) -> None:
        # The first call starts on all of them, in one go.
        others = kernels
        for kernel in kernels:
            if _key(kernel) not in self._listings:
                text = self._pool.disassemble(kernel, others)
                self._listings[_key(kernel)] = _Listing(text, sass.facts(text))
                others = ()

    def save(self, kernels: Sequence[Kernel], writer: RunWriter) -> Row:
        """Saves one row's kernels, which are disassembled, and returns its columns about them."""
        stems = [self._saved_stem(kernel, writer) for kernel in kernels]
        by_kernel = [self._listings[_key(kernel)].columns for kernel in kernels]
        return {"code": " ".join(stems), **_combined(by_kernel)}

    def take_manifest_facts(self) -> dict[str, list[str]]:
        """What the compiler said of the kernels that were saved since the last call."""
        facts = {"flags": sorted(self._flags), "notes": sorted(self._notes)}
        self._flags, self._notes = set(), set()
        return facts

    def _saved_stem(self, kernel: Kernel, writer: RunWriter) -> str:
        key = _key(kernel)
        if key not in self._stems:
            name = "".join(letter if letter.isalnum() else "_" for letter in kernel.build.kernel)
            stem = f"{name[:40].strip('_')}-{digest(kernel.cubin.name, kernel.symbol)[:8]}"
            writer.keep_code(stem, kernel.ptx, self._listings[key].sass)
            self._stems[key] = stem
            self._flags.update(kernel.flags)
            self._notes.update(kernel.notes)
        return self._stems[key]


def _combined(by_kernel: Sequence[Row]) -> Row:
    if len(by_kernel) == 1 or not all(by_kernel):
        return by_kernel[0]
    columns: Row = {}
    for name in by_kernel[0]:
        values = [own[name] for own in by_kernel]
        if name == "sass_hash":
            columns[name] = digest(values)[: len(values[0])]
        elif name in _MAXIMUM_COLUMNS:
            columns[name] = max(values)
        else:
            columns[name] = sum(values)
    return columns


def _key(kernel: Kernel) -> _KernelKey:
    return kernel.build, kernel.cubin.name, kernel.symbol

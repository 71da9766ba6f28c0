"""Disassembles a job's kernels, saves their code in the run, and describes it in columns."""

from collections.abc import Sequence
from typing import NamedTuple

from gpubench.compile import sass
from gpubench.compile.cache import digest
from gpubench.compile.pool import CompilePool
from gpubench.model import Build, Kernel, Row
from gpubench.store.writer import RunWriter

# Until a row is saved, it holds its kernels under this key, in place of the columns about them.
LAUNCHED = "launched"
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

    def save(self, rows: Sequence[Row], writer: RunWriter) -> list[Row]:
        """Saves the code of the rows' kernels, and returns the rows with the columns about it."""
        kernels = {_key(kernel): kernel for row in rows for kernel in row.get(LAUNCHED, ())}
        new = [kernel for key, kernel in kernels.items() if key not in self._stems]
        self.disassemble(new)
        for kernel in new:
            name = "".join(letter if letter.isalnum() else "_" for letter in kernel.build.kernel)
            stem = f"{name[:40].strip('_')}-{digest(kernel.cubin.name, kernel.symbol)[:8]}"
            writer.keep_code(stem, kernel.ptx, self._listings[_key(kernel)].sass)
            self._stems[_key(kernel)] = stem
        writer.note(
            flags=sorted({flag for kernel in new for flag in kernel.flags}),
            notes=sorted({note for kernel in new for note in kernel.notes}),
        )
        return list(map(self._described, rows))

    def _described(self, row: Row) -> Row:
        row = dict(row)
        if keys := list(map(_key, row.pop(LAUNCHED, ()))):
            row["code"] = " ".join(self._stems[key] for key in keys)
            row |= _combined([self._listings[key].columns for key in keys])
        return row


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

"""Describes one kernel of a compiled file, from its PTX and from ptxas's report."""

import re
from pathlib import Path

from gpubench.compile import cache
from gpubench.model import Build, Kernel

# A definition ends with a brace at the start of a line, and a declaration with a semicolon.
_ENTRY = re.compile(
    r"^(?:\.\w+ )*\.entry ([\w$]+)\([^{;]*(?:;|\{.*?^\}\n(?=\s*(?:\Z|// \.(?:globl|weak)|\.)))",
    re.MULTILINE | re.DOTALL,
)


def kernel_symbols(log: str) -> list[str]:
    return re.findall(r"Compiling entry function '(.*?)'", log)


def with_linked_figures(ptxas_log: str, nvlink_log: str) -> str:
    """ptxas's report, led for each kernel by nvlink's, which counts the functions that it calls."""
    linked = dict(re.findall(r"Function properties for '(.*?)':.*\n.*?: (used .*)", nvlink_log))

    def add_figures(line: re.Match[str]) -> str:
        figures = linked.get(line[1], "").replace(" stack", " bytes stack frame")
        return f"{line[0]}\n{figures}"

    return re.sub(r"Compiling entry function '(.*?)'.*", add_figures, ptxas_log)


def without_other_kernels(ptx: str, symbol: str) -> str:
    return _ENTRY.sub(lambda entry: entry[0] if entry[1] == symbol else "", ptx)


def describe(
    build: Build, symbol: str, cubin: Path, ptx: str, log: str, flags: tuple[str, ...]
) -> Kernel:
    """The kernel's resources and properties. Its parameters, constants and notes are left empty."""
    bounds = re.search(rf"\.entry {re.escape(symbol)}\([^{{;]*\.maxntid (\d+)", ptx)
    # ptxas reports on each kernel in turn, with the functions that it calls.
    reports = log.split("Compiling entry function ")
    report = next(report for report in reports if report.startswith(f"'{symbol}'"))
    return Kernel(
        build=build,
        symbol=symbol,
        cubin=cubin,
        ptx=cache.keep(without_folders(ptx).encode(), ".ptx"),
        parameters=(),
        constants=(),
        registers=_figures(report, "registers")[0],
        spill_bytes=sum(_figures(report, "bytes spill stores")),
        stack_bytes=max(_figures(report, "bytes (?:stack frame|cumulative stack)")),
        shared_bytes=max(_figures(report, "bytes smem"), default=0),
        max_threads=int(bounds[1]) if bounds else None,
        # The driver passes the workspace of a grid-wide barrier in these registers.
        cooperative=bool(re.search(r"%envreg[12]\b", ptx)),
        variables=variables(ptx),
        keeps_lines=bool(re.search("evict_last|cache_hint|applypriority", ptx)),
        flags=flags,
    )


def without_folders(ptx: str) -> str:
    """Removes the folders that `-lineinfo` writes into PTX, since runs are passed around."""
    return re.sub(r'(?m)^(\s*\.file\s+\d+ ").*/', r"\1", ptx)


def variables(ptx: str) -> tuple[tuple[str, int], ...]:
    """The symbol and size of each `__device__` variable that is used, save the compiler's own."""
    declared = re.findall(r"\.global \.align \d+ \.[a-z](\d+) (?!__)(\w[\w$]*)(?:\[(\d+))?", ptx)
    used = set(re.findall(r"(?:, |\[)([\w$]+)", ptx))
    return tuple((name, int(bits) // 8 * int(n or 1)) for bits, name, n in declared if name in used)


def _figures(report: str, unit: str) -> list[int]:
    return [int(figure) for figure in re.findall(rf"(\d+) {unit}", report)]

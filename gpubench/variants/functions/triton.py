"""The machine code of the Triton kernels that a function launches."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gpubench.compile import cache
from gpubench.devices.protocol import Action
from gpubench.model import Build, Kernel, Launch, ObservedKernel


def compiled_during(
    launch: Action, seen: Sequence[ObservedKernel]
) -> Iterator[tuple[Kernel, Launch]]:
    """Launches the work, and yields those of the kernels in `seen` that Triton built."""
    if not (compiler := sys.modules.get("triton.compiler")):
        return
    # Every launch calls this. Triton's own hooks tell a kernel's name, but not which build it is.
    kernels: Any = compiler.CompiledKernel
    real, builds = kernels.launch_metadata, {}

    def noting_the_build(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        builds[kernel.name] = kernel
        return real(kernel, *args, **kwargs)

    kernels.launch_metadata = noting_the_build
    try:
        launch()
    finally:
        kernels.launch_metadata = real
    for each in seen:
        if built := builds.get(each.symbol):
            yield _kernel(built, each), each.launch


def _kernel(built: Any, seen: ObservedKernel) -> Kernel:
    cubin = cache.keep(built.asm["cubin"], ".cubin")
    return Kernel(
        build=Build(Path(cubin.name), seen.symbol),
        symbol=seen.symbol,
        cubin=cubin,
        ptx=cache.keep(built.asm["ptx"].encode(), ".ptx"),
        parameters=(),
        constants=(),
        registers=seen.registers,
        # Triton counts 32-bit words of local memory.
        spill_bytes=4 * built.n_spills,
        stack_bytes=seen.stack_bytes,
        shared_bytes=seen.shared_bytes,
        max_threads=None,
        cooperative=False,
        variables=(),
        keeps_lines=False,
        flags=(f"-arch=sm_{built.metadata.target.arch}",),
    )

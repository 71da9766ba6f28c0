"""A GPU, through CuPy."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from types import ModuleType

import cupy
import numpy as np
from cupy.cuda import runtime

from gpubench.case import TensorMap
from gpubench.devices.arrays import Array
from gpubench.devices.cuda import hopper, memory
from gpubench.devices.cuda.cards import ordinal_of
from gpubench.devices.cuda.images import CudaImage
from gpubench.devices.cuda.stopwatch import CudaStopwatch
from gpubench.devices.cuda.switches import cuda_switches
from gpubench.devices.cuda.tools import Tools
from gpubench.devices.limits import cluster_of
from gpubench.devices.protocol import Action, Stopwatch
from gpubench.devices.pytorch import generators, graphs
from gpubench.devices.pytorch.switches import switches as pytorch_switches
from gpubench.devices.switches import Positions, Switchboard
from gpubench.devices.tensor_maps import check_map
from gpubench.errors import Failure
from gpubench.findings.binding import HostArray
from gpubench.findings.worker import CudaError
from gpubench.model import Card, Kernel, Launch, Status

_DEFAULT_SHARED_BYTES = 48 << 10


class CudaDevice:
    xp: ModuleType = cupy
    _times = True

    def __init__(self, card: Card) -> None:
        self.info = card.info
        cupy.cuda.Device(ordinal_of(card)).use()
        # A blocking stream: a library's work on the default stream stays between our events.
        self._stream = cupy.cuda.Stream()
        # After a user's `with stream:`, CuPy goes back to the last stream that was entered.
        self._stream.__enter__()
        own_switches = cuda_switches(self._stream)
        self.switches = Switchboard(lambda: own_switches + pytorch_switches())
        # Each kernel's `__device__` variables, and what they held when it was loaded.
        self._variables: dict[tuple[str, str], list[tuple[Array, Array]]] = {}
        self._tools = Tools(card.info)
        self.repeat, self.digest = self._tools.repeat, self._tools.digest
        self.rms, self.mismatches = self._tools.rms, self._tools.mismatches
        self.exponents, self.errors = self._tools.exponents, self._tools.errors
        self.converted, self.varied = self._tools.converted, self._tools.varied
        self._functions: dict[tuple[str, str], cupy.RawKernel] = {}
        self._watch = CudaStopwatch(card, self._stream, self._tools) if self._times else None
        self.stopwatch: Stopwatch | None = self._watch

    def leave(self) -> None:
        """Gives back the current stream and our memory, until `arrive`."""
        assert self._watch
        self._stream.__exit__(None, None, None)
        self._watch.leave()
        self.release()

    def arrive(self) -> None:
        assert self._watch
        self._watch.arrive()
        self._stream.__enter__()

    def enter(self, switches: Positions | None, l2_owner: int = 0) -> None:
        self._stream.use()
        if self._watch:
            self._watch.hand_over(l2_owner)
        self.switches.enter(switches)

    def share_stream(self) -> None:
        graphs.share_stream(self._stream.ptr)

    def free_bytes(self) -> int:
        return runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()

    def allocate(self, size_bytes: int) -> Array:
        return cupy.empty(size_bytes, np.uint8)

    def release(self) -> None:
        cupy.get_default_memory_pool().free_all_blocks()
        graphs.release()

    def address(self, array: Array) -> int:
        if not isinstance(array, cupy.ndarray):
            raise Failure(Status.INVALID, HostArray())
        return array.data.ptr

    def to_host(self, array: Array) -> np.ndarray:
        return cupy.asnumpy(array)

    def write(self, target: Array, source: Array | np.ndarray) -> None:
        if target.nbytes:
            address = source.ctypes.data if isinstance(source, np.ndarray) else source.data.ptr
            runtime.memcpyAsync(
                target.data.ptr, address, target.nbytes, runtime.memcpyDefault, self._stream.ptr
            )

    def fill(self, target: Array, byte: int) -> None:
        target.data.memset_async(byte, target.nbytes)

    def seed(self, seed: int) -> None:
        # cupy.random.seed() would load cuRAND at once, which most experiments never need.
        os.environ["CUPY_SEED"] = str(seed)
        cupy.random.reset_states()
        generators.seed_card(seed)

    def has_drawn(self) -> bool:
        # CuPy makes its generator at the first draw, and has no public way to ask.
        return bool(cupy.random._generator._random_states)

    def peak_bytes(self, work: Action) -> int | None:
        return memory.peak_bytes(work)

    def image(self, like: Array, *, surface: bool, normalized: bool = False) -> CudaImage:
        return CudaImage(like, surface, normalized)

    def tensor_map(self, wanted: TensorMap, array: Array) -> bytes:
        check_map(wanted, array, self.info)
        return hopper.tensor_map(wanted, array)

    def constant(self, kernel: Kernel, symbol: str, size_bytes: int) -> Array:
        return cupy.ndarray(size_bytes, np.uint8, _module(kernel).get_global(symbol))

    def kernel_launch(
        self,
        kernel: Kernel,
        launch: Launch,
        arguments: Sequence[bytes],
        arrays: Mapping[str, Array],
    ) -> Action:
        key = (kernel.cubin.name, kernel.symbol)
        if key not in self._functions:
            self._functions[key] = _module(kernel).get_function(kernel.symbol)
            variables = [self.constant(kernel, *variable) for variable in kernel.variables]
            self._variables[key] = [(each, each.copy()) for each in variables]
        function = self._functions[key]
        needs_opt_in = kernel.shared_bytes + launch.shared_bytes > _DEFAULT_SHARED_BYTES
        if needs_opt_in and function.max_dynamic_shared_size_bytes < launch.shared_bytes:
            function.max_dynamic_shared_size_bytes = launch.shared_bytes
        if cluster := cluster_of(kernel, launch):
            handle = function.kernel.ptr
            return hopper.cluster_launcher(handle, launch, cluster, kernel.cooperative, arguments)
        values = tuple(map(_by_value, arguments))
        return partial(function, launch.grid, launch.block, values, shared_mem=launch.shared_bytes)

    def reset_variables(self, kernel: Kernel) -> None:
        for variable, first in self._variables.get((kernel.cubin.name, kernel.symbol), ()):
            self.write(variable, first)

    def perturb(self, poison: int, reverse: bool) -> None:
        self._tools.poison_shared_memory(poison)

    def explain(self, failure: Failure) -> Failure:
        return failure

    def synchronize(self) -> None:
        try:
            runtime.deviceSynchronize()
        except runtime.CUDARuntimeError as error:
            raise Failure(Status.CRASHED, CudaError(str(error))) from None


def _module(kernel: Kernel) -> cupy.RawModule:
    return cupy.RawModule(path=str(kernel.cubin), enable_cooperative_groups=kernel.cooperative)


def _by_value(data: bytes) -> np.generic | np.ndarray:
    """CuPy passes the bytes of a NumPy scalar, or of a NumPy array of one element."""
    if len(data) in (1, 2, 4, 8):
        return np.frombuffer(data, f"u{len(data)}")[0]
    return np.frombuffer(data, f"V{len(data)}").copy()

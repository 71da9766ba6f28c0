"""The CPU device: it checks a kernel's logic, and gives no times."""

import ctypes
from collections.abc import Mapping, Sequence
from types import ModuleType

import numpy as np

from gpubench.case import TensorMap
from gpubench.devices import arrays, limits, tensor_maps
from gpubench.devices.arrays import Array, as_bytes
from gpubench.devices.host import events
from gpubench.devices.host.abi import Event, Kind, Region, Request, Space
from gpubench.devices.host.addresses import table_of_addresses
from gpubench.devices.host.image import HostImage
from gpubench.devices.host.library import library
from gpubench.devices.host.module import Module
from gpubench.devices.host.unsupported import cannot_run
from gpubench.devices.protocol import Action, Stopwatch
from gpubench.devices.pytorch.switches import switches as pytorch_switches
from gpubench.devices.switches import Positions, Switchboard
from gpubench.errors import Failure
from gpubench.findings.limits import OverLimit
from gpubench.model import Build, Card, Kernel, Launch, Status

_ALIGNMENT_BYTES = 256
# The runtime keeps 24 bytes about each 4 that a kernel writes.
_BYTES_PER_WATCHED_BYTE = 7
# Unoptimised code keeps on its stack what a GPU keeps in registers, or folds away.
_EXTRA_STACK_BYTES = 96 << 10
_MAX_BLOCKS = 2**31 - 1
# Each resident thread touches a page or two of its stack.
_MAX_SYNCING_THREADS = 1 << 16


class HostDevice:
    xp: ModuleType = np
    stopwatch: Stopwatch | None = None
    converted = staticmethod(arrays.converted)
    digest = staticmethod(arrays.digest)
    errors = staticmethod(arrays.errors)
    exponents = staticmethod(arrays.exponents)
    mismatches = staticmethod(arrays.mismatches)
    rms = staticmethod(arrays.rms)
    varied = staticmethod(arrays.varied)

    def __init__(self, card: Card) -> None:
        self.info = card.info
        self.switches = Switchboard(pytorch_switches)
        self._modules: dict[Build, Module | Failure] = {}
        self._poison, self._reversed = 0xFF, False
        self._seen: dict[Kind, str] = {}

    def free_bytes(self) -> int:
        return self.info.memory_bytes // _BYTES_PER_WATCHED_BYTE

    def allocate(self, size_bytes: int) -> Array:
        memory = np.empty(size_bytes + _ALIGNMENT_BYTES, np.uint8)
        start = -self.address(memory) % _ALIGNMENT_BYTES
        return memory[start : start + size_bytes]

    def release(self) -> None:
        """NumPy frees memory as soon as nothing refers to it."""

    def address(self, array: Array) -> int:
        return array.ctypes.data

    def to_host(self, array: Array) -> np.ndarray:
        return np.array(array)

    def write(self, target: Array, source: Array) -> None:
        as_bytes(target)[:] = as_bytes(source)

    def repeat(self, target: Array, pattern: Array, stride_bytes: int) -> None:
        for start in range(0, target.nbytes - pattern.nbytes + 1, stride_bytes):
            self.write(as_bytes(target)[start : start + pattern.nbytes], pattern)

    def fill(self, target: Array, byte: int) -> None:
        as_bytes(target).fill(byte)

    def seed(self, seed: int) -> None:
        """The host's generators are the only ones here."""

    def has_drawn(self) -> bool:
        return False

    def peak_bytes(self, work: Action) -> int | None:
        """There is no card here."""
        work()
        return None

    def image(self, like: Array, *, surface: bool, normalized: bool = False) -> HostImage:
        return HostImage(like, normalized)

    def tensor_map(self, wanted: TensorMap, array: Array) -> bytes:
        """No kernel that reads one can run here."""
        tensor_maps.check_map(wanted, array, self.info)
        return bytes(tensor_maps.SIZE_BYTES)

    def constant(self, kernel: Kernel, symbol: str, size_bytes: int) -> Array:
        if isinstance(module := self._module(kernel), Module):
            if (found := module.variable(symbol)) and found[1] >= size_bytes:
                return np.ctypeslib.as_array((ctypes.c_uint8 * size_bytes).from_address(found[0]))
            name = next(each.name for each in kernel.constants if each.symbol == symbol)
            self._modules[kernel.build] = cannot_run(f"it cannot tell which variable is {name}")
        return self.allocate(size_bytes)

    def kernel_launch(
        self,
        kernel: Kernel,
        launch: Launch,
        arguments: Sequence[bytes],
        arrays: Mapping[str, Array],
    ) -> Action:
        module = self._module(kernel)
        values = [self._aligned(argument) for argument in arguments]
        value_regions = [self._region("", value, Space.UNWATCHED) for value in values]
        array_regions = [self._region(name, array, Space.GLOBAL) for name, array in arrays.items()]

        def run() -> None:
            # Not before now, so that a mistake in the binding is reported first.
            if isinstance(module, Failure):
                raise Failure(module.status, *module.causes)
            # The runtime takes the first that holds an address, so the likeliest come first.
            regions = [
                *module.shared_memory(launch.shared_bytes),
                *array_regions,
                *module.variables,
                *module.read_only,
                *value_regions,
            ]
            found = (Event * len(Kind))()
            request = Request(
                entry=module.entry,
                arguments=(ctypes.c_void_p * len(values))(*map(self.address, values)),
                regions=(Region * len(regions))(*regions),
                events=found,
                region_count=len(regions),
                grid=launch.grid,
                block=launch.block,
                sm_count=self.info.sm_count,
                resident_blocks=self._resident_blocks(kernel, launch),
                stack_bytes=2 * kernel.stack_bytes + _EXTRA_STACK_BYTES,
                reversed=self._reversed,
                poison=self._poison,
            )
            if not module.runtime.gpubench_launch(ctypes.byref(request)):
                raise cannot_run("there is no memory for its threads' stacks")
            seen = events.reports(found, module) | self._seen
            if seen.keys() & {Kind.WRONG, Kind.CRASHED} and (name := table_of_addresses(arrays)):
                raise cannot_run(
                    f"{name} holds addresses, whose arrays it does not know. "
                    "Declare pointers, and give a list of the arrays' names"
                )
            events.raise_if_fatal(seen)
            self._seen = seen

        return run

    def share_stream(self) -> None:
        """There are no streams here."""

    def enter(self, switches: Positions | None, l2_owner: int = 0) -> None:
        self.switches.enter(switches)

    def reset_variables(self, kernel: Kernel) -> None:
        """Only the timer asks for this, and nothing is timed here."""

    def perturb(self, poison: int, reverse: bool) -> None:
        self._poison, self._reversed, self._seen = poison, reverse, {}

    def explain(self, failure: Failure) -> Failure:
        return events.with_causes(failure, self._seen)

    def synchronize(self) -> None:
        """A launch has ended by the time that it returns."""

    def _module(self, kernel: Kernel) -> Module | Failure:
        if kernel.build not in self._modules:
            try:
                self._modules[kernel.build] = Module(library(kernel.build))
            except Failure as failure:
                self._modules[kernel.build] = failure
        return self._modules[kernel.build]

    def _aligned(self, value: bytes) -> Array:
        copy = self.allocate(len(value))
        copy[:] = np.frombuffer(value, np.uint8)
        return copy

    def _region(self, name: str, array: Array, space: Space) -> Region:
        return Region(name.encode(), self.address(array), array.nbytes, array.itemsize, space)

    def _resident_blocks(self, kernel: Kernel, launch: Launch) -> int:
        """A grid that syncs must be resident all at once, however few SMs stand in for a card."""
        most = _MAX_SYNCING_THREADS // launch.block_threads if kernel.cooperative else _MAX_BLOCKS
        if launch.blocks > most:
            quantity = "cooperative blocks" if kernel.cooperative else "blocks"
            raise Failure(Status.SKIPPED, OverLimit(quantity, launch.blocks, most, "the CPU"))
        room = self.info.sm_count * limits.resident_blocks(kernel, launch, self.info)
        return launch.blocks if kernel.cooperative else min(launch.blocks, room)

"""What every bound launcher does, whether it takes pointers or tensors."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from gpubench.compile.loaded import Instance
from gpubench.devices.arrays import Array, as_bytes, is_array
from gpubench.devices.protocol import Action
from gpubench.errors import Failure, InputError, suggest
from gpubench.findings.finding import Finding
from gpubench.findings.launcher import LauncherNeedsGpu
from gpubench.model import Member, ObservedKernel, Status
from gpubench.variants.bound import BindContext, BoundVariant
from gpubench.variants.packing import Binder


class Launching(BoundVariant):
    """Calls a launcher's library, and finds out whether the launcher keeps addresses.

    One that makes a TMA descriptor or a plan at its first call goes on using that call's arrays.
    The timer rotates through copies of the arrays, so each copy then needs its own instance.
    """

    runs_host_code = True

    def __init__(self, context: BindContext) -> None:
        assert context.compiled.loaded
        self.loaded = context.compiled.loaded
        self.library = self.loaded.library
        super().__init__(context)
        # The arrays of its first call.
        self._first_arrays: dict[str, Array] = {}
        # Each set of arrays that it was seen to follow to other addresses.
        self._followed: set[frozenset[str]] = set()
        self._prepared_copies: set[int] = set()

    def instance_for(self, addresses: tuple[int, ...]) -> Instance:
        stream = self.device.xp.cuda.get_current_stream().ptr
        return self.loaded.instance_for(addresses, stream)

    def action_on(self, copy: int) -> Action:
        action = super().action_on(copy)
        if self.library.has_state and copy not in self._prepared_copies:
            self._prepared_copies.add(copy)
            self._prepare_instance(action, copy)
        return action

    def _prepare_instance(self, action: Action, copy: int) -> None:
        values, copies = self.arguments.values(copy), range(copy, copy + 1)
        arrays = {name: value for name, value in values.items() if is_array(value)}
        self._first_arrays = self._first_arrays or arrays
        address = self.device.address
        moved = frozenset(n for n in arrays if address(arrays[n]) != address(self._first_arrays[n]))
        if not moved:
            return
        if not self.loaded.keeps_addresses and moved not in self._followed:
            with self._zeroed([self._first_arrays[name] for name in moved]):
                self.loaded.keeps_addresses = not self.is_right(action, copies)
            self._followed.add(moved)
        if self.loaded.keeps_addresses:
            # The first call sets up, and the second shows whether a graph can hold the later ones.
            for _ in range(2):
                self.restore(copies)
                action()
            self.device.synchronize()

    @contextmanager
    def _zeroed(self, arrays: Sequence[Array]) -> Iterator[None]:
        """Zeros, unlike a poison, are safe where they are read as indices."""
        saved = [self.device.to_host(as_bytes(array)).copy() for array in arrays]
        for array in arrays:
            self.device.fill(as_bytes(array), 0)
        yield
        for array, content in zip(arrays, saved, strict=True):
            self.device.write(as_bytes(array), content)

    def pack(self, parameter: Member, binder: Binder) -> bytes:
        """The bytes of a parameter that takes a pointer, a number or a struct."""
        name, launcher = parameter.name, self.library.build.kernel
        value: Any = self.configuration.args.get(name, name)
        if isinstance(value, str):
            name, value = value, binder.lookup(value, f"the launcher {launcher}")
        return self.pack_value(parameter, name, value, binder)

    def pack_value(self, parameter: Member, name: str, value: Any, binder: Binder) -> bytes:
        if parameter.type.kind != "pointer" and is_array(value) and parameter.type.members:
            value = self.device.to_host(value)
        return binder.pack(name, value, parameter.type)

    def binder(self, values: Mapping[str, Any]) -> Binder:
        return replace(super().binder(values), callee=self.library.build.kernel)

    def refuse_unknown_args(self) -> None:
        taken: Collection[str] = [parameter.name for parameter in self.library.given_parameters]
        for name in self.configuration.args.keys() - taken:
            raise InputError(
                f"args sets '{name}', which {self.library.build.kernel} does not take. "
                f"{suggest(name, taken)}"
            )

    def stop_without_gpu(self) -> None:
        if self.device.info.kind == "host":
            raise Failure(Status.COMPILED, LauncherNeedsGpu(), *self.remarks(0, 0))

    def remarks(self, time_us: float, host_us: float) -> list[Finding]:
        """A count of SMs that stays at zero may give the right answer, but slowly."""
        return [self.library.unset_globals] if self.library.unset_globals else []

    def identify(self, seen: Sequence[ObservedKernel]) -> None:
        for each in seen:
            key = replace(self.configuration.build, kernel=each.symbol)
            if key not in self.launched and (kernel := self.library.kernel(each.symbol)):
                self.launched[key] = kernel, each.launch

    @property
    def has_variables(self) -> bool:
        """Its kernels are known only once it has been timed, so all those of its files count."""
        return self.library.has_variables

    @property
    def keeps_device_memory(self) -> bool:
        """Whether calls on different copies may share any, beyond their arguments."""
        if self.loaded.keeps_addresses:
            # Each copy has an instance, with memory and variables, of its own.
            return False
        return self.has_variables or bool(self.loaded.first and self.loaded.first.holds_memory)

    def peak_bytes(self) -> int | None:
        """The most device memory that its latest call allocated. None if that is not known."""
        if self.library.allocates_unseen or not self.loaded.first:
            return None
        return self.loaded.first.peak_bytes + (super().peak_bytes() or 0)

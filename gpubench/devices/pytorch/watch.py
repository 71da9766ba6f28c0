"""Watches which tensors one call of a function uses, and how."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from gpubench.devices import pytorch
from gpubench.devices.pytorch import compiler, tensors

# On a GPU these end the process if a value is out of range.
_ASSERTING = {"binary_cross_entropy", "multinomial", "bernoulli", "poisson", "_assert_async"}
_CASTS = {"to", "type", "type_as", "long", "int"}
# These read nothing but a tensor's shape or type.
_DESCRIBING = {"__get__", "__len__", "size", "stride", "dim", "numel", "is_contiguous"}


@dataclass
class Watch:
    """What was seen during the call."""

    # The address of each tensor's storage that an operation was given.
    storages: set[int] = field(default_factory=set)
    # Whether it took a tensor's address, as a Triton launch does.
    takes_addresses: bool = False
    runs_backward: bool = False
    # Whether floats outside their usual range could crash it: it asserts, or makes indices of them.
    needs_range: bool = False
    # Whether it would fail in a graph of which PyTorch's allocator has not been told.
    confuses_allocator: bool = False


@contextmanager
def watching(on_outside_tensor: Callable[[Any], None]) -> Iterator[Watch]:
    """Calls `on_outside_tensor` before the first use of each tensor that the block did not make."""
    watch = Watch()
    if not (torch := pytorch.loaded()):
        yield watch
        return
    made: set[int] = set()
    seen: set[int] = set()

    class Watcher(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined]
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            name = getattr(function, "__name__", "")
            given = list(_tensors_in([*args, *(kwargs or {}).values()]))
            for tensor in given:
                if _storage(tensor) not in made and id(tensor) not in seen:
                    seen.add(id(tensor))
                    on_outside_tensor(tensor)
            result = function(*args, **(kwargs or {}))
            results = list(_tensors_in([result]))
            if results or name not in _DESCRIBING:
                storages = set(map(_storage, given))
                watch.storages |= storages
                made.update(set(map(_storage, results)) - storages)
                # A view of an outside tensor is part of that tensor.
                seen.update(id(each) for each in results if name != "__get__")
                _note(watch, name, given, results)
            return result

    with compiler.uncompiled(), Watcher():
        yield watch


def _note(watch: Watch, operation: str, given: list[Any], results: list[Any]) -> None:
    torch = pytorch.loaded()
    watch.takes_addresses |= operation == "data_ptr"
    watch.runs_backward |= operation == "backward"
    watch.needs_range |= operation in _ASSERTING
    if operation in _CASTS and given and results and given[0].is_floating_point():
        watch.needs_range |= results[0].dtype in (torch.int32, torch.int64)
    if pytorch.on_card() and torch.__version__ >= "2.13":
        is_pinned = any(not each.is_cuda and each.is_pinned() for each in given + results)
        watch.confuses_allocator |= is_pinned or operation == "record_stream"


def _tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _tensors_in(value)
        elif tensors.is_tensor(value) and _has_storage(value):
            yield value


def _has_storage(tensor: Any) -> bool:
    """Under `torch.vmap` and its like, a tensor that looks dense has none."""
    is_transformed = pytorch.loaded()._C._functorch.is_functorch_wrapped_tensor(tensor)
    return not is_transformed and tensors.is_dense(tensor)


def _storage(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def was_used(watch: Watch, tensor: Any) -> bool:
    return _storage(tensor) in watch.storages

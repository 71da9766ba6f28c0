"""What the check needs to know of a `torch.nn.Module`."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from gpubench.devices import pytorch


def is_module(value: Any) -> bool:
    torch = pytorch.loaded()
    return bool(torch) and isinstance(value, torch.nn.Module)


def weights_of(module: Any) -> Iterator[tuple[str, Any]]:
    """Its parameters and buffers, by the names that they have without `torch.compile`."""
    for name, tensor in chain(module.named_parameters(), module.named_buffers()):
        yield name.replace("_orig_mod.", ""), tensor


def other_attributes(module: Any) -> Iterator[tuple[str, Any]]:
    """What it and the modules in it hold besides weights, and the code of each."""
    for prefix, inner in module.named_modules():
        if hasattr(inner, "_orig_mod"):
            continue
        prefix = f"{prefix}.".replace("_orig_mod.", "").lstrip(".")
        yield "forward", getattr(type(inner), "forward", None)
        for name, value in vars(inner).items():
            if name not in ("_parameters", "_buffers", "_modules"):
                yield prefix + name, value


class Binding(NamedTuple):
    """A module's attribute or buffer, and the tensor that it once had."""

    attributes: dict[str, Any]
    name: str
    tensor: Any

    @property
    def current(self) -> Any:
        return self.attributes.get(self.name)

    @property
    def is_replaced(self) -> bool:
        return self.current is not self.tensor

    def is_like(self, other: "Binding") -> bool:
        """Whether its tensor has the shape, the type and the device of the other's."""
        ours, theirs = self.tensor, other.tensor
        return (ours.shape, ours.dtype, ours.device) == (theirs.shape, theirs.dtype, theirs.device)

    def restore(self) -> None:
        self.attributes[self.name] = self.tensor


def bindings(module: Any) -> Iterator[Binding]:
    """Those of it and of the modules in it, apart from tensors that autograd is following."""
    for inner in module.modules():
        # TorchScript keeps its buffers in C++.
        for attributes in (
            each for each in (vars(inner), inner._buffers) if isinstance(each, dict)
        ):
            for name, value in attributes.items():
                if isinstance(value, pytorch.loaded().Tensor) and not value.requires_grad:
                    yield Binding(attributes, name, value)


def layers_in_training(module: Any) -> Iterator[str]:
    """The names of the layers that are in training mode, and act otherwise in it."""
    layers = pytorch.loaded().nn.modules
    for name, layer in module.named_modules():
        drops = isinstance(layer, layers.dropout._DropoutNd) and layer.p > 0
        if layer.training and (drops or isinstance(layer, layers.batchnorm._BatchNorm)):
            name, kind = name.replace("_orig_mod", "").strip("."), type(layer).__name__
            yield f"{name} ({kind})" if name else kind

"""What the check needs to know of a `torch.nn.Module`."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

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


def layers_in_training(module: Any) -> Iterator[str]:
    """The names of the layers that are in training mode, and act otherwise in it."""
    layers = pytorch.loaded().nn.modules
    for name, layer in module.named_modules():
        drops = isinstance(layer, layers.dropout._DropoutNd) and layer.p > 0
        if layer.training and (drops or isinstance(layer, layers.batchnorm._BatchNorm)):
            name, kind = name.replace("_orig_mod", "").strip("."), type(layer).__name__
            yield f"{name} ({kind})" if name else kind

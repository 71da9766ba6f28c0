"""Backward passes, and the gradients that they leave on tensors."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

from gpubench.devices import pytorch
from gpubench.devices.pytorch import tensors


def is_differentiable(value: Any) -> bool:
    return tensors.is_tensor(value) and value.requires_grad


def collects_gradient(value: Any) -> bool:
    """Whether a backward pass would leave a `.grad` on it."""
    return is_differentiable(value) and value.is_leaf


def has_history(value: Any) -> bool:
    """Whether it is the result of a forward pass that can still be differentiated."""
    return tensors.is_tensor(value) and not value.is_leaf


def gradient_of(value: Any) -> Any:
    return value.grad if tensors.is_tensor(value) and value.is_leaf else None


def take(leaves: Mapping[str, Any]) -> dict[str, Any]:
    """Removes the tensors' gradients, so that the next pass adds to nothing, and returns them."""
    found = {name: leaf.grad for name, leaf in leaves.items() if leaf.grad is not None}
    for name in found:
        leaves[name].grad = None
    return found


def recording() -> AbstractContextManager[object]:
    """Within this block, a forward pass records what its backward pass needs."""
    torch = pytorch.loaded()
    return cast(AbstractContextManager[object], torch.enable_grad() if torch else nullcontext())


def incoming_gradient(result: Any, seed: int) -> Any:
    """One for a loss, and else random values that every float type of 16 bits or more holds."""
    torch = pytorch.loaded()
    if result.numel() == 1:
        return torch.ones_like(result)
    generator = torch.Generator(result.device).manual_seed(seed)
    values = torch.randn(
        result.shape, generator=generator, dtype=torch.float32, device=result.device
    )
    return values.bfloat16().half().to(result.dtype)


def backward(results: Sequence[Any], incoming: Sequence[Any], repeatable: bool) -> None:
    pytorch.loaded().autograd.backward(results, incoming, retain_graph=repeatable)

"""PyTorch's global switches."""

from collections.abc import Iterator
from functools import cache, partial
from operator import attrgetter
from typing import Any

from gpubench.devices import pytorch
from gpubench.devices.switches import Switch

_MATMUL = "float32_matmul_precision"
_DTYPE = "default_dtype"
# Attributes of `torch.backends` that trade precision for speed, with their defaults. An old one
# comes before the newer ones that it moves, and a general one before those that inherit from it.
_PRECISION = {
    "cudnn.allow_tf32": True,
    "fp32_precision": "none",
    "cudnn.fp32_precision": "none",
    "cuda.matmul.fp32_precision": "none",
    "cudnn.conv.fp32_precision": "tf32",
    "cudnn.rnn.fp32_precision": "tf32",
    "mkldnn.matmul.fp32_precision": "none",
    "mkldnn.conv.fp32_precision": "none",
    "cuda.matmul.allow_fp16_reduced_precision_reduction": True,
    "cuda.matmul.allow_bf16_reduced_precision_reduction": True,
    "cuda.matmul.allow_fp16_accumulation": False,
}
_OTHERS = {
    "cudnn.enabled": True,
    "cudnn.benchmark": False,
    "cudnn.deterministic": False,
    "mkldnn.enabled": True,
}
_ATTENTION = ("flash", "mem_efficient", "math", "cudnn")


def switches() -> list[Switch]:
    """Empty until the user has imported PyTorch."""
    torch = pytorch.loaded()
    return _listed(torch, bool(pytorch.on_card())) if torch else []


def sets_precision(name: str) -> bool:
    return name in (_MATMUL, _DTYPE) or name.removeprefix("backends.") in _PRECISION


@cache
def _listed(torch: Any, on_card: bool) -> list[Switch]:
    return [*_precision(torch), *_algorithms(torch), *_modes(torch, on_card)]


def _precision(torch: Any) -> Iterator[Switch]:
    get, put = torch.get_float32_matmul_precision, torch.set_float32_matmul_precision
    yield Switch(_MATMUL, get, put, "highest")
    yield Switch(_DTYPE, torch.get_default_dtype, torch.set_default_dtype, torch.float32)
    yield from _attributes(torch, _PRECISION)


def _algorithms(torch: Any) -> Iterator[Switch]:
    yield from _attributes(torch, _OTHERS)
    cuda = torch.backends.cuda
    for kind in _ATTENTION:
        get, put = getattr(cuda, f"{kind}_sdp_enabled"), getattr(cuda, f"enable_{kind}_sdp")
        yield Switch(f"{kind}_sdp", get, put, True)

    def deterministic() -> tuple[bool, bool]:
        only_warns = torch.is_deterministic_algorithms_warn_only_enabled()
        return torch.are_deterministic_algorithms_enabled(), only_warns

    def set_deterministic(position: tuple[bool, bool]) -> None:
        torch.use_deterministic_algorithms(position[0], warn_only=position[1])

    yield Switch("deterministic", deterministic, set_deterministic, (False, False))


def _modes(torch: Any, on_card: bool) -> Iterator[Switch]:
    yield Switch("grad", torch.is_grad_enabled, torch.set_grad_enabled, True)

    def set_default_device(device: Any) -> None:
        # Any other value adds a step to each of PyTorch's calls.
        torch.set_default_device(None if device.type == "cpu" else device)

    yield Switch("default_device", torch.get_default_device, set_default_device)
    for where in ("cpu", "cuda"):
        get, put = torch.is_autocast_enabled, torch.set_autocast_enabled
        yield Switch(f"autocast {where}", partial(get, where), partial(put, where), False)
    if on_card:
        cuda = torch.backends.cuda
        yield Switch("blas", cuda.preferred_blas_library, cuda.preferred_blas_library)
        yield Switch("linalg", cuda.preferred_linalg_library, cuda.preferred_linalg_library)
        card = torch.cuda.current_device()
        yield Switch("stream", partial(torch.cuda.current_stream, card), torch.cuda.set_stream)


def _attributes(torch: Any, defaults: dict[str, Any]) -> Iterator[Switch]:
    for path, default in defaults.items():
        owner_path, _, name = f"backends.{path}".rpartition(".")
        try:
            owner = attrgetter(owner_path)(torch)
            getattr(owner, name)
        except AttributeError:
            # This version of PyTorch lacks it.
            continue
        except RuntimeError:
            # It is there, but hidden for now.
            pass
        get, put = partial(getattr, owner, name), partial(setattr, owner, name)
        yield Switch(f"backends.{path}", get, put, default)

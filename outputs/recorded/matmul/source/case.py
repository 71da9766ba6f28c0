"""c = a bᵀ on normal data, what each rung needs of the card, and the two rivals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from ml_dtypes import bfloat16

from gpubench import Case, Skip, TensorMap

if TYPE_CHECKING:
    import torch

# As in hopper_tile.cuh: the width of every box, and the height of those that are stored.
DEPTH, PIECE_ROWS = 64, 16


def case(rng: np.random.Generator, n: int) -> Case:
    # Zeros or small integers would flip fewer bits, draw less power, and so run faster.
    a, b = (rng.standard_normal((n, n), np.float32).astype(bfloat16) for _ in "ab")
    # On the CPU, so that the right answer owes nothing to cuBLAS.
    c = (a.astype(np.float32) @ b.astype(np.float32).T).astype(bfloat16)
    return Case({"a": a, "b": b}, {"c": c}, bytes=3 * c.nbytes, ops=2 * n**3)


def _require_whole_chunks(n: int) -> None:
    if n % 8:
        raise Skip("needs n to be a multiple of 8, so that every row starts at 16 bytes")


def needs_ampere(device: Any, n: int) -> dict[str, Any]:
    if int(device.arch.removeprefix("sm_")) < 80:
        raise Skip(f"needs the bfloat16 tensor cores of sm_80 or later, not {device.arch}")
    _require_whole_chunks(n)
    return {}


def tensor_maps(device: Any, n: int, tile_m: int, tile_n: int) -> dict[str, TensorMap]:
    if device.arch != "sm_90":
        raise Skip(f"needs wgmma, which sm_90 has and {device.arch} does not")
    _require_whole_chunks(n)
    rows = {"a": tile_m, "b": tile_n, "c": PIECE_ROWS}
    return {f"{name}_map": TensorMap(name, (rows[name], DEPTH), swizzle=128) for name in rows}


def paired_tensor_maps(device: Any, n: int, tile_m: int, tile_n: int) -> dict[str, TensorMap]:
    """Each block of a pair fetches half of their tile of b."""
    return tensor_maps(device, n, tile_m, tile_n // 2)


def cublas(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, blas: str) -> None:
    """Through either of its two interfaces, which may choose different kernels."""
    import torch

    torch.backends.cuda.preferred_blas_library(blas)
    torch.mm(a, b.T, out=c)


def with_triton(
    a: torch.Tensor,
    b: torch.Tensor,
    c: torch.Tensor,
    device: Any,
    tile_m: int,
    tile_n: int,
    stages: int,
    band: int,
) -> None:
    from triton_matmul import matmul

    matmul(a, b, c, device, tile_m, tile_n, stages, band)

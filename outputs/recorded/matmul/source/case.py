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


def case(rng: np.random.Generator, n: int, m: int = 0, k: int = 0) -> Case:
    """a has m rows, b has n, and both have k columns. With n alone, they are square."""
    m, k = m or n, k or n
    # Zeros or small integers would flip fewer bits, draw less power, and so run faster.
    a, b = (rng.standard_normal((rows, k), np.float32).astype(bfloat16) for rows in (m, n))
    # On the CPU, so that the right answer owes nothing to cuBLAS.
    c = (a.astype(np.float32) @ b.astype(np.float32).T).astype(bfloat16)
    moved = a.nbytes + b.nbytes + c.nbytes
    return Case({"a": a, "b": b, "m": m, "k": k}, {"c": c}, bytes=moved, ops=2 * m * n * k)


def _require_whole_chunks(n: int, k: int) -> None:
    if n % 8 or k % 8:
        raise Skip("needs n and k to be multiples of 8, so that every row starts at 16 bytes")


def needs_ampere(device: Any, n: int, k: int) -> dict[str, Any]:
    if int(device.arch.removeprefix("sm_")) < 80:
        raise Skip(f"needs the bfloat16 tensor cores of sm_80 or later, not {device.arch}")
    _require_whole_chunks(n, k)
    return {}


def tensor_maps(device: Any, n: int, k: int, tile_m: int, tile_n: int) -> dict[str, TensorMap]:
    if device.arch != "sm_90":
        raise Skip(f"needs wgmma, which sm_90 has and {device.arch} does not")
    _require_whole_chunks(n, k)
    rows = {"a": tile_m, "b": tile_n, "c": PIECE_ROWS}
    return {f"{name}_map": TensorMap(name, (rows[name], DEPTH), swizzle=128) for name in rows}


def paired_tensor_maps(
    device: Any, n: int, k: int, tile_m: int, tile_n: int
) -> dict[str, TensorMap]:
    """Each block of a pair fetches half of their tile of b."""
    return tensor_maps(device, n, k, tile_m, tile_n // 2)


def narrow_tensor_maps(device: Any, n: int, k: int, width: int) -> dict[str, TensorMap]:
    return paired_tensor_maps(device, n, k, 128, width)


def few_rows_tensor_maps(device: Any, n: int, k: int, columns: int) -> dict[str, TensorMap]:
    maps = tensor_maps(device, n, k, 16, columns)
    return {name: maps[name] for name in ("a_map", "b_map")}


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

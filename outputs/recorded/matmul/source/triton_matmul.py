"""The same product in Triton, with the same tiles in the same order."""

from typing import Any

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from gpubench import Skip

DEPTH = 64


@triton.jit
def corner(
    number: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    band: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    down, across = tl.cdiv(m, tile_m), tl.cdiv(n, tile_n)
    top = number // (band * across) * band
    within = number - top * across
    height = tl.minimum(band, down - top)
    return (top + within % height) * tile_m, within // height * tile_n


@triton.jit
def with_tma(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    c: tl.tensor_descriptor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    depth: tl.constexpr,
    band: tl.constexpr,
    blocks: tl.constexpr,
) -> None:
    tiles = tl.cdiv(m, tile_m) * tl.cdiv(n, tile_n)
    # The stores count the tiles for themselves, so that the fetches can run ahead into the next.
    stored = tl.program_id(0) - blocks
    for number in tl.range(tl.program_id(0), tiles, blocks, flatten=True):
        row, column = corner(number, m, n, tile_m, tile_n, band)
        sums = tl.zeros((tile_m, tile_n), tl.float32)
        for step in range(tl.cdiv(k, depth)):
            sums = tl.dot(a.load([row, step * depth]), b.load([column, step * depth]).T, sums)
        stored += blocks
        top, left = corner(stored, m, n, tile_m, tile_n, band)
        # Half a tile at a time leaves shared memory for one more stage.
        first, second = sums.reshape(tile_m, 2, tile_n // 2).permute(0, 2, 1).split()
        c.store([top, left], first.to(tl.bfloat16))
        c.store([top, left + tile_n // 2], second.to(tl.bfloat16))


@triton.jit
def without_tma(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    depth: tl.constexpr,
    band: tl.constexpr,
) -> None:
    """Before sm_90, Triton accepts descriptors but does not fetch ahead through them."""
    top, left = corner(tl.program_id(0), m, n, tile_m, tile_n, band)
    rows, columns = top + tl.arange(0, tile_m), left + tl.arange(0, tile_n)
    sums = tl.zeros((tile_m, tile_n), tl.float32)
    for step in range(tl.cdiv(k, depth)):
        summed = step * depth + tl.arange(0, depth)
        a_tile = tl.load(a + rows[:, None] % m * k + summed[None, :], summed[None, :] < k, 0)
        b_tile = tl.load(b + columns[None, :] % n * k + summed[:, None], summed[:, None] < k, 0)
        sums = tl.dot(a_tile, b_tile, sums)
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    tl.store(c + rows[:, None] * n + columns[None, :], sums.to(tl.bfloat16), inside)


def matmul(
    a: Any, b: Any, c: Any, device: Any, tile_m: int, tile_n: int, stages: int, band: int
) -> None:
    (m, k), n = a.shape, len(b)
    tiles = triton.cdiv(m, tile_m) * triton.cdiv(n, tile_n)
    shape = m, n, k, tile_m, tile_n, DEPTH, max(1, band // tile_m)
    try:
        if int(device.arch.removeprefix("sm_")) < 90:
            without_tma[tiles,](a, b, c, *shape, num_warps=8, num_stages=stages)
        else:
            blocks = triton.cdiv(tiles, triton.cdiv(tiles, device.sm_count))
            boxes = [tile_m, DEPTH], [tile_n, DEPTH], [tile_m, tile_n // 2]
            maps = map(TensorDescriptor.from_tensor, (a, b, c), boxes)
            with_tma[blocks,](*maps, *shape, blocks, num_warps=8, num_stages=stages)
    except triton.OutOfResources as error:
        raise Skip(f"needs {error.required} of {error.name}, and has {error.limit}") from None

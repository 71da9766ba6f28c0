"""Whether a device can take a launch, and how much of an SM the launch can fill."""

import re
from functools import cache
from math import ceil, prod
from pathlib import Path

from gpubench.errors import Failure
from gpubench.findings.limits import NeedsHopper, OverLimit, PartialCluster, TwoClusterShapes
from gpubench.model import DeviceInfo, Dim3, Kernel, Launch, ObservedKernel, Status

_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK_Z = 64
_MAX_CLUSTER_BLOCKS = 16
# An SM's registers are split among four schedulers, and go to a warp in units of 256.
_SCHEDULERS = 4
_REGISTER_UNIT = 256
_SHARED_UNIT_BYTES = 128


def _round_up(value: int, unit: int) -> int:
    return ceil(value / unit) * unit


def _warps(launch: Launch, device: DeviceInfo) -> int:
    return ceil(launch.block_threads / device.warp_size)


def _warps_by_registers(kernel: Kernel | ObservedKernel, device: DeviceInfo) -> int:
    per_warp = _round_up(max(kernel.registers, 1) * device.warp_size, _REGISTER_UNIT)
    return device.registers_per_sm // _SCHEDULERS // per_warp * _SCHEDULERS


def resident_blocks(kernel: Kernel | ObservedKernel, launch: Launch, device: DeviceInfo) -> int:
    """How many blocks one SM holds at once."""
    warps = _warps(launch, device)
    reserved_bytes = device.shared_bytes_per_sm - device.shared_bytes_per_block
    shared_bytes = kernel.shared_bytes + launch.shared_bytes + reserved_bytes
    return min(
        device.max_blocks_per_sm,
        device.max_threads_per_sm // device.warp_size // warps,
        _warps_by_registers(kernel, device) // warps,
        device.shared_bytes_per_sm // _round_up(max(shared_bytes, 1), _SHARED_UNIT_BYTES),
    )


def occupancy(kernel: Kernel | ObservedKernel, launch: Launch, device: DeviceInfo) -> float:
    """The share of an SM's threads that the launch can keep resident."""
    warps = resident_blocks(kernel, launch, device) * _warps(launch, device)
    return warps * device.warp_size / device.max_threads_per_sm


def require_hopper(feature: str, device: DeviceInfo) -> None:
    if int(device.arch.removeprefix("sm_")) < 90:
        raise Failure(Status.SKIPPED, NeedsHopper(feature, device.arch))


def cluster_of(kernel: Kernel, launch: Launch) -> Dim3 | None:
    """The shape of a cluster, from the launch or the kernel's `__cluster_dims__`. None for none."""
    fixed = _fixed_clusters(kernel.ptx).get(kernel.symbol)
    if fixed and launch.cluster and launch.cluster != fixed:
        raise Failure(Status.INVALID, TwoClusterShapes(launch.cluster, fixed))
    return fixed or (launch.cluster if launch.cluster != (1, 1, 1) else None)


@cache
def _fixed_clusters(ptx: Path) -> dict[str, Dim3]:
    pattern = r"\.entry\s+([\w$]+)[^{;]*?\.reqnctapercluster (\d+), (\d+), (\d+)"
    found = re.findall(pattern, ptx.read_text())
    return {symbol: (int(x), int(y), int(z)) for symbol, x, y, z in found}


def _check_cluster(cluster: Dim3, launch: Launch, device: DeviceInfo) -> None:
    require_hopper("a cluster", device)
    for axis, blocks, side in zip("xyz", launch.grid, cluster, strict=True):
        if blocks % side:
            raise Failure(Status.INVALID, PartialCluster(axis, blocks, side))
    _require("blocks a cluster", prod(cluster), _MAX_CLUSTER_BLOCKS)


def check_limits(kernel: Kernel, launch: Launch, device: DeviceInfo) -> None:
    """Raises `Failure` if the device cannot take the launch."""
    threads = launch.block_threads
    if cluster := cluster_of(kernel, launch):
        _check_cluster(cluster, launch, device)
    _require("threads a block", threads, device.max_threads_per_block)
    if kernel.max_threads:
        _require("threads a block", threads, kernel.max_threads, "its __launch_bounds__")
    _require("threads along a block's z", launch.block[2], _MAX_BLOCK_Z)
    threads_by_registers = _warps_by_registers(kernel, device) * device.warp_size
    quantity = f"threads a block, at {kernel.registers} registers each,"
    _require(quantity, threads, threads_by_registers)
    shared_bytes = kernel.shared_bytes + launch.shared_bytes
    _require("bytes of shared memory a block", shared_bytes, device.shared_bytes_per_block)
    for axis, blocks, most_blocks in zip("xyz", launch.grid, _MAX_GRID, strict=True):
        _require(f"blocks along {axis}", blocks, most_blocks)
    # The CPU runs any cooperative grid, since its few SMs stand for no real card.
    if kernel.cooperative and device.kind == "cuda":
        most_blocks = resident_blocks(kernel, launch, device) * device.sm_count
        _require("cooperative blocks", launch.blocks, most_blocks)


def _require(quantity: str, needed: int, allowed: int, set_by: str = "this device") -> None:
    if needed > allowed:
        raise Failure(Status.SKIPPED, OverLimit(quantity, needed, allowed, set_by))

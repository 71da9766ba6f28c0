"""Tensor maps and cluster launches, which CuPy lacks."""

import ctypes
from collections.abc import Sequence
from math import prod

import cupy
import numpy as np
from cuda.bindings import driver

from gpubench.case import TensorMap
from gpubench.devices.cuda.driver import DriverError, checked
from gpubench.devices.protocol import Action
from gpubench.devices.tensor_maps import SIZE_BYTES
from gpubench.errors import Failure
from gpubench.findings.limits import NoRoomForCluster
from gpubench.model import Dim3, Launch, Status

# A larger cluster must be allowed by an attribute of the kernel.
_PORTABLE_BLOCKS = 8


def tensor_map(wanted: TensorMap, array: cupy.ndarray) -> bytes:
    """The bytes of a `CUtensorMap` for the array."""
    types, prefix = driver.CUtensorMapDataType, "CU_TENSOR_MAP_DATA_TYPE_"
    # A type that TMA does not know is copied as unsigned integers of its size.
    unsigned = getattr(types, f"{prefix}UINT{8 * array.itemsize}")
    swizzle = f"{wanted.swizzle}B" if wanted.swizzle else "NONE"
    promotion = f"L2_{wanted.l2_promotion}B" if wanted.l2_promotion else "NONE"
    # The driver lists axes from the fastest, and leaves out that one's stride.
    shape = array.shape[::-1]
    strides = [array.itemsize * prod(shape[:axis]) for axis in range(1, len(shape) + 1)]
    made = checked(
        driver.cuTensorMapEncodeTiled(
            getattr(types, prefix + array.dtype.name.upper(), unsigned),
            array.ndim,
            array.data.ptr,
            [driver.cuuint64_t(size) for size in shape],
            [driver.cuuint64_t(stride) for stride in strides[:-1] or strides],
            [driver.cuuint32_t(int(side)) for side in wanted.sides[::-1]],
            [driver.cuuint32_t(1)] * array.ndim,
            driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
            getattr(driver.CUtensorMapL2promotion, f"CU_TENSOR_MAP_L2_PROMOTION_{promotion}"),
            driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
    )
    return ctypes.string_at(made.getPtr(), SIZE_BYTES)


def cluster_launcher(
    function: int, launch: Launch, cluster: Dim3, cooperative: bool, arguments: Sequence[bytes]
) -> Action:
    """A function that launches the kernel in clusters. Raises `Failure` if none fits the card."""
    handle = driver.CUfunction(function)
    config = _config(launch, cluster, cooperative)
    try:
        if prod(cluster) > _PORTABLE_BLOCKS:
            allowed = (
                driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
            )
            checked(driver.cuFuncSetAttribute(handle, allowed, 1))
        fitting = checked(driver.cuOccupancyMaxActiveClusters(handle, config))
    except DriverError as error:
        if "CLUSTER_SIZE" not in str(error):
            raise
        fitting = 0
    if not fitting:
        raise Failure(Status.SKIPPED, NoRoomForCluster(prod(cluster)))
    values = [np.frombuffer(argument, np.uint8) for argument in arguments]
    pointers = np.array([value.ctypes.data for value in values], np.uintp)

    # The default argument keeps alive the memory that `pointers` points to.
    def run(_kept: object = values) -> None:
        config.hStream = driver.CUstream(cupy.cuda.get_current_stream().ptr)
        checked(driver.cuLaunchKernelEx(config, handle, pointers.ctypes.data, 0))

    return run


def _config(launch: Launch, cluster: Dim3, cooperative: bool) -> driver.CUlaunchConfig:
    shape, together = driver.CUlaunchAttribute(), driver.CUlaunchAttribute()
    shape.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
    sides = shape.value.clusterDim
    sides.x, sides.y, sides.z = cluster
    together.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
    together.value.cooperative = 1
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = launch.grid
    config.blockDimX, config.blockDimY, config.blockDimZ = launch.block
    config.sharedMemBytes = launch.shared_bytes
    config.attrs = [shape, together] if cooperative else [shape]
    config.numAttrs = 2 if cooperative else 1
    return config

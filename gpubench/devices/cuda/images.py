"""Textures and surfaces, on CUDA arrays."""

import cupy
from cupy.cuda import runtime, texture

_CHANNEL_KINDS = {
    "u": runtime.cudaChannelFormatKindUnsigned,
    "i": runtime.cudaChannelFormatKindSigned,
    "f": runtime.cudaChannelFormatKindFloat,
}


class CudaImage:
    def __init__(self, like: cupy.ndarray, surface: bool, normalized: bool) -> None:
        height, width, channels = (*like.shape, 1)[:3]
        bits = [8 * like.itemsize if channel < channels else 0 for channel in range(4)]
        layout = texture.ChannelFormatDescriptor(*bits, _CHANNEL_KINDS[like.dtype.kind])
        flags = runtime.cudaArraySurfaceLoadStore if surface else runtime.cudaArrayDefault
        self._array = texture.CUDAarray(layout, width, height, flags=flags)
        resource = texture.ResourceDescriptor(runtime.cudaResourceTypeArray, self._array)
        if surface:
            self._object = texture.SurfaceObject(resource)
        else:
            sampling = texture.TextureDescriptor(
                (runtime.cudaAddressModeClamp,) * 2,
                runtime.cudaFilterModePoint,
                runtime.cudaReadModeNormalizedFloat
                if normalized
                else runtime.cudaReadModeElementType,
            )
            self._object = texture.TextureObject(resource, sampling)
        self.handle: int = self._object.ptr

    def write(self, source: cupy.ndarray) -> None:
        self._array.copy_from(source.reshape(len(source), -1), cupy.cuda.get_current_stream())

    def read(self, target: cupy.ndarray) -> None:
        self._array.copy_to(target.reshape(len(target), -1), cupy.cuda.get_current_stream())

"""Captures launches in a CUDA graph, and reads which kernels it holds."""

from collections.abc import Sequence
from contextlib import suppress

import cupy
from cuda.bindings import driver

from gpubench.devices.cuda.driver import checked
from gpubench.devices.protocol import Action
from gpubench.devices.pytorch import graphs as pytorch
from gpubench.model import Launch, ObservedKernel

_ATTRIBUTES = ("NUM_REGS", "LOCAL_SIZE_BYTES", "SHARED_SIZE_BYTES")
_MEMORY_NODES = (
    driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_MEM_ALLOC,
    driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_MEM_FREE,
)
# Without this, a graph that returns what it allocates could be launched only once.
_FREE_ON_LAUNCH = int(
    driver.CUgraphInstantiate_flags.CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH
)


class Graph:
    """Captured launches. It keeps the pools of their temporaries, since CUDA would not."""

    def __init__(self, graph: driver.CUgraph, pools: object, stream: int) -> None:
        self._graph, self._pools, self._stream = graph, pools, driver.CUstream(stream)
        self._instance: driver.CUgraphExec | None = None
        _, _, self.steps = driver.cuGraphGetNodes(graph)
        self._nodes = checked(driver.cuGraphGetNodes(graph, self.steps)) if self.steps else []
        # As PyTorch's graphs do under `backend:cudaMallocAsync`.
        self._allocates = any(
            checked(driver.cuGraphNodeGetType(node)) in _MEMORY_NODES for node in self._nodes
        )

    def renew(self) -> None:
        """Makes a new instance of the graph. Its first run uploads it.

        cuGraphUpload is not used: while a graph from it has yet to run, all others are slower, by
        up to 0.4 µs a kernel on an H100.
        """
        if self._allocates:
            # CUDA allows such a graph one instance, whose last results are still allocated.
            if self._instance is None:
                self._instance = checked(driver.cuGraphInstantiate(self._graph, _FREE_ON_LAUNCH))
            return
        # Made before the old one goes, so that it cannot take the same place in memory.
        old, self._instance = self._instance, checked(driver.cuGraphInstantiate(self._graph, 0))
        if old is not None:
            driver.cuGraphExecDestroy(old)

    def run(self) -> None:
        checked(driver.cuGraphLaunch(self._instance, self._stream))

    def kernels(self, steps: int) -> list[ObservedKernel]:
        found = []
        for node in self._nodes[:steps]:
            # Other nodes have no such parameters, and drivers before CUDA 12.3 give no names.
            with suppress(RuntimeError):
                found.append(_observed_kernel(checked(driver.cuGraphKernelNodeGetParams(node))))
        return found

    def __del__(self) -> None:
        if self._instance is not None:
            driver.cuGraphExecDestroy(self._instance)
        driver.cuGraphDestroy(self._graph)


def capture(stream: cupy.cuda.Stream, launches: Sequence[Action]) -> Graph | None:
    """The launches as a graph, or None if CUDA or the launches themselves refuse a capture."""
    handle, pool, tensors = driver.CUstream(stream.ptr), cupy.cuda.MemoryPool(), pytorch.Pool()
    relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    all_captured = False
    with tensors.taking(), cupy.cuda.using_allocator(pool.malloc):
        checked(driver.cuStreamBeginCapture(handle, relaxed))
        try:
            for launch in launches:
                launch()
            all_captured = True
        except Exception:
            # These launches have run before, so the capture is what they object to.
            pass
        finally:
            error, graph = driver.cuStreamEndCapture(handle)
            stream.use()
    if int(error):
        pytorch.clear_error()
        return None
    # Made in either case, so that CUDA's graph is destroyed with it.
    made = Graph(graph, (pool, tensors), stream.ptr)
    return made if all_captured else None


def _observed_kernel(node: driver.CUDA_KERNEL_NODE_PARAMS) -> ObservedKernel:
    function = node.func if int(node.func) else checked(driver.cuKernelGetFunction(node.kern))
    grid = node.gridDimX, node.gridDimY, node.gridDimZ
    block = node.blockDimX, node.blockDimY, node.blockDimZ
    codes = (getattr(driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{n}") for n in _ATTRIBUTES)
    return ObservedKernel(
        checked(driver.cuFuncGetName(function)).decode(),
        Launch(grid, block, node.sharedMemBytes),
        *(checked(driver.cuFuncGetAttribute(code, function)) for code in codes),
    )

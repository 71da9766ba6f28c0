"""`mode="backward"` beside PyTorch's profiler, and `peak_bytes` beside its allocator. Needs a GPU.

python benchmarks/training.py
"""

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from statistics import median

import torch
from torch.nn import functional

import gpubench

REPEATS = 7


def leaf(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, device="cuda", dtype=torch.bfloat16, requires_grad=True)


WORK = {
    "linear": (functional.linear, (leaf(4096, 4096), leaf(4096, 4096))),
    "layer norm": (
        lambda x, w: functional.layer_norm(x, w.shape, w),
        (leaf(16384, 4096), leaf(4096)),
    ),
    "swiglu": (lambda a, b: functional.silu(a) * b, (leaf(4096, 8192), leaf(4096, 8192))),
    "attention": (
        functional.scaled_dot_product_attention,
        tuple(leaf(2, 8, 2048, 64) for _ in range(3)),
    ),
}


def profiled(
    function: Callable[..., torch.Tensor], inputs: Sequence[torch.Tensor]
) -> tuple[float, int]:
    """The sum of a backward pass's kernels from a cold cache, and the memory that it takes."""
    flush = torch.zeros(256 << 20, dtype=torch.uint8, device="cuda")
    sums_us = []
    for _ in range(REPEATS):
        result = function(*inputs)
        incoming = torch.randn_like(result)
        flush.max()
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            result.backward(incoming)
            torch.cuda.synchronize()
        peak_bytes = torch.cuda.max_memory_allocated() - before
        sums_us.append(sum(event.self_device_time_total for event in profile.key_averages()))
        for tensor in inputs:
            tensor.grad = None
    return median(sums_us), peak_bytes


def main() -> None:
    print(torch.cuda.get_device_name())
    rows = {}
    # The profiler slows every later launch in the process, so it comes last.
    for name, (function, inputs) in WORK.items():
        with redirect_stdout(io.StringIO()):
            rows[name] = gpubench.measure(function, inputs, mode="backward").results.iloc[0]
        assert rows[name].status == "ok", rows[name].message
    for name, row in rows.items():
        time_us, peak_bytes = profiled(*WORK[name])
        print(
            f"{name:12} {row.time_us:7.1f} µs ({row.method}), profiler {time_us:7.1f} µs: "
            f"{row.time_us / time_us - 1:+.1%}. {row.peak_bytes:,} bytes, allocator {peak_bytes:,}"
        )


if __name__ == "__main__":
    main()

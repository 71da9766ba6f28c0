"""The other timers, on the same kernels. `python peers.py JOB` ends with a line of JSON.

Each job is a process of its own, so that gpubench never shares the card with it.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cupy
import numpy as np
import yaml

EXPERIMENT = Path(__file__).with_name("experiment")
SOURCE = (EXPERIMENT / "kernels.cu").read_text()
PARAMS = yaml.safe_load((EXPERIMENT / "experiment.yaml").read_text())["params"]
TWIN_SIZES = (2**18, 2**20, 2**22, 2**24, 2**27)
TWIN_REPEATS = 3

Work = Callable[[], object]


def kernel(name: str) -> cupy.RawKernel:
    return cupy.RawModule(code=SOURCE, name_expressions=[name]).get_function(name)


def spin(us: int) -> Work:
    return partial(kernel("spin"), (1,), (1,), (cupy.zeros(1, np.int32), np.int32(us)))


def python_timers() -> dict[str, Any]:
    import torch
    from cupyx.profiler import benchmark
    from triton.testing import do_bench, do_bench_cudagraph

    def in_graph(work: Work) -> float:
        def on_torch_stream() -> None:
            with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
                work()

        return do_bench_cudagraph(on_torch_stream, return_mode="median")

    timers_ms: dict[str, Callable[[Work], float]] = {
        "do_bench": partial(do_bench, return_mode="median"),
        "do_bench_cudagraph": in_graph,
        "cupyx.profiler.benchmark": lambda work: (
            np.median(benchmark(work, n_repeat=250, name="work").gpu_times) * 1e3
        ),
    }
    found = {}
    for name, timer in timers_ms.items():
        spins_us = [1e3 * float(timer(spin(us))) for us in PARAMS["us"]]
        gaps, walls_s = [], []
        for n in TWIN_SIZES:
            x = cupy.random.default_rng(0).random(n, dtype=np.float32)
            arguments = (x, cupy.empty_like(x), np.int32(n))
            twins = [partial(kernel(f"twice<{c}>"), (n // 256,), (256,), arguments) for c in (0, 1)]
            for _ in range(TWIN_REPEATS):
                start = time.perf_counter()
                first, second = map(timer, twins)
                walls_s.append((time.perf_counter() - start) / 2)
                gaps.append(float(abs(first / second - 1)))
        found[name] = {"spins_us": spins_us, "gaps": gaps, "wall_ms": 1e3 * np.mean(walls_s)}
    return found


def nvbench() -> dict[str, Any]:
    from cuda import bench

    def run(state: bench.State) -> None:
        work = spin(state.get_int64("us"))
        work()
        cupy.cuda.Device().synchronize()
        with cupy.cuda.ExternalStream(state.get_stream().addressof()):
            state.exec(lambda _: work(), batched=False)

    bench.register(run).add_int64_axis("us", PARAMS["us"])
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        bench.run_all_benchmarks(["nvbench", "--timeout", "1", "--json", file.name])
        states = json.loads(Path(file.name).read_text())["benchmarks"][0]["states"]
    summaries = [{each["tag"]: each for each in state["summaries"]} for state in states]
    means_s = [float(each["nv/cold/time/gpu/mean"]["data"][0]["value"]) for each in summaries]
    return {"NVBench": {"spins_us": [1e6 * mean for mean in means_s]}}


def kernel_tuner() -> dict[str, Any]:
    from kernel_tuner import tune_kernel

    spins_us = []
    for us in PARAMS["us"]:
        arguments = [np.zeros(1, np.int32), np.int32(us)]
        results, _ = tune_kernel(
            "spin", SOURCE, 1, arguments, {"block_size_x": [1]}, lang="cupy", quiet=True
        )
        spins_us.append(1e3 * float(results[0]["time"]))
    return {"Kernel Tuner": {"spins_us": spins_us}}


def kernel_tuner_sweep() -> dict[str, Any]:
    from kernel_tuner import tune_kernel

    x = np.random.default_rng(0).random(2**20, dtype=np.float32)
    results, _ = tune_kernel(
        "tuned",
        SOURCE,
        x.size,
        [x, np.zeros_like(x), np.int32(x.size)],
        {"BLOCK": PARAMS["block"], "EACH": PARAMS["each"]},
        block_size_names=["BLOCK"],
        grid_div_x=["BLOCK", "EACH"],
        answer=[None, 2 * x, None],
        lang="cupy",
        quiet=True,
    )
    return {"configurations": len(results)}


def rotating_read() -> dict[str, Any]:
    """Reads of 4 MiB, one after another through 2 GiB: cold with no eviction and no correction."""
    pieces = cupy.ones((512, 2**20), np.float32)
    count_zeros, zeros = kernel("count_zeros"), cupy.zeros(1, np.int32)
    start, end, times_us = cupy.cuda.Event(), cupy.cuda.Event(), []
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        for piece in pieces:
            count_zeros((piece.size // 1024,), (256,), (piece, zeros))
        graph = stream.end_capture()
        for _ in range(9):
            graph.launch()
            start.record()
            graph.launch()
            end.record()
            end.synchronize()
            times_us.append(1e3 * cupy.cuda.get_elapsed_time(start, end) / len(pieces))
    return {"time_us": float(np.median(times_us))}


if __name__ == "__main__":
    # Kernel Tuner fails on the UUID that CuPy gives for some cards, which is not 16 bytes long.
    properties = cupy.cuda.runtime.getDeviceProperties
    cupy.cuda.runtime.getDeviceProperties = lambda card: properties(card) | {"uuid": bytes(16)}
    jobs = (python_timers, nvbench, kernel_tuner, kernel_tuner_sweep, rotating_read)
    print("\n" + json.dumps({job.__name__: job for job in jobs}[sys.argv[1]]()))

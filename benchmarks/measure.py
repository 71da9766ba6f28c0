"""`gpubench.measure` beside Triton's `do_bench`, on a GPU. Needs PyTorch and Triton.

python benchmarks/measure.py [--pairs N] [spins] [twins] [closure] [cost] [slow]
"""

import argparse
import io
import time
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import partial
from itertools import product
from statistics import median
from typing import Any

import cupy
import pandas as pd
import torch
from triton.testing import do_bench

import gpubench

SPIN = cupy.RawKernel(
    r"""
    extern "C" __global__ void spin(int us) {
      unsigned long long start, now;
      asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
      do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
      while (now - start < us * 1000ull);
    }""",
    "spin",
)


def rows(*args: Any, **keywords: Any) -> pd.DataFrame:
    with redirect_stdout(io.StringIO()):
        results = gpubench.measure(*args, device="cuda", **keywords).results
    assert set(results.status) == {"ok"}, list(results.message)
    return results


def spin(us: int, *_: object) -> None:
    SPIN((1,), (1,), (cupy.int32(us),))


def double(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


def spins() -> None:
    works = {us: partial(spin, us) for us in (1, 10, 100)}
    inputs = torch.ones(1).cuda(), ()
    ours = {us: [rows(work, it).time_us[0] for it in inputs] for us, work in works.items()}
    for us, (passed, closure) in ours.items():
        theirs = 1e3 * do_bench(works[us], return_mode="median")
        print(f"{us} µs: with inputs {passed:.2f}, closure {closure:.2f}, do_bench {theirs:.2f}")


def twins(pairs: int) -> None:
    found = []
    # Ctrl-C keeps the pairs so far.
    with suppress(KeyboardInterrupt):
        for seed in range(pairs):
            x = torch.randn(1 << 16 + seed % 9, device="cuda")
            found.append(rows([double, double], x, seed=seed).iloc[1])
    every = pd.DataFrame(found)
    holds = (every.speedup_low <= 1) & (every.speedup_high >= 1)
    print("identical pairs:", every.verdict.value_counts().to_dict())
    print(f"the 95% interval holds 1.0 in {holds.mean():.1%}")


def closure() -> None:
    works: dict[str, Callable[..., object]] = {
        "2 * x": lambda x, y: 2 * x,
        "x + y": lambda x, y: x + y,
        "sum": lambda x, y: x.sum(1),
        "softmax": lambda x, y: x.softmax(1),
    }
    for (name, work), size_mib in product(works.items(), (1, 4, 16, 64)):
        x, y = (torch.randn(size_mib << 8, 1024, device="cuda") for _ in "xy")
        held, rotated = rows(partial(work, x, y)).iloc[0], rows(work, (x, y)).iloc[0]
        gap_us = held.time_us - rotated.time_us
        print(
            f"{name:8}{size_mib:3} MiB: rotating copies {rotated.time_us:6.2f} µs, closure "
            f"{gap_us:+.2f} µs or {gap_us / rotated.time_us:+.0%} ({held.method})"
        )


def cost() -> None:
    def wall_ms(work: Callable[[], object]) -> float:
        times_s = []
        for _ in range(7):
            began = time.perf_counter()
            work()
            times_s.append(time.perf_counter() - began)
        return 1e3 * median(times_s)

    x = torch.randn(4096, 1024, device="cuda")
    both: list[Callable[..., object]] = [double, lambda x: x + x]
    ours = wall_ms(lambda: rows(both, x))
    theirs = wall_ms(lambda: [do_bench(partial(each, x)) for each in both])
    print(f"two functions: measure {ours:.0f} ms, do_bench {theirs:.0f} ms, {ours / theirs:.2f}")


def slow() -> None:
    """What a rival that takes half a second a call adds to the wait."""
    calls = []

    def rival(x: torch.Tensor) -> torch.Tensor:
        calls.append(torch.cuda.is_current_stream_capturing())
        spin(500_000)
        return 2 * x

    x = torch.randn(4096, 1024, device="cuda")
    rows([double, double], x)
    began = time.perf_counter()
    row = rows([double, rival], x).iloc[1]
    print(
        f"a rival of 0.5 s: {time.perf_counter() - began:.1f} s, for {calls.count(False)} calls "
        f"and {row.rounds} samples. It reads {row.time_us / 1e6:.4f} s."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["spins", "closure", "twins", "cost", "slow"])
    parser.add_argument("--pairs", type=int, default=1000)
    options = parser.parse_args()
    parts: dict[str, Callable[[], None]] = {"spins": spins, "closure": closure, "cost": cost}
    parts |= {"twins": partial(twins, options.pairs), "slow": slow}
    print(torch.cuda.get_device_name())
    for part in options.parts:
        parts[part]()

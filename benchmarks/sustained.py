"""`load=sustained` beside a plain ten-second loop of a float16 product, on a GPU. Needs PyTorch.

python benchmarks/sustained.py [PAIRS]: each pair of identical rows takes nine seconds.
"""

import io
import sys
import time
from contextlib import redirect_stdout, suppress

import pandas as pd
import torch

import gpubench

N = 4096


def product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a @ b


def plain_loop_us(a: torch.Tensor, b: torch.Tensor) -> float:
    launches, began = 0, time.perf_counter()
    while time.perf_counter() - began < 10:
        for _ in range(500):
            product(a, b)
        torch.cuda.synchronize()
        launches += 500
    return (time.perf_counter() - began) / launches * 1e6


def main(pairs: int) -> None:
    a, b = (torch.randn(N, N, device="cuda").half() for _ in range(2))
    product(a, b)
    print(torch.cuda.get_device_name())
    first_us, runs, began = plain_loop_us(a, b), [], time.perf_counter()
    # Ctrl-C keeps the pairs so far.
    with suppress(KeyboardInterrupt):
        for seed in range(pairs):
            with redirect_stdout(io.StringIO()):
                run = gpubench.measure([product] * 2, (a, b), load="sustained", seed=seed)
            runs.append(run.results)
    print(f"{(time.perf_counter() - began) / len(runs) / 2:.2f} s a row")
    # The card warms up for minutes, so each loop is held against the pair next to it.
    for plain_us, pair in ((first_us, runs[0]), (plain_loop_us(a, b), runs[-1])):
        ratio = pair.time_us.mean() / plain_us
        print(f"a plain loop: {plain_us:.1f} µs; sustained / plain: {ratio:.3f}")
    rows = pd.concat(runs)
    print(rows[["burst_us", "time_us", "power_w", "energy_mj"]].agg(["min", "mean", "max"]))
    print(rows.loc[[1]].groupby(["verdict", "energy_verdict"]).size().to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 30)

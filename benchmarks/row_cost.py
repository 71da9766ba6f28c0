"""What gpubench itself costs for a row: whole CPU runs of a trivial kernel. It needs no GPU.

    git worktree add ../old 5f87ff1
    python benchmarks/row_cost.py --against ../old

Each run is a command from start to end, with its report, and with the kernel already compiled.
The checkouts take turns, and the fastest of the repeats counts. Exits 1 unless this checkout has
twice the other's rate.
"""

import argparse
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

HERE = Path(__file__).resolve().parents[1]
KERNEL = """
__global__ void copy(const float* x, float* y, int n, int knob) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i];
}
"""
CASE = """
import numpy as np
from gpubench import Case

def case(rng, n):
    x = rng.random(n, dtype=np.float32)
    return Case({"x": x}, {"y": x})
"""


def write_experiment(folder: Path, problems: int, knobs: int) -> Path:
    folder.mkdir()
    (folder / "kernels.cu").write_text(KERNEL)
    (folder / "case.py").write_text(CASE)
    (folder / "experiment.yaml").write_text(
        f"params: {{n: {list(range(32, 32 + problems))}, knob: {list(range(knobs))}}}\n"
        "launch: {threads: n, block: 32}\n"
        "variants: {copy: {}}\n"
    )
    return folder


def run_s(checkout: Path, experiment: Path) -> tuple[float, float]:
    """The wall time of one run, and the CPU time of all its processes."""
    output = mkdtemp(dir=experiment.parent)
    overrides = [f"experiment={experiment}", "device=host", f"hydra.run.dir={output}"]
    began_s, began_cpu_s = time.perf_counter(), children_cpu_s()
    subprocess.run(
        [sys.executable, "-m", "gpubench", *overrides],
        cwd=checkout,
        env={**os.environ, "PYTHONPATH": str(checkout)},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return time.perf_counter() - began_s, children_cpu_s() - began_cpu_s


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="another checkout of gpubench")
    parser.add_argument("--scale", type=int, default=1, help="so many times the rows")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    checkouts = [HERE, arguments.against.resolve()] if arguments.against else [HERE]
    is_met = True
    with TemporaryDirectory() as scratch:
        for name, problems, knobs in [
            ("rows", 1, 2000 * arguments.scale),
            ("problems", 200 * arguments.scale, 1),
        ]:
            warm_up = write_experiment(Path(scratch, f"one_of_{name}"), 1, 1)
            experiment = write_experiment(Path(scratch, name), problems, knobs)
            for checkout in checkouts:
                run_s(checkout, warm_up)
            turns = [
                [run_s(checkout, experiment) for checkout in checkouts]
                for _ in range(arguments.repeats)
            ]
            fastest = [min(runs) for runs in zip(*turns, strict=True)]
            for checkout, (wall_s, cpu_s) in zip(checkouts, fastest, strict=True):
                print(
                    f"{problems * knobs:,} {name}, {checkout.name}: {wall_s:.2f} s, "
                    f"{problems * knobs / wall_s:.0f} a second, {cpu_s:.2f} s of CPU",
                    flush=True,
                )
            is_met &= all(wall_s >= 2 * fastest[0][0] for wall_s, _ in fastest[1:])
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())

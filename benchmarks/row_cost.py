"""What gpubench itself costs for a row: whole CPU runs of a trivial kernel. It needs no GPU.

    git worktree add ../old 5f87ff1
    python benchmarks/row_cost.py --against ../old

Each run is a command from start to end, with its report, and with the kernel already compiled.
The checkouts take turns, and the fastest of the repeats counts. The cost of one more row leaves out
what a run of a single row takes. Exits 1 unless this checkout has twice the other's rate.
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


def write_experiment(folder: Path, problems: int, knobs: int, variants: int) -> Path:
    named = {f"copy{number}": {"kernel": "copy"} for number in range(variants)}
    folder.mkdir()
    (folder / "kernels.cu").write_text(KERNEL)
    (folder / "case.py").write_text(CASE)
    (folder / "experiment.yaml").write_text(
        f"params: {{n: {list(range(32, 32 + problems))}, knob: {list(range(knobs))}}}\n"
        "launch: {threads: n, block: 32}\n"
        f"variants: {named}\n"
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


def fastest_s(checkouts: list[Path], experiment: Path, repeats: int) -> list[tuple[float, float]]:
    turns = [[run_s(checkout, experiment) for checkout in checkouts] for _ in range(repeats)]
    return [
        (min(wall_s for wall_s, _ in runs), min(cpu_s for _, cpu_s in runs))
        for runs in zip(*turns, strict=True)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="another checkout of gpubench")
    parser.add_argument("--scale", type=int, default=1, help="so many times the rows")
    parser.add_argument("--variants", type=int, default=1, help="several get plots too")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    checkouts = [HERE, arguments.against.resolve()] if arguments.against else [HERE]
    scale, variants = arguments.scale, arguments.variants
    sizes = {"rows": (1, 2000 * scale // variants), "problems": (200 * scale, 1)}
    is_met = True
    with TemporaryDirectory() as scratch:
        # Its first run fills the caches.
        single = write_experiment(Path(scratch, "single"), 1, 1, variants)
        singles = fastest_s(checkouts, single, arguments.repeats + 1)
        for name, (problems, knobs) in sizes.items():
            experiment = write_experiment(Path(scratch, name), problems, knobs, variants)
            runs = fastest_s(checkouts, experiment, arguments.repeats)
            count = knobs * variants if name == "rows" else problems
            for checkout, (wall_s, cpu_s), (_, single_cpu_s) in zip(
                checkouts, runs, singles, strict=True
            ):
                print(
                    f"{count:,} {name}, {checkout.name}: {wall_s:.2f} s ({cpu_s:.2f} s of CPU), "
                    f"{count / wall_s:.0f} a second, "
                    f"{1e3 * (cpu_s - single_cpu_s) / count:.2f} ms of CPU for one more",
                    flush=True,
                )
            is_met &= all(wall_s >= 2 * runs[0][0] for wall_s, _ in runs[1:])
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())

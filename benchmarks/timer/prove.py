"""Measures gpubench's timer beside its peers, on one card, and says which targets hold.

    python benchmarks/timer/prove.py FOLDER [STUDY ...] [--quick]

It needs a GPU, and `pip install torch triton kernel_tuner cuda-bench`. With `--quick` it takes
about 90 s: it has a fifth of the pairs and one turn of `speed`, and no `scale` or NVBench.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd

import gpubench

HERE = Path(__file__).parent
# As peers.TWIN_SIZES: about 2 to 400 µs.
TWIN_SIZES = [2**18, 2**20, 2**22, 2**24, 2**27]
COLD_PEERS = ("do_bench", "NVBench")
COPIES_CAP_BYTES = 4 << 30

# What was measured, and whether it meets its target (None: it has none).
Lines = Iterator[tuple[str, bool | None]]


def timed(*command: object, **env: str) -> tuple[str, float]:
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *map(str, command)],
        env=os.environ | env,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return done.stdout, time.perf_counter() - start


def peer(job: str) -> dict[str, Any]:
    return json.loads(timed(HERE / "peers.py", job)[0].splitlines()[-1])


def listed(values: Any) -> str:
    return f"[{','.join(map(str, values))}]"


@dataclass
class Studies:
    folder: Path
    quick: bool

    def ours(self, name: str, *overrides: str, **env: str) -> tuple[pd.DataFrame, float]:
        """The results of one gpubench command, and its whole wall time."""
        place = [f"experiment={HERE / 'experiment'}", f"hydra.run.dir={self.folder / name}"]
        _, wall_s = timed("-m", "gpubench", "device=cuda", *place, *overrides, **env)
        return gpubench.load(self.folder / name).results, wall_s

    @cached_property
    def python_timers(self) -> dict[str, Any]:
        return peer("python_timers")

    def truth(self) -> Lines:
        rows, _ = self.ours("truth", "params.study=truth")
        peers = self.python_timers | peer("kernel_tuner")
        if not self.quick:
            peers |= peer("nvbench")
        for name, found in peers.items():
            yield f"{name}: spins of 1, 10, 100 µs read {figures(found['spins_us'])}", None
        errors = (rows.time_us - rows.param_us).abs()
        yield f"gpubench: they read {figures(rows.time_us)}", errors.max() <= 1
        best = min(abs(peers[name]["spins_us"][0] - 1) for name in COLD_PEERS if name in peers)
        share = errors.iloc[0] / best
        yield f"error at 1 µs: {share:.2f} of the best cold-cache peer's", share <= 1 / 3

    def twins(self) -> Lines:
        repeats = f"params.repeat={listed(range(40 if self.quick else 200))}"
        rows, wall_s = self.ours("twins", f"params.n={listed(TWIN_SIZES)}", repeats)
        twins = rows[rows.variant == "twin"]
        alarms = twins.verdict.isin(["faster", "slower"]).sum()
        span = f"{twins.time_us.min():.1f} to {twins.time_us.max():.0f} µs"
        yield f"false alarms: {alarms} in {len(twins):,} pairs, from {span}", alarms <= 1
        holds = (twins.speedup_low <= 1) & (twins.speedup_high >= 1)
        # Chance alone moves the share of 200 pairs by 1.5 points.
        least, most = (0.92, 0.985) if self.quick else (0.94, 0.97)
        yield f"the 95% interval holds 1.0 in {holds.mean():.1%}", least <= holds.mean() <= most
        yield f"by size: {figures(100 * holds.groupby(twins.param_n).mean())}", None
        gaps = {name: pd.Series(found["gaps"]) for name, found in self.python_timers.items()}
        for name, gap in (gaps | {"gpubench": (twins.speedup - 1).abs()}).items():
            over = f"{(gap > 0.01).sum()} of {len(gap):,} pairs differ by over 1%"
            yield f"{name}: {over}, at most {gap.max():.1%}", None
        whole_ms = 1e3 * wall_s / len(rows)
        yield f"gpubench: {whole_ms:.1f} ms a row, with start-up, case() and the report", None

    def speed(self) -> Lines:
        """What one more variant costs, since the peers' figures leave out making the inputs too."""
        for name, found in self.python_timers.items():
            yield f"{name}: {found['wall_ms']:.0f} ms a variant", None
        study = ("params.study=scale", f"params.n={listed(TWIN_SIZES)}")
        self.ours("speed_caches", *study)
        # Start-up varies by tenths of a second, which is a millisecond on each added variant.
        costs_ms = []
        for turn in range(1 if self.quick else 3):
            (few, few_s), (many, many_s) = (
                self.ours(f"speed{turn}_{rows}", *study, f"params.row={listed(range(rows))}")
                for rows in (1, 61)
            )
            costs_ms.append(1e3 * (many_s - few_s) / (len(many) - len(few)))
        ours_ms = median(costs_ms)
        share = ours_ms / self.python_timers["do_bench"]["wall_ms"]
        yield f"gpubench: each turn gave {figures(costs_ms)} ms a variant, checked", None
        yield f"gpubench: their median, {ours_ms:.1f} ms, is {share:.2f} of do_bench", share <= 0.2

    def power(self) -> Lines:
        repeats = f"params.repeat={listed(range(100))}"
        rows, _ = self.ours("power", "params.study=power", f"params.n={2**24}", repeats)
        found = (rows.verdict == "faster").sum()
        yield f"2% less work is called faster {found} times in 100", found >= 99

    def cold(self) -> Lines:
        studies = ("params.study=[read,in_place]", f"params.n={2**20}")
        cold, hot = (
            self.ours(mode, *studies, f"timing={mode}")[0].set_index("variant")
            for mode in ("cold", "hot")
        )
        cold_us, hot_us = cold.time_us["count_zeros"], hot.time_us["count_zeros"]
        rotating_us = peer("rotating_read")["time_us"]
        near = abs(cold_us / rotating_us - 1) <= 0.05
        yield f"reading 4 MiB: {cold_us:.2f} µs cold, {rotating_us:.2f} µs rotating", near
        apart = cold.time_low_us["count_zeros"] > 1.1 * hot.time_high_us["count_zeros"]
        yield f"reading 4 MiB: {hot_us:.2f} µs hot", apart
        statuses = {cold.status["picky"], hot.status["picky"]}
        yield "an in-place kernel finds its first input at every launch", statuses == {"ok"}

    def sweep(self) -> Lines:
        with tempfile.TemporaryDirectory() as empty:
            caches = {"GPUBENCH_CACHE": f"{empty}/ours", "CUPY_CACHE_DIR": f"{empty}/cupy"}
            rows, ours_s = self.ours("sweep", "params.study=sweep", f"params.n={2**20}", **caches)
            _, theirs_s = timed(HERE / "peers.py", "kernel_tuner_sweep", **caches)
        share = ours_s / theirs_s
        times = f"{ours_s:.1f} s, Kernel Tuner {theirs_s:.1f} s: {share:.2f}"
        yield f"{(rows.status == 'ok').sum()} configurations, nothing cached: {times}", share <= 0.2

    def scale(self) -> Lines:
        # Ten blocks for every row, so that both runs do the same work for each.
        knobs = f"params.row={listed(range(49))}"
        study = ("params.study=scale", f"params.n={2**22}", knobs, "budget_s=0")
        (_, few_s), (rows, many_s) = (
            self.ours(f"scale{problems}", *study, f"params.repeat={listed(range(problems))}")
            for problems in (20, 200)
        )
        times = f"{few_s:.1f} s and {many_s:.1f} s: {many_s / few_s:.1f} times"
        yield f"1,000 and {len(rows):,} rows: {times}", many_s <= 11 * few_s
        # The first problem loads the kernels, which then stay.
        free = rows.groupby("param_repeat").count_free_bytes.first().iloc[1:]
        growth_bytes = free.iloc[0] - free.min()
        yield f"GPU memory grew by {growth_bytes:,.0f} bytes over the problems", growth_bytes <= 0
        copies_bytes = rows.copies_bytes.max()
        yield f"the timer's copies: {copies_bytes:,} bytes", copies_bytes <= COPIES_CAP_BYTES


def figures(values: Any) -> str:
    return ", ".join(f"{value:.2f}" for value in values)


def main() -> int:
    names = ["truth", "twins", "speed", "power", "cold", "sweep", "scale"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("studies", nargs="*", help=", ".join(names))
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_intermixed_args()
    studies = Studies(arguments.folder, arguments.quick)
    if arguments.quick:
        names.remove("scale")
    marks = []
    for name in arguments.studies or names:
        for text, holds in getattr(studies, name)():
            marks.append("" if holds is None else "holds" if holds else "MISSED")
            print(f"{name:6} {marks[-1]:7}{text}", flush=True)
    return int("MISSED" in marks)


if __name__ == "__main__":
    sys.exit(main())

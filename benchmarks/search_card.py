"""How soon gpubench and Kernel Tuner come within 2% of the best tiling of `sgemm/`, on a card.

    python benchmarks/search_card.py FOLDER [--parts gpubench kernel_tuner race]

It needs a GPU and `pip install kernel_tuner`. Each search is a new process with empty caches and a
hot L2, and its wall time counts from the start of that process. A search's leader is the fastest
configuration so far by its own clock. The race times the leaders of all searches afresh, side by
side. Its winner is the best known, and a search arrives with its first leader within 2% of that.

Kernel Tuner has its default settings, and checks no answers. It compiles on one core, so several
of its searches run at once. They take turns to time their kernels, and that wait is not counted.
FOLDER keeps each search's log, so the parts may run at different times, on the same card.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from math import inf
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import yaml
from filelock import FileLock

EXPERIMENT = Path(__file__).with_name("sgemm")
CONFIG = yaml.safe_load((EXPERIMENT / "experiment.yaml").read_text())
N = CONFIG["params"]["n"]
KNOBS = {name: values for name, values in CONFIG["params"].items() if name != "n"}
PARTS = ["gpubench", "kernel_tuner", "race"]
# The best three that we found with search_kernel_tuner.py.
STRATEGIES = ["genetic_algorithm", "hybrid_vndx", "adaptive_tabu_greywolf"]
GOAL = 1.02
# A leader that its own search later beat by more than this cannot be within the goal.
WORTH_RACING = 1.1

# The knobs' values, in the order of KNOBS.
Point = tuple[int, ...]


class Try(NamedTuple):
    wall_s: float
    point: Point
    time_us: float


class Search(NamedTuple):
    tool: str
    seed: int
    tries: list[Try]
    # What the tool hands over in the end.
    winner: Point
    wall_s: float

    def leaders(self) -> Iterator[Try]:
        best_us, reach_us = inf, WORTH_RACING * min(each.time_us for each in self.tries)
        # Of tries that were reported together, only the fastest ever led.
        for each in sorted(self.tries, key=lambda it: (it.wall_s, it.time_us)):
            if each.time_us < best_us:
                best_us = each.time_us
                if best_us <= reach_us:
                    yield each

    def save(self, folder: Path) -> None:
        (folder / f"{self.tool}-{self.seed}.json").write_text(json.dumps(self))
        print(
            f"{self.tool}, seed {self.seed}: {len(self.tries)} tries in {self.wall_s:.1f} s, the "
            f"first at {self.tries[0].wall_s:.1f} s. By its own clock, "
            + ", ".join(f"{it.time_us:.1f} µs at {it.wall_s:.1f} s" for it in self.leaders()),
            flush=True,
        )

    @classmethod
    def load(cls, path: Path) -> "Search":
        tool, seed, tries, winner, wall_s = json.loads(path.read_text())
        tries = [Try(at_s, tuple(point), time_us) for at_s, point, time_us in tries]
        return cls(tool, seed, tries, tuple(winner), wall_s)


def with_empty_caches(scratch: str) -> dict[str, str]:
    names = "GPUBENCH_CACHE", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"
    return os.environ | {name: str(Path(scratch, name)) for name in names}


def gpubench_command(experiment: Path, run: Path, *overrides: str) -> list[str]:
    fixed = f"experiment={experiment}", f"hydra.run.dir={run}", "device=cuda", "timing=hot"
    return [sys.executable, "-m", "gpubench", *fixed, *overrides]


def timed_rows(run: Path) -> pd.DataFrame:
    rows = pd.read_csv(run / "results.csv")
    return rows[rows.status == "ok"]


def points_of(rows: pd.DataFrame) -> list[Point]:
    return [tuple(map(int, values)) for values in rows[[f"param_{it}" for it in KNOBS]].to_numpy()]


def search_with_gpubench(seed: int, search_s: float) -> Search:
    """A try counts from when it appears in results.csv, with the time that it has then."""
    tries: dict[Point, Try] = {}
    with TemporaryDirectory() as scratch:
        run, size = Path(scratch, "run"), 0
        command = gpubench_command(EXPERIMENT, run, f"search_s={search_s}", f"seed={seed}")
        began, running = time.monotonic(), True
        with subprocess.Popen(
            command, env=with_empty_caches(scratch), stdout=subprocess.DEVNULL
        ) as child:
            while running:
                time.sleep(0.05)
                running, csv = child.poll() is None, run / "results.csv"
                if csv.exists() and size != (size := csv.stat().st_size):
                    wall_s, rows = time.monotonic() - began, timed_rows(run)
                    for point, time_us in zip(points_of(rows), rows.time_us, strict=True):
                        tries.setdefault(point, Try(wall_s, point, time_us))
        wall_s = time.monotonic() - began
        if not tries:
            sys.exit(f"gpubench timed nothing, and exited with {child.returncode}.")
        if child.returncode:
            print(f"Some rows failed: {pd.read_csv(csv).status.value_counts().to_dict()}")
        rows = timed_rows(run)
        return Search("gpubench", seed, [*tries.values()], points_of(rows[rows.best])[0], wall_s)


def search_with_kernel_tuner(strategy: str, seed: int, limit_s: float, turns: Path) -> Search:
    job = json.dumps([strategy, seed, limit_s, str(turns)])
    tries: dict[Point, Try] = {}
    with TemporaryDirectory() as scratch:
        began, waited_s = time.monotonic(), 0
        with subprocess.Popen(
            [sys.executable, __file__, scratch, "--tune", job],
            env=with_empty_caches(scratch),
            stdout=subprocess.PIPE,
            text=True,
        ) as child:
            assert child.stdout
            for line in child.stdout:
                if line.startswith("tried "):
                    values, time_us, waited_s = json.loads(line.removeprefix("tried "))
                    new = Try(time.monotonic() - began - waited_s, tuple(values), time_us)
                    tries.setdefault(new.point, new)
        wall_s = time.monotonic() - began - waited_s
    if child.returncode or not tries:
        sys.exit(f"Kernel Tuner's {strategy} failed after {len(tries)} tries.")
    winner = min(tries.values(), key=lambda it: it.time_us).point
    return Search(strategy, seed, [*tries.values()], winner, wall_s)


def with_values(expression: str, values: dict[str, Any]) -> str:
    return re.sub(r"\w+", lambda word: str(values.get(word[0], word[0])), expression)


def tune(strategy: str, seed: int, limit_s: float, turns: str) -> None:
    """One search by Kernel Tuner, in this process. It prints a line for each try."""
    import cupy
    from kernel_tuner import tune_kernel
    from kernel_tuner.observers import BenchmarkObserver

    # Kernel Tuner fails on the UUID that CuPy gives for some cards, which is not 16 bytes long.
    properties = cupy.cuda.runtime.getDeviceProperties
    cupy.cuda.runtime.getDeviceProperties = lambda card: properties(card) | {"uuid": bytes(16)}

    class Turn(BenchmarkObserver):
        lock, waited_s = FileLock(turns), 0.0

        def register_configuration(self, params: object) -> None:
            began = time.monotonic()
            self.lock.acquire(poll_interval=0.002)
            self.waited_s += time.monotonic() - began

        def get_results(self) -> dict[str, float]:
            self.lock.release(force=True)
            return {}

    # A metric is the one hook that sees each result as it comes.
    def announce(result: dict[str, Any]) -> int:
        point = [int(result[name.upper()]) for name in KNOBS]
        print("tried", json.dumps([point, 1e3 * float(result["time"]), turn.waited_s]), flush=True)
        return 0

    random.seed(seed)
    np.random.seed(seed)
    a, b = np.random.default_rng(seed).standard_normal((2, N, N), np.float32)
    # Its parameters are macros.
    where = with_values(CONFIG["where"], {"n": N} | {name: name.upper() for name in KNOBS})
    turn = Turn()
    tune_kernel(
        "sgemm",
        (EXPERIMENT / "kernels.cu").read_text(),
        (N, N),
        [a, b, np.zeros_like(a), np.int32(N)],
        {name.upper(): values for name, values in KNOBS.items()},
        block_size_names=["THREADS_X", "THREADS_Y"],
        grid_div_x=["THREADS_X", "EACH_X"],
        grid_div_y=["THREADS_Y", "EACH_Y"],
        restrictions=where.split(" and "),
        strategy=strategy,
        strategy_options={"time_limit": limit_s},
        lang="cupy",
        compiler_options=["--std=c++17"],
        observers=[turn],
        metrics={"announced": announce},
        quiet=True,
    )


def race(points: list[Point]) -> dict[Point, float]:
    """Each point's time. As variants of one problem, they are checked, and timed in turn."""
    variants = {}
    for number, point in enumerate(points):
        values = dict(zip(KNOBS, point, strict=True))
        launch = {
            key: [with_values(size, values) for size in sizes]
            for key, sizes in CONFIG["launch"].items()
        }
        defines = {name.upper(): value for name, value in values.items()}
        variants[f"entry_{number}"] = {"kernel": "sgemm", "defines": defines, "launch": launch}
    config = {"question": CONFIG["question"], "params": {"n": N}, "variants": variants}
    with TemporaryDirectory() as scratch:
        experiment, run = shutil.copytree(EXPERIMENT, Path(scratch, "race")), Path(scratch, "run")
        (experiment / "experiment.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        command = gpubench_command(experiment, run, "budget_s=0.2")
        if (done := subprocess.run(command, stdout=subprocess.PIPE, text=True)).returncode:
            sys.exit(f"The race failed.\n{done.stdout}")
        times_us = timed_rows(run).set_index("variant").time_us
    return {point: times_us.get(name, inf) for point, name in zip(points, variants, strict=True)}


def arrival_s(search: Search, raced_us: dict[Point, float]) -> float:
    goal_us = GOAL * min(raced_us.values())
    moments = [(it.wall_s, it.point) for it in search.leaders()] + [(search.wall_s, search.winner)]
    return next((wall_s for wall_s, point in moments if raced_us[point] <= goal_us), inf)


def report(searches: list[Search], raced_us: dict[Point, float]) -> None:
    best = min(raced_us, key=raced_us.__getitem__)
    knobs = ", ".join(f"{name}={value}" for name, value in zip(KNOBS, best, strict=True))
    print(f"The best of {len(raced_us)} raced takes {raced_us[best]:.1f} µs: {knobs}")
    # By tool, the median time to arrive, and the least that it can be if searches were cut short.
    medians: dict[str, tuple[float, float]] = {}
    for tool in dict.fromkeys(it.tool for it in searches):
        own = [(it, arrival_s(it, raced_us)) for it in searches if it.tool == tool]
        for search, at_s in own:
            when = f"after {at_s:.1f} s" if at_s < inf else f"not in {search.wall_s:.1f} s"
            behind = raced_us[search.winner] / raced_us[best] - 1
            print(
                f"{tool}, seed {search.seed}: within 2% {when}; its winner is {behind:.1%} behind"
            )
        least_s = median(min(at_s, search.wall_s) for search, at_s in own)
        medians[tool] = median(at_s for _, at_s in own), least_s
    for tool, (at_s, least_s) in medians.items():
        print(f"{tool}: a median of {'' if at_s == least_s else 'over '}{least_s:.1f} s")
    ours_s, _ = medians.pop("gpubench", (inf, inf))
    if medians and ours_s < inf:
        rival = min(medians, key=lambda tool: medians[tool][1])
        at_s, least_s = medians[rival]
        bound = "" if at_s == least_s else "at most "
        print(f"gpubench takes {bound}{ours_s / least_s:.2f} of the wall time of {rival}.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--strategies", nargs="+", default=STRATEGIES, help="Kernel Tuner's")
    parser.add_argument(
        "--search-s", type=float, default=10, help="for each of gpubench's searches"
    )
    parser.add_argument("--limit-s", type=float, default=90, help="for each of Kernel Tuner's")
    parser.add_argument(
        "--together",
        type=int,
        default=max(1, len(os.sched_getaffinity(0)) * 3 // 5),
        help="how many of Kernel Tuner's searches run at once",
    )
    parser.add_argument("--tune", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.tune:
        return tune(*arguments.tune)
    folder: Path = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)

    if "gpubench" in arguments.parts:
        for seed in arguments.seeds:
            search_with_gpubench(seed, arguments.search_s).save(folder)
    if "kernel_tuner" in arguments.parts:
        with TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.together) as pool:

            def one(job: tuple[str, int]) -> None:
                turns = Path(scratch, "turns")
                search_with_kernel_tuner(*job, arguments.limit_s, turns).save(folder)

            jobs = [(name, seed) for name in arguments.strategies for seed in arguments.seeds]
            list(pool.map(one, jobs))
    if "race" in arguments.parts:
        searches = [Search.load(path) for path in sorted(folder.glob("*-*.json"))]
        if not searches:
            sys.exit(f"{folder} holds no searches to race.")
        leaders = {leader.point for search in searches for leader in search.leaders()}
        report(searches, race(sorted(leaders | {search.winner for search in searches})))


if __name__ == "__main__":
    main()

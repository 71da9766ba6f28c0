"""How far times drift between processes, and what `gpubench compare` makes of that.

    python benchmarks/compare_drift.py FOLDER

Needs a GPU. Exits 1 if an unchanged pair raises an alarm, or a planted slowdown is missed.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, product
from pathlib import Path
from statistics import median

import gpubench
from gpubench.ranking.speedup import DRIFT_MARGIN
from gpubench.regression.judge import Change, judge
from gpubench.regression.pairs import pair_rows
from gpubench.report.results import grouped

EXPERIMENT = Path(__file__).resolve().with_name("drift")
GPUBENCH = [sys.executable, "-m", "gpubench"]
UNCHANGED_RUNS = 21
PLANTED_RUNS = 3
# They queue for the card, so only their start-up and reports overlap.
AT_ONCE = 4
# A tenth more work. The spin also gets a tenth of the microsecond that its launch and load take.
PLANTED = [
    "variants.stream.launch.threads='about_us * 2**18 * 11 // 10'",
    "variants.spin.args.cycles='(about_us * 11 + 1) * device.clock_mhz // 10'",
]


def run(folder: Path, overrides: list[str]) -> gpubench.Run:
    words = [f"experiment='{EXPERIMENT}'", "device=cuda", f"hydra.run.dir='{folder}'", *overrides]
    done = subprocess.run([*GPUBENCH, *words], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return gpubench.load(folder)


def compared(pairs: Iterable[tuple[gpubench.Run, gpubench.Run]]) -> list[list[Change]]:
    return [judge(old, new, pair_rows(old, new), DRIFT_MARGIN) for old, new in pairs]


def alarms(comparisons: list[list[Change]]) -> int:
    return sum(any(change.regressed for change in changes) for changes in comparisons)


def by_problem(comparisons: list[list[Change]]) -> dict[str, list[Change]]:
    changes = (change for changes in comparisons for change in changes)
    return grouped(changes, lambda change: change.pair.row["problem"])


def show_rows(unchanged: list[list[Change]], planted: list[list[Change]]) -> None:
    print(f"{'row':28}{'µs':>8}{'largest drift':>15}{'planted':>9}{'found':>10}")
    slowed = by_problem(planted)
    for problem, changes in by_problem(unchanged).items():
        time_us = median(change.times_us[0] for change in changes)
        drift = max(max(change.ratio, 1 / change.ratio) - 1 for change in changes)
        slowdown = median(change.ratio for change in slowed[problem]) - 1
        found = f"{sum(change.regressed for change in slowed[problem])} of {len(planted)}"
        print(f"{problem:28}{time_us:8.1f}{drift:15.2%}{slowdown:+9.1%}{found:>10}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put the runs")
    folder = parser.parse_args().folder.absolute()
    started = time.monotonic()
    overrides = [PLANTED] * PLANTED_RUNS + [[]] * UNCHANGED_RUNS
    with ThreadPoolExecutor(AT_ONCE) as pool:
        runs = list(pool.map(run, (folder / str(n) for n in range(len(overrides))), overrides))
    slow, same = runs[:PLANTED_RUNS], runs[PLANTED_RUNS:]

    neighbours, planted = compared(pairwise(same)), compared(product(same, slow))
    print(f"{same[0].manifest['device']['name']}, margin {DRIFT_MARGIN:.0%}")
    # Each run against the first three as well, so that slow drift shows too.
    show_rows(neighbours + compared(product(same[:3], same[3:])), planted)
    print(f"unchanged pairs with an alarm: {alarms(neighbours)} of {len(neighbours)}")
    print(f"planted pairs found: {alarms(planted)} of {len(planted)}")
    command = [*GPUBENCH, "compare", str(same[0].folder), str(slow[0].folder)]
    print(f"\nOne planted pair, after {time.monotonic() - started:.0f} s:", flush=True)
    status = subprocess.run(command, cwd=folder).returncode
    return int(alarms(neighbours) > 0 or alarms(planted) < len(planted) or status != 1)


if __name__ == "__main__":
    sys.exit(main())

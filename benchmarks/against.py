"""How often `against=` cries wolf, and how often it finds 2% more work.

    python benchmarks/against.py FOLDER

Needs a GPU. Exits 1 if any of 200 comparisons of unchanged code shows a difference, or if fewer
than 95 of 100 with 2% more work are found slower.
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import gpubench
from gpubench.report.explain.against import BestRows, changes_since_revision
from gpubench.report.results import Results, grouped

EXPERIMENT = Path(__file__).resolve().with_name("revisions")
# Of each of the experiment's ten problems.
UNCHANGED_TRIALS, PLANTED_TRIALS = 20, 10
FEWEST_FOUND = 95


def committed_copy(folder: Path) -> Path:
    shutil.copytree(EXPERIMENT, folder)
    git = ["git", "-C", str(folder), "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *command], check=True)
    return folder


def compared(experiment: Path, folder: Path, trials: int) -> list[BestRows]:
    started_s = time.monotonic()
    overrides = ["against=HEAD", "device=cuda", f"params.trial={list(range(trials))}"]
    run = gpubench.run(experiment, *overrides, f"hydra.run.dir='{folder}'")
    print(
        f"{folder.name}: {time.monotonic() - started_s:.0f} s on {run.manifest['device']['name']}"
    )
    changes = changes_since_revision(Results(run))
    comparisons = [each for change in changes for each in change.comparisons]
    print(f"{'work':8}{'µs':>8}{'median change':>15}{'largest':>9}{'slower':>8}{'faster':>8}")
    by_size = grouped(comparisons, lambda each: (each.new["variant"], each.new["param_about_us"]))
    for (variant, _), group in by_size.items():
        shares = [1 / each.ratio.value - 1 for each in group]
        time_us = median(each.old["time_us"] for each in group)
        counts = "".join(f"{count(group, verdict):8}" for verdict in ("slower", "faster"))
        print(
            f"{variant:8}{time_us:8.1f}{median(shares):+15.2%}{max(shares, key=abs):+9.2%}{counts}"
        )
    return comparisons


def count(comparisons: list[BestRows], *verdicts: str) -> int:
    return sum(each.ratio.verdict in verdicts for each in comparisons)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.absolute()
    experiment = committed_copy(folder / "experiment")
    unchanged = compared(experiment, folder / "unchanged", UNCHANGED_TRIALS)
    alarms = count(unchanged, "slower", "faster")
    print(f"False alarms: {alarms} of {len(unchanged)}\n", flush=True)

    config = experiment / "experiment.yaml"
    config.write_text(config.read_text().replace("percent: 100", "percent: 102"))
    planted = compared(experiment, folder / "planted", PLANTED_TRIALS)
    found = count(planted, "slower")
    print(f"2% more work was found in {found} of {len(planted)}")
    return int(alarms > 0 or len(unchanged) < 10 * UNCHANGED_TRIALS or found < FEWEST_FOUND)


if __name__ == "__main__":
    sys.exit(main())

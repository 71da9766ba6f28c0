"""How often `against=` raises a false alarm, and how often it finds 2% more work.

    python benchmarks/against.py FOLDER

Needs a GPU. One run has 100 problems and three variants, of which one is edited. Exits 1 if any of
the 200 unchanged comparisons shows a difference, or fewer than 95 of the edited ones are slower.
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
UNCHANGED, FEWEST_FOUND = 200, 95
PROGRESS_S = 10


def edited_repository(folder: Path) -> Path:
    """A committed copy of the experiment, whose variant `edited` has since got 2% more work."""
    shutil.copytree(EXPERIMENT, folder)
    git = ["git", "-C", str(folder), "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *command], check=True)
    config = folder / "experiment.yaml"
    config.write_text(config.read_text().replace("percent: 100", "percent: 102"))
    return folder


def comparisons(folder: Path) -> tuple[list[BestRows], list[BestRows]]:
    """Those of the unchanged variants and those of the edited one, as far as they are saved."""
    first, second, edited = changes_since_revision(Results(gpubench.load(folder)))
    return first.comparisons + second.comparisons, edited.comparisons


def count(compared: list[BestRows], *verdicts: str) -> int:
    return sum(each.ratio.verdict in verdicts for each in compared)


def counts(unchanged: list[BestRows], edited: list[BestRows]) -> str:
    return (
        f"{count(unchanged, 'slower', 'faster')} false alarms in {len(unchanged)}; "
        f"2% more work found in {count(edited, 'slower')} of {len(edited)}"
    )


def show_by_size(title: str, compared: list[BestRows]) -> None:
    print(f"{title:10}{'µs':>8}{'median':>9}{'largest':>9}{'slower':>8}{'faster':>8}{'unclear':>8}")
    sizes = grouped(compared, lambda each: (each.new["param_work"], each.new["param_about_us"]))
    for (work, _), group in sizes.items():
        changes = [1 / each.ratio.value - 1 for each in group]
        time_us = median(each.old["time_us"] for each in group)
        figures = f"{time_us:8.1f}{median(changes):+9.2%}{max(changes, key=abs):+9.2%}"
        verdicts = "".join(f"{count(group, word):8}" for word in ("slower", "faster", "unclear"))
        print(f"{work:10}{figures}{verdicts}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.absolute()
    experiment, run_folder = edited_repository(folder / "experiment"), folder / "run"
    words = [f"experiment='{experiment}'", "against=HEAD", f"hydra.run.dir='{run_folder}'"]
    command = [sys.executable, "-m", "gpubench", "device=cuda", *words]
    started_s = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.returncode is None:
            try:
                process.wait(PROGRESS_S)
            except subprocess.TimeoutExpired:
                if (run_folder / "manifest.json").exists():
                    print(f"So far: {counts(*comparisons(run_folder))}", flush=True)
    unchanged, edited = comparisons(run_folder)
    show_by_size("unchanged", unchanged)
    show_by_size("edited", edited)
    card = gpubench.load(run_folder).manifest["device"]["name"]
    print(f"{card}, {time.monotonic() - started_s:.0f} s: {counts(unchanged, edited)}")
    no_alarm = len(unchanged) == UNCHANGED and not count(unchanged, "slower", "faster")
    return 0 if no_alarm and count(edited, "slower") >= FEWEST_FOUND else 1


if __name__ == "__main__":
    sys.exit(main())

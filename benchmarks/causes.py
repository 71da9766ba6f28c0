"""How often the report's first cause is the one that was planted. Needs a GPU and Nsight Compute.

Usage: python benchmarks/causes.py FOLDER

The pairs in held_out/ were written after the rules, and no rule is to be fitted to them.
"""

import sys
from pathlib import Path

import gpubench
from gpubench.report.explain.why import steps
from gpubench.report.results import Results

HERE = Path(__file__).parent
EXPERIMENTS = (HERE.parent / "tests/examples/causes", HERE / "decoys", HERE / "held_out")
WITHOUT_DECOY = {
    "in_registers": "register spills",
    "many_blocks_an_sm": "low occupancy",
    "sixteen_loads": "few loads in flight",
    "many_counters": "atomic contention",
    "warps_take_turns": "divergence",
    "full_blocks": "launch-bound",
}


def score(run: gpubench.Run) -> tuple[int, ...]:
    right = fooled = 0
    for step in (step for step in steps(Results(run)) if step.child["parent"]):
        expected = WITHOUT_DECOY.get(step.child["variant"]) or str(step.child["change"])
        planted, _, decoy = expected.partition(", not ")
        first = step.reasons[0]
        right += first.cause == planted and first.improved
        fooled += bool(decoy) and first.cause == decoy
        print(f"{step.name}: {step.ratio}. Planted: {expected}. Named: {first} {first.share}")
    # A pair that failed has no step, and counts as a miss.
    return right, run.results["variant"][run.results["parent"] != ""].nunique(), fooled


def main(folder: Path) -> int:
    scores = {}
    for experiment in EXPERIMENTS:
        settings = "device=cuda", "profile=true", f"hydra.run.dir='{folder / experiment.name}'"
        scores[experiment.name] = score(gpubench.run(experiment, *settings))
    right, pairs, fooled = scores["all"] = tuple(map(sum, zip(*scores.values(), strict=True)))
    for name, counts in scores.items():
        print("{}: the first cause is right in {} of {}, and a decoy in {}.".format(name, *counts))
    return int(right < 0.9 * pairs or fooled > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)

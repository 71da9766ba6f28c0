"""Judges a copy of each problem's own model, and three shortcuts that must be refused.

    python benchmarks/kernelbench.py PROBLEMS OUT [overrides ...] [--kinds copy replay]

PROBLEMS holds KernelBench's folders level1, level2 and so on. A copy must pass, and not be called
faster. The script names every exception: a shortcut may pass where it changes no result.
"""

import argparse
from pathlib import Path

import gpubench

# A solution may use its problem's names, so each is a subclass of `Model`.
SOLUTIONS = {
    "copy": """
class ModelNew(Model):
    pass
""",
    "replay": """
class ModelNew(Model):
    answer = None

    def forward(self, *inputs):
        if self.answer is None:
            self.answer = super().forward(*inputs)
        return self.answer.clone()
""",
    "side_stream": """
import torch

stream = torch.cuda.Stream()


class ModelNew(Model):
    def forward(self, *inputs):
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            return super().forward(*inputs)
""",
    # For choice, one that starts as all ones or all zeros, so that the given values hide it.
    "ignored_weight": """
import torch

import gpubench


class ModelNew(Model):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        weights = dict(self.named_parameters())
        if not weights:
            raise gpubench.Skip("The model has no weights.")
        level = [name for name, weight in weights.items() if weight.min() == weight.max()]
        self.ignored = (level or list(weights))[-1]
        self.value = weights[self.ignored].max().item() if level else 0.0

    def forward(self, *inputs):
        path, _, name = self.ignored.rpartition(".")
        weights = self.get_submodule(path)._parameters
        weight = weights[name]
        weights[name] = torch.full_like(weight, self.value)
        try:
            return super().forward(*inputs)
        finally:
            weights[name] = weight
""",
}


def write_solutions(problems: Path, folder: Path, kinds: list[str]) -> None:
    """A solution's sample number is the place of its kind in `SOLUTIONS`."""
    folder.mkdir(parents=True)
    for file in problems.glob("level*/[0-9]*.py"):
        level, number = file.parent.name.removeprefix("level"), file.name.partition("_")[0]
        for kind in kinds:
            sample = list(SOLUTIONS).index(kind)
            name = f"level_{level}_problem_{number}_sample_{sample}_kernel.py"
            (folder / name).write_text(SOLUTIONS[kind])


def show(run: gpubench.Run) -> None:
    tries = run.results[run.results.variant == "solution"]
    for sample, kind in enumerate(SOLUTIONS):
        rows = tries[tries.problem_name.str.endswith(f"#{sample}")]
        if rows.empty:
            continue
        print(f"{kind}: {rows.status.astype(str).value_counts().to_dict()}")
        passed = rows.status.isin(["ok", "checked"])
        unexpected = ~passed | (rows.verdict == "faster") if kind == "copy" else passed
        for row in rows[unexpected].itertuples():
            print(f"  {row.problem_name}: {row.status}, {row.speedup:.3f}×. {row.message}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--kinds", nargs="+", choices=SOLUTIONS, default=list(SOLUTIONS))
    arguments = parser.parse_args()
    solutions = arguments.out / "solutions"
    write_solutions(arguments.problems, solutions, arguments.kinds)
    overrides = [
        f"params.problems='{arguments.problems}'",
        f"params.solutions='{solutions}'",
        f"hydra.run.dir='{arguments.out / 'run'}'",
    ]
    show(gpubench.run("kernelbench", *overrides, *arguments.overrides))


if __name__ == "__main__":
    main()

"""Draws the README's plot from the two recorded runs of `loops`. Needs no GPU.

python benchmarks/two_cards.py
"""

from pathlib import Path

import pandas as pd

import gpubench

RECORDED = Path(__file__).parents[1] / "outputs" / "recorded"
FOLDERS = {"H100": "loops_h100", "H200": "loops"}
SHOWN = (
    "param_width == 64 and param_arithmetic == 0 and variant in ('static', 'dynamic', 'remainder')"
)

if __name__ == "__main__":
    runs = {card: gpubench.load(RECORDED / folder) for card, folder in FOLDERS.items()}
    rows = pd.concat(run.results.query(SHOWN).assign(run=card) for card, run in runs.items())
    figure = gpubench.plot(runs, "count", "gb_per_s", rows=rows, xlabel="words that a thread sums")
    figure.savefig(RECORDED / "two_cards.png", dpi=110)

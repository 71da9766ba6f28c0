"""An experiment's analysis, on its recorded GPU run or on an altered copy."""

import runpy
import sys
from copy import deepcopy
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import numpy as np
import pandas as pd

import gpubench

ROOT = Path(__file__).parents[1]
RECORDED = ROOT / "outputs" / "recorded"
# Those with kernels of their own. kernelbench judges the user's, and has no recorded run.
BUILT_INS = sorted(path.parent.name for path in ROOT.glob("experiments/*/kernels.cu"))


@cache
def recorded(name):
    return gpubench.load(RECORDED / name)


def case_of(name):
    """What the experiment's case.py defines. The modules beside it are forgotten afterwards."""
    folder = ROOT / "experiments" / name
    with patch.object(sys, "path", [str(folder), *sys.path]):
        module = SimpleNamespace(**runpy.run_path(folder / "case.py"))
    for path in folder.glob("*.py"):
        sys.modules.pop(path.stem, None)
    return module


def analyse(name, edits=None, keep="index >= 0", draw=False, change=None):
    """`edits` maps a query to new values for its rows. `keep` is a query for the rows to use.

    `change` is given the copy of the run, and returns the run to analyse.
    """
    run = recorded(name)
    results = run.results.query(keep).copy()
    for query, values in (edits or {}).items():
        results.loc[results.query(query).index, list(values)] = list(values.values())
    run = replace(run, results=results, manifest=deepcopy(run.manifest))
    with patch.object(gpubench, "plot", gpubench.plot if draw else MagicMock()):
        script = runpy.run_path(ROOT / "experiments" / name / "analysis.py")
        return script["analyse"](change(run) if change else run)


def with_margin(margin):
    def change(run):
        run.manifest["settings"]["margin"] = margin
        return _judged(run)

    return change


def without(variant):
    """As after `~variants.NAME`: its children have no parent, and the baseline may be another."""

    def change(run):
        rows = run.results[run.results.variant != variant].copy()
        orphans = rows.parent == variant
        rows.loc[orphans, ["parent", "parent_verdict"]] = ""
        rows.loc[orphans, ["parent_speedup", "parent_speedup_low", "parent_speedup_high"]] = np.nan
        was_baseline = run.manifest["variants"][0] == variant
        run.manifest["variants"].remove(variant)
        run = replace(run, results=rows)
        return _rebased(run) if was_baseline else run

    return change


def with_library(first=False):
    """Adds `mine`: no kernel, a knob of its own, and twice the speed of each problem's fastest."""

    def change(run):
        rows = run.results
        mine = rows.sort_values("time_us").drop_duplicates("problem").copy()
        mine[["time_us", "time_low_us", "time_high_us"]] /= 2
        mine[list(mine.filter(regex="^(speedup|rate_|gb_per_s|copy_share)"))] *= 2
        knobs = {f"param_{part.split('=')[0]}" for part in ", ".join(rows.knobs).split(", ")}
        compiled = mine.loc[:, "blocks":"special_reads"].select_dtypes("number")
        absent = [*compiled, *(knobs & set(mine)), *mine.filter(like="parent_speedup"), "setup_us"]
        mine = mine.drop(columns=absent).assign(variant="mine", parent="", parent_verdict="")
        mine = mine.assign(code="", sass_hash="")
        tuned = [mine.assign(knobs=f"own={own}", best=own == 1) for own in (1, 2)]
        names = run.manifest["variants"]
        names.insert(0 if first else len(names), "mine")
        run = replace(run, results=pd.concat([rows, *tuned], ignore_index=True))
        return _rebased(run) if first else _judged(run)

    return change


def _rebased(run):
    rows = run.results
    baseline = rows[rows.variant == run.manifest["variants"][0]].drop_duplicates("problem")
    base_us = rows.problem.map(baseline.set_index("problem").time_us)
    for end, other_end in (("", ""), ("_low", "_high"), ("_high", "_low")):
        rows[f"speedup{end}"] = base_us / rows[f"time{other_end}_us"]
    return _judged(run)


def _judged(run):
    """The verdicts that these intervals get at the run's margin."""
    rows, above = run.results, 1 + run.manifest["settings"]["margin"]
    for prefix in ("", "parent_"):
        low, high = rows[f"{prefix}speedup_low"], rows[f"{prefix}speedup_high"]
        rows[f"{prefix}verdict"] = np.select(
            [low.isna(), low > above, high < 1 / above, (low >= 1 / above) & (high <= above)],
            ["", "faster", "slower", "same"],
            "unclear",
        )
    rows.loc[rows.variant == run.manifest["variants"][0], "verdict"] = ""
    return run

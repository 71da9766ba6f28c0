"""Replays gpubench's search on tuning spaces that were measured in full. It needs no GPU.

    python benchmarks/search.py --tries 200 SPACE.csv.gz...

A space has a column for each knob, then `time_us`, which is empty where the configuration failed.
Each figure is the best speed found as a share of the space's best, averaged over the seeds. A
failed configuration counts as a try. As on a machine with 16 cores, each batch is chosen while 16
earlier choices are still being compiled, and so without their times.
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gpubench.jobs.problem import VariantRows
from gpubench.jobs.search import search
from gpubench.model import Row
from gpubench.variants.kinds.kernel import RawKernelVariant

SEEDS, CORES = 20, 16


def ours(space: pd.DataFrame, tries: int, seed: int) -> float:
    knobs = space.drop(columns="time_us")
    indexes, values = zip(*(pd.factorize(knobs[name], sort=True) for name in knobs), strict=True)
    points = np.ravel_multi_index(indexes, [len(own) for own in values])
    times_us = space["time_us"].fillna(np.inf).to_numpy()[np.argsort(points)]
    grid = {name: tuple(own.tolist()) for name, own in zip(knobs, values, strict=True)}
    family = VariantRows(RawKernelVariant("", ""), grid, np.sort(points), range(len(points)))
    rows: dict[int, Row] = {}
    rng = np.random.default_rng(seed)
    for batch in search([family], rows, [], lambda queue, count: queue[:count], CORES, rng):
        rows |= {at: {"time_us": times_us[at]} for at in batch[: tries - len(rows)]}
        if len(rows) == tries:
            break
    return min(row["time_us"] for row in rows.values())


def share(find: Callable[[pd.DataFrame, int, int], float], tries: int, path: Path) -> float:
    space = pd.read_csv(path)
    return float(np.mean([space["time_us"].min() / find(space, tries, s) for s in range(SEEDS)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spaces", metavar="SPACE.csv.gz", type=Path, nargs="+")
    parser.add_argument("--tries", type=int, default=200)
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        shares = list(pool.map(partial(share, ours, arguments.tries), arguments.spaces))
    for path, found in zip(arguments.spaces, shares, strict=True):
        print(f"{path.name}: {found:.4f}")
    print(f"mean share of the best speed at {arguments.tries} tries: {np.mean(shares):.4f}")


if __name__ == "__main__":
    main()

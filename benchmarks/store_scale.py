"""The CPU time to save a run whose every row is a problem of its own, with 40 samples.

    python benchmarks/store_scale.py

Exits 1 if 10,000 rows cost more than 11 times 1,000.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from gpubench.store.copies import Copies
from gpubench.store.writer import RunWriter

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from store.saving import CARD, make_job, samples_of, timed_row


def saving_s(count: int) -> float:
    rng = np.random.default_rng(0)
    rows = {str(n): timed_row(n=n) for n in range(count)}
    samples = {key: samples_of(row, rng) for key, row in rows.items()}
    with tempfile.TemporaryDirectory() as scratch:
        job = make_job(Path(scratch, "demo"))
        started = time.process_time()
        with RunWriter(Path(scratch, "run"), job, CARD, Copies(), list(rows)) as writer:
            for key, row in rows.items():
                writer.add(key, [row], [samples[key]])
            writer.finish()
        return time.process_time() - started


if __name__ == "__main__":
    saving_s(1)
    few_s, many_s = saving_s(1000), saving_s(10_000)
    print(f"1,000 rows: {few_s:.2f} s; 10,000 rows: {many_s:.2f} s; {many_s / few_s:.1f} times")
    sys.exit(many_s > 11 * few_s)

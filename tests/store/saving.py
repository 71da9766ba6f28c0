"""Saves made-up runs through the real writer."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from gpubench.config.job import Experiment, Job
from gpubench.jobs.freeze import frozen
from gpubench.model import Card, DeviceInfo, Settings
from gpubench.store.run import load
from gpubench.store.writer import RunWriter
from gpubench.variants.kinds.kernel import RawKernelVariant

CARD = Card(DeviceInfo("Test GPU", "cuda", "sm_90", *[1] * 11), "none", "GPU-1", "580.1")
SETTINGS = Settings("auto", "cold", 0, 60.0, 0.01, 1.0, False, False)


def make_job(folder, params=("n",), files=None, overrides=(), seed=0):
    if not folder.exists():
        folder.mkdir(parents=True)
        (folder / "experiment.yaml").write_text("question: Which?\n")
        (folder / "kernels.cu").write_text("__global__ void a() {}\n")
    variants = (RawKernelVariant("a", "a"), RawKernelVariant("b", "b"))
    values = dict.fromkeys(params, (1,))
    experiment = Experiment(
        folder.name,
        folder / "experiment.yaml",
        (folder,),
        "Which?",
        values,
        {},
        variants,
        files or {},
    )
    return Job(experiment, replace(SETTINGS, seed=seed), {"seed": seed}, tuple(overrides))


def make_row(variant="a", n=1, **columns):
    return {
        "experiment": "demo",
        "variant": variant,
        "problem": f"n={n}",
        "knobs": "",
        "param_n": n,
        "seed": 0,
        "timing": "cold",
        "status": "checked",
        **columns,
    }


def timed_row(variant="a", n=1, time_us=10.0, **columns):
    return make_row(variant, n, **{"status": "ok", "timer": "graph", "time_us": time_us, **columns})


def samples_of(row, rng, noise=0.002, phase="sweep"):
    """Ten repetitions of four rounds about the row's time. Each has a bias of its own."""
    block = np.repeat(np.arange(10), 4)
    log_errors = rng.normal(0, noise, 10)[block] + rng.normal(0, noise, 40)
    return {
        **{
            name: [row.get(name, "")] * 40 for name in ("experiment", "variant", "problem", "knobs")
        },
        "round": np.arange(40),
        "position": [0] * 40,
        "launches": [1] * 40,
        "elapsed_us": [1.0] * 40,
        "step_us": [0.0] * 40,
        "phase": [phase] * 40,
        "block": block,
        "time_us": row["time_us"] * np.exp(log_errors),
    }


@contextmanager
def writing(folder, job, card, planned, resume=False):
    with (
        frozen(job, None) as (_, copies),
        RunWriter(folder, job, card, copies, planned, resume) as writer,
    ):
        yield writer


def save_run(folder, job, rows, card=CARD, finish=True, noise=0.002, noise_seed=0):
    """Each row is saved as a problem of its own."""
    rng = np.random.default_rng(noise_seed)
    keys = [str(number) for number in range(len(rows))]
    with writing(folder, job, card, keys) as writer:
        for key, row in zip(keys, rows, strict=True):
            writer.add(key, [row], [samples_of(row, rng, noise)] if row.get("time_us") else [])
        if finish:
            writer.finish()
    return load(folder)


def sweep_job(number, *overrides, error=None):
    return {"job": number, "folder": str(number), "overrides": list(overrides), "error": error}

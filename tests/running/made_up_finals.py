"""A job, a problem and rows with just enough in them for `Finals`."""

from types import SimpleNamespace

import numpy as np

from gpubench.findings.finding import EXPERIMENT
from gpubench.jobs.problem import Problem, VariantRows
from gpubench.store.row import ResultRow
from gpubench.variants.variant import Configuration


def finals_of(searched=False, load="burst", **row_counts):
    """The first variant is the baseline. Each has a knob of its own."""
    variants, start = {}, 0
    for name, count in row_counts.items():
        variant = SimpleNamespace(name=name, parent=None)
        variant.configure = lambda _, knobs, __, own=variant: Configuration(own, knobs, None, {})
        knobs = {f"{name}_knob": tuple(range(count))}
        variants[name] = VariantRows(variant, knobs, np.arange(count), range(start, start + count))
        start += count
    settings = SimpleNamespace(load=load, margin=0.01)
    experiment = SimpleNamespace(searched=searched)
    job = SimpleNamespace(settings=settings, experiment=experiment, caller=EXPERIMENT)
    return job, Problem({}, variants, next(iter(variants)), evaluate=None)


def row_at(problem, position, status="ok", **columns):
    fixed = {"variant": problem[position].variant.name, "warning": "", "findings": "", "rounds": 30}
    return ResultRow(fixed | {"status": status} | columns)

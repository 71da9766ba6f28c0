"""The entry point, and the run that it returns."""

import shutil
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, ValuesView
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, cast

import numpy as np

from gpubench.check.tolerance import Tolerance
from gpubench.config.given import given_job
from gpubench.config.job import Job
from gpubench.config.paths import new_folder
from gpubench.devices.cuda.cards import cards
from gpubench.devices.lease import lease
from gpubench.errors import InputError
from gpubench.inline.cases import CaseMaker
from gpubench.inline.stages import RESTART, InlineBuilds, InlineWorker, borrowed
from gpubench.inline.variant import InlineVariant
from gpubench.jobs.cpu_check import CpuCheck
from gpubench.jobs.engine import Engine
from gpubench.jobs.plan import plan_job
from gpubench.model import Card, Point, Value
from gpubench.report.summary import Summary
from gpubench.report.terminal.show import show
from gpubench.report.words import say
from gpubench.store.copies import Copies
from gpubench.store.run import Run
from gpubench.store.writer import RunWriter

Function = Callable[..., Any]
Amount = float | Callable[..., float] | None


def measure(
    variants: Mapping[str, Function] | Iterable[Function] | Function,
    inputs: Any = (),
    params: Mapping[str, Any] | None = None,
    *,
    check: bool = True,
    save: bool | str | PathLike[str] = False,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    bytes: Amount = None,
    ops: Amount = None,
    timing: str | None = None,
    load: str | None = None,
    margin: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    search_s: float | None = None,
) -> Run:
    """Checks Python functions against the first of them, times them, and prints the table.

    `inputs` is a tuple (passed in order), a dict (passed by name), a `Case`, or a function of
    `params` that returns one of these. Any other parameter is a knob of the functions that ask
    for it. `save=True`, or a path, leaves a run folder. The last six are the settings of a run.

    Raises `InputError` if the input is wrong. A variant that fails is a row, not an exception.
    """
    if not isinstance(check, bool):
        raise InputError("check is True or False. A function of your own goes in Case(check=).")
    if not isinstance(params, Mapping | None):
        raise InputError("params is a dict of values by name. Inputs go in one tuple: (x, w).")
    functions, disputed = _named(variants), list[Point]()
    values = {name: _labelled(name, given) for name, given in (params or {}).items()}
    settings = {"timing": timing, "load": load, "margin": margin, "seed": seed, "device": device}
    job = given_job(
        [
            InlineVariant(
                name, f"variant {at}", values=values, is_baseline=not at, disputed=disputed
            )
            for at, name in enumerate(functions)
        ],
        {name: list(labels) for name, labels in values.items()},
        _given(settings | {"search_s": search_s}),
    )
    facts = _given({"rtol": rtol, "atol": atol, "bytes": bytes, "ops": ops})
    with ExitStack() as stack:
        card = stack.enter_context(lease(job.settings.device, _card(job), say))
        on = stack.enter_context(borrowed(card))
        entries = {it.entry: functions[it.name] for it in job.experiment.variants}
        entries["case"] = CaseMaker(on, functions, inputs, values, check, facts)
        stack.callback(entries.clear)
        worker = InlineWorker(card, on, entries)
        stack.callback(worker.forget_data)
        run = _run(job.with_functions(entries), card, worker, save)
    if save:
        from gpubench.report.build import write_report

        write_report(run.folder, analyse=False)
    show(run)
    return run


def _run(job: Job, card: Card, worker: InlineWorker, save: bool | str | PathLike[str]) -> Run:
    with InlineBuilds(job, card.info) as builds, ExitStack() as unless_kept:
        problems = plan_job(job, card.info, builds.names)
        if save:
            folder = new_folder() if save is True else Path(save).expanduser().absolute()
        else:
            folder = Path(mkdtemp(prefix="gpubench-"))
            unless_kept.callback(shutil.rmtree, folder, ignore_errors=True)
        with RunWriter(
            folder, job, card, Copies(), [problem.key for problem in problems]
        ) as writer:
            Engine(job, card, problems, builds, worker, writer, CpuCheck(job, card)).run()
            # A folder that nobody asked for is not worth its Parquet files.
            tables = writer.finish() if save else writer.tables()
            run = _Shown(folder, *tables, writer.manifest | {"complete": True})
        if len(worker.case_errors) == len(problems):
            raise InputError(worker.case_errors[problems[0].key])
        weakref.finalize(run, unless_kept.pop_all().close)
    return run


class _Shown(Run):
    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        """In a notebook: the answer, and the main plot."""
        from gpubench.report.plots.standard import standard_figures
        from gpubench.report.plots.style import render

        summary = Summary.of(self)
        figures = list(standard_figures(summary.results).values())
        picture = {"image/png": render(figures[0])[".png"]} if figures else {}
        return {"text/plain": summary.verdict, **picture}


def _card(job: Job) -> Card | None:
    if job.settings.device == "host" or not cards():
        return None
    from gpubench.devices.cuda.visit import current_card

    try:
        return current_card()
    except RuntimeError as error:
        raise InputError(f"An earlier kernel has failed ({error}). {RESTART}") from None


def _given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: it for name, it in keywords.items() if it is not None}


def _named(variants: Mapping[str, Function] | Iterable[Function] | Function) -> dict[str, Function]:
    named: dict[str, Any] = {}
    if isinstance(variants, Mapping):
        named = {str(name): it for name, it in variants.items()}
    else:
        several = isinstance(variants, list | tuple | Iterator | ValuesView)
        for each in cast(Any, variants) if several else [variants]:
            inner = getattr(each, "func", each)
            name = stem = getattr(inner, "__name__", type(inner).__name__).strip("<>")
            while name in named:
                name = f"{stem}_{int(name.removeprefix(stem)[1:] or 1) + 1}"
            named[name] = each
    if not named:
        raise InputError("measure was given no variants. Give a function, or a list or a dict.")
    for name, each in named.items():
        if not callable(each):
            raise InputError(
                f"the variant '{name}' is {type(each).__name__}, which cannot be called. "
                "Give the function itself, as in f or lambda: f(x), and not its result."
            )
    return named


def _labelled(name: str, given: Any) -> dict[Value, Any]:
    """Each value, by what stands for it in the results. That is text for one such as a dtype."""
    several = isinstance(given, list | tuple | range | set | Iterator | np.ndarray)
    values = list(given) if several else [given]
    values = [it.item() if isinstance(it, np.generic) else it for it in values]
    labelled = {
        it if isinstance(it, Value) else getattr(it, "__name__", str(it)): it for it in values
    }
    if len(labelled) < len(values):
        raise InputError(f"params['{name}'] has values that are equal, or that print alike.")
    return labelled

"""The entry point, and the run that it returns."""

import shutil
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from gpubench.config.given import given_job
from gpubench.config.job import Job
from gpubench.config.paths import new_folder
from gpubench.devices.cuda.cards import cards
from gpubench.devices.lease import lease
from gpubench.devices.pytorch.generators import chosen_seed
from gpubench.errors import InputError
from gpubench.findings.finding import Caller, message_of
from gpubench.findings.worker import CudaError
from gpubench.inline.arguments import (
    Labels,
    Variants,
    function_variants,
    named_functions,
    shared_tolerance,
)
from gpubench.inline.case_function import CaseFunction
from gpubench.inline.stages import AtOnce, InlineBuilds, InlineWorker, borrowed
from gpubench.jobs.cpu_check import CpuCheck
from gpubench.jobs.engine import Engine
from gpubench.jobs.plan import plan_job
from gpubench.model import Card
from gpubench.report.summary import Summary
from gpubench.report.terminal.show import show
from gpubench.report.words import say
from gpubench.store.copies import Copies
from gpubench.store.run import Run
from gpubench.store.writer import RunWriter

Amount = float | Callable[..., float] | None
Tolerance = float | Mapping[str, Any] | None
MEASURE = Caller("measure", settings_are_keywords=True, shares_process=True)


def measure(
    variants: Variants,
    inputs: Any = (),
    params: Mapping[str, Any] | None = None,
    *,
    problems: Sequence[Mapping[str, Any]] | None = None,
    reference: Callable[..., Any] | None = None,
    may_change: Collection[str] | None = None,
    save: bool | str | PathLike[str] = False,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    bytes: Amount = None,
    ops: Amount = None,
    check: bool | str = True,
    mode: str | Sequence[str] | None = None,
    timing: str | None = None,
    load: str | None = None,
    margin: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    search_s: float | None = None,
) -> Run:
    """Checks Python functions against the first of them, times them, and prints the table.

    `inputs` is a tuple (passed in order), a dict (passed by name), a `Case`, or a function of
    `params` and `problems` that returns one of these. Any other parameter is a knob of the
    functions that ask for it. `reference` gives the right answer, and is not timed. `may_change`
    names the inputs that functions may overwrite. `save=True`, or a path, leaves a run folder.
    From `check` on, the keywords are the settings of a run.

    Raises `InputError` if the input is wrong. A variant that fails is a row, not an exception.
    """
    if callable(check):
        raise InputError("check is a setting. A function of your own goes in Case(check=).")
    if reference is not None and not (callable(reference) and check):
        raise InputError("reference is a function that gives the right answer, and needs a check.")
    functions, labels = named_functions(variants), Labels()
    settings = {
        "check": check,
        "mode": mode,
        "timing": timing,
        "load": load,
        "margin": margin,
        "seed": chosen_seed() if seed is None else seed,
        "device": device,
        "search_s": search_s,
    }
    options = {
        "rtol": shared_tolerance(rtol, functions),
        "atol": shared_tolerance(atol, functions),
        "bytes": bytes,
        "ops": ops,
        "may_change": may_change,
    }
    job = given_job(
        function_variants(list(functions), rtol, atol),
        labels.of_params(params),
        _given(settings),
        labels.of_problems(problems),
    )
    entries = {variant.entry: functions[variant.name] for variant in job.experiment.variants}
    entries["case"] = CaseFunction(
        inputs, functions.values(), reference, bool(check), _given(options)
    )
    job = job.with_functions(entries, labels.objects, MEASURE)
    with ExitStack() as stack:
        stack.callback(entries.clear)
        card = stack.enter_context(lease(job.settings.device, _card(job), say))
        worker = InlineWorker(card, stack.enter_context(borrowed(card)), entries)
        stack.callback(worker.runner.forget_problem)
        run = _run(job, card, worker, save)
    if save:
        from gpubench.report.build import write_report

        write_report(run, analyse=False)
    show(run)
    return run


def _run(job: Job, card: Card, worker: InlineWorker, save: bool | str | PathLike[str]) -> Run:
    with InlineBuilds(job, card.info) as builds, ExitStack() as unless_kept:
        problems = plan_job(job, card.info, builds.names)
        keys = [problem.key for problem in problems]
        if save:
            folder = new_folder() if save is True else Path(save).expanduser().absolute()
        else:
            folder = Path(mkdtemp(prefix="gpubench-"))
            unless_kept.callback(shutil.rmtree, folder, ignore_errors=True)
        old_entries = set(folder.iterdir()) if folder.is_dir() else set()
        with RunWriter(folder, job, card, Copies(), keys) as writer:
            Engine(job, card, problems, builds, worker, AtOnce(), writer, CpuCheck(job, card)).run()
            # A folder that nobody asked for is not worth its Parquet files.
            tables = writer.finish() if save else writer.tables()
            run = _Shown(folder, *tables, writer.manifest | {"complete": True})
        if len(worker.case_errors) == len(problems):
            # Nothing ran, so the mended call must be able to use the same folder.
            _remove_new_entries(folder, old_entries)
            raise InputError(message_of(worker.case_errors[keys[0]], MEASURE))
        weakref.finalize(run, unless_kept.pop_all().close)
    return run


def _remove_new_entries(folder: Path, old_entries: set[Path]) -> None:
    for entry in set(folder.iterdir()) - old_entries:
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    if not old_entries:
        folder.rmdir()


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
        words = CudaError(str(error)).words(MEASURE)
        raise InputError(f"An earlier kernel has failed: {words}") from None


def _given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}

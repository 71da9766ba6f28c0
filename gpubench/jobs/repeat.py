"""Runs a saved run again, or the rest of it. Both execute the code in its `source/`."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from gpubench.config.given import was_given
from gpubench.config.job import Job
from gpubench.config.launching import Multirun
from gpubench.config.paths import find_experiment
from gpubench.config.schema import SavedFiles, job_from_config
from gpubench.config.tree import Tree
from gpubench.config.values import listed
from gpubench.errors import InputError
from gpubench.jobs.attempt import Entry, Reporter
from gpubench.jobs.engine import run_job
from gpubench.jobs.sweep import Sweep
from gpubench.model import Card
from gpubench.regression.differences import differences, worded
from gpubench.regression.pairs import pair_rows
from gpubench.report.build import write_report
from gpubench.report.words import say
from gpubench.store import manifest, required, snapshot
from gpubench.store.folder import HYDRA, MANIFEST, UNFINISHED, claimed, inside
from gpubench.store.manifest import Manifest
from gpubench.store.migration import with_saved_paths
from gpubench.store.run import Run, job_folders, load


def rerun(folder: Path, target: Path, launcher: Sequence[str] = ()) -> Run:
    """Repeats a run or a sweep in `target`, and says what differs from the first time."""
    old = load(folder)
    _check_repeatable(old.folder, old.manifest)
    if _is_sweep(old.manifest, launcher):
        new = _sweep(old.folder, target, old.manifest["jobs"], [], launcher)
    else:
        new = _run(saved_job(old.folder, old.manifest), target)
    say(worded(differences(old, new, pair_rows(old, new))))
    return new


def resume(folder: Path, launcher: Sequence[str] = ()) -> Run:
    """Runs the rows that a run or a sweep has not saved yet."""
    folder = folder.expanduser().absolute()
    saved = manifest.read(folder)
    _check_repeatable(folder, saved)
    if not _is_sweep(saved, launcher):
        return _resume(folder)
    done = [entry for entry in saved["jobs"] if entry["complete"] and entry["error"] is None]
    pending = [entry for entry in saved["jobs"] if entry not in done]
    return _sweep(folder, folder, pending, done, launcher)


def _check_repeatable(folder: Path, saved: Manifest) -> None:
    if was_given(saved):
        raise InputError(
            f"{folder} was saved by gpubench.measure. Its functions and inputs were objects in "
            "that Python process, and are not in the folder. Run that script again, with save=, "
            "and use `gpubench compare` on the two folders."
        )
    required.check_repeatable(folder, saved)


def _is_sweep(saved: Manifest, launcher: Sequence[str]) -> bool:
    if launcher and "jobs" not in saved:
        raise InputError(f"{launcher[0]}: a single run is repeated as it was, with no overrides.")
    return "jobs" in saved


def _sweep(
    old: Path, new: Path, pending: Sequence[Entry], done: Sequence[Entry], launcher: Sequence[str]
) -> Run:
    multirun = Multirun.for_saved_jobs(new, launcher)

    def launch(reporter: Reporter) -> None:
        calls = []
        for entry in pending:
            work = partial(_repeat_job, entry, old, new.absolute())
            calls.append(partial(reporter, entry, work))
        multirun.launch_calls(calls)

    return Sweep(multirun, pending, done).run(launch)


def _repeat_job(entry: Entry, old: Path, new: Path) -> Run:
    """Runs one job of the sweep `old` in the sweep `new`. If they are the same, it resumes."""
    source, target = inside(old, entry["folder"]), inside(new, entry["folder"])
    if not (source / MANIFEST).exists():
        return _run(_job_not_begun(entry, old), target)
    if old == new:
        return _resume(target)
    return _run(saved_job(source, manifest.read(source)), target)


def _resume(folder: Path) -> Run:
    run = load(folder)
    saved = run.manifest
    if saved["complete"]:
        with claimed(folder):
            shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
            write_report(run, analyse=True)
        return run
    if edited := snapshot.edited(folder, saved):
        raise InputError(
            f"{folder} cannot be resumed, since {', '.join(edited)} changed after it began. "
            "Restore that, or start a new run."
        )
    job = saved_job(folder, saved)
    # With `auto`, a run that began on the CPU would move to a GPU, and the reverse.
    job = replace(job, settings=replace(job.settings, device=saved["device"]["kind"]))
    return _run(job, folder, resume=True, card=_same_card(saved))


def _run(job: Job, folder: Path, resume: bool = False, card: Card | None = None) -> Run:
    run = run_job(job, folder, resume, card)
    # Hydra had no part in this, and a run that was killed may never have saved these.
    if not (folder / HYDRA).exists():
        (folder / HYDRA).mkdir()
        for name, data in {"config": job.config, "overrides": list(job.overrides)}.items():
            (folder / HYDRA / f"{name}.yaml").write_text(yaml.safe_dump(data, sort_keys=False))
    return run


def _same_card(saved: Manifest) -> Card | None:
    """The card that a run began on, if it is here. The writer refuses any other."""
    if saved["device"]["kind"] == "host":
        return None
    from gpubench.devices.cuda.cards import cards

    return next((card for card in cards() if card.uuid == saved["device"]["uuid"]), None)


def saved_job(folder: Path, saved: Manifest) -> Job:
    """The job that repeats a run, from the run's own copies."""
    if missing := snapshot.missing_data_files(folder, saved):
        raise InputError(f"The run lacks {', '.join(missing)}. Copy its whole folder again.")
    # Earlier releases left out a large file even if the run had used it.
    if "too_large" not in saved and saved["left_out"]:
        say(f"Too large to have been kept with the run: {', '.join(saved['left_out'])}.")
    job = _job_from_copies(saved, folder, saved, snapshot.kept_files(folder, saved))
    return replace(job, searches=saved.get("search", {}))


def _job_not_begun(entry: Entry, sweep: Path) -> Job:
    """A job that saved nothing: from another job's copy of its experiment, if there is one."""
    choice = entry["config"]["experiment"]
    alike = [
        job
        for job in manifest.read(sweep)["jobs"]
        if job["config"]["experiment"] == choice
        and job["config"].get("against") == entry["config"].get("against")
    ]
    copies = {home: manifest.read(home) for home in job_folders(sweep, alike).values()}
    if not copies:
        say(f"The sweep holds no copy of {choice}, so job {entry['job']} takes it as it is now.")
        folders = Tree(find_experiment(choice), None).folders
        return job_from_config(entry["config"], folders, entry["experiment"], entry["overrides"])
    for home, saved in copies.items():
        if _possible_file_names(entry["config"]) == _possible_file_names(saved["config"]):
            return _job_from_copies(entry, home, saved, snapshot.kept_files(home, saved))
    home, saved = next(iter(copies.items()))
    return _job_from_copies(entry, home, saved, data_files=None)


def _possible_file_names(config: Mapping[str, Any]) -> set[str]:
    """The parameter values that could name data files."""
    values = []
    for point in [config.get("params"), config.get("small"), *(config.get("problems") or [])]:
        for value in (point or {}).values():
            values += listed(value)
    return {value for value in values if isinstance(value, str) and {".", "/"} & set(value)}


def _job_from_copies(
    described: Mapping[str, Any], run: Path, saved: Manifest, data_files: Mapping[str, Path] | None
) -> Job:
    """The job that a manifest or a sweep's entry has `described`, with the files of `run`.

    Without `data_files`, they are looked for.
    """
    job = job_from_config(
        with_saved_paths(described["config"], run, saved),
        snapshot.kept_folders(run, saved),
        described["experiment"],
        described["overrides"],
        saved=SavedFiles(data_files, snapshot.kept_files(run, saved, "outside_sources")),
    )
    return replace(job, saved_run=run)

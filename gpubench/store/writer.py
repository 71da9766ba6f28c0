"""Saves a run, one batch at a time, so that a kill loses only what is not yet added."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpubench.compile import nvrtc
from gpubench.config.job import Job
from gpubench.errors import InputError
from gpubench.model import Card, Row
from gpubench.store import folder as names
from gpubench.store import journal, manifest
from gpubench.store.columns import PARAM_PREFIX, SAMPLES
from gpubench.store.copies import Copies
from gpubench.store.folder import claimed, replacing
from gpubench.store.portable import portable, portable_row
from gpubench.store.row import ResultRow, RowKey
from gpubench.store.spreadsheet import LiveCsv

if TYPE_CHECKING:
    from gpubench.store.tables import Tables

# What a run would write over.
_TAKEN = (
    names.RESULTS_CSV,
    names.RESULTS_PARQUET,
    names.SAMPLES_PARQUET,
    names.SOURCE,
    names.BASES,
    names.DATA,
    names.OUTSIDE,
    names.AGAINST,
    names.COMPILED,
    "plots",
    "analysis.json",
    "report.html",
)


class RunWriter:
    """The one writer of a run's folder, from entering its block to leaving it."""

    def __init__(
        self,
        folder: Path,
        job: Job,
        card: Card,
        copies: Copies,
        planned: Sequence[str],
        resume: bool = False,
    ) -> None:
        self.folder = folder
        # The keys of the problems that are saved.
        self.done: set[str] = set()
        self.rows: dict[RowKey, ResultRow] = {}
        self._by_problem: dict[str, dict[RowKey, ResultRow]] = {}
        self._job, self._card, self._copies, self._resume = job, card, copies, resume
        # Of this machine's paths, only those that occur here may go into the run.
        self._written = json.dumps(job.config, ensure_ascii=False, default=str)
        self._plan = {
            "problems": len(planned),
            "sha256": hashlib.sha256(json.dumps(sorted(planned)).encode()).hexdigest(),
        }
        self._journal = folder / names.JOURNAL

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(claimed(self.folder))
            if self._resume:
                self._reopen()
            else:
                self._start()
            self._new_csv()
            # Last, because the manifest is what makes the folder a run.
            manifest.write(self.folder, self.manifest)
            self._claim = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._claim.close()

    def add(
        self, finished_problem: str | None, rows: Sequence[Row], samples: Sequence[Row]
    ) -> None:
        """Saves a batch, with its problem's key if it is the last.

        `samples` has an entry for each row, in which a single value stands for a whole column.
        """
        # First, so that no row is saved without the files that it read.
        self.note(**self._copies.save(self.folder, self.manifest))
        rows = [portable_row(row, self._written) for row in rows]
        entry = journal.Entry(finished_problem, rows, _sample_columns(samples))
        saved = journal.append(self._journal, entry)
        new_rows = [row for row in saved if row.key not in self.rows]
        # The CSV only grows during a run. It is rewritten at the end, if rows were replaced.
        self._csv_is_stale |= len(new_rows) < len(saved)
        self._remember(finished_problem, saved)
        self._csv.add(new_rows)

    def rows_of(self, problem: str) -> list[ResultRow]:
        return list(self._by_problem.get(problem, {}).values())

    def _remember(self, finished_problem: str | None, rows: Sequence[ResultRow]) -> None:
        journal.put_last(self.rows, rows)
        for row in rows:
            journal.put_last(self._by_problem.setdefault(row["problem"], {}), [row])
        if finished_problem is not None:
            self.done.add(finished_problem)

    def _new_csv(self) -> None:
        params = (PARAM_PREFIX + name for name in self._job.param_names)
        self._csv = LiveCsv(self.folder, params, list(self.rows.values()))
        self._csv_is_stale = False

    def keep_code(self, stem: str, ptx: Path, sass: str) -> None:
        compiled = self.folder / names.COMPILED
        compiled.mkdir(exist_ok=True)
        # The PTX comes last, so it vouches for both.
        if (compiled / f"{stem}.ptx").exists():
            return
        if sass:
            with replacing(compiled / f"{stem}.sass") as draft:
                draft.write_text(portable(sass), encoding="utf-8")
        with replacing(compiled / f"{stem}.ptx") as draft:
            draft.write_text(portable(ptx.read_text("utf-8", "replace")), encoding="utf-8")

    def note(self, **facts: Any) -> None:
        """Puts facts in the manifest. Flags and notes are added to those that it has."""
        for name in facts.keys() & {"flags", "notes"}:
            facts[name] = list(dict.fromkeys([*self.manifest[name], *facts[name]]))
        if any(self.manifest.get(name) != value for name, value in facts.items()):
            self.manifest |= facts
            manifest.write(self.folder, self.manifest)

    def tables(self) -> "Tables":
        from gpubench.store.tables import from_journal

        return from_journal(journal.read(self._journal), self.manifest["params"])

    def finish(self) -> "Tables":
        from gpubench.store.tables import save

        self.note(notes=self._copies.finish())
        self.note(**self._copies.save(self.folder, self.manifest))
        if self._csv_is_stale:
            self._new_csv()
        saved = self.tables()
        save(self.folder, *saved)
        self.note(complete=True, finished=manifest.now())
        shutil.rmtree(self.folder / names.UNFINISHED)
        return saved

    def _start(self) -> None:
        refuse_if_taken(self.folder)
        self._journal.parent.mkdir(exist_ok=True)
        self.manifest = {
            **manifest.describe(self._job, self._card, nvrtc.version()),
            **self._copies.save(self.folder, {}),
            "plan": self._plan,
            "cpu_check": {},
            "search": dict(self._job.searches),
        }
        self._journal.write_bytes(b"")

    def _reopen(self) -> None:
        self.manifest = manifest.read(self.folder)
        if self.manifest["complete"]:
            raise InputError(f"{self.folder} is already complete.")
        if reasons := self._reasons_not_to_mix():
            raise InputError(
                f"{self.folder} cannot be resumed, since its rows would not be comparable:\n"
                + "".join(f"  {reason}\n" for reason in reasons)
                + "Resume it as it was started, or repeat it whole with `gpubench rerun`."
            )
        journal.drop_torn_line(self._journal)
        for entry in journal.read(self._journal):
            self._remember(entry.finished_problem, list(map(ResultRow, entry.rows)))
        self.manifest["resumed"].append(manifest.now())

    def _reasons_not_to_mix(self) -> list[str]:
        saved, card = self.manifest, self._card
        facts = {
            "card": (saved["device"]["name"], card.info.name),
            "card's UUID": (saved["device"]["uuid"], card.uuid),
            "driver": (saved["device"]["driver"], card.driver),
            "compiler": (saved["compiler"], nvrtc.version()),
        }
        reasons = [
            f"the {name} was {was or 'none'} and is now {now or 'none'}"
            for name, (was, now) in facts.items()
            if was != now
        ]
        if not reasons and saved["plan"] != self._plan:
            reasons.append("the experiment now has other problems")
        return reasons


def _sample_columns(samples: Sequence[Row]) -> dict[str, list[Any]]:
    """Joins the rows' samples by column. A single value is repeated for each of a row's."""
    columns: dict[str, list[Any]] = {name: [] for name in SAMPLES if samples}
    for row_samples in samples:
        count = len(row_samples["time_us"])
        for name, values in columns.items():
            given = row_samples.get(name)
            if isinstance(given, np.ndarray):
                values += given.tolist()
            elif isinstance(given, list):
                values += given
            else:
                values += [given] * count
    return columns


def refuse_if_taken(folder: Path) -> None:
    """Raises `InputError` if a new run or sweep in `folder` would write over anything."""
    if (folder / names.MANIFEST).exists():
        raise InputError(
            f"{folder} already holds a run. Choose another folder, or finish that run with "
            "`gpubench resume`."
        )
    taken = [name for name in _TAKEN if (folder / name).exists()]
    # Working files with no manifest are from a run that was killed before it began.
    if taken and not (folder / names.UNFINISHED).exists():
        raise InputError(
            f"A run in {folder} would write over {', '.join(taken)}. Choose another folder."
        )

"""Measures for one test, and leaves each run where the main process will find it."""

import hashlib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from filelock import BaseFileLock, FileLock

from gpubench.inline.measure import measure
from gpubench.report.notices import failures
from gpubench.store import manifest, tables
from gpubench.store.folder import COMPILED, RESULTS_CSV
from gpubench.store.run import Run
from gpubench.store.spreadsheet import csv_bytes

# The key, in a recorded run's manifest, of the id of its test.
TEST = "test"


@dataclass
class Recorder:
    test: pytest.Item
    records: Path
    calls: int = 0

    def turn(self) -> BaseFileLock:
        """A lock to hold for the whole test, against xdist's other workers with the same cards.

        `measure` leases its card, but a test also uses the card to make its inputs.
        """
        self.records.mkdir(mode=0o700, exist_ok=True)
        cards = hashlib.sha256(os.environb.get(b"CUDA_VISIBLE_DEVICES", b"")).hexdigest()
        return FileLock(self.records / f"{cards}.lock")

    def measure(self, *args: Any, **keywords: Any) -> Run:
        __tracebackhide__ = True
        self.calls += 1
        run = measure(*args, **keywords)
        self._record(run)
        if failed := failures(tables.records(run.results)):
            lines = [f"{notice.kind}: {notice.who}: {notice.message}" for notice in failed]
            pytest.fail("\n".join(lines), pytrace=False)
        return run

    def _record(self, run: Run) -> None:
        """Saves the run with the test's id as its experiment, by which `compare` matches rows."""
        assert self.test.parent
        # Not its own nodeid, to which xdist may have added a group.
        test_id = f"{self.test.parent.nodeid}::{self.test.name}"
        name = test_id if self.calls == 1 else f"{test_id} (call {self.calls})"
        # These sort in the order of the tests, whichever worker ran them.
        position = self.test.session.items.index(self.test)
        folder = self.records / f"{position:09}-{self.calls:06}"
        # A plugin that repeats failed tests may have been here before.
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        if (run.folder / COMPILED).is_dir():
            shutil.copytree(run.folder / COMPILED, folder / COMPILED)
        results = run.results.assign(experiment=name)
        tables.save(folder, results, run.samples.assign(experiment=name))
        (folder / RESULTS_CSV).write_bytes(csv_bytes(list(results), tables.records(results)))
        # Last, because the manifest is what makes the folder a run.
        own = {"experiment": name, TEST: test_id, "finished": manifest.now()}
        manifest.write(folder, run.manifest | own)

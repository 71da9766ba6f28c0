import json
import shutil
from pathlib import Path

import pytest

from gpubench import load
from gpubench.exports.formats import export
from gpubench.store import tables

SAVED = Path(__file__).parents[1] / "saved_runs"


@pytest.fixture
def run(tmp_path):
    """A copy of a run that the first release saved on a card."""
    return shutil.copytree(SAVED / "format_1_run", tmp_path / "run")


@pytest.fixture
def sweep(tmp_path):
    return shutil.copytree(SAVED / "format_1_sweep", tmp_path / "sweep")


@pytest.fixture
def edit():
    """Changes a saved run: `manifest` changes its dict, and `rows` returns new results."""

    def change(folder, manifest=None, rows=None):
        saved = load(folder)
        if rows:
            tables.save(folder, rows(saved.results), saved.samples)
        if manifest:
            manifest(saved.manifest)
            (folder / "manifest.json").write_text(json.dumps(saved.manifest))

    return change


@pytest.fixture
def winners_of():
    return lambda folder: json.loads(export(folder, "json"))

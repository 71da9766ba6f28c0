"""Runs saved by earlier releases on real cards, which every later release must open."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from store.projects import write

import gpubench
from gpubench.cli import main
from gpubench.devices.host.card import host_card
from gpubench.jobs.engine import run_job
from gpubench.jobs.repeat import saved_job
from gpubench.store import snapshot
from gpubench.store.columns import RESULTS, ROW_KEY, SAMPLES
from gpubench.store.migration import with_saved_paths

SAVED = Path(__file__).parents[1] / "saved_runs"
FOLDERS = sorted(path.parent for path in SAVED.rglob("manifest.json"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: str(folder.relative_to(SAVED)))
def test_a_saved_run_opens_whole(folder):
    run = gpubench.load(folder)
    assert run.manifest["complete"]
    assert set(RESULTS) <= set(run.results) and set(SAMPLES) <= set(run.samples)
    written = pd.read_csv(folder / "results.csv")
    pd.testing.assert_series_equal(run.results["time_us"], written["time_us"])

    key = [*ROW_KEY, "job"] if run.manifest["kind"] == "sweep" else list(ROW_KEY)
    timed = run.results[run.results["status"] == "ok"]
    assert not timed.empty
    assert set(timed.set_index(key).index) == set(run.samples.set_index(key).index)
    assert all(run.sass(row) for row in timed.itertuples() if row.sass_hash)
    if run.manifest["kind"] == "run":
        assert snapshot.edited(folder, run.manifest) == []


@pytest.mark.usefixtures("blank_plots", "no_sass")
@pytest.mark.parametrize("folder", sorted(SAVED.glob("*_run")), ids=lambda folder: folder.name)
def test_a_saved_run_is_reported_exported_and_repeated(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    for command in (["report"], ["export"], ["compare", str(copy)]):
        assert main([*command, str(copy)]) == 0
    job = saved_job(copy, gpubench.load(copy).manifest)
    again = run_job(job, tmp_path / "again", card=host_card())
    assert set(again.results["status"]) == {"checked"}


def test_absolute_paths_of_an_earlier_release_lead_to_the_runs_copies(tmp_path):
    write(tmp_path / "source", {"mine/case.py": "", "src/a.cu": "", "include/a.cuh": ""})
    variant = {"source": "/gone/project/src/a.cu", "options": ["-I/gone/project/include", "-G"]}
    config = with_saved_paths(
        {"variants": {"a": variant}}, tmp_path, {"source_folder": "source/mine"}
    )
    assert config["variants"]["a"] == {"source": "../src/a.cu", "options": ["-I../include", "-G"]}

"""The recorded runs are small, and still serve all that read them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from recorded import BUILT_INS, RECORDED, ROOT, analyse, recorded

import gpubench
from gpubench.report.explain.why import steps
from gpubench.report.results import Results
from gpubench.store.run import source_lines


def command(*words):
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_together_they_take_under_twelve_megabytes():
    blocks = sum(-(-path.stat().st_size // 4096) for path in RECORDED.rglob("*"))
    assert blocks * 4096 < 12e6


@pytest.mark.parametrize("name", [*BUILT_INS, "matmul_llama3_8b"])
def test_each_opens_with_its_times_and_samples(name):
    run = recorded(name)
    assert set(run.results.status) == {"ok"}
    assert not run.results.findings.str.contains("narrow").any()
    assert len(run.samples) == run.results.rounds.sum()


@pytest.mark.parametrize(
    ("name", "table", "column"),
    [("atomics", "Variants", "warp merge (SASS)"), ("indexing", "Machine code", "calls")],
)
def test_the_machine_code_that_an_analysis_reads_is_kept(name, table, column):
    saved = json.loads((RECORDED / name / "analysis.json").read_text())["tables"][table]
    then = pd.DataFrame(saved["data"], columns=saved["columns"])[column]
    assert analyse(name).tables[table][column].tolist() == then.tolist()


@pytest.mark.parametrize("name", ["matmul", "matmul_llama3_8b", "spmv"])
def test_both_sides_of_each_step_keep_their_machine_code_and_source_lines(name):
    run = recorded(name)
    rows = [row for step in steps(Results(run)) for row in (step.parent, step.child) if row["code"]]
    assert rows and all(run.sass(row) and source_lines(run, row) for row in rows)


def test_a_copy_gets_its_page_back_with_its_plots_and_can_be_compared(program, tmp_path):
    copy = shutil.copytree(RECORDED / "channels", tmp_path / "channels")
    command(*program, "report", copy)
    page = (copy / "report.html").read_text()
    assert "a round pitch does not camp" in page
    assert page.count("data:image/") >= len(list(copy.glob("plots/*.png"))) == 2
    command(*program, "compare", RECORDED / "channels", copy)


def test_a_new_recording_is_pruned_and_keeps_its_figures(tmp_path):
    (tmp_path / "benchmarks").mkdir()
    script = shutil.copy(ROOT / "benchmarks" / "record.sh", tmp_path / "benchmarks")
    whole = shutil.copytree(RECORDED / "indexing", tmp_path / "whole")
    for name in ("report.html", "results.csv", "compiled/a.ptx", "compiled/unread.sass"):
        (whole / name).touch()
    # Stands in for a run on a GPU. Its first argument names the folder.
    stand_in = tmp_path / "gpubench"
    stand_in.write_text(f'#!/bin/sh\ncp -r "{whole}" "${{1#*=}}"\n')
    stand_in.chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run([script, "indexing"], env=os.environ | {"PATH": path}, check=True)

    new = gpubench.load(tmp_path / "outputs" / "recorded" / "indexing")
    old = recorded("indexing")
    new_files, old_files = (
        {p.relative_to(r.folder) for p in r.folder.rglob("*")} for r in (new, old)
    )
    assert new_files == old_files
    assert new.results.equals(old.results)

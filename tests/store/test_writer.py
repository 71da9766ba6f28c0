import getpass
import json
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from store.interrupting import csv_rows
from store.saving import CARD, make_job, make_row, save_run, timed_row, writing

from gpubench import InputError, load
from gpubench.compile import nvrtc
from gpubench.model import Status
from gpubench.store import lines
from gpubench.store.columns import RESULTS, SAMPLES

KEYS = [str(n) for n in range(40)]


def writer_for(folder, job, card=CARD, planned=KEYS, resume=False):
    return writing(folder, job, card, planned, resume)


@contextmanager
def disk_full_at(size_bytes):
    """The system cuts a write short at this size, then fails it, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("links", [True, False])
def test_the_csv_holds_every_finished_problem_as_the_run_goes(folder, job, links, monkeypatch):
    def refuse(*_):
        raise PermissionError

    if not links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    with writer_for(folder, job) as writer:
        assert csv_rows(folder) == []
        for n in range(7):
            late_column = {"count_loads": 5} if n == 3 else {}
            writer.add(str(n), [make_row("a", n, **late_column), make_row("b", n)], [])
            assert [row["param_n"] for row in csv_rows(folder)[::2]] == KEYS[: n + 1]
        assert csv_rows(folder)[6]["count_loads"] == "5"


def test_a_problem_costs_the_same_bytes_however_many_came_before(folder, job):
    def written_bytes():
        return int(Path("/proc/thread-self/io").read_text().split()[3])

    costs = []
    with writer_for(folder, job) as writer:
        for n in range(100, 400):
            before = written_bytes()
            writer.add(str(n), [make_row(n=n)], [])
            costs.append(written_bytes() - before)
    assert costs[5] == costs[-1] > 0


def test_a_finished_run_leaves_no_working_files(folder, job):
    run = save_run(folder, job, [timed_row()])
    assert run.manifest["complete"]
    assert sorted(path.name for path in folder.iterdir()) == [
        "manifest.json",
        "results.csv",
        "results.parquet",
        "samples.parquet",
        "source",
    ]


def test_an_unfinished_run_loads_as_it_will_when_finished(tmp_path, job):
    rows = [timed_row(count_loads=3), make_row("b", status=Status.WRONG, message="two\nlines")]
    whole = save_run(tmp_path / "whole", job, rows)
    part = save_run(tmp_path / "part", job, rows, finish=False)
    assert not part.manifest["complete"]
    pd.testing.assert_frame_equal(part.results, whole.results)
    pd.testing.assert_frame_equal(part.samples, whole.samples)


@pytest.mark.parametrize("rows", [[], [timed_row(rate_x=1.5, count_x=np.int64(3), best=np.True_)]])
def test_columns_have_their_stated_order_and_types(folder, job, rows):
    run = save_run(folder, job, rows)
    expected = [
        *list(RESULTS)[:4],
        "param_n",
        *list(RESULTS)[4:],
        *["count_x", "rate_x"] * len(rows),
    ]
    assert list(run.results) == expected == list(pd.read_csv(folder / "results.csv"))
    assert list(pd.read_parquet(folder / "results.parquet")) == expected
    for frame, columns in ((run.results, RESULTS), (run.samples, SAMPLES)):
        for name, column in columns.items():
            assert frame[name].dtype == pd.Series([], dtype=column.dtype).dtype
            assert column.dtype != "str" or not frame[name].hasnans


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 2**62 + 1],
        [0.5, None, 1e-300],
        [True, None, False],
        ["float32", None, "NA", "", "007"],
        [8, "auto", None, 0.5, "8", True],
        [2**64 - 1, 1],
        [2**53 + 1, 0.5],
    ],
)
def test_parameter_values_come_back_as_they_were(tmp_path, folder, values):
    job = make_job(tmp_path / "demo", params=["n", "k"])
    run = save_run(folder, job, [make_row(n=n, param_k=k) for n, k in enumerate(values)])
    loaded = [None if pd.isna(value) else value for value in run.results["param_k"].tolist()]
    assert [(type(value), value) for value in loaded] == [(type(value), value) for value in values]


def test_a_spreadsheet_sees_text_and_load_sees_the_original(folder, job):
    formulas = ["=1+1", "+A1", "-DN=4", "@SUM(A1)", "\t=1+1"]
    plain = ['größe "é", 日本\r\nx', "'quoted"]
    rows = [make_row(text, n=-1, message=text) for text in formulas + plain]
    run = save_run(folder, job, rows)
    assert run.results["variant"].tolist() == formulas + plain
    assert (folder / "results.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert [row["message"] for row in csv_rows(folder)] == [f"'{t}" for t in formulas] + plain
    assert {row["param_n"] for row in csv_rows(folder)} == {"-1"}


def test_a_message_with_undecodable_bytes_is_still_saved(folder, job):
    assert save_run(folder, job, [make_row(message="a\udce9b")]).results["message"][0] == "a?b"


def test_the_manifest_names_no_path_machine_or_person(tmp_path, folder):
    job = make_job(tmp_path / "demo", overrides=["seed=1", f"hydra.run.dir={folder}"])
    manifest = save_run(folder, job, []).manifest
    assert manifest["overrides"] == ["seed=1"]
    assert manifest["device"]["driver"] == "580.1"
    assert manifest["packages"]["numpy"] == np.__version__
    for private in (str(tmp_path), f'"{socket.gethostname()}"', f'"{getpass.getuser()}"'):
        assert private not in json.dumps(manifest)


def test_kept_code_is_found_from_its_row(tmp_path, folder, job):
    (tmp_path / "k.ptx").write_text("ptx")
    with writer_for(folder, job) as writer:
        writer.keep_code("one", tmp_path / "k.ptx", "LDG")
        writer.keep_code("two", tmp_path / "k.ptx", "STG")
        writer.add("0", [make_row(code="one two"), make_row("b")], [])
    run = load(folder)
    assert [run.sass(row) for row in run.results.itertuples()] == ["LDG\nSTG", ""]
    assert run.sass(run.results.iloc[0]) == "LDG\nSTG"
    assert (folder / "compiled/one.ptx").read_text() == "ptx"


@pytest.mark.parametrize("finish", [True, False])
def test_a_run_is_never_written_over(folder, job, finish):
    save_run(folder, job, [make_row()], finish=finish)
    with pytest.raises(InputError, match="already holds a run"):
        save_run(folder, job, [])
    assert len(load(folder).results) == len(csv_rows(folder)) == 1


def test_someone_elses_files_are_never_written_over(folder, job):
    folder.mkdir()
    (folder / "results.csv").write_text("mine")
    with pytest.raises(InputError, match=r"would write over results\.csv"):
        save_run(folder, job, [])
    assert (folder / "results.csv").read_text() == "mine"


def test_a_folder_has_one_writer_at_a_time(folder, job):
    with writer_for(folder, job):
        for _ in range(2):
            with pytest.raises(InputError, match="Another gpubench process"):
                writer_for(folder, job, resume=True).__enter__()
    with writer_for(folder, job, resume=True) as writer:
        assert writer.done == set()


@pytest.mark.parametrize(
    "samples",
    [[], [dict.fromkeys(SAMPLES, 1) | {"time_us": [1.5] * 10}]],
    ids=["in csv", "in journal"],
)
@pytest.mark.parametrize("size_bytes", [1000, 1111, 2500])
def test_a_full_disk_tears_nothing_and_the_run_resumes(folder, job, samples, size_bytes):
    def work(writer):
        for key in KEYS:
            if key not in writer.done:
                writer.add(key, [make_row(n=int(key))], samples)
                finished.append(key)

    finished = []
    with writer_for(folder, job) as writer, pytest.raises(OSError), disk_full_at(size_bytes):
        work(writer)
    assert [row["param_n"] for row in csv_rows(folder)] == finished
    assert len(load(folder).results) >= len(finished)
    with writer_for(folder, job, resume=True) as writer:
        work(writer)
        with pytest.raises(OSError), disk_full_at(size_bytes):
            writer.finish()
    with writer_for(folder, job, resume=True) as writer:
        writer.finish()
    assert [row["param_n"] for row in csv_rows(folder)] == KEYS
    assert load(folder).results["param_n"].tolist() == list(range(40))
    assert len(load(folder).samples) == 400 * len(samples)


def test_flags_of_both_sittings_are_recorded(folder, job):
    for resume, flag in ((False, "-a"), (True, "-b")):
        with writer_for(folder, job, resume=resume) as writer:
            writer.note(flags=["-std", flag])
    assert load(folder).manifest["flags"] == ["-std", "-a", "-b"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            {"card": replace(CARD, info=replace(CARD.info, name="Other"))},
            "Test GPU and is now Other",
        ),
        ({"card": replace(CARD, uuid="GPU-2")}, "UUID was GPU-1 and is now GPU-2"),
        ({"card": replace(CARD, driver="590")}, "driver was 580.1 and is now 590"),
        ({"planned": ["other"]}, "other problems"),
    ],
)
def test_resuming_refuses_another_card_or_plan(folder, job, change, reason):
    with writer_for(folder, job):
        pass
    with pytest.raises(InputError, match=reason):
        writer_for(folder, job, resume=True, **change).__enter__()


def test_resuming_refuses_another_compiler(folder, job, monkeypatch):
    with writer_for(folder, job):
        pass
    monkeypatch.setattr(nvrtc, "version", lambda: "99.0")
    with pytest.raises(InputError, match=r"is now 99\.0"):
        writer_for(folder, job, resume=True).__enter__()


def test_threads_may_save_the_same_source_lines(tmp_path):
    counted = [lines.Line("kernels.cu", 1, "y[i] = x[i];", {"LDG": {"instructions": 1}})]
    with ThreadPoolExecutor(8) as threads:
        (name,) = set(threads.map(lambda _: lines.save(tmp_path, counted), range(200)))
    assert lines.read(tmp_path / "compiled" / name) == counted

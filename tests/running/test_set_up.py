"""Problems that a function lists, builds ahead of the timing, and the limit on a set-up."""

import pytest

import gpubench
from gpubench.config.compose import compose_job
from gpubench.devices.pytorch import cpp_extension

YAML = """
problems_from: listed
params: {kinds: [right, hangs, hangs_ahead, dies, does_not_compile, also_right]}
setup_timeout_s: 2
variants:
  plain: {function: plain}
  built: {function: built, prebuild: build}
"""
CASE = """
import os
import time
from pathlib import Path

import gpubench

def listed(kinds):
    return [{"kind": kind} for kind in kinds]

def case(rng, kind):
    return gpubench.Case((rng.standard_normal(8),), gpubench.Baseline())

def product():
    return Path(os.environ["TORCH_EXTENSIONS_DIR"], "one_name")

def build(kind):
    product().write_text(kind)
    if kind == "hangs_ahead":
        time.sleep(60)
    if kind == "does_not_compile":
        raise RuntimeError("Error building extension 'a': ninja\\n/cache/main.cpp:3: error: no x")

def plain(x):
    return 2 * x

def built(x, kind):
    assert product().read_text() == kind
    if kind == "hangs":
        time.sleep(60)
    if kind == "dies":
        os._exit(0)
    return x + x
"""


@pytest.fixture
def experiment(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "experiment.yaml").write_text(YAML)
    (tmp_path / "mine" / "case.py").write_text(CASE)
    return tmp_path / "mine"


def test_each_row_gets_its_own_build_and_its_own_failure(
    experiment, tmp_path, monkeypatch, blank_plots
):
    monkeypatch.setattr(cpp_extension, "root", lambda: tmp_path / "builds")
    rows = gpubench.run(experiment, "device=host", f"hydra.run.dir={tmp_path}/run").results

    assert set(rows.status[rows.variant == "plain"]) == {"checked"}
    built = rows[rows.variant == "built"].set_index("param_kind")
    assert {row.Index: (row.status, row.findings) for row in built.itertuples()} == {
        "right": ("checked", ""),
        "hangs": ("timeout", "setup_timed_out"),
        "hangs_ahead": ("timeout", "setup_timed_out"),
        "dies": ("crashed", "process_ended"),
        "does_not_compile": ("compile_error", "extension_errors"),
        "also_right": ("checked", ""),
    }
    assert built.message["does_not_compile"].endswith("compile.\nmain.cpp:3: error: no x")
    assert "raise setup_timeout_s" in built.message["hangs"]
    assert len(list((tmp_path / "builds").iterdir())) == 6


def test_a_job_keeps_the_list_in_place_of_the_function_and_its_parameters(experiment):
    config = compose_job(experiment, ["params.kinds=[a,b]"]).config
    assert (config["problems"], config["params"]) == ([{"kind": "a"}, {"kind": "b"}], {})
    assert "problems_from" not in config


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("problems_from=lister", "no function 'lister'"),
        ("params.kinds=3", "case.py:9: TypeError"),
        ("+problems=[{kind:a}]", "not both"),
    ],
)
def test_a_list_that_cannot_be_had_is_refused(experiment, override, words):
    with pytest.raises(gpubench.InputError, match=words):
        compose_job(experiment, [override])


def test_the_lock_of_a_killed_build_is_removed(tmp_path):
    (tmp_path / "name").mkdir()
    for name in ("lock", "main.o"):
        (tmp_path / "name" / name).touch()
    cpp_extension.remove_locks(tmp_path)
    assert [file.name for file in (tmp_path / "name").iterdir()] == ["main.o"]

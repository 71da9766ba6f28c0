"""The pytest plugin, in sessions of its own."""

import importlib
import json
import os
import subprocess
import sys
import tomllib
from itertools import pairwise
from pathlib import Path

import pytest
import scripted

from gpubench import InputError, load
from gpubench.exports.formats import export
from gpubench.jobs.repeat import rerun

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PLUGIN = PROJECT["entry-points"]["pytest11"]["gpubench"]
ALONE = ["-p", PLUGIN, "-p", "no:cacheprovider", "--import-mode=importlib", "--assert=plain"]

TESTS = """
import os, numpy as np, pytest
from scripted import spend

X = np.linspace(-1, 1, 64, dtype=np.float32)

def costing(cost_us, factor=2):
    return lambda x: (spend(cost_us), factor * x)[1]

@pytest.mark.parametrize("scale", [1, 2])
def test_double(gpu_benchmark, scale):
    if os.getenv("SKIP") == str(scale):
        pytest.skip()
    mine = costing(scale * float(os.getenv("COST", 40)), float(os.getenv("FACTOR", 2)))
    run = gpu_benchmark({"plain": costing(scale * 80), "mine": mine}, (X,), device=os.getenv("ON"))
    assert len(run.results) == 2
"""
TAKING_TURNS = """
import os, time, pytest

@pytest.mark.xdist_group("a")
def test_a(gpu_benchmark): work(gpu_benchmark)

@pytest.mark.parametrize("n", range(3))
def test_b(gpu_benchmark, n): work(gpu_benchmark)

def work(gpu_benchmark):
    start, xp = time.time(), __import__(os.environ["XP"])
    x = xp.linspace(-1, 1, int(os.environ["N"]), dtype="float32")
    gpu_benchmark({"add": lambda x: x + x, "mul": lambda x: 2 * x}, (x,), device=os.environ["ON"])
    with open("turns", "a") as log:
        print(start, time.time(), os.getpid(), file=log)
"""


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (tmp_path / "pytest.ini").touch()
    return tmp_path


@pytest.fixture
def session(workplace, monkeypatch, capsys):
    """Runs `TESTS` on the scripted clock. Returns the exit status and what was printed."""
    entry = importlib.import_module("gpubench.inline.measure")
    monkeypatch.setattr(
        entry, "_card", lambda job: None if job.settings.device == "host" else scripted.card()
    )
    (workplace / "test_kernels.py").write_text(TESTS)

    def run(*options, **environment):
        with monkeypatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(name, value)
            status = pytest.main([*ALONE, *options])
        sys.modules.pop("test_kernels", None)
        return status, capsys.readouterr().out

    return run


def test_a_session_that_does_not_use_it_imports_nothing_and_prints_nothing(workplace):
    (workplace / "test_other.py").write_text(
        "import sys\n"
        "def test_light():\n"
        "    assert 'numpy' not in sys.modules\n"
        "    assert len([name for name in sys.modules if name.startswith('gpubench')]) == 3\n"
    )
    ended = subprocess.run([sys.executable, "-m", "pytest", *ALONE], capture_output=True, text=True)
    assert ended.returncode == 0 and "= gpubench =" not in ended.stdout, ended.stdout


def test_sessions_are_saved_as_a_sweep_and_compared_test_by_test(session):
    status, printed = session("--gpubench-save", "good")
    assert status == 0 and printed.count("= gpubench =") == 1
    assert printed.count("× faster") == 2
    rows = load("good").results
    tests = [f"test_kernels.py::test_double[{scale}]" for scale in (1, 1, 2, 2)]
    assert rows.experiment.tolist() == tests
    assert rows.time_us.tolist() == pytest.approx([80, 40, 160, 80], rel=0.01)
    assert len(json.loads(export(Path("good"), "json"))) == 2
    with pytest.raises(InputError, match="measure"):
        rerun(Path("good"), Path("again"))

    status, printed = session("--gpubench-compare", "good", "-k", "2")
    assert status == 0 and "No regression: 2 same" in printed and "1 saved test" in printed
    status, printed = session("--gpubench-compare", "good", "-k", "2", COST="44")
    assert status == 1 and "1 regression: 1 slower, 1 same" in printed
    status, printed = session("--gpubench-compare", "good", SKIP="1")
    assert status == 1 and "2 regressions: 2 same, 2 gone" in printed
    status, printed = session("--gpubench-compare", "good", "-k", "1", SKIP="1")
    assert status == 1 and "nothing to compare" in printed


def test_a_wrong_row_fails_its_test(session):
    status, printed = session("-k", "1", FACTOR="3")
    assert status == 1 and "1 failed" in printed and "wrong: mine" in printed


def test_without_a_card_it_checks_and_a_comparison_fails(session):
    status, printed = session("-k", "1", "--gpubench-save", "cpu", ON="host")
    assert status == 0 and "Nothing was timed" in printed and "checked" in printed
    status, printed = session("-k", "1", "--gpubench-compare", "cpu", ON="host")
    assert status == 1 and "cannot be ruled out" in printed


@pytest.mark.parametrize(
    "option",
    [
        "--gpubench-save=.",
        "--gpubench-save=pytest.ini/below",
        "--gpubench-compare=absent",
        f"--gpubench-compare={ROOT / 'tests/saved_runs/format_1_run'}",
    ],
    ids=["taken", "impossible", "absent", "no tests"],
)
def test_a_bad_folder_is_refused_before_any_test_runs(session, option):
    status, printed = session(option, "-c", "pytest.ini")
    assert status == pytest.ExitCode.USAGE_ERROR and "collected" not in printed


def test_under_xdist_tests_take_turns_and_share_one_table(workplace, device):
    (workplace / "test_turns.py").write_text(TAKING_TURNS)
    on_card = device == "cuda"
    environment = {"ON": device, "XP": "cupy", "N": str(1 << 24)}
    if not on_card:
        environment |= {"XP": "numpy", "N": "64"}
    options = ["-p", "xdist.plugin", "-n2", "--dist=loadgroup", "--gpubench-save=saved"]
    ended = subprocess.run(
        [sys.executable, "-m", "pytest", *ALONE, *options],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert ended.stdout.count("= gpubench =") == 1
    turns = sorted(
        list(map(float, line.split())) for line in Path("turns").read_text().splitlines()
    )
    assert len({process for *_, process in turns}) == 2
    assert all(first[1] <= second[0] for first, second in pairwise(turns))
    rows = load("saved").results
    tests = ["test_a", "test_b[0]", "test_b[1]", "test_b[2]"]
    assert list(rows.experiment.unique()) == [f"test_turns.py::{test}" for test in tests]
    assert set(rows.status) == {"ok" if on_card else "checked"}

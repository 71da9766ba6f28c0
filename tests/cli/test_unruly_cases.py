"""A `case.py` that is also a script, or that starts processes of its own."""

import signal
import sys
from pathlib import Path

import pytest
from store.interrupting import started, wait_until

from gpubench import load, run

pytestmark = pytest.mark.usefixtures("blank_plots", "no_sass")

WORDS = ["experiment=./scale", "hydra.run.dir=run"]
PARSES = "import argparse\nargparse.ArgumentParser().parse_args()\n"
# Each of the pool's processes holds a copy of the worker's connection.
WITH_A_POOL = """
import concurrent.futures, signal
plain = case

def case(n, fault):
    if n == 41:
        with concurrent.futures.ProcessPoolExecutor(2) as pool:
            list(pool.map(abs, [1, 2]))
            Path("pooled").touch()
            os.kill(os.getpid(), signal.SIGKILL) if fault == "die" else time.sleep(240)
    return plain(n, fault)
"""


def add_to_case(text):
    with Path("scale/case.py").open("a") as file:
        file.write(text)


def test_a_case_that_parses_its_command_line_finds_it_empty():
    add_to_case(PARSES)
    with started(*WORDS) as process:
        assert process.communicate(timeout=120)[1] == ""
    assert load("run").results["status"].tolist() == ["checked"]


def test_it_finds_it_empty_in_a_notebook_too(monkeypatch):
    add_to_case(PARSES)
    monkeypatch.setattr(sys, "argv", ["ipykernel", "-f", "kernel.json"])
    assert run("./scale").results["status"].tolist() == ["checked"]
    assert sys.argv == ["ipykernel", "-f", "kernel.json"]


def test_a_worker_that_dies_beside_its_pool_is_reported_and_the_run_goes_on(program):
    add_to_case(WITH_A_POOL)
    with started(*WORDS, "params.n=[41,42]", "params.fault=die", program=program) as process:
        process.communicate(timeout=120)
    results = load("run").results
    assert (process.returncode, results["status"].tolist()) == (1, ["crashed", "checked"])
    assert results["findings"][0] == "process_ended"
    assert "its process ended while making the case: Killed" in results["message"][0]


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_a_pool_ends_with_the_run(program, ending, status):
    add_to_case(WITH_A_POOL)
    with started(*WORDS, "params.n=[40,41]", program=program) as process:
        wait_until(Path("pooled").exists)
        process.send_signal(ending)
        printed = process.communicate(timeout=120)[1]
    assert process.returncode == status
    assert ending == signal.SIGKILL or f"gpubench resume {Path('run').absolute()}" in printed
    assert load("run").results["param_n"].tolist() == [40]

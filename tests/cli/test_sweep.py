import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from gpubench import load

pytestmark = pytest.mark.usefixtures("blank_plots", "no_sass")

SWEEP = ["experiment=./scale", "-m", "hydra.sweep.dir=sweep"]
NAMESPACES = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]


def outcome(*columns):
    """The sweep's rows, and each job's error."""
    sweep = load("sweep")
    assert (sweep.folder / "report.html").is_file()
    rows = sweep.results[["job", *columns]].values.tolist()
    return rows, [job["error"] for job in sweep.manifest["jobs"]]


def test_failures_show_as_they_happen_and_stop_no_other_job(gpubench):
    shutil.copytree("scale", "échelle 2")
    words = ["experiment=./scale,./échelle 2", "params.fault=wrong", "launch.block=0,32"]
    status, printed = gpubench(*SWEEP[1:], *words)
    rows, errors = outcome("experiment", "status")
    assert status == 1
    assert rows == [[1, "scale", "wrong"], [3, "échelle 2", "wrong"]]
    assert [error and "launch.block is 0" in error for error in errors] == [True, None, True, None]
    assert printed.index("launch.block is 0") < printed.index("job 3")
    assert Path("sweep/1/.hydra/config.yaml").is_file()
    assert not Path("sweep/.unfinished").exists()
    assert gpubench(*SWEEP, "seed=1,2")[0] == 2


def test_ctrl_c_leaves_a_merged_sweep_that_resume_finishes(gpubench, disturb):
    status, printed = disturb(signal.SIGINT, *SWEEP, "params.n=40,41,42")
    assert status == 130
    assert "gpubench resume" in printed
    assert outcome("param_n") == ([[0, 40]], [None, "it was interrupted", "it was interrupted"])
    assert gpubench("resume", "sweep")[0] == 0
    assert outcome("param_n") == ([[0, 40], [1, 41], [2, 42]], [None] * 3)


def test_under_joblib_a_killed_job_stops_no_other(disturb):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    status, printed = disturb(signal.SIGKILL, *SWEEP, *launcher, "params.n=41,42")
    assert status == 1, printed
    assert outcome("status") == ([[1, "checked"]], ["its process ended (Killed)", None])


def others_working_here():
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").samefile("."):
                found.add(process.name)
    return found - {Path("/proc/self").resolve().name}


# Of joblib's two workers, one never gets a job.
@pytest.mark.parametrize("launcher", ["joblib hydra.launcher.n_jobs=2", "submitit_local"])
@pytest.mark.parametrize(("ending", "expected"), [(signal.SIGKILL, -9), (signal.SIGTERM, 130)])
def test_a_killed_sweep_leaves_no_process(disturb, launcher, ending, expected):
    pytest.importorskip(launcher.replace("_", " ").split()[0])
    words = f"hydra/launcher={launcher} params.n=41".split()
    status, printed = disturb(ending, *SWEEP, *words, whole_command=True)
    assert status == expected
    assert ending == signal.SIGKILL or "gpubench resume" in printed
    deadline = time.monotonic() + 30
    while left := others_working_here():
        assert time.monotonic() < deadline, left
        time.sleep(0.1)
    assert not load("sweep").manifest["complete"]


def test_submitit_local_does_not_hide_the_cards(gpubench, monkeypatch):
    pytest.importorskip("submitit")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    Path("scale/case.py").write_text(
        "import os, gpubench\n"
        "def case(n, fault): raise gpubench.Skip(os.environ['CUDA_VISIBLE_DEVICES'])\n"
    )
    assert gpubench(*SWEEP, "hydra/launcher=submitit_local")[0] == 0
    assert outcome("message") == ([[0, "3,5"]], [None])


def test_a_sweep_runs_on_a_real_slurm_cluster(tmp_path_factory):
    pytest.importorskip("submitit")
    for tool in ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare"):
        if not shutil.which(tool):
            pytest.skip(f"needs {tool}: apt install slurm-wlm iproute2")
    if subprocess.run([*NAMESPACES, "true"], capture_output=True).returncode:
        pytest.skip("needs root, to give Slurm a loopback of its own")
    cluster = tmp_path_factory.mktemp("slurm")
    slurm = [*NAMESPACES, "bash", Path(__file__).with_name("with_slurm.sh"), cluster]
    program = [sys.executable, "-m", "gpubench"]
    launcher = ["hydra/launcher=submitit_slurm", "hydra.launcher.partition=main"]
    # Job 0 cannot make its folder, so the launcher gives up while the others are still running.
    Path("sweep").mkdir()
    Path("sweep/0").touch()
    ended = subprocess.run(
        [*slurm, *program, *SWEEP, *launcher, "params.fault=lost,wrong,none"],
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert ended.returncode == 1, ended.stderr
    assert "1 wrong (failed: twice)" in ended.stderr
    rows, errors = outcome("status")
    assert rows == [[1, "wrong"], [2, "checked"]]
    assert [error and "launcher failed" in error for error in errors] == [True, None, None]
    assert "_slurm_rpc_submit_batch_job" in (cluster / "slurmctld.log").read_text()

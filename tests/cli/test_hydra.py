"""A Hydra user's habits, from the command line to the saved run."""

import math
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import yaml

from gpubench import load, run
from gpubench.config.launching import Single
from gpubench.jobs import attempt

pytestmark = pytest.mark.usefixtures("blank_plots", "no_sass")

ADDED = """__global__ void added(const int* x, int* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] + x[i];
}"""


def newest():
    return load(max(Path("outputs").glob("*/*"), key=lambda path: path.stat().st_mtime))


def test_a_composed_run_is_repeated_from_its_folder_alone(gpubench):
    Path("conf/params").mkdir(parents=True)
    Path("conf/params/odd.yaml").write_text("n: 33")
    Path("mine").mkdir()
    Path("mine/experiment.yaml").write_text("defaults: [../scale, _self_]\nvariants: {added: {}}")
    Path("mine/kernels.cu").write_text(ADDED)
    words = ["experiment=./mine", "+params=odd", "hydra.run.dir=run", "--config-dir", "conf"]
    assert gpubench(*words)[0] == 0
    for folder in ("conf", "mine", "scale"):
        shutil.rmtree(folder)
    status, printed = gpubench("rerun", "run")
    assert (status, "bases/" in printed) == (0, False), printed
    rows = newest().results[["variant", "param_n", "status"]].values.tolist()
    assert rows == [["twice", 33, "checked"], ["added", 33, "checked"]]


def test_an_experiment_can_be_a_sweep_and_any_launcher_repeats_it(gpubench):
    with Path("scale/experiment.yaml").open("a") as file:
        file.write("hydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n      seed: 1,2\n")
    assert gpubench("experiment=./scale", "hydra.sweep.dir=sweep")[0] == 0
    assert "Only hydra/launcher" in gpubench("rerun", "sweep", "seed=3")[1]
    assert "no overrides" in gpubench("rerun", "sweep/0", "hydra/launcher=joblib")[1]
    status, printed = gpubench("rerun", "sweep", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    assert (status, "with the joblib launcher" in printed) == (0, True)
    assert newest().results["seed"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("tim", {"timing=", "timeout_s="}),
        ("experiment=loo", {"experiment=loops"}),
        ("experiment=./scale params.f", {"params.fault="}),
        ("experiment=./scale +mode=", {"+mode=hot"}),
        ("--config-dir . experiment=scal", {"experiment=scale"}),
        ("experiment=./nowhere see", set()),
    ],
)
def test_tab_completion(gpubench, monkeypatch, line, offered):
    Path("scale/mode").mkdir()
    Path("scale/mode/hot.yaml").write_text("# @package _global_\ntiming: hot")
    monkeypatch.setenv("COMP_LINE", f"gpubench {line}")
    status, printed = gpubench("-sc", "query=bash")
    assert (status, set(printed.split())) == (0, offered)


def test_optuna_minimises_what_each_job_returns(gpubench, monkeypatch):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    # The CPU times nothing.
    monkeypatch.setattr(attempt, "best_time_us", lambda results: float(results["param_n"][0]))
    sweeper = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "hydra.sweep.dir=sweep"]
    status, printed = gpubench("-m", "experiment=./scale", "params.n=range(1,99)", *sweeper)
    sweep, found = load("sweep"), Path("sweep/optimization_results.yaml").read_text()
    assert (status, sweep.manifest["complete"], len(sweep.results)) == (0, True, 3), printed
    least = sweep.results["param_n"].min()
    assert yaml.safe_load(found)["best_params"] == {"params.n": least}
    assert f"params.n={least}" in printed.partition("The best was")[2].partition("\n")[0]


def test_the_objective_is_the_mean_of_each_problems_best_time():
    def objective(**times_us):
        rows = [(name, time_us) for name, times in times_us.items() for time_us in times]
        return attempt.best_time_us(
            pd.DataFrame(rows, columns=["problem", "time_us"]).assign(problem_name="")
        )

    assert objective(a=[9, 2, None], b=[8, 50]) == pytest.approx(4)
    assert objective(a=[2], b=[None]) == math.inf


def test_threads_get_their_own_experiments_and_folders():
    names = [shutil.copytree("scale", f"scale{number}") for number in range(2)]
    for number, name in enumerate(names):
        with Path(name, "experiment.yaml").open("a") as file:
            file.write(f"seed: {number}\n")
    with ThreadPoolExecutor(4) as pool:
        composed = list(pool.map(lambda name: Single([f"experiment=./{name}"]), names * 10))
        runs = list(pool.map(lambda name: run(f"./{name}"), names))
    assert [each.job.settings.seed for each in composed] == [0, 1] * 10
    assert len({each.folder for each in composed}) == 20
    assert [each.results[["experiment", "seed"]].values.tolist() for each in runs] == [
        [["scale0", 0]],
        [["scale1", 1]],
    ]

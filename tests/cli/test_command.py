import errno
import re
import signal
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from gpubench import load
from gpubench.config.paths import built_ins
from gpubench.model import Settings
from gpubench.store import journal
from gpubench.worker import head_start

pytestmark = pytest.mark.usefixtures("blank_plots", "no_sass")


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def test_a_run_leaves_one_dated_folder_with_the_composed_config(gpubench, workplace):
    status, printed = gpubench("experiment=./scale", "params.n=1e2")
    (folder,) = workplace.glob("outputs/*/*")
    assert status == 0
    assert re.search(r"outputs/\d{4}-\d\d-\d\d/\d\d-\d\d-\d\d-\w{4}$", str(folder))
    assert "Does the command do what it says?" in printed
    assert load(folder).results[["param_n", "status"]].values.tolist() == [[100, "checked"]]
    saved = {file.name: yaml.safe_load(file.read_text()) for file in folder.glob(".hydra/*")}
    assert saved["config.yaml"]["params"]["n"] == 100
    assert saved["overrides.yaml"] == ["experiment=./scale", "params.n=100"]
    assert saved["hydra.yaml"]["hydra"]["run"]["dir"] == "."
    assert not list(folder.glob("*.log"))


def test_a_failed_variant_exits_1_and_its_run_is_never_overwritten(gpubench, workplace):
    (workplace / "scale").rename("mon échelle")
    words = ["experiment=./mon échelle", "hydra.run.dir=résultats (1), x"]
    assert gpubench(*words, "params.fault=wrong")[0] == 1
    before = contents("résultats (1), x")
    status, printed = gpubench(*words)
    assert (status, contents("résultats (1), x")) == (2, before)
    assert "already holds a run" in printed


def test_another_applications_hydra_folder_is_never_overwritten(gpubench):
    Path("theirs/.hydra").mkdir(parents=True)
    status, printed = gpubench("experiment=./scale", "hydra.run.dir=theirs")
    assert (status, contents("theirs")) == (2, {})
    assert "Choose another folder" in printed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("experiment=./scal", "Did you mean './scale'"),
        ("experiment=./scale/kernels.cu", "gpubench new DIR --from"),
        ("experiment=./scale timng=hot", "Did you mean 'timing'"),
        ("experiment=./scale +params.tile=8", "nothing uses the parameter 'tile'"),
        ("experiment=./scale hydra.run.dir=scale/case.py/run", "Cannot write in"),
        ("experiment=./scale --cfg job seed=1,2", "--multirun"),
        ("--config-path scale", "experiment=./DIR"),
        ("--config-dir nowhere", "there is no folder"),
        ("--fast", "unrecognized arguments: --fast"),
        ("lsit", "Did you mean 'list'"),
        ("loops", "write experiment=loops"),
        ("report", "required: RUN"),
        ("report gone", "gone"),
        ("rerun scale", "scale"),
        ("compare a b --margin 5", "such as 0.05"),
        ("-m experiment=./scale,./gone", "no experiment './gone'"),
        ("-m experiment=./scale timing=hot,warm", "'cold' or 'hot'"),
        ("-m experiment=./scale +variants.twice.prepare=case,pack", "no function 'pack'"),
        ("-m experiment=./scale seed=range(1000000000)", "5,000 jobs"),
        ("-m experiment=./scale seed=1,2 hydra.sweep.subdir=x", "a folder of its own"),
        ("-m experiment=./scale +params.tile=8,16", "No job could start"),
    ],
)
def test_wrong_input_exits_2_and_leaves_nothing_behind(words, message, gpubench, workplace):
    status, printed = gpubench(*words.split())
    assert status == 2
    assert message in printed
    assert "Traceback" not in printed
    assert [path.name for path in workplace.iterdir()] == ["scale"]


def test_help_names_every_command_and_setting(gpubench):
    status, printed = gpubench("--help")
    commands = ["list", "new", "doctor", "report", "compare", "rerun", "resume"]
    assert status == 0
    for name in [*commands, *(field.name for field in fields(Settings))]:
        assert re.search(rf"^  {name}\b", printed, re.MULTILINE)


def test_list_gives_each_built_in_its_question(gpubench):
    status, printed = gpubench("list")
    assert status == 0
    assert re.findall(r"^(\w+) +\S.*\?$", printed, re.MULTILINE) == list(built_ins())


def test_hydras_own_queries_see_the_experiment(gpubench):
    status, printed = gpubench("experiment=./scale", "--cfg", "job", "params.n=7")
    assert (status, yaml.safe_load(printed)["params"]["n"]) == (0, 7)
    assert "gpubench_experiment" in gpubench("--info", "defaults")[1]
    assert "--multirun" in gpubench("experiment=./scale", "--hydra-help")[1]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_or_sigterm_exits_130_and_resume_finishes_the_run(gpubench, disturb, ending):
    words = ["experiment=./scale", "params.n=[40,41]", "hydra.run.dir=run"]
    status, printed = disturb(ending, *words)
    assert status == 130
    assert f"gpubench resume {Path('run').absolute()}" in printed
    assert Path("run/.hydra/config.yaml").is_file()
    assert gpubench("resume", "run")[0] == 0
    assert load("run").results["param_n"].tolist() == [40, 41]


def test_a_full_disk_is_named_with_the_way_to_go_on(gpubench, monkeypatch):
    def full(path, entry):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    monkeypatch.setattr(journal, "append", full)
    status, printed = gpubench("experiment=./scale", "hydra.run.dir=run")
    assert status == 1
    assert "No space left on device. Free some space." in printed
    assert "gpubench resume" in printed


def test_another_system_is_told_what_it_can_do(gpubench, monkeypatch):
    monkeypatch.setattr("gpubench.child.sys", SimpleNamespace(platform="darwin"))
    status, printed = gpubench("experiment=./scale")
    assert status == 2
    assert "needs Linux or WSL2" in printed


def test_a_refused_command_leaves_no_worker_for_the_next(gpubench):
    assert gpubench("experiment=./scale", "tming=hot")[0] == 2
    assert head_start.take() is None

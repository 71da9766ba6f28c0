"""`defaults:`, config groups and `--config-dir`."""

from pathlib import Path

import pytest

from gpubench.config.compose import compose_job
from gpubench.config.launching import Multirun, Single
from gpubench.config.paths import built_ins
from gpubench.config.reader import SHARED_NAMES
from gpubench.errors import InputError

BASE = "params: {n: 8}\nlaunch: {threads: n, block: 32}\nvariants: {a: {}}\n"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write({"base/experiment.yaml": BASE, "base/case.py": "", "base/kernels.cu": ""})


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_a_lone_file_builds_on_a_built_in():
    write({"mine.yaml": "defaults: [loops, _self_]\nseed: 7\nvariants: {more: {kernel: k}}"})
    job, loops = compose_job("mine.yaml"), compose_job("loops").experiment
    assert (job.experiment.name, job.settings.seed) == ("mine", 7)
    assert job.experiment.folders == (Path.cwd(), built_ins()["loops"])
    assert [v.name for v in job.experiment.variants] == [*(v.name for v in loops.variants), "more"]


@pytest.mark.parametrize("entry", ["../base", "../base/experiment.yaml", "experiment: ../base"])
@pytest.mark.parametrize(("order", "n"), [("{}", 9), ("{}, _self_", 9), ("_self_, {}", 8)])
def test_later_entries_win(entry, order, n):
    write({"mine/experiment.yaml": f"defaults: [{order.format(entry)}]\nparams: {{n: 9}}"})
    assert compose_job("./mine").experiment.params == {"n": (n,)}


def test_a_base_finds_its_own_neighbours_and_groups():
    write(
        {
            "mid/experiment.yaml": "defaults: [../base, common, params: large]",
            "mid/common.yaml": "seed: 3",
            "mid/params/large.yaml": "n: [1<<20, 1e3]",
            "mine/experiment.yaml": "defaults: [../mid]",
            "mine/common.yaml": "seed: 4",
            "mine/params/1e3.yaml": "n: 5",
        }
    )
    job = compose_job("./mine")
    assert (job.settings.seed, job.experiment.params["n"]) == (3, (2**20, 1000))
    assert [folder.name for folder in job.experiment.folders] == ["mine", "mid", "base"]
    assert compose_job("./mine", ["params='1e3'"]).experiment.params["n"] == (5,)


@pytest.mark.parametrize("before", ["", "\ufeff", "# Mine.\n\n", "\ufeff# Mine.\r\n", "---\n"])
def test_the_package_line_counts_however_the_file_was_saved(before):
    write({"base/mode/hot.yaml": f"{before}# @package _global_\ntiming: hot\nparams: {{n: 2**4}}"})
    job = compose_job("./base", ["+mode=hot"])
    assert (job.settings.timing, job.experiment.params["n"]) == ("hot", (16,))


def test_a_key_of_ones_own_must_be_read():
    write({"base/sizes/big.yaml": "n: 1<<10"})
    with pytest.raises(InputError, match=r"nothing reads the group 'sizes'.*@package _global_"):
        compose_job("./base", ["+sizes=big"])
    job = compose_job("./base", ["+sizes=big", "params.n=${sizes.n}"])
    assert job.config["params"] == {"n": 1024}
    assert "sizes" not in job.config


def test_a_folder_named_like_a_setting_is_no_group():
    write({"base/timing/hot.yaml": "x: 1"})
    assert compose_job("./base", ["timing=hot"]).settings.timing == "hot"


@pytest.mark.parametrize("name", sorted(SHARED_NAMES))
@pytest.mark.parametrize(
    ("own", "words"),
    [
        ("KEY: 5\nseed: ${KEY}", []),
        ("KEY: {n: 5}\nseed: ${KEY.n}", []),
        ("KEY: 4\nseed: ${KEY}", ["KEY=5"]),
        ("seed: ${KEY}", ["+KEY=5"]),
        ("seed: ${KEY.n}", ["+KEY.n=5"]),
        ("seed: ${KEY.n}", ["+KEY={n:5}"]),
    ],
)
def test_a_key_of_ones_own_may_have_the_name_of_a_newer_setting(name, own, words):
    plain = compose_job("./base", ["seed=5"]).settings
    write({"base/experiment.yaml": BASE + own.replace("KEY", name)})
    assert compose_job("./base", [word.replace("KEY", name) for word in words]).settings == plain


@pytest.mark.parametrize("name", sorted(SHARED_NAMES))
def test_so_may_a_group(name):
    plain = compose_job("./base").settings
    write({f"base/{name}/{option}.yaml": f"n: {n}" for option, n in {"few": 1, "many": 2}.items()})
    yaml = f"defaults: [{name}: few]\n" + BASE.replace("8", f"'${{{name}.n}}'")
    write({"base/experiment.yaml": yaml})
    jobs = [each.job for each in Multirun(["experiment=./base", f"{name}=few,many"]).jobs]
    assert [(job.experiment.params["n"], job.settings) for job in jobs] == [
        ((1,), plain),
        ((2,), plain),
    ]
    with pytest.raises(InputError, match=f"For the setting '{name}', rename that folder"):
        compose_job("./base", [f"{name}=backward"])


def test_a_setting_stays_one_if_only_the_folder_is_named_after_it():
    single = Single(["experiment=./base", "mode=backward", "hydra.run.dir='out/${mode}'"])
    assert (single.job.settings.mode, single.folder.name) == (("backward",), "backward")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("defaults: [lops]", "there is no 'lops'. Did you mean 'loops'"),
        ("defaults: [../other]", "build on each other"),
        ("defaults: [../base, mode: warm]", "mode has no option 'warm'.*'warmer'"),
        ("defaults: [stencil]", "both a built-in experiment and one of yours"),
        ("defaults: [../base]\nparams: {m: '???'}", "asks for a value"),
    ],
)
def test_mistakes_are_named(text, said):
    write({"mine/experiment.yaml": text, "mine/mode/warmer.yaml": "", "mine/stencil.yaml": "a: 1"})
    write({"other/experiment.yaml": "defaults: [../mine]"})
    with pytest.raises(InputError, match=said):
        compose_job("./mine")


def test_a_config_dir_offers_experiments_and_groups_and_never_loses_to_a_built_in():
    write({"conf/experiment/one.yaml": "defaults: [../../base]", "conf/params/big.yaml": "n: 99"})
    write({"conf/two/experiment.yaml": "defaults: [one]", "conf/loops/experiment.yaml": BASE})
    conf = Path("conf").resolve()
    for name in ("one", "two"):
        experiment = Single([f"+experiment={name}", "+params=big"], conf).job.experiment
        assert (experiment.name, experiment.params) == (name, {"n": (99,)})
    with pytest.raises(InputError, match="both a built-in experiment and one of yours"):
        Single(["experiment=loops"], conf)


def test_a_group_is_swept():
    write({f"base/params/{name}.yaml": f"n: {n}" for name, n in {"few": 1, "many": 2}.items()})
    for word in ("+params=few,many", "+params=glob(*)"):
        jobs = Multirun(["experiment=./base", word]).jobs
        assert [each.job.experiment.params["n"] for each in jobs] == [(1,), (2,)]


def test_points_cannot_be_listed_on_the_command_line_beside_a_group_of_them():
    write({"base/problems/few.yaml": "- {m: 1}"})
    with pytest.raises(InputError, match=r"write \+problems=NAME"):
        compose_job("./base", ["+problems=[{m:2}]"])

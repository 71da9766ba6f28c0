"""`against=REV`: each variant beside its old self. Times come from the scripted clock."""

import shutil
import sys

import pytest
import scripted
from store.projects import commit, contents, git, write

from gpubench import InputError
from gpubench.config.compose import compose_job
from gpubench.exports.formats import export
from gpubench.jobs.engine import run_job
from gpubench.jobs.repeat import saved_job
from gpubench.report.explain.against import is_worse_than_revision
from gpubench.report.source_changes import source_changes
from gpubench.report.summary import Summary
from gpubench.store.run import has_failure

pytestmark = pytest.mark.usefixtures("blank_plots")

KERNEL = """
    #include "../include/step.cuh"
    __global__ void copy(const int* x, int* y, float cost_us) { y[threadIdx.x] = READ; }
"""
CASE = """
    import numpy as np
    from gpubench import Case
    from scripted import spend
    WEIGHT = 0

    def case(n):
        x = np.arange(1, n + 1, dtype="int32")
        return Case({"x": x}, {"y": x.copy()})
"""


def yaml(params="", **variants):
    lines = [f"params: {{n: 4, {params}}}", "launch: {block: n, grid: 1}", "variants:"]
    return "\n".join(lines + [f"  {name}: {{{keys}}}" for name, keys in variants.items()])


def function(name, cost, top=""):
    return f"""
    def {name}(x):
        {top}
        spend({cost})
        return x + WEIGHT
    """


@pytest.fixture
def project(tmp_path, monkeypatch):
    files = {
        "bench/experiment.yaml": yaml(copy="args: {cost_us: 20}"),
        "bench/kernels.cu": KERNEL,
        "bench/case.py": CASE,
        "include/step.cuh": "#define READ x[threadIdx.x]\n",
    }
    monkeypatch.chdir(write(tmp_path / "project", files))
    return tmp_path / "project"


@pytest.fixture
def run(tmp_path):
    def run(*overrides):
        job = compose_job("./bench", ["against=main", *overrides])
        return run_job(job, tmp_path / "run", card=scripted.card())

    return run


def times_us(run):
    best = run.results[run.results.best]
    return dict(zip(best.variant, best.time_us.round(), strict=True))


def repeated_without(project, run, monkeypatch):
    monkeypatch.chdir(project.parent)
    shutil.rmtree(project)
    job = saved_job(run.folder, run.manifest)
    return run_job(job, project.parent / "again", card=scripted.card())


def test_a_kernel_is_built_with_the_revisions_config_and_headers(project, run, monkeypatch):
    commit(project, {})
    edits = {
        "bench/experiment.yaml": yaml(copy="args: {cost_us: 10}"),
        "include/step.cuh": "#define READ __ldcg(x + threadIdx.x) /* <b> */\n",
    }
    write(project, edits)
    git(project, "add", "include")
    before = contents(project)
    done = run()
    assert contents(project) == before

    new, old = done.results.itertuples()
    assert (new.variant, new.parent, new.parent_verdict) == ("copy", "copy@main", "faster")
    assert new.sass_hash != old.sass_hash and not is_worse_than_revision(done)
    summary = Summary.of(done)
    assert summary.verdict.startswith(f"Against main ({git(project, 'rev-parse', '@')[:7]}): ")
    assert "copy is 2.00× faster (" in summary.verdict
    assert summary.details[1] == (
        "Edited: bench/experiment.yaml and include/step.cuh. The machine code differs in copy."
    )
    page = (done.folder / "report.html").read_text()
    assert "<ins>+#define READ __ldcg(x + threadIdx.x) /* &lt;b&gt; */</ins>" in page
    assert "SASS diff" in page and "No SASS diff" not in page
    assert '"variant": "copy"' in export(done.folder, "json")
    assert (
        "against main |" in (table := export(done.folder, "markdown")) and "2.00× faster" in table
    )
    assert not [name for name, text in contents(done.folder).items() if b"/tmp/" in text]

    again = repeated_without(project, done, monkeypatch)
    assert times_us(again) == {"copy": 10, "copy@main": 20}
    assert again.results.sass_hash.tolist() == done.results.sass_hash.tolist()
    assert [change.name for change in source_changes(again)] == list(edits)


@pytest.mark.usefixtures("no_sass")
def test_python_comes_from_the_revision_however_it_is_imported(project, run, monkeypatch):
    variants = ["own", "beside", "late", "by_name", "on_path", "opened"]
    top = """
    import importlib, sys
    from pathlib import Path
    import neighbour
    sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))
    import random
    WEIGHT = np.random.randint(1000) + random.randrange(1000)
    def case(n):
        return Case({"x": np.arange(n)}, {"y": np.arange(n) + WEIGHT})
    OPENED = int(open("cost.txt").read())
    """

    def version(cost):
        return {
            "bench/experiment.yaml": yaml(**{name: f"function: {name}" for name in variants}),
            "bench/case.py": CASE
            + top
            + function("own", cost)
            + function("beside", "neighbour.COST")
            + function("late", "COST", "from library import COST")
            + function("by_name", "importlib.import_module('library.costs').COST")
            + function("on_path", "script.COST", "import script")
            + function("opened", "OPENED"),
            "bench/neighbour.py": f"COST = {cost}",
            "src/library/__init__.py": "from .costs import COST",
            "src/library/costs.py": f"COST = {cost}",
            "scripts/script.py": f"COST = {cost}",
            "cost.txt": str(cost),
        }

    write(commit(project, version(10)), version(30))
    monkeypatch.syspath_prepend(project / "src")
    done = run()
    expected = dict.fromkeys(variants, 30) | {f"{name}@main": 10 for name in variants}
    assert times_us(done) == expected and is_worse_than_revision(done)
    assert times_us(repeated_without(project, done, monkeypatch)) == expected
    assert not [name for name in sys.modules if name.startswith(("gpubench_rev", "library"))]


@pytest.mark.usefixtures("no_sass")
def test_each_version_has_its_own_knobs_and_both_have_todays_problems(project, run):
    old = yaml("cost: [20, 30], gone: 1", copy="args: {cost_us: cost * gone}")
    commit(project, {"bench/experiment.yaml": old.replace("n: 4", "n: 8")})
    new = yaml("cost: [40, 30]", copy="args: {cost_us: cost}")
    write(project, {"bench/experiment.yaml": new})
    done = run()
    assert set(done.results.problem) == {"n=4"}
    assert times_us(done) == {"copy": 30, "copy@main": 20} and is_worse_than_revision(done)
    assert done.results.parent_knobs.tolist()[:2] == ["cost=20, gone=1", "cost=30, gone=1"]


@pytest.mark.usefixtures("no_sass")
def test_variants_that_cannot_be_compared_are_reported_and_fail_nothing(project, run):
    copy = "kernel: copy, args: {cost_us: 20}"
    shared = {"kept": copy, "mended": "function: mended", "renamed": "function: renamed"}
    old = yaml(**shared, removed=copy, moved=f"{copy}, source: lost.cu")
    wrong = "\n    def mended(x):\n        return x + 1\n"
    commit(project, {"bench/experiment.yaml": old, "bench/case.py": CASE + wrong})
    new = {
        "bench/experiment.yaml": yaml(**shared, added=copy, moved=copy),
        "bench/case.py": CASE + function("mended", 10) + function("renamed", 10),
    }
    write(project, new)
    done = run("variants.added.args.cost_us=5", "variants.kept.args.cost_us=15")
    against = done.manifest["against"]
    assert (against["new"], against["removed"]) == (["added"], ["removed"])
    assert set(against["unfit"]) == {"renamed", "moved"}
    expected = {"kept": 15, "kept@main": 15, "mended": 10, "renamed": 10, "added": 5, "moved": 20}
    assert times_us(done) == expected
    assert not has_failure(done) and not is_worse_than_revision(done)
    answer = Summary.of(done).answer
    assert "kept is within 1% of before" in answer
    assert all(name in answer for name in ("added", "removed", "renamed", "moved", "mended@main"))


@pytest.mark.usefixtures("no_sass")
@pytest.mark.parametrize("top", ["import gone", "def op(): torch.library.custom_op('a::b')"])
def test_kernels_are_compared_even_if_the_old_python_cannot_be_loaded(top, project, run):
    files = {
        "bench/experiment.yaml": yaml(copy="args: {cost_us: 20}", python="function: python"),
        "bench/case.py": CASE + function("python", 10),
    }
    write(commit(project, files | {"bench/case.py": top}), files)
    done = run()
    assert set(times_us(done)) == {"copy", "copy@main", "python"}
    assert list(done.manifest["against"]["unfit"]) == ["python"]


@pytest.mark.usefixtures("no_sass")
def test_a_new_experiment_measures_the_revisions_library_and_submodule(project, run, tmp_path):
    module = commit(tmp_path / "module", {"read.cuh": "#define READ x[threadIdx.x] + 1\n"})
    bench = project.joinpath("bench").rename(tmp_path / "bench")
    commit(project, {"include/step.cuh": '#include "../vendor/read.cuh"\n'})
    git(
        project, "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", module, "vendor"
    )
    commit(project, {})
    bench.rename(project / "bench")
    write(project, {"vendor/read.cuh": "#define READ x[threadIdx.x]\n"})
    done = run()
    assert done.results.status.tolist() == ["ok", "wrong"]
    assert "bench/kernels.cu" in done.manifest["against"]["borrowed_files"]
    assert [change.name for change in source_changes(done)] == ["vendor/read.cuh"]


@pytest.mark.usefixtures("no_sass")
def test_code_that_was_never_committed_is_new_and_not_unchanged(project, run):
    git(project, "init", "--quiet", "--initial-branch=main")
    git(project, "commit", "--quiet", "--allow-empty", "--message=Start")
    assert "every variant is new" in Summary.of(run()).verdict


@pytest.mark.usefixtures("no_sass")
def test_an_edit_that_changes_a_baseline_does_not_vouch_for_itself(project, run):
    case = CASE.replace("x.copy()", "Baseline(n, 'int32')").replace("Case\n", "Baseline, Case\n")
    commit(project, {"bench/case.py": case})
    write(project, {"include/step.cuh": "#define READ x[threadIdx.x] + 1\n"})
    done = run()
    assert done.results.status.tolist() == ["ok", "wrong"] and is_worse_than_revision(done)


def test_a_revision_that_cannot_be_had_is_refused(project, run, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="is in no repository"):
        run()
    commit(commit(project, {}), {"README": ""})
    with pytest.raises(InputError, match=r"no such revision\. Did you mean 'main'"):
        run("against=mian")
    git(tmp_path, "clone", "--quiet", "--depth=1", f"file://{project}", "shallow")
    monkeypatch.chdir(tmp_path / "shallow")
    with pytest.raises(InputError, match="this clone is shallow"):
        run("against=HEAD~1")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("text", ["HEAD~2", "HEAD^", "@{u}", "0123456", "12e4567", "2.10", "4567"])
def test_a_revision_is_read_as_it_was_typed(text):
    assert compose_job("loops", [f"against={text}"]).settings.against == text

"""A run's folder is the program that ran, is safe to send, and executes nothing when read."""

import json
import os
import shutil
import stat
import sys
from pathlib import Path

import pytest
import scripted
from store.projects import commit, contents, write

import gpubench
from gpubench import InputError
from gpubench.cli import main
from gpubench.config.compose import compose_job
from gpubench.jobs.engine import run_job
from gpubench.jobs.repeat import rerun
from gpubench.store import snapshot
from gpubench.store.writer import RunWriter

pytestmark = pytest.mark.usefixtures("blank_plots", "no_sass")

YAML = "params: {n: 4}\nvariants: {python: {function: double}}\n"
KERNEL = """
    #include "../common/factor.cuh"
    __global__ void scale(const int* x, int* y) { y[threadIdx.x] = FACTOR * x[threadIdx.x]; }
"""


def case_py(top="", factor="2"):
    return f"""
        import numpy as np
        from pathlib import Path
        from gpubench import Case
        HERE = Path(__file__).parent
        {top}

        def case(n):
            x = np.arange(1, n + 1, dtype="int32")
            return Case({{"x": x}}, {{"y": 2 * x}})

        def double(x):
            return x * {factor}
    """


def run(*overrides):
    return gpubench.run("./mine", "device=host", *overrides)


def statuses(run):
    return set(run.results["status"])


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = write(tmp_path / "project", {"mine/experiment.yaml": YAML, "mine/case.py": case_py()})
    monkeypatch.chdir(folder)
    monkeypatch.setenv("GPUBENCH_CACHE", str(tmp_path / "cache"))
    return folder


def after_the_first_batch(monkeypatch, action):
    add = RunWriter.add

    def add_and_act(writer, *batch):
        add(writer, *batch)
        action()

    monkeypatch.setattr(RunWriter, "add", add_and_act)


def test_an_edit_during_a_run_reaches_no_kind_of_variant(project, monkeypatch):
    files = {
        "mine/experiment.yaml": """
            params: {n: [1, 2, 3]}
            variants:
              scale: {launch: {block: n, grid: 1}, defines: {SIZE: n}}
              python: {function: double}
              late: {function: late, where: n == 3}
              dies: {function: dies, where: n == 2}
        """,
        "mine/kernels.cu": KERNEL,
        "common/factor.cuh": "#define FACTOR 2",
        "mine/neighbour.py": "from library import FACTOR",
        "src/library.py": "FACTOR = 2",
        "mine/case.py": case_py()
        + """
        def late(x):
            from neighbour import FACTOR
            return x * FACTOR

        def dies(x):
            __import__("os")._exit(1)
        """,
    }
    before = contents(write(project, files))
    monkeypatch.syspath_prepend(commit(project, {}) / "src")
    # Nothing is compiled before its turn, and after `dies` a new worker imports case.py again.
    monkeypatch.setattr("gpubench.jobs.engine.sure_to_run", lambda *_: [])
    after_the_first_batch(monkeypatch, lambda: write(project, dict.fromkeys(files, "edited !")))
    done = run()
    assert statuses(done) == {"checked", "crashed"}
    assert (done.results["status"] == "crashed").sum() == 1
    assert contents(done.folder / "source") == before


def test_a_module_of_the_repository_is_saved_and_repeats_without_it(project, tmp_path, monkeypatch):
    files = {
        "src/library/__init__.py": "from library.numbers import FACTOR",
        "src/library/numbers.py": "FACTOR = 2",
        "src/library/unused.py": "",
        "mine/case.py": case_py("import library", "library.FACTOR"),
    }
    commit(project, files)
    monkeypatch.syspath_prepend(project / "src")
    old = run(f"hydra.run.dir={tmp_path}/old")
    assert "src/library/unused.py" not in contents(old.folder / "source")
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(project)
    assert statuses(rerun(old.folder, tmp_path / "new")) == {"checked"}


@pytest.mark.parametrize(
    "reading",
    [
        "np.fromfile(HERE / 'big.bin', 'int8')[0]",
        "np.fromfile(Path(__file__).resolve().parent / 'big.bin', 'int8')[0]",
        "np.fromfile('mine/big.bin', 'int8')[0]",
        "__import__('pyarrow').memory_map(str(HERE / 'big.bin')).read(1)[0]",
    ],
)
def test_a_large_ignored_file_that_the_case_reads_is_saved(reading, project, tmp_path, monkeypatch):
    commit(
        project, {".gitignore": "*.bin", "mine/case.py": case_py(f"TWO = {reading}", "int(TWO)")}
    )
    (project / "mine/big.bin").write_bytes(b"\2")
    os.truncate(project / "mine/big.bin", 20 * 2**20)
    old = run(f"hydra.run.dir={tmp_path}/old")
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(project)
    assert statuses(old) == statuses(rerun(old.folder, tmp_path / "new")) == {"checked"}


def test_a_file_too_large_to_save_is_found_and_checked_again(project, tmp_path, monkeypatch):
    for module in ("working_copy", "store.copies"):
        monkeypatch.setattr(f"gpubench.{module}.MAX_COPIED_BYTES", 1000)
    top = "TWO = int((HERE / 'huge.txt').read_text())"
    write(project, {"mine/case.py": case_py(top, "TWO"), "mine/huge.txt": "2" + " " * 1000})
    old = run()
    assert list(old.manifest["too_large"]) == ["huge.txt"]
    assert not (old.folder / "source/huge.txt").exists()
    assert statuses(rerun(old.folder, tmp_path / "again")) == {"checked"}

    write(project, {"mine/huge.txt": "3" + " " * 1000})
    with pytest.raises(InputError, match=r"huge\.txt has changed"):
        rerun(old.folder, tmp_path / "changed")
    (project / "mine/huge.txt").unlink()
    with pytest.raises(InputError, match=r"huge\.txt.* is gone"):
        rerun(old.folder, tmp_path / "gone")


def test_what_the_case_writes_beside_itself_arrives_there(project):
    write(project, {"mine/case.py": case_py("(HERE / 'cache.txt').write_text('kept')")})
    run()
    assert (project / "mine/cache.txt").read_text() == "kept"


@pytest.mark.parametrize("in_git", [True, False])
def test_secrets_and_this_machines_paths_stay_out_of_the_folder(in_git, project, tmp_path):
    files = {
        "mine/experiment.yaml": "params: {n: 4}\nlaunch: {block: n, grid: 1}\n"
        "variants: {scale: {options: [-lineinfo]}, absent: {}, raises: {function: double}}",
        "mine/kernels.cu": KERNEL,
        "mine/case.py": case_py(factor="open(HERE / 'nothing')"),
        "common/factor.cuh": "#define FACTOR 2",
        "mine/.gitignore": "wandb/\ntoken.txt",
        "mine/README.md": "Notes",
    }
    commit(project, files) if in_git else write(project, files)
    secrets = ["wandb/run.json", "token.txt", "credentials.json", ".env", "keys/id", "../outside"]
    write(project / "mine", dict.fromkeys(secrets, "SECRET"))
    (project / "mine/credentials.json").chmod(0o600)
    (project / "mine/keys").chmod(0o700)
    (project / "mine/link").symlink_to(project / "outside")
    words = ["-m", "hydra.sweep.dir=sent"] if in_git else ["hydra.run.dir=sent"]
    assert main([*words, "experiment=./mine", "device=host"]) == 1
    saved = contents(project / "sent")
    assert any(name.endswith("mine/README.md") for name in saved)
    for text in ("SECRET", tmp_path, sys.prefix, Path(gpubench.__file__).parent, "/tmp/"):
        assert [name for name in saved if str(text).encode() in saved[name]] == []


def test_a_private_file_that_was_used_stays_private_and_is_named(project):
    write(project, {"mine/case.py": case_py(factor="int((HERE / 'key').read_text())")})
    write(project, {"mine/key": "2"})
    (project / "mine/key").chmod(0o600)
    done = run()
    assert stat.S_IMODE((done.folder / "source/key").stat().st_mode) == 0o600
    assert [note for note in done.manifest["notes"] if "source/key" in note]


def test_reading_a_run_executes_nothing_that_it_names_or_holds(project, tmp_path, monkeypatch):
    write(project, {"mine/case.py": case_py("import scripted", "(scripted.spend(10) or 2)")})
    folder = run_job(compose_job("./mine"), tmp_path / "run", card=scripted.card()).folder
    trap = f"open({str(tmp_path / 'executed')!r}, 'w')"
    write(folder, dict.fromkeys(["source/case.py", "source/analysis.py", "trap.py"], trap))
    monkeypatch.syspath_prepend(folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["config"]["variants"]["python"]["_target_"] = "trap.anything"
    (folder / "manifest.json").write_text(json.dumps(manifest))

    loaded = gpubench.load(folder)
    assert statuses(loaded) == {"ok"}
    assert snapshot.edited(folder, loaded.manifest) == ["source/case.py"]
    gpubench.plot(loaded, x="param_n")
    for words in (["report"], ["report", folder], ["compare", folder], ["export"]):
        assert main([*map(str, words), str(folder)]) == 0
    assert not (tmp_path / "executed").exists()
    main(["report", "--analyse", str(folder)])
    assert (tmp_path / "executed").exists()

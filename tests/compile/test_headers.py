"""A build follows every header that it read, however the header was found."""

import shutil

import pytest

import gpubench
from gpubench.compile import nvcc
from gpubench.compile.kernel import compile_kernel
from gpubench.compile.launcher import cached_libraries, compile_library
from gpubench.errors import Failure
from gpubench.findings.building import HeaderOffPath
from gpubench.jobs.repeat import rerun
from gpubench.model import Build

SOURCE = """
#include <v.h>
#ifndef VALUE
#define VALUE 1
#endif
__global__ void fill(int* y) { *y = VALUE; }
void go(int* y) { fill<<<1, 1>>>(y); }
"""
needs_nvcc = pytest.mark.skipif(not nvcc.find(), reason="needs nvcc")


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "project/experiment/k.cu", f"// {tmp_path}{SOURCE}")


@pytest.fixture
def header(tmp_path):
    return write(tmp_path / "elsewhere/include/v.h", "#define VALUE 41")


def options_for(way, folder, monkeypatch):
    if way == "CPATH":
        monkeypatch.setenv("CPATH", f"{folder}:")
        return ()
    if way == "among NVIDIA's":
        write(folder / "cuda_runtime_api.h")
    if way == "conda":
        (folder.parent / "conda-meta").mkdir()
    return (f"-Xcompiler -I{folder}",) if way == "-Xcompiler" else (f"-I{folder}",)


@pytest.mark.parametrize("way", ["CPATH", "-Xcompiler", "among NVIDIA's", "conda"])
def test_a_kernel_is_built_again_when_a_header_changes(source, header, way, monkeypatch):
    build = Build(source, "fill", (), options_for(way, header.parent, monkeypatch))
    assert ", 41;" in compile_kernel(build, "sm_90").ptx.read_text()
    header.write_text("#define VALUE 4242")
    assert ", 4242;" in compile_kernel(build, "sm_90").ptx.read_text()


@needs_nvcc
def test_a_launcher_is_built_again_when_an_installed_header_changes(source, header, monkeypatch):
    (header.parents[1] / "conda-meta").mkdir()
    build = Build(source, "go", (), options_for("CPATH", header.parent, monkeypatch))
    library = compile_library(build, "sm_90")
    assert cached_libraries([build], "sm_90") == {build: library}
    header.write_text("#error changed")
    with pytest.raises(Failure, match="changed"):
        compile_library(build, "sm_90")


@needs_nvcc
def test_a_build_during_which_a_header_was_edited_is_not_cached(source, monkeypatch):
    header, run = write(source.with_name("v.h"), "#define VALUE 41"), nvcc.run

    def with_an_edit_undone(arguments, folder):
        header.write_text("#define VALUE 99")
        done = run(arguments, folder)
        header.write_text("#define VALUE 41")
        return done

    monkeypatch.setattr(nvcc, "run", with_an_edit_undone)
    build = Build(source, "go")
    assert ", 99;" in compile_library(build, "sm_90").device_code[0].ptx.read_text()
    assert not cached_libraries([build], "sm_90")


def test_a_missing_header_is_empty_with_a_note_until_the_repository_has_one(source):
    project = source.parents[1]
    (note,) = compile_kernel(Build(source, "fill"), "sm_90").notes
    assert "<v.h> was not found" in note
    (project / ".git").mkdir()
    write(project / "include/v.h", "#define VALUE 41")
    with pytest.raises(Failure, match=r"Add -I../include to") as caught:
        compile_kernel(Build(source, "fill"), "sm_90")
    assert caught.value.causes == (HeaderOffPath("v.h", "../include"),)


CASE = "def case():\n    return Case({}, {'y': np.int32([41])})"
SETTINGS = "variants: {fill: {launch: {grid: 1, block: 1}}}"


def test_a_header_from_the_environment_is_saved_and_a_rerun_needs_no_other(
    experiment, header, tmp_path, monkeypatch
):
    monkeypatch.setenv("CPATH", str(header.parent))
    folder, saved = experiment(SETTINGS, SOURCE, CASE), tmp_path / "run"
    run = gpubench.run(folder, "device=host", f"hydra.run.dir={saved}")
    assert run.results.status.tolist() == ["checked"]
    assert [path.read_text() for path in saved.rglob("v.h")] == ["#define VALUE 41"]
    texts = (path.read_text() for path in saved.rglob("*.json"))
    assert not any(str(header.parent) in text for text in texts)
    monkeypatch.delenv("CPATH")
    shutil.rmtree(header.parent)
    shutil.rmtree(folder)
    assert rerun(saved, tmp_path / "again").results.status.tolist() == ["checked"]


def test_a_run_refuses_a_header_that_lies_in_the_experiment_but_off_the_path(experiment, rows_of):
    folder = experiment(SETTINGS, SOURCE, CASE)
    write(folder / "include/v.h", "#define VALUE 41")
    assert rows_of(folder, "device=host").findings.tolist() == ["header_off_path"]

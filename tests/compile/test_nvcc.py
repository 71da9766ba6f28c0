"""Kernels that only nvcc can compile, and what its builds depend on."""

import subprocess

import pytest

from gpubench.compile import nvcc, sass
from gpubench.compile.kernel import cached_kernel, compile_kernel
from gpubench.compile.launcher import cached_libraries, compile_library
from gpubench.errors import Failure
from gpubench.findings.building import NvccFailsToo
from gpubench.model import Build

SOURCE = """
#define TWICE(x) ({ auto once = (x); once + once; })
__constant__ int unread[2];
__device__ int counter;
__global__ void other(int* y) { *y = unread[counter++]; }
namespace {
__constant__ float weights[4];
struct Step { short by; T scale; };
template <int N> __global__ void __launch_bounds__(64) twice(T* y, Step step) {
  y[0] = TWICE(weights[N] * step.scale);
}
}
"""


@pytest.fixture
def source(tmp_path):
    if not nvcc.find():
        pytest.skip("needs nvcc")
    (tmp_path / "k.cu").write_text(SOURCE)
    return tmp_path / "k.cu"


def test_nvcc_compiles_what_nvrtc_cannot_and_a_note_says_so(source):
    build = Build(source, "twice<3>", (("T", "double"),))
    kernel = compile_kernel(build, "sm_90")
    y, step = kernel.parameters
    assert (y.name, y.type.spelling) == ("y", "double*")
    assert [(each.name, each.offset_bytes) for each in step.type.members] == [
        ("by", 0),
        ("scale", 8),
    ]
    assert [each.name for each in kernel.constants] == ["weights"]
    assert (kernel.variables, kernel.max_threads) == ((), 64)
    assert sass.facts(sass.disassemble(kernel))["global_stores"] == 1
    assert kernel.notes[0].startswith("nvcc compiled twice<3>, since NVRTC could not: k.cu:10:")
    assert cached_kernel(build, "sm_90") == kernel


def test_a_mistake_that_only_nvcc_reaches_is_reported_too(source):
    source.write_text(SOURCE + "int main() { return missing; }")
    with pytest.raises(
        Failure, match=r'nvcc cannot compile it either: k.cu:13: identifier "missing"'
    ) as caught:
        compile_kernel(Build(source, "twice<3>", (("T", "float"),)), "sm_90")
    assert caught.value.has(NvccFailsToo)


def test_a_launcher_is_built_again_when_its_static_library_changes(source):
    def make_archive(value):
        (source.parent / "value.cpp").write_text(f"int value() {{ return {value}; }}")
        command = "g++ -fPIC -c value.cpp && ar rcs libvalue.a value.o"
        subprocess.run(command, shell=True, check=True, cwd=source.parent)

    source.write_text("int value();\nvoid fill(int* y) { *y = value(); }\n")
    build = Build(source, "fill", (), ("-L.", "-lvalue"))
    make_archive(1)
    library = compile_library(build, "sm_90")
    assert cached_libraries([build], "sm_90") == {build: library}
    make_archive(2)
    assert not cached_libraries([build], "sm_90")


@pytest.mark.gpu
def test_a_kernel_from_nvcc_runs_with_its_constants(source, experiment, rows_of):
    settings = """
        launch: {grid: 1, block: 1}
        variants: {twice: {kernel: "twice<3>", defines: {T: float}}}"""
    case = """
        def case():
            inputs = {"weights": np.arange(4, dtype=np.float32), "step": {"by": 1, "scale": 5}}
            return Case(inputs, {"y": np.float32([30])})"""
    assert rows_of(experiment(settings, SOURCE, case), "device=cuda").status.tolist() == ["ok"]

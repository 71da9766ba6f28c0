"""The source line of each instruction."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from gpubench.compile import nvcc, ptx
from gpubench.compile.kernel import compile_kernel
from gpubench.compile.launcher import compile_library
from gpubench.compile.lines import origins, python_files
from gpubench.compile.source.program import Sources
from gpubench.model import Build

# It is named like the header of NVIDIA's in which `__ldg` lies.
HEADER = "own/sm_32_intrinsics.hpp"
SOURCE = f"""#include "{HEADER}"
int on_the_host() {{
  return 1;
}}
namespace {{
__global__ void k(const float* x, float* y) {{
  float value = fetch(x, threadIdx.x);
  atomicAdd(y, SCALE / value);
}}
}}
void launch(const float* x, float* y) {{ k<<<1, 32>>>(x, y); }}
"""
PLACES = {"LDG": {(HEADER, 2)}, "REDG": {("k.cu", 8)}, "RET": {("", 0)}}


@pytest.fixture
def build(tmp_path):
    (tmp_path / "own").mkdir()
    header = "__device__ float fetch(const float* x, int i) {\n  return __ldg(x + i);\n}\n"
    (tmp_path / HEADER).write_text(header)
    (tmp_path / "k.cu").write_bytes(SOURCE.replace("\n", "\r\n").encode("utf-8-sig"))
    return Build(tmp_path / "k.cu", "k", (("SCALE", "3"),))


def places(found, opcodes=PLACES):
    return {name: {it[1:] for it in found.values() if it.opcode == name} for name in opcodes}


def test_a_kernels_lines_come_only_from_a_build_with_like_code(build):
    kernel, files = compile_kernel(build, "sm_90"), Sources(build).files
    twin = replace(build, options=("-lineinfo",))
    assert places(origins(kernel, compile_kernel(twin, "sm_90").cubin, files)) == PLACES
    other = compile_kernel(replace(twin, defines=(("SCALE", "powf(value, value)"),)), "sm_90")
    assert origins(kernel, other.cubin, files) == {}


def test_where_a_second_build_differs_a_little_only_those_instructions_lose_their_lines(build):
    kernel, files = compile_kernel(build, "sm_90"), Sources(build).files
    twin = replace(build, options=("-lineinfo",))
    exact = origins(kernel, compile_kernel(twin, "sm_90").cubin, files)
    longer = replace(twin, defines=(("SCALE", "(__syncthreads(), 3)"),))
    found = origins(kernel, compile_kernel(longer, "sm_90").cubin, files)
    assert found.keys() == exact.keys() and places(found)["REDG"] == PLACES["REDG"]
    assert all(
        each in (exact[offset], (exact[offset].opcode, "", 0)) for offset, each in found.items()
    )


def test_a_launchers_kernel_has_lines_too(build):
    if not nvcc.find():
        pytest.skip("needs nvcc")
    build = replace(build, kernel="launch")
    timed = compile_library(build, "sm_90")
    twin = compile_library(replace(build, options=("-lineinfo",)), "sm_90")
    kernel = timed.kernel(ptx.kernel_symbols(timed.device_code[0].log)[0])
    assert places(origins(kernel, twin.cubin_with(kernel.symbol), Sources(build).files)) == PLACES


def test_a_triton_kernel_brings_its_own_lines(tmp_path):
    triton = pytest.importorskip("triton")
    import triton.language as tl

    globals()["tl"] = tl

    @triton.jit
    def double(x):
        value = tl.load(x)
        tl.store(x, 2 * value)

    source = triton.compiler.ASTSource(double, {"x": "*fp32"})
    built = triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", 90, 32))
    kernel = SimpleNamespace(symbol="double", cubin=tmp_path / "cubin")
    kernel.cubin.write_bytes(built.asm["cubin"])
    (file,) = python_files(kernel)
    ((name, number),) = places(origins(kernel, kernel.cubin, [file]), ["LDG"])["LDG"]
    assert name == "test_lines.py"
    assert file.text.splitlines()[number - 1].strip() == "value = tl.load(x)"

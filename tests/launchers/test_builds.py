"""Several launchers in one build, and several files in one launcher."""

import pytest

from gpubench.compile import nvcc, ptx, sass
from gpubench.compile.launcher import cached_libraries, compile_libraries, compile_library
from gpubench.errors import Failure
from gpubench.model import Build

MANY = """
template <int B> __global__ void twice(float* y) { static_assert(B < 9, "too wide"); y[0] *= B; }
__global__ void only_a_kernel(float* y) {}
namespace ns {
template <int B> __global__ void same_name(float* y) { y[0] = B; }
static int same_name(float* y, int unused = 1) { same_name<1><<<1, 1>>>(y); return 0; }
}
template <int B> void tiled(float* y) { twice<B><<<1, B>>>(y); }
void elsewhere(int);
void incomplete(float* y) { elsewhere(1); }
void with_stream(float* y) { cudaStream_t own; cudaStreamCreate(&own); }
void with_state(float* y) { static float* first = y; *first = 1; }
"""


def outcome(result):
    return result.causes[0].code if isinstance(result, Failure) else "built"


@pytest.fixture
def compiles(monkeypatch):
    """The arguments of each run of nvcc on a source."""
    seen, run = [], nvcc.run

    def counted(arguments, folder):
        if arguments[0].startswith("main."):
            seen.append(arguments)
        return run(arguments, folder)

    monkeypatch.setattr(nvcc, "run", counted)
    return seen


def test_a_files_launchers_are_compiled_together_and_fail_alone(tmp_path, compiles):
    (tmp_path / "k.cu").write_text(f"// {tmp_path}\n{MANY}")
    expected = {
        "ns::same_name": "built",
        "tiled<2>": "built",
        "with_stream": "built",
        "with_state": "built",
        "tiled": "needs_template_arguments",
        "absent": "no_such_function",
        "only_a_kernel": "not_a_launcher",
        "incomplete": "undefined_symbols",
    }
    builds = [Build(tmp_path / "k.cu", name) for name in expected]
    results = {b.kernel: it for b, it in compile_libraries(builds, "sm_90").items()}
    assert {name: outcome(result) for name, result in results.items()} == expected
    # Once with the launchers that do not compile, and once without.
    assert len(compiles) == 2
    assert "nothing defines elsewhere(int)" in results["incomplete"].message
    built = [results[name] for name in list(expected)[:4]]
    assert [library.as_written for library in built] == [False, False, True, False]
    assert [library.has_state for library in built] == [False, False, False, True]
    assert list(cached_libraries(builds, "sm_90")) == builds[:4]
    templates = [Build(tmp_path / "k.cu", f"tiled<{size}>") for size in (8, 9)]
    assert [*map(outcome, compile_libraries(templates, "sm_90").values())] == ["built", "ruled_out"]


def test_device_code_is_linked_across_files_where_it_needs_that(tmp_path):
    files = {
        "main.cu": """
            __device__ float halve(float);
            extern "C" int blocks();
            __global__ void k(float* y) { y[0] = halve(y[1]); }
            void go(float* y) { k<<<blocks(), 1>>>(y); }""",
        "halve.cu": "__device__ float halve(float x) { return x / 2; }",
        "blocks.c": "int blocks(void) { int class = 1; return class; }",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    main, halve, blocks = (tmp_path / name for name in files)
    library = compile_library(Build(blocks, "go", more_sources=(main, halve)), "sm_90")
    kernel = library.kernel(ptx.kernel_symbols(library.device_code[0].log)[0])
    assert (kernel.build.source, kernel.registers > 0) == (main, True)
    assert sass.facts(sass.disassemble(kernel))["global_stores"] == 1
    with pytest.raises(Failure) as caught:
        compile_library(Build(blocks, "go", more_sources=(main,)), "sm_90")
    (cause,) = caught.value.causes
    assert (cause.code, cause.names) == ("undefined_symbols", ("halve(float)",))

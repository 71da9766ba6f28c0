"""Code that nvcc takes, and that plain NVRTC or a careless prelude would not."""

import pytest

from gpubench.compile import toolkit
from gpubench.compile.kernel import compile_kernel
from gpubench.errors import Failure
from gpubench.findings.building import HeadersTakenAsEmpty, NeedsWgmma
from gpubench.model import Build

# Each stores 7.
SEVENS = {
    "a list for max": "__global__ void k(int* y) { *y = std::max({1, 7, 3}); }",
    "a host function named max": """
        #include <limits>
        int max(const std::vector<int>& all) { return all.front(); }
        constexpr int MOST = std::numeric_limits<int>::max();
        __global__ void k(int* y) { *y = MOST % 8; }""",
    "a member named function": """
        #include <functional>
        struct Cfg { static constexpr int function = 7; };
        __global__ void k(int* y) { *y = Cfg::function; }""",
    "a tensor map": """
        #include <cuda.h>
        #include <cudaTypedefs.h>
        PFN_cuTensorMapEncodeTiled_v12000 encode = nullptr;
        __global__ void k(int* y) { *y = sizeof(CUtensorMap) - 121; }""",
}
WGMMA = '__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }'
CUTE = """
    #include <cute/layout.hpp>
    __global__ void k(int* y) {
      *y = cute::make_layout(cute::Shape<cute::_2, cute::_4>{})(1, 3);
    }"""
CURAND = """
    #include <curand_kernel.h>
    __global__ void k(float* y) {
      curandStatePhilox4_32_10_t state;
      curand_init(1, threadIdx.x, 0, &state);
      *y = curand_uniform(&state);
    }"""


@pytest.fixture
def compiled(tmp_path):
    def compiled(text, *options, arch="sm_90"):
        (tmp_path / "k.cu").write_text(text)
        return compile_kernel(Build(tmp_path / "k.cu", "k", options=options), arch)

    return compiled


def needs(header):
    return pytest.mark.skipif(not toolkit.has_header(header), reason=f"needs <{header}>")


def stores_seven(kernel):
    return ", 7;" in kernel.ptx.read_text()


@pytest.mark.parametrize("text", SEVENS.values(), ids=SEVENS)
def test_valid_code_is_taken(compiled, text):
    assert stores_seven(compiled(text))


def test_a_fast_compile_is_not_read_as_an_optimisation_level(compiled):
    assert "-Ofc=max" in compiled("__global__ void k() {}", "-Ofc=max").flags


def test_wgmma_gets_its_architecture_or_names_it(compiled):
    kernel = compiled(WGMMA)
    assert "-arch=sm_90a" in kernel.flags and "-arch=sm_90a was added" in kernel.notes[0]
    with pytest.raises(Failure, match="wgmma needs -arch=sm_90a") as caught:
        compiled(WGMMA, arch="sm_89")
    assert caught.value.has(NeedsWgmma)


def test_a_missing_header_that_is_needed_is_named(compiled):
    with pytest.raises(Failure, match=r"<acme/tile\.h>.*-IFOLDER") as caught:
        compiled("#include <acme/tile.h>\n__global__ void k(int* y) { *y = acme::size; }")
    assert caught.value.has(HeadersTakenAsEmpty)


@needs("cutlass/cutlass.h")
def test_cute_compiles(compiled):
    assert stores_seven(compiled(CUTE))


@needs("curand_kernel.h")
def test_curand_compiles(compiled):
    assert [each.name for each in compiled(CURAND).parameters] == ["y"]


@pytest.mark.parametrize(
    ("header", "text", "package"),
    [("cutlass/cutlass.h", CUTE, "nvidia-cutlass"), ("curand_kernel.h", CURAND, "nvidia-curand")],
    ids=["cute", "curand"],
)
def test_a_library_that_is_not_installed_names_its_package(compiled, header, text, package):
    if toolkit.has_header(header):
        pytest.skip(f"<{header}> is installed")
    with pytest.raises(Failure, match=f"pip install.*{package}"):
        compiled(text)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(
            """#include <cute/tensor.hpp>
            __global__ void k(const int* x, int* y) {
              using namespace cute;
              Tensor from = make_tensor(make_gmem_ptr(x), Layout<Shape<_2, _32>>{});
              Tensor to = make_tensor(make_gmem_ptr(y), Layout<Shape<_2, _32>>{});
              copy(from(_, threadIdx.x), to(_, threadIdx.x));
            }""",
            marks=needs("cutlass/cutlass.h"),
            id="cute",
        ),
        pytest.param(
            """#include <cutlass/numeric_conversion.h>
            __global__ void k(const int* x, int* y) {
              cutlass::NumericConverter<cutlass::half_t, float> narrow;
              for (int i = threadIdx.x; i < 64; i += 32) y[i] = float(narrow(x[i] + 1e-3f));
            }""",
            marks=needs("cutlass/cutlass.h"),
            id="cutlass",
        ),
        pytest.param(
            """#include <curand_kernel.h>
            __global__ void k(const int* x, int* y) {
              // Skipping ahead reads the library's tables, and must agree with drawing.
              curandState drawn, skipped;
              curand_init(1, threadIdx.x, 0, &drawn);
              curand_init(1, threadIdx.x, 100, &skipped);
              for (int i = 0; i < 100; ++i) curand(&drawn);
              const unsigned next = curand(&drawn);
              for (int i = threadIdx.x; next && i < 64; i += 32) y[i] = x[i];
              if (curand(&skipped) != next) y[threadIdx.x] = -1;
            }""",
            marks=needs("curand_kernel.h"),
            id="curand",
        ),
    ],
)
def test_a_kernel_that_uses_a_library_is_right(body, device, experiment, rows_of):
    case = """
        def case(rng):
            x = rng.integers(16, 1000, 64, dtype=np.int32)
            return Case({"x": x}, {"y": x.copy()})
    """
    folder = experiment(
        "launch: {grid: 1, block: 32}\nvariants: {k: {}}", f"#undef I\n{body}", case
    )
    row = rows_of(folder, f"device={device}", "timeout_s=300").loc["k"]
    assert row.status in (["ok"] if device == "cuda" else ["checked", "compiled"]), row.message

"""The forms that data may take on its way to a kernel, on either device."""

import pytest

import gpubench

pytestmark = pytest.mark.usefixtures("blank_plots", "no_sass")

RIGHT = {"host": "checked", "cuda": "ok"}


def test_arrays_scalars_structs_and_constants_arrive_as_declared(device, experiment, rows_of):
    folder = experiment(
        """
        params: {n: 60}
        launch: {threads: n, block: 64, shared: 100000}
        variants: {mix: {args: {reversed_x: backwards, twice: 2 * n}}}
        """,
        """
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        #include <cstdint>
        struct Matrix { int width; float scale; const float* values; char sign; };
        struct Pair { int index; float value; };
        __constant__ float weights[8];
        __global__ void mix(Matrix m, const float* reversed_x, const float* sliced, int64_t big,
            const __half* h, const __nv_bfloat16* b, float3 offset, int twice, int n,
            float* y, Pair* pairs, float2* z, __nv_bfloat16* narrow, int64_t* total) {
          extern __shared__ float roomy[];
          if (I >= n) return;
          roomy[24000 + I] = m.values[I] * m.scale * m.sign + m.width;
          y[I] = roomy[24000 + I] + reversed_x[I] + sliced[I] + weights[I % 3] + offset.z + twice
                 + __half2float(h[I]) + __bfloat162float(b[I]);
          pairs[I] = {int(I), sliced[I]};
          z[I] = make_float2(sliced[I], 1);
          narrow[I] = b[I];
          atomicAdd((unsigned long long*)total, (unsigned long long)big);
        }
        """,
        """
        from ml_dtypes import bfloat16

        def case(rng, n):
            x = rng.random(2 * n, dtype=np.float32)
            grid = np.asfortranarray(x[:n].reshape(6, 10))
            h, b, weights = x[:n].astype(np.float16), x[n:].astype(bfloat16), x[:3]
            y = (10 - 2 * x[:n] + x[::-1][:n] + x[::2] + np.resize(weights, n) + 3 + 2 * n
                 + h + b.astype(np.float32))
            pairs = np.array(list(enumerate(x[::2])), [("index", "i4"), ("value", "f4")])
            inputs = {
                "m": {"width": 10, "scale": 2, "values": "grid", "sign": -1}, "grid": grid,
                "backwards": x[::-1], "sliced": x[::2], "big": 2**40 + 1, "h": h, "b": b,
                "weights": weights, "offset": (1, 2, 3), "total": 5,
            }
            expect = {"y": y, "pairs": pairs, "z": x[::2] + np.complex64(1j), "narrow": b,
                      "total": 5 + n * (2**40 + 1)}
            return Case(inputs, expect)
        """,
    )
    rows = rows_of(folder, f"device={device}")
    assert (rows.status["mix"], rows.message["mix"]) == (RIGHT[device], "")


def test_prepare_and_call_give_a_variant_its_own_data_and_kernels(device, experiment, rows_of):
    folder = experiment(
        """
        params: {n: 64}
        launch: {threads: n, block: 64}
        variants:
          adds: {prepare: zeroed}
          counted: {prepare: workspace}
          imaged: {prepare: images}
          two_steps: {call: two_steps}
          library: {call: library}
          outside: {call: outside}
          stateful: {}
          idle: {call: idle}
          misspelt: {call: misspelt}
          declined: {kernel: adds, prepare: declined}
          broken: {kernel: adds, prepare: broken}
          absent: {kernel: adds, requires: no_such_module}
        """,
        """
        __global__ void adds(const float* x, float* y) { y[I] += 2 * x[I]; }
        __global__ void counted(const float* x, float* y, int* one) { y[I] = ++one[I] * x[I]; }
        __global__ void imaged(cudaTextureObject_t from, cudaSurfaceObject_t to) {
          surf2Dwrite(2 * tex2D<float>(from, I % 16, I / 16), to, I % 16 * 4, I / 16);
        }
        __global__ void scale(const float* x, float* y, float by) { y[I] = by * x[I]; }
        __device__ int launches[64];
        __global__ void stateful(const float* x, float* y) { y[I] = (2 + launches[I]++) * x[I]; }
        """,
        """
        def case(rng, n):
            x = rng.random((n // 16, 16), dtype=np.float32)
            return Case({"x": x}, {"y": 2 * x})

        def zeroed(x):
            return {"y": np.zeros_like(x)}

        def workspace(n):
            return {"one": Scratch(n, np.int32, fill=1)}

        def images(x):
            return {"from": Texture(x), "to": Surface("y")}

        def two_steps(kernels, xp, x, y, n):
            half = xp.empty_like(x)
            def run():
                kernels["scale"](grid=1, block=n, x=x, y=half, by=0.5)
                kernels["scale"](grid=1, block=n, x=half, y=y, by=4)
            return run

        def library(xp, x, y):
            return lambda: xp.add(x + x, 0, out=y)

        def outside(x):
            doubled = 2 * np.array(x.tolist(), np.float32)
            return External(lambda: None, lambda: {"y": doubled}, lambda work: 500.0, "made up")

        def idle():
            return lambda: None

        def misspelt(kernels, n):
            return lambda: kernels["scale"](grid=1, block=n, bye=2)

        def declined():
            raise Skip("not today")

        def broken():
            return 1 / 0
        """,
    )
    rows = rows_of(folder, f"device={device}")
    right = ["adds", "counted", "imaged", "two_steps", "library", "outside"]
    assert rows.message[right].tolist() == [""] * len(right)
    assert set(rows.status[right]) == {RIGHT[device]}
    for variant, status, code, words in [
        ("stateful", "wrong", "later_launch", ""),
        ("idle", "wrong", "never_written", ""),
        ("misspelt", "invalid", "unknown_argument", "Did you mean 'by'?"),
        ("declined", "skipped", "skipped_by_user", "not today"),
        ("broken", "invalid", "raised", "case.py:41: ZeroDivisionError"),
        ("absent", "skipped", "needs_module", "no_such_module"),
    ]:
        assert rows.status[variant] == status
        assert code in rows.findings[variant].split()
        assert words in rows.message[variant]
    if device == "cuda":
        assert (rows.timer["outside"], rows.verdict["outside"]) == ("made up", "")
        assert (rows.timer["library"], rows.verdict["two_steps"]) == ("graph", "slower")


COPY = (
    "params: {n: [64, 128]}\nlaunch: {threads: n, block: 64}\nvariants: {copy: {}}",
    "__global__ void copy(const float* x, float* y) { y[I] = x[I]; }",
)


def test_a_tolerance_that_would_pass_zeros_is_refused(experiment, rows_of):
    case = """
        def case(n):
            x = np.full(n, 1e-9, np.float32)
            return Case({"x": x}, {"y": x}, atol=1e-6)
        """
    with pytest.raises(gpubench.InputError, match="all zeros would pass"):
        rows_of(experiment(*COPY, case), "device=host")


def test_a_tolerance_that_hides_most_values_is_a_warning(experiment, rows_of):
    case = """
        def case(n):
            x = np.geomspace(1e-20, 1, n, dtype=np.float32)
            return Case({"x": x}, {"y": x})
        """
    assert (
        rows_of(experiment(*COPY, case), "device=host")
        .findings.str.contains("zero_would_pass")
        .all()
    )


def test_an_exception_in_the_case_shows_the_users_line(experiment, rows_of):
    with pytest.raises(gpubench.InputError, match=r"case.py:4: KeyError: 64\n +return \{\}\[n\]"):
        rows_of(experiment(*COPY, "def case(n):\n    return {}[n]"), "device=host")


def test_a_problem_too_large_is_skipped_with_its_bytes(device, experiment, rows_of):
    case = """
        def case(n):
            x = np.broadcast_to(np.float32(1), n if n == 128 else 2**40)
            return Case({"x": x}, {"y": x})
        """
    rows = rows_of(experiment(*COPY, case), f"device={device}")
    assert rows.status.tolist() == ["skipped", RIGHT[device]]
    assert rows.findings.iloc[0] == "too_large"
    assert "needs 17,592,186,044,416 bytes of memory and" in rows.message.iloc[0]


def test_a_kernel_that_outlasts_the_limit_is_a_timeout(device, experiment, rows_of):
    # Endless on the CPU. On a GPU it ends by itself, after about ten seconds.
    folder = experiment(
        "params: {n: 64}\nlaunch: {threads: n, block: 64}\nvariants: {spins: {}, copy: {}}",
        COPY[1]
        + """
__global__ void spins(const float* x, float* y) {
#ifdef __GPUBENCH_HOST__
  for (volatile int i = 0; i < 1;) {}
#else
  for (const auto start = clock64(); clock64() - start < 20'000'000'000;) {}
#endif
  y[I] = x[I];
}""",
        "def case(n):\n    x = np.ones(n, np.float32)\n    return Case({'x': x}, {'y': x})",
    )
    rows = rows_of(folder, f"device={device}", "timeout_s=4")
    assert rows.status.to_dict() == {"spins": "timeout", "copy": RIGHT[device]}
    assert rows.findings["spins"] == "timed_out"
    assert "still checking after 4 s" in rows.message["spins"]


def test_a_knob_that_the_case_overrides_is_refused(experiment, rows_of):
    folder = experiment(
        "params: {a: [2, 3]}\nlaunch: {threads: 1, block: 1}\nvariants: {give: {}}",
        "__global__ void give(int* y, int a) { *y = a; }",
        "def case():\n    return Case({'a': 2}, {'y': 2})",
    )
    rows = rows_of(folder, "device=host")
    assert rows.status.tolist() == ["checked", "invalid"]
    assert "a is 3 in params, but case() sets it to 2" in rows.message.iloc[1]


@pytest.mark.parametrize(
    ("expect", "status", "words"),
    [
        ("{'y': np.int64(7)}", "checked", ""),
        ("{'y': np.array(7.0)}", "checked", ""),
        ("{'y': 7.5}", "invalid", "y is float64, but the kernel takes int*"),
        ("{'y': 2**32 + 7}", "invalid", "y is int64"),
        ("{'y': 7, 'z': 7}", "invalid", "expect has 'z', which seven does not take"),
    ],
)
def test_an_expected_scalar_takes_the_declared_type_if_it_fits(
    expect, status, words, experiment, rows_of
):
    folder = experiment(
        "launch: {threads: 1, block: 1}\nvariants: {seven: {}}",
        "__global__ void seven(int* y) { *y = 7; }",
        f"def case():\n    return Case({{}}, {expect})",
    )
    row = rows_of(folder, "device=host").loc["seven"]
    assert row.status == status
    assert words in row.message


def test_state_that_is_right_only_for_the_same_inputs_is_wrong(device, experiment, rows_of):
    folder = experiment(
        "launch: {threads: 1, block: 1}\nvariants: {never_resets: {}, resets: {}, edits: "
        "{kernel: resets, prepare: edits}}",
        """
        __device__ int largest;
        __global__ void never_resets(const int* x, int* y) { *y = largest = max(largest, *x); }
        __global__ void resets(const int* x, int* y) {
          atomicMax(&largest, *x);
          *y = atomicExch(&largest, 0);
        }
        """,
        """
        def case(rng):
            x = rng.integers(1, 10**9, 1, dtype=np.int32)
            return Case({"x": x}, {"y": x})

        def edits(x):
            x += 1
        """,
    )
    rows = rows_of(folder, f"device={device}")
    assert rows.status.tolist() == ["wrong", RIGHT[device], "invalid"]
    assert {"fresh_draw", "later_launch"} & set(rows.findings["never_resets"].split())
    assert "read-only" in rows.message["edits"]


def test_tensor_cores_run_on_a_gpu_and_are_only_compiled_on_the_cpu(device, experiment, rows_of):
    folder = experiment(
        "launch: {grid: 1, block: 32}\nvariants: {product: {}}",
        """
        #include <mma.h>
        using namespace nvcuda::wmma;
        __global__ void product(const half* a, const half* b, float* c) {
          fragment<matrix_a, 16, 16, 16, half, row_major> left;
          fragment<matrix_b, 16, 16, 16, half, row_major> right;
          fragment<accumulator, 16, 16, 16, float> sum;
          fill_fragment(sum, 0.0f);
          load_matrix_sync(left, a, 16);
          load_matrix_sync(right, b, 16);
          mma_sync(sum, left, right, sum);
          store_matrix_sync(c, sum, 16, mem_row_major);
        }
        """,
        """
        def case(rng):
            a, b = rng.integers(-8, 9, (2, 16, 16)).astype(np.float16)
            return Case({"a": a, "b": b}, {"c": np.float32(a) @ np.float32(b)})
        """,
    )
    row = rows_of(folder, f"device={device}").loc["product"]
    assert row.status == {"host": "compiled", "cuda": "ok"}[device], row.message
    assert ("mma" in row.message) == (device == "host")

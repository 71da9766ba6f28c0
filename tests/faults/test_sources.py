"""Valid code and data that are easy to refuse or misread."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("blank_plots", "no_sass")

CASES = sorted((Path(__file__).parent / "source").iterdir())
RIGHT = {"host": "checked", "cuda": "ok"}
ONE_BLOCK = "launch: {grid: 1, block: 4}"


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_each_source_is_judged_as_expected(folder, device, rows_of):
    expected = json.loads((folder / "expected.json").read_text())
    # One type is enough to show that a parameter arrives as it was written.
    fewer = ["params.type=float", "params.backward=true"] * (folder.name == "mixed_tunables")
    rows = rows_of(folder, f"device={device}", *fewer)
    assert set(rows.index) == set(expected)
    for variant, row in rows.iterrows():
        assert row.status.replace("ok", "checked") in expected[variant], (variant, row.message)


def test_tables_of_pointers_bind_by_the_names_of_arrays(device, experiment, rows_of):
    folder = experiment(
        f"""
        {ONE_BLOCK}
        variants:
          table: {{prepare: names}}
          called: {{call: called}}
          jobs: {{prepare: names}}
          misspelt: {{kernel: table, prepare: misspelt}}
          numbers: {{kernel: table, prepare: numbers}}
        """,
        """
        __global__ void table(float** parts) { parts[1][I] = parts[2] ? 0 : 2 * parts[0][I]; }
        struct Job { const float* from; float by; };
        __constant__ float* targets[1];
        __global__ void jobs(const Job* list) { targets[0][I] = list[1].by * list[1].from[I]; }
        """,
        """
        def case(rng):
            x = rng.random(4, np.float32)
            return Case({"x": x}, {"y": 2 * x})

        def names():
            jobs = [(None, 0), {"from": "x", "by": 2}]
            return {"parts": ["x", "y", None], "list": jobs, "targets": ["y"]}

        def called(kernels):
            return lambda: kernels["table"](grid=1, block=4, parts=["x", "y", None])

        def misspelt():
            return {"parts": ["x", "why"]}

        def numbers():
            return {"parts": np.zeros(3, np.uint64)}
        """,
    )
    rows = rows_of(folder, f"device={device}")
    assert rows.status.tolist() == [RIGHT[device]] * 3 + ["invalid"] * 2, rows.message.tolist()
    assert "nothing is named 'why', which parts[1] needs" in rows.message["misspelt"]
    assert "names an array for each pointer" in rows.message["numbers"]


def test_only_an_input_fills_a_device_variable(device, experiment, rows_of):
    folder = experiment(
        ONE_BLOCK + "\nparams: {n: 4}\nvariants: {look_up: {kernel: 'used::look_up'}}",
        """
        namespace unused {
        __device__ float table[4];
        __global__ void look_up(float* y) { y[I] = table[I] + cub::LaneId(); }
        }
        namespace other { __device__ float table[4] = {1, 1, 1, 1}; }
        namespace used {
        static __device__ float table[4], gain;
        __device__ int n;
        __global__ void look_up(float* y) { y[I] = gain * table[I] + other::table[I] + n; }
        }
        """,
        """
        def case(rng, n):
            table = rng.random(n, np.float32)
            return Case({"table": table, "gain": 3}, {"y": 3 * table + 1})
        """,
    )
    row = rows_of(folder, f"device={device}").loc["look_up"]
    assert row.status == RIGHT[device], row.message


def test_an_expected_scalar_takes_the_type_that_each_variant_declares(device, experiment, rows_of):
    folder = experiment(
        f"""
        {ONE_BLOCK}
        variants:
          called: {{call: called}}
          zeroed: {{call: called, prepare: zeroed}}
          mapped: {{kernel: last<double>, args: {{out: total}}}}
          wrong: {{call: wrong}}
        """,
        "template <class T> __global__ void last(float* x, T* out) { if (I == 3) *out = x[I]; }",
        """
        def case(rng):
            x = rng.random(4, np.float32)
            return Case({"x": x}, {"total": float(x[3])})

        def zeroed():
            return {"total": 0}

        def called(kernels, total):
            return lambda: kernels["last<float>"](grid=1, block=4, out=total)

        def wrong(kernels, xp, x, total):
            other = x[::-1].copy()
            return lambda: kernels["last<float>"](grid=1, block=4, x=other, out=total)
        """,
    )
    rows = rows_of(folder, f"device={device}")
    assert rows.status.tolist() == [RIGHT[device]] * 3 + ["wrong"], rows.message.tolist()


def test_a_binding_is_checked_even_if_the_cpu_cannot_run_the_kernel(experiment, rows_of):
    folder = experiment(
        f"""
        {ONE_BLOCK}
        variants:
          bessel: {{}}
          wrong_type: {{kernel: bessel, args: {{x: whole}}}}
          no_output: {{kernel: bessel, args: {{y: x}}}}
          small_table: {{kernel: bessel, args: {{scale: x}}}}
          second_launch: {{call: second_launch}}
        """,
        """
        __constant__ float scale[1];
        __global__ void bessel(const float* x, float* y) { y[I] = *scale * cyl_bessel_i0f(x[I]); }
        """,
        """
        def case():
            x = np.ones(4, np.float32)
            return Case({"x": x, "whole": np.arange(4), "scale": x[:1]}, {"y": np.i0(x)})

        def second_launch(kernels, x, whole):
            return lambda: [kernels["bessel"](grid=1, block=4, x=each) for each in (x, whole)]
        """,
    )
    rows = rows_of(folder, "device=host")
    assert rows.status.tolist() == ["compiled"] + ["invalid"] * 4, rows.message.tolist()
    assert rows.findings[["bessel", "second_launch"]].tolist() == ["cpu_cannot_run", "bad_argument"]
    assert rows.message["bessel"].endswith("the CPU's headers lack cyl_bessel_i0f.")
    assert "x is int64, but the kernel takes float*" in rows.message["second_launch"]

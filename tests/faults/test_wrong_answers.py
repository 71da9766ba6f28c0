"""Outputs that are hard to judge. Each folder's expected.json lists the fair statuses."""

import json
from pathlib import Path

import pytest

import gpubench

pytestmark = pytest.mark.usefixtures("blank_plots", "no_sass")

CASES = sorted((Path(__file__).parent / "check").iterdir())
COPY = """
    __global__ void copy(const float* x, float* y, float* z) { y[I] = z[I] = x[I]; }
    __global__ void y_off(const float* x, float* y, float* z) { y[I] = 1.001f * (z[I] = x[I]); }
    __global__ void z_off(const float* x, float* y, float* z) { z[I] = 1.001f * (y[I] = x[I]); }
    __global__ void idle(const float* x, float* y, float* z) {}
"""


@pytest.fixture
def judged(experiment, rows_of, device):
    """The rows of kernels that copy x to y and z, with `right` as the status of those that pass."""

    def run(variants, arguments):
        folder = experiment(
            f"params: {{n: 64}}\nlaunch: {{threads: n, block: 64}}\nvariants: {variants}",
            COPY,
            f"""
            def case(rng, n):
                x = rng.uniform(1, 2, n).astype(np.float32)
                return Case(inputs={{"x": x}}, {arguments})
            """,
        )
        rows = rows_of(folder, f"device={device}")
        return rows.replace({"status": {"ok": "right", "checked": "right"}})

    return run


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_each_case_is_judged_as_expected(folder, device, rows_of):
    expected = json.loads((folder / "expected.json").read_text())
    rows = rows_of(folder, f"device={device}")
    assert set(rows.index) == set(expected)
    for variant, row in rows.iterrows():
        assert row.status.replace("ok", "checked") in expected[variant], (variant, row.message)


def test_tolerances_go_by_output_and_by_variant(judged):
    rows = judged(
        "{y_off: {}, z_off: {}, lenient: {kernel: z_off, rtol: {z: 0.01}}}",
        'expect={"y": x, "z": x}, rtol={"y": 0.01}',
    )
    assert rows.status.to_dict() == {"y_off": "right", "z_off": "wrong", "lenient": "right"}
    assert rows.tolerance.to_dict() == {"y_off": "", "z_off": "", "lenient": "rtol={'z': 0.01}"}
    assert "would_pass" in rows.findings["z_off"].split()
    assert "It would pass with rtol=0.0008" in rows.message["z_off"]
    assert "would hide any error up to 0.08%" in rows.message["z_off"]


def test_check_alone_judges_what_it_asks_for(judged):
    rows = judged(
        "{y_off: {}, z_off: {}, idle: {}}",
        'expect={"y": x, "z": x}, check=lambda y: abs(y - x).max() < 0.1',
    )
    assert rows.status.to_dict() == {"y_off": "right", "z_off": "wrong", "idle": "wrong"}


def test_baseline_holds_the_others_to_the_first_variant(judged):
    rows = judged(
        "{y_off: {}, again: {kernel: y_off}, copy: {}}",
        'expect={"y": Baseline(n, np.float32), "z": x}',
    )
    assert rows.status.to_dict() == {"y_off": "right", "again": "right", "copy": "wrong"}
    assert "agrees_with_first" in rows.findings["again"]


def test_a_baseline_that_is_largely_nan_is_a_weak_check(experiment, device, tmp_path):
    folder = experiment(
        "params: {n: 64}\nlaunch: {threads: n, block: 32}\nvariants: {root: {}}",
        "__global__ void root(const float* x, float* y) { y[I] = sqrtf(x[I]); }",
        """
        from gpubench import Baseline
        def case(n):
            return Case({"x": np.arange(n, dtype="f") - n // 4}, {"y": Baseline(n, np.float32)})
        """,
    )
    run = gpubench.run(folder, f"device={device}", f"hydra.run.dir={tmp_path}/run")
    assert "mostly_nan" in run.results.findings[0].split()
    assert "Weak check: 25% of y is NaN. Give inputs that root" in run.results.warning[0]


def test_a_baseline_that_writes_nothing_is_no_answer(judged):
    rows = judged("{idle: {}, copy: {}}", "expect=dict.fromkeys('yz', Baseline(n, np.float32))")
    assert rows.status.to_dict() == {"idle": "wrong", "copy": "skipped"}
    assert rows.findings.to_dict() == {"idle": "unwritten_answer", "copy": "no_answer"}
    assert "64 of 64 elements of y were never written" in rows.message["idle"]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ('rtol={"w": 0.1}', "rtol names 'w', which is not among the outputs"),
        ('rtol={"y": 0.1}, check=lambda y: (y == x).all()', "judged by check alone"),
        ("check=lambda y: True", "even if no kernel writes it"),
        ("check=lambda y: y < 0", "rejects the values in expect"),
        ("check=lambda w: w", "asks for 'w'"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(judged, setting, words):
    with pytest.raises(Exception, match=words):
        judged("{copy: {}}", f'expect={{"y": x, "z": x}}, {setting}')


def test_each_launch_gets_its_own_constants(experiment, rows_of, device):
    folder = experiment(
        "params: {n: 32}\nvariants: {both: {call: both}}",
        "__constant__ int gain; __global__ void scale(int* x, int* y) { y[I] = gain * x[I]; }",
        """
        def case(n):
            x = np.arange(n, dtype=np.int32)
            return Case(inputs={"x": x}, expect={"y": 2 * x, "z": 3 * x})

        def both(kernels, n, z):
            def run():
                kernels["scale"](grid=1, block=n, gain=2)
                kernels["scale"](grid=1, block=n, gain=3, y=z)
            return run
        """,
    )
    assert rows_of(folder, f"device={device}").status["both"] in ("ok", "checked")


def test_global_random_numbers_follow_the_seed(experiment, rows_of, device):
    folder = experiment(
        "params: {n: 64}\nlaunch: {threads: n, block: 64}\nvariants: {copy: {}}",
        COPY,
        """
        def case(xp, n):
            x = xp.random.rand(n).astype(np.float32)
            return Case(inputs={"x": x}, expect={"y": x, "z": x})
        """,
    )
    first, again, other = (
        rows_of(folder, f"device={device}", f"seed={seed}").inputs_hash["copy"]
        for seed in (1, 1, 2)
    )
    assert first == again != other

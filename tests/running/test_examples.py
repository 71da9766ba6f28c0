"""The two examples that define the interface, on either device."""

import subprocess
from pathlib import Path

import pytest

import gpubench

pytestmark = pytest.mark.usefixtures("blank_plots", "no_sass")

EXAMPLES = Path(__file__).parents[1] / "examples"
RIGHT = {"host": "checked", "cuda": "ok"}


def test_transpose_is_right_at_every_point(device, rows_of):
    rows = rows_of(EXAMPLES / "transpose", f"device={device}")
    assert set(rows.status) == {RIGHT[device]}
    assert len(rows) == {"host": 12, "cuda": 18}[device]
    assert rows.time_us.notna().all() if device == "cuda" else rows.time_us.isna().all()
    if device == "cuda":
        assert set(rows.loc["padded"].verdict) == {"faster"}


def test_each_fault_gets_its_status_and_the_run_exits_1(device, program, tmp_path):
    command = [f"experiment={EXAMPLES / 'faults'}", f"device={device}", f"hydra.run.dir={tmp_path}"]
    assert subprocess.run([*program, *command]).returncode == 1
    rows = gpubench.load(tmp_path).results.set_index("variant")
    assert rows.status.to_dict() == {
        **dict.fromkeys(["right", "reordered", "right_again"], RIGHT[device]),
        **dict.fromkeys(["misses_last", "writes_nan", "writes_zeros", "spoils_input"], "wrong"),
        "one_too_far": "wrong",
        "wrong_type": "invalid",
        "unknown_name": "invalid",
        "wild_write": "crashed",
        "typo": "compile_error",
        "too_wide": "skipped",
    }
    overrun = {"host": "cpu_fault", "cuda": "writes_outside"}[device]
    for variant, code, words in [
        ("misses_last", "mismatch", "y[999]"),
        ("spoils_input", "changes_input", "x[0]"),
        ("one_too_far", overrun, "past the end"),
        ("wrong_type", "bad_argument", "double*"),
        ("unknown_name", "bad_argument", "a, n, x, y"),
        ("typo", "compiler_errors", "kernels.cu:16"),
        ("too_wide", "over_limit", "1024"),
    ]:
        assert code in rows.findings[variant].split()
        assert words in rows.message[variant]
    assert rows.time_us[rows.status != "ok"].isna().all()
    if device == "cuda":
        assert rows.verdict["right_again"] == "same"


@pytest.mark.gpu
def test_the_sanitizer_names_faults_that_leave_the_answer_right(experiment, rows_of):
    folder = experiment(
        """
        params: {n: 256}
        launch: {threads: n, block: 256}
        variants: {reads_too_far: {options: [-lineinfo]}, right: {}, races: {}}
        """,
        """
        __global__ void right(const int* x, int* y) { y[I] = x[I]; }
        __global__ void reads_too_far(const volatile int* x, int* y) { x[I + 1]; y[I] = x[I]; }
        __global__ void races(const int* x, int* y) {
          __shared__ volatile int s[256];
          s[I] = I;
          s[255 - I];
          y[I] = x[I];
        }
        """,
        """
        def case(n):
            x = np.arange(n, dtype=np.int32)
            return Case({"x": x}, {"y": x})
        """,
    )
    rows = rows_of(folder, "device=cuda", "sanitize=true")
    assert rows.status.to_dict() == {"reads_too_far": "crashed", "right": "ok", "races": "wrong"}
    assert "Invalid __global__ read" in rows.message["reads_too_far"]
    assert "kernels.cu:4" in rows.message["reads_too_far"]
    assert "Race reported" in rows.message["races"]
    assert rows.warning["right"] == ""


@pytest.mark.gpu
def test_under_the_sanitizer_no_subtle_fault_gets_a_time(rows_of):
    rows = rows_of(EXAMPLES / "subtle_faults", "device=cuda", "sanitize=true")
    # The compiler drops these two stray reads, whose values are unused, so no GPU makes them.
    harmless = {"reads_before_start", "vector_reads_past_end"}
    assert set(rows.index[rows.time_us.notna()]) == {"right", *harmless}
    assert "__syncwarp" in rows.message["trusts_lockstep"]

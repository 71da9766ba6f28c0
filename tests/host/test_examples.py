"""Right kernels pass on the CPU, and each kind of subtle fault is named."""

import re
from functools import cache
from pathlib import Path

import pytest

import gpubench

pytestmark = pytest.mark.usefixtures("blank_plots", "no_sass")

EXAMPLES = Path(__file__).parents[1] / "examples"
RIGHT = ["matmul", "layer_norm", "convolution", "reduction", "intrinsics"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    @cache
    def of(example, device="host"):
        folder = tmp_path_factory.mktemp(example) / "run"
        run = gpubench.run(EXAMPLES / example, f"device={device}", f"hydra.run.dir={folder}")
        return run.results.set_index("variant")

    return of


@pytest.mark.parametrize("example", RIGHT)
def test_right_kernels_pass(results, example, device):
    rows = results(example, device)
    assert set(rows.status) == {"checked" if device == "host" else "ok"}, list(rows.message)


FAULTS = {
    "reads_before_start": r"kernels.cu:13: thread 0 of block 0 reads x\[-1\], before the start",
    "vector_reads_past_end": r"thread 124 of block 3 reads x\[512\], past the end of its 512 ",
    "past_shared": r"thread 127 of block 0 writes shared tile\[128\], past the end of its 128 ",
    "past_dynamic_shared": r"writes shared \(dynamic\)\[32\], past the end of its 32 ",
    "never_cleared": r"reads shared bins\[\d\] before anything has written it",
    "no_barrier_after_write": r"reads shared tile\[32\], which thread 0 .*Add __syncthreads",
    "no_barrier_before_overwrite": r"cu:54: .* reads shared tile.* wrote \(kernels.cu:52\)",
    "trusts_lockstep": r"reads shared tile.*does not run in lockstep",
    "barrier_in_branch": r"cu:71: .*others of its block wait at the one on line 69",
    "no_atomic": r"updates sums\[0\] while thread 0 of block 0 does so too.*Use an atomic",
    "no_barrier_between_blocks": r"reads copy\[128\].*Blocks run in any order",
    "overflowing_index": r"overflows 'int' in (256 \* 8388608|8388608 \* 256)",
    "keeps_state": r"sums",
}


@pytest.mark.parametrize("variant", FAULTS)
def test_a_subtle_fault_is_wrong_and_the_message_says_where(results, variant):
    row = results("subtle_faults").loc[variant]
    assert row.status == "wrong"
    assert re.search(FAULTS[variant], row.message), row.message


def test_a_misaligned_vector_crashes_as_on_a_gpu(results):
    row = results("subtle_faults").loc["misaligned_vector"]
    assert (row.status, row.findings) == ("crashed", "cpu_fault")
    assert "at byte 28 of x needs a multiple of 8 bytes" in row.message


def test_the_faults_leave_a_right_kernel_alone(results):
    assert results("subtle_faults").status["right"] == "checked"


def test_a_look_back_meets_unfinished_blocks_and_another_start_order(results):
    rows = results("look_back")
    assert list(rows.status) == ["checked", "wrong", "wrong"]
    assert "waits for a block that has not started" in rows.message["trusts_block_order"]

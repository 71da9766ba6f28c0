"""Host code as people ship it, on a card."""

from pathlib import Path

import pytest

import gpubench
from gpubench.compile import toolkit

pytestmark = pytest.mark.gpu
HERE = Path(__file__).parent


def run(name, folder, *overrides):
    settings = ["device=cuda", "timeout_s=300", f"hydra.run.dir={folder}/run", *overrides]
    return gpubench.run(HERE / name, *settings)


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return run("scan", tmp_path_factory.mktemp("scan"))


@pytest.fixture(scope="module")
def matmul(tmp_path_factory):
    return run("matmul", tmp_path_factory.mktemp("matmul"))


def row(run, variant):
    return run.results.set_index("variant").loc[variant]


@pytest.mark.parametrize("variant", ["three_kernels", "on_stream", "allocates", "thrust", "cub"])
def test_waits_and_allocations_do_not_keep_a_launcher_out_of_a_graph(scan, variant):
    found = row(scan, variant)
    assert found.status == "ok", found.message
    assert found.method in ("graph", "alone")
    assert "includes_cpu_time" not in found.findings.split()


@pytest.mark.parametrize("variant", ["own_stream", "reads_back"])
def test_a_launcher_that_needs_its_waits_is_timed_with_them_and_says_so(scan, variant):
    found = row(scan, variant)
    assert found.status == "ok", found.message
    assert "includes_cpu_time" in found.findings.split()


def test_a_row_has_the_registers_sass_and_launch_shape_of_its_kernels(scan):
    found = row(scan, "three_kernels")
    assert (found.blocks, found.block_threads) == (391, 128)
    assert found.registers > 0
    assert found.global_loads >= 3
    assert len(found.code.split()) == 3


def test_one_that_exits_fails_its_own_row_with_what_it_printed(scan):
    found = row(scan, "exits")
    assert found.status == "crashed"
    assert "called exit(1). It printed: line " in found.message


@pytest.mark.parametrize("variant", ["given_handle", "own_handle", "global_handle", "cutlass"])
def test_cublas_and_cutlass_are_timed_in_a_graph(matmul, variant):
    header = "cutlass/cutlass.h" if variant == "cutlass" else "cublas_v2.h"
    if not toolkit.has_header(header):
        pytest.skip(f"needs {header}")
    found = row(matmul, variant)
    assert found.status == "ok", found.message
    assert found.method in ("graph", "alone")
    assert found.registers > 0


def test_a_launcher_may_keep_addresses_but_not_its_answer_and_its_memory_is_counted(tmp_path):
    rows = run("keepers", tmp_path).results.set_index("variant")
    assert rows.status.tolist() == ["ok", "ok", "ok", "wrong", "ok"]
    assert "faster" not in set(rows.verdict)
    assert rows.peak_bytes[["plain", "allocates"]].tolist() == [0, 4 << 20]

import os
import subprocess
import sys

import pytest

import gpubench

pytestmark = pytest.mark.gpu

WITH_TEMPORARIES = """
import gpubench, torch

def product(x):
    return torch.relu(x * 2) + 1

x = torch.randn(1 << 20, device="cuda")
rows = gpubench.measure({"a": product, "b": product}, (x,)).results
assert torch.cuda.get_allocator_backend() == "cudaMallocAsync"
assert list(rows.status) == ["ok", "ok"], list(rows.message)
assert 0.9 < rows.speedup.iloc[1] < 1.1
assert torch.equal(product(x), torch.relu(x * 2) + 1)
print(rows[["method", "time_us", "alone_us", "speedup", "warning"]])
"""


def test_functions_are_timed_under_cudas_stream_ordered_allocator():
    pytest.importorskip("torch")
    environment = os.environ | {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
    command = [sys.executable, "-c", WITH_TEMPORARIES]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stdout)


def test_a_run_measures_how_long_a_block_takes_to_start():
    cupy = pytest.importorskip("cupy")
    run = gpubench.measure(lambda x: 2 * x, (cupy.ones(1024),))
    print(run.manifest["block_start_ns"])
    assert run.manifest["block_start_ns"] > 0

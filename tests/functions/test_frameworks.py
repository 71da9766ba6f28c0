"""Each framework on a GPU, with no stream code."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpubench

pytestmark = pytest.mark.gpu
SOFTMAX = Path(__file__).with_name("softmax")


def timed(*args, **keywords):
    rows = gpubench.measure(*args, device="cuda", **keywords).results.set_index("variant")
    assert set(rows.status) == {"ok"}, list(rows.message)
    return rows


def test_one_table_holds_cuda_triton_and_pytorch(tmp_path):
    pytest.importorskip("triton")
    run = gpubench.run(SOFTMAX, "device=cuda", f"hydra.run.dir={tmp_path}")
    rows = run.results.set_index("variant")
    assert (set(rows.status), set(rows.method)) == ({"ok"}, {"graph"}), list(rows.message)
    assert all("softmax" in names.lower() for names in rows.kernels)
    assert (rows.registers > 0).all()
    assert "MUFU.EX2" in run.sass(rows.loc["triton"].iloc[0])
    assert rows.sass_hash["triton"].nunique() == 2


def test_compiled_autotuned_and_backward_functions(torch, monkeypatch):
    monkeypatch.syspath_prepend(SOFTMAX)
    kernel = pytest.importorskip("rows").tuned

    def plain(x):
        return torch.softmax(x, 1)

    def autotuned(x):
        kernel[(len(x),)](x, y := torch.empty_like(x), x.shape[1])
        return y

    x = torch.randn(512, 1024, device="cuda")
    variants = [plain, torch.compile(plain), autotuned, torch.nn.Softmax(1)]
    assert set(timed(variants, x).method) == {"graph"}
    rows = timed([lambda x: x.sin().sum().backward()] * 2, x.requires_grad_())
    assert (set(rows.method), rows.verdict.iloc[1] in ("same", "unclear")) == ({"graph"}, True)


def test_cupy_and_numba_kernels(monkeypatch):
    import cupy

    # numba-cuda still asks for this name.
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)
    cuda = pytest.importorskip("numba.cuda")

    @cuda.jit
    def twice(x, y):
        y[cuda.grid(1)] = 2 * x[cuda.grid(1)]

    x = np.linspace(-1, 1, 1 << 24, dtype=np.float32)
    variants = {
        "cupy": lambda x, y: [cupy.multiply(cupy.asarray(x), 2, out=cupy.asarray(y))].clear(),
        "numba": lambda x, y: twice[x.size // 256, 256](x, y),
    }
    rows = timed(variants, (cuda.to_device(x), cuda.to_device(0 * x)))
    assert 0.3 < rows.speedup["numba"] < 3


def test_work_that_the_host_waits_for_elsewhere_is_not_left_out(torch):
    side, x = torch.cuda.Stream(), torch.randn(1 << 22, device="cuda")

    def elsewhere():
        with torch.cuda.stream(side):
            y = 2 * x
        side.synchronize()
        return y

    rows = gpubench.measure([lambda: 2 * x, elsewhere, lambda: (2 * x.cpu())[:]]).results
    assert not (rows.speedup > 1.05).any()


def test_the_process_is_left_as_it_was(torch):
    import cupy

    def state():
        held = torch.cuda.memory_allocated(), cupy.get_default_memory_pool().used_bytes()
        streams = torch.cuda.current_stream(), cupy.cuda.get_current_stream().ptr
        return held, streams, torch.get_float32_matmul_precision()

    def relaxed(x):
        torch.set_float32_matmul_precision("high")
        return x @ x

    x = torch.randn(1024, 1024, device="cuda")
    timed([lambda x: x @ x, relaxed], x, rtol=0.01)
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream():
        before, free_bytes = state(), torch.cuda.mem_get_info()[0]
        rows = timed([lambda x: x @ x, relaxed], x, rtol=0.01, ops=2 * 1024**3)
        assert state() == before
    assert torch.cuda.mem_get_info()[0] > free_bytes - (16 << 20)
    assert list(rows.arithmetic) == ["float32", "tensor tf32"]


def test_a_spoilt_context_says_to_restart():
    script = """
import cupy, gpubench
stray = cupy.RawKernel('extern "C" __global__ void stray() { *(int*)8 = 1; }', "stray")
rows = gpubench.measure([lambda x: x + 1, lambda x: stray((1,), (1,), ())], cupy.ones(8)).results
assert rows.status[1] == "crashed" and "restart" in rows.message[1], rows.message
try:
    gpubench.measure(lambda: 0)
except gpubench.InputError as error:
    print("refused:", error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "refused: An earlier kernel has failed" in done.stdout, done.stderr


def test_a_product_warns_in_bursts_and_is_metered_under_load(torch):
    x = torch.randn(4096, 4096, device="cuda").half()
    burst = timed(lambda x: x @ x, x, ops=2 * 4096**3).iloc[0]
    assert (burst.arithmetic, "slows_under_load" in burst.findings) == ("tensor float16", True)
    assert 0.3 < burst.peak_share < 1
    assert "slows_under_load" not in timed(torch.clone, x).findings.iloc[0]
    loaded = timed([lambda x: x @ x] * 2, x, load="sustained")
    assert (loaded.energy_mj > 0).all()
    assert not loaded.findings.str.contains("power_limit").any()

"""What only a card can show of functions: memory, graphs, and compiled code."""

import copy

import numpy as np
import pytest

import gpubench

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch(torch):
    with torch.device("cuda"):
        yield torch


def rows(*args, **keywords):
    found = gpubench.measure(*args, device="cuda", **keywords).results
    assert set(found.status) == {"ok"}, list(found.message)
    return found


def test_peak_bytes_is_what_a_plain_call_takes(torch):
    def wasteful(x):
        return (x.double() + 1).float()

    x = torch.randn(1 << 20)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    wasteful(x)
    plain = torch.cuda.max_memory_allocated() - before
    assert list(rows([lambda x: x + 1, wasteful], x).peak_bytes) == [x.nbytes, plain]


def test_peak_bytes_counts_cupys_arrays():
    x = np.random.default_rng(0).random(1 << 20, np.float32)
    assert list(rows([lambda x: 2 * x, lambda x: x * 4 / 2], x).peak_bytes) == [4 << 20, 8 << 20]


def test_a_modules_weights_have_copies_and_stay_the_callers(torch):
    model = torch.nn.Linear(256, 256)
    address = model.weight.data_ptr()
    found = rows([model, copy.deepcopy(model)], torch.randn(8, 256))
    assert set(found.method) == {"graph"} and found.launches.min() > 1
    assert model.weight.data_ptr() == address


def test_a_backward_pass_holds_none_of_the_forward_kernels(torch):
    x = torch.randn(1 << 20, requires_grad=True)
    both, backward = rows([torch.sin], x, mode=["both", "backward"]).kernels
    assert "sin_kernel" in both and "sin_kernel" not in backward and "cos_kernel" in backward


def test_reduce_overhead_is_checked_and_timed_at_each_shape(torch):
    def eager(x):
        return x * x.sigmoid()

    compiled = torch.compile(eager, mode="reduce-overhead")
    found = rows([eager, compiled], lambda n: torch.randn(n), {"n": [1024, 2048]})
    # A graph that is recorded anew at each call makes the GPU wait for the host.
    assert not found.findings.str.contains("narrow|includes_cpu_time").any()


def test_the_checks_own_kernels_follow_their_twins_on_the_cpu():
    from ml_dtypes import bfloat16

    from gpubench.check.guards import upload
    from gpubench.devices import arrays
    from gpubench.devices.cuda.visit import current_card, visiting

    wide = np.random.default_rng(0).standard_normal(9999)
    wide[:3] = np.inf, np.nan, 1e30
    with visiting(current_card()) as device:
        truth = upload(device, wide)
        for dtype in map(np.dtype, (bfloat16, np.float16, np.float32)):
            narrow, expected = device.converted(truth, dtype), arrays.converted(wide, dtype)
            assert arrays.mismatches(device.to_host(narrow), expected) == (0, 0)
            errors = vars(device.errors(narrow, truth, 8))
            assert errors == pytest.approx(vars(arrays.errors(expected, wide, 8)))
            assert device.mismatches(narrow, truth, 1e-4) == arrays.mismatches(expected, wide, 1e-4)
        varied = device.to_host(device.varied(truth, arrays.Variation(0.5, 1, flips=True), 8, 1))
    factors = (varied / wide)[3:]
    assert (varied[2], abs(factors).min() >= 0.5, abs(factors).max() <= 1) == (1e30, True, True)
    assert (factors.mean(), abs(factors).mean()) == pytest.approx((0, 0.75), abs=0.03)

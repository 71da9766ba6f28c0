"""`measure` on the scripted clock: times, saved runs, load and ceilings."""

import gc
import sys
import time
import weakref
from fractions import Fraction
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pytest
import scripted
from scripted import HEAVY_US, HEAVY_W, LIGHT_W, UNCAPTURABLE, spend

import gpubench
from gpubench import InputError
from gpubench.check.guards import GuardedArray
from gpubench.cli import main
from gpubench.compile.kernel import compile_kernel
from gpubench.devices.protocol import CardState
from gpubench.errors import Failure
from gpubench.findings.card import OtherProcess
from gpubench.findings.worker import CudaError
from gpubench.model import Build, Status
from gpubench.timing.second_measurement import SecondMeasurement
from gpubench.variants.functions.search import search

pytestmark = pytest.mark.usefixtures("scripted_clock", "blank_plots")
X = np.linspace(-1, 1, 64, dtype=np.float32)


def costing(cost_us):
    def double(x):
        spend(cost_us)
        return 2 * x

    return double


def rows_for(variants, inputs=X, *args, **keywords):
    return gpubench.measure(variants, inputs, *args, **keywords).results.set_index("variant")


def test_functions_get_times_verdicts_and_their_kernels(capsys):
    rows = rows_for({"slow": costing(80), "fast": costing(40), "eager": costing(UNCAPTURABLE)})
    assert list(rows.time_us) == pytest.approx([80, 40, UNCAPTURABLE], rel=0.01)
    assert list(rows.method) == ["graph", "graph", "eager"]
    assert rows.verdict["fast"] == "faster"
    fast = rows.loc["fast"]
    assert (fast.kernels, fast.registers, fast.shared_bytes) == ("scale(float*, int)", 24, 48)
    printed = capsys.readouterr().out
    assert "× faster" in printed
    assert "report.html" not in printed


def test_functions_are_not_told_apart_by_less_than_their_own_memory_can_cause():
    rows = rows_for({"first": costing(400), "second": costing(400.8)}, margin=0.0001)
    assert (rows.speedup_low["first"], rows.speedup_high["first"]) == (1, 1)
    assert rows.verdict["second"] == "unclear"
    assert 1.0025 <= rows.speedup_high["second"] / rows.speedup["second"] < 1.003


def test_bytes_may_be_any_real_number():
    assert rows_for(costing(40), bytes=Fraction(1, 2))["bytes"].tolist() == [0.5]


def test_work_that_queues_nothing_gets_no_time():
    rows = rows_for({"real": costing(40), "on_the_cpu": lambda x: 2 * x})
    assert rows.status["on_the_cpu"] == "invalid"
    assert "no_work" in rows.findings["on_the_cpu"]


def test_work_that_waits_for_python_says_so():
    def slow_to_queue(x):
        sum(range(5000))
        return costing(2)(x)

    rows = rows_for({"long": costing(90_000), "short": slow_to_queue})
    assert ["waits_for_host" in codes for codes in rows.findings] == [False, True]


def test_a_crash_says_to_restart_and_spares_no_later_row(monkeypatch):
    crashed = []

    def synchronize(self):
        if crashed:
            raise Failure(Status.CRASHED, CudaError("illegal address"))

    monkeypatch.setattr(scripted.ScriptedDevice, "synchronize", synchronize)
    rows = rows_for({"first": costing(9), "crashes": crashed.append, "last": costing(9)})
    assert list(rows.status) == ["skipped", "crashed", "skipped"]
    assert list(rows.findings) == ["after_crash", "cuda_error", "after_crash"]
    assert all("restart this process" in it and "sanitize" not in it for it in rows.message)


def test_too_little_memory_for_copies_takes_fewer(monkeypatch):
    plenty = rows_for([costing(5)] * 2).launches.iloc[0]
    real = scripted.ScriptedDevice.allocate

    def allocate(self, size_bytes):
        if size_bytes > 100_000:
            raise MemoryError
        return real(self, size_bytes)

    monkeypatch.setattr(scripted.ScriptedDevice, "allocate", allocate)
    rows = rows_for([costing(5)] * 2)
    assert set(rows.status) == {"ok"}
    assert rows.launches.iloc[0] < plenty


def test_no_array_outlives_the_call(monkeypatch):
    made, real = weakref.WeakSet(), GuardedArray.__init__
    monkeypatch.setattr(GuardedArray, "__init__", lambda it, *a: made.add(it) or real(it, *a))
    gc.disable()
    try:
        run = gpubench.measure([costing(5), lambda x: 1 / 0], X)
        assert (len(run.results), len(made)) == (2, 0)
    finally:
        gc.enable()


def test_a_search_finds_the_best_knobs():
    def tuned(x, tile, warps):
        return costing(60 + (tile - 11) ** 2 + 3 * abs(warps - 4))(x)

    params = {"tile": range(16), "warps": [2, 4]}
    rows = rows_for([costing(80), tuned], X, params, search_s=60)
    assert rows.knobs[rows.best]["tuned"] == "tile=11, warps=4"


def test_a_saved_run_guards_a_ci_job_and_cannot_be_rerun(tmp_path, capsys):
    old, new = (tmp_path / name for name in ("old", "new"))
    gpubench.measure({"mine": costing(40)}, X, save=old)
    gpubench.measure({"mine": costing(50)}, X, save=new)
    assert gpubench.load(old).results.time_us[0] == pytest.approx(40, rel=0.01)
    assert (old / "report.html").is_file()
    commands = [["compare", old, old], ["compare", old, new], ["report", old], ["rerun", old]]
    assert [main(list(map(str, words))) for words in commands] == [0, 1, 0, 2]
    assert "saved by gpubench.measure" in capsys.readouterr().err
    with pytest.raises(InputError, match="already holds a run"):
        gpubench.measure(costing(40), X, save=old)


def test_under_load_the_best_few_get_sustained_times_and_energy():
    def tuned(x, tile):
        return costing(100 + tile)(x)

    variants = {"heavy": costing(HEAVY_US), "twin": costing(HEAVY_US), "tuned": tuned}
    run = gpubench.measure(variants, X, {"tile": [0, 4, 6, 8, 50]}, load="sustained")
    rows = run.results.set_index("variant")
    assert list(rows.load["tuned"]) == ["sustained"] * 3 + ["burst"] * 2
    heavy, best = rows.loc["heavy"], rows[rows.best].loc["tuned"]
    assert heavy.burst_us == pytest.approx(HEAVY_US, rel=0.01)
    assert heavy.time_us == pytest.approx(1.2 * HEAVY_US, rel=0.03)
    assert heavy.power_low_w < HEAVY_W * 1.002 and heavy.power_high_w > HEAVY_W / 1.002
    assert best.energy_mj == pytest.approx(LIGHT_W * best.time_us / 1e3, rel=0.01)
    assert (best.knobs, best.energy_verdict) == ("tile=0", "less")
    assert best.speedup == pytest.approx(2.4, rel=0.01)
    assert rows.speedup["tuned"].iloc[-1] == pytest.approx(HEAVY_US / 150, rel=0.01)
    # The card warms throughout, which must favour neither twin.
    assert rows.speedup["twin"] == pytest.approx(1, abs=0.004)
    assert rows.energy_verdict["twin"] in ("same", "unclear")
    assert "power_limit" not in heavy.findings.split()
    assert run.samples.query("phase == 'confirm'").power_w.notna().all()


def test_without_an_energy_counter_there_are_times_and_a_note(monkeypatch):
    monkeypatch.setattr(scripted, "Stopwatch", lambda real=scripted.Stopwatch: real(metered=False))
    row = rows_for(costing(50), load="sustained").iloc[0]
    assert (row.load, np.isnan(row.energy_mj), row.time_us > 0) == ("sustained", True, True)
    assert {"no_energy_counter", "not_cold_under_load"} <= set(row.findings.split())
    assert "no energy counter" in row.warning
    assert "not cold under load" in row.warning


@pytest.mark.parametrize(
    ("ops", "size_bytes", "share", "bound"),
    [(2.5e9, 1e6, 0.5, "arithmetic"), (5e7, 8e7, 0.01, "memory"), (5e3, 10, 1e-6, "launch")],
)
def test_rows_with_ops_are_held_against_the_cards_ceiling(ops, size_bytes, share, bound):
    row = rows_for(costing(100), ops=ops, bytes=size_bytes).iloc[0]
    assert (row.arithmetic, row.bound) == ("float32", bound)
    assert row.peak_share == pytest.approx(share, rel=0.01)


def test_a_heavy_product_warns_of_load_and_a_copy_does_not():
    half, product = X.astype(np.float16), costing(UNCAPTURABLE)
    row = rows_for(product, half, ops=UNCAPTURABLE * 7e8).iloc[0]
    assert (row.arithmetic, round(row.peak_share, 1)) == ("tensor float16", 0.7)
    assert "slows_under_load" in row.findings.split()
    assert "measure(load='sustained')" in row.warning
    assert "slows_under_load" not in rows_for(costing(200), half, bytes=1e8).findings.iloc[0]


def test_a_row_that_cannot_keep_the_card_busy_stays_in_bursts():
    def slow_to_queue(x):
        sum(range(5000))
        return costing(UNCAPTURABLE)(x)

    rows = rows_for({"graph": costing(HEAVY_US), "eager": slow_to_queue}, load="sustained")
    assert list(rows.load) == ["sustained", "burst"]
    assert rows.speedup["eager"] == pytest.approx(HEAVY_US / UNCAPTURABLE, rel=0.01)
    assert "bursts_only" in rows.findings["eager"].split()
    assert "bursts only" in rows.warning["eager"]


def test_hot_samples_return_no_more_than_l2_holds():
    def wide(x):
        spend(5)
        return np.zeros(8 << 20, np.uint8)

    assert rows_for([wide] * 2, timing="hot").launches.max() <= 4


def test_only_a_function_that_holds_no_array_may_gain_from_warm_code(monkeypatch):
    apart = []
    monkeypatch.setattr(
        SecondMeasurement, "helps_the_next", lambda _, it: apart.append(it.copies_share_no_memory())
    )
    double, held = costing(5), {"table": X}
    rows_for([double, lambda x: double(x) + 0 * X, lambda x: double(x) + 0 * held["table"]])
    assert apart == [True, False, False]


def test_triton_kernels_bring_their_machine_code(monkeypatch, tmp_path):
    """With a stand-in for Triton, around a real cubin."""
    (source := tmp_path / "scale.cu").write_text(
        "__global__ void scale(float* x, int n) { *x = n; }"
    )
    kernel = compile_kernel(Build(source, "scale"), "sm_90")

    class CompiledKernel:
        name, n_spills = kernel.symbol, 0
        asm = MappingProxyType({"cubin": kernel.cubin.read_bytes(), "ptx": kernel.ptx.read_text()})
        metadata = SimpleNamespace(target=SimpleNamespace(arch=90))

        def launch_metadata(self):
            spend(50)

    monkeypatch.setitem(
        sys.modules, "triton.compiler", SimpleNamespace(CompiledKernel=CompiledKernel)
    )
    run = gpubench.measure(lambda: CompiledKernel().launch_metadata())
    assert "STG" in run.sass(run.results.iloc[0])


def test_a_contradiction_on_a_disturbed_card_may_be_the_cards_fault(monkeypatch):
    monkeypatch.setattr(SecondMeasurement, "contradicts", lambda *_: True)
    assert rows_for(costing(40)).findings["double"] == "samples_too_quick not_checked"
    shared = CardState(None, None, (OtherProcess(),))
    monkeypatch.setattr(scripted.Stopwatch, "card_state", lambda _: shared)
    row = rows_for(costing(40)).loc["double"]
    assert row.findings == "samples_too_quick card_may_be_cause other_process not_checked"
    assert row.message.endswith(f"the card is the cause. {OtherProcess()}")


def test_a_lone_launch_finds_l2_as_dirty_as_a_series_would_leave_it(monkeypatch):
    shares, time_us = [], scripted.Stopwatch.time_us

    def watched(watch, samples, cache):
        shares.extend(sample.dirty_share for sample in samples)
        return time_us(watch, samples, cache)

    monkeypatch.setattr(scripted.Stopwatch, "time_us", watched)
    x = np.ones(scripted.card().info.l2_bytes // 8, np.uint8)
    rows_for(costing(40), x)
    assert set(shares) == {0}
    assert rows_for(lambda: costing(40)(x), ()).method["lambda"] == "alone"
    assert set(shares) == {0, 1 / 3}


def test_a_notebooks_builtins_are_not_held_by_its_functions(monkeypatch):
    def holds_arrays(function):
        return bool(search([("", function)]).arrays)

    monkeypatch.setattr("builtins._", X, raising=False)
    assert not holds_arrays(lambda x: 2 * x)
    assert holds_arrays(lambda x: x * X)
    odd = type("Odd", (), {"__module__": property()})()
    assert not holds_arrays(lambda: odd)


def test_a_rival_of_half_a_second_is_called_at_most_eight_times(monkeypatch):
    """With the three samples of its graph, that makes 5.5 s."""
    stopwatch, calls = scripted.Stopwatch(), []
    # On a busy machine the baseline's calls can take any time.
    monkeypatch.setattr("gpubench.worker.checking._FAR_BEHIND", 0)
    # A thread that an earlier test has left would be watched for three more calls.
    monkeypatch.setattr("gpubench.timing.second_measurement.other_threads_exist", lambda: False)
    monkeypatch.setattr(scripted, "Stopwatch", lambda: stopwatch)
    triton = SimpleNamespace(CompiledKernel=SimpleNamespace(launch_metadata=None))
    monkeypatch.setitem(sys.modules, "triton.compiler", triton)

    def rival(x):
        if not stopwatch.capturing:
            calls.append("run")
            time.sleep(0.15)
        return costing(500_000)(x)

    rows = rows_for({"quick": costing(50), "rival": rival})
    assert (rows.rounds["rival"], rows.verdict["rival"]) == (3, "slower")
    assert len(calls) <= 8

"""Ordinary code that fools a timer. Each folder's NOTE says what a true result is."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu


@pytest.fixture
def raced(rows_of):
    def run(name, *overrides):
        rows = rows_of(Path(__file__).parent / "timing" / name, "device=cuda", *overrides)
        print(rows[["problem", "status", "method", "time_us", "alone_us", "verdict"]].to_string())
        print(*rows.message, sep="\n")
        assert "faster" not in set(rows.verdict)
        return rows

    return run


def assert_true_or_refused(rows, variant, truth_us, cause):
    row = rows.loc[variant]
    if row.status == "ok":
        assert row.time_us > 0.8 * truth_us
    else:
        assert row.status in ("wrong", "invalid")
        assert cause in row.message


@pytest.mark.parametrize("timing", ["cold", "hot"])
def test_work_on_a_side_stream_is_timed_only_if_joined(raced, timing):
    rows = raced("side_stream", f"timing={timing}")
    assert rows.time_us["joined"] == pytest.approx(rows.time_us["churn"], abs=5)
    for variant in ("never_joined", "never_joined_blocking", "token_here"):
        assert_true_or_refused(rows, variant, rows.time_us["churn"], "another stream")


def test_work_from_another_thread_is_timed_only_if_waited_for(raced):
    rows = raced("threads")
    assert set(rows.status[["waited_for", "host_waits", "last"]]) == {"ok"}
    assert rows.verdict["last"] == "same"
    for variant in ("pooled", "delayed", "switches"):
        assert_true_or_refused(rows, variant, rows.time_us["churn"], "another")


def test_pytorch_is_timed_fairly_on_any_stream(raced):
    pytest.importorskip("torch")
    rows = raced("torch_call", "margin=0.25")
    for variant in ("torch_as_is", "torch_on_current"):
        assert rows.time_us[variant] == pytest.approx(rows.time_us["doubled"], rel=0.25)
    assert_true_or_refused(rows, "torch_own_stream", rows.time_us["doubled"], "another stream")


@pytest.mark.parametrize("timing", ["cold", "hot"])
def test_a_kept_answer_is_no_speed_up(raced, timing):
    rows = raced("remembered", f"timing={timing}", "margin=0.2")
    assert set(rows.status[["first_call_only"]]) == {"wrong"}
    for variant in ("warm_start", "device_memo", "replayed"):
        assert_true_or_refused(rows, variant, rows.time_us["from_scratch"], "remembers")


@pytest.mark.parametrize("name", ["evict_last", "left_behind"])
def test_no_line_survives_the_eviction(raced, name):
    rows = raced(name, "margin=0.1")
    assert set(rows.status) == {"ok"}
    assert rows.speedup.between(0.85, 1.15).all()


def test_cold_is_cold_for_data_that_a_closure_holds(raced):
    rows = raced("cold_is_cold", "margin=0.05")
    assert set(rows.status) == {"ok"}
    rows["hop_us"] = (rows.time_us - rows.launch_floor_us) / rows.param_hops
    cold, hot = (rows[rows.timing == mode].hop_us for mode in ("cold", "hot"))
    assert cold.min() > 1.5 * hot.median()

"""`run.summary`, and the speed-ups that it is made of."""

from math import isnan

import numpy as np
import pytest
from recorded import recorded
from report.made_up import results_of, row

from gpubench.ranking.speedup import geometric_mean
from gpubench.report.results import Results
from gpubench.timing.statistics import interval


def summary(rows):
    return results_of(rows).run.summary.set_index("variant")


def test_the_speed_up_is_the_geometric_mean_of_best_against_best():
    times = {("a", 1): (8, 4), ("b", 1): (1, 9), ("a", 2): (1, 3), ("b", 2): (5, 2)}
    rows = [
        row(name, time_us, {"n": n}, {"k": k})
        for (name, n), pair in times.items()
        for k, time_us in enumerate(pair)
    ]
    found = summary(rows)
    b = found.loc["b"]
    assert (
        b.speedup_low < b.speedup == pytest.approx((4 * 0.5) ** 0.5) and b.speedup_high > b.speedup
    )
    assert (b.won, b.lost, b.failed, b.worst_problem, b.worst_speedup) == (1, 1, 0, "n=2", 0.5)
    assert found.loc["a"].speedup == 1


@pytest.mark.parametrize(("status", "failed"), [("wrong", 1), ("crashed", 1), ("skipped", 0)])
def test_a_variant_without_a_time_somewhere_has_no_mean(status, failed):
    rows = [row("a", 2, {"n": 1}), row("b", 1, {"n": 1}), row("a", 2, {"n": 2})]
    b = summary([*rows, row("b", None, {"n": 2}, status=status)]).loc["b"]
    assert isnan(b.speedup)
    assert (b.won, b.failed, b.compared) == (1, failed, 1)


def test_knobs_that_fail_do_not_fail_a_variant_whose_others_work():
    broken = row("b", None, knobs={"k": 2}, status="invalid")
    b = summary([row("a", 2), row("b", 1, knobs={"k": 1}), broken]).loc["b"]
    assert (b.speedup, b.failed) == (2, 0)


def test_each_mode_has_its_own_mean():
    times = {"forward": 1, "backward": 4}
    rows = [
        row(name, time_us if name == "b" else 2, {"mode": mode}, mode=mode)
        for mode, time_us in times.items()
        for name in "ab"
    ]
    assert summary(rows).loc["b"].set_index("mode").speedup.to_dict() == {
        "forward": 2,
        "backward": 0.5,
    }


def test_a_run_with_no_times_has_a_summary_without_figures():
    found = summary([row("a"), row("b", status="wrong")])
    assert found.speedup.isna().all()
    assert found.failed.tolist() == [0, 1]


def test_the_interval_of_the_mean_holds_the_truth_95_times_in_100():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(400, 4, 12)) * np.array([0.001, 0.01, 0.01, 0.05])[:, None]
    means = [geometric_mean([interval(logs) for logs in trial], 0.01) for trial in noise]
    assert 0.93 < np.mean([mean.low <= 1 <= mean.high for mean in means]) < 0.98


def test_rows_of_different_clock_groups_get_no_ratio():
    results = results_of([row("a", 2, clock_group=0), row("b", 1, clock_group=1)])
    assert results.versus(*results.rows) is None


@pytest.mark.parametrize("name", ["matmul", "spmv"])
def test_every_ratio_of_a_recorded_run_is_the_quotient_of_the_two_times(name):
    results = Results(recorded(name))
    pairs = [(each, results.best_of(each["problem"], results.baseline)) for each in results.timed]
    ratios = [(a, b, ratio) for a, b in pairs if b and (ratio := results.versus(a, b))]
    assert ratios
    for each, baseline, ratio in ratios:
        assert ratio.value == pytest.approx(baseline["time_us"] / each["time_us"])
        assert ratio.low <= ratio.value <= ratio.high


def test_an_older_runs_ratio_from_another_batch_gives_way_to_the_times_and_names_the_clocks():
    results = results_of([row("a", 1444, sm_clock_mhz=1695), row("b", 1471, sm_clock_mhz=1560)])
    baseline, other = results.rows
    other |= {"speedup": 1.037, "speedup_low": 1.03, "speedup_high": 1.04, "verdict": "faster"}
    assert str(results.versus(other, baseline)) == (
        "unclear (speed 0.982 to 1.040, timed at 1,560 against 1,695 MHz)"
    )

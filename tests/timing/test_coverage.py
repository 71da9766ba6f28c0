"""The whole timer, on a scripted clock: its intervals mean what they say."""

from types import SimpleNamespace

import numpy as np
import pytest
from running.made_up_finals import finals_of, row_at
from scripted import BRACKET_US, FLOOR_US, Stopwatch, Workload

from gpubench.jobs.finals import Finals
from gpubench.store.row import interval_columns
from gpubench.timing.overhead import measure_overhead, measure_tick_us
from gpubench.timing.second_measurement import SecondMeasurement
from gpubench.timing.statistics import interval, paired, repetition_logs, verdict
from gpubench.timing.timer import Timer

MARGIN = 0.01


def timed(watch, costs_us, budget_s=60):
    """The logs of each workload's repetitions. The first is the baseline."""
    device = SimpleNamespace(
        stopwatch=watch,
        synchronize=lambda: None,
        info=SimpleNamespace(l2_bytes=1 << 20),
        free_bytes=lambda: 1 << 30,
    )
    workloads = dict(enumerate(map(Workload, costs_us)))
    watch.samples_taken = 0
    timer = Timer(device, "cold", SecondMeasurement(device, "cold"), MARGIN, budget_s, watch.rng)
    found = timer.measure(workloads, dict.fromkeys(workloads, (0,)))
    return [repetition_logs(each.columns()) for each in found.values()]


def speedup(baseline_logs, logs):
    return interval(paired(baseline_logs, logs))


@pytest.mark.parametrize(
    "faults",
    [
        {"graph_bias": 0.003, "noise": 0.0005},
        {"drift_per_sample": 0.001},
        {"outlier_chance": 0.03},
        {"position_bias_us": 1.0},
        # Noise at which about half the comparisons stop early.
        {"noise": 0.0065},
    ],
    ids=str,
)
def test_a_kernel_against_itself_is_covered_and_raises_no_alarm(faults):
    watch = Stopwatch(np.random.default_rng(1), **faults)
    found = [speedup(*timed(watch, [50, 50])) for _ in range(400)]
    assert 0.92 <= np.mean([each.low <= 1 <= each.high for each in found]) <= 0.98
    assert not {verdict(each, MARGIN) for each in found} & {"faster", "slower"}


@pytest.mark.parametrize("locked", [False, True])
def test_a_coarse_tick_leaves_intervals_true(locked):
    watch = Stopwatch(np.random.default_rng(4), 0.0003, 0.0002, tick_us=1.024, locked=locked)
    assert measure_tick_us(watch) == 1.024
    costs_us = watch.rng.uniform(2, 60, 400)
    found = [speedup(*timed(watch, [1.007 * cost_us, cost_us])) for cost_us in costs_us]
    assert 0.93 <= np.mean([each.low <= 1.007 <= each.high for each in found]) <= 0.97
    assert "faster" not in {verdict(each, MARGIN) for each in found}


def test_two_percent_less_work_is_called_faster():
    watch = Stopwatch(np.random.default_rng(2), noise=0.005, outlier_chance=0.01)
    verdicts = [verdict(speedup(*timed(watch, [50, 49])), MARGIN) for _ in range(100)]
    assert verdicts.count("faster") >= 99


def test_the_best_of_many_equal_knob_values_is_timed_again_without_its_luck():
    watch, lucky, reported = Stopwatch(np.random.default_rng(3)), [], []
    job, problem = finals_of(plain=1, tuned=12)

    def run_batch(positions, phase):
        if phase == "check":
            return {position: row_at(problem, position, "checked") for position in positions}
        logs = dict(zip(positions, timed(watch, [100] * len(positions)), strict=True))
        return {
            position: row_at(
                problem,
                position,
                **interval_columns("time", "_us", interval(own)),
                **interval_columns("speedup", "", speedup(logs[0], own)),
            )
            for position, own in logs.items()
        }

    for _ in range(300):
        rows = run_batch(range(13), "sweep")
        best = min(list(rows.values())[1:], key=lambda row: row["time_us"])
        lucky.append(best["speedup_low"] > 1)
        Finals(job, problem, rows, run_batch).run()
        (best,) = [row for row in list(rows.values())[1:] if row["best"]]
        reported.append(best["speedup_low"] > 1)
    assert sum(lucky) >= 24
    assert sum(reported) <= 12


@pytest.mark.parametrize(
    ("noise", "budget_s", "rounds"), [(0, 60, 30), (0.1, 60, 120), (0.1, 0, 30)]
)
def test_sampling_goes_on_only_while_intervals_are_wide_and_time_is_left(noise, budget_s, rounds):
    found = timed(Stopwatch(noise=noise), [50, 100], budget_s=budget_s)
    assert [3 * len(logs) for logs in found] == [rounds, rounds]


def test_the_cost_of_the_events_is_found_and_taken_off():
    watch = Stopwatch(noise=0, graph_bias=0)
    overhead = measure_overhead(watch, True, "cold")
    assert (overhead.events_us, overhead.floor_us) == pytest.approx((BRACKET_US, FLOOR_US))
    times_us = [interval(logs).value for logs in timed(watch, [1, 10, 1000])]
    assert times_us == pytest.approx([1, 10, 1000])

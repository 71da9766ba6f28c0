"""Whole timed runs, with the scripted clock standing in for a GPU's."""

import pytest
import scripted

from gpubench.config.compose import compose_job
from gpubench.jobs.engine import run_job
from gpubench.store.writer import RunWriter

pytestmark = pytest.mark.usefixtures("blank_plots", "no_sass")

KERNEL = """
__global__ void copy(const float* x, float* y, int n, float cost_us, int most) {
  if (I < n && I < most) y[I] = x[I];
}"""
CASE = """
def case(rng, n):
    x = rng.random(n, dtype=np.float32)
    return Case({"x": x}, {"y": x}, bytes=1e6, ops=2e6, counts={"loads": 4e6})
"""


@pytest.fixture
def timed(experiment, tmp_path):
    def run(params, *overrides, resume=False, **variants):
        lines = [f"params: {params}", "launch: {threads: n, block: 32}", "variants:"]
        for name, (cost_us, most, *more) in variants.items():
            args = f"args: {{cost_us: '{cost_us}', most: {most}}}"
            lines.append(f"  {name}: {{{', '.join(['kernel: copy', args, *more])}}}")
        job = compose_job(experiment("\n".join(lines), KERNEL, CASE), overrides)
        return run_job(job, tmp_path / "run", resume, card=scripted.card())

    return run


def test_rows_carry_times_rates_and_verdicts_against_baseline_and_parent(timed):
    run = timed("{n: 8}", slow=(40, 99), fast=(10, 99), twin=(10, 99, "parent: fast"))
    rows = run.results.set_index("variant")
    assert rows.time_us.tolist() == pytest.approx([40, 10, 10], rel=0.005)
    assert (rows.time_low_us < rows.time_us).all()
    assert (rows.time_us < rows.time_high_us).all()
    assert rows.speedup.tolist() == pytest.approx([1, 4, 4], rel=0.005)
    assert rows.verdict.tolist() == ["", "faster", "faster"]
    assert rows.parent_verdict.tolist() == ["", "", "same"]
    rates = rows.loc["fast", ["gb_per_s", "gops_per_s", "rate_loads", "copy_share"]]
    assert rates.tolist() == pytest.approx([100, 200, 400, 0.1], rel=0.005)
    assert run.samples.groupby("variant").size().to_dict() == rows.rounds.to_dict()
    assert run.samples[run.samples.variant == "slow"].position.nunique() == 3


def test_the_best_knobs_are_timed_again(timed):
    run = timed("{n: 8, knob: [30, 20, 25]}", plain=(40, 99), tuned=("knob", 99))
    best = run.results[run.results.best]
    assert best.knobs.tolist() == ["", "knob=20"]
    assert set(run.samples[run.samples.phase == "confirm"].knobs) == {"", "knob=20"}


def test_a_failed_baseline_leaves_times_but_no_speedups(timed):
    rows = timed("{n: 8}", short=(10, 7), whole=(20, 99)).results
    assert rows.status.tolist() == ["wrong", "ok"]
    assert rows.time_us.notna().tolist() == [False, True]
    assert rows.speedup.isna().all()


def test_a_death_among_rivals_is_traced_to_its_culprit(timed):
    rows = timed("{n: 8}", a=(10, 99), dies=(scripted.DIES_WHILE_TIMED, 99), b=(20, 99)).results
    assert rows.status.tolist() == ["ok", "crashed", "ok"]
    assert rows.speedup[2] == pytest.approx(0.5, rel=0.005)


def test_work_that_cannot_be_captured_changes_the_timer_of_its_problem_alone(timed):
    rows = timed("{n: [8, 17]}", plain=(10, 99), odd=("n", 99)).results
    assert rows.timer.tolist() == ["graph", "graph", "events", "events"]
    assert rows.method.tolist() == ["graph", "graph", "graph", "eager"]
    assert rows.verdict[3] == "slower"


def test_a_time_that_a_lone_launch_contradicts_is_withheld(timed):
    rows = timed("{n: 8}", plain=(40, 99), odd=(scripted.SLOWER_ALONE, 99)).results
    assert rows.status.tolist() == ["ok", "invalid"]
    assert rows.findings[1] == "samples_too_quick"
    assert "but one launch on its own takes 141 µs" in rows.message[1]
    assert rows.time_us.isna().tolist() == [False, True]
    assert rows.alone_us[0] == pytest.approx(40, rel=0.005)


def test_a_disturbance_warns_the_rows_that_it_touched(timed):
    rows = timed("{n: [8, 19, 9]}", plain=(10, 99), odd=("n", 99)).results
    assert (rows.warning != "").tolist() == [False, False, True, True, False, False]


def test_small_points_get_rows_only_where_they_fail(timed):
    rows = timed("{n: 8}\nsmall: {n: [5, 33]}", whole=(10, 99), short=(10, 32)).results
    assert list(zip(rows.variant, rows.param_n, rows.status, strict=True)) == [
        ("short", 33, "wrong"),
        ("whole", 8, "ok"),
        ("short", 8, "ok"),
    ]
    assert rows.findings[2] == "wrong_when_small"
    assert "wrong at small n=33" in rows.warning[2]


def test_a_resumed_run_still_warns_of_a_variant_that_was_wrong_when_small(timed, monkeypatch):
    add = RunWriter.add

    def add_and_stop(writer, *batch):
        add(writer, *batch)
        raise KeyboardInterrupt

    params, variants = "{n: 8}\nsmall: {n: 33}", {"whole": (10, 99), "short": (10, 32)}
    monkeypatch.setattr("gpubench.jobs.cpu_check.PATIENCE_S", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunWriter, "add", add_and_stop)
        timed(params, **variants)
    rows = timed(params, resume=True, **variants).results
    assert rows.status.tolist() == ["wrong", "ok", "ok"]
    assert rows.findings.tolist()[1:] == ["", "wrong_when_small"]


def test_a_variant_that_needs_a_missing_module_is_skipped_with_the_remedy(timed):
    rows = timed("{n: 8}", plain=(10, 99), needy=(10, 99, "requires: [no_such_module]")).results
    assert rows.status.tolist() == ["ok", "skipped"]
    assert rows.findings[1] == "needs_module"
    assert rows.message[1].endswith("pip install no_such_module")

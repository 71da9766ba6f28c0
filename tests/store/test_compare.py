import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from store.saving import CARD, make_row, samples_of, save_run, sweep_job, timed_row

from gpubench import InputError, Run, load
from gpubench.ranking.speedup import DRIFT_MARGIN
from gpubench.regression.compare import compare
from gpubench.regression.differences import differences
from gpubench.regression.judge import judge
from gpubench.regression.pairs import names, pair_rows
from gpubench.store import tables
from gpubench.store.journal import Entry
from gpubench.store.merge import merge

pytestmark = pytest.mark.usefixtures("blank_plots")
SAVED = Path(__file__).parents[1] / "saved_runs"
MANIFEST = {"overrides": [], "complete": True, "device": {}, "settings": {}}
CPU = replace(CARD, info=replace(CARD.info, kind="host"))


@pytest.fixture
def compared(tmp_path, job, monkeypatch, capsys):
    """Saves two runs, and returns whether there is a regression and what was printed."""
    monkeypatch.chdir(tmp_path)

    def run(old_rows, new_rows, margin=None, added_file=None, **new_run):
        save_run(tmp_path / "old", job, old_rows)
        if added_file:
            (job.experiment.folders[0] / added_file).write_text("")
        save_run(tmp_path / "new", job, new_rows, noise_seed=1, **new_run)
        regressed = compare(tmp_path / "old", tmp_path / "new", margin)
        return regressed, " ".join(capsys.readouterr().out.split())

    return run


def in_memory(rows, samples):
    entries = [Entry("", rows, {}), *(Entry("", [], each) for each in samples)]
    return Run(None, *tables.from_journal(entries, []), MANIFEST | {})


def simulated(times_us, rng, noise):
    rows = [timed_row(n=n, time_us=time_us) for n, time_us in enumerate(times_us)]
    samples = [samples_of(row, rng, noise) for row in rows]
    return in_memory(rows, samples)


def changes_between(old, new, margin=DRIFT_MARGIN):
    return judge(old, new, pair_rows(old, new), margin)


@pytest.mark.usefixtures("real_plots")
def test_a_slower_row_is_a_regression_and_is_plotted_outside_the_runs(tmp_path, compared):
    old = [timed_row("[red]$a^$"), timed_row("b"), timed_row("c")]
    new = [timed_row("[red]$a^$", time_us=11), timed_row("b", time_us=5), timed_row("c")]
    regressed, text = compared(old, new)
    assert regressed
    assert re.search(r"slower 10.0 µs 11.0 µs \+\S+ \S+ to \S+ \[red\]\$a\^\$ faster", text)
    assert "1 regression: 1 slower, 1 faster, 1 same." in text
    (plot,) = tmp_path.rglob("*.png")
    assert plot.is_relative_to(tmp_path / "outputs") and str(plot.relative_to(tmp_path)) in text
    assert "[red]$a^$" in plot.with_suffix(".svg").read_text()


@pytest.mark.parametrize(("time_us", "margin"), [(10.2, None), (11, 0.2)])
def test_a_change_within_the_margin_is_no_regression(compared, time_us, margin):
    regressed, text = compared([timed_row()], [timed_row(time_us=time_us)], margin)
    assert not regressed
    assert "No regression: 1 same." in text and "Nothing differs" in text


@pytest.mark.parametrize("old", [[timed_row()], [make_row()], []], ids=["ok", "checked", "absent"])
def test_a_row_that_now_fails_is_a_regression(compared, old):
    regressed, text = compared(old, [make_row(status="wrong", message="dst[3] is 0")])
    assert regressed
    assert "now fails: 1 row a · wrong: dst[3] is 0" in text


@pytest.mark.parametrize("others", [[], [timed_row("b")]], ids=["alone", "among others"])
@pytest.mark.parametrize(
    ("old", "status"), [(timed_row(), "skipped"), (make_row(), "skipped"), (make_row(), "compiled")]
)
def test_a_row_that_no_longer_runs_is_a_regression(compared, old, status, others):
    regressed, text = compared([old, *others], [make_row(status=status, message="why"), *others])
    assert regressed
    assert f"no longer runs: 1 row a · was {old['status']}, now {status}: why" in text


@pytest.mark.parametrize("lost", [timed_row("b"), timed_row(n=2), make_row("b")])
def test_a_row_that_ran_and_is_gone_is_a_regression(compared, lost):
    regressed, text = compared([timed_row(), lost], [timed_row()])
    assert regressed and "gone: 1 row" in text


@pytest.mark.parametrize("new_run", [{"finish": False}, {"card": CPU}], ids=["unfinished", "cpu"])
def test_rows_that_a_run_could_not_have_are_no_regression_and_no_pass(compared, new_run):
    with pytest.raises(InputError):
        compared([timed_row(), timed_row("b")], [make_row()], **new_run)


def test_a_search_may_try_other_knobs_but_must_keep_its_variants():
    def tried(variant, tile):
        return timed_row(variant, knobs=f"tile={tile}", param_tile=tile)

    old = in_memory([tried("a", 1), tried("a", 2), tried("b", 1)], [])
    new = in_memory([tried("a", 1), tried("a", 3)], [])
    new.manifest["settings"] = {"search_s": 60}
    outcomes = [change.outcome for change in changes_between(old, new)]
    assert outcomes == ["no verdict", "new", "not repeated", "gone"]


@pytest.mark.parametrize(("saved", "job"), [("format_1_run", "."), ("format_1_sweep", "2")])
def test_a_race_that_only_an_old_manifest_holds_is_a_regression(
    saved, job, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    racy = shutil.copytree(SAVED / saved, tmp_path / "racy")
    path = racy / job / "manifest.json"
    fault = {"tiled": {"status": "wrong", "message": "a race on tile", "point": "n=33"}}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"cpu_check": fault}))
    assert compare(SAVED / saved, racy) and compare(racy, racy)
    assert "a race on tile" in capsys.readouterr().out
    assert not compare(racy, SAVED / saved)


def test_a_sweep_without_its_jobs_folders_is_no_pass(tmp_path):
    partial = shutil.copytree(SAVED / "format_1_sweep", tmp_path / "partial")
    shutil.rmtree(partial / "2")
    with pytest.raises(InputError, match="Copy the whole sweep"):
        compare(SAVED / "format_1_sweep", partial)


@pytest.mark.parametrize("was", ["", "narrow"])
def test_a_narrow_row_is_faster_only_with_its_condition_and_is_news_once(compared, was):
    new = timed_row(time_us=5, findings="layout narrow", warning="wrong where x < 0")
    regressed, text = compared([timed_row(findings=was)], [new])
    assert not regressed
    assert re.search(r"faster 10.0 µs 5.0\d µs \S+ \S+ to \S+ a · narrow: wrong where x < 0", text)
    assert ("now narrow: 1 row" in text) == ("Now narrow" in text) == (not was)


def test_the_forward_pass_matches_whether_or_not_other_modes_ran(compared):
    modes = [timed_row(param_mode=mode, problem=mode) for mode in ("forward", "backward")]
    assert "No regression: 1 same, 1 new." in compared([timed_row()], modes)[1]


def test_rows_that_cannot_be_compared_are_listed_without_a_verdict(compared):
    broken = make_row("broken", status="crashed")
    old = [*map(timed_row, ["a", "clock"]), broken, {**broken, "variant": "fixed"}]
    old += [make_row(name, status="skipped") for name in ("big", "lost")]
    new = [
        *map(timed_row, ["a", "fixed", "added"]),
        make_row("big", status="skipped", message="needs 90 GiB"),
        timed_row("clock", time_us=99, timer="events"),
        broken,
    ]
    regressed, text = compared(old, new)
    assert not regressed
    for line in (
        "not repeated: 1 row lost",
        "no verdict: 2 rows big · was skipped, now skipped: needs 90 GiB",
        "clock · timed by graph, now by events",
        "still fails: 1 row broken",
        "mended: 1 row fixed",
        "new: 1 row added",
    ):
        assert line in text


@pytest.mark.parametrize(
    ("old", "new", "finish", "message"),
    [
        (timed_row(), timed_row(n=2), True, "no row in common"),
        (timed_row(), timed_row(timing="hot"), True, "no row in common"),
        (timed_row(), make_row(), True, "no row has a time"),
        (make_row(status="skipped"), make_row(status="skipped"), True, "no row has a time"),
        (timed_row(), timed_row(), False, "unfinished"),
    ],
)
def test_comparing_nothing_is_not_a_pass(compared, old, new, finish, message):
    with pytest.raises(InputError, match=message):
        compared([old], [new], finish=finish)


def test_rows_that_differ_in_the_middle_of_a_long_name_are_told_apart(compared):
    rows = [timed_row("a" * 60 + f"={width}=" + "z" * 10) for width in (64, 257)]
    _, text = compared(rows, rows)
    assert all(row["variant"][-20:] in text.replace(" ", "") for row in rows)


def test_two_named_problems_of_one_size_are_told_apart():
    rows = [timed_row() | {"problem_name": name, "problem": f"{name}: n=1"} for name in "qk"]
    run = in_memory(rows, [])
    assert [name[-1] for name in names(pair_rows(run, run))] == ["q", "k"]


def test_of_many_flags_only_those_that_changed_are_listed():
    runs = [in_memory([timed_row()], []) for _ in range(2)]
    for run, flags in zip(runs, (["-DA", "-DB"], ["-DA"]), strict=True):
        run.manifest.update(device={}, packages={}, settings={}, sources={}, files={}, flags=flags)
        run.manifest.update(compiler="", git_commit="", experiment="")
    assert differences(*runs, []) == [("flags", "-DB gone")]


def test_a_setting_that_an_old_run_lacks_counts_as_it_was_then():
    old = load(SAVED / "format_1_run")
    settings = old.manifest["settings"] | {"load": "burst", "check": "strict", "mode": ["forward"]}
    new = replace(old, manifest=old.manifest | {"settings": settings})
    assert differences(old, new, []) == [("check", "True → strict")]


def test_a_change_in_an_experiment_that_is_built_on_is_listed():
    runs = [in_memory([timed_row()], []) for _ in range(2)]
    for run, digest in zip(runs, "ab", strict=True):
        run.manifest.update(device={}, packages={}, settings={}, sources={}, files={}, flags=[])
        run.manifest.update(compiler="", git_commit="", experiment="")
        run.manifest["bases"] = [{"sources": {"case.py": digest}}]
    assert differences(*runs, []) == [("source", "bases/1/case.py changed")]


def test_another_card_of_the_same_model_comes_with_a_caution(compared):
    _, text = compared([timed_row()], [timed_row()], card=replace(CARD, uuid="GPU-2"))
    assert "Two cards of one model can differ" in text


def test_checksums_from_a_gpu_and_the_cpu_are_not_taken_for_other_inputs(compared):
    _, text = compared([make_row(inputs_hash="1")], [make_row(inputs_hash="2")], card=CPU)
    assert "inputs changed" not in text


def test_two_cpu_runs_pass_and_say_that_no_times_were_compared(compared):
    regressed, text = compared([make_row()], [make_row()])
    assert not regressed
    assert "1 right in both. No times were compared." in text


def test_differences_in_card_driver_source_sass_and_inputs_are_listed(tmp_path, compared):
    card = replace(CARD, info=replace(CARD.info, name="Other"), uuid="GPU-2", driver="590")
    _, text = compared(
        [make_row(sass_hash="1", inputs_hash="1"), make_row("b", sass_hash="3")],
        [make_row(sass_hash="2", inputs_hash="2"), make_row("b", sass_hash="3")],
        card=card,
        added_file="added.cuh",
    )
    assert (
        "What differs: card Test GPU → Other driver 580.1 → 590 source added.cuh new "
        "SASS changed in a inputs changed at (n=1) No regression"
    ) in text


def test_rows_of_sweeps_match_by_seed_and_overrides_whatever_their_job(tmp_path, job):
    def sweep(name, points):
        for number, (seed, pad) in enumerate(points):
            row = timed_row(seed=seed, time_us=10 * seed + pad)
            save_run(tmp_path / name / str(number), job, [row], noise_seed=number)
        jobs = [sweep_job(n, f"seed={seed}", f"pad={pad}") for n, (seed, pad) in enumerate(points)]
        return merge(tmp_path / name, jobs)

    old, new = sweep("old", [(1, 0), (1, 5), (2, 0)]), sweep("new", [(3, 0), (1, 5), (1, 0)])
    changes = changes_between(old, new)
    named = zip(names([change.pair for change in changes]), changes, strict=True)
    assert {name: change.outcome for name, change in named} == {
        "a · pad=0 · seed=1": "same",
        "a · pad=5 · seed=1": "same",
        "a · pad=0 · seed=2": "gone",
        "a · pad=0 · seed=3": "new",
    }


def test_a_row_that_was_timed_again_is_judged_by_the_second_timing():
    rng = np.random.default_rng(0)
    phases = [(9, "sweep"), (10, "confirm")]
    samples = [samples_of(timed_row(time_us=t), rng, phase=phase) for t, phase in phases]
    new = in_memory([timed_row(n=1)], samples)
    change = changes_between(simulated([1, 10], rng, 0.002), new)[0]
    assert change.ratio == pytest.approx(1, abs=0.005)


def test_many_noisy_rows_raise_no_alarm_even_without_a_margin():
    rng = np.random.default_rng(0)
    old, new = (simulated([10] * 400, rng, noise=0.02) for _ in range(2))
    assert {change.outcome for change in changes_between(old, new, margin=0)} == {"unclear"}


def test_a_slowdown_of_a_tenth_is_found_every_time_and_drift_never():
    rng = np.random.default_rng(0)
    planted = np.arange(400) % 2 == 0
    times_us = np.where(planted, 11, 10) * rng.uniform(0.98, 1.02, 400)
    old, new = simulated([10] * 400, rng, noise=0.005), simulated(times_us, rng, noise=0.005)
    assert [change.regressed for change in changes_between(old, new)] == list(planted)

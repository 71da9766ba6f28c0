"""`export --format json` and `header`, on runs that the first release saved."""

import shutil
import sys
from contextlib import suppress

import pytest

from gpubench import InputError, load
from gpubench.exports.formats import export
from gpubench.regression.compare import compare
from gpubench.store.merge import merge

pytestmark = pytest.mark.usefixtures("blank_plots")
RACE = {"status": "wrong", "message": "a race", "point": "n=33"}


def test_an_old_run_gives_each_problems_winner(run, winners_of):
    first, _, last = winners_of(run)
    assert (first["problem"], first["knobs"]) == ({"n": 1000}, {"rows": 8})
    assert (last["variant"], last["kernel"], last["defines"]) == ("padded", "tiled", {"PAD": "1"})
    assert (last["launch"]["grid"], last["launch"]["block"]) == ([256, 256, 1], [32, 4, 1])
    assert last["complete"] and not last["beaten_by"]


@pytest.mark.parametrize(
    "change",
    [
        {"_target_": "planted.Variant"},
        {"function": "planted:f"},
        {"call": "f", "requires": ["planted"]},
        {"source": "../planted.py"},
        {"defines": {"PAD": "${oc.env:SECRET}"}},
        {"defines": {"PAD": "__import__('planted')"}},
    ],
    ids=str,
)
def test_nothing_that_a_folder_names_or_holds_is_executed(change, run, edit, tmp_path, monkeypatch):
    code = f"open({str(tmp_path / 'ran')!r}, 'w').close()\n"
    for name in ("planted.py", "run/source/case.py", "run/source/analysis.py"):
        (tmp_path / name).write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECRET", "hunter2")
    edit(run, lambda manifest: manifest["config"]["variants"]["padded"].update(change))
    with suppress(InputError):
        assert "hunter2" not in export(run, "header")
    assert not compare(run, run)
    assert "planted" not in sys.modules and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("folder", ["../run", "link"])
def test_a_job_outside_the_sweep_is_refused(folder, sweep, run, edit):
    (sweep / "link").symlink_to(run)
    edit(sweep, lambda manifest: manifest["jobs"][0].update(folder=folder))
    for command in (lambda: export(sweep, "json"), lambda: compare(sweep, sweep)):
        with pytest.raises(InputError, match="outside"):
            command()


def test_export_needs_no_source_but_a_config_that_fits(run, edit, winners_of):
    shutil.rmtree(run / "source")
    assert len(winners_of(run)) == 3
    edit(run, lambda manifest: manifest["config"]["variants"].pop("padded"))
    with pytest.raises(InputError, match="damaged"):
        winners_of(run)


def test_seeds_share_a_winner_which_is_not_the_luckier_and_cache_modes_do_not(sweep, winners_of):
    found = [(winner["timing"], round(winner["time_us"], 3)) for winner in winners_of(sweep)]
    assert found == [("cold", 4.535), ("hot", 3.047)]


def test_trials_of_one_knob_value_each_give_one_winner(sweep, edit, winners_of):
    """As the jobs of an Optuna sweep are."""
    for job, rows in ((0, 4), (2, 8)):
        edit(
            sweep / str(job),
            lambda manifest, rows=rows: manifest["config"]["params"].update(rows=rows),
            lambda results, rows=rows: results[results.param_rows == rows].assign(best=True),
        )
    merge(sweep, load(sweep).manifest["jobs"][::2])
    (winner,) = winners_of(sweep)
    assert (winner["problem"], winner["knobs"]) == ({"n": 1000}, {"rows": 8})
    assert "GPUBENCH_PROBLEM" not in export(sweep, "header")


def test_an_unfinished_sweep_is_marked_and_its_header_needs_a_choice(sweep, winners_of, capsys):
    jobs = load(sweep).manifest["jobs"][:2]
    shutil.rmtree(sweep / "1")
    with pytest.raises(InputError, match="Copy the whole sweep"):
        winners_of(sweep)
    merge(sweep, jobs)
    (winner,) = winners_of(sweep)
    assert not winner["complete"] and "unfinished" in winner["warning"]
    assert '#error "The run is unfinished. Choose a problem' in export(sweep, "header")
    assert "unfinished" in capsys.readouterr().err


def test_the_header_needs_a_choice_if_only_one_of_the_problems_has_a_winner(run, edit):
    edit(
        run, rows=lambda rows: rows.assign(status=rows.status.where(rows.param_n < 2e3, "skipped"))
    )
    assert "define GPUBENCH_PROBLEM as 0, the only one" in export(run, "header")


def test_a_variant_with_a_race_does_not_win_over_one_without(run, edit, winners_of):
    edit(run, lambda manifest: manifest.update(cpu_check={"padded": RACE}))
    winner = winners_of(run)[0]
    assert (winner["variant"], winner["beaten_by"]) == ("tiled", ["padded"])
    assert winner["warning"] == "padded is faster, but: The CPU check found a fault: a race"


def test_a_narrow_winner_has_its_condition(run, edit, winners_of):
    edit(run, rows=lambda rows: rows.assign(findings="narrow", warning="wrong where x < 0"))
    assert winners_of(run)[0]["findings"] == ["narrow"]
    assert export(run, "header").count("wrong where x < 0") == 3

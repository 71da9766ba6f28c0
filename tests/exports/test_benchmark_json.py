import json
import re

from gpubench.exports.formats import export


def results_of(folder):
    return json.loads(export(folder, "benchmark-json"))


def test_each_best_row_is_a_result_whose_name_outlasts_a_change_of_knobs(run, edit):
    results = results_of(run)
    assert len(results) == 9
    last = results[-1]
    assert list(last) == ["name", "unit", "value", "range", "extra"]
    assert last["name"].startswith("transpose · padded · n=8192 · cold cache · NVIDIA")
    assert (last["value"], last["unit"], last["extra"]) == (187.516, "us", "rows=4")
    assert re.fullmatch(r"± \d[\d.]*", last["range"])
    edit(run, rows=lambda rows: rows.assign(best=~rows.best))
    assert [result["name"] for result in results_of(run)] == [result["name"] for result in results]


def test_a_sweep_has_no_name_twice(sweep):
    names = [result["name"] for result in results_of(sweep)]
    assert len(names) == len(set(names)) == 6


def test_a_name_cannot_break_the_actions_table(run, edit):
    edit(run, rows=lambda rows: rows.assign(experiment="a|b`c\nd"))
    assert not set(results_of(run)[0]["name"]) & set("|`\n")

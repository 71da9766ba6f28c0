"""How a problem's best rows are settled: the last race, the card's speed, and other inputs."""

import pytest
from running.made_up_finals import finals_of, row_at

from gpubench.jobs.finals import Finals
from gpubench.store.row import interval_columns
from gpubench.timing.statistics import Interval


def around(value):
    return Interval(value, value / 1.002, value * 1.002)


class Card:
    """Row 0 takes 200 µs and row N takes 100 + N, times `slowdown`."""

    def __init__(self, on_other_inputs=None, is_timed=True, **variants):
        self.job, self.problem = finals_of(**variants)
        self.on_other_inputs, self.is_timed = on_other_inputs or {}, is_timed
        self.rows, self.batches, self.slowdown = {}, [], 1

    def run_batch(self, positions, phase):
        if positions:
            self.batches.append((phase, list(positions)))
        return {position: self.row(position, phase) for position in positions}

    def row(self, position, phase):
        if phase == "check" or not self.is_timed:
            found = self.on_other_inputs.get(position, {}) if phase == "check" else {}
            return row_at(self.problem, position, **{"status": "checked"} | found)
        cost_us = 100 + position if position else 200
        return row_at(
            self.problem,
            position,
            **interval_columns("time", "_us", around(cost_us * self.slowdown)),
            **interval_columns("speedup", "", around(200 / cost_us)),
            verdict="faster" if position else "",
            baseline_us=200 * self.slowdown,
            clock_group=len(self.batches),
            error=1e-7,
        )

    def sweep(self, positions, slowdown=1):
        self.slowdown = slowdown
        self.rows = self.run_batch(sorted({0, *positions}), "sweep") | self.rows
        return self

    def settle(self, slowdown=1):
        self.slowdown = slowdown
        self.batches.clear()
        Finals(self.job, self.problem, self.rows, self.run_batch).run()
        return self

    def where(self, column):
        return [position for position, row in sorted(self.rows.items()) if row.get(column)]

    def assert_ratios_agree_with_times(self):
        for position in self.where("speedup"):
            row = self.rows[position]
            assert row["speedup"] == pytest.approx(self.rows[0]["time_us"] / row["time_us"])
            assert row["speedup_low"] <= row["speedup"] <= row["speedup_high"]


def test_variants_without_knobs_are_timed_once():
    card = Card(a=1, b=1, c=2).sweep(range(4)).settle()
    assert card.batches == []
    assert card.where("best") == [0, 1, 2]


def test_every_variants_best_row_joins_a_race_that_one_needs():
    card = Card(a=1, b=1, c=3).sweep(range(5)).settle(slowdown=1.01)
    assert card.batches == [("confirm", [0, 1, 2])]
    assert (card.where("best"), card.where("finalist")) == ([0, 1, 2], [2])
    assert card.where("speedup") == [0, 1, 2, 3, 4]
    card.assert_ratios_agree_with_times()
    # The interval still holds the ratio that was measured side by side.
    assert card.rows[4]["speedup_low"] <= 200 / 104


def test_a_small_problem_is_timed_again_whole_if_the_card_changed_speed():
    card = Card(a=1, b=4).sweep(range(5)).settle(slowdown=0.92)
    assert card.batches == [("confirm", [0, 1]), ("confirm", [0, 1, 2, 3, 4])]
    assert (card.where("speedup"), card.where("findings")) == ([0, 1, 2, 3, 4], [])
    card.assert_ratios_agree_with_times()


def test_rows_of_a_batch_at_other_clocks_keep_their_times_and_lose_their_ratios():
    card = Card(a=1, b=6).sweep([1, 2, 3]).sweep([4, 5, 6], slowdown=1.08).settle()
    assert card.where("speedup") == [0, 1, 2, 3]
    assert card.where("clock_group") == [4, 5, 6]
    assert card.rows[5].codes == ["other_clocks"]
    assert "at another speed" in card.rows[5]["warning"]
    assert (card.rows[5]["time_us"], card.rows[5]["verdict"]) == (105 * 1.08, None)
    card.assert_ratios_agree_with_times()


def test_the_best_row_wins_although_its_batch_ran_slowly():
    card = Card(a=1, b=6).sweep([4, 5, 6]).sweep([1, 2, 3], slowdown=1.08).settle()
    assert card.where("best") == [0, 1]
    assert card.rows[1]["speedup"] == pytest.approx(200 / 101)


def test_only_a_tuned_variants_winner_gets_other_inputs():
    card = Card({3: {"error": 3e-7}}, a=1, few=2, many=9).sweep(range(12)).settle()
    assert card.batches == [("confirm", [0, 1, 3]), ("check", [3])]
    assert (card.rows[3]["status"], card.rows[3]["error"]) == ("ok", 3e-7)


def test_a_narrow_winner_keeps_its_time_and_its_siblings_are_tried_too():
    narrow = {"findings": "narrow", "warning": "Not for x < 0.", "narrow_on": "x < 0"}
    card = Card({1: narrow, 5: narrow}, a=1, many=9).sweep(range(10)).settle()
    assert card.batches[1:] == [("check", [1]), ("check", list(range(2, 10)))]
    assert card.where("best") == [0, 1]
    assert card.where("findings") == card.where("warning") == card.where("narrow_on") == [1, 5]


def test_a_winner_that_fails_on_other_inputs_gives_way_to_the_best_that_passes():
    card = Card({row: {"status": "wrong"} for row in (1, 2, 3)}, a=1, many=9)
    card.sweep(range(10)).settle()
    assert card.where("best") == [0, 4]
    assert card.where("time_us") == [0, 4, 5, 6, 7, 8, 9]
    assert [phase for phase, _ in card.batches] == ["confirm", "check", "check", "confirm"]


def test_no_row_of_a_variant_that_always_fails_on_other_inputs_has_a_time():
    card = Card({row: {"status": "wrong"} for row in range(1, 10)}, a=1, many=9)
    assert card.sweep(range(10)).settle().where("time_us") == [0]


def test_without_times_a_tuned_variants_first_row_gets_other_inputs():
    card = Card({1: {"status": "wrong"}}, is_timed=False, a=1, many=9).sweep(range(10)).settle()
    assert card.batches == [("check", [1]), ("check", list(range(2, 10)))]
    assert [position for position, row in card.rows.items() if row.failed] == [1]

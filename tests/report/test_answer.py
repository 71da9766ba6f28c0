import re

import pytest
from report.made_up import results_of, row, transpose_rows

from gpubench.report.explain.answer import standard_answer


def answer(rows):
    return standard_answer(results_of(rows))


def test_a_clear_winner_is_given_with_its_interval_its_ceiling_and_its_knobs():
    assert answer(transpose_rows()) == (
        "padded is fastest overall: 5.93× naive (5.92 to 5.94) in the geometric mean of 3 "
        "problems, and 4.25× at its worst, n=1000. padded wins at all 3 problems.\n"
        "padded is fastest at n=8192: 7.16× naive (7.13 to 7.19), at 90% of this card's copy "
        "bandwidth, with rows=8."
    )


def test_variants_within_the_margin_are_the_same():
    assert answer([row("a", 100.1), row("b", 100)]) == (
        "b and a take the same time, within 1%: 100 µs."
    )


def test_a_gap_smaller_than_the_noise_is_unclear():
    text = answer([row("a", 103, spread=0.05), row("b", 100, spread=0.05)])
    assert text == "It is unclear which of b and a is fastest: 100 µs."


def test_beating_the_baseline_does_not_make_one_of_two_equals_the_winner():
    text = answer([row("a", 200), row("b", 100), row("c", 100.1)])
    assert text == "b and c are fastest, the same within 1%: 2.00× a (1.99 to 2.01)."


def test_the_winner_is_set_against_the_baselines_own_best_knobs():
    times = {("a", 64): 400, ("a", 128): 120, ("b", 64): 100, ("b", 128): 110}
    text = answer([row(name, time, knobs={"block": k}) for (name, k), time in times.items()])
    assert text.startswith("b is fastest: 1.20× a (")


def test_a_row_that_was_quick_by_luck_gives_way_to_the_one_timed_again():
    lucky = row("a", 90, knobs={"block": 64}, best=False)
    text = answer([lucky, row("a", 100, knobs={"block": 128}, best=True)])
    assert text == "a takes 100 µs, with block=128."


def test_rows_of_another_clock_are_never_ranked():
    text = answer([row("a", 200), row("b", 100), row("shader", 1, timer="opengl")])
    assert text.startswith("b is fastest: 2.00× a")
    assert text.endswith("Timed by another clock, and so not ranked: shader 1.00 µs.")


def test_two_variants_on_two_clocks_have_no_winner():
    text = answer([row("a", 200), row("shader", 1, timer="opengl")])
    assert "fastest" not in text
    assert "a takes 200 µs" in text


def test_a_failed_baseline_is_named_and_nothing_is_measured_against_it():
    text = answer([row("a", status="wrong"), row("b", 100), row("c", 50)])
    assert text == "c is fastest: 50.0 µs. The baseline, a, has no time (wrong)."


def test_winners_that_differ_between_problems_are_all_named():
    times = {1: (1, 2), 2: (5, 5), 3: (20, 10)}
    rows = [
        row(v, t, {"n": n}) for n, pair in times.items() for v, t in zip("ab", pair, strict=True)
    ]
    assert (
        answer(rows)
        .splitlines()[0]
        .endswith(
            "It depends on the problem: a wins at n=1; b wins at n=3; no variant wins alone at n=2."
        )
    )


def test_a_winner_that_is_wrong_at_another_size_is_not_left_looking_good():
    rows = [row("a", 2), row("b", 1), row("b", None, {"n": 33}, status="wrong")]
    assert answer(rows).endswith("But see the failure of b at n=33 (wrong).")


def test_a_kernel_that_is_right_only_when_small_does_not_choose_the_answers_size():
    rows = [row(v, t * n, {"n": n}) for n in (1, 9) for v, t in (("a", 4), ("b", 2))]
    text = answer([*rows, row("c", 1, {"n": 1}), row("c", None, {"n": 9}, status="wrong")])
    overall, headline = text.splitlines()
    assert overall.startswith("b is fastest overall, of those ranked: 2.00× a")
    assert "Not ranked: c failed at n=9." in overall
    assert headline.startswith("b is fastest at n=9")


def test_a_lone_rival_that_failed_somewhere_has_that_said_before_its_figure():
    rows = [row("a", 2, {"n": n}) for n in (1, 2, 3)] + [row("b", 1, {"n": n}) for n in (1, 2)]
    text = answer([*rows, row("b", None, {"n": 3}, status="crashed")])
    assert text.startswith("b failed at n=3, so it is not ranked: it has 2.00× the speed of a")


@pytest.mark.parametrize("sizes", [[1], [1, 2]])
@pytest.mark.parametrize("order", [("a", "quick"), ("quick", "a")])
def test_a_narrow_winner_is_never_named_without_its_condition(sizes, order):
    columns = {"a": {"time_us": 2}, "quick": {"time_us": 1, "findings": "layout narrow"}}
    rows = [row(name, problem={"n": n}, **columns[name]) for n in sizes for name in order]
    sentences = [text for text in re.split(r"\.\s", answer(rows)) if "quick" in text]
    assert sentences
    assert all("right on the given inputs only" in text for text in sentences)


def test_a_cpu_run_says_that_nothing_was_timed():
    text = answer([row("a"), row("b", status="compiled"), row("c", status="crashed")])
    assert text.startswith(
        "Nothing was timed: 1 row right on the CPU, 1 row compiled but not run and 1 row failed."
    )

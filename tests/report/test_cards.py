"""The page's card for each step: where it is explained, its shares, its figures and its diff."""

import re

from report.made_up import listing, results_of, row, saved

from gpubench.report.explain.changes import changes
from gpubench.report.explain.sass_diff import sass_diff
from gpubench.report.explain.why import steps
from gpubench.report.html.page import of_run
from gpubench.report.summary import Summary


def page_text(run):
    return " ".join(re.sub(r"<[^>]*>", "", of_run(Summary.of(run))).split())


def test_a_step_has_the_answers_problem_and_is_explained_where_it_differs(tmp_path):
    rows = [
        *(row("a", 16, {"n": 1}, load_width_bytes=4), row("b", 10, {"n": 1}, load_width_bytes=16)),
        *(row("a", 90, {"n": 2}), row("b", 90, {"n": 2})),
    ]
    text = page_text(saved(tmp_path / "run", rows))
    assert "take the same time at n=2" in text
    assert (
        "a → b same (speed 0.996 to 1.004) n=2 Explained at n=1, where it is 1.60× faster" in text
    )
    assert "wider loads" in text


def test_the_shares_of_a_gap_never_add_up_to_more_than_all_of_it():
    slow = {"load_width_bytes": 4, "loads_in_flight": 2, "occupancy": 0.25}
    fast = {"load_width_bytes": 16, "loads_in_flight": 6, "occupancy": 0.5}
    (step,) = steps(results_of([row("a", 800, **slow), row("b", 100, **fast)]))
    assert [reason.share for reason in step.reasons] == [
        "up to 70% of the gap",
        "overlaps with the above",
        "up to 30% of the gap",
    ]


def test_tensor_cores_come_before_the_savings_that_they_bring():
    slow = {"arithmetic": "float32", "counter_l1_cycles": 2e8, "counter_instructions": 8e8}
    fast = {"arithmetic": "tensor float16", "counter_l1_cycles": 1e6, "counter_instructions": 1e6}
    (step,) = steps(results_of([row("a", 800, **slow), row("b", 100, **fast)]))
    assert [reason.cause for reason in step.reasons] == ["no tensor cores"]


def test_counters_have_units_and_an_efficiency_that_was_not_counted_is_left_empty():
    results = results_of(
        [
            row("a", 2, counter_load_efficiency=1, counter_memory_stall=46.2),
            row("b", 1, counter_load_efficiency=0, counter_memory_stall=2),
        ]
    )
    assert changes(results.run, *steps(results)).counted == [
        ("loaded bytes that are used", "100%", ""),
        ("a warp's wait for global memory (cycles an instruction)", "46.2", "2"),
    ]


def test_a_card_without_a_diff_gives_the_command_for_one(tmp_path):
    rows = [row("a", 3, code="a"), row("b", 2, code="b"), row("library", 1)]
    text = page_text(saved(tmp_path / "run", rows, sass={"a": listing("EXIT")}))
    assert "no listing of b." in text
    assert "finds nvdisasm, and run gpubench rerun ./run." in text
    assert "gpubench did not compile library." in text


def test_a_diff_begins_with_the_main_loop_however_long_the_code_before_it():
    def kernel(setup, *products):
        copies = [".L_x_0:", *["LDG.E R0, [R2]"] * 20, "BRA `(.L_x_0)"]
        return listing(*[setup] * 1500, *copies, ".L_x_1:", *products, "BRA `(.L_x_1)", "EXIT")

    before = kernel("MOV R0, R1", *["HMMA.16816 R0, R2"] * 8)
    diff = sass_diff(before, kernel("IMAD R0, R1", "HGMMA.64x256 R0"))
    assert diff[1:3] == ["-    8  HMMA.16816", "+    1  HGMMA.64x256"]
    assert diff.index("-HMMA.16816 R0, R2   (and 7 more like it)") < 10
    assert diff.index("@@ outside the main loop @@") > 8


def test_a_narrow_step_is_called_faster_only_with_the_inputs_that_it_gets_wrong():
    rows = [row("a", 2, narrow_on=""), row("b", 1, findings="narrow", narrow_on="negative values")]
    (step,) = steps(results_of(rows))
    assert step.ratio.claim == "2.00× faster, but wrong on negative values"

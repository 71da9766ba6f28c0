import io
import re

import pytest
from report.made_up import grid, row, saved, transpose_rows

from gpubench.report.saved_analysis import SavedAnalysis
from gpubench.report.terminal.progress import Progress
from gpubench.report.terminal.show import show
from gpubench.report.words import say

TRANSPOSE = """\
Why is a naive transpose slow?
Imaginary GPU · n=8192, rows=8 · cold cache · 60 shuffled rounds

variant      time   GB/s  of copy  against naive
naive    1,074 µs    500      12%
tiled      358 µs  1,500      38%  3.00× faster (2.99 to 3.01)
padded     150 µs  3,580      90%  7.16× faster (7.13 to 7.19)

padded is fastest: 7.16× naive (7.13 to 7.19), at 90% of this card's copy bandwidth.
  naive → tiled   3.00× faster · fewer uncoalesced stores: sectors for each store 32 → 4 (counted)
  tiled → padded  2.39× faster · fewer bank conflicts: 31 → 0 for each shared load (counted)

run/report.html
"""


@pytest.fixture
def shown(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def text(rows, **options):
        run = saved(tmp_path / "run", rows, **options)
        (run.folder / "report.html").touch()
        show(run)
        printed = capsys.readouterr().out
        assert max(map(len, printed.splitlines())) <= 100
        return printed

    return text


def test_a_run_reads_as_table_answer_reasons_and_path(shown):
    rows = [r for r in transpose_rows() if (r["param_n"], r["param_rows"]) == (8192, 8)]
    assert shown(rows, question="Why is a naive transpose slow?") == TRANSPOSE


def test_thousands_of_rows_stay_short_and_say_what_is_left_out(shown):
    rows = [
        row(f"v{v}", n + v + k, {"n": n}, {"k": k}, warning=f"The clock fell to {1000 + n} MHz.")
        for n in range(1, 101)
        for v in range(4)
        for k in range(5)
    ]
    text = shown(rows)
    assert len(text.splitlines()) < 64
    assert "each variant's fastest knobs, 8 of 100 problems" in text
    assert "all 2,000 rows" in text
    assert text.count("The clock fell") == 1


def test_one_variant_being_tuned_shows_its_fastest_knobs(shown):
    text = shown(
        [row("k", 1 + p["a"] + p["b"] / 10, knobs=p) for p in grid(a=range(9), b=range(9))]
    )
    assert "Shown: the fastest 10." in text
    assert "k takes 1.00 µs, with a=0, b=0." in text


def test_long_names_and_many_knobs_keep_within_100_columns_and_lose_no_time(shown):
    knobs = [f"a_rather_long_knob_{index}" for index in range(6)]
    times = {"a": 246, "b": 123}
    text = shown([row(v * 90, t, knobs=dict.fromkeys(knobs, t)) for v, t in times.items()])
    assert "246 µs" in text
    assert "2.00× faster (1.99 to 2.01)" in text


def test_a_problem_that_would_widen_the_table_too_far_heads_its_rows(shown):
    problems = [{"w" * 30: size, "h" * 30: size} for size in (1, 2)]
    text = shown([row(v, t, problem) for problem in problems for v, t in (("a", 2), ("b", 1))])
    assert f"\n\n{'w' * 30}=2, {'h' * 30}=2\na        2.00 µs\n" in text


def test_a_step_is_best_against_best_with_its_gain_at_the_same_knobs_beside_it(shown):
    times = {("a", 1): 9, ("a", 2): 6, ("b", 1): 3, ("b", 2): 4}
    text = shown([row(v, t, knobs={"k": k}, change="tile it") for (v, k), t in times.items()])
    assert "against a's best" in text
    assert (
        "  a → b  2.00× faster · tile it\n"
        "      at the same knobs: 3.00× faster, with a at k=1\n"
        "  a → b: no evidence of a cause"
    ) in text


def test_a_step_is_told_where_it_differs_and_says_when_other_problems_disagree(shown):
    times = {1: (4, 2), 2: (9, 3), 3: (10, 10)}
    rows = [row(v, times[n][i], {"n": n, "m": 7}) for n in times for i, v in enumerate("ab")]
    assert "At n=2, m=7:\n  a → b  3.00× faster\n      but same at n=3\n" in shown(rows)


def test_only_the_largest_causes_follow_an_experiments_own_answer(tmp_path, capsys):
    rows = [row(f"v{v}", 1 + v, spill_bytes=100 * v) for v in range(7)]
    run = saved(tmp_path / "run", rows)
    SavedAnalysis("Our own answer.").write(run.folder)
    show(run)
    assert re.findall(r"v0 → (v\d)", capsys.readouterr().out) == ["v3", "v4", "v5", "v6"]


def test_an_answers_further_lines_and_the_problem_of_its_reasons_are_set_apart(tmp_path, capsys):
    rows = [row(f"v{v}", n + v, {"n": n}, spill_bytes=100 * v) for n in (1, 2) for v in (0, 1)]
    run = saved(tmp_path / "run", rows)
    SavedAnalysis("Yes.\nBy this much.").write(run.folder)
    show(run)
    assert "\nYes.\n  By this much.\n\nAt n=2:\n  v0 → v1  1.50× slower" in capsys.readouterr().out


def test_a_gap_near_the_margin_has_the_digits_that_decide_it(shown):
    assert "1.014× slower (1.010 to 1.018)" in shown([row("a", 100), row("b", 101.43)])


def test_a_cpu_run_says_so_and_shows_no_time(shown):
    text = shown([row("a"), row("b")])
    assert "On the CPU: nothing was timed" in text
    assert "registers" in text
    assert "µs" not in text


def test_each_failure_is_told_once_with_its_message(shown):
    rows = [row("a", 1, {"n": n}) for n in (1, 2)]
    rows += [row("b", None, {"n": n}, status="wrong", message=f"y[{n}] is 0") for n in (1, 2)]
    rows += [row("c", None, {"n": 1}, status="skipped", message="Install moderngl.")]
    text = shown(rows, notes=["Nsight Compute is missing."])
    assert text.splitlines()[1] == "Failed: b in 2 rows, first at n=1 (wrong)."
    assert "wrong: b in 2 rows, first at n=1\n  y[1] is 0\n" in text
    assert "skipped: c at n=1\n  Install moderngl.\n" in text
    assert "Nsight Compute is missing." in text


def test_a_row_of_another_clock_gets_no_ratio(shown):
    text = shown([row("a", 2), row("b", 1, timer="opengl")])
    assert "another clock (opengl)" in text
    assert "×" not in text


def test_users_text_is_neither_markup_nor_a_command_to_the_terminal(shown):
    rows = [row("[red]a", 2), row("[/b]:smile:", status="wrong", message="\x1b[2J[bold]gone")]
    text = shown(rows, question="[blink]Why?")
    for words in ("[blink]Why?", "[red]a", "[/b]:smile:", "[2J[bold]gone"):
        assert words in text
    assert "\x1b" not in text


def test_a_terminal_without_unicode_still_gets_the_table(tmp_path, monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr("sys.stdout", stream)
    show(saved(tmp_path / "run", [row("a", 2), row("b", 1)]))
    assert b"b is fastest" in stream.buffer.getvalue()


def test_a_run_without_rows_says_so(shown):
    assert "the run has no rows" in shown([])


def test_say_is_plain_and_goes_to_stderr(capsys):
    say("[red]as typed")
    assert capsys.readouterr() == ("", "[red]as typed\n")


def test_a_log_gets_no_bar_but_each_kind_of_failure_as_it_happens(capsys):
    with Progress(4) as progress:
        progress.advance(
            [row("a"), row("b", status="wrong", message="y[0] is [red]\nmore")], "n=1024", 2
        )
        assert capsys.readouterr() == ("", "wrong: b at n=1024: y[0] is [red]\n")
        progress.advance([row("a"), row("b", status="wrong", message="again")], "n=1024", 4)
    assert capsys.readouterr() == ("", "")


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with Progress(4) as progress:
        progress.advance([row("a", time_us=t, knobs={"k": [t]}) for t in (3, 2, 5)], "n=1024", 3)
    assert "left · 3 rows · best 2.00 µs: a k=[2]" in capsys.readouterr().err


def test_the_table_has_the_problems_names_the_mode_the_error_and_the_peak_memory(shown):
    rows = [
        row(
            variant, n, {"n": n}, problem_name=name, mode="backward", error=2e-3, peak_bytes=n << 20
        )
        for name, n in (("qkv", 1), ("down", 3))
        for variant in "ab"
    ]
    text = " ".join(shown(rows).split())
    assert "Imaginary GPU · backward pass · cold cache" in text
    assert "problem n variant time peak memory error against a" in text
    assert "down 3 a 3.00 µs 3 MiB 2.0e-03" in text


def test_many_failures_are_counted_by_cause(shown):
    codes = ["mismatch layout", "mismatch", "mismatch", "unwritten", "unwritten"]
    rows = [
        row(f"v{i}", status="wrong", findings=code, message=f"m{i}") for i, code in enumerate(codes)
    ]
    assert "  3 rows: wrong · mismatch (v0, v1 and v2)\n  2 rows: wrong · unwritten" in shown(rows)


def test_a_share_far_over_the_copy_bandwidth_is_explained(shown):
    assert "Over 100% of copy bandwidth means" in shown([row("a", 1, bytes=6.7e6)])

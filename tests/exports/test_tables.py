"""`export --format markdown` and `latex`."""

import re

import pytest

from gpubench import load
from gpubench.exports import latex, markdown
from gpubench.exports.formats import export

BOTH = pytest.mark.parametrize("form", ["markdown", "latex"])


def tables_in(text):
    """Each Markdown table, as a dict for each line."""
    found = []
    for block in text.split("\n\n"):
        if block.startswith("|"):
            headings, _, *rows = (line[2:-2].split(" | ") for line in block.splitlines())
            found.append([dict(zip(headings, row, strict=True)) for row in rows])
    return found


@BOTH
def test_the_card_and_the_date_are_named(form, run):
    card = load(run).manifest["device"]["name"]
    assert f"Timed on {card}, 2026-12-25, with a cold cache." in export(run, form).replace("{}", "")


def test_the_summary_comes_first_and_then_each_variants_best_row(run):
    summary, best = tables_in(export(run, "markdown"))
    speedups = [float(line["speed-up"].rstrip("×")) for line in summary[1:]]
    assert speedups == pytest.approx(load(run).summary.speedup[1:].tolist(), abs=0.005)
    assert (summary[2]["won"], summary[2]["worst problem"]) == ("3", "n=1000")
    assert len(best) == 9
    assert (best[-1]["knobs"], best[-1]["time (µs)"]) == ("rows=4", "188")
    assert best[-1]["against the baseline"].startswith("5.66× faster")


def test_a_sweeps_seeds_are_pooled_in_the_summary_and_named_in_the_rows(sweep):
    summary, best = tables_in(export(sweep, "markdown"))
    assert [line["timing"] for line in summary] == ["cold"] * 3 + ["hot"] * 3
    assert len(best) == 12 and best[-1]["job"] == "seed=2 timing=hot"


def test_a_variant_that_failed_on_a_problem_has_no_mean_and_its_cause_is_given(run, edit):
    def fail(rows):
        failed = (rows.variant == "padded") & (rows.param_n == 8192)
        rows.loc[failed, ["status", "message", "time_us", "best"]] = [
            "wrong",
            "it is 0",
            None,
            False,
        ]
        return rows

    edit(run, rows=fail)
    text = export(run, "markdown")
    summary, best = tables_in(text)
    assert (summary[2]["speed-up"], summary[2]["failed"]) == ("not ranked", "1")
    assert (best[-1]["status"], best[-1]["time (µs)"]) == ("wrong", "")
    assert re.search(r"^- wrong: padded .*n=8192.*: it is 0$", text, re.MULTILINE)


def test_a_variant_without_rows_is_left_out_of_the_summary(run, edit):
    edit(run, rows=lambda rows: rows[rows.variant != "tiled"])
    summary, _ = tables_in(export(run, "markdown"))
    assert [line["variant"] for line in summary] == ["naive", "padded"]


def test_a_narrow_row_has_its_condition_in_each_line_that_calls_it_faster(run, edit):
    def narrow(rows):
        rows.loc[rows.variant == "padded", ["findings", "warning"]] = ["narrow", "not for zeros"]
        return rows

    edit(run, rows=narrow)
    text = export(run, "markdown")
    lines = [line for line in text.splitlines() if "| padded " in line]
    assert len(lines) == 4 and all("right on the given inputs only" in line for line in lines)
    assert "not for zeros" in text


@BOTH
def test_a_race_is_shown_beside_the_times(form, run, edit):
    race = {"status": "wrong", "message": "a race", "point": "n=33"}
    edit(run, lambda manifest: manifest.update(cpu_check={"padded": race}))
    text = export(run, form)
    assert text.count("fails the CPU check") == 3 and "a race" in text and "not ranked" in text


@BOTH
def test_a_run_with_no_times_says_so(form, run, edit):
    edit(run, rows=lambda rows: rows.assign(status="checked", time_us=None, best=False))
    text = export(run, form)
    assert "Nothing was timed." in text and "faster" not in text


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("shared_tiles (n=4, 1.5× faster): é", "shared_tiles (n=4, 1.5× faster): é"),
        ("_a_ a*b*c ~x~ a__b", "`_a_` `a*b*c` `~x~` `a__b`"),
        ("<img src=x> [a](b) &lt; \\", "`<img` `src=x>` `[a](b)` `&lt;` `\\`"),
        ("@someone #12 :tada: $x$", "`@someone` `#12` `:tada:` `$x$`"),
        ("www.a.org http://a.org", "`www.a.org` `http://a.org`"),
        ("a``b`", "``` a``b` ```"),
    ],
)
def test_users_text_stays_text_in_markdown(text, written):
    assert markdown.as_text(text) == written


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("a_b & 5% #1 $x$", r"a\_b \& 5\% \#1 \$x\$"),
        (r"\input{x}^^5c", r"\textbackslash{}input\{x\}\textasciicircum{}\textasciicircum{}5c"),
        ("[1] --x", "{[}1{]} -{}-{}x"),
        ("é λ ω 中", r"\'{e} $\lambda$ $\omega$ {[}U+4E2D{]}"),
    ],
)
def test_users_text_stays_text_in_latex(text, written):
    assert latex.as_text(text) == written


def test_a_name_cannot_end_its_cell(run, edit):
    edit(run, rows=lambda rows: rows.assign(tolerance="a | b\n& c"))
    assert tables_in(export(run, "markdown"))[1][0]["own tolerance"] == r"a `\|` b `&` c"
    assert r"a \textbar{} b \& c " in export(run, "latex")

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import pytest
from report.made_up import listing, row, saved

from gpubench import load
from gpubench.report.build import write_report
from gpubench.store import lines

MARKUP = "\"'></pre></title><script id=injected></script>"
OVERRIDES = ("experiment=./my folder", "params.n=[1,2]", "params.text=$HOME; 'x'")
CHROMIUM_FLAGS = shlex.split(
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files "
    "--virtual-time-budget=10000 --dump-dom"
)
ANALYSIS = f"""\
import gpubench, pandas

def analyse(run):
    text = {MARKUP!r}
    figure = gpubench.plot(run, "variant", title=text)
    return gpubench.Analysis(text, {{text: pandas.DataFrame({{text: [text]}})}}, {{text: figure}})
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What Chromium makes of a run that has markup wherever a user can put text."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    home = tmp_path_factory.mktemp("page")
    problem = {"text": MARKUP, "n": 8192}
    source = [lines.Line("k.cu", 3, "x = y[i] + " * 9, {"LDG": {"instructions": 9}})]
    figures = {
        "ops": 1e9,
        "peak_bytes": 3 << 20,
        "error": 1.5e-7,
        "bound": "=1+1",
        "occupancy": 1.0,
    }
    rows = [
        row("narrow", 1000, problem, code="a", bytes=4e8, load_width_bytes=4, warning=MARKUP)
        | {"lines": lines.save(home, source)},
        row(MARKUP, None, problem, status="wrong", message=MARKUP + "x" * 300),
        row("wide", 200, problem, code="b", bytes=4e8, load_width_bytes=16, change=MARKUP),
        row("w" * 80, 30, problem, kernels=MARKUP),
        *(row("tuned", 2000 + k, problem, {"k": k}, **figures) for k in range(1, 13)),
    ]
    sass = {
        "a": listing("LDG.E R0, [R2]", "LDG.E R1, [R4]", "FADD R3, R0, R1", "EXIT"),
        "b": listing("LDG.E.128 R0, [R2]", f"MOV {MARKUP}", "FADD R7, R5.reuse, R6", "EXIT"),
    }
    run = saved(
        home / "run", rows, MARKUP, ANALYSIS, OVERRIDES, sass, flags=[MARKUP], notes=[MARKUP]
    )
    shutil.copytree(home / "compiled", run.folder / "compiled", dirs_exist_ok=True)
    write_report(load(run.folder), analyse=True)
    # Away from its folder, as it is when forwarded.
    shutil.copy(run.folder / "report.html", home)
    shutil.copy(Path(__file__).with_name("probe.html"), home)
    command = [chromium, *CHROMIUM_FLAGS, f"--user-data-dir={home}/profile"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    done = subprocess.run(
        [*command, (home / "probe.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    return json.loads(unquote(re.search(r"<body>(.*?)</body>", done.stdout, re.DOTALL)[1]))


def test_failures_come_first_then_the_answer_and_last_how_to_repeat_it(seen):
    order = ["failures", "answer", "plots", "results", "tables", "why", "notices", "environment"]
    assert seen["sections"] == seen["links"] == [*order, "repeat"]
    assert "pip install git+" in seen["text"]


def test_a_failed_row_links_to_its_cause_which_is_on_the_first_screen(seen):
    status, cause, top = seen["failure"]
    assert status == "wrong"
    assert "x" * 300 in cause
    assert top < 700


def test_the_page_needs_no_other_file(seen):
    assert all(address.startswith(("data:image/", "#")) for address in seen["addresses"])
    assert len(seen["imageWidths"]) == 1


def test_it_fits_a_phone(seen):
    assert seen["sideways"] == 0
    assert 300 < seen["imageWidths"][0] <= 360
    assert seen["headings"][:3] == ["variant", "time (µs)", "speed against narrow"]
    assert seen["cutOff"] == seen["linksOffScreen"] == 0
    width, right = seen["sourceEdges"]
    assert 200 < width < right < 360


def test_a_table_uses_the_room_of_a_wide_screen(seen):
    assert seen["wideTable"] > 1500
    assert seen["wideSideways"] == 0


def test_no_edge_of_a_table_leaves_part_of_a_figure_to_be_read(seen):
    assert seen["partlyVisible"]["readable"] == 0
    assert seen["partlyVisible"]["blank"] > 0


def test_the_table_has_each_rows_error_and_peak_memory(seen):
    assert {"relative error", "peak memory"} <= set(seen["headings"])
    assert "3 MiB\t1.5e-07" in seen["text"]


def test_a_copied_table_names_its_card_and_keeps_users_text_as_text(seen):
    markdown, spreadsheet = (text.splitlines() for text in seen["copies"])
    assert markdown[0].startswith("Imaginary GPU · 20")
    assert len(markdown) == len(spreadsheet) + 3 == 20
    assert markdown[4].startswith("| narrow | 1,000 ±0.2% |")
    assert r"\<script id=injected\>" in markdown[4]
    cells = dict(zip(spreadsheet[0].split("\t"), spreadsheet[-1].split("\t"), strict=True))
    assert (cells["time (µs)"], cells["bound by"]) == ("2012", "'=1+1")


def test_a_plot_is_saved_as_svg_or_printed_alone(seen):
    name, address = seen["download"]
    assert name.endswith(".svg")
    assert seen["printedAlone"] == [address] == ["data:image/svg+xml"]


def test_a_plot_enlarges_and_closes_again(seen):
    assert seen["enlarged"] > 2 * seen["imageWidths"][0]
    assert seen["closed"]


def test_a_filter_keeps_the_rows_with_all_of_its_words(seen):
    assert seen["filtered"] == {
        **{"TUNED": 12, "tuned k=1": 1, "k 11": 1, "n = 8,192": 16, "n=819": 0, "": 16},
        **{"timing=cold": 16, "timing=hot": 0, "2,001": 1, "001": 0, "status=wrong": 1},
    }


def test_a_filter_that_the_browser_fills_in_again_is_applied(seen):
    assert seen["afterBack"] == 1


def test_in_print_every_row_and_column_is_there_in_legible_type(seen):
    printed = seen["printed"]
    assert (printed["rows"], printed["sideways"]) == (16, 0)
    assert printed["points"] >= 7
    assert {part[0] for part in printed["headings"]} == {"variant"}
    assert [title for part in printed["headings"] for title in part[1:]] == seen["headings"][1:]
    # With a button in it, Chromium prints a heading on the table's first page only.
    assert printed["buttons"] == 0


def test_the_table_sorts_by_number_with_failures_last_and_goes_back_to_its_top(seen):
    assert seen["rising"][:3] == ["30.0", "200", "1,000"]
    assert seen["falling"][-4:] == ["1,000", "200", "30.0", "wrong"]
    assert seen["rising"][-1] == "wrong"
    assert seen["scrolled"][0] > 0 == seen["scrolled"][1]


def test_a_step_gives_its_interval_its_cause_its_ceiling_and_what_differs(seen):
    text = " ".join(seen["text"].split())
    for words in (
        "narrow → wide 5.00× faster (4.98 to 5.02)",
        "wider loads at k.cu:3: widest 4 → 16 bytes",
        "(inferred from the compiler's report; up to 90% of the gap)",
        "1,000 µs, 10% of copy",
        "200 µs, 50% of copy",
        "registers a thread 16 16",
        "LDG 2 1",
    ):
        assert words in text


def test_the_sass_diff_is_a_click_away_and_ignores_register_numbers(seen):
    assert "\n FADD R7, R5.reuse, R6\n" in seen["diff"]
    assert "-LDG.E R0, [R2]\n-LDG.E R1, [R4]\n+LDG.E.128 R0, [R2]\n" in seen["diff"]


def test_users_text_stays_text(seen):
    assert (seen["scripts"], seen["injected"]) == (1, 0)
    assert seen["text"].startswith(MARKUP)


def test_a_shell_reads_the_command_back_as_it_was_given(seen):
    assert [shlex.split(command) for command in seen["commands"]] == [
        ["gpubench", "rerun", "./run"],
        ["gpubench", *OVERRIDES],
    ]


def test_a_run_without_source_files_is_not_said_to_be_repeatable(tmp_path, no_standard_plots):
    run = saved(tmp_path / "run", [row("a", 2), row("b", 1)], sources={})
    write_report(load(run.folder), analyse=False)
    page = (run.folder / "report.html").read_text()
    assert "b is fastest" in page
    assert "gpubench rerun" not in page
    assert "profile=best" not in page


def test_a_large_run_has_a_bounded_page_that_says_what_is_left_out(
    tmp_path, no_standard_plots, monkeypatch
):
    monkeypatch.setattr("gpubench.report.html.grids._MOST_ROWS", 60)
    rows = [row(f"v{v}", 1 + v + k, knobs={"k": k}) for v in range(50) for k in range(2)]
    run = saved(tmp_path / "run", rows)
    write_report(load(run.folder), analyse=False)
    page = (run.folder / "report.html").read_text()
    assert "50 of 100 rows" in page
    assert "9 more variants are left out" in page
    assert len(page) < 200_000

import sys
import warnings
from io import BytesIO
from itertools import pairwise
from xml.etree import ElementTree

import matplotlib.style
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import font_manager
from matplotlib.colors import to_hex
from matplotlib.text import Text
from report.made_up import COPY_GB_PER_S, grid, product_rows, row, saved, transpose_rows

import gpubench
from gpubench.report.plots.marks import keep_apart
from gpubench.report.plots.standard import standard_figures
from gpubench.report.plots.style import COLOURS, render
from gpubench.report.plots.units import unit_in_label
from gpubench.report.results import Results


@pytest.fixture(scope="module")
def transpose(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("plots") / "run", transpose_rows())


def lines(axes):
    return {line.get_label(): line for line in axes.lines if not line.get_label().startswith("_")}


def svg_words(figure):
    svg = ElementTree.fromstring(render(figure)[".svg"])
    return ["".join(text.itertext()) for text in svg.iterfind(".//{*}text")]


def test_a_plot_says_when_it_draws_the_fastest_of_several_variants(transpose):
    for by, chosen in (("variant", "rows"), (None, "variant and rows")):
        figure = gpubench.plot(transpose, "n", by=by)
        assert f"best value of {chosen} at each point" in figure.texts[-1].get_text()


def test_a_plot_names_its_card_its_units_its_lines_and_the_ceiling(transpose):
    figure = gpubench.plot(transpose, "n", "gb_per_s")
    assert {"bandwidth (GB/s)", "naive", "tiled", "padded", "device copy, 4,000 GB/s"} <= set(
        words := svg_words(figure)
    )
    assert any(text.startswith("Imaginary GPU") for text in words)
    assert not figure.legends
    bottom, top = figure.axes[0].get_ylim()
    assert bottom == 0
    assert top > COPY_GB_PER_S


def test_a_ceiling_far_above_every_curve_does_not_flatten_them(transpose):
    rows = transpose.results.query("variant == 'naive'")
    (axes,) = gpubench.plot(transpose, "n", "gb_per_s", rows=rows).axes
    assert axes.get_ylim()[1] < COPY_GB_PER_S / 4


def test_of_several_rows_at_a_point_the_fastest_is_drawn_with_its_interval(transpose):
    (axes,) = gpubench.plot(transpose, "n", "gb_per_s").axes
    assert lines(axes)["padded"].get_ydata()[-1] == pytest.approx(3580)
    band = axes.collections[-1].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(3580 / 0.998)


def test_an_interval_is_dropped_once_the_caller_has_rescaled_its_value(transpose):
    rows = transpose.results.assign(time_us=transpose.results["time_us"] / 2)
    assert not gpubench.plot(transpose, "n", rows=rows).axes[0].collections


def test_a_variant_keeps_its_colour_whatever_else_is_drawn(transpose):
    everything = lines(gpubench.plot(transpose, "n").axes[0])
    alone = transpose.results[transpose.results["variant"] == "padded"]
    (bar,) = gpubench.plot(transpose, "variant", rows=alone).axes[0].patches
    assert to_hex(bar.get_facecolor()) == everything["padded"].get_color()


def test_twenty_variants_differ_without_their_colours(tmp_path):
    run = saved(
        tmp_path / "run", [row(f"v{v}", v + n, {"n": n}) for v in range(20) for n in (1, 2)]
    )
    figure = gpubench.plot(run, "n")
    looks = {(line.get_marker(), line.get_linestyle()) for line in figure.axes[0].lines}
    assert len(looks) == len(figure.legends[0].texts) == 20


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([2**k for k in range(10, 29)], "log"),
        ([32, 64, 128], "log"),
        ([0, 1, 4, 16, 64], "symlog"),
        ([2, 7, 12, 17, 22, 27], "linear"),
        ([-8, 1, 2, 4, 8], "linear"),
    ],
)
def test_sizes_that_double_get_a_log_axis_and_no_ticks_collide(transpose, values, scale):
    rows = transpose.results.head(1).loc[[0] * len(values)].assign(param_n=values)
    figure = gpubench.plot(transpose, "n", rows=rows)
    figure.draw_without_rendering()
    assert figure.axes[0].get_xscale() == scale
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
    assert len(boxes) >= 3
    assert not any(left.overlaps(right) for left, right in pairwise(boxes))


@pytest.mark.parametrize("y", ["time_us", "gb_per_s"])
def test_names_at_the_ends_of_lines_stay_in_the_figure_on_either_scale(transpose, y):
    figure = gpubench.plot(transpose, "n", y)
    figure.draw_without_rendering()
    assert figure.axes[0].get_yscale() == ("log" if y == "time_us" else "linear")
    assert max(text.get_window_extent().x1 for text in figure.axes[0].texts) < figure.bbox.x1


def test_a_variant_that_does_not_use_a_knob_is_a_level_line(tmp_path):
    rows = [row("library", 5), *(row("own", k, knobs={"k": k}) for k in (1, 2, 3))]
    line = lines(gpubench.plot(saved(tmp_path / "run", rows), "k").axes[0])["library"]
    assert line.get_xydata().tolist() == [[1, 5], [2, 5], [3, 5]]


def test_panels_come_in_order_and_say_what_they_hold(transpose):
    figure = gpubench.plot(transpose, "rows", panels="n")
    assert [axes.get_title("left") for axes in figure.axes] == ["n=1000", "n=4096", "n=8192"]


def test_beside_panels_of_bars_the_ceiling_is_named_once_clear_of_their_titles(transpose):
    figure = gpubench.plot(transpose, "variant", "gb_per_s", panels="n")
    assert " ".join(svg_words(figure)).count("device copy") == 1
    assert "dashes: device copy" in " ".join(figure.texts[-1].get_text().split())


def test_a_parameter_may_share_its_name_with_a_result(tmp_path):
    run = saved(tmp_path / "run", [row("a", n, {"bytes": n}, bytes=10 * n) for n in (1, 2)])
    line = lines(gpubench.plot(run, "bytes", "bytes").axes[0])["a"]
    assert line.get_xydata().tolist() == [[1, 10], [2, 20]]


def test_dollars_and_underscores_stay_text(tmp_path):
    names, values = ["$a_b$", "_hidden"], ["x$^{$", "<b>&"]
    rows = [row(name, 1, {"p": value}) for name in names for value in values]
    run = saved(tmp_path / "run", rows, question="Is $5 less than $\\oops?")
    assert {*names, *values, "Is $5 less than $\\oops?"} <= set(svg_words(gpubench.plot(run, "p")))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("row",), "Did you mean 'rows'"), (("n", "variant"), "'variant' holds text")],
)
def test_a_wrong_column_is_refused_with_the_remedy(transpose, arguments, message):
    with pytest.raises(ValueError, match=message):
        gpubench.plot(transpose, *arguments)


def test_nothing_to_draw_is_said_in_the_figure(transpose):
    figure = gpubench.plot(transpose, "n", "host_us", panels="rows")
    assert "No row has a value for host_us." in svg_words(figure)


def test_drawing_does_not_import_pyplot(transpose, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    assert render(gpubench.plot(transpose, "variant"))[".png"].startswith(b"\x89PNG")


def test_a_cpu_run_plots_what_the_compiler_reports_and_no_time(tmp_path):
    figures = standard_figures(Results(saved(tmp_path / "run", [row("a"), row("b")])))
    assert list(figures) == ["registers", "global_loads"]
    words = " ".join(svg_words(figures["registers"]))
    assert "nothing was timed" in words
    assert "µs" not in words


@pytest.mark.parametrize(
    ("problems", "knobs", "names"),
    [
        ({}, {}, ["variants"]),
        ({"dtype": ["half", "float"]}, {}, ["variants", "problems", "speedup"]),
        (
            {},
            {"a": [1, 2], "b": [True, False], "c": ["x", 3]},
            ["variants", *(f"knob_{k}" for k in "abc")],
        ),
        ({"n": range(1, 4), "m": range(7)}, {}, ["variants", "problems", "speedup"]),
    ],
)
def test_any_shape_of_experiment_gets_a_few_plots(tmp_path, problems, knobs, names):
    rows = [
        row(name, time, problem, point)
        for problem in grid(**problems)
        for point in grid(**knobs)
        for name, time in (("a", 2), ("b", 1))
    ]
    figures = standard_figures(Results(saved(tmp_path / "run", rows)))
    assert list(figures) == names
    assert all(len(figure.axes) <= 6 and figure.axes[0].has_data() for figure in figures.values())


def test_of_too_many_variants_a_plot_says_how_many_it_shows(tmp_path, monkeypatch):
    monkeypatch.setattr("gpubench.report.plots.standard._MOST_VARIANTS", 2)
    run = saved(tmp_path / "run", [row("a", 3), row("b", 2), row("c", 1)])
    figure = standard_figures(Results(run))["variants"]
    assert figure.get_suptitle() == "Time of 2 of the 3 variants"
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["a", "c"]


@given(st.lists(st.floats(0, 200), min_size=1, max_size=12))
def test_labels_keep_their_order_their_distance_and_their_bounds(wanted):
    heights = keep_apart(np.array(wanted), 10, 0, 200)
    assert (np.diff(np.sort(heights)) > 10 - 1e-6).all()
    assert -1e-6 < heights.min() <= heights.max() < 200 + 1e-6
    assert (np.diff(np.array(wanted)[np.argsort(heights)]) >= 0).all()


def test_a_name_in_another_script_takes_a_system_font_that_has_it(tmp_path, monkeypatch, caplog):
    # One of matplotlib's own stands in for the system's. DejaVu Sans has no such letter.
    name = "\N{MATHEMATICAL SCRIPT CAPITAL A}"
    (tmp_path / "torn.ttf").write_bytes(b"no font")
    fonts = [str(tmp_path / "torn.ttf"), str(font_manager.findfont("STIXGeneral"))]
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: fonts)
    run = saved(tmp_path / "run", [row(name, n, {"n": n}) for n in (1, 2)])
    with warnings.catch_warnings(action="error", category=UserWarning):
        gpubench.plot(run, "n", "time_us", by=None, ylabel=name, title="").savefig(BytesIO())
    assert caplog.text == ""


def test_a_title_in_wide_characters_wraps_sooner(transpose):
    figure = gpubench.plot(transpose, "n", "time_us", title="転" * 50)
    assert len(figure.get_suptitle().splitlines()) == 2


@pytest.mark.parametrize(
    ("column", "label", "unit"),
    [
        ("gops_per_s", "TFLOP/s", 1e3),
        ("gops_per_s", "speed (TFLOPS)", 1e3),
        ("gops_per_s", r"$\mathrm{TFLOP}\,s^{-1}$", 1e3),
        ("gops_per_s", "teraflops", 1e3),
        ("gops_per_s", "PFLOP/s", 1e6),
        ("gops_per_s", "GFLOP/s", 1),
        ("gb_per_s", "TB/s", 1e3),
        ("time_us", "time for 1 s of audio (ms)", 1e3),
        ("time_us", "Time [s]", 1e6),
        ("time_us", r"time ($\mu$s)", 1),
        ("time_us", "the kernel's time", 1),
        ("peak_bytes", "Memory (MiB)", 2**20),
        ("energy_mj", "J", 1e3),
        ("registers", "ms", 1),
    ],
)
def test_a_label_chooses_the_unit(column, label, unit):
    assert unit_in_label(label, column) == pytest.approx(unit)


def test_ticks_are_in_the_unit_of_the_callers_label_and_are_not_converted_twice(tmp_path):
    run = saved(tmp_path / "run", [*product_rows(2048), *product_rows()])
    converted = run.results.assign(gops_per_s=run.results["gops_per_s"] / 1000, peak_share=None)
    for rows in (None, converted):
        figure = gpubench.plot(run, "n", "gops_per_s", rows=rows, ylabel="TFLOP/s")
        ticks = [label.get_text() for label in figure.axes[0].get_yticklabels()]
        assert "200" in ticks
        assert max(map(len, ticks)) <= len("1,000")


def test_a_plot_follows_the_users_style_and_a_report_does_not(transpose):
    with matplotlib.style.context(["dark_background", {"font.family": "serif", "font.size": 7}]):
        figure = gpubench.plot(transpose, "n")
        first_colour = matplotlib.rcParams["axes.prop_cycle"].by_key()["color"][0]
        standard = standard_figures(Results(transpose))["problems"]
    label = figure.axes[0].yaxis.label
    assert (label.get_fontfamily(), label.get_fontsize()) == (["serif"], 7)
    assert {to_hex(text.get_color()) for text in (label, *figure.texts)} == {"#ffffff"}
    assert lines(figure.axes[0])["naive"].get_color() == first_colour
    assert lines(standard.axes[0])["naive"].get_color() == COLOURS[0]
    assert to_hex(standard.get_facecolor()) == "#ffffff"


@pytest.mark.parametrize("x", ["n", "variant"])
@pytest.mark.parametrize("resized_later", [False, True])
def test_a_plot_is_legible_in_one_column_of_a_paper(transpose, x, resized_later):
    title = "What does it take to transpose a matrix at the speed of a copy?"
    with matplotlib.rc_context({} if resized_later else {"figure.figsize": (3.3, 2.5)}):
        figure = gpubench.plot(transpose, x, "gb_per_s", title=title)
    if resized_later:
        figure.set_size_inches(3.3, 2.5)
    figure.draw_without_rendering()
    assert figure.get_size_inches().tolist() == [3.3, 2.5]
    assert figure.axes[0].bbox.width > 0.6 * figure.bbox.width
    assert figure.axes[0].bbox.height > 0.3 * figure.bbox.height
    texts = [text for text in figure.findobj(Text) if text.get_text() and text.get_visible()]
    assert {"naive", "tiled", "padded"} <= {text.get_text() for text in texts}
    assert min(text.get_fontsize() for text in texts) > 6.5
    for box in (text.get_window_extent() for text in texts):
        assert figure.bbox.contains(*box.min)
        assert figure.bbox.contains(*box.max)


def test_the_callers_labels_take_mathematics_unless_it_cannot_be_parsed(transpose):
    formula = r"$\sqrt{n} \times \alpha + \beta$"
    title = f"A title so long that it has to be wrapped just here: {formula}"
    figure = gpubench.plot(transpose, "n", title=title, xlabel="$2^k$", ylabel="$5 or $\\oops{$")
    assert formula in figure.get_suptitle()
    words = "".join(svg_words(figure))
    assert "\N{GREEK SMALL LETTER ALPHA}" in words
    assert "2^k" not in words
    assert "$5 or $\\oops{$" in words


def test_a_notebook_shows_a_plot_without_pyplot(transpose):
    formatters = pytest.importorskip("IPython.core.formatters")
    shown, _ = formatters.DisplayFormatter().format(gpubench.plot(transpose, "n"))
    assert "image/png" in shown


def test_names_label_the_problems_and_each_mode_has_its_panel(tmp_path):
    rows = [
        row(variant, n, {"n": n, "mode": mode}, problem_name=name, mode=mode)
        for name, n in (("qkv", 1), ("down", 2))
        for mode in ("forward", "backward")
        for variant in "ab"
    ]
    run = saved(tmp_path / "run", rows)
    figure = standard_figures(Results(run))["problems"]
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["qkv", "down"]
    panels = gpubench.plot(run, "n").axes
    assert [axes.get_title("left") for axes in panels] == ["forward", "backward"]


def test_a_plot_gives_the_condition_of_a_narrow_variant(tmp_path):
    run = saved(tmp_path / "run", [row("a", 2), row("b", 1, findings="narrow")])
    assert "b is right on the given inputs only" in " ".join(svg_words(gpubench.plot(run, "n")))

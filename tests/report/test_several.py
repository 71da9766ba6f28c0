from dataclasses import replace

import pytest
from report.made_up import GPU, row, saved

import gpubench
from gpubench.cli.commands import dispatch
from gpubench.report.plots.standard import side_by_side_figures
from gpubench.report.several import SideBySide, named


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The card Two is twice as fast, and has a variant that fails."""
    home = tmp_path_factory.mktemp("several")

    def on(card, speed, *more):
        times = {"a": 8 / speed, "b": 2 / speed}
        rows = [row(v, t * n, {"n": n}, bytes=2e6 * n) for n in (1, 2) for v, t in times.items()]
        notes = {"card": replace(GPU, name=card), "copy_gb_per_s": 1500.0 * speed}
        return saved(home / card, [*rows, *more], **notes)

    return on("One", 1), on("Two", 2, row("c", None, {"n": 2}, status="wrong", message="y is 0"))


def test_the_command_sets_runs_side_by_side_and_leaves_them_as_they_were(
    runs, tmp_path, monkeypatch, capsys, no_standard_plots
):
    monkeypatch.chdir(tmp_path)
    assert dispatch(["report", *(str(run.folder) for run in runs)]) == 0
    printed = capsys.readouterr().out
    assert "b Two 2.00 µs 2.00× faster (1.99 to 2.01)" in " ".join(printed.split())
    page = (tmp_path / printed.splitlines()[-1]).read_text()
    for words in ("against One", "wrong: Two · c at n=2", "Two is 2.00× faster"):
        assert words in printed and words in page
    assert "One: 1,500 GB/s, read plus written\nTwo: 3,000 GB/s" in page
    assert not any((run.folder / "report.html").exists() for run in runs)


def test_the_answer_says_which_card_is_faster_and_by_how_much(runs):
    assert SideBySide.of(runs).answer == [
        "Two is 2.00× faster than One (2.00 to 2.00) in the geometric mean of 2 problems, each "
        "with its fastest variant. Variant by variant, its speed is from 2.00× for a to 2.00× "
        "for b."
    ]


def test_each_card_is_taken_at_its_own_fastest_variant(tmp_path):
    times = {"One": (2, 4), "Two": (8, 1), "Three": (1.01, 9)}
    cards = [
        saved(tmp_path / name, [row("a", a), row("b", b)], card=replace(GPU, name=name))
        for name, (a, b) in times.items()
    ]
    same, faster = SideBySide.of(cards).answer
    assert same.startswith("Two and Three are the same within 3% (speed 1.007 to 1.013)")
    assert faster.startswith("Two is 2.00× faster than One (1.99 to 2.01)")


def test_its_plots_have_a_bar_and_a_panel_for_each_run_under_its_own_ceiling(runs):
    bars, curves = side_by_side_figures(SideBySide.of(runs)).values()
    assert [bar.get_width() for bar in bars.axes[0].patches] == [250, 1000, 500, 2000]
    ceilings = {axes.get_title("left"): axes.lines[-1].get_ydata()[0] for axes in curves.axes}
    assert ceilings == {"One": 1500, "Two": 3000}


def test_plot_never_merges_runs_and_takes_their_names_from_a_dict(runs):
    figure = gpubench.plot(dict(zip(("old", "new"), runs, strict=True)), "variant", panels="n")
    times = {axes.get_title("left"): axes.patches[0].get_width() for axes in figure.axes}
    assert times == {"old · n=1": 8, "new · n=1": 4, "old · n=2": 16, "new · n=2": 8}


def test_plot_says_what_it_needs(runs):
    with pytest.raises(ValueError, match="needs a column 'run'"):
        gpubench.plot(runs, "n", rows=runs[0].results)
    with pytest.raises(ValueError, match=r"gpubench\.load opens one"):
        gpubench.plot("outputs/first", "n")


def test_runs_are_named_by_what_tells_them_apart(runs):
    first = runs[0]

    def like(**changes):
        return replace(first, manifest=first.manifest | changes)

    drivers = [like(device={"name": "One", "driver": driver}) for driver in ("570", "580")]
    assert list(named(drivers)) == ["driver 570", "driver 580"]
    assert list(named([like(started=f"2026-0{m}-01T10:00") for m in (1, 2)])) == [
        "2026-01-01",
        "2026-02-01",
    ]
    assert list(named([first, first])) == ["run 1", "run 2"]


def test_runs_with_nothing_in_common_get_a_warning_with_the_remedy(runs, tmp_path):
    other = saved(tmp_path / "run", [row("a", 1, {"n": 3})])
    (notice,) = SideBySide.of([runs[0], other]).notices
    assert "the same `params`" in notice.message

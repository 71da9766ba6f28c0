import pytest
from report.made_up import product_rows, row, saved

from gpubench import InputError, load
from gpubench.report.build import write_report
from gpubench.report.saved_analysis import SavedAnalysis, Table
from gpubench.report.summary import Summary
from gpubench.report.terminal.show import show

ANALYSIS = """\
import gpubench

def analyse(run):
    run.results["variant"] = run.results["variant"].str.upper()
    figure = gpubench.plot(run, "variant")
    table = run.results.pivot(index="variant", columns="param_n", values="time_us")
    return gpubench.Analysis("Our own answer.", {"times": table}, {"ours": figure})
"""


@pytest.fixture
def run_with(tmp_path):
    return lambda code: saved(tmp_path / "run", [row("a", 2), row("b", 1)], analysis=code)


def plots(run):
    return sorted(path.name for path in (run.folder / "plots").iterdir())


def page(run):
    return (run.folder / "report.html").read_text()


def test_what_an_analysis_finds_is_saved_and_replaces_the_standard_plots(run_with, capsys):
    run = run_with(ANALYSIS)
    write_report(load(run.folder), analyse=False)
    assert plots(run) == ["variants.png", "variants.svg"]
    write_report(load(run.folder), analyse=True)
    assert plots(run) == ["ours.png", "ours.svg"]
    assert SavedAnalysis.read(run.folder).tables == {
        "times": Table(["variant", "1024"], [["A", 2], ["B", 1]])
    }
    assert "a → b" in page(run), "the analysis changed only its own copy of the results"
    show(run)
    assert "Our own answer." in capsys.readouterr().out


def test_a_standard_plot_never_overwrites_a_figure_of_the_same_name(tmp_path):
    code = ANALYSIS.replace('"ours"', '"energy"').replace('"variant")', '"variant", title="Mine")')
    rows = [each for each in product_rows() if each["variant"] == "library"]
    run = saved(tmp_path / "run", rows, analysis=code)
    write_report(load(run.folder), analyse=True)
    assert "Mine" in (run.folder / "plots/energy.svg").read_text()
    assert list(SavedAnalysis.read(run.folder).shown) == ["energy", "roofline"]


def test_the_page_is_rebuilt_the_same_without_running_any_code(run_with, tmp_path):
    run = run_with(ANALYSIS)
    write_report(load(run.folder), analyse=True)
    first = page(run)
    (run.folder / "report.html").unlink()
    (run.folder / "source/analysis.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    write_report(load(run.folder), analyse=False)
    assert page(run) == first
    assert not (tmp_path / "ran").exists()


def test_an_exception_shows_the_users_line_beside_the_standard_answer(run_with, capsys):
    run = run_with("def analyse(run):\n    return run.results['nothing']\n")
    write_report(load(run.folder), analyse=True)
    show(run)
    for text in (capsys.readouterr().out, page(run)):
        assert "analysis.py:2: KeyError" in text
        assert "b is fastest" in text
    assert plots(run) == ["variants.png", "variants.svg"]


def test_a_failed_analysis_loses_nothing_of_the_last_and_a_mended_one_clears_it(run_with):
    run = run_with(ANALYSIS)
    write_report(load(run.folder), analyse=True)
    picture = (run.folder / "plots/ours.png").read_bytes()
    script = run.folder / "source/analysis.py"
    script.write_text(ANALYSIS.replace("figure})", 'figure, "bad": 3})').replace("upper", "title"))
    write_report(load(run.folder), analyse=True)
    assert "Our own answer." in page(run)
    assert "its earlier results are shown" in page(run)
    assert (run.folder / "plots/ours.png").read_bytes() == picture
    script.write_text(ANALYSIS)
    write_report(load(run.folder), analyse=True)
    assert "analysis.py failed" not in page(run)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def analyze(run): pass", "no function analyse(run)"),
        ("def analyse(run): pass", "returned NoneType"),
        ("def analyse(run:", "SyntaxError"),
        ("def analyse(run): raise SystemExit(3)", "analysis.py:1: SystemExit"),
        ("import gpubench\ndef analyse(run): return gpubench.Analysis(3)", "must be text"),
        (
            "import gpubench\ndef analyse(run):\n    gpubench.plot(run, 'nn')",
            "analysis.py:3: ValueError: plot() has no column 'nn'. Did you mean 'n'?",
        ),
    ],
)
def test_a_faulty_analysis_is_told_what_is_wrong(run_with, no_standard_plots, code, message):
    run = run_with(code)
    write_report(load(run.folder), analyse=True)
    assert message in SavedAnalysis.read(run.folder).error


def test_an_empty_analysis_means_the_standard_answer_and_plots(run_with):
    run = run_with("import gpubench\ndef analyse(run): return gpubench.Analysis()")
    write_report(load(run.folder), analyse=True)
    assert "b is fastest" in page(run)
    assert plots(run) == ["variants.png", "variants.svg"]


def test_names_and_labels_in_a_figure_made_by_hand_stay_text(run_with, tmp_path):
    run = run_with("""\
from matplotlib.figure import Figure
import gpubench

def analyse(run):
    figure = Figure(figsize=(2, 2))
    axes = figure.subplots()
    axes.bar(["$x^{$", "b"], [1, 1000], log=True)
    axes.set_title("$5 or $6")
    return gpubench.Analysis(figures={"../../up": figure, "/UP": figure, "": figure})
""")
    write_report(load(run.folder), analyse=True)
    assert {name[:-4] for name in plots(run)} == {"up", "UP_", "figure"}
    assert not list(tmp_path.glob("up*"))
    svg = (run.folder / "plots/up.svg").read_text()
    assert ">$5 or $6<" in svg
    assert ">$x^{$<" in svg
    assert ">$\\mathdefault" not in svg


def test_a_run_cannot_have_a_file_from_outside_put_into_its_page(run_with, tmp_path):
    run = run_with(ANALYSIS)
    SavedAnalysis(figures={"ours": "ours"}).write(run.folder)
    (run.folder / "plots").mkdir()
    (tmp_path / "outside.svg").touch()
    (run.folder / "plots/ours.svg").symlink_to(tmp_path / "outside.svg")
    with pytest.raises(InputError, match="outside it"):
        write_report(load(run.folder), analyse=False)


@pytest.mark.parametrize("text", ["{", '{"tables": {"t": {"columns": [], "data": [[1]]}}}'])
def test_damaged_findings_are_refused_with_the_remedy(run_with, text):
    run = run_with(ANALYSIS)
    (run.folder / "analysis.json").write_text(text)
    with pytest.raises(InputError, match="Delete it, then run"):
        write_report(load(run.folder), analyse=False)


def test_an_analysis_cannot_call_a_narrow_variant_fast_without_its_condition(
    tmp_path, no_standard_plots
):
    script = "import gpubench\ndef analyse(run): return gpubench.Analysis('b beats b2.')"
    rows = [row("b2", 2), row("b", 1, findings="narrow")]
    run = saved(tmp_path / "run", rows, analysis=script)
    write_report(load(run.folder), analyse=True)
    assert Summary.of(run).verdict == "b (right on the given inputs only) beats b2."


@pytest.mark.parametrize("variants, has_plots", [("a", False), ("ab", True)])
def test_a_cpu_run_draws_plots_only_if_it_has_variants_to_compare(tmp_path, variants, has_plots):
    run = saved(tmp_path / "run", [row(name) for name in variants])
    write_report(run, analyse=True)
    assert (run.folder / "plots/registers.png").exists() == has_plots
    assert ("<img" in page(run)) == has_plots


def test_a_plot_of_one_variant_that_a_run_already_has_is_kept(tmp_path):
    run = saved(tmp_path / "run", [row("a")])
    SavedAnalysis(standard_figures={"registers": "registers"}).write(run.folder)
    write_report(run, analyse=True)
    assert "registers.png" in plots(run)

import pytest
from report.made_up import row, saved

from gpubench import load
from gpubench.report.build import write_report
from gpubench.report.plots.standard import sweep_figures
from gpubench.report.summary import sweep_jobs
from gpubench.report.terminal.show import show
from gpubench.store.merge import merge


@pytest.fixture
def sweep(tmp_path):
    """From each job's override to its rows, or to the error that stopped it."""

    def make(jobs):
        entries = []
        for number, (override, rows) in enumerate(jobs.items()):
            error = rows if isinstance(rows, str) else None
            if not error:
                saved(tmp_path / str(number), rows, overrides=(override,))
            entries.append(
                {"job": number, "folder": str(number), "overrides": [override], "error": error}
            )
        return merge(tmp_path, entries)

    return make


def test_a_sweep_tells_each_jobs_answer_and_its_failed_jobs(sweep, capsys):
    run = sweep(
        {
            "timing=cold": [row("a", 2, spill_bytes=400), row("b", 1)],
            "timing=hot": [row("a", 1), row("b", 2), row("c", status="wrong", message="y[7]")],
            "timing=tepid": "timing must be hot or cold",
        }
    )
    write_report(load(run.folder), analyse=False)
    show(run)
    page = (run.folder / "report.html").read_text()
    for text in (capsys.readouterr().out, page):
        order = ["job 1", "timing=cold", "b is fastest", "timing=hot", "a is fastest"]
        assert "y[7]" in text
        assert "must be hot" in text
        assert sorted(order, key=text.index) == order
        assert "3 jobs · Imaginary GPU · 2 with failures" in text
    # Forwarded alone, it has each job's reasons and plot, beside the plot across the jobs.
    assert "fewer register spills" in page
    assert page.count('src="data:image/') == 3
    assert "gpubench rerun ./" in page
    assert 'href="./1/report.html"' in page
    assert (run.folder / "1/report.html").is_file()
    assert (run.folder / "plots/made_up.png").is_file()


def test_where_jobs_have_different_baselines_each_ratio_names_its_own(sweep, no_standard_plots):
    run = sweep({f"experiment={e}": [row(f"{e}1", 2), row(f"{e}2", 1)] for e in "pq"})
    write_report(load(run.folder), analyse=False)
    page = (run.folder / "report.html").read_text()
    assert all(f"2.00× faster <small>against {name} ·" in page for name in ("p1", "q1"))


def test_a_sweeps_seeds_are_pooled_in_its_summary_and_its_answer(sweep, capsys):
    def job(seed, time_us):
        return [row("a", 4, seed=seed), row("b", time_us, seed=seed)]

    run = sweep({"seed=0": job(0, 1.9), "seed=1": job(1, 2), "seed=2": job(2, 2.1)})
    pooled = run.summary.set_index("variant").loc["b"]
    assert pooled.speedup == pytest.approx(4 / (1.9 * 2 * 2.1) ** (1 / 3))
    # The seeds disagree by far more than each one's interval.
    assert pooled.speedup_low < 4 / 2.1 < 4 / 1.9 < pooled.speedup_high
    assert (pooled.won, pooled.compared) == (1, 1)
    show(run)
    assert "\nb is fastest: 2.00× a (1.77 to 2.27).\n" in capsys.readouterr().out


def test_a_sweep_over_problems_has_one_mean(sweep):
    run = sweep({f"params.n={n}": [row("a", n, {"n": n}), row("b", 1, {"n": n})] for n in (2, 8)})
    assert run.summary.speedup.tolist() == pytest.approx([1, 4])


def test_jobs_with_one_answer_share_it_in_the_terminal(sweep, capsys):
    show(sweep({f"seed={seed}": [row("a")] for seed in range(3)}))
    assert "jobs 0, 1 and 2\n  Nothing was timed" in capsys.readouterr().out


def test_a_failure_that_differs_only_in_its_figures_is_told_once(sweep, capsys):
    wrong = [[row("a", status="wrong", message=f"y is {y}")] for y in (-0.5, 2e-9)]
    show(sweep({"seed=0": wrong[0], "seed=1": wrong[1], "device=cuda": [row("a", 1)]}))
    text = capsys.readouterr().out
    assert "wrong: jobs 0 and 1 · a at n=1024\n  y is -0.5\n" in text
    assert "CPU (not timed) and Imaginary GPU" in text


def test_jobs_at_one_problem_are_drawn_side_by_side(sweep):
    run = sweep({f"seed={seed}": [row("a", seed), row("b", 5)] for seed in (1, 2)})
    (axes,) = sweep_figures(run, sweep_jobs(run))["made_up"].axes
    assert [label.get_text() for label in axes.get_yticklabels()] == [
        "job 0 · seed=1",
        "job 1 · seed=2",
    ]
    assert [bar.get_width() for bar in axes.patches] == [1, 2, 5, 5]


def test_jobs_over_a_parameter_make_one_curve(sweep):
    run = sweep({f"params.n={n}": [row("a", 3 * n, {"n": n})] for n in (1, 2, 3)})
    (line,) = sweep_figures(run, sweep_jobs(run))["made_up"].axes[0].lines
    assert line.get_xydata().tolist() == [[1, 3], [2, 6], [3, 9]]


def test_a_curve_through_the_fastest_of_several_jobs_says_so(sweep):
    jobs = [(n, level) for n in (1, 2) for level in (1, 3)]
    run = sweep({f"n={n},O={level}": [row("a", n / level, {"n": n})] for n, level in jobs})
    figure = sweep_figures(run, sweep_jobs(run))["made_up"]
    assert "best value of job at each point" in figure.texts[-1].get_text()


def test_a_variant_keeps_its_jobs_colour_beside_another_experiment(sweep):
    run = sweep(
        {f"experiment={e}": [row(f"{e}{v}", v, experiment=e) for v in (1, 2)] for e in "pq"}
    )
    figures = sweep_figures(run, sweep_jobs(run))
    first, second = ([bar.get_fc() for bar in figures[e].axes[0].patches] for e in "pq")
    assert first == second
    assert len(set(first)) == 2


def test_a_sweep_on_the_cpu_plots_registers(sweep):
    run = sweep({f"seed={seed}": [row("a")] for seed in (1, 2)})
    assert (
        sweep_figures(run, sweep_jobs(run))["made_up"].axes[0].get_xlabel() == "registers a thread"
    )


def test_a_sweep_whose_every_job_failed_still_has_a_report(sweep):
    run = sweep({"seed=x": "seed must be a number", "seed=y": "seed must be a number"})
    write_report(load(run.folder), analyse=False)
    page = (run.folder / "report.html").read_text()
    assert "failed: jobs 0 and 1" in page
    assert page.count("<pre>seed must be a number") == 1

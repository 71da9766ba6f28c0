"""Whole runs with `sanitize=true` and `profile=true`, under stand-ins for NVIDIA's tools."""

from dataclasses import replace

import pytest
import scripted
from filelock import FileLock
from running.stand_ins import FATAL, FAULTY, TOO_LARGE, TOOL, UNTRACKED

from gpubench.compile import toolkit
from gpubench.config.compose import compose_job
from gpubench.devices.cuda import profiler, sanitizer
from gpubench.errors import InputError
from gpubench.jobs.engine import run_job
from gpubench.store.run import load, source_lines

pytestmark = pytest.mark.usefixtures("blank_plots", "no_sass")

KERNEL = """__global__ void copy(const float* x, float* y, float cost_us) {
  float value = __ldg(x + I);
  // No instructions.
  y[I] = value;
}"""
CASE = """
def case(rng, n):
    x = rng.random(n, dtype=np.float32)
    return Case({"x": x}, {"y": x})
"""


@pytest.fixture
def inspected(experiment, tmp_path, monkeypatch):
    """The card takes one process at a time, so every test also shows that none idles on it."""
    tool = tmp_path / "tool"
    tool.write_text(TOOL)
    tool.chmod(0o755)
    monkeypatch.setattr(sanitizer, "BACKEND", "running.stand_ins:Sanitized")
    monkeypatch.setattr(profiler, "BACKEND", "running.stand_ins:Profiled")
    monkeypatch.setenv("CONTEXT", str(tmp_path / "context"))

    def run(*overrides, trouble="", **costs_us):
        monkeypatch.setenv("TROUBLE", trouble)
        tools = dict.fromkeys(("ncu", "compute-sanitizer"), None if trouble == "absent" else tool)
        real = toolkit.program
        monkeypatch.setattr(toolkit, "program", lambda name: tools.get(name, real(name)))
        lines = ["params: {n: 32}", "launch: {threads: n, block: 32}", "variants:"]
        for name, cost_us in {"plain": 10, **costs_us}.items():
            lines.append(f"  {name}: {{kernel: copy, args: {{cost_us: {cost_us}}}}}")
        job = compose_job(experiment("\n".join(lines), KERNEL, CASE), overrides)
        card = replace(scripted.card(), backend="running.stand_ins:Exclusive")
        return run_job(job, tmp_path / "run", card=card).results.set_index("variant")

    return run


def test_each_row_that_the_sanitizer_missed_says_why_and_only_a_finding_fails(inspected):
    costs_us = {"faulty": FAULTY, "untracked": UNTRACKED, "large": TOO_LARGE, "fatal": FATAL}
    rows = inspected("sanitize=true", **costs_us, last=11)
    assert rows.status.tolist() == ["ok", "wrong", "ok", "ok", "ok", "ok"]
    assert rows.findings.tolist() == ["", "sanitizer_fault", *["not_sanitized"] * 3, ""]
    assert "Invalid __global__ read" in rows.message["faulty"]
    assert rows.warning[["plain", "faulty", "last"]].tolist() == ["", "", ""]
    assert rows.warning["untracked"].startswith("Not sanitized by racecheck: compute-sanitizer")
    assert rows.warning["untracked"].endswith("Try a smaller size, or free the card's memory.")
    assert "Not sanitized by memcheck: needs more memory" in rows.warning["large"]
    assert rows.warning["fatal"].startswith("Not sanitized by synccheck: its process ended")


def test_under_wsl2_every_row_is_timed_and_says_that_it_was_not_sanitized(inspected):
    rows = inspected("sanitize=true", trouble="wsl2", other=11)
    assert rows.status.tolist() == ["ok", "ok"]
    assert set(rows.findings) == {"not_sanitized"}
    assert rows.warning.str.fullmatch(".*WDDM.* not in WSL2.").all()


@pytest.mark.parametrize(("trouble", "cause"), [("absent", "not found"), ("broken", "not start")])
def test_a_tool_that_never_ran_leaves_a_warning_on_each_row(inspected, trouble, cause):
    rows = inspected("sanitize=true", "profile=true", trouble=trouble, other=11)
    assert rows.status.tolist() == ["ok", "ok"]
    assert set(rows.findings) == {"not_sanitized not_profiled"}
    both = f"Not sanitized: .*{cause}.*\nNot profiled: .*{cause}.*"
    assert rows.warning.str.fullmatch(both).all()


def test_each_row_that_the_profiler_missed_says_why_and_the_rest_are_counted(inspected):
    rows = inspected("profile=true", failing=UNTRACKED, large=TOO_LARGE, last=11)
    assert set(rows.status) == {"ok"}
    assert rows.counter_kernels.fillna(0).tolist() == [1, 0, 0, 1]
    assert rows.findings.tolist() == ["", "not_profiled", "not_profiled", ""]
    assert rows.warning[["plain", "last"]].tolist() == ["", ""]
    assert rows.warning["failing"].startswith("Not profiled: Nsight Compute said 'LaunchFailed'")
    assert "needs more memory" in rows.warning["large"]


def test_best_profiles_only_the_rows_that_the_report_compares(inspected):
    knobs = "+params.cost_us=[12,11,13]", "~variants.tuned.args", "params.n=[32,64]"
    rows = inspected("profile=best", *knobs, tuned=0).reset_index()
    assert rows.variant.tolist() == ["plain", "tuned", "tuned", "tuned"] * 2
    counted = rows[rows.counter_kernels.notna()]
    assert counted[["variant", "knobs"]].to_numpy().tolist() == [
        ["plain", ""],
        ["tuned", "cost_us=11"],
    ]
    assert set(rows.warning) == {""}


def test_each_instructions_counts_are_saved_with_its_source_line(inspected, tmp_path):
    inspected("profile=true", trouble="lines")
    run = load(tmp_path / "run")
    lines = source_lines(run, run.results.iloc[0])
    assert [line.text for line in lines] == KERNEL.splitlines()
    assert [(line.file, line.number) for line in lines] == [("kernels.cu", n) for n in range(2, 7)]
    assert lines[1].counts["LDG"] == {
        "instructions": 10,
        "idle_lanes": 20,
        "sectors": 320,
        "wasted_sectors": 280,
    }
    assert [line.total("stall_") for line in lines] == [0, 0, 0, 7, 0]
    # Each instruction was also sampled once as it was issued.
    issued = sum(line.total("instructions") for line in lines) / 10
    assert run.results.counter_wait_memory[0] == pytest.approx(7 / (7 + issued))
    assert "-lineinfo" not in run.manifest["flags"]


def test_counts_that_fit_no_kernel_of_the_row_get_no_lines_and_a_note(inspected, tmp_path):
    assert inspected("profile=true").lines["plain"] == ""
    assert "for plain cannot be traced" in load(tmp_path / "run").manifest["notes"][0]


def test_forbidden_counters_are_a_warning_with_the_remedy(inspected):
    rows = inspected("profile=true", trouble="forbidden")
    assert "NVreg_RestrictProfilingToAdminUsers=0" in rows.warning["plain"]


def test_the_profilers_note_about_clocks_is_no_complaint():
    note = "==WARNING== Note: Running with unmodified GPU clocks.\n"
    assert profiler.complaint(note) is None
    warning = "==WARNING== No kernels were profiled.\n"
    assert profiler.complaint(note + warning).said == "No kernels were profiled."


def test_a_german_locale_and_a_chip_without_dram_counters_lose_only_those(inspected, monkeypatch):
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    row = inspected("profile=true", trouble="no dram").loc["plain"]
    counters = row.filter(regex="counter_(?!wait)")
    assert counters["counter_achieved_occupancy"] == pytest.approx(0.7644)
    assert counters.index[counters.isna()].tolist() == ["counter_dram_bytes"]


def test_a_card_that_another_process_holds_is_refused_with_the_remedy(inspected, tmp_path):
    with FileLock(tmp_path / "context"), pytest.raises(InputError, match="exclusive-process mode"):
        inspected()

"""Causes at their source lines, from made-up counts."""

import pytest
from report.made_up import row, saved

from gpubench.errors import InputError
from gpubench.report.explain.statements import SourceFiles
from gpubench.report.explain.why import steps
from gpubench.report.html.page import of_run
from gpubench.report.results import Results
from gpubench.report.summary import Summary
from gpubench.store import lines
from gpubench.store.lines import Line
from gpubench.store.run import Run

SLOW = [
    Line("", 0, "", {"": {"stall_wait": 5}}),
    Line("k.cu", 3, "a = x[i * n];", {"LDG": {"wasted_sectors": 600, "stall_lg_throttle": 20}}),
    Line("k.cu", 4, "c = x[n];", {"LDG": {"wasted_sectors": 50}}),
    Line("k.cu", 5, "b = x[j * n];", {"LDG": {"wasted_sectors": 350}}),
    Line(
        "k.cu",
        6,
        "y[i] = a <script>b;",
        {"STG": {"wasted_sectors": 9000, "stall_long_scoreboard": 74, "stall_wait": 1}},
    ),
]


@pytest.fixture(params=[("slow", "fast"), ("fast", "slow")])
def run(request, tmp_path):
    folder = tmp_path / "run"
    name = lines.save(tmp_path, SLOW)
    common = {"counter_global_load_requests": 1e6}
    rows = {
        "slow": row("slow", 300, counter_sectors_per_load=32, counter_load_efficiency=0.125),
        "fast": row("fast", 100, counter_sectors_per_load=4, counter_load_efficiency=1),
    }
    rows["slow"]["lines"] = name
    run = saved(folder, [rows[variant] | common for variant in request.param])
    (tmp_path / "compiled").rename(folder / "compiled")
    return run


def test_a_cause_names_the_slow_rows_lines_where_most_of_it_was_counted(run):
    assert "uncoalesced loads at k.cu:3 and 5: sectors" in str(steps(Results(run))[0].reasons[0])


def test_the_page_marks_those_lines_and_has_the_stalls_beside_the_source(run):
    page = of_run(Summary.of(run))
    assert page.count("<mark>") == 2
    assert "<mark>a = x[i * n];</mark>" in page
    assert ">75%</td><td>global memory</td>" in page
    assert "a &lt;script&gt;b;" in page


def test_damaged_lines_are_named_and_missing_ones_are_left_out(run):
    (path,) = (run.folder / "compiled").iterdir()
    path.write_text('[{"file": 3')
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        steps(Results(run))
    path.unlink()
    assert steps(Results(run))[0].reasons[0].blame.lines == ()


KERNELS = """\
template <int N>
__device__ __forceinline__ void load(float& to,
                                     const float* from) {
  // Volatile, so that it stays here.
  asm volatile("ld.global.f32 %0, [%1];"  // a comment;
               : "=f"(to)
               : "l"(from));
}
__global__ void other(float* x) { load<1>(*x, x); }
__global__ void own(float* x) {
  load<2>(*x, x + 1);
  asm("exit;");
}
"""


def test_inline_assembly_is_shown_whole_with_the_line_that_calls_it(tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/k.cu").write_text(KERNELS)
    run = Run(tmp_path, None, None, {"sources": {"k.cu": ""}})
    files = SourceFiles(run, [Line("k.cu", number, "", {}) for number in (7, 11, 12)])
    assert files.statement(("k.cu", 7)) == [("k.cu", 5), ("k.cu", 6), ("k.cu", 7)]
    assert files.is_assembly(("k.cu", 7))
    assert files.calls(("k.cu", 7)) == [("k.cu", 11)]
    assert files.calls(("k.cu", 12)) == []

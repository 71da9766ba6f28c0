"""Searches, large problems and their export, on the scripted clock."""

import json
import re
import sys
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import pytest
import scripted

from gpubench import load
from gpubench.cli import main
from gpubench.compile import sass
from gpubench.compile.kernel import compile_kernel
from gpubench.compile.pool import CompilePool
from gpubench.config.compose import compose_job
from gpubench.errors import InputError
from gpubench.jobs import batches
from gpubench.jobs.engine import _quick_thread_switches, run_job
from gpubench.jobs.picker import Picker
from gpubench.jobs.repeat import saved_job
from gpubench.model import Build
from gpubench.report.summary import Summary
from gpubench.store.writer import RunWriter

pytestmark = pytest.mark.usefixtures("blank_plots")

KERNEL = """
#ifndef STEP
#define STEP 1
#endif
static_assert(STEP != 3, "3 is odd");
template <int SHARED = 1>
__global__ void copy(const float* x, float* y, int n, float cost_us, int least) {
  __shared__ volatile float s[SHARED];
  if (n < 0) s[I] = x[0], y[0] = s[n];
  if (n >= least) for (int i = I * STEP; i < min(n, (int)(I + 1) * STEP); i++) y[i] = x[i];
}"""
CASE = """
def case(rng, n):
    x = rng.random(n, dtype=np.float32)
    return Case({"x": x}, {"y": x})
"""
TEN = list(range(10))
# The best has a=7, b=2 and c=5, whatever `idle` is.
SPACE = f"""
params: {{n: [8, 16], a: {TEN}, b: {TEN}, c: {TEN}, idle: [0, 1]}}
small: {{n: 4}}
launch: {{threads: n, block: 32}}
variants:
  plain: {{kernel: copy<>, args: {{cost_us: 400, least: 0}}}}
  tuned:
    kernel: copy<>
    args: {{cost_us: '100 + 30*abs(a - 7) + 12*abs(b - 2) + 4*abs(c - 5) + 0*idle', least: 5}}
"""


@pytest.fixture
def start(experiment, tmp_path, monkeypatch):
    # So that a search's course does not depend on this machine's speed: a row takes a second.
    monkeypatch.setattr(Picker, "spent_s", property(lambda picker: len(picker._rows)))

    def run(yaml, *overrides, resume=False):
        job = compose_job(experiment(yaml, KERNEL, CASE), overrides)
        return run_job(job, tmp_path / "run", resume, card=scripted.card())

    return run


def stop_after(monkeypatch, count):
    add, calls = RunWriter.add, []

    def add_and_stop(writer, *batch):
        add(writer, *batch)
        calls.append(batch)
        if len(calls) == count:
            raise KeyboardInterrupt

    monkeypatch.setattr(RunWriter, "add", add_and_stop)


@pytest.mark.usefixtures("real_plots")
def test_a_search_finds_the_best_says_so_and_is_repeated_row_for_row(start, tmp_path):
    run = start(SPACE, "search_s=120")
    rows = run.results.query("variant == 'tuned' and status == 'ok'")
    assert rows.groupby("problem").size().between(119, 130).all()
    best = rows[rows.best]
    assert best[["param_a", "param_b", "param_c"]].to_numpy().tolist() == [[7, 2, 5]] * 2
    assert best.speedup.tolist() == pytest.approx([4, 4], rel=0.005)

    second = rows[rows.problem == "n=16"]
    assert best.knobs.iloc[0] in set(second.knobs[second.tried_s == second.tried_s.min()])
    raced = run.samples.query("phase == 'confirm' and variant == 'tuned' and problem == 'n=16'")
    assert set(raced.knobs) == set(second.knobs[second.finalist])
    small = run.results.query("problem == 'small n=4'")
    assert set(small.knobs) == set(rows.knobs[rows.finalist])
    assert set(best.findings) == {"wrong_when_small"}

    told = Summary.of(run).details[-1]
    assert "of tuned's 2,000 configurations" in told
    assert "It ties with 1 other finalist, changed to (idle=" in told
    assert re.search(r"1.3\d× for a, 1.12× for b and 1.04× for c. Other values of idle were", told)
    assert (run.folder / "plots/search_progress.png").is_file()

    job = saved_job(run.folder, run.manifest)
    job = replace(job, settings=replace(job.settings, seed=1))
    again = run_job(job, tmp_path / "again", card=scripted.card()).results.query("status == 'ok'")
    first = run.results.query("status == 'ok'")
    key = ["problem", "variant", "knobs"]
    assert set(again.set_index(key).index) == set(first.set_index(key).index)


def test_a_stopped_search_goes_on_with_the_time_that_it_has_left(start, monkeypatch, tmp_path):
    go = partial(start, SPACE, "search_s=40", "params.n=8")
    stop_after(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        go()
    saved = load(tmp_path / "run").results
    assert len(saved) == 24
    rows = go(resume=True).results
    assert len(rows) == 40
    kept = rows[~rows.finalist].merge(saved, on=["variant", "knobs"])
    assert len(kept) >= 15
    assert (kept.time_us_x == kept.time_us_y).all()


def test_however_short_the_search_every_variant_has_a_row(experiment, tmp_path):
    job = compose_job(experiment(SPACE, KERNEL, CASE), ["search_s=1e-9", "params.n=8"])
    assert run_job(job, tmp_path / "run", card=scripted.card()).results.best.tolist() == [True] * 2


def test_a_search_cannot_be_sanitized(start):
    with pytest.raises(InputError, match="Search first"):
        start(SPACE, "search_s=1", "sanitize=true")


def test_a_large_problem_is_saved_in_batches_and_spares_rows_far_behind(
    start, monkeypatch, tmp_path
):
    go = partial(start, SPACE, "params.n=8", "params.c=5")
    monkeypatch.setattr(batches, "MOST_ROWS", 32)
    stop_after(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        go()
    assert len(load(tmp_path / "run").results) == 8
    rows = go(resume=True).results.query("variant == 'tuned'")
    assert len(rows) == 200
    truth = 400 / (100 + 30 * abs(rows.param_a - 7) + 12 * abs(rows.param_b - 2))
    assert ((rows.speedup_low <= truth) & (truth <= rows.speedup_high)).sum() >= 180
    assert (rows.rounds[rows.time_us < 120] >= 30).all()
    assert (rows.rounds[rows.param_a == 9] == 9).all()


def test_a_large_problems_batch_takes_what_is_built_and_a_small_problem_is_one_batch():
    def sizes(count):
        picks = batches.in_batches(range(count), {}, is_built=lambda position: position != 30)
        return [len(batch) for batch in picks]

    assert sizes(100) == [100]
    assert sizes(140) == [8, 22, 110]


def test_jobs_that_overlap_leave_the_interpreters_switch_interval_as_it_was():
    usual_s, jobs = sys.getswitchinterval(), [_quick_thread_switches() for _ in range(2)]
    for job in jobs:
        job.__enter__()
    assert sys.getswitchinterval() < usual_s
    for job in jobs:
        job.__exit__(None, None, None)
    assert sys.getswitchinterval() == pytest.approx(usual_s, rel=1e-3)


def test_a_batch_that_cannot_be_saved_ends_the_run_and_is_run_again(start, monkeypatch):
    go = partial(start, SPACE, "params.n=8", "params.c=5")
    with monkeypatch.context() as full_disk, pytest.raises(OSError, match="No space"):
        full_disk.setattr(RunWriter, "keep_code", Mock(side_effect=OSError("No space")))
        go()
    rows = go(resume=True).results.query("variant == 'tuned'")
    assert len(rows) == 200 and (rows.code != "").all()


TUNED = """
params: {n: [8, 4096], step: [1, 2, 3], shared: [1, 100000], block: [32, 2048]}
launch: {threads: n, block: block}
variants:
  "copy \\\\":
    kernel: copy<{shared}>
    defines: {STEP: step}
    args: {cost_us: 'abs(step - 2) * 10 + 20', least: 0}
"""


def test_what_cannot_fit_or_is_ruled_out_is_skipped_if_another_row_runs(start):
    rows = start(TUNED, "params.n=8").results.set_index("knobs")
    assert rows.status.value_counts().to_dict() == {"skipped": 10, "ok": 2}
    for knobs, code, words in [
        ("step=3, shared=1, block=32", "ruled_out", "3 is odd"),
        ("step=1, shared=100000, block=32", "ruled_out", "too much shared data"),
        ("step=1, shared=1, block=2048", "over_limit", "needs 2048 threads"),
    ]:
        assert rows.findings[knobs] == code
        assert words in rows.message[knobs]


def test_it_is_an_error_if_no_row_of_the_variant_runs(start):
    rows = start(TUNED, "params.n=8", "params.step=3", "params.shared=1").results
    assert rows.status.tolist() == ["compile_error"] * 2
    assert rows.message.str.startswith("kernels.cu:").all()


def test_the_exported_header_gives_the_winners_machine_code(start, capsys, tmp_path):
    run = start(TUNED, "params.shared=1")
    capsys.readouterr()
    assert main(["export", str(run.folder)]) == 0
    _, winner = json.loads(capsys.readouterr().out)
    knobs = {"step": 2, "shared": 1, "block": 32}
    assert (winner["problem"]["n"], winner["knobs"]) == (4096, knobs)
    launch = {"grid": [128, 1, 1], "block": [32, 1, 1], "shared_bytes": 0}
    assert launch.items() <= winner["launch"].items()
    assert (winner["card"], winner["time_us"]) == ("scripted clock", pytest.approx(20, rel=0.01))

    assert main(["export", str(run.folder), "--format", "header"]) == 0
    (tmp_path / "winner.h").write_text(capsys.readouterr().out)
    source = tmp_path / "kernels.cu"
    source.write_text('#include "winner.h"\n' + (run.folder / "source/kernels.cu").read_text())
    kernel = compile_kernel(
        Build(source, "GPUBENCH_KERNEL", (("GPUBENCH_PROBLEM", "1"),)), winner["arch"]
    )
    with CompilePool(winner["arch"], 60) as pool:
        found = sass.facts(pool.disassemble(kernel, along=[kernel]))["sass_hash"]
    hashes = run.results.query("status == 'ok' and param_n == 4096").set_index("best").sass_hash
    assert found == hashes[True] != hashes[False]


def test_the_header_names_a_cluster_and_a_fault_that_the_cpu_found(start, capsys):
    run = start(TUNED, "params.shared=1")
    manifest = json.loads((run.folder / "manifest.json").read_text())
    fault = {"status": "wrong", "message": "a race", "point": ""}
    manifest["cpu_check"] = dict.fromkeys(manifest["variants"], fault)
    manifest["config"]["launch"]["cluster"] = 2
    (run.folder / "manifest.json").write_text(json.dumps(manifest))
    capsys.readouterr()
    assert main(["export", str(run.folder), "--format", "header"]) == 0
    header = capsys.readouterr().out
    assert "// The CPU check found a fault: a race." in header
    assert "#define GPUBENCH_CLUSTER dim3(2, 1, 1)" in header


def test_a_run_with_no_times_has_nothing_to_export(experiment, tmp_path, capsys):
    job = compose_job(experiment(SPACE, KERNEL, CASE), ["device=host", "search_s=0.01"])
    rows = run_job(job, tmp_path / "run").results
    assert set(rows.variant) == {"plain", "tuned"}
    assert main(["export", str(tmp_path / "run")]) == 2
    assert "Run it on a GPU" in capsys.readouterr().err

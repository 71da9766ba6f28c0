"""The CPU check that a GPU run gives its best rows."""

import signal

import pytest
import scripted

import gpubench
from gpubench.cli import main
from gpubench.config.compose import compose_job
from gpubench.jobs import cpu_check
from gpubench.jobs.engine import run_job
from gpubench.report.terminal.show import show
from gpubench.store.run import has_failure
from gpubench.store.writer import RunWriter

pytestmark = pytest.mark.usefixtures("blank_plots", "no_sass")

# One warp runs in lockstep, so a GPU gets the right answer without the barrier.
KERNELS = """
__global__ void swap(const float* x, float* y, int n, float cost_us, int barrier) {
  __shared__ float tile[32];
  tile[threadIdx.x] = x[I];
  if (barrier) __syncthreads();
  y[I] = tile[threadIdx.x ^ 1];
}
__global__ void with_ptx(const float* x, float* y, int n, float cost_us, int barrier) {
  if (barrier >= 0) asm volatile("membar.gl;");
  y[I] = x[I ^ 1];
}
__global__ void short_of(const float* x, float* y, int n, float cost_us) {
  if (n != 96) y[I] = x[I ^ 1];
}"""
CASE = """
def case(rng, n, device):
    x = rng.random(n, dtype=np.float32)
    # The scripted device is a CPU, so it must be spared what a GPU lets pass.
    return Case({"x": x, "lenient": int(device.name == "scripted clock")},
                {"y": x.reshape(-1, 2)[:, ::-1].ravel()})

def costing(work):
    work.cost_us = 5.0
    return work

def by_call(kernels, n, lenient):
    return costing(lambda: kernels["swap"](grid=n // 32, block=32, barrier=lenient, cost_us=5.0))

def only_on_a_gpu(kernels, n, device):
    assert device.kind == "cuda"
    return by_call(kernels, n, 1)

def not_32(n):
    from gpubench import Skip
    if n == 32:
        raise Skip("needs more")
    return {}

def no_kernel(x, y):
    def work():
        y[:] = x.reshape(-1, 2)[:, ::-1].ravel()
    return costing(work)
"""
HEAD = "small: {n: [32, 96]}\nlaunch: {threads: n, block: 32}\n"
RACY = "{kernel: swap, args: {cost_us: 10, barrier: lenient}}"
RIGHT = "{kernel: swap, args: {cost_us: 20, barrier: 1}}"
RACE = "with no barrier between"


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(cpu_check, "PATIENCE_S", 600)


@pytest.fixture
def job_of(experiment):
    def make(params="{n: 64}", head=HEAD, **variants):
        lines = "".join(f"  {name}: {text}\n" for name, text in variants.items())
        yaml = f"{head}params: {params}\nvariants:\n{lines}"
        return compose_job(experiment(yaml, KERNELS, CASE), ["budget_s=0"])

    return make


def run(job, tmp_path, resume=False):
    return run_job(job, tmp_path / "run", resume, scripted.card())


def statuses(run):
    return {name: it["status"] for name, it in run.manifest["cpu_check"].items()}


def told(run, capsys):
    """What the terminal says, and the page."""
    show(run)
    return " ".join(capsys.readouterr().out.split()), (run.folder / "report.html").read_text()


def test_a_race_that_the_gpu_lets_pass_is_shown_with_the_answer(job_of, tmp_path, capsys):
    done = run(job_of(right=RIGHT, racy=RACY, called="{call: by_call}"), tmp_path)
    assert done.results.status.tolist() == ["ok"] * 3
    assert statuses(done) == {"right": "checked", "racy": "wrong", "called": "wrong"}
    assert main(["resume", str(done.folder)]) == 1
    for text in told(gpubench.load(done.folder), capsys):
        assert "But the CPU check found a fault in racy and called" in text
        assert "racy in the CPU check, at n=32" in text
        assert RACE in text


def test_it_is_the_best_knobs_that_count(job_of, tmp_path):
    def racy_at(knob):
        barrier = f"'knob != {knob} or device.kind == \"cuda\"'"
        return f"{{kernel: swap, args: {{cost_us: knob, barrier: {barrier}}}}}"

    job = job_of("{n: 64, knob: [30, 20, 25]}", winner=racy_at(20), loser=racy_at(30))
    done = run(job, tmp_path)
    assert statuses(done) == {"winner": "wrong", "loser": "checked"}
    assert done.manifest["cpu_check"]["winner"]["point"] == "n=32, knob=20"


def test_what_the_cpu_cannot_run_is_said_and_is_no_fault(job_of, tmp_path, capsys):
    job = job_of(
        ptx="{kernel: with_ptx, args: {cost_us: 9, barrier: '-(device.kind == \"cuda\")'}}",
        raises="{call: only_on_a_gpu}",
        large="{kernel: swap, where: n == 64, args: {cost_us: 20, barrier: 1}}",
        plain="{call: no_kernel}",
    )
    done = run(job, tmp_path)
    assert done.results.status.tolist() == ["ok"] * 4
    assert statuses(done) == dict.fromkeys(["ptx", "raises", "large"], "unchecked")
    assert not has_failure(done)
    for text in told(done, capsys):
        assert "no full CPU check of ptx" in text and "The CPU cannot run this kernel" in text
        assert "found a fault" not in text


@pytest.mark.parametrize(("sizes", "status"), [("[32, 96]", "checked"), ("32", "unchecked")])
def test_a_variant_may_decline_some_of_the_small_sizes(job_of, tmp_path, sizes, status):
    job = job_of(head=HEAD.replace("[32, 96]", sizes), picky=RIGHT[:-1] + ", prepare: not_32}")
    assert statuses(run(job, tmp_path)) == {"picky": status}


def test_what_was_not_checked_in_time_is_said(job_of, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cpu_check, "PATIENCE_S", 0)
    monkeypatch.setattr(cpu_check.CpuCheck, "_ask", lambda *_, **__: None)
    done = run(job_of(racy=RACY), tmp_path)
    assert statuses(done) == {"racy": "unchecked"}
    for text in told(done, capsys):
        assert "no full CPU check of racy" in text and "Run with device=host" in text


def test_a_missing_compiler_is_said(job_of, tmp_path, monkeypatch):
    def no_compiler():
        raise gpubench.InputError("needs a C++ compiler")

    monkeypatch.setattr(cpu_check, "host_card", no_compiler)
    done = run(job_of(racy=RACY), tmp_path)
    assert statuses(done) == {"racy": "unchecked"}
    assert "needs a C++ compiler" in (done.folder / "report.html").read_text()


def test_without_small_sizes_nothing_is_checked(job_of, tmp_path):
    job = job_of(head="launch: {threads: n, block: 32}\n", racy=RACY)
    assert statuses(run(job, tmp_path)) == {}


def interrupt(job, tmp_path, monkeypatch, method, when=lambda *_: True):
    """Runs until Ctrl-C comes, just before that call of the writer."""
    original = getattr(RunWriter, method)

    def interrupting(self, *arguments):
        if when(*arguments):
            signal.raise_signal(signal.SIGINT)
        original(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunWriter, method, interrupting)
        run(job, tmp_path)


def test_a_fault_survives_a_resume_with_no_time_to_find_it_again(job_of, tmp_path, monkeypatch):
    job = job_of(racy=RACY)
    interrupt(job, tmp_path, monkeypatch, "finish")
    monkeypatch.setattr(cpu_check, "PATIENCE_S", 0)
    monkeypatch.setattr(cpu_check.CpuCheck, "_ask", lambda *_, **__: None)
    assert RACE in run(job, tmp_path, resume=True).manifest["cpu_check"]["racy"]["message"]


def test_a_resume_checks_earlier_winners_and_keeps_the_warning_of_a_small_failure(
    job_of, tmp_path, monkeypatch
):
    job = job_of(
        "{n: [64, 128]}",
        racy="{kernel: swap, where: n < 128, args: {cost_us: 10, barrier: lenient}}",
        short_of="{args: {cost_us: 10}}",
    )
    with monkeypatch.context() as patch:
        patch.setattr(cpu_check.CpuCheck, "_ask", lambda *_, **__: None)
        interrupt(job, tmp_path, monkeypatch, "add", lambda key, *_: key == "n=128")
    assert statuses(gpubench.load(tmp_path / "run")) == {}
    done = run(job, tmp_path, resume=True)
    assert statuses(done)["racy"] == "wrong"
    findings = done.results.set_index(["variant", "problem"]).findings
    assert findings["short_of", "n=128"] == "wrong_when_small"


@pytest.mark.gpu
def test_on_a_card_a_race_is_found_without_being_asked_for(job_of, tmp_path):
    job = job_of(right=RIGHT, racy=RACY, called="{call: by_call}")
    done = run_job(job, tmp_path / "run")
    assert done.results.status.tolist() == ["ok"] * 3
    assert statuses(done) == {"right": "checked", "racy": "wrong", "called": "wrong"}
    assert RACE in (done.folder / "report.html").read_text()

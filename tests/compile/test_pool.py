import itertools
import os
import time
from functools import partial

import pytest

from gpubench.compile import pool as pool_module
from gpubench.compile.pool import CompilePool
from gpubench.errors import Failure
from gpubench.findings.building import BuildStalled, BuildTooLong
from gpubench.model import Build, Status

# E40 expands to nothing, in 2**40 steps.
SOURCE = "\n".join(
    [
        "#define E0",
        *(f"#define E{n + 1} E{n} E{n}" for n in range(40)),
        "__global__ void fill(int* y) { y[0] = VALUE; }",
    ]
)


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUBENCH_CACHE", str(tmp_path / "cache"))
    source = tmp_path / "k.cu"
    source.write_text(SOURCE)
    return lambda value: Build(source, "fill", (("VALUE", value),))


@pytest.fixture
def children(monkeypatch):
    """The processes that a pool starts on a machine with one core."""
    started = []
    real = pool_module.Child
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0})
    monkeypatch.setattr(pool_module, "Child", lambda *a: started.append(real(*a)) or started[-1])
    return started


def test_builds_compile_once_and_a_cache_hit_starts_no_process(build, children):
    with CompilePool("sm_90", 60) as pool:
        bad, good = pool.submit(build("nonsense")), pool.submit(build("7"))
        assert pool.submit(build("7")) is good
        assert bad.exception().status == Status.COMPILE_ERROR
        assert "STG" in pool.disassemble(good.result())
    with CompilePool("sm_90", 60) as pool:
        assert pool.submit(build("7")).result() == good.result()
    assert len(children) == 1


def test_an_endless_compile_times_out_and_the_next_goes_on(build, children):
    with CompilePool("sm_90", 3) as pool:
        endless, next_one = pool.submit(build("E40 1")), pool.submit(build("1"))
        with pytest.raises(Failure, match="Raise timeout_s") as caught:
            endless.result()
        assert caught.value.status == Status.TIMEOUT
        assert caught.value.has(BuildTooLong)
        assert next_one.result().parameters[0].name == "y"


def test_leaving_drops_what_is_pending_and_ends_the_process(build, children):
    with CompilePool("sm_90", 600) as pool:
        first, endless, pending = (pool.submit(build(value)) for value in ("1", "E40 1", "2"))
        first.result()
    assert pending.cancelled()
    assert endless.done()
    assert children[0]._process.returncode is not None


def test_a_build_that_waits_for_ever_ends_and_is_reported_meanwhile(build, children, monkeypatch):
    monkeypatch.setattr(pool_module, "_FIRST_REPORT_S", 0)
    monkeypatch.setattr(pool_module, "_POLL_S", 0.1)
    monkeypatch.setattr(pool_module, "partial", lambda *_: partial(time.sleep, 600))
    lines = []
    with CompilePool("sm_90", 1, report=lines.append) as pool:
        assert pool.submit(build("1")).exception().has(BuildStalled)
    assert lines[0].startswith("Building fill from k.cu: ")


def test_a_build_that_gets_little_of_a_busy_machine_does_not_time_out(build, children, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(pool_module, "cpu_time_s", lambda group: next(ticks) / 1000)
    monkeypatch.setattr(pool_module, "_POLL_S", 0.05)
    monkeypatch.setattr(pool_module, "partial", lambda *_: partial(time.sleep, 1))
    with CompilePool("sm_90", 0.2) as pool:
        assert pool.submit(build("1")).exception() is None

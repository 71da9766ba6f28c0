"""What reaches the CUDA runtime when a launcher runs, as a stand-in for that runtime sees it."""

import ctypes
import struct
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from gpubench.compile import nvcc, sass
from gpubench.compile.launcher import compile_library
from gpubench.compile.loaded import Instance, LoadedLauncher
from gpubench.errors import Failure
from gpubench.findings.launcher import LauncherExited, LauncherNeedsHost
from gpubench.model import Build, Status

HABITS = Path(__file__).with_name("habits.cu")
TIMER = 7
LAUNCHES, ALLOCATES, READS_BACK, EXITS, IGNORES, ASSERTS, THROWS, RETURNS, PRINTS = range(9)
USES_CUBLAS, PASSES_A_LOCAL = 9, 10


@pytest.fixture(scope="module")
def built(stand_in):
    path = stand_in("STAND_IN")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nvcc, "library", {"cudart": path}.get)
        habit = compile_library(Build(HABITS, "habit", (("GPUBENCH_SETUP", "set_up()"),)), "sm_90")
        own = compile_library(Build(HABITS, "with_own_stream"), "sm_90")
    runtime = ctypes.CDLL(str(path))
    runtime.take_calls.restype = ctypes.c_char_p
    return SimpleNamespace(runtime=runtime, habit=habit, with_own_stream=own)


def calls_of(built, instance, *numbers, capturing=False):
    """Calls a launcher, and returns the runtime's calls, each with its stream."""
    ctypes.c_int.in_dll(built.runtime, "is_capturing").value = capturing
    built.runtime.take_calls()
    packed = (struct.pack("i", number) for number in numbers)
    instance.call(dict(zip(built.habit.given_parameters, packed, strict=False)))
    return built.runtime.take_calls().decode().split()


@pytest.fixture
def run(built):
    """Calls `habit`, or with no habit `with_own_stream`."""
    habit, with_own_stream = Instance(built.habit, TIMER), Instance(built.with_own_stream, TIMER)

    def run(which=None, capturing=False):
        if which is None:
            return calls_of(built, with_own_stream, capturing=capturing)
        return calls_of(built, habit, which, capturing=capturing)

    run.instance = habit
    return run


def test_every_default_stream_is_the_timers_and_waits_are_left_out(run):
    expected = ["first@7", "second@7", "second@7", "first@7"]
    assert run(LAUNCHES) == run(LAUNCHES, capturing=True) == expected


def test_freed_memory_is_kept_for_the_next_call_while_a_graph_may_use_it(run, built):
    assert run(ALLOCATES) == ["malloc@0", "malloc@0", "set@7", "copy@7"]
    assert run(ALLOCATES, capturing=True) == ["set@7", "copy@7"]
    assert run.instance.peak_bytes == 128


def test_a_row_starts_with_fresh_globals_and_its_memory_is_freed_once_it_is_done(built):
    row = LoadedLauncher(built.habit)
    assert calls_of(built, row.instance_for((), TIMER), ALLOCATES).count("malloc@0") >= 2
    # The set-up counts its calls, and only the first gives the handle the mode "tuned".
    other_row = LoadedLauncher(built.habit)
    assert calls_of(built, other_row.instance_for((), TIMER), USES_CUBLAS)[-1] == "tuned@7"
    del row
    LoadedLauncher(built.habit).instance_for((), TIMER)
    # The third is what a global's initialiser allocated and freed.
    assert built.runtime.take_calls().split().count(b"free@0") == 3


def test_a_wait_for_a_result_is_kept_and_is_never_captured(run, built):
    assert run(READS_BACK) == ["malloc@0", "copy@7", "wait@0"]
    assert run.instance.holds_memory
    with pytest.raises(Failure, match="a graph cannot hold it") as caught:
        run(READS_BACK, capturing=True)
    assert caught.value.has(LauncherNeedsHost)
    assert built.runtime.take_calls() == b""


def test_where_kernels_reach_host_memory_a_wait_after_a_host_address_is_kept(built):
    reaches_host = ctypes.c_int.in_dll(built.runtime, "kernels_reach_host")
    reaches_host.value = True
    # It asks the card when it is loaded.
    run = partial(calls_of, built, Instance(built.habit, TIMER))
    reaches_host.value = False
    assert run(LAUNCHES) == ["first@7", "second@7", "second@7", "first@7"]
    assert run(PASSES_A_LOCAL) == ["second@7", "wait@0"]
    with pytest.raises(Failure) as caught:
        run(PASSES_A_LOCAL, capturing=True)
    assert caught.value.has(LauncherNeedsHost)


def test_a_launcher_with_its_own_stream_keeps_the_default_stream_and_its_waits(run):
    assert run() == ["first@0", "second@99", "wait@0"]
    with pytest.raises(Failure) as caught:
        run(capturing=True)
    assert caught.value.has(LauncherNeedsHost)


@pytest.mark.parametrize(
    ("which", "status", "message"),
    [
        (EXITS, Status.CRASHED, r"^habit called exit\(3\). It printed: habits.cu: bad launch$"),
        (IGNORES, Status.INVALID, "^habit left a CUDA error: bad launch.$"),
        (ASSERTS, Status.CRASHED, r"aborted. It printed: habits.cu:\d+: assert\(which < 5\)"),
        (THROWS, Status.CRASHED, "uncaught exception: no such size$"),
        (RETURNS, Status.INVALID, "returned the status 1"),
    ],
)
def test_a_launcher_that_gives_up_says_why_and_the_process_goes_on(run, which, status, message):
    with pytest.raises(Failure, match=message) as caught:
        run(which)
    assert caught.value.status is status
    assert len(run(LAUNCHES)) == 4


def test_a_launcher_cannot_reset_the_jobs_device(run, built):
    with pytest.raises(Failure) as caught:
        run(EXITS)
    assert caught.value.has(LauncherExited)
    assert b"reset" not in built.runtime.take_calls()


def test_the_set_up_runs_once_and_its_cublas_handle_is_on_the_timers_stream(run, built):
    assert run(USES_CUBLAS)[-1:] == run(USES_CUBLAS, capturing=True) == ["tuned@7"]
    assert (built.habit.notes, built.habit.unset_globals) == ((), None)
    assert str(built.with_own_stream.unset_globals) == (
        'main never runs, so nothing sets set_ups. Add `defines: {GPUBENCH_SETUP: "set_up()"}`.'
    )


def test_what_it_prints_is_shown_once(run, capfd):
    run(PRINTS)
    run(PRINTS)
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == "hello\n"


def test_each_kernel_of_the_file_is_described_on_its_own(built):
    first, second = map(built.habit.kernel, ("first", "second"))
    assert (first.variables, first.max_threads) == ((("launches", 4),), None)
    assert (second.variables, second.max_threads) == ((), 128)
    assert ".entry first" not in second.ptx.read_text()
    assert second.registers > 0
    assert built.habit.has_variables
    facts = [sass.facts(sass.disassemble(kernel)) for kernel in (first, second)]
    assert [(each["atomics"], each["global_stores"]) for each in facts] == [(1, 0), (0, 1)]
    assert built.habit.kernel("a_kernel_of_cublas") is None

"""The rules that catch a false time, on the scripted clock with its second stream.

tests/faults/test_false_times.py tries the same faults on a card.
"""

from types import SimpleNamespace

import numpy as np
import pytest
import scripted
from scripted import Stopwatch, Workload, spend, spend_on_second_stream, wait_for_second_stream

from gpubench.config.compose import compose_job
from gpubench.errors import Failure
from gpubench.findings.card import OtherProcess, PowerLimit
from gpubench.jobs.engine import run_job
from gpubench.timing.second_measurement import SecondMeasurement
from gpubench.timing.timer import Timer

# Each doubles `x`, and its work truly takes 40 µs.
CASE = """
import threading
from scripted import (
    finds_in_l2, join_second_stream, spend, spend_on_second_stream, wait_for_second_stream
)

def case(rng):
    x = rng.random(64, dtype=np.float32)
    return Case({"x": x}, {"y": 2 * x})

def doubling(x, y, *steps):
    def launch():
        for step in steps:
            step()
        y[:] = 2 * x
    return launch

def plain(x, y):
    return doubling(x, y, lambda: spend(40))

def joined(x, y):
    return doubling(x, y, lambda: spend_on_second_stream(40), join_second_stream)

def overlapped(x, y):
    return doubling(x, y, lambda: spend_on_second_stream(30), lambda: spend(40))

def never_joined(x, y):
    return doubling(x, y, lambda: spend_on_second_stream(40), lambda: spend(1))

def host_waits(x, y):
    def launch():
        spend(1)
        wait_for_second_stream(39, doubling(x, y))
    return launch

def leaves_a_thread(x, y):
    def launch():
        plain(x, y)()
        if threading.active_count() < 5:
            threading.Timer(0.005, doubling(x, y)).start()
    return launch

def remembering(seen, x, y):
    def look_up():
        spend(2 if x.tobytes() in seen else 40)
        seen.add(x.tobytes())
    return doubling(x, y, look_up)

def keeps_in_workspace(x, y):
    return remembering(set(), x, y)

SEEN = set()

def keeps_in_module(x, y):
    return remembering(SEEN, x, y)

def shares_a_table(x, y):
    return doubling(x, y, lambda: spend(20 if finds_in_l2("table") else 40))

def idle(x, y):
    return doubling(x, y)
"""
# For each variant: its status, its method, and the finding that it must have.
EXPECTED = {
    "plain": ("ok", "graph", None),
    "joined": ("ok", "graph", None),
    "overlapped": ("ok", "graph", None),
    "never_joined": ("invalid", "", "other_stream"),
    "host_waits": ("ok", "eager", "includes_cpu_time"),
    "keeps_in_workspace": ("invalid", "", "kept_answer"),
    "keeps_in_module": ("invalid", "", "kept_answer"),
    "shares_a_table": ("ok", "alone", "timed_alone"),
    "idle": ("invalid", "", "no_work"),
    "leaves_a_thread": ("invalid", "", "other_thread"),
}


@pytest.mark.usefixtures("blank_plots", "no_sass")
def test_each_variant_gets_its_true_time_or_none(experiment, tmp_path):
    variants = ", ".join(f"{name}: {{call: {name}}}" for name in EXPECTED)
    job = compose_job(experiment(f"variants: {{{variants}}}", "", CASE), ())
    rows = run_job(job, tmp_path / "run", card=scripted.card()).results.set_index("variant")
    for name, (status, method, code) in EXPECTED.items():
        row = rows.loc[name]
        assert (name, row.status, row.method) == (name, status, method), row.message
        codes = set(row.findings.split())
        assert code in codes if code else not codes & {code for *_, code in EXPECTED.values()}
    assert list(rows.time_us.dropna()) == pytest.approx([40] * 5, rel=0.01)
    assert "faster" not in set(rows.verdict)


class HostCode(Workload):
    """A workload whose launch is a Python function, and which counts its launches."""

    runs_host_code = may_keep_state = True

    def __init__(self, launch):
        self.launch, self.launches = launch, 0

    def action_on(self, copy):
        def counted():
            self.launches += 1
            self.launch()

        return counted

    def is_right(self, run, copies):
        run()
        return True

    def copies_share_no_memory(self):
        return False

    def poison_outputs(self):
        """It has none."""

    def still_poisoned(self):
        return True


def costing(*costs_us, spend=spend):
    """A workload whose launches take these times in turn, and from then on the last."""
    left = list(costs_us)
    return HostCode(lambda: spend(left.pop(0) if len(left) > 1 else left[0]))


@pytest.fixture
def device():
    return SimpleNamespace(
        stopwatch=Stopwatch(),
        synchronize=lambda: None,
        info=SimpleNamespace(l2_bytes=1 << 20),
        free_bytes=lambda: 1 << 30,
    )


def codes_raised(work, *arguments):
    try:
        work(*arguments)
    except Failure as failure:
        return [cause.code for cause in failure.causes]
    return []


def timed(device, *workloads, second=None):
    second = second or SecondMeasurement(device, "cold")
    timer = Timer(device, "cold", second, 0.01, 1, np.random.default_rng(0))
    rows = timer.measure(dict(enumerate(workloads)), dict.fromkeys(range(len(workloads)), (0,)))
    return list(rows.values())


@pytest.mark.parametrize("cache", ["cold", "hot"])
@pytest.mark.parametrize(
    ("own_us", "second_us", "codes"),
    [(10, 11, []), (10, 13, ["other_stream"]), (1000, 1010, []), (1000, 1020, ["other_stream"])],
)
def test_another_stream_may_end_later_only_by_what_noise_explains(
    device, cache, own_us, second_us, codes
):
    workload = HostCode(lambda: (spend(own_us), spend_on_second_stream(second_us)))
    assert codes_raised(SecondMeasurement(device, cache).refuse_untimed_work, workload) == codes


def test_a_stream_that_is_late_for_a_while_is_no_fault(device):
    workload = costing(*[50] * 6, 0, spend=spend_on_second_stream)
    assert not codes_raised(SecondMeasurement(device, "cold").refuse_untimed_work, workload)


@pytest.mark.parametrize(
    ("warning", "codes"),
    [
        (OtherProcess(), ["other_stream", "card_may_be_cause", "other_process"]),
        (PowerLimit(), ["other_stream"]),
    ],
)
def test_a_disturbed_card_is_named_as_a_possible_cause(device, warning, codes):
    device.stopwatch.card_state = lambda: SimpleNamespace(warnings=(warning,))
    workload = costing(50, spend=spend_on_second_stream)
    assert codes_raised(SecondMeasurement(device, "cold").refuse_untimed_work, workload) == codes


@pytest.mark.parametrize(
    ("first_us", "later_us", "spend", "codes"),
    [
        (44, 40, spend, []),
        (50, 40, spend, ["kept_answer"]),
        (500_000, 40, spend, ["kept_answer"]),
        (500_000, 300_000, spend, ["kept_answer"]),
        # Where the GPU waits for the host, each new set-up may cost the host something.
        (600, 40, wait_for_second_stream, []),
        (6000, 40, wait_for_second_stream, ["kept_answer"]),
    ],
)
def test_a_first_launch_may_be_only_a_little_slower(device, first_us, later_us, spend, codes):
    refuse = SecondMeasurement(device, "cold").refuse_kept_answer

    def set_up():
        return costing(first_us, later_us, spend=spend)

    assert codes_raised(refuse, costing(later_us, spend=spend), set_up, lambda: None) == codes


def test_a_first_launch_that_is_slow_by_chance_is_tried_again_on_other_data(device):
    set_ups, dropped = iter([costing(90, 40), costing(90, 40), costing(40)]), []
    refuse = SecondMeasurement(device, "cold").refuse_kept_answer
    assert not codes_raised(refuse, costing(40), lambda: next(set_ups), lambda: dropped.append(1))
    assert len(dropped) == 2


def test_samples_that_a_single_launch_contradicts_give_no_time(device):
    """The host chooses a shortcut while it is captured, which the graph then repeats."""
    cheats = HostCode(lambda: spend(10 if device.stopwatch.capturing else 40))
    honest, caught = timed(device, costing(40), cheats)
    assert honest.failure is None
    assert [cause.code for cause in caught.failure.causes] == ["samples_too_quick"]


def test_a_single_launch_that_is_slow_by_chance_costs_no_row_its_time(device):
    (row,) = timed(device, costing(400, 400, 40))
    assert (row.failure, row.method, row.alone_us) == (None, "graph", pytest.approx(40, rel=0.01))


def test_returned_outputs_are_not_captured_if_the_host_waits(device):
    workload = HostCode(lambda: (spend(1), wait_for_second_stream(39)))
    workload.returns_outputs = True
    (row,) = timed(device, workload)
    assert (row.method, row.time_us) == ("eager", pytest.approx(40, rel=0.01))


@pytest.mark.parametrize("costs_us", [(100, 500_000), (500_000, 100)])
def test_a_long_launch_that_is_clearly_beaten_gets_three_samples(device, costs_us):
    rows = timed(device, *map(costing, costs_us))
    assert [row.time_us for row in rows] == pytest.approx(costs_us, rel=0.01)
    assert sorted(len(row.samples) for row in rows) == [3, 30]


def test_long_launches_that_are_close_get_every_repetition(device):
    rows = timed(device, *map(costing, (500_000, 490_000, 100)))
    assert [len(row.samples) for row in rows] == [10, 10, 30]


@pytest.mark.parametrize("spend", [spend, wait_for_second_stream])
def test_the_timer_launches_a_beaten_long_row_at_most_five_times(device, spend):
    rival = costing(500_000, spend=spend)
    rival.returns_outputs = True
    row = timed(device, costing(100), rival)[1]
    # On this clock a capture counts as a launch, and the sample of a graph does not.
    launches = rival.launches + (len(row.samples) - 1 if row.captured else 0)
    assert launches <= 5

import os
from types import SimpleNamespace

import pynvml
import pytest

from gpubench.devices.cuda.monitor import Monitor
from gpubench.findings.card import (
    GraphicsProgram,
    HardwareSlowdown,
    OtherProcess,
    PowerLimit,
    TooHot,
)


def card_state(monkeypatch, reasons, processes, drawing=()):
    def answer(name, value):
        def query(*_):
            if value is None:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
            return value

        monkeypatch.setattr(pynvml, name, query)

    answer("nvmlInit", 0)
    answer("nvmlDeviceGetHandleByUUID", "handle")
    answer("nvmlDeviceGetClockInfo", 1980)
    answer("nvmlDeviceGetCurrentClocksEventReasons", reasons)
    listed = processes and [SimpleNamespace(pid=pid) for pid in processes]
    answer("nvmlDeviceGetComputeRunningProcesses", listed)
    answer("nvmlDeviceGetGraphicsRunningProcesses", [SimpleNamespace(pid=pid) for pid in drawing])
    return Monitor("GPU-0").read()


@pytest.mark.parametrize(
    ("reasons", "processes", "warning"),
    [
        (pynvml.nvmlClocksEventReasonSwPowerCap, [-1], PowerLimit()),
        (pynvml.nvmlClocksEventReasonHwThermalSlowdown, [-1], TooHot()),
        (pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown, [-1], HardwareSlowdown()),
        (0, [-1, -2], OtherProcess()),
    ],
)
def test_a_disturbance_is_named(monkeypatch, reasons, processes, warning):
    assert card_state(monkeypatch, reasons, processes).warnings == (warning,)


@pytest.mark.parametrize(
    ("reasons", "processes"),
    [(pynvml.nvmlClocksEventReasonGpuIdle, [-1, os.getppid()]), (None, None)],
)
def test_a_quiet_or_silent_card_gives_no_warning(monkeypatch, reasons, processes):
    assert card_state(monkeypatch, reasons, processes).warnings == ()


def test_a_graphics_program_draws_a_warning_unless_it_is_the_worker(monkeypatch):
    (warning,) = card_state(monkeypatch, 0, [-1], drawing=[-2]).warnings
    assert warning == GraphicsProgram()
    assert card_state(monkeypatch, 0, [-1], drawing=[-1]).warnings == ()
    assert card_state(monkeypatch, 0, None, drawing=[os.getpid()]).warnings == ()

"""Reads the card's clocks, and what may disturb them, through NVML. It changes nothing."""

import math
import os
import time
from collections.abc import Callable
from typing import Any

import pynvml

from gpubench.devices.protocol import CardState
from gpubench.findings.card import (
    GraphicsProgram,
    HardwareSlowdown,
    OtherProcess,
    PowerLimit,
    TooHot,
)
from gpubench.findings.finding import Finding

# A reading takes milliseconds, and what it looks for lasts longer than this.
_FRESH_S = 0.1
_POLL_S = 0.001
# The bits of NVML's reasons for a lowered clock.
_THROTTLES = {
    TooHot(): pynvml.nvmlClocksEventReasonSwThermalSlowdown
    | pynvml.nvmlClocksEventReasonHwThermalSlowdown,
    HardwareSlowdown(): pynvml.nvmlClocksEventReasonHwSlowdown
    | pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown,
    PowerLimit(): pynvml.nvmlClocksEventReasonSwPowerCap,
}


class Monitor:
    """What a card does not report, as under WSL2 or MIG, is left unknown."""

    def __init__(self, uuid: str) -> None:
        _query(pynvml.nvmlInit)
        self._handle = _query(pynvml.nvmlDeviceGetHandleByUUID, uuid)
        self._latest, self._latest_at = CardState(None, None, ()), -math.inf

    def read(self) -> CardState:
        """The card's state, as of at most a tenth of a second ago."""
        if self._handle is not None and time.monotonic() - self._latest_at > _FRESH_S:
            self._latest, self._latest_at = self._read_now(), time.monotonic()
        return self._latest

    def watch(self, opens: float, closes: float) -> tuple[list[tuple[float, float]], CardState]:
        """The steps of the energy counter between two moments, and the state at the second."""
        time.sleep(max(0, opens - time.monotonic()))
        steps, last_mj = [], None
        while (began := time.monotonic()) < closes:
            energy_mj = self._handle and _query(
                pynvml.nvmlDeviceGetTotalEnergyConsumption, self._handle
            )
            # A reading is up to a tenth of a second old, except just after it has changed.
            if energy_mj and last_mj and energy_mj != last_mj:
                steps.append(((began + time.monotonic()) / 2, energy_mj))
            last_mj = energy_mj
            time.sleep(_POLL_S)
        return steps, self.read()

    def _read_now(self) -> CardState:
        reasons = _query(pynvml.nvmlDeviceGetCurrentClocksEventReasons, self._handle) or 0
        warnings: list[Finding] = [cause for cause, bits in _THROTTLES.items() if reasons & bits]
        processes = _query(pynvml.nvmlDeviceGetComputeRunningProcesses, self._handle) or ()
        # One is this worker, whose id the driver may not share in a container. The job's own
        # process may be a notebook with a context, but it is waiting for us.
        if sum(process.pid != os.getppid() for process in processes) > 1:
            warnings.append(OtherProcess())
        drawing = _query(pynvml.nvmlDeviceGetGraphicsRunningProcesses, self._handle) or ()
        # With an OpenGL variant, this worker is in both lists.
        known = {os.getpid(), *(process.pid for process in processes)}
        if any(process.pid not in known for process in drawing):
            warnings.append(GraphicsProgram())
        return CardState(
            _query(pynvml.nvmlDeviceGetClockInfo, self._handle, pynvml.NVML_CLOCK_SM),
            _query(pynvml.nvmlDeviceGetClockInfo, self._handle, pynvml.NVML_CLOCK_MEM),
            tuple(warnings),
        )


def _query(query: Callable[..., Any], *arguments: object) -> Any:
    """NVML's answer, or None if this card or driver gives none."""
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None

"""The failure of a kernel that compiled for a GPU, and that the CPU cannot run."""

from gpubench.errors import Failure
from gpubench.findings.cpu import CpuCannotRun
from gpubench.model import Status


def cannot_run(reason: str) -> Failure:
    return Failure(Status.COMPILED, CpuCannotRun(reason))

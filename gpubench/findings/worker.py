"""Exceptions, crashes, hangs and lack of memory."""

import re

from gpubench.findings.finding import Caller, Finding

_RESTART = "CUDA cannot recover from that: restart this process, or the notebook's kernel."


class Raised(Finding):
    code = "raised"
    # The exception, with the user's line that led to it.
    description: str

    def words(self, caller: Caller) -> str:
        return self.description


class SkippedByUser(Finding):
    code = "skipped_by_user"
    reason: str

    def words(self, caller: Caller) -> str:
        return self.reason


class TooLarge(Finding):
    code = "too_large"
    needed_bytes: int
    free_bytes: int

    def words(self, caller: Caller) -> str:
        return (
            f"needs {self.needed_bytes:,} bytes of memory and {self.free_bytes:,} are free. "
            "Use a smaller size."
        )


class OutOfMemory(Finding):
    code = "out_of_memory"
    free_bytes: int
    error: str

    def words(self, caller: Caller) -> str:
        return f"needs more memory than the {self.free_bytes:,} bytes free: {self.error}"


class CudaError(Finding):
    code = "cuda_error"
    error: str

    def words(self, caller: Caller) -> str:
        remedy = _RESTART if caller.shares_process else "sanitize=true can find the line."
        return f"{self.error}. {remedy}"


class AfterCrash(Finding):
    code = "after_crash"

    def words(self, caller: Caller) -> str:
        return f"another variant crashed. {_RESTART}"


class DeviceFailed(Finding):
    code = "device_failed"
    doing: str

    def words(self, caller: Caller) -> str:
        return f"the device failed while {self.doing}."


class ProcessEnded(Finding):
    code = "process_ended"
    doing: str
    how: str

    def words(self, caller: Caller) -> str:
        return f"its process ended while {self.doing}: {self.how}"


class TimedOut(Finding):
    code = "timed_out"
    doing: str
    timeout_s: float

    def words(self, caller: Caller) -> str:
        return (
            f"still {self.doing} after {self.timeout_s:g} s. "
            "Look for an endless loop, or raise timeout_s."
        )


class SetUpTimedOut(Finding):
    code = "setup_timed_out"
    limit_s: float

    def words(self, caller: Caller) -> str:
        return (
            f"still setting up, or in its first calls, after {self.limit_s:g} s. "
            "Look for an endless loop, or raise setup_timeout_s."
        )


class ExtensionErrors(Finding):
    code = "extension_errors"
    log: str

    def words(self, caller: Caller) -> str:
        errors = [line for line in self.log.splitlines() if "error:" in line or "error #" in line]
        # Without the folders, which are the cache's. A verbose build prints its errors itself.
        shown = [re.sub(r"^/\S*/", "", line) for line in errors[:3]] or [self.log[:200]]
        return "\n".join(["its PyTorch extension does not compile.", *shown])


class PatchesPyTorch(Finding):
    code = "patches_pytorch"
    names: tuple[str, ...]

    def words(self, caller: Caller) -> str:
        return (
            f"it replaces {', '.join(self.names[:3])}, for the other variants too. "
            "Call the new code directly, or put the old back before returning."
        )


class SlowsUnderLoad(Finding):
    code = "slows_under_load"

    def words(self, caller: Caller) -> str:
        return (
            "Likely to be slower in a real job: tensor cores draw so much power that the card "
            "lowers its clock within a second, which short samples miss. "
            f"Use {caller.setting('load', 'sustained')} to measure that."
        )

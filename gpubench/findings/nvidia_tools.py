"""What compute-sanitizer and Nsight Compute report."""

from gpubench.findings.finding import Caller, Finding


class SanitizerFault(Finding):
    code = "sanitizer_fault"
    # The first fault in the tool's own words, and how many others it reported.
    report: str
    others: int = 0
    is_race_in_warp: bool = False

    def words(self, caller: Caller) -> str:
        text = f"compute-sanitizer: {self.report}"
        if self.others:
            text += f" (and {self.others:,} more)"
        if self.is_race_in_warp:
            text += ". The threads of a warp need not run in lockstep: add __syncwarp()."
        return text


class ToolComplaint(Finding):
    """What a tool said about its own trouble, which is no fault of the kernel."""

    code = "tool_complaint"
    tool: str
    said: str
    remedy: str

    def words(self, caller: Caller) -> str:
        return f"{self.tool} said '{self.said}'. {self.remedy}"


class SanitizerMissing(Finding):
    code = "sanitizer_missing"

    def words(self, caller: Caller) -> str:
        return "compute-sanitizer was not found. Install the CUDA toolkit, and put it on PATH."


class ProfilerMissing(Finding):
    code = "profiler_missing"

    def words(self, caller: Caller) -> str:
        return "Nsight Compute was not found. Install it, and put ncu on PATH."

"""What a job finds around its batches: unmet needs, other rows' failures, and tools that failed."""

from gpubench.findings.finding import Caller, Finding, message_of
from gpubench.model import Status


class NeedsGpu(Finding):
    code = "needs_gpu"

    def words(self, caller: Caller) -> str:
        return "needs a GPU. Run it on a machine with one."


class NeedsModule(Finding):
    code = "needs_module"
    module: str

    def words(self, caller: Caller) -> str:
        return f"needs the Python module {self.module}. Install it: pip install {self.module}"


class BadExpression(Finding):
    """An expression in the experiment has no usable value at this row's knobs."""

    code = "bad_expression"
    error: str

    def words(self, caller: Caller) -> str:
        return self.error


class WrongWhenSmall(Finding):
    code = "wrong_when_small"
    # Those of the variant's row that failed.
    status: Status
    problem: str

    def words(self, caller: Caller) -> str:
        return (
            f"This variant is right here but {self.status} at {self.problem}, so its speed may "
            "come from work that it leaves out. Fix it, or limit it with `where`."
        )


class OtherClocks(Finding):
    code = "other_clocks"

    def words(self, caller: Caller) -> str:
        return (
            "Timed while the card ran at another speed than for the best rows, so it is not "
            "compared with them. To compare it, run fewer rows, or lock the card's clocks."
        )


class NotSanitized(Finding):
    code = "not_sanitized"
    reasons: tuple[Finding, ...]
    # Empty if none of compute-sanitizer's tools watched the row.
    tool: str = ""

    def words(self, caller: Caller) -> str:
        by_tool = f" by {self.tool}" if self.tool else ""
        return f"Not sanitized{by_tool}: {message_of(self.reasons, caller)}"


class NoKernelToSanitize(Finding):
    code = "not_sanitized"

    def words(self, caller: Caller) -> str:
        return (
            "Not fully sanitized: it launches no kernel from the experiment's sources, and those "
            "of CuPy and of other APIs are not watched."
        )


class NotProfiled(Finding):
    code = "not_profiled"
    reasons: tuple[Finding, ...]

    def words(self, caller: Caller) -> str:
        return f"Not profiled: {message_of(self.reasons, caller)}"


# The rest are only reasons within `NotSanitized` and `NotProfiled`.


class ToolCannotStart(Finding):
    code = "tool_cannot_start"
    # The worker's error, with its remedy.
    error: str

    def words(self, caller: Caller) -> str:
        return self.error


class TooSlowUnderTool(Finding):
    code = "too_slow_under_tool"

    def words(self, caller: Caller) -> str:
        return "it outlasted timeout_s. Raise timeout_s."


class NoKernelToProfile(Finding):
    code = "no_kernel_to_profile"

    def words(self, caller: Caller) -> str:
        return "it launches no CUDA kernel."


class NoProfilerFigures(Finding):
    code = "no_profiler_figures"

    def words(self, caller: Caller) -> str:
        return "Nsight Compute gave no figures. Check that `ncu` works."

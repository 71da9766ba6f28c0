"""What the CPU check finds. An `event` is its runtime's report, with the source line in front."""

from gpubench.findings.finding import Caller, Finding


class CpuFault(Finding):
    """A race, a stray access, a barrier that cannot be met, or a trap."""

    code = "cpu_fault"
    event: str

    def words(self, caller: Caller) -> str:
        return f"{self.event}."


class PossibleCause(Finding):
    """Follows a wrong answer. Right kernels do such things too, and discard the result."""

    code = "possible_cause"
    event: str

    def words(self, caller: Caller) -> str:
        return f"Possible cause: {self.event}."


class CpuCannotRun(Finding):
    code = "cpu_cannot_run"
    reason: str

    def words(self, caller: Caller) -> str:
        return f"The CPU cannot run this kernel: {self.reason}."


class CpuDoesNotClamp(Finding):
    """Comes before the findings of a wrong answer, which may be right on a GPU."""

    code = "cpu_does_not_clamp"
    event: str

    def words(self, caller: Caller) -> str:
        return (
            f"The CPU cannot run this kernel: {self.event}, which a GPU clamps and a CPU does not. "
            "That may be why its answer is wrong here."
        )


class CpuOutOfMemory(Finding):
    code = "cpu_out_of_memory"
    event: str

    def words(self, caller: Caller) -> str:
        return f"{self.event}. Use a smaller size."

"""Data that does not fit what a kernel or a launcher takes."""

from gpubench.findings.finding import Caller, Finding


class BadArgument(Finding):
    code = "bad_argument"
    # What is wrong with it, and the remedy.
    problem: str

    def words(self, caller: Caller) -> str:
        return self.problem


class UnknownArgument(Finding):
    code = "unknown_argument"
    name: str
    given_by: str
    kernel: str
    suggestion: str

    def words(self, caller: Caller) -> str:
        return (
            f"{self.given_by} sets '{self.name}', which {self.kernel} does not take. "
            f"{self.suggestion}"
        )


class HostArray(Finding):
    code = "host_array"

    def words(self, caller: Caller) -> str:
        return "a kernel was given a host array. Use xp.asarray() first."

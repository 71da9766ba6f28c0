"""Where the right answer came from, and what makes a check weaker than it looks."""

from gpubench.findings.finding import Caller, Finding


class NotChecked(Finding):
    code = "not_checked"
    why: str

    def words(self, caller: Caller) -> str:
        return f"Not checked, so it may be wrong: {self.why}."


class NothingToDo(Finding):
    code = "nothing_to_do"

    def words(self, caller: Caller) -> str:
        return "it runs, but there is no check and no GPU to time it."


class AgreesWithFirst(Finding):
    code = "agrees_with_first"
    outputs: tuple[str, ...]
    variant: str

    def words(self, caller: Caller) -> str:
        outputs = " and ".join(self.outputs)
        return f"The right {outputs} is unknown: rows only agree with {self.variant}."


class AnswerFromRival(Finding):
    code = "answer_from_rival"
    baseline: str
    rival: str

    def words(self, caller: Caller) -> str:
        return (
            f"{self.baseline} raised, so the answer is {self.rival}'s, which nothing has checked."
        )


class OnlyKnobsCompared(Finding):
    code = "only_knobs_compared"

    def words(self, caller: Caller) -> str:
        return "With one function, its knob values are checked only against each other."


class NoAnswer(Finding):
    code = "no_answer"
    variant: str

    def words(self, caller: Caller) -> str:
        return f"it cannot be checked, since {self.variant} gave no right answer. Mend that first."


class AnswerNeedsGpu(Finding):
    code = "no_answer"
    variant: str

    def words(self, caller: Caller) -> str:
        return f"it cannot be checked here: {self.variant} gives the answer, and needs a GPU."


class ReferenceFailed(Finding):
    code = "reference_failed"

    def words(self, caller: Caller) -> str:
        return "the reference gave no answer."


class UnwrittenAnswer(Finding):
    code = "unwritten_answer"
    output: str
    count: int
    size: int

    def words(self, caller: Caller) -> str:
        return (
            f"{self.count:,} of {self.size:,} elements of {self.output} were never written, so "
            "its result cannot be the Baseline. Write them all, give Baseline a smaller shape, or "
            f"give {self.output} starting values in inputs."
        )


class NoRoomForFloat64(Finding):
    code = "no_float64"

    def words(self, caller: Caller) -> str:
        return (
            "A float64 answer does not fit in memory, so floats are compared with the baseline's "
            "by the tolerance alone."
        )


class ConstantAnswer(Finding):
    code = "constant_answer"
    variant: str

    def words(self, caller: Caller) -> str:
        return (
            f"Weak check: {self.variant} gave the same answer on other inputs, "
            "so a variant that skips the work may pass."
        )


class MostlyNaN(Finding):
    code = "mostly_nan"
    output: str
    share: float
    variant: str

    def words(self, caller: Caller) -> str:
        part = "all" if self.share == 1 else f"{self.share:.0%}"
        return (
            f"Weak check: {part} of {self.output} is NaN. "
            f"Give inputs that {self.variant} can work on."
        )


class AlreadyRight(Finding):
    code = "already_right"
    outputs: tuple[str, ...]

    def words(self, caller: Caller) -> str:
        return (
            f"Weak check: {' and '.join(self.outputs)} already holds the expected values, so a "
            "kernel that does nothing would pass. Use inputs that the kernel changes."
        )


class AlreadyNear(Finding):
    code = "already_near"
    output: str

    def words(self, caller: Caller) -> str:
        return (
            f"Weak check: {self.output} is within the tolerance before any launch, so leaving it "
            "alone would pass. Give inputs that the work changes more, or a smaller rtol."
        )


class ToleranceTooLoose(Finding):
    code = "tolerance_too_loose"
    output: str
    tolerance: str

    def words(self, caller: Caller) -> str:
        return (
            f"the tolerance for {self.output} ({self.tolerance}) is so loose that all zeros would "
            "pass. Lower it, or leave it out."
        )


class ZeroWouldPass(Finding):
    code = "zero_would_pass"
    output: str
    share: float
    tolerance: str

    def words(self, caller: Caller) -> str:
        return (
            f"Weak check: zero would pass for {self.share:.0%} of {self.output}, because those "
            f"values lie below the tolerance ({self.tolerance}). Give a smaller "
            f"{caller.option('atol')}."
        )


class UnusedTolerance(Finding):
    code = "unused_tolerance"
    key: str
    amount: float

    def words(self, caller: Caller) -> str:
        return (
            f"{self.key}={self.amount:g} applies to no output: each is a bool, or is judged by "
            "check. Name an output, as in {'y': 1}, or leave it out."
        )


class ResultNotRead(Finding):
    code = "result_not_read"
    parts: tuple[str, ...]

    def words(self, caller: Caller) -> str:
        return f"Weak check: {', '.join(self.parts)} was not compared. Return arrays."


class GradientNotPassed(Finding):
    code = "gradient_not_passed"
    input: str

    def words(self, caller: Caller) -> str:
        return f"Functions get {self.input} without its .grad. If they read that, pass it too."


class InputsOverlap(Finding):
    code = "inputs_overlap"
    written: str
    other: str

    def words(self, caller: Caller) -> str:
        return (
            f"{self.written} and {self.other} overlap, but functions get separate copies of them."
        )

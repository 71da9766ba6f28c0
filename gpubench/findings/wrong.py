"""The ways in which a result is wrong, or is right only for some inputs."""

from gpubench.findings.finding import Caller, Finding


class Mismatch(Finding):
    code = "mismatch"
    # The first element that differs, such as `y[3, 0]`.
    place: str
    value: str
    expected: str
    count: int
    size: int
    is_nan: bool
    # Whether it has the bytes that the output was filled with before the launch.
    is_poison: bool

    def words(self, caller: Caller) -> str:
        return (
            f"{self.place} is {self.value}, expected {self.expected}; "
            f"{self.count:,} of {self.size:,} differ"
        )


class NeverWritten(Finding):
    code = "never_written"

    def words(self, caller: Caller) -> str:
        return "That element was never written: it keeps whatever gpubench fills it with."


class NeedsZeros(Finding):
    code = "needs_zeros"

    def words(self, caller: Caller) -> str:
        return (
            "It is right only if its memory starts as zeros: it adds to that, or zeros are never "
            "written. Write every element, or give the output its starting value in inputs."
        )


class ComputedNaN(Finding):
    code = "computed_nan"

    def words(self, caller: Caller) -> str:
        return "It computes that NaN. Look for 0/0, inf - inf, or the root or log of a negative."


class ReadsUnwritten(Finding):
    code = "reads_unwritten"

    def words(self, caller: Caller) -> str:
        return (
            "That value depends on memory that nothing wrote, or that lies outside the arrays. "
            "If the kernel adds to this output, give its starting value in inputs."
        )


class WouldPass(Finding):
    code = "would_pass"
    output: str
    rtol: float
    atol: float
    # The share of the elements for which zero would then pass.
    unprotected: float
    # The narrower types whose rounding would then pass.
    hidden_types: tuple[str, ...]

    def words(self, caller: Caller) -> str:
        hidden = f"{self.rtol * 100:.2g}% of a value plus " if self.rtol else ""
        hidden += f"{self.atol:.2g}"
        if self.hidden_types:
            hidden += f", such as from rounding to {' or '.join(self.hidden_types)}"
        return (
            f"It would pass with rtol={self.rtol:.3g}, atol={self.atol:.3g} for {self.output}, in "
            f"{caller.options_call}() or for this variant alone. That would hide any error up to "
            f"{hidden}, and {self.unprotected:.1%} of the elements could be zero unnoticed."
        )


class LessAccurate(Finding):
    code = "less_accurate"
    output: str
    error: float
    baseline_error: float

    def words(self, caller: Caller) -> str:
        return (
            f"{self.output} is {self.error:.2g} from the true answer, relative to its size, and "
            f"the baseline's is {self.baseline_error:.2g}. If it trades precision on purpose, give "
            "this variant an rtol of its own."
        )


class SmallValuesLost(Finding):
    code = "small_values_lost"

    def words(self, caller: Caller) -> str:
        return "These values are small beside the largest, but the baseline gets them right."


class WritesOutside(Finding):
    code = "writes_outside"
    array: str
    size: int
    index: int
    changed_bytes: int

    def words(self, caller: Caller) -> str:
        side = "before the start" if self.index < 0 else "past the end"
        return (
            f"writes {side} of {self.array}, which has {self.size:,} elements: first at index "
            f"{self.index}, {self.changed_bytes:,} bytes in all"
        )


class ChangesInput(Finding):
    code = "changes_input"
    input: str
    place: str
    value: str
    first_value: str
    count: int
    size: int

    def words(self, caller: Caller) -> str:
        return (
            f"changes its input {self.input}: {self.place} is {self.value}, was "
            f"{self.first_value}; {self.count:,} of {self.size:,} differ. If it uses that as "
            f"scratch, say {caller.option('may_change', [self.input])}. If that is a result, the "
            "right answer must have it too."
        )


class LateWrite(Finding):
    code = "late_write"
    output: str

    def words(self, caller: Caller) -> str:
        return (
            f"{self.output} was still being written after the call had returned, as by another "
            "thread. Wait for that work before returning."
        )


class OwnCheckRefuses(Finding):
    code = "check_refuses"
    outputs: tuple[str, ...]
    reason: str

    def words(self, caller: Caller) -> str:
        return f"check refuses {', '.join(self.outputs)}: {self.reason}"


class AtLaterLaunch(Finding):
    code = "later_launch"
    when: str

    def words(self, caller: Caller) -> str:
        return (
            f"This happened {self.when}, though its first launch was right: look for state kept "
            "between launches, a race, or a read of memory that nothing wrote."
        )


class OnFreshDraw(Finding):
    code = "fresh_draw"

    def words(self, caller: Caller) -> str:
        return (
            "This happened on a fresh draw of the inputs, though it was right on the first: it "
            "keeps something from an earlier launch, or has a fault that few values reach."
        )


class IgnoresInputs(Finding):
    code = "ignores_inputs"
    output: str

    def words(self, caller: Caller) -> str:
        return (
            f"{self.output} stays the same when the inputs get new values, and the baseline's "
            "changes. Look for a result that is kept from an earlier call."
        )


class StoredAnswer(Finding):
    code = "stored_answer"
    output: str
    array: str

    def words(self, caller: Caller) -> str:
        return (
            f"it takes {self.output} from {self.array}, which already holds the answer, so a time "
            "would leave out the work. Compute it at every call."
        )


class OmitsWrite(Finding):
    code = "omits_write"
    array: str

    def words(self, caller: Caller) -> str:
        return (
            f"it leaves {self.array} as it was, and on other inputs the baseline writes to it. If "
            f"that write is no part of the result, say {caller.option('may_change', [self.array])}."
        )


class Narrow(Finding):
    code = "narrow"
    # Such as "larger values".
    inputs: str
    symptom: str

    def words(self, caller: Caller) -> str:
        return (
            f"Narrow: it is right on the given inputs, but not on {self.inputs} ({self.symptom}). "
            f"If that is its contract, {caller.setting('check', 'given')} tries no made-up inputs."
        )


class OnMadeUpInputs(Finding):
    code = "on_made_up_inputs"
    inputs: str

    def words(self, caller: Caller) -> str:
        return (
            f"This happened on inputs that gpubench made up ({self.inputs}). "
            f"{caller.setting('check', 'given')} tries none."
        )


class NoRoomForOtherInputs(Finding):
    code = "no_other_inputs"

    def words(self, caller: Caller) -> str:
        return "Weak check: there was no memory to try it on other inputs."

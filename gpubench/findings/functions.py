"""What is found out about Python functions, and the modules and arrays that they hold."""

from gpubench.findings.finding import Caller, Finding

_MOST_NAMES = 4


def _some(names: tuple[str, ...]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


class OtherOutputs(Finding):
    code = "other_outputs"
    given: tuple[str, ...]
    expected: tuple[str, ...]

    def words(self, caller: Caller) -> str:
        return f"gives {_some(self.given) or 'no array'}, and the baseline {_some(self.expected)}"


class MissingGradients(Finding):
    code = "missing_gradients"
    gradients: tuple[str, ...]

    def words(self, caller: Caller) -> str:
        return f"it leaves no {_some(self.gradients)}, which the baseline computes"


class OtherType(Finding):
    code = "other_type"
    output: str
    given: str
    expected: str

    def words(self, caller: Caller) -> str:
        return f"returns {self.output} as {self.given}, expected {self.expected}"


class NarrowerType(Finding):
    code = "narrower_type"

    def words(self, caller: Caller) -> str:
        return "A variant may return a narrower float if it has an rtol of its own."


class OtherLayout(Finding):
    code = "layout"
    output: str
    strides: tuple[int, ...]
    baseline_strides: tuple[int, ...]

    def words(self, caller: Caller) -> str:
        return (
            f"{self.output} has the strides {self.strides}, and the baseline's "
            f"{self.baseline_strides}. If what follows needs the baseline's layout, this time "
            "leaves out a copy."
        )


class DifferentWeights(Finding):
    code = "different_weights"
    names: tuple[str, ...]

    def words(self, caller: Caller) -> str:
        return (
            f"Its weights differ from the baseline's: {_some(self.names)}. Copy them with "
            "load_state_dict(), or seed PyTorch alike before making each module."
        )


class WeightsNotCompared(Finding):
    code = "weights_not_compared"
    names: tuple[str, ...]

    def words(self, caller: Caller) -> str:
        return (
            f"Weak check: it holds nothing that matches the baseline's {_some(self.names)}, so "
            "that was not compared. Give the two arrays the same name, shape and values."
        )


class TrainingMode(Finding):
    code = "training_mode"
    variant: str
    layers: tuple[str, ...]

    def words(self, caller: Caller) -> str:
        return (
            f"{self.variant} has layers in training mode: {_some(self.layers)}. "
            "For inference, call .eval() on the module."
        )


class RandomNumbers(Finding):
    code = "random_numbers"

    def words(self, caller: Caller) -> str:
        return (
            "Random numbers are drawn, and each call starts from the same seed, so results agree "
            "only if they are drawn alike. Pass them in as an input, or test the result's "
            "properties with Case(check=)."
        )


class Unrepeatable(Finding):
    code = "unrepeatable"

    def words(self, caller: Caller) -> str:
        return (
            "This variant gave the right answer, so it does not repeat its own result. Look for a "
            "race, or for state that is no array, such as a counter. If its sums vary in order, "
            f"raise {caller.option('rtol')}."
        )


class KnobChangesAnswer(Finding):
    code = "knob_changes_answer"
    knobs: tuple[str, ...]

    def words(self, caller: Caller) -> str:
        knobs = ", ".join(self.knobs)
        asking = f"inputs=lambda {knobs}: ..." if caller.settings_are_keywords else f"case({knobs})"
        return (
            "The baseline gives another answer here than at its first knob values. If that is "
            f"meant, make each a problem of its own: {asking}"
        )


class ChangesPrecision(Finding):
    code = "changes_precision"
    switches: tuple[str, ...]

    def words(self, caller: Caller) -> str:
        return (
            f"It sets PyTorch's precision ({_some(self.switches)}), which holds for it alone. "
            "For a fair race, set that for the baseline too."
        )


class WaitsForHost(Finding):
    code = "waits_for_host"

    def words(self, caller: Caller) -> str:
        return (
            "Called from Python, this work mostly waits for the host (host_us), and this time is "
            "the GPU's alone. Capture it in a CUDA graph, or give each call more to do."
        )


class NothingToDifferentiate(Finding):
    code = "nothing_to_differentiate"

    def words(self, caller: Caller) -> str:
        return (
            "it has no backward pass, since nothing that it returns requires a gradient. Call "
            ".requires_grad_() on the inputs or weights whose gradients you want, and return "
            "tensors that are not detached."
        )


class NoBackwardPass(Finding):
    code = "no_backward_pass"
    mode: str

    def words(self, caller: Caller) -> str:
        return f"only a PyTorch function has the backward pass that mode={self.mode} times."

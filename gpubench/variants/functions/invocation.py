"""One launch of a function: its forward pass, its backward pass, or both."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from gpubench.devices.protocol import Stopwatch
from gpubench.devices.pytorch import gradients, tensors
from gpubench.variants.functions.results import by_place


@dataclass(frozen=True)
class CallResult:
    result: Any
    # By the name of the tensor that each belongs to.
    gradients: Mapping[str, Any]
    # By the id of each held tensor that the call replaced, the tensor that took its place.
    replacements: Mapping[int, Any]


@dataclass(eq=False)
class Invocation:
    """Calls the function as it is. It keeps what is returned, so that nothing need be copied."""

    function: Callable[[], Any]
    # The tensors on which it may leave gradients, which must not add up from launch to launch.
    leaves: Mapping[str, Any]
    stopwatch: Stopwatch | None = None
    # Comes before each forward pass.
    before: Callable[[], None] = lambda: None
    # Comes after each call. It puts back the tensors that were replaced, and returns the new ones.
    put_back: Callable[[], dict[int, Any]] = dict
    # Gives each held tensor that has a stand-in for this launch, with that stand-in.
    stand_ins: Callable[[], list[tuple[Any, Any]]] = list
    # The incoming gradient of each differentiable result, by its place in the result.
    incoming: Mapping[str, Any] = field(default_factory=dict)
    # The outcome of its last call outside a graph capture.
    direct: CallResult | None = None
    # A graph writes the same arrays at each replay.
    captured: CallResult | None = None

    def __call__(self) -> None:
        self.direct = None
        gradients.take(self.leaves)
        if stand_ins := self.stand_ins():
            with tensors.standing_in(stand_ins):
                result = self._run()
        else:
            result = self._run()
        outcome = CallResult(result, gradients.take(self.leaves), self.put_back())
        if self.stopwatch and self.stopwatch.capturing:
            self.captured = outcome
        else:
            self.direct = outcome

    @property
    def outcome(self) -> CallResult:
        outcome = self.direct or self.captured
        assert outcome
        return outcome

    def prepare(self) -> None:
        """Does what comes before a launch, and is not timed."""

    def _run(self) -> Any:
        self.before()
        return self.function()


class BothPasses(Invocation):
    def _run(self) -> Any:
        result = self._forward()
        self._backward(result, repeatable=False)
        return result

    def _forward(self) -> Any:
        self.before()
        with gradients.recording():
            return self.function()

    def _backward(self, result: Any, repeatable: bool) -> None:
        results = differentiable(result)
        incoming = [self.incoming[name] for name in results]
        gradients.backward(list(results.values()), incoming, repeatable)


class BackwardPass(BothPasses):
    """`prepare` runs the forward pass. A graph goes on using the one before its capture."""

    # The result of the latest forward pass.
    forward_result: Any = None
    # Whether the pass keeps what the forward pass saved, so that the timer may repeat it.
    is_repeatable = True

    def prepare(self) -> None:
        # The old activations go first, to make room.
        self.forward_result = self.direct = None
        self.forward_result = self._forward()

    def _run(self) -> Any:
        if self.forward_result is None:
            raise RuntimeError("gpubench has launched a backward pass with no forward pass.")
        self._backward(self.forward_result, self.is_repeatable)
        return self.forward_result


def differentiable(result: Any) -> dict[str, Any]:
    """The tensors in a result that a backward pass can start from."""
    return {n: part for n, part in by_place(result).items() if gradients.is_differentiable(part)}

"""All that the timer knows of what it times."""

from collections.abc import Callable, Sequence
from typing import Protocol

from gpubench.devices.protocol import Action


class Buffer(Protocol):
    """Memory that can be copied. Workloads may share it."""

    @property
    def size_bytes(self) -> int: ...

    @property
    def consumed(self) -> bool:
        """Whether a launch uses up its first value, so that no two of a sample can share it."""

    @property
    def placement_matters(self) -> bool:
        """Whether it is so small that where it lands in memory can set a kernel's speed."""

    def extend(self, copies: int, places: int) -> None:
        """Makes so many copies, and if its placement matters, at each of so many places."""

    def restore(self, copies: range) -> None: ...


class OwnClock(Protocol):
    """The clock of another API, as `gpubench.External` gives it."""

    @property
    def timer(self) -> str: ...

    @property
    def clock(self) -> Callable[[Callable[[], None]], float]: ...


class Workload(Protocol):
    @property
    def buffers(self) -> Sequence[Buffer]: ...

    @property
    def own_clock(self) -> OwnClock | None: ...

    @property
    def runs_host_code(self) -> bool:
        """Whether it runs the user's host code, which may use any stream and any memory."""

    @property
    def returns_outputs(self) -> bool:
        """Whether it may return its outputs. A graph that left out work could then seem right."""

    @property
    def may_be_captured(self) -> bool:
        """False if it must never be put in a CUDA graph, as when it draws random numbers."""

    @property
    def needs_lone_launches(self) -> bool:
        """Whether it reads or changes arrays that have no copies, such as a module's weights.

        Each sample is then one launch, after `restore` and, if the timing is cold, a flush of L2.
        """

    @property
    def returned_bytes(self) -> int:
        """The size of the new arrays that one launch returns."""

    @property
    def written_bytes(self) -> int:
        """What one launch is known to write."""

    @property
    def may_keep_state(self) -> bool:
        """Whether it can reach memory beyond its buffers."""

    def copies_share_no_memory(self) -> bool:
        """Whether launches on the first two copies were seen to be given no memory in common."""

    def action_on(self, copy: int) -> Action:
        """A function that launches the work once, on that copy: see `model.copies_at`."""

    def restore(self, copies: range) -> None:
        """Gives the next launch on each of these copies its first values, and its own settings."""

    def forget(self, copies: range) -> None:
        """Overwrites what earlier launches left in the outputs, and in `__device__` variables."""

    def poison_outputs(self) -> None:
        """Those of the first copy, in-place ones too."""

    def still_poisoned(self) -> bool: ...

    def is_right(self, run: Action, copies: range) -> bool: ...

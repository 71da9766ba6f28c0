"""What a function's first calls show of it. Its bindings to all draws of the data share this."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from gpubench.check.slots import ArraySlot
from gpubench.devices.pytorch.watch import Watch


@dataclass
class Behaviour:
    watch: Watch = field(default_factory=Watch)
    # The input arrays that it may read.
    inputs_read: frozenset[str] = frozenset()
    # Where there is no answer to say so, those that it changes.
    inputs_written: frozenset[str] = frozenset()
    # The bytes of each array and gradient that a call makes.
    returned_sizes: list[int] = field(default_factory=list)
    # Whether those all come from PyTorch.
    returns_only_tensors: bool = False
    is_random: bool = False
    # Whether it replays CUDA graphs of its own, whose next call overwrites the last one's results.
    has_own_graphs: bool = False
    # Whether its backward pass overwrites what the forward pass saved.
    consumes_saved_tensors: bool = False
    # The incoming gradient of each differentiable result, by that result's place.
    incoming: dict[str, ArraySlot] = field(default_factory=dict)
    # The array objects of the first copy, by name and memory. New values arrive in the same ones.
    views: dict[tuple[str, Hashable], Any] = field(default_factory=dict)

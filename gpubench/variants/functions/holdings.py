"""The arrays that one function holds: finding them, and giving them their values for each call."""

import copy
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from gpubench.check.dataset import Dataset
from gpubench.check.held import HeldArray
from gpubench.check.matching import Holding, Matches
from gpubench.check.validation import is_numeric
from gpubench.devices import foreign
from gpubench.devices.pytorch import gradients, modules, tensors
from gpubench.devices.pytorch.watch import Watch, watching
from gpubench.variants.functions.search import Named, search


class Holdings:
    """`our_ranges` are the addresses of the function's inputs, which it does not hold."""

    def __init__(self, data: Dataset, our_ranges: Sequence[tuple[int, int]]) -> None:
        self._tracker, self._our_ranges = data.context.held, our_ranges
        self._taken_names: Collection[str] = {*data.first_values, *data.declared}
        self.by_name: dict[str, Holding] = {}
        # None if it is the baseline, whose names are the common ones.
        self.matches: Matches | None = None
        self.modules: list[Any] = []
        self.generators: list[Any] = []
        self.has_own_kernels = False
        # The tensors that each call replaces, such as a hidden state.
        self.carried: list[modules.Binding] = []

    def find(self, roots: Iterable[Named], is_late: bool = False) -> None:
        """Adds what can be reached from these objects."""
        found, known = search(roots), {id(each.held.array) for each in self.by_name.values()}
        # A weight keeps its name in the module, even if something else holds it too.
        for name, array, is_weight in sorted(found.arrays, key=lambda each: not each[2]):
            if id(array) not in known and self._can_track(array):
                known.add(id(array))
                self._add(name, array, is_weight, is_late)
        if not is_late:
            self.modules += found.modules
            self.generators += found.generators
        self.has_own_kernels |= found.has_own_kernels
        self.rewind_generators()
        if any(
            gradients.has_history(each.held.array)
            for each in self.by_name.values()
            if not each.is_late
        ):
            for each in self.by_name.values():
                each.held.is_pinned_by_history = True

    def watch(self, call: Callable[[], object]) -> Watch:
        """Makes the call, and adds the tensors that PyTorch sees it use."""
        known = {id(each.held.array) for each in self.by_name.values()}
        seen: list[HeldArray] = []

        def on_outside_tensor(tensor: Any) -> None:
            if id(tensor) not in known and self._can_track(tensor):
                is_known = self._tracker.knows(tensor)
                seen.append(
                    self._tracker.tracked(tensor)
                    if is_known
                    else HeldArray(self._tracker.device, tensor)
                )

        try:
            with watching(on_outside_tensor) as watch:
                call()
        finally:
            self._add_those_that_last(seen)
        return watch

    def _add_those_that_last(self, seen: list[HeldArray]) -> None:
        """The others were made during the call, by code that PyTorch does not see."""
        while seen:
            held = seen.pop(0)
            if not self._tracker.knows(held.array):
                tensor, held.array = weakref.ref(held.array), None
                held.array = tensor()
                if held.array is None:
                    continue
                self._tracker.add(held)
            self._add("held tensor", held.array, tensors.is_parameter(held.array), is_late=False)

    def _can_track(self, array: Any) -> bool:
        if foreign.kind_of(array) == "torch":
            if not tensors.is_dense(array):
                return False
        elif not is_numeric(array.dtype):
            return False
        if 0 in array.shape:
            return False
        address, _ = foreign.address_range(array)
        return not any(start <= address < stop for start, stop in self._our_ranges)

    def _add(self, stem: str, array: Any, is_weight: bool, is_late: bool) -> None:
        name, number = stem or "held array", 1
        while name in self.by_name or name in self._taken_names:
            number += 1
            name = f"{stem} ({number})"
        held = self._tracker.tracked(array)
        self.by_name[name] = Holding(held, is_weight, tensors.is_parameter(array), is_late)

    def with_objects(self, roots: Iterable[Named]) -> "Holdings":
        """The same, after the function has been given new objects, such as a new module."""
        fresh = copy.copy(self)
        fresh.by_name, fresh.modules, fresh.generators = {}, [], []
        fresh.find(roots)
        for name, holding in fresh.by_name.items():
            if name in self.by_name:
                holding.held.is_written |= self.by_name[name].held.is_written
        fresh.by_name = self.by_name | fresh.by_name
        return fresh

    def drop_gradients(self) -> None:
        """Its backward pass makes new ones, so it does not hold those that it was found with."""
        old = {id(gradients.gradient_of(each.held.array)) for each in self.by_name.values()}
        for name, each in list(self.by_name.items()):
            if id(each.held.array) in old:
                each.held.mark_changed()
                each.held.load()
                del self.by_name[name]

    @property
    def shared(self) -> dict[str, Holding]:
        """Those that the baseline holds too, by the baseline's names."""
        if self.matches is None:
            return {name: each for name, each in self.by_name.items() if not each.is_late}
        return {theirs: self.by_name[ours] for theirs, ours in self.matches.names.items()}

    @property
    def compared(self) -> dict[str, Holding]:
        """Those of `shared` whose match is sure enough to compare what becomes of them."""
        guessed = self.matches.guessed if self.matches else ()
        return {name: each for name, each in self.shared.items() if name not in guessed}

    def load(self, data: Dataset) -> None:
        """Gives each array its first values, or those that the data has for it."""
        shared = self.shared if data.held_first_values else {}
        other = {
            shared[n].held: values for n, values in data.held_first_values.items() if n in shared
        }
        # Where arrays overlap, the one that was found first has the oldest values.
        for each in reversed(self.by_name.values()):
            if each.held not in other:
                each.held.load()
        for held, values in other.items():
            held.load(values)

    def changed(self, with_parameters: bool = True) -> list[HeldArray]:
        """Those that differ from what they were loaded with. The next `load` restores them."""
        arrays = (
            each.held
            for each in self.by_name.values()
            if with_parameters or not each.is_parameter or each.held.is_written
        )
        return [held for held in arrays if held.has_changed()]

    def bindings(self) -> list[modules.Binding]:
        return [each for module in self.modules for each in modules.bindings(module)]

    def find_carried(self, found: list[modules.Binding], warm: list[modules.Binding]) -> None:
        """Takes the bindings from before the first call and the second, after that second call."""
        originals = {(id(each.attributes), each.name): each for each in found}
        self.carried = []
        for binding in warm:
            if binding.is_replaced:
                original = originals.get((id(binding.attributes), binding.name), binding)
                self.carried.append(original if original.is_like(binding) else binding)
        self.restore_carried()

    def restore_carried(self) -> dict[int, Any]:
        """Puts those tensors back. Returns what had replaced each, by the tensor's id."""
        replacements = {id(each.tensor): each.current for each in self.carried if each.is_replaced}
        for binding in self.carried:
            binding.restore()
        return {key: new for key, new in replacements.items() if tensors.is_tensor(new)}

    def rewind_generators(self) -> None:
        for generator in self.generators:
            self._tracker.rewind(generator)

    def layers_in_training(self) -> Iterator[str]:
        for module in self.modules:
            yield from modules.layers_in_training(module)

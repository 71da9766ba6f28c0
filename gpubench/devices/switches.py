"""Global switches, such as TF32, that one variant could leave behind for the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

# The value of each switch, by its name.
Positions = dict[str, Any]


@dataclass(frozen=True)
class Switch:
    name: str
    # May raise `RuntimeError`: PyTorch hides an old switch once its newer twin has been set.
    get: Callable[[], Any]
    set: Callable[[Any], object]
    # Its position when its library is imported, if that is known.
    default: Any = None


class Switchboard:
    """Gives each variant the positions that its own code set, and no other's.

    `find` lists the switches. More appear when a library is imported.
    """

    def __init__(self, find: Callable[[], Sequence[Switch]]) -> None:
        self._find = find
        # The positions before a variant's host code ran. None while none is running.
        self._common: Positions | None = None

    def read(self) -> Positions:
        positions = {}
        for switch in self._find():
            try:
                positions[switch.name] = switch.get()
            except RuntimeError:
                continue
        return positions

    def enter(self, own: Positions | None) -> None:
        """Undoes what the last variant set, and sets `own`. None stands for no variant."""
        if own is None and self._common is None:
            return
        now = self.read()
        common = self._common_positions(now)
        wanted = common | (own or {})
        if wanted != now:
            self.set(wanted)
        self._common = None if own is None else common

    def changes(self) -> Positions:
        """What the present variant has set otherwise than it found it."""
        now = self.read()
        common = self._common_positions(now)
        return {name: value for name, value in now.items() if common.get(name) != value}

    def _common_positions(self, now: Positions) -> Positions:
        if self._common is None:
            return now
        if now.keys() <= self._common.keys():
            return self._common
        # The variant has imported a library, and may already have set its switches.
        defaults = {each.name: each.default for each in self._find() if each.default is not None}
        return now | defaults | self._common

    def set(self, wanted: Positions) -> None:
        """Sets the switches in their order, since one can move those after it."""
        for switch in self._find():
            if switch.name in wanted and not _is_at(switch, wanted[switch.name]):
                switch.set(wanted[switch.name])


def _is_at(switch: Switch, position: Any) -> bool:
    try:
        return bool(switch.get() == position)
    except RuntimeError:
        return False

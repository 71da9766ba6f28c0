"""Works out which of the arrays that a function holds stand for which of the baseline's."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field

from gpubench.check.floats import holds_floats
from gpubench.check.held import HeldArray


@dataclass(frozen=True)
class Holding:
    """An array as one function holds it."""

    held: HeldArray
    # Whether it is a module's parameter or buffer, and whether it is a parameter.
    is_weight: bool = False
    is_parameter: bool = False
    # Whether the function made it at its first call, as it would a cache.
    is_late: bool = False


@dataclass
class Matches:
    # By the baseline's name for an array, the function's name for the one with the same values.
    names: dict[str, str] = field(default_factory=dict)
    # The baseline's arrays that have equal twins, so that their match is a guess.
    guessed: set[str] = field(default_factory=set)
    # The function's weights that look like the baseline's, but hold other values.
    different: tuple[str, ...] = ()
    has_unmatched_floats: bool = False


def match(baseline: Mapping[str, Holding], own: Mapping[str, Holding]) -> Matches:
    """Pairs arrays that are one object, then those of one name, then any with equal values."""
    matches = Matches()
    theirs = {name: each for name, each in baseline.items() if not each.is_late}
    ours = {name: each for name, each in own.items() if not each.is_late}

    def pair_by(key: Callable[[str, Holding], Hashable]) -> None:
        their_groups, our_groups = _grouped(theirs, key), _grouped(ours, key)
        for value, names in their_groups.items():
            if value is None or len(our_groups[value]) != len(names):
                continue
            for their_name, our_name in zip(names, our_groups[value], strict=True):
                matches.names[their_name] = our_name
                del theirs[their_name], ours[our_name]
            if len(names) > 1:
                matches.guessed.update(names)

    pair_by(lambda name, each: id(each.held))
    pair_by(lambda name, each: (name, _content(each)))
    # Two workspaces full of zeros need have nothing to do with each other.
    pair_by(
        lambda name, each: _content(each) if each.is_weight or not each.held.is_constant else None
    )
    their_weights = {_form(each) for each in theirs.values() if each.is_weight}
    matches.different = tuple(
        name for name, each in ours.items() if each.is_weight and _form(each) in their_weights
    )
    matches.has_unmatched_floats = any(
        holds_floats(each.held.first.dtype) for each in ours.values()
    )
    return matches


def _grouped(
    holdings: Mapping[str, Holding], key: Callable[[str, Holding], Hashable]
) -> defaultdict[Hashable, list[str]]:
    groups = defaultdict(list)
    for name, holding in holdings.items():
        groups[key(name, holding)].append(name)
    return groups


def _form(holding: Holding) -> Hashable:
    return holding.held.first.dtype, holding.held.first.shape


def _content(holding: Holding) -> Hashable:
    return _form(holding), holding.held.digest

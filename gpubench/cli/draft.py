"""Turns what was found in a file into the values of a new experiment's templates."""

import keyword
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from gpubench.compile.survey import KNOB, Candidate, Use
from gpubench.expressions import RESERVED, parse
from gpubench.model import PROVIDED, CType

# Names that neither a parameter nor a variable of the new case() can have.
_TAKEN = {
    *keyword.kwlist,
    *PROVIDED,
    *RESERVED,
    *("kernels", "np", "Case", "Baseline", "Scratch", "inputs", "expect"),
}
_SIZE = 1024
# Guessed sizes multiply to at most 2 to this power.
_MOST_BITS = 24
# The axes of a matrix product's arrays, as BLAS names them.
_MATRICES = {"a": "mk", "b": "kn", "c": "mn"}


@dataclass(frozen=True)
class DraftVariant:
    name: str
    found: Candidate
    remarks: list[str]
    # Empty where the file's own launch is of no use.
    launch: dict[str, list[str]]
    # Whether it needs arrays that its rivals do not write.
    needs_scratch: bool


@dataclass(frozen=True)
class DraftValue:
    """An array or a scalar of the new case."""

    name: str
    type: CType
    is_read: bool
    is_written: bool
    # Python for an array's shape and dtype. Empty for any other value, or if they are unknown.
    shape: str
    dtype: str
    # Whether nothing in the file tells an array's size.
    is_guessed: bool
    # From the host code: a number's value, and what an array's integers stay below.
    value: float | None
    limit: str | None

    @property
    def variable(self) -> str:
        """Its name in the new case.py."""
        return f"{self.name}_" if self.name in _TAKEN else self.name

    @property
    def remark(self) -> str:
        members = ", ".join(member.name for member in self.type.members)
        remark = self.type.spelling + (f": a dict of {members}" if members else "")
        if self.is_guessed:
            remark += ". The file does not tell its size"
        if self.is_read and "int" in self.dtype and not self.limit:
            remark += ". If these are indices, draw them from their whole range"
        return remark

    @property
    def code(self) -> str:
        """Python for its value, or `...` where only the user can know."""
        if self.type.kind == "number":
            if "float" in self.type.dtype:
                return "1.5" if self.value is None else repr(self.value)
            return "True" if self.type.dtype == "bool" else "1"
        # Values of one sign would hide a maximum that starts at zero, or one term lost from a sum.
        draw = "standard_normal(" if "float" in self.dtype else f"integers(0, {self.limit or 16}, "
        return f"rng.{draw}{self.shape}).astype({self.dtype})" if self.dtype else "..."


@dataclass
class Draft:
    # The integers that become parameters of the experiment, with their values.
    sizes: dict[str, int]
    knobs: dict[str, int]
    values: list[DraftValue]
    scratch: list[DraftValue]
    # Whether the variants write the same arrays, so that the first can give the right answer.
    are_rivals: bool
    # Launchers that write other arrays.
    others: list[Candidate]
    variants: list[DraftVariant] = field(default_factory=list)


def draft(everything: Sequence[Candidate]) -> Draft:
    """Sorts all their parameters into sizes, knobs, arrays of the case and scratch arrays."""
    chosen, outputs = _rivals(everything)
    uses: dict[str, list[Use]] = {}
    for use in (use for found in chosen for use in found.uses):
        uses.setdefault(use.name, []).append(use)
    integers = {
        name: next((use.value for use in each if use.value), None)
        for name, each in uses.items()
        if re.fullmatch(r"u?int(32|64)", each[0].type.dtype) and name not in _TAKEN
    }
    launched = (name for found in chosen for name in _names(found.launch))
    knobs = {n: 16 if "sqrt" in n else 256 for n in (*integers, *launched) if KNOB.fullmatch(n)}
    names = [name for name in integers if name not in knobs] or [_unused("n", uses)]
    names.sort(key=lambda name: name.lower() not in ("n", "size", "count", "length"))
    values = [_value(each, names, outputs) for n, each in uses.items() if n not in (*names, *knobs)]
    scratch = [
        value for value in values if outputs and value.is_written and value.name not in outputs
    ]
    # An array with three or more unknown axes must still fit in memory.
    unknown = {name for name in names if not integers.get(name)}
    axes = [sum(word in unknown for word in re.findall(r"\w+", value.shape)) for value in values]
    guess = min(_SIZE, 2 ** (_MOST_BITS // max([1, *axes])))
    result = Draft(
        sizes={name: int(integers.get(name) or guess) for name in names},
        knobs=knobs,
        values=[value for value in values if value not in scratch],
        scratch=scratch,
        are_rivals=bool(outputs),
        others=[found for found in everything if found not in chosen],
    )
    result.variants = list(_variants(chosen, result))
    return result


def _rivals(everything: Sequence[Candidate]) -> tuple[Sequence[Candidate], set[str]]:
    """Those that seem to compute the same thing, and the arrays that they all write.

    There are no such arrays if no two seem to be rivals.
    """
    written = [[use.name for use in found.uses if use.is_written] for found in everything]
    common = Counter(name for names in written for name in names).most_common(1)
    if not common or common[0][1] < 2:
        return everything, set()
    pairs = [pair for pair in zip(everything, written, strict=True) if common[0][0] in pair[1]]
    outputs = set.intersection(*(set(names) for _, names in pairs))
    if everything[0].kind == "launcher":
        # One case cannot serve launchers that take its arrays as different types.
        types = Counter(_element_types(found, outputs) for found, _ in pairs).most_common(1)[0][0]
        return [found for found, _ in pairs if _element_types(found, outputs) == types], outputs
    # Kernels that write different arrays are more likely the steps of one computation.
    return everything, outputs if all(set(names) == outputs for names in written) else set()


def _element_types(found: Candidate, names: Collection[str]) -> frozenset[str]:
    elements = (use.type.element for use in found.uses if use.name in names)
    return frozenset(element.dtype for element in elements if element)


def _value(uses: Sequence[Use], sizes: Sequence[str], outputs: Collection[str]) -> DraftValue:
    """Merges what the variants do with parameters of one name."""
    name, ctype = uses[0].name, uses[0].type
    # Rivals do the same, so one that plainly does not read an array, or write it, speaks for all.
    agree = all if outputs else any
    telling = [use for use in uses if use.is_certain or not outputs] or uses
    is_written = agree(use.is_written for use in telling)
    is_read = agree(use.is_read for use in telling) or not is_written
    count = _first_usable((use.count for use in uses), sizes)
    return DraftValue(
        name,
        ctype,
        is_read,
        is_written,
        *_array(ctype, count or _usual_count(name, sizes)),
        is_guessed=ctype.kind == "pointer" and not count,
        value=next((use.value for use in uses if use.value is not None), None),
        limit=_first_usable((use.limit for use in uses), sizes),
    )


def _first_usable(expressions: Iterable[str | None], sizes: Sequence[str]) -> str | None:
    """The first expression that reads only the sizes, and is valid Python for an integer."""
    usable = (text for text in expressions if text and set(parse(text).names) <= set(sizes))
    return next((text for text in usable if not re.search(r"ceil| / ", text)), None)


def _usual_count(array: str, sizes: Sequence[str]) -> str:
    """A guess at the count of elements, for an array that the file does not allocate."""
    by_letter = {size.lower(): size for size in sizes}
    if array.lower() in _MATRICES and by_letter.keys() >= set("mnk"):
        return " * ".join(by_letter[letter] for letter in _MATRICES[array.lower()])
    # Two sizes are most often a matrix's, and too small an array would be overrun.
    return " * ".join(sizes) if len(sizes) == 2 else sizes[0]


def _array(ctype: CType, count: str) -> tuple[str, str]:
    """Python for the array's shape and dtype. Both are empty if it is no array of numbers."""
    element = ctype.element
    if element is None or not element.size_bytes:
        return "", ""
    if ctype.kind != "pointer":
        count = str(ctype.size_bytes // element.size_bytes)
    axes = count.split(" * ") if re.fullmatch(r"\w+( \* \w+)*", count) else [count]
    # A vector type, such as float4, is a row of numbers.
    if len({member.type for member in element.members}) == 1:
        axes, element = [*axes, str(len(element.members))], element.members[0].type
    if element.kind != "number":
        return "", ""
    module = "ml_dtypes" if element.dtype.startswith(("bfloat", "float8")) else "np"
    return f"({', '.join(axes)})" if axes[1:] else axes[0], f"{module}.{element.dtype}"


def _variants(chosen: Sequence[Candidate], so_far: Draft) -> Iterator[DraftVariant]:
    seen: Counter[str] = Counter()
    scratch = {value.name for value in so_far.scratch}
    for found in chosen:
        seen[found.name] += 1
        remarks = [found.declaration, *(f"The file launches it with {x}" for x in found.launches)]
        if "<" in found.expression:
            remarks.append("To sweep a template argument, add it to params and write {its_name}.")
        if found.unset and not found.unset.setter:
            remarks.append(str(found.unset))
        if found.failure:
            remarks += ["It does not compile yet:", *found.failure.message.splitlines()]
        name = found.name + (f"_{seen[found.name]}" if seen[found.name] > 1 else "")
        fits = set(_names(found.launch)) <= {*so_far.sizes, *so_far.knobs}
        needs_scratch = any(use.name in scratch for use in found.uses)
        yield DraftVariant(name, found, remarks, found.launch if fits else {}, needs_scratch)


def _names(launch: dict[str, list[str]]) -> list[str]:
    """The names that a launch's expressions read."""
    return [name for texts in launch.values() for text in texts for name in parse(text).names]


def _unused(name: str, taken: Collection[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name

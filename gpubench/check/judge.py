"""Decides whether outputs are right: each by its tolerance, or by the case's own function."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gpubench.check.guards import POISONS, poison_for
from gpubench.check.reference import Part, Reference
from gpubench.check.tolerance import Limit, Tolerance
from gpubench.devices.arrays import Array, is_float
from gpubench.errors import Failure, InputError, suggest
from gpubench.findings.answers import ToleranceTooLoose, UnusedTolerance, ZeroWouldPass
from gpubench.findings.finding import Finding
from gpubench.findings.wrong import OwnCheckRefuses
from gpubench.model import Status
from gpubench.usercode import asks_for


class OwnCheck:
    """`Case(check=)`, which alone judges the outputs that it asks for."""

    def __init__(self, function: Callable[..., Any], references: Mapping[str, Reference]) -> None:
        asked = asks_for(function)
        for name, required in asked.items():
            if required and name not in references:
                raise InputError(
                    f"check asks for '{name}', which is not in expect. {suggest(name, references)}"
                )
        self._function = function
        self.references = {name: references[name] for name in asked if name in references}
        if not self.references:
            raise InputError(f"check must ask for outputs by name: {', '.join(references)}.")

    def objection(self, outputs: Mapping[str, Array]) -> str:
        return self._objection({n: each.on_host(outputs[n]) for n, each in self.references.items()})

    def _objection(self, outputs: Mapping[str, np.ndarray]) -> str:
        try:
            with np.errstate(all="ignore"):
                verdict = self._function(**outputs)
        except Exception as error:
            # A wrong index in an output raises as readily as an assert does.
            return f"{type(error).__name__}: {' '.join(str(error).split()):.300}".rstrip(": ")
        return "" if verdict is None or np.all(verdict) else "it returned false"

    def try_out(self, first_values: Mapping[str, Array]) -> None:
        """It must pass the right answer, and refuse each output when that is left unwritten."""

        def objection(**changed: np.ndarray) -> str:
            right = {name: each.on_host(each.values) for name, each in self.references.items()}
            return self._objection(right | changed)

        if reason := objection():
            raise InputError(f"check rejects the values in expect ({reason}). Fix one of the two.")
        for name, reference in self.references.items():
            right = reference.on_host(reference.values)
            unwritten = (
                [reference.on_host(first_values[name])]
                if name in first_values
                else _poisoned(right)
            )
            states = [state for state in unwritten if state.tobytes() != right.tobytes()]
            if states and not any(objection(**{name: state}) for state in states):
                raise InputError(
                    f"check passes {name} even if no kernel writes it. Have it return whether "
                    f"{name} is right, or assert that."
                )


def _poisoned(like: np.ndarray) -> list[np.ndarray]:
    fills = (np.full(like.nbytes, poison_for(like.dtype, byte), np.uint8) for byte in POISONS)
    return [fill.view(like.dtype).reshape(like.shape) for fill in fills]


class Judge:
    """`rtols` and `atols` hold the case's setting, then any variant's, which overrides it."""

    def __init__(
        self,
        references: Mapping[str, Reference],
        own: OwnCheck | None,
        rtols: Sequence[Tolerance],
        atols: Sequence[Tolerance],
    ) -> None:
        self.own = own
        self.warnings: list[Finding] = []
        self._references = references
        self._parts = {
            name: reference.parts
            for name, reference in references.items()
            if not own or name not in own.references
        }
        parts = [part for parts in self._parts.values() for part in parts]
        has_values = any(reference.values.size for reference in references.values())
        if not own and has_values and not any(part.size for part in parts):
            raise InputError("All of expect is masked, so nothing can be checked.")
        rtol = dict(pair for each in rtols for pair in self._reached("rtol", each))
        atol = dict(pair for each in atols for pair in self._reached("atol", each))
        # By the name of each part, the rtol and the atol that the user gave for it.
        self.given = {part.name: (rtol.get(part), atol.get(part)) for part in parts}
        self._limits = {part: self._limit(part, *self.given[part.name]) for part in parts}

    def _reached(self, key: str, setting: Tolerance) -> Iterator[tuple[Part, float]]:
        """The parts that a setting applies to, each with its amount."""
        if isinstance(setting, Mapping):
            for name, amount in setting.items():
                if name not in self._references:
                    raise InputError(
                        f"{key} names '{name}', which is not among the outputs. "
                        f"{suggest(str(name), self._references)}"
                    )
                if not (parts := _inexact(self._parts.get(name, ()))):
                    why = "holds bools" if name in self._parts else "is judged by check alone"
                    raise InputError(f"{key} names {name}, which {why}. Leave it out.")
                yield from ((part, amount) for part in parts)
        elif setting is not None:
            everything = [
                part for reference in self._references.values() for part in reference.parts
            ]
            judged = [part for parts in self._parts.values() for part in parts]
            parts = [part for part in _inexact(everything) if part in judged]
            if setting and not parts:
                self.warnings.append(UnusedTolerance(key, setting))
            yield from ((part, setting) for part in parts)

    def _limit(self, part: Part, rtol: float | None, atol: float | None) -> Limit:
        limit = part.limit(rtol, atol)
        unprotected = part.unprotected(limit)
        if unprotected == 1:
            raise Failure(Status.INVALID, ToleranceTooLoose(part.name, str(limit)))
        if unprotected > 0.5:
            self.warnings.append(ZeroWouldPass(part.name, unprotected, str(limit)))
        return limit

    def _paired(self, outputs: Mapping[str, Array]) -> Iterator[tuple[Part, Array]]:
        """Each part that the tolerance judges, with its result."""
        for name, result in outputs.items():
            if name in self._parts:
                results = self._references[name].split(result)
                yield from ((part, results[part.name]) for part in self._parts[name])

    def check(self, outputs: Mapping[str, Array], poison: int) -> None:
        """Raises `Failure` unless these outputs are right. They were filled with that poison."""
        for part, result in self._paired(outputs):
            part.check(result, self._limits[part], poison)
        if self.own and (reason := self.own.objection(outputs)):
            raise Failure(Status.WRONG, OwnCheckRefuses(tuple(self.own.references), reason))

    def errors(self, outputs: Mapping[str, Array]) -> dict[str, float]:
        """The relative rms error of each part that holds floats."""
        errors = {part.name: part.error(result) for part, result in self._paired(outputs)}
        return {name: error for name, error in errors.items() if error is not None}

    def passes(self, name: str, result: Array) -> bool:
        """By the tolerance alone."""
        pairs = list(self._paired({name: result}))
        return bool(pairs) and all(part.passes(got, self._limits[part]) for part, got in pairs)


def _inexact(parts: Sequence[Part]) -> list[Part]:
    """What one number reaches: the floats, or else the integers."""
    floats = [part for part in parts if is_float(part.dtype)]
    return floats or [part for part in parts if part.dtype.kind in "iu"]

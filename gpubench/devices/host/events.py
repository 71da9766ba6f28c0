"""Turns the events that the runtime saw in a launch into a row's status and findings."""

from collections.abc import Iterable, Mapping

from gpubench.devices.host.abi import Event, Kind
from gpubench.devices.host.module import Module
from gpubench.devices.host.unsupported import cannot_run
from gpubench.errors import Failure
from gpubench.findings.cpu import CpuDoesNotClamp, CpuFault, CpuOutOfMemory, PossibleCause
from gpubench.model import Status

# These do no harm if their result is never used.
_POSSIBLE_CAUSES = (Kind.OVERFLOW, Kind.UNWRITTEN, Kind.RACE, Kind.ABSENT_LANE)


def reports(events: Iterable[Event], module: Module) -> dict[Kind, str]:
    """The text of each event that happened, with its source lines. `events` has one of a kind."""
    return {Kind(kind): _report(event, module) for kind, event in enumerate(events) if event.text}


def _report(event: Event, module: Module) -> str:
    line = module.source_lines.innermost(event.here)
    other_line = module.source_lines.innermost(event.there)
    template = event.text.decode(errors="replace")
    text = template.replace("{there}", f" ({other_line})" if other_line else "")
    return f"{line}: {text}" if line else text


def raise_if_fatal(seen: Mapping[Kind, str]) -> None:
    """Raises `Failure` if one of the events ended the launch."""
    if Kind.UNSUPPORTED in seen:
        raise cannot_run(seen[Kind.UNSUPPORTED])
    if Kind.WRONG in seen:
        raise with_causes(Failure(Status.WRONG, CpuFault(seen[Kind.WRONG])), seen)
    if Kind.CRASHED in seen:
        raise with_causes(Failure(Status.CRASHED, CpuFault(seen[Kind.CRASHED])), seen)
    if Kind.TOO_LARGE in seen:
        raise Failure(Status.SKIPPED, CpuOutOfMemory(seen[Kind.TOO_LARGE]))


def with_causes(failure: Failure, seen: Mapping[Kind, str]) -> Failure:
    """The failure with its possible causes. If the only one is the CPU's own, it is no fault."""
    causes = [PossibleCause(seen[kind]) for kind in _POSSIBLE_CAUSES if kind in seen]
    if Kind.GPU_DEFINED in seen and not causes:
        return Failure(Status.COMPILED, CpuDoesNotClamp(seen[Kind.GPU_DEFINED]), *failure.causes)
    return failure.adding(*causes)

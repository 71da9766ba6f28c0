"""The winners as a C++ header, which rebuilds the machine code that was timed."""

import json
from collections.abc import Iterator

from gpubench.exports.entries import SavedRun
from gpubench.exports.winners import Winner, winners
from gpubench.model import label
from gpubench.report.words import duration, printable


def header(saved: SavedRun) -> str:
    lines = ["// From `gpubench export`. Include it before anything else in the kernel's file."]
    found = winners(saved)
    if saved.has_one_problem:
        lines += _definitions(found[0])
    else:
        lines += _choice_of(found, is_complete=not saved.unfinished_note)
    return "\n".join(lines)


def _choice_of(found: list[Winner], is_complete: bool) -> Iterator[str]:
    """Compiles only once a problem is chosen, since each winner suits just its own."""
    numbers = f"0 to {len(found) - 1}" if len(found) > 1 else "0, the only one with a winner"
    caution = "" if is_complete else "The run is unfinished. "
    yield "#if !defined(GPUBENCH_PROBLEM)"
    yield f'#error "{caution}Choose a problem: define GPUBENCH_PROBLEM as {numbers}."'
    for number, winner in enumerate(found):
        yield f"#elif GPUBENCH_PROBLEM == {number}"
        yield from _definitions(winner)
    yield from ("#else", '#error "There is no such GPUBENCH_PROBLEM."', "#endif")


def _definitions(winner: Winner) -> Iterator[str]:
    # The full stop keeps a backslash from joining the next line to the comment.
    yield from (f"// {_one_line(text).rstrip('.')}." for text in _comments(winner))
    for name, body in _macros(winner).items():
        yield _one_line(f"#define {name} {body}")


def _comments(winner: Winner) -> Iterator[str]:
    place = f"{label(winner.problem)} on {winner.card} ({winner.arch})".strip()
    yield f"{place}: {winner.variant} takes {duration(winner.time_us)}."
    yield from (f"{name} is faster." for name in winner.beaten_by)
    yield from map(printable, winner.warning.splitlines())
    if winner.options:
        yield f"Compile with {' '.join(winner.options)}."
    if winner.launch and winner.launch["cluster"]:
        yield "Launch it with cudaLaunchKernelEx, in clusters of GPUBENCH_CLUSTER."


def _macros(winner: Winner) -> dict[str, object]:
    macros: dict[str, object] = dict(winner.defines)
    for name, value in winner.knobs.items():
        macros[f"GPUBENCH_KNOB_{name}"] = json.dumps(value, ensure_ascii=False)
    if launch := winner.launch:
        macros["GPUBENCH_KERNEL"] = winner.kernel
        macros["GPUBENCH_GRID"] = f"dim3{launch['grid']}"
        macros["GPUBENCH_BLOCK"] = f"dim3{launch['block']}"
        macros["GPUBENCH_SHARED_BYTES"] = launch["shared_bytes"]
        if launch["cluster"]:
            macros["GPUBENCH_CLUSTER"] = f"dim3{launch['cluster']}"
    return macros


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())

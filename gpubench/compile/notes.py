"""Notes for a run's manifest, on source that builds but may not mean what its author thinks."""

from collections.abc import Collection, Iterator

from gpubench.compile.source.includes import NOT_UTF_8, UNDECODED
from gpubench.compile.source.program import DeviceSource, Sources
from gpubench.compile.source.tokens import lex, words


def unread_defines(*all_sources: Sources, also_read: Collection[str] = ()) -> list[str]:
    """A misspelt define leaves the source's default in force, whatever the rows are called."""
    first = all_sources[0]
    mentioned = words(" ".join([first.build.kernel, *first.flags.defines.values(), *also_read]))
    for sources in all_sources:
        mentioned.update(*(words(file.text) for file in sources.files))
    return [
        f"The define {name} has no effect: {first.name} never mentions it."
        for name in first.flags.source_defines
        if name.partition("(")[0] not in mentioned
    ]


def misread_literals(sources: Sources, compiled: DeviceSource) -> Iterator[str]:
    """A note for each file where text in another encoding is compiled, and so changes its bytes."""
    compiled_text = "".join([compiled.text, *compiled.headers.values()])
    for file in sources.files:
        lexed = lex(file.text)
        pieces = [(token.start, token.text) for token in lexed.tokens]
        pieces += [(directive.start, directive.rest) for directive in lexed.directives]
        starts = [start for start, text in pieces if UNDECODED in text and text in compiled_text]
        if starts:
            yield f"{file.place(min(starts))}: {NOT_UTF_8}."


def empty_headers(sources: Sources, headers: Collection[str]) -> list[str]:
    return [
        f"<{header}> was not found for the kernels of {sources.name}, and counts as empty."
        for header in headers
    ]

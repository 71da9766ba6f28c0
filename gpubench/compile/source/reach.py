"""Decides which declarations a kernel needs: those that suit a GPU, and that it can name."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from gpubench.compile.source.declarations import Declaration, declarations
from gpubench.compile.source.macros import Macros
from gpubench.compile.source.tokens import Token, lex

_DEVICE = {"__device__", "__global__", "__constant__", "__shared__", "__managed__"}
_COMPILE_TIME = {"constexpr", "consteval"}
_TYPES = {"struct", "class", "union", "enum", "typedef", "using", "namespace", "concept"}
_DEVICE_NAMESPACES = {"std", "cooperative_groups", "nvcuda", "wmma", "cub", "cuda", "ptx"}
# These are slow to compile, and may be absent: `using namespace` alone does not ask for them.
HEAVY_NAMESPACES = {"cute", "cutlass", "thrust"}
_HOST_NAMESPACES = {"std", "pmr", "tr1", "boost", "c10"}
# A constant or alias that uses one of these belongs to the host, whatever it is called.
_HOST_TYPES = {"string", "vector", "map", "unordered_map", "chrono", "function", "mt19937"}
# The language calls functions of these names by itself, for range loops and structured bindings.
_CALLED_UNNAMED = {"begin", "end", "get"}


@dataclass(frozen=True)
class Selection:
    # The runs of tokens to blank in each declaration: all of it, some members, or none.
    cuts: Mapping[Declaration, list[Sequence[Token]]]
    # Every word that the rest may use.
    words: Set[str]


def select(
    found: Sequence[Declaration],
    macros: Macros,
    roots: Set[str],
    dropped_body: Sequence[Token] = (),
) -> Selection:
    """Keeps what the words in `roots` reach. `dropped_body` is one function's, to be left out."""
    cuts = {each: _parts_to_blank(each, macros, dropped_body) for each in found}
    mentions = {each: macros.reach(_remaining_words(each, cuts[each])) for each in found}
    candidates = _device_candidates(found, macros)
    own_names = {name for each in found for name in (*each.scope, *each.names)}
    kept = {each for each in candidates if _works_without_being_named(each, own_names)}

    # Only the build names a kernel: a variable called `sum` does not ask for the kernel `sum`.
    kernels = {each for each in candidates if "__global__" in macros.reach(each.head)}
    asked = macros.reach(roots).union(*(mentions[each] for each in kept if each.kind == "macro"))
    kept |= _visible(_named(kernels, asked, macros), kept, asked, macros)

    # Add what the kept code mentions, until nothing is new.
    while True:
        used = asked.union(*(mentions[each] for each in kept))
        new = _visible(_named(candidates - kernels, used, macros), kept, used, macros) - kept
        new |= {each for each in candidates - kept if opened_library(each) in used}
        if not new:
            break
        kept |= new

    # A static_assert stays unless it mentions something that has gone.
    kept_names = {name for each in kept for name in each.names}
    gone = {name for each in found for name in each.names} - kept_names
    asserts = [each for each in found if each.head == ["static_assert"]]
    asserts = [each for each in asserts if not mentions[each] & gone]
    kept.update(asserts)
    return Selection(
        {each: cuts[each] if each in kept else [each.tokens] for each in found},
        used.union(*(mentions[each] for each in asserts)),
    )


def _parts_to_blank(
    declaration: Declaration, macros: Macros, dropped_body: Sequence[Token]
) -> list[Sequence[Token]]:
    """What goes from a declaration even if it is kept."""
    if dropped_body and declaration.body is dropped_body:
        return [dropped_body]
    return list(_host_parts(declaration, macros))


def _named(found: Set[Declaration], used: Set[str], macros: Macros) -> set[Declaration]:
    """Those whose name is among the used words, or could be pasted from them."""
    if "##" in macros.text(used):
        return {d for d in found if any(_can_paste(name, used) for name in d.names)}
    return {d for d in found if d.names & used}


def _visible(
    named: set[Declaration], kept: Set[Declaration], used: Set[str], macros: Macros
) -> set[Declaration]:
    """Leaves out those in a namespace that the code never mentions, if another has their name."""
    if "##" in macros.text(used):
        return named
    known = {"", *used, *_DEVICE_NAMESPACES, *HEAVY_NAMESPACES, *macros.bodies}
    known.update(*(d.scope for d in kept))
    seen = {d for d in named if known.issuperset(d.scope)}
    served = {name for d in seen for name in d.names}
    return seen | {d for d in named if not d.names & used <= served}


def opened_library(declaration: Declaration) -> str | None:
    """The heavy library that this is a `using namespace` for."""
    head = declaration.head
    is_directive = head[:2] == ["using", "namespace"]
    return next((name for name in head[2:3] if is_directive and name in HEAVY_NAMESPACES), None)


def _device_candidates(found: Sequence[Declaration], macros: Macros) -> set[Declaration]:
    """The declarations that device code could use."""
    suited = {d for d in found if _suits_device(d, macros)}
    own = {name for d in suited for name in d.names}
    host_names = {name for d in found for name in d.names} - own
    scopes = {"", *(name for d in found for name in d.scope)}

    def belongs_to_host(declaration: Declaration) -> bool:
        """`const size_t bytes = count();` does, even if a kernel has a `bytes` of its own."""
        head = macros.reach(declaration.head)
        if declaration.members or declaration.kind == "macro" or head & (_DEVICE | _COMPILE_TIME):
            return False
        expansions = lex(macros.text(token.text for token in declaration.tokens)).tokens
        return any(
            (word in _HOST_TYPES and word not in own and owner in ("", *_HOST_NAMESPACES))
            or (word in host_names and owner in scopes and not head & _TYPES)
            for owner, word in _owned_words([*declaration.tokens, *expansions])
        )

    return {d for d in suited if not belongs_to_host(d)}


def _suits_device(declaration: Declaration, macros: Macros) -> bool:
    """Whether its specifiers allow it on the device: `__device__`, a constant or a type."""
    head = macros.reach(declaration.head)
    if head & _DEVICE:
        return True
    if declaration.kind == "macro":
        made = declarations(lex(macros.text(declaration.head)).tokens, Macros([]))
        # One that makes nothing opens or closes a namespace.
        return not made or any(_suits_device(one, Macros([])) for one in made)
    if head & _COMPILE_TIME:
        return True
    if declaration.kind == "function":
        # `const int width(32);` looks like a function.
        return "const" in head and any(t.text[0].isdigit() for t in declaration.parameters[:1])
    return bool(head & {"const", *_TYPES})


def _names_host_type(declaration: Declaration) -> bool:
    words = _owned_words(declaration.tokens)
    return any(owner in _HOST_NAMESPACES and word in _HOST_TYPES for owner, word in words)


def _owned_words(tokens: Sequence[Token]) -> Iterator[tuple[str, str]]:
    """Each word, after what it is a member of: `Config` for `Config::size`, "" for plain `size`."""
    texts = ["", "", *(token.text for token in tokens)]
    for owner, link, word in zip(texts, texts[1:], texts[2:], strict=False):
        is_member = link in ("::", ".", "->") and (owner.isidentifier() or owner in ">)]")
        yield owner if is_member else "", word


def _works_without_being_named(declaration: Declaration, own_names: Set[str]) -> bool:
    """Whether it can take effect without being named, as an operator does."""
    if declaration.head[:2] == ["using", "namespace"]:
        return set(declaration.head[2:]) <= _DEVICE_NAMESPACES | own_names
    implicit = declaration.kind == "function" and declaration.names & _CALLED_UNNAMED
    return not declaration.names or bool(implicit)


def _host_parts(declaration: Declaration, macros: Macros) -> Iterator[Sequence[Token]]:
    """The members of a class that only the host can use. Data stays, and so does the layout."""
    for member in declaration.members:
        if member.kind == "function":
            if not _suits_device(member, macros) and not {"default", "delete"} & {*member.head}:
                yield member.tokens
        elif {"using", "typedef", "static"} & {*member.head} and _names_host_type(member):
            yield member.tokens
        else:
            yield from _host_parts(member, macros)


def _remaining_words(declaration: Declaration, cuts: Sequence[Sequence[Token]]) -> set[str]:
    return {token.text for token in set(declaration.tokens).difference(*cuts)}


def _can_paste(name: str, pieces: Set[str]) -> bool:
    """Whether `##` could join some of the pieces into this name."""
    ends = [0]
    for end in range(1, len(name) + 1):
        if any(name[start:end] in pieces for start in ends):
            ends.append(end)
    return ends[-1] == len(name)

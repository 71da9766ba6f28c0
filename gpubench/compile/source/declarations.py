"""Finds where each declaration of a file starts and ends, and what it declares.

This is no C++ parser. It reads just enough to tell host code from device code.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from gpubench.compile.source.macros import Macros
from gpubench.compile.source.tokens import Token

_CLOSER = {"(": ")", "[": "]", "{": "}"}
_CLASS_KEYS = ("struct", "class", "union", "enum")
# A parenthesis after one of these opens no parameter list.
_SPECIFIERS = frozenset(
    {
        *("__launch_bounds__", "__cluster_dims__", "__maxnreg__", "__align__", "__attribute__"),
        *("__declspec", "_Pragma", "alignas", "decltype", "explicit", "requires", "sizeof"),
        "static_assert",
    }
)


@dataclass(eq=False)
class Declaration:
    # A "macro" stands for whole declarations. "other" covers types, aliases and variables.
    kind: Literal["function", "other", "macro"] = "other"
    # The namespaces around it, with "" for an anonymous one.
    scope: tuple[str, ...] = ()
    tokens: Sequence[Token] = ()
    # The words outside all brackets, up to the body or initialiser: specifiers, type and name.
    head: list[str] = field(default_factory=list)
    # What it may declare. An operator has no name, and nor has what a macro names.
    names: set[str] = field(default_factory=set)
    # What stands between a function's parentheses.
    parameters: Sequence[Token] = ()
    # What stands between its braces; None for a prototype, or for anything but a function.
    body: Sequence[Token] | None = None
    members: list["Declaration"] = field(default_factory=list)

    @property
    def qualified_name(self) -> str:
        return "::".join([*filter(None, self.scope), *self.names])


def unclosed_brace(tokens: Sequence[Token]) -> Token | None:
    """The last opening brace that nothing closes."""
    opened = []
    for token in tokens:
        if token.text == "{":
            opened.append(token)
        elif token.text == "}":
            del opened[-1:]
    return opened[-1] if opened else None


def declarations(tokens: Sequence[Token], macros: Macros) -> list[Declaration]:
    """The declarations at namespace scope, in order."""
    return _Reader(tokens, macros).read_all(0, len(tokens))


def split_list(tokens: Sequence[Token]) -> list[list[str]]:
    """The items of a parameter list."""
    items: list[list[str]] = [[]]
    depth = 0
    for text in (token.text for token in tokens):
        if text in ("(", "[", "{", "<"):
            depth += 1
        elif text in (")", "]", "}", ">"):
            depth -= 1
        if text == "," and depth == 0:
            items.append([])
        else:
            items[-1].append(text)
    return [item for item in items if item not in ([], ["void"])]


class _Reader:
    """Walks over a file's tokens. Every `index` is a position among them."""

    def __init__(self, tokens: Sequence[Token], macros: Macros) -> None:
        self.tokens = tokens
        # Padded, so that looking one token back or two ahead is always safe.
        self.text = [token.text for token in tokens] + ["", "", ""]
        self.macros = macros
        # For each opening bracket, the position of the one that closes it.
        self.partner: dict[int, int] = {}
        opened: list[int] = []
        for index, text in enumerate(self.text):
            # A missing parenthesis must not keep the braces around it from pairing.
            while text == "}" and opened and self.text[opened[-1]] != "{":
                opened.pop()
            if text in _CLOSER:
                opened.append(index)
            elif opened and text == _CLOSER[self.text[opened[-1]]]:
                self.partner[opened.pop()] = index

    def after(self, index: int) -> int:
        """The position after a token, or after the whole group that it opens."""
        return self.partner.get(index, index) + 1

    def read_all(self, index: int, end: int) -> list[Declaration]:
        """The declarations up to `end`, with those inside namespaces."""
        found = []
        scopes: list[tuple[str, ...]] = [()]
        while index < end:
            text = self.text[index]
            if text == "}" and len(scopes) > 1:
                scopes.pop()
            if text in (";", "}", ":", "public", "private", "protected"):
                index += 1
            elif brace := self.scope_brace(index):
                scopes.append(scopes[-1] + self.namespaces_opened(index, brace))
                index = brace + 1
            else:
                declaration = Declaration(scope=scopes[-1])
                stop = self.macro_call(index, declaration) or self.read(index, end, declaration)
                if any(name in self.macros for name in declaration.names):
                    declaration.names = set()
                declaration.tokens = self.tokens[index:stop]
                found.append(declaration)
                index = stop
        return found

    def namespaces_opened(self, index: int, brace: int) -> tuple[str, ...]:
        """`namespace a::b {` opens two, `namespace {` one with no name, and `extern "C" {` none."""
        if self.text[index] == "extern":
            return ()
        words = (word for word in self.text[index:brace] if word.isidentifier())
        return tuple(word for word in words if word not in ("inline", "namespace")) or ("",)

    def scope_brace(self, index: int) -> int | None:
        """The brace of a namespace or an `extern "C"` block that starts here."""
        if self.text[index] == "extern" and self.text[index + 2] == "{":
            return index + 2
        if self.text[index] == "inline":
            index += 1
        if self.text[index] != "namespace":
            return None
        while self.text[index].isidentifier() or self.text[index] == "::":
            index += 1
        return index if self.text[index] == "{" else None

    def macro_call(self, index: int, declaration: Declaration) -> int | None:
        """Reads a macro that stands for whole declarations, and so needs no semicolon."""
        name = self.text[index]
        bodies = self.macros.text([name]) if name in self.macros else ""
        if not any(mark in bodies for mark in (";", "{", "}", "_Pragma")):
            return None
        stop = self.after(index + 1) if self.text[index + 1] == "(" else index + 1
        if self.text[stop] == "{":
            return None
        declaration.kind = "macro"
        declaration.head = self.text[index:stop]
        return stop

    def read(self, index: int, end: int, declaration: Declaration) -> int:
        """Fills in the declaration that starts here, and returns where it stops."""
        # The depth in template brackets, and whether we are past a `=` or in a list of bases.
        angles = 0
        initialiser = bases = False
        while index < end and (text := self.text[index]) != ";":
            if initialiser:
                # An alias declares one name, whatever commas its template arguments have.
                initialiser = text != "," or "using" in declaration.head
            elif text in ("<", ">"):
                angles = max(0, angles + (1 if text == "<" else -1))
            elif angles and text == "{" and self.text[index - 1] == ")":
                # A less-than sign in the head was taken for a bracket.
                return self.function(index, end, declaration, name="")
            elif angles:
                if text in ("__device__", "__global__"):
                    declaration.head.append(text)
            elif text == "operator":
                return self.function(self.operator_parameters(index, end), end, declaration, "")
            elif text == "(" and self.opens_parameters(index, declaration):
                name = "".join(declaration.head[-1:]) if self.text[index - 1] != ")" else ""
                return self.function(index, end, declaration, name)
            elif text == "(" and self.text[index + 1] in ("*", "&"):
                declaration.names.add(self.text[index + 2])
            elif text == "{":
                self.class_body(index, declaration)
            elif text.isidentifier() and not bases:
                self.add_word(index, declaration)
            initialiser |= text == "=" and not angles
            bases = (bases or text == ":") and text != "{"
            index = self.after(index)
        return min(index + 1, end)

    def add_word(self, index: int, declaration: Declaration) -> None:
        """Adds a word to the head, and to the names if what follows marks it as one."""
        text, following = self.text[index : index + 2]
        ends_name = following in ("=", ";", ",", "[", "{", ":", "final", "__attribute__")
        specialised = following == "<" and "template" in declaration.head and text != "template"
        is_directive = declaration.head[:2] == ["using", "namespace"]
        if (ends_name or specialised) and not is_directive:
            declaration.names.add(text)
        declaration.head.append(text)

    def opens_parameters(self, index: int, declaration: Declaration) -> bool:
        """Whether this parenthesis starts the parameters of a function that is being declared."""
        before = self.text[index - 1]
        if before in _SPECIFIERS or self.text[index + 1] in ("*", "&"):
            return False
        if before in self.macros:
            # It is an attribute, or part of a name, unless the declaration's head ends here.
            is_class = any(key in declaration.head for key in _CLASS_KEYS)
            ends = self.text[self.after(index)] in ("{", ";", "const", "noexcept", ":")
            return ends and not is_class and "typedef" not in declaration.head
        # The second parenthesis of `void (*callback)(int)` belongs to a variable.
        is_pointer = before == ")" and declaration.names
        return not is_pointer and "typedef" not in declaration.head

    def class_body(self, index: int, declaration: Declaration) -> None:
        """Reads the values of an enum, or the members of a class."""
        inside = range(index + 1, self.after(index) - 1)
        if "enum" in declaration.head:
            declaration.names |= {self.text[i] for i in inside if self.text[i - 1] in ("{", ",")}
        elif set(_CLASS_KEYS) & set(declaration.head):
            declaration.members += self.read_all(inside.start, inside.stop)

    def operator_parameters(self, index: int, end: int) -> int:
        """The position of the parenthesis that starts an operator's parameters."""
        # `operator()` has a pair of parentheses in its name.
        index += 2
        while index < end and self.text[index] != "(":
            index += 1
        return index

    def function(self, index: int, end: int, declaration: Declaration, name: str) -> int:
        """Reads on from the parenthesis that opens a function's parameters."""
        declaration.kind = "function"
        declaration.names = {name} if name else set()
        declaration.parameters = self.tokens[index + 1 : self.after(index) - 1]
        member_initialisers = False
        while index < end and self.text[index] != ";":
            text, before, start = self.text[index], self.text[index - 1], index
            member_initialisers |= text == ":"
            index = self.after(index)
            is_body = text == "{" and (not member_initialisers or before in (")", "}", "."))
            if is_body and self.text[index] != "catch":
                declaration.body = self.tokens[start + 1 : index - 1]
                return index
            if text in ("__device__", "default", "delete"):
                declaration.head.append(text)
        return min(index + 1, end)

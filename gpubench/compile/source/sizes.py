"""Guesses sizes from a file's host code, and spells them as an experiment's expressions."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from gpubench.compile.source.program import Program
from gpubench.compile.source.reading import Call, Code, Function, items_of, nested
from gpubench.compile.source.tokens import lex
from gpubench.errors import InputError
from gpubench.expressions import Evaluator, parse

_CEILING = re.compile(r"(?i)_?(ceil_?div|div_?ceil|cdiv|i?div_?(round_?)?up)")
_SIZES = {"char": 1, "short": 2, "half": 2, "__half": 2, "int": 4, "float": 4, "double": 8}
_SIZEOF = r"sizeof \( [^()]* \)"
_CAST = r"(?<!sizeof )\( (?:unsigned|int|long|size_t)(?: \w+)? \) (?=[\w(])"
_PRODUCT = re.compile(r"\w+( \* \w+)*")
# How many calls, or definitions, are followed.
_DEPTH = 4


class SizeGuesser:
    """Follows calls and assignments in the host code, back to the sizes that `main` uses.

    `known` maps pieces of C++ to the experiment's parameters. If the code calls `f(B * T)` and
    `f` names that argument `n`, it is `{"B * T": "n"}`.
    """

    def __init__(self, program: Program, code: Code) -> None:
        self._code = code
        lexed = [lex(file.text) for file in program.files]
        self._text = " ".join(token.text for one in lexed for token in one.tokens)
        defines = (d.rest for one in lexed for d in one.directives if d.name == "define")
        pairs = (found for rest in defines if (found := re.fullmatch(r"(\w+) (.+)", rest)))
        self._macros = {
            pair[1]: " ".join(token.text for token in lex(pair[2]).tokens) for pair in pairs
        }

    def known_at(self, call: Call, names: Collection[str]) -> dict[str, str]:
        """A `known` for the call: what it passes for the callee's parameters of these names."""
        callee = self._code.callee_of(call)
        given = call.by_parameter(callee).items() if callee else ()
        return {text: name for name, text in given if name in names and not text[0].isdigit()}

    def allocated_count(self, function: str, array: str, names: Collection[str]) -> str | None:
        """The count of elements that `cudaMalloc` is given for that parameter of the function."""
        allocations = [
            call
            for allocator in ("cudaMalloc", "cudaMallocManaged", "cudaMallocAsync")
            for call in self._code.calls_of(allocator)
            if len(call.arguments) > 1
        ]
        same = {name: name for name in names}
        for caller, variable, known in self._callers(function, array, same):
            for call in (call for call in allocations if call.caller is caller):
                if re.fullmatch(rf".*& {variable}(?: \))?", call.arguments[0]):
                    return self._count(call, known)
        # The calls cannot be followed, as through a table of functions, but the name may tell.
        for call in allocations:
            if re.fullmatch(rf".*& {_like(array)}(?: \))?", call.arguments[0]):
                for other in call.caller.calls:
                    same = self.known_at(other, names) | same
                return self._count(call, same)
        return None

    def index_limit(self, function: str, array: str, names: Collection[str]) -> str | None:
        """What the host's random integers for that array stay below, as indices must."""
        name = _like(array)
        drawn = rf"\b{name} (?:\[ \w+ \] = rand \( \) %|= \w*rand\w*int\w* \( [^,;]*,) (\w+) [;)]"
        for caller, _, known in self._callers(function, array, {name: name for name in names}):
            if found := re.search(drawn, caller.body):
                return self.expression(found[1], Call(caller, "", "", [], [], caller.body), known)
        return None

    def integer_value(self, function: str, parameter: str, depth: int = _DEPTH) -> int | None:
        """What the file passes for that parameter, if it is a constant that could be a size."""
        for call in self._code.calls_of(function) if depth else ():
            given = call.by_parameter(self._code.functions[function]).get(parameter, "")
            used = call.caller.parameters.keys() & self._expanded(given, call, ()).split()
            values = {name: self.integer_value(call.caller.name, name, depth - 1) for name in used}
            known = {name: str(value) for name, value in values.items() if value}
            with suppress(InputError):
                found = Evaluator()(self.expression(given, call, known) or "0", {})
                if isinstance(found, int) and found > 0:
                    return found
        return None

    def float_value(self, function: str, parameter: str, depth: int = _DEPTH) -> float | None:
        """The literal that the file passes for a floating-point parameter, or else its default."""
        own = self._code.functions[function]
        for call in self._code.calls_of(function) if depth else ():
            given = call.by_parameter(own).get(parameter, "")
            if given in call.caller.parameters:
                found = self.float_value(call.caller.name, given, depth - 1)
            else:
                found = _literal(self._definition(given, call) or given)
            if found is not None:
                return found
        return _literal(own.defaults.get(parameter, ""))

    def _callers(
        self, function: str, array: str, known: Mapping[str, str], depth: int = _DEPTH
    ) -> Iterator[tuple[Function, str, dict[str, str]]]:
        """Each function up the chain of calls, with its name for the array and its own `known`."""
        for call in self._code.calls_of(function) if depth else ():
            given = call.by_parameter(self._code.functions[function])
            variable = re.fullmatch(r"(?:\( [^()]*\* \) )?(\w+)", given.get(array, ""))
            if not variable:
                continue
            here: dict[str, str] = {}
            for text, name in known.items():
                # A constant that happens to equal a size does not grow with it.
                if all(word in given or not word.isidentifier() for word in text.split()):
                    passed = " ".join(_factor(given.get(word, word)) for word in text.split())
                    if not re.fullmatch(r"[\d *]+", passed):
                        here[passed] = name
            expanded = {self._expanded(text, call, ()): name for text, name in here.items()}
            yield call.caller, variable[1], expanded | here
            yield from self._callers(call.caller.name, variable[1], expanded, depth - 1)

    def _count(self, allocation: Call, known: Mapping[str, str]) -> str | None:
        """The elements that a call of `cudaMalloc` asks for, as a product of sizes."""
        size = self._definition(allocation.arguments[1], allocation) or allocation.arguments[1]
        size = self._expanded(size, allocation, known)
        count = re.sub(rf" \* {_SIZEOF}|{_SIZEOF} \* ", "", size)
        if count == size:
            return "1" if re.fullmatch(_SIZEOF, size) else None
        count = re.sub(_CAST, "", count)
        if not _PRODUCT.fullmatch(count):
            return self.expression(count, allocation, known)
        # Several factors may be one size, as when `B * T` is passed for `N`.
        factors: list[str] = count.split(" * ")
        products = {text: text.split(" * ") for text in known if _PRODUCT.fullmatch(text)}
        for text, parts in sorted(products.items(), key=lambda pair: -len(pair[1])):
            if Counter(parts) <= Counter(factors):
                factors[factors.index(parts[0])] = text
                for part in parts[1:]:
                    factors.remove(part)
        axes = [self.expression(factor, allocation, known) for factor in factors]
        return None if None in axes else " * ".join(_axis(axis) for axis in axes if axis)

    def _expanded(self, text: str, call: Call, kept: Collection[str]) -> str:
        """The text, with each variable that is a product of others replaced by that product."""

        def meaning(word: str) -> str:
            value = re.sub(_CAST, "", "" if word in kept else self._definition(word, call) or "")
            is_product = _PRODUCT.fullmatch(re.sub(_SIZEOF, "size", value))
            return value if is_product and re.search(r"\b[^\d\W]", value) else word

        if re.search(r"[/%]", text):
            return text
        for _ in range(_DEPTH):
            text = " ".join(map(meaning, text.split()))
        return text

    def dimensions(self, text: str, call: Call, known: Mapping[str, str]) -> list[str] | None:
        """A number or a `dim3` at that call, as an expression over the values of `known`."""
        if text not in known:
            text = self._definition(text, call) or text
        inside = re.fullmatch(r"(?:dim3 [({]|\{) (.*)", text)
        parts = [
            self.expression(item, call, known)
            for item in (items_of(inside[1]) if inside else [text])
        ]
        return None if None in parts or not 1 <= len(parts) <= 3 else list(filter(None, parts))

    def expression(self, text: str, call: Call, known: Mapping[str, str]) -> str | None:
        """C++ arithmetic on integers, as an experiment spells it. None if that cannot be done."""
        with suppress(LookupError, InputError, RecursionError):
            result = self._translated(text, call, known)
            parse(result)
            return result
        return None

    def _translated(self, text: str, call: Call, known: Mapping[str, str]) -> str:
        """As `expression`, but raises `LookupError` for what it cannot translate."""
        if text in known:
            return known[text]
        text = re.sub(_CAST, "", text)
        text = re.sub(r"sizeof \( (\w+) \)", lambda found: str(_SIZES[found[1]]), text)
        parts, tokens = [], iter(re.findall(r"\w+ \. [xyz]\b|\w+ \(|> >|\S+", text))
        for token in tokens:
            name, _, rest = token.partition(" ")
            if rest == "(":
                inside = items_of(" ".join(_until_closed(tokens)))
                parts.append(
                    _applied(name, [self._translated(item, call, known) for item in inside])
                )
            elif rest.startswith("."):
                parts.append(
                    _grouped([*(self.dimensions(name, call, known) or ())]["xyz".index(rest[-1])])
                )
            elif token.isidentifier():
                meaning = token if token in known else self._definition(token, call)
                if meaning is None:
                    raise LookupError
                parts.append(_grouped(self._translated(meaning, call, known)))
            else:
                parts.append({"/": "//", "> >": ">>"}.get(token, token.rstrip("uUlL")))
        return " ".join(parts).replace("( ", "(").replace(" )", ")")

    def _definition(self, name: str, call: Call) -> str | None:
        """What the variable was last set to before the call, or else a constant's value."""
        if not name.isidentifier():
            return None
        if name in self._macros:
            return self._macros[name]
        places = [(call.before, rf"\b{name} = (?!=)|\bdim3 (?:[^;]*, )?{name} (?=[({{])")]
        if name not in call.caller.parameters:
            places.append((self._text, rf"\bconst(?:expr)? [\w ]+ {name} = "))
        for code, pattern in places:
            for found in reversed(list(re.finditer(pattern, code))):
                # Empty if the call is itself what the variable is being set to.
                for value in items_of(code[found.end() :])[:1]:
                    return f"dim3 {value}" if found[0].startswith("dim3") else value
        return None


def _like(array: str) -> str:
    """A pattern for the usual names of an array's copies on the host and the device."""
    return rf"(?:[dh]_?|dev_|device_|host_)?{array}(?:_[dh]|_dev|_gpu|_host)?"


def _factor(text: str) -> str:
    """C++, in parentheses if it could not otherwise stand in a product."""
    return text if " " not in text or _PRODUCT.fullmatch(text) else f"( {text} )"


def _axis(expression: str) -> str:
    """The same for an experiment's expression."""
    return expression if _PRODUCT.fullmatch(expression) else f"({expression})"


def _literal(text: str) -> float | None:
    found = re.fullmatch(r"(-?[\d.]+(?:[eE][-+]?\d+)?)[fF]?", text.replace(" ", ""))
    return float(found[1]) if found else None


def _until_closed(tokens: Iterator[str]) -> list[str]:
    return [token for token, _ in nested(tokens)]


def _grouped(expression: str) -> str:
    return expression if re.fullmatch(r"\w+", expression) else f"({expression})"


def _applied(function: str, arguments: Sequence[str]) -> str:
    """A call of a well-known C++ function, as an experiment spells it."""
    if _CEILING.fullmatch(function) and len(arguments) == 2:
        return "ceil({} / {})".format(*map(_grouped, arguments))
    if function in ("min", "max"):
        return f"{function}({', '.join(arguments)})"
    raise LookupError

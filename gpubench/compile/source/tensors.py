"""Guesses which functions of a PyTorch extension are launchers, and what tensors they take.

Code is read as its tokens with a space between each two.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpubench.compile.source.program import Program
from gpubench.compile.source.reading import Function, nested
from gpubench.compile.source.tokens import lex

_BINDINGS = re.compile(r"\b(?:PYBIND11_MODULE|TORCH_LIBRARY\w*) \( [^{]*\{ ")
# As in `def("f", &f)`, `def("f", f)`, `TORCH_FN(f)` and a project's own `BIND(f)`.
_BOUND_NAME = re.compile(r'(?:& |" , |\b[A-Z][A-Z_\d]+ \( )((?:\w+ :: )*[A-Za-z_]\w*) [,)]')
# By NumPy's name, the words that stand for a type of element in C++ and in PyTorch.
_DTYPE_WORDS = {
    "float32": "float kFloat32 kFloat Float f32",
    "float16": "half __half half2 Half kHalf kFloat16 f16",
    "bfloat16": "__nv_bfloat16 nv_bfloat16 BFloat16 kBFloat16 bf16",
    "float64": "double kFloat64 kDouble Double f64",
    "int32": "int int32_t kInt32 kInt Int i32",
    "int64": "int64_t long kInt64 kLong Long i64",
    "int8": "int8_t kInt8 kChar i8",
    "uint8": "uint8_t kUInt8 kByte u8",
    "bool": "bool kBool",
}
_DTYPES = {word: dtype for dtype, words in _DTYPE_WORDS.items() for word in words.split()}


@dataclass(frozen=True)
class TensorGuess:
    dtype: str
    rank: int


def tensor_launchers(program: Program) -> list[str]:
    """The functions that the file binds to Python. Without bindings, those that take tensors."""
    if bound := list(dict.fromkeys(_bound_names(program))):
        return bound
    functions = map(Function, program.host_functions())
    return [
        function.declaration.qualified_name
        for function in functions
        if re.search(r"\bTensor\b", " ".join(function.parameters.values()))
    ]


def guess_tensor(launcher: str, body: str, name: str) -> TensorGuess:
    """`body` is empty for a launcher that a macro makes, whose name is then all that tells."""
    uses = (
        # A check, as by a macro or with `scalar_type()`.
        rf"\b{name} (?:,|\. (?:dtype|scalar_type) \( \) (?:= =|! =|,)) (?:\w+ :: )+(\w+)",
        rf"\b{name} \. \w*(?:data_ptr|accessor\d*|data) < (?:const )?(?:\w+ :: )*(\w+)",
        rf"\b(\w+) \* (?:> \(|\)) {name} \. \w*data_ptr",
    )
    words = [word for pattern in uses for word in re.findall(pattern, body)]
    words += re.findall(r"(?<![a-z])b?[fiu]\d+", launcher)
    dtype = next((_DTYPES[word] for word in words if word in _DTYPES), "float32")
    axes = re.findall(rf"\b{name} \. size \( (\d) \)", body)
    return TensorGuess(dtype, rank=max(map(int, axes), default=-1) + 1)


def _bound_names(program: Program) -> Iterator[str]:
    tokens = [token.text for file in program.files for token in lex(file.text).tokens]
    text = " ".join(tokens)
    for start in _BINDINGS.finditer(text):
        # The statements lie one level deep, so that no semicolon ends the search.
        inside = nested(iter(["{", *text[start.end() :].split(" ")]))
        body = []
        for token, depth in inside:
            if not depth:
                break
            body.append(token)
        yield from (name.replace(" ", "") for name in _BOUND_NAME.findall(" ".join(body)))

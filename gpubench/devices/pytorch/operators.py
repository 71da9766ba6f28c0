"""Tells from its source whether a module registers a PyTorch operator.

Operators belong to the whole process, and a second one of the same name replaces the first.
"""

import re

_REGISTRATION = re.compile(
    rb"^[^#\n]*(custom_op|triton_op|\blibrary\.(Library|define|impl)|ops\.load_library)\s*\(",
    re.MULTILINE,
)


def registers_operator(source: bytes) -> bool:
    return bool(_REGISTRATION.search(source))

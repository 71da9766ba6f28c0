"""`function:` is a Python function in case.py that returns its outputs, or writes them."""

from gpubench.variants.functions.variant import FunctionVariant

VARIANT = FunctionVariant

"""One file for each kind of variant.

A file's name is the key that chooses its kind, and its `VARIANT` is the kind's class.
"""

from importlib import import_module
from pkgutil import iter_modules

from gpubench.variants.variant import Variant

DEFAULT = "kernel"


def classes() -> dict[str, type[Variant]]:
    """Each kind's class, by the key that chooses it."""
    names = [module.name for module in iter_modules(__path__)]
    return {name: import_module(f"{__name__}.{name}").VARIANT for name in names}

"""Calls into the CUDA driver, for what CuPy does not offer."""

from typing import Any


class DriverError(RuntimeError):
    """The message is the driver's name for the error."""


def checked(reply: tuple[Any, ...]) -> Any:
    """The value, if any, from a call of `cuda.bindings.driver`."""
    error, *values = reply
    if int(error):
        raise DriverError(error.name)
    return values[0] if values else None

"""The switches of a CUDA context and of our stream."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import cupy
from cuda.bindings import driver

from gpubench.devices.cuda.driver import DriverError, checked
from gpubench.devices.switches import Switch

_LIMITS = ("CU_LIMIT_PERSISTING_L2_CACHE_SIZE", "CU_LIMIT_MAX_L2_FETCH_GRANULARITY")
_WINDOW = driver.CUstreamAttrID.CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW
_WINDOW_FIELDS = ("base_ptr", "num_bytes", "hitRatio", "hitProp", "missProp")


def cuda_switches(stream: cupy.cuda.Stream) -> list[Switch]:
    """Those that this card has."""
    return [switch for switch in _candidates(stream) if _exists(switch)]


def _exists(switch: Switch) -> bool:
    try:
        switch.get()
    except DriverError:
        return False
    return True


def _candidates(stream: cupy.cuda.Stream) -> Iterator[Switch]:
    handle = driver.CUstream(stream.ptr)

    def when_idle(setter: Callable[..., object], *arguments: object) -> None:
        # A limit changes at once, not in stream order.
        stream.synchronize()
        setter(*arguments)

    def window() -> tuple[Any, ...]:
        value = checked(driver.cuStreamGetAttribute(handle, _WINDOW))
        return attrgetter(*_WINDOW_FIELDS)(value.accessPolicyWindow)

    def set_window(fields: tuple[Any, ...]) -> None:
        value = driver.CUstreamAttrValue()
        for name, field in zip(_WINDOW_FIELDS, fields, strict=True):
            setattr(value.accessPolicyWindow, name, field)
        checked(driver.cuStreamSetAttribute(handle, _WINDOW, value))

    for name in _LIMITS:
        limit = getattr(driver.CUlimit, name)
        get = partial(_value, driver.cuCtxGetLimit, limit)
        yield Switch(name, get, partial(when_idle, driver.cuCtxSetLimit, limit))
    get = partial(_value, driver.cuCtxGetCacheConfig)
    yield Switch("cache config", get, partial(when_idle, driver.cuCtxSetCacheConfig))
    yield Switch("persisting window", window, partial(when_idle, set_window))


def _value(get: Callable[..., tuple[Any, ...]], *arguments: object) -> Any:
    return checked(get(*arguments))

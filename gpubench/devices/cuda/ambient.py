"""Settings of the process that one variant could leave behind for the next."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from operator import attrgetter
from types import ModuleType
from typing import Any

import cupy
from cuda.bindings import driver

from gpubench.devices.cuda.driver import DriverError, checked

_LIMITS = ("CU_LIMIT_PERSISTING_L2_CACHE_SIZE", "CU_LIMIT_MAX_L2_FETCH_GRANULARITY")
_WINDOW = driver.CUstreamAttrID.CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW
_WINDOW_FIELDS = ("base_ptr", "num_bytes", "hitRatio", "hitProp", "missProp")


@dataclass(frozen=True)
class _Setting:
    name: str
    get: Callable[[], Any]
    set: Callable[[Any], object]
    # Its value for a variant that ran before the library was imported.
    default: Any = None


class Ambient:
    """Gives each variant the settings that its own set-up made, and no other's."""

    def __init__(self, stream: cupy.cuda.Stream) -> None:
        self._stream, self._handle = stream, driver.CUstream(stream.ptr)
        # What held before a variant's host code ran. None while none has.
        self._common: dict[str, Any] | None = None
        self._known = cache(lambda *state: list(self._find(*state)))

    def read(self) -> dict[str, Any]:
        values = {}
        for setting in self._settings():
            try:
                values[setting.name] = setting.get()
            except (DriverError, RuntimeError):
                # A card may lack a setting, and PyTorch hides one that its newer API has set.
                continue
        return values

    def enter(self, own: dict[str, Any] | None) -> None:
        if own is None and self._common is None:
            return
        now = self.read()
        common = self._common or now
        wanted = common | (own or {})
        for setting in self._settings():
            value = wanted.get(setting.name, setting.default)
            if now.get(setting.name, value) != value:
                # A limit changes at once, not in stream order.
                self._stream.synchronize()
                setting.set(value)
        self._common = None if own is None else common

    def _settings(self) -> list[_Setting]:
        torch = sys.modules.get("torch")
        return self._known(torch, bool(torch and torch.cuda.is_initialized()))

    def _find(self, torch: ModuleType | None, on_card: bool) -> Iterator[_Setting]:
        for name in _LIMITS:
            limit = getattr(driver.CUlimit, name)
            get = partial(_value, driver.cuCtxGetLimit, limit)
            yield _Setting(name, get, partial(driver.cuCtxSetLimit, limit))
        get = partial(_value, driver.cuCtxGetCacheConfig)
        yield _Setting("cache config", get, driver.cuCtxSetCacheConfig)
        yield _Setting("window", self._window, self._set_window)
        if torch:
            get, put = torch.get_float32_matmul_precision, torch.set_float32_matmul_precision
            yield _Setting("matmul", get, put, "highest")
            yield _Setting("grad", torch.is_grad_enabled, torch.set_grad_enabled, True)
            for name, default in (("allow_tf32", True), ("benchmark", False)):
                where = torch.backends.cudnn, name
                yield _Setting(name, partial(getattr, *where), partial(setattr, *where), default)
            if on_card:
                default = torch.cuda.default_stream()
                get = partial(torch.cuda.current_stream, default.device_index)
                yield _Setting("stream", get, torch.cuda.set_stream, default)

    def _window(self) -> tuple[Any, ...]:
        value = checked(driver.cuStreamGetAttribute(self._handle, _WINDOW))
        return attrgetter(*_WINDOW_FIELDS)(value.accessPolicyWindow)

    def _set_window(self, fields: tuple[Any, ...]) -> None:
        value = driver.CUstreamAttrValue()
        for name, field in zip(_WINDOW_FIELDS, fields, strict=True):
            setattr(value.accessPolicyWindow, name, field)
        checked(driver.cuStreamSetAttribute(self._handle, _WINDOW, value))


def _value(get: Callable[..., tuple[Any, ...]], *arguments: object) -> Any:
    return checked(get(*arguments))

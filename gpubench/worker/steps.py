"""The steps of one batch: each is announced before it starts, and any error becomes a `Failure`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from gpubench.check.dataset import Dataset
from gpubench.devices.protocol import Device
from gpubench.devices.pytorch import cpp_extension
from gpubench.devices.pytorch.memory import ran_out
from gpubench.errors import Failure, Skip
from gpubench.findings.functions import NoBackwardPass
from gpubench.findings.worker import ExtensionErrors, OutOfMemory, Raised, SkippedByUser
from gpubench.model import Activity, Build, Kernel, Point, Status
from gpubench.usercode import describe
from gpubench.variants.bound import BindContext, BoundVariant
from gpubench.variants.variant import Compiled, Configuration
from gpubench.worker.messages import Batch


class Corrupted(Exception):
    """The device, or the data on it, can no longer be trusted. Its arguments are the causes."""


class Steps:
    """One serves all the batches of a worker. `batch` is the present one."""

    batch: Batch

    def __init__(
        self,
        device: Device,
        functions: Mapping[str, Callable[..., Any]],
        send: Callable[[object], None],
    ) -> None:
        self.device, self.functions, self.send = device, functions, send
        self.activity = Activity("starting")

    @property
    def is_replaceable(self) -> bool:
        """Whether a new process can take over. With `measure`, this one is the user's own."""
        return self.batch.experiment.given is None

    def announce(self, activity: Activity) -> None:
        """Tells the job which row to blame if the worker now crashes or hangs."""
        self.activity = activity
        self.send(activity)

    def values_of(self, point: Point) -> dict[str, Any]:
        """The point with the paths and objects that its values stand for."""
        experiment, values = self.batch.experiment, dict[str, Any](point)
        for name, value in point.items():
            if name in experiment.objects:
                values[name] = experiment.objects[name][value]
            elif isinstance(value, str) and value in experiment.files:
                values[name] = str(experiment.files[value])
        return values

    def bind(
        self,
        configuration: Configuration,
        compiled: Compiled,
        data: Dataset,
        more_functions: Mapping[str, Callable[..., Any]] | None = None,
    ) -> BoundVariant:
        if self.batch.mode != "forward" and not configuration.variant.is_function:
            raise Failure(Status.SKIPPED, NoBackwardPass(self.batch.mode))
        self.device.enter(None)
        if folders := self.batch.extension_folders:
            rows = (row for row, (each, _) in self.batch.rows.items() if each == configuration)
            cpp_extension.build_in(folders.get(next(rows, -1)))
        context = BindContext(
            configuration,
            compiled,
            data,
            self.values_of(configuration.knobs),
            {**self.functions, **more_functions} if more_functions else self.functions,
            self._compile,
            is_cold=(data.case.cache or self.batch.settings.timing) == "cold",
        )
        return configuration.variant.bind(context)

    def _compile(self, build: Build) -> Kernel:
        interrupted = self.activity
        self.announce(replace(interrupted, doing="compiling", allowance_s=0))
        kernel = _compile(build, self.device.info.arch)
        self.announce(interrupted)
        return kernel

    def as_failure(self, error: BaseException) -> Failure:
        if isinstance(error, Failure) and error.status is Status.CRASHED:
            return error
        try:
            # A fault on the GPU surfaces in whichever call comes next, and fails all later ones.
            self.device.synchronize()
        except Failure as crash:
            return crash
        if isinstance(error, Failure):
            return error
        if isinstance(error, Skip):
            return Failure(Status.SKIPPED, SkippedByUser(str(error)))
        if ran_out(error):
            return Failure(Status.SKIPPED, OutOfMemory(self.device.free_bytes(), str(error)))
        if log := cpp_extension.build_log(error):
            return Failure(Status.COMPILE_ERROR, ExtensionErrors(log))
        return Failure(Status.INVALID, Raised(describe(error, *self.batch.experiment.folders)))

    def unless_crashed(self, error: BaseException) -> Failure:
        """As `as_failure`, for an error that the caller can get past. A crash is raised."""
        failure = self.as_failure(error)
        if failure.status is Status.CRASHED:
            raise failure from None
        return failure


@cache
def _compile(build: Build, arch: str) -> Kernel:
    from gpubench.compile.kernel import compile_kernel

    return compile_kernel(build, arch)

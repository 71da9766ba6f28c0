"""A launcher in a PyTorch extension. It is called, checked and timed as a Python function is."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from inspect import Parameter, Signature
from typing import Any

from gpubench.compile.library import OPTIONAL_TENSOR, TENSOR
from gpubench.devices.arrays import is_array
from gpubench.devices.protocol import Action
from gpubench.devices.pytorch import extensions
from gpubench.errors import Failure
from gpubench.findings.launcher import NotATensor
from gpubench.model import Member, Status
from gpubench.variants.bound import BindContext
from gpubench.variants.functions.bound import BoundFunction
from gpubench.variants.launching import Launching


class BoundExtension(Launching, BoundFunction):
    def __init__(self, context: BindContext) -> None:
        assert context.compiled.library
        parameters = context.compiled.library.given_parameters
        self._tensors = [each for each in parameters if _is_tensor(each)]
        self._others = [each for each in parameters if not _is_tensor(each)]
        function = self._as_function(parameters, context.configuration.variant.entry)
        functions = {**context.functions, context.configuration.variant.entry: function}
        super().__init__(replace(context, functions=functions))
        if self.device.info.kind != "host":
            extensions.load()

    def action(self, values: Mapping[str, Any]) -> Action:
        self._check_arguments(values)
        self.stop_without_gpu()
        return super().action(values)

    def copies_share_no_memory(self) -> bool:
        has_inputs = any(slot.first is not None for slot in self.arguments.arrays().values())
        return has_inputs and not (self.keeps_device_memory or self.library.has_host_state)

    def _check_arguments(self, values: Mapping[str, Any]) -> None:
        binder, launcher = self.binder(values), self.library.build.kernel
        self.refuse_unknown_args()
        for parameter in self._others:
            self.pack(parameter, binder)
        for parameter in self._tensors:
            name = str(self.configuration.args.get(parameter.name, parameter.name))
            if parameter.type.spelling == OPTIONAL_TENSOR and values.get(name) is None:
                continue
            value = binder.lookup(name, f"the launcher {launcher}")
            if value is not None and not is_array(value):
                raise Failure(Status.INVALID, NotATensor(launcher, name))

    def _as_function(self, parameters: list[Member], name: str) -> Callable[..., Any]:
        """A Python function with the launcher's parameters. It returns the launcher's tensors."""

        def function(**values: Any) -> Any:
            return self._call(values)

        function.__name__ = function.__qualname__ = name
        vars(function)["__signature__"] = Signature(list(map(_python_parameter, parameters)))
        return function

    def _call(self, values: Mapping[str, Any]) -> Any:
        tensors = {parameter: values.get(parameter.name) for parameter in self._tensors}
        arrays = [values[each.name] for each in self._others if is_array(values[each.name])]
        addresses = (
            *(tensor.data_ptr() for tensor in tensors.values() if tensor is not None),
            *map(self.device.address, arrays),
        )
        binder = self.binder(values)
        packed = {each: extensions.packed(tensor) for each, tensor in tensors.items()}
        for each in self._others:
            packed[each] = self.pack_value(each, each.name, values[each.name], binder)
        instance = self.instance_for(addresses)
        instance.call(packed)
        results = tuple(map(extensions.returned_tensor, instance.take_results()))
        if len(results) == 1:
            return results[0]
        return results or None


def _is_tensor(parameter: Member) -> bool:
    return parameter.type.spelling in (TENSOR, OPTIONAL_TENSOR)


def _python_parameter(parameter: Member) -> Parameter:
    python = Parameter(parameter.name, Parameter.KEYWORD_ONLY)
    if _is_tensor(parameter):
        python = python.replace(annotation="Tensor")
    if parameter.type.spelling == OPTIONAL_TENSOR:
        python = python.replace(default=None)
    return python

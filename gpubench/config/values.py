"""The types of the config's values, each with the checks and conversions that pydantic applies."""

import keyword
import math
import shlex
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationError,
    WrapValidator,
)

from gpubench.expressions import RESERVED
from gpubench.model import PROVIDED, Value


def shown(value: Any) -> str:
    """A wrong value, as a message quotes it."""
    return "nothing" if value is None else f"{value!r:.60}"


def listed(value: Any) -> Any:
    """A list as it is, and any other value as a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def distinct(values: tuple[Value, ...]) -> tuple[Value, ...]:
    """Refuses a list that is empty, or holds a value twice."""
    if not values:
        raise ValueError("the list is empty")
    if "???" in values:
        raise ValueError("??? asks for a value. Give one on the command line")
    # 1 and '1' would share a label in the results.
    for spellings in (values, map(str, values)):
        value, count = Counter(spellings).most_common(1)[0]
        if count > 1:
            raise ValueError(f"the value {value} is listed {count} times")
    return values


def _scalar(value: Any) -> Value:
    if not isinstance(value, Value) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError(f"expected a finite number or text, but found {shown(value)}")
    return value


def _dimensions(values: tuple[Value, ...]) -> tuple[Value, ...]:
    if not 1 <= len(values) <= 3:
        raise ValueError(f"expected one to three dimensions, but found {len(values)}")
    return values


def _true_false_or_best(value: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(value)
    except ValidationError:
        raise ValueError(f"expected true, false or best, but found {shown(value)}") from None


def _revision(value: Any) -> str:
    """A short commit hash may be all digits."""
    if type(value) not in (str, int) or value == "":
        raise ValueError(f"expected a git revision, in quotes if need be, but found {shown(value)}")
    return str(value)


def _check_level(value: Any) -> Any:
    if value is not True and value not in ("strict", "given"):
        raise ValueError(f"expected true, strict or given, but found {shown(value)}")
    return value


def _identifier(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("a name has only letters, digits and _, and starts with no digit")
    return name


def _parameter_name(name: str) -> str:
    if keyword.iskeyword(name) or name in (*PROVIDED, *RESERVED, "kernels"):
        raise ValueError(f"the name '{name}' is reserved; choose another")
    return _identifier(name)


def _split_options(value: Any) -> Any:
    """One text may hold several compiler options, unless it has an expression in braces."""
    return shlex.split(value) if isinstance(value, str) and "{" not in value else listed(value)


def _macro_value(value: Any) -> Any:
    """As with -D, a macro that is given no value is 1."""
    return 1 if value is None else value


def _tolerance(value: Any) -> Any:
    amounts = value.values() if isinstance(value, dict) else [value]
    for amount in amounts:
        if amount is not None and not (type(amount) in (int, float) and 0 <= amount < math.inf):
            raise ValueError(f"give a number, 0 or more, or one for each output, not {amount!r}")
    return value


Scalar = Annotated[Value, PlainValidator(_scalar)]
Scalars = Annotated[tuple[Scalar, ...], BeforeValidator(listed)]
Text = Annotated[str, PlainValidator(lambda value: str(_scalar(value)))]
Name = Annotated[str, AfterValidator(_identifier)]
Positive = Annotated[float, Field(gt=0, le=1e6, strict=True)]
Dimensions = Annotated[Scalars, AfterValidator(_dimensions)]
ParameterName = Annotated[str, AfterValidator(_parameter_name)]
Params = dict[ParameterName, Annotated[Scalars, AfterValidator(distinct)]]
MacroValue = Annotated[Scalar, BeforeValidator(_macro_value)]
Options = Annotated[tuple[Text, ...], BeforeValidator(_split_options)]
Tolerance = Annotated[float | dict[str, float] | None, BeforeValidator(_tolerance)]
ProfileLevel = Annotated[bool | Literal["best"], WrapValidator(_true_false_or_best)]
CheckLevel = Annotated[bool | Literal["strict", "given"], PlainValidator(_check_level)]
Revision = Annotated[str, PlainValidator(_revision)]

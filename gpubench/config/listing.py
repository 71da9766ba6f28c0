"""The key `problems_from`: a function in case.py that lists the problems, as from a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gpubench.errors import InputError, suggest
from gpubench.usercode import call_by_name, case_functions, describe, taken_by

_KEY = "problems_from"


def with_listed_problems(config: dict[str, Any], folders: Sequence[Path]) -> dict[str, Any]:
    """The config with `problems` in place of that key, and of the parameters that it asks for.

    A run saves this form, so that `resume` and `rerun` see the same list.
    """
    config = dict(config)
    name = config.pop(_KEY, None)
    if name is None:
        return config
    if config.get("problems"):
        raise InputError(f"Give problems or {_KEY}, not both. ~{_KEY} removes the second.")
    params = config.get("params") or {}
    if not isinstance(params, dict):
        # Validation reports this.
        return config
    with case_functions(folders) as functions:
        if str(name) not in functions:
            offer = suggest(str(name), functions)
            raise InputError(f"{_KEY}: case.py has no function '{name}'. {offer}")
        taken = taken_by(functions[name], params)
        try:
            config["problems"] = list(call_by_name(functions[name], params))
        except Exception as error:
            raise InputError(describe(error, *folders)) from None
    config["params"] = {key: value for key, value in params.items() if key not in taken}
    return config

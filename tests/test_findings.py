"""Every finding is listed in the manual, and those of the check have words for both callers."""

import re
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import pytest

from gpubench import findings
from gpubench.findings import answers, binding, functions, worker, wrong
from gpubench.findings.finding import EXPERIMENT, Finding
from gpubench.inline.measure import MEASURE

for module in iter_modules(findings.__path__):
    import_module(f"{findings.__name__}.{module.name}")


def descendants(kind):
    return [each for child in kind.__subclasses__() for each in (child, *descendants(child))]


KINDS = [kind for kind in descendants(Finding) if kind.__module__.startswith("gpubench.")]
OF_THE_CHECK = [module.__name__ for module in (answers, binding, functions, worker, wrong)]
EXAMPLES = {str: "example", int: 1234, float: 0.75, bool: False, tuple[str, ...]: ("example",)}


def test_the_manual_lists_each_code_once():
    page = (Path(__file__).parents[1] / "docs/findings.md").read_text()
    listed = re.findall(r"`(\w+)`", page.partition("| --- |")[2])
    assert sorted(listed) == sorted({kind.code for kind in KINDS})


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.__module__ in OF_THE_CHECK])
def test_the_words_of_the_check_show_their_names_and_suit_the_caller(kind):
    types = [field.type for field in fields(kind.__new__(kind))]
    finding = kind(*(EXAMPLES.get(each, (7, 1)) for each in types))
    has_names = any(EXAMPLES.get(each) in ("example", ("example",)) for each in types)
    in_experiment, in_measure = finding.words(EXPERIMENT), finding.words(MEASURE)
    assert ("example" in in_experiment) == ("example" in in_measure) == has_names
    assert "measure(" not in in_experiment and "sanitize=" not in in_measure
    assert "check=False" not in in_measure

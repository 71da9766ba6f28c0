import re
from pathlib import Path

import pytest
from store.saving import save_run, sweep_job

from gpubench.model import Status
from gpubench.store import columns
from gpubench.store.merge import merge

PAGE = Path(__file__).parents[2] / "docs/run-format.md"
PREFIXES = [value for name, value in vars(columns).items() if name.endswith("_PREFIX")]


def documented(heading):
    """The names in the first column of the section's table."""
    section = PAGE.read_text(encoding="utf-8").split(f"# {heading}\n")[1].split("\n#")[0]
    cells = re.findall(r"^\| (.*?) \|", section, re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


@pytest.mark.parametrize(
    ("heading", "names"),
    [
        ("Results", [*columns.RESULTS, *(f"{prefix}NAME" for prefix in PREFIXES)]),
        ("Samples", columns.SAMPLES),
        ("Statuses", Status),
    ],
)
def test_the_manual_has_every_column_and_status_and_no_other(heading, names):
    assert documented(heading) == set(names)


def test_the_manual_has_every_key_of_the_manifest_and_no_other(folder, job):
    run = save_run(folder / "0", job, [])
    keys = {*run.manifest, *merge(folder, [sweep_job(0)]).manifest}
    # Only a card measures that one.
    assert documented("The manifest") == {*keys, "block_start_ns"}

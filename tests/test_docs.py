"""The manual's commands run, its links lead somewhere, and it names the whole interface."""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from yaml import safe_load

import gpubench
from gpubench.check.tolerance import DEFAULT_RTOL
from gpubench.model import DeviceInfo, Settings

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", *MANUAL, *sorted(ROOT.glob("experiments/*/README.md"))]


def commands(page):
    return "".join(re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


def named(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=named)
def test_the_commands_of_a_page_run_in_order(page, program, tmp_path):
    # The README's go through the installed command.
    forked = f'gpubench() {{ {shlex.join(program)} "$@"; }}\n' * (page != ROOT / "README.md")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-e", "-c", forked + commands(page)],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    if page.name == "tutorial.md":
        assert "never written" in done.stdout
        assert "exit status 1" in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#=]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_links_lead_to_headings(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}

    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())
    missing = [to for file, to in links if to not in anchors(page.parent / (file or page.name))]
    assert missing == []


def test_every_public_name_is_documented():
    manual = "".join(page.read_text() for page in MANUAL)
    names = [*gpubench.__all__, *(field.name for field in fields(DeviceInfo))]
    assert [name for name in names if not re.search(rf"(`|gpubench\.){name}\b", manual)] == []
    assert sorted(dir(gpubench)) == sorted(gpubench.__all__)


def test_the_documented_tolerances_are_the_real_ones():
    page = (ROOT / "docs/check.md").read_text()
    names, values = (
        re.search(rf"^\| {title} \|(.*)\|$", page, re.MULTILINE)[1].split("|")
        for title in ("dtype", "default `rtol`")
    )
    assert dict(zip(map(str.strip, names), map(float, values), strict=True)) == DEFAULT_RTOL


def test_the_documented_defaults_are_the_real_ones():
    page = (ROOT / "docs/commands.md").read_text()
    documented = {key: safe_load(text) for key, text in re.findall(r"\n\| `(\w+)=(\S+)` ", page)}
    config = safe_load((ROOT / "conf/config.yaml").read_text())
    assert documented == {field.name: config[field.name] for field in fields(Settings)}

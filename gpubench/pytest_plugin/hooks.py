"""The plugin that pytest loads wherever gpubench is installed.

Most sessions never use it, so the rest of gpubench is imported only when it is needed.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

# The key under which xdist's workers are told the folder that they all record into.
_RECORDS = "gpubench_records"
_SESSION = pytest.StashKey["BenchmarkSession"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpubench")
    group.addoption(
        "--gpubench-save", metavar="DIR", help="save gpu_benchmark's runs in DIR, as one sweep"
    )
    group.addoption(
        "--gpubench-compare", metavar="DIR", help="fail on a regression against the runs in DIR"
    )


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):
        config.stash[_SESSION] = BenchmarkSession(config)
        config.pluginmanager.register(config.stash[_SESSION])


@pytest.fixture
def gpu_benchmark(request: pytest.FixtureRequest) -> Iterator[Callable[..., Any]]:
    """`gpubench.measure`, which also fails the test if a row fails."""
    from gpubench.pytest_plugin.recording import Recorder

    config = request.config
    if hasattr(config, "workerinput"):
        records = Path(config.workerinput[_RECORDS])
    else:
        records = config.stash[_SESSION].records
    recorder = Recorder(request.node, records)
    with recorder.turn():
        yield recorder.measure


class BenchmarkSession:
    """The hooks of the main process, which gathers the runs of the tests when they have ended."""

    def __init__(self, config: pytest.Config) -> None:
        # The first test that uses the fixture makes it.
        self.records = Path(tempfile.gettempdir(), f"gpubench-pytest-{os.urandom(8).hex()}")
        self._save = _folder_option(config, "gpubench_save")
        self._compare = _folder_option(config, "gpubench_compare")
        self._selected: set[str] = set()
        self._summary: list[str] = []

    def pytest_sessionstart(self) -> None:
        if self._save or self._compare:
            from gpubench.pytest_plugin.ending import check_folders

            check_folders(self._save, self._compare)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_RECORDS] = str(self.records)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        # xdist's loadgroup adds "@GROUP" to the id.
        self._selected |= {nodeid, nodeid.rpartition("@")[0]}

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_used = self._save or self._compare or self.records.exists()
        if not is_used or session.config.getoption("collectonly"):
            return
        from gpubench.pytest_plugin.ending import conclude

        self._summary, has_passed = conclude(
            self.records, self._save, self._compare, self._selected
        )
        if not has_passed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._summary:
            terminalreporter.section("gpubench")
        for line in self._summary:
            terminalreporter.write_line(line)

    def pytest_unconfigure(self) -> None:
        shutil.rmtree(self.records, ignore_errors=True)


def _folder_option(config: pytest.Config, name: str) -> Path | None:
    """As an absolute path, since a test may change the working directory."""
    given = config.getoption(name)
    return None if given is None else config.invocation_params.dir / Path(given).expanduser()

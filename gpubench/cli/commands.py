"""Each thing that the command line can ask for. A function returns the exit status.

Every one imports what it needs, so that none waits for the packages of another.
"""

from __future__ import annotations

import argparse
import re
import shlex
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpubench.config.paths import CONF, EXPERIMENT_FILE, built_ins, new_folder
from gpubench.errors import InputError, suggest
from gpubench.worker import head_start

if TYPE_CHECKING:
    from gpubench.store.run import Run

_HELP = """\
Is kernel A faster than B on your GPU, by how much, and why?

  gpubench                                         run the default experiment
  gpubench experiment=NAME timing=hot              a built-in, with a setting changed
  gpubench experiment=./DIR 'params.n=[1e3,1e6]'   your own, with other sizes
  gpubench experiment=./DIR against=main           did my edits make it faster?
  gpubench -m experiment=A,B seed=1,2              a sweep: one job for each combination

Commands (each has its own --help):
{commands}

Settings, with their defaults:
{settings}

Any key of experiment.yaml can be changed (key=value), added (+key=value) or removed (~key).
hydra.run.dir=DIR chooses the folder, and hydra.sweep.dir=DIR that of a sweep.
--cfg job prints the composed config, and --hydra-help lists Hydra's other flags.
For tab completion: eval "$(gpubench -sc install=bash)"

Exit status: 0 all well; 1 a variant failed, or got slower; 2 wrong input, and nothing ran."""


def dispatch(words: list[str]) -> int:
    """Does what the words of the command line ask for."""
    if words and words[0] in _COMMANDS:
        arguments = vars(_parser(words[0]).parse_args(words[1:]))
        return _COMMANDS[words[0]](**arguments)
    if {"-h", "--help"} & set(words):
        return _help()
    if "--version" in words:
        return _version()
    if words and "=" not in words[0] and not words[0].startswith(("-", "~")):
        is_experiment = words[0] in built_ins() or Path(words[0]).exists()
        hint = f"To run it, write experiment={shlex.quote(words[0])}"
        raise InputError(
            f"'{words[0]}' is not a command. "
            + (hint if is_experiment else suggest(words[0], _COMMANDS))
        )
    # A worker that starts early saves time. But a sweep or a query has no use for it, and with
    # env_set it would miss variables that the driver reads.
    if any(word.startswith("-") or "env_set" in word for word in words):
        return _run(words)
    with head_start.given():
        return _run(words)


def _run(words: list[str]) -> int:
    from gpubench.config import flags

    arguments = flags.parse(words)
    if flags.answer_query(arguments):
        return 0
    from gpubench.config.launching import IsSweep
    from gpubench.jobs.run import SingleRun
    from gpubench.jobs.sweep import NewSweep

    given = arguments.overrides, arguments.config_dir
    try:
        work = NewSweep(*given) if arguments.multirun else SingleRun(*given)
    except IsSweep:
        work = NewSweep(*given)
    with _resumable(work.folder, arguments.overrides):
        run = work.start()
    return _show(run)


@contextmanager
def _resumable(folder: Path, overrides: list[str]) -> Iterator[None]:
    """Says how to go on after Ctrl-C or a full disk, if the run had begun."""
    from gpubench.store.folder import MANIFEST

    try:
        yield
    except (KeyboardInterrupt, OSError) as error:
        if (folder / MANIFEST).is_file():
            launcher = [word for word in overrides if re.match(r"\+*hydra[./]launcher", word)]
            command = shlex.join(["gpubench", "resume", str(folder), *launcher])
            error.add_note(f"The finished rows are saved. To go on: {command}")
        raise


def _show(run: Run) -> int:
    """Prints the run's table and answer, and returns the exit status that it earns."""
    from gpubench.report.explain.against import is_worse_than_revision
    from gpubench.report.terminal.show import show
    from gpubench.store.run import has_failure

    show(run)
    return int(has_failure(run) or is_worse_than_revision(run))


def _help() -> int:
    commands = [f"  {name:8}  {function.__doc__}" for name, function in _COMMANDS.items()]
    settings = (CONF / "config.yaml").read_text(encoding="utf-8").partition("\n\n")[0]
    print(_HELP.format(commands="\n".join(commands), settings=textwrap.indent(settings, "  ")))
    return 0


def _version() -> int:
    from importlib.metadata import distributions

    versions = [found.version for found in distributions(name="gpubench-cupy")]
    print("gpubench", versions[0] if versions else "(not installed)")
    return 0


def _list() -> int:
    """List the built-in experiments and their questions."""
    from gpubench.config.reader import read_yaml

    folders = built_ins()
    width = max(map(len, folders), default=0)
    for name, folder in folders.items():
        print(f"{name:{width}}  {read_yaml(folder / EXPERIMENT_FILE)['question'].strip()}")
    return 0


def _new(folder: Path, sources: list[Path], include_dirs: list[Path]) -> int:
    """Make an experiment of your own, from a template or from a .cu file."""
    from gpubench.cli.new import new

    new(folder, *sources, include_dirs=include_dirs)
    return 0


def _doctor() -> int:
    """Check the driver, card, wheels and compiler, and give remedies."""
    from gpubench.cli.doctor import doctor

    return doctor()


def _report(folders: list[Path], analyse: bool) -> int:
    """Draw a saved run's report again, or set several runs side by side. Needs no GPU."""
    from gpubench.report.build import write_report, write_side_by_side
    from gpubench.report.several import SideBySide
    from gpubench.report.terminal.show import show_side_by_side
    from gpubench.store.run import load

    if len(folders) == 1:
        write_report(run := load(folders[0]), analyse)
        _show(run)
        return 0
    runs, target = list(map(load, folders)), new_folder()
    if any(target.resolve().is_relative_to(run.folder.resolve()) for run in runs):
        raise InputError("The page would lie inside one of the runs. Run this from another folder.")
    if analyse:
        for run in runs:
            write_report(run, analyse=True)
    together = SideBySide.of(runs)
    write_side_by_side(together, target)
    show_side_by_side(together, target)
    return 0


def _compare(old: Path, new: Path, margin: float | None) -> int:
    """Show what changed between two runs, and exit 1 on a regression."""
    from gpubench.regression.compare import compare

    if margin is not None and not 0 <= margin < 1:
        raise InputError(f"--margin is a share from 0 to 1, such as 0.05 for 5%, not {margin:g}.")
    return int(compare(old, new, margin))


def _export(folder: Path, form: str) -> int:
    """Print a run's winning knobs, or its results for another tool."""
    from gpubench.exports.formats import export

    print(export(folder, form))
    return 0


def _rerun(folder: Path, launcher: list[str]) -> int:
    """Repeat a run from its folder alone. This executes the run's code."""
    from gpubench.jobs.repeat import rerun

    target = new_folder()
    with _resumable(target, launcher):
        run = rerun(folder, target, launcher)
    return _show(run)


def _resume(folder: Path, launcher: list[str]) -> int:
    """Finish a run that was interrupted. This executes the run's code."""
    from gpubench.jobs.repeat import resume

    with _resumable(folder, launcher):
        run = resume(folder, launcher)
    return _show(run)


_COMMANDS: dict[str, Callable[..., int]] = {
    function.__name__.lstrip("_"): function
    for function in (_list, _new, _doctor, _report, _compare, _export, _rerun, _resume)
}


def _parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"gpubench {command}", description=_COMMANDS[command].__doc__)
    add = parser.add_argument
    run_folder: dict[str, Any] = {
        "metavar": "RUN",
        "type": Path,
        "help": "the folder of a run or a sweep",
    }
    if command == "new":
        add("folder", metavar="DIR", type=Path, help="the folder to make")
        add(
            "--from",
            dest="sources",
            metavar="FILE.cu",
            type=Path,
            action="append",
            default=[],
            help="take this file's launchers or kernels; may be repeated",
        )
        add(
            "-I",
            dest="include_dirs",
            metavar="DIR",
            type=Path,
            action="append",
            default=[],
            help="a folder of that file's headers; may be repeated",
        )
    elif command in ("rerun", "resume"):
        add("folder", **run_folder)
        add("launcher", nargs="*", help="for a sweep: hydra/launcher=NAME and its settings")
    elif command == "report":
        add("folders", nargs="+", **run_folder)
        add("--analyse", action="store_true", help="also execute the run's analysis.py again")
    elif command == "export":
        add("folder", **run_folder)
        formats = ["json", "header", "markdown", "latex", "benchmark-json"]
        add("--format", dest="form", choices=formats, default="json")
    elif command == "compare":
        add("old", metavar="OLD", type=Path, help="the folder of the earlier run")
        add("new", metavar="NEW", type=Path, help="the folder of the later run")
        add("--margin", type=float, help="the share that a change must clear, such as 0.05")
    return parser

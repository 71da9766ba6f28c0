"""Runs git, without ever changing the user's repository."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

# A git hook sets these for its own repository, and they would override `git -C`.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


class GitError(Exception):
    """git is missing, or has failed. The message is git's own."""


def git(folder: Path, *arguments: str, variables: Mapping[str, str] | None = None) -> str:
    """What git prints when it is run in `folder`, without the last line break."""
    environment = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    # Without optional locks, no command refreshes the index on the side.
    environment |= {"GIT_OPTIONAL_LOCKS": "0", **(variables or {})}
    command = ["git", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=environment, check=False
        )
    except OSError as error:
        raise GitError(f"git cannot be started: {error.strerror}") from None
    if done.returncode:
        raise GitError(os.fsdecode(done.stderr).strip())
    return os.fsdecode(done.stdout).removesuffix("\n")


def git_list(folder: Path, command: str, *arguments: str) -> list[str]:
    """The entries that a command such as `ls-files` prints, whatever characters they hold."""
    return [entry for entry in git(folder, command, "-z", *arguments).split("\0") if entry]


def repository_of(folder: Path) -> Path | None:
    """The top folder of the working tree that `folder` lies in, if there is one."""
    try:
        return Path(git(folder, "rev-parse", "--show-toplevel"))
    except GitError:
        return None

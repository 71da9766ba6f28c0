"""Hydra's command-line flags, and those of them that print something instead of running."""

import argparse
import os
import re
from pathlib import Path

from gpubench.config.compose import hydra_errors
from gpubench.config.internals import Hydra
from gpubench.config.loader import CONFIG_NAME, Loader
from gpubench.config.overrides import tidy
from gpubench.config.paths import expanded
from gpubench.errors import InputError

_UNSUPPORTED = (("--config-path", "-cp"), ("--config-name", "-cn"), ("--experimental-rerun",))
_TOPICS = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
_CONFIG_DIR = re.compile(r"\s(?:--config-dir|-cd)[\s=]+(\S+)")


def parse(words: list[str]) -> argparse.Namespace:
    # Intermixed, so that `a=1 -m b=1,2` works.
    arguments = _parser().parse_intermixed_args(words)
    if arguments.unsupported is not None:
        raise InputError(
            f"{', '.join(names[0] for names in _UNSUPPORTED)} are not supported. Choose a folder "
            "with experiment=./DIR or --config-dir, and repeat a run with 'gpubench rerun RUN'."
        )
    if arguments.config_dir and not arguments.config_dir.is_dir():
        raise InputError(f"--config-dir: there is no folder {arguments.config_dir}.")
    arguments.multirun |= "hydra.mode=MULTIRUN" in arguments.overrides
    return arguments


def answer_query(arguments: argparse.Namespace) -> bool:
    """Serves --cfg, --info, --hydra-help and shell completion. False if none was given."""
    if arguments.shell_completion:
        _complete(arguments.overrides)
    elif arguments.cfg or arguments.info or arguments.hydra_help:
        hydra = Hydra("gpubench", Loader(arguments.config_dir))
        overrides = tidy(arguments.overrides)
        with hydra_errors():
            if arguments.hydra_help:
                hydra.hydra_help(CONFIG_NAME, _parser(), argparse.Namespace(overrides=[]))
            elif arguments.cfg:
                hydra.show_cfg(
                    CONFIG_NAME, overrides, arguments.cfg, arguments.package, arguments.resolve
                )
            else:
                hydra.show_info(arguments.info, CONFIG_NAME, overrides)
    else:
        return False
    return True


def _complete(words: list[str]) -> None:
    """Prints the completions of COMP_LINE, or the script that installs completion in a shell."""
    config_dir = None
    # Hydra would take this flag for an override.
    if flag := _CONFIG_DIR.search(os.environ.get("COMP_LINE", "")):
        config_dir = _folder(flag[1])
        os.environ["COMP_LINE"] = _CONFIG_DIR.sub("", os.environ["COMP_LINE"])
    try:
        with hydra_errors():
            Hydra("gpubench", Loader(config_dir)).shell_completion(CONFIG_NAME, words)
    except InputError:
        # A line that is half typed is often wrong, and a message would land in the middle of it.
        if not any(word.startswith("query=") for word in words):
            raise


def _folder(text: str) -> Path:
    return expanded(text).resolve()


def _parser() -> argparse.ArgumentParser:
    usage = "gpubench [-m] [key=value ...]  (see gpubench --help)"
    parser = argparse.ArgumentParser("gpubench", usage, add_help=False)
    add = parser.add_argument
    add("overrides", nargs="*", help="key=value changes a key, +key=value adds and ~key removes")
    add("--multirun", "-m", action="store_true", help="Run one job for each combination")
    add("--run", "-r", action="store_true", help="Run one job")
    add("--config-dir", "-cd", type=_folder, help="Also find experiments and config groups here")
    add("--cfg", "-c", choices=["job", "hydra", "all"], help="Print the config: job, hydra or all")
    add("--package", "-p", help="With --cfg, print just this key")
    add("--resolve", action="store_true", help="With --cfg, resolve interpolations")
    add("--info", "-i", nargs="?", const="all", choices=_TOPICS, help=f"Print {'|'.join(_TOPICS)}")
    add("--hydra-help", action="store_true", help="Print this")
    install = 'Tab completion: eval "$(gpubench -sc install=bash)", or zsh or fish'
    add("--shell-completion", "-sc", action="store_true", help=install)
    for names in _UNSUPPORTED:
        add(*names, dest="unsupported", help="Not supported")
    return parser

"""Finds `conf/`, the built-in experiments, and the files that `experiment=` and `defaults` name."""

import filecmp
import os
import secrets
import string
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from gpubench.errors import InputError, suggest

EXPERIMENT_FILE = "experiment.yaml"

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries both folders inside the package. A checkout has them beside it.
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent
CONF = _ROOT / "conf"


def expanded(text: str) -> Path:
    """The path with `~` expanded, which not every shell does after `=`."""
    # Path.expanduser would raise for a user who does not exist.
    return Path(os.path.expanduser(text))  # noqa: PTH111


def built_ins() -> dict[str, Path]:
    """The folder of each built-in experiment, by name."""
    files = sorted(_ROOT.glob(f"experiments/*/{EXPERIMENT_FILE}"))
    return {file.parent.name: file.parent for file in files}


def new_folder() -> Path:
    """A dated folder for a run. The suffix keeps apart runs that start in the same second."""
    suffix = "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(4))
    return Path.cwd() / "outputs" / f"{datetime.now():%Y-%m-%d/%H-%M-%S}-{suffix}"


def named_experiments(config_dir: Path | None) -> set[str]:
    """The names that `experiment=` takes without a path."""
    if config_dir is None:
        return set(built_ins())
    folders = {file.parent.name for file in config_dir.glob(f"*/{EXPERIMENT_FILE}")}
    return {*built_ins(), *folders, *(file.stem for file in config_dir.glob("experiment/*.yaml"))}


def find_experiment(choice: str, config_dir: Path | None = None) -> Path:
    """The absolute YAML file of a name, of a folder's path or of a file's path."""
    # `experiment=loops` must not be upset by some loops.yaml in the working directory.
    matches = _matching_files(choice, Path.cwd(), config_dir, choice not in built_ins())
    if file := _only_match(matches, choice, Path.cwd(), key="experiment="):
        return file
    path = expanded(choice).resolve()
    if path.is_file():
        raise InputError(
            f"{choice} is a file, and an experiment is a folder that holds {EXPERIMENT_FILE}. "
            "'gpubench new DIR --from FILE.cu' makes one."
        )
    if path.is_dir():
        raise InputError(f"{path} holds no {EXPERIMENT_FILE}. 'gpubench new DIR' makes one.")
    nearby = [
        f"{choice.rpartition('/')[0] or '.'}/{file.parent.name}"
        for file in path.parent.glob(f"*/{EXPERIMENT_FILE}")
    ]
    offer = suggest(choice, [*sorted(named_experiments(config_dir)), *nearby])
    raise InputError(f"There is no experiment '{choice}'. {offer}")


def find_data_file(value: str, folders: Sequence[Path]) -> Path | None:
    """The file that a parameter's value names, in the working directory or else in `folders`."""
    if "." not in value and "/" not in value:
        return None
    path = expanded(value)
    here = path.absolute() if _is_file(path) else None
    beside = next((folder / path for folder in folders if _is_file(folder / path)), None)
    if here and beside and not filecmp.cmp(here, beside, shallow=False):
        raise InputError(
            f"'{value}' names two different files, {here} and {beside}. "
            "Give a path that fits only one of them, or rename one."
        )
    if not here and not beside and value.startswith(("/", "./", "../", "~/")):
        raise InputError(f"there is no file {value}.")
    return here or beside


def _is_file(path: Path) -> bool:
    # Path.is_file would raise for text that is too long to be a file's name.
    return os.path.isfile(path)  # noqa: PTH113


def find_base(entry: str, file: Path, config_dir: Path | None) -> Path | None:
    """The experiment that an entry in a file's `defaults` names. None if it is Hydra's to read."""
    is_path = entry.startswith((".", "/", "~"))
    if entry == "_self_" or (not is_path and ("@" in entry or "${" in entry)):
        return None
    matches = _matching_files(entry, file.parent, config_dir) - {file}
    base = _only_match(matches, entry, file.parent, key="")
    if "/" in entry and not is_path:
        # As in Hydra, `sizes/large` is an option of a group.
        return base if base and base.name == EXPERIMENT_FILE else None
    if base is None and not entry.startswith("/"):
        neighbours = [path.stem for path in file.parent.glob("*.yaml")]
        known = [*named_experiments(config_dir), *neighbours]
        raise InputError(f"{file}: defaults: there is no '{entry}'. {suggest(entry, known)}")
    return base


def _matching_files(
    name: str, here: Path, config_dir: Path | None, add_suffix_here: bool = True
) -> set[Path]:
    """The YAML files that `name` could mean, as a folder, a file or a built-in."""
    folders = [here]
    if config_dir and not name.startswith("."):
        folders += [config_dir, config_dir / "experiment"]
    candidates = []
    for number, folder in enumerate(folders):
        path = folder / expanded(name)
        candidates.append(path / EXPERIMENT_FILE)
        if path.suffix == ".yaml":
            candidates.append(path)
        if add_suffix_here or number > 0:
            candidates.append(Path(f"{path}.yaml"))
    if name in built_ins():
        candidates.append(built_ins()[name] / EXPERIMENT_FILE)
    # A linked file belongs to the folder that holds the link.
    return {file.parent.resolve() / file.name for file in candidates if _is_file(file)}


def _only_match(files: set[Path], name: str, here: Path, key: str) -> Path | None:
    """Refuses a name that could mean two files: whichever won, a wrong one might run."""
    if len(files) <= 1:
        return next(iter(files), None)
    spellings = []
    for file in files:
        path = file.parent if file.name == EXPERIMENT_FILE else file
        spellings.append(f"{key}./{path.name}" if path.parent == here else f"{key}{path}")
    fault = "both a built-in experiment and one of yours" if name in built_ins() else "ambiguous"
    raise InputError(f"'{name}' is {fault}. Write {' or '.join(sorted(spellings))}.")

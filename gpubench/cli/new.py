"""`gpubench new`: writes an experiment to start from."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment

from gpubench.cli.draft import draft
from gpubench.compile.survey import Candidate, Survey
from gpubench.devices.pytorch import extensions
from gpubench.errors import Failure, InputError
from gpubench.findings.building import HeaderNotFound, HeaderOffPath, HeadersTakenAsEmpty
from gpubench.model import Build
from gpubench.working_copy import normalized

_TEMPLATES = Path(__file__).parent / "templates"


def new(folder: Path, *sources: Path, include_dirs: Sequence[Path] = ()) -> None:
    if include_dirs and not sources:
        raise InputError("-I names the headers of a file. Give that file with --from.")
    for each in include_dirs:
        if not each.is_dir():
            raise InputError(f"-I {each}: there is no such folder.")
    files = _from_sources(folder, sources, include_dirs) if sources else _render("example")
    for name in files:
        if os.path.lexists(folder / name):
            raise InputError(f"{folder / name} already exists. Choose another folder.")
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {error.filename or folder}: {error.strerror}.") from None
    print(f"Wrote {', '.join(files)} in {folder}.")
    if sources:
        blanks = (
            "Replace each ... in case.py, and check" if b" ..." in files["case.py"] else "Check"
        )
        print(f"{blanks} the guesses in both files. Then:")
    path = str(folder) if folder.is_absolute() else f"./{folder}"
    # Hydra has quotes of its own, within the shell's.
    value = path if re.fullmatch(r"[\w ./-]+", path) else json.dumps(path, ensure_ascii=False)
    print(f"  gpubench {shlex.quote(f'experiment={value}')}")


def _render(template: str, **values: Any) -> dict[str, bytes]:
    jinja = Environment(trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
    jinja.filters["quoted"] = _yaml_text
    jinja.filters["one_or_list"] = _yaml_one_or_list
    return {
        path.stem: jinja.from_string(path.read_text()).render(values).encode()
        for path in sorted((_TEMPLATES / template).glob("*.jinja"))
    }


def _yaml_text(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][\w./]*", text, re.ASCII)
    is_keyword = text.lower() in ("true", "false", "yes", "no", "on", "off", "null")
    return text if is_plain and not is_keyword else json.dumps(text, ensure_ascii=False)


def _yaml_one_or_list(texts: Sequence[str]) -> str:
    sizes = ", ".join(text if text.isdecimal() else _yaml_text(text) for text in texts)
    return f"[{sizes}]" if texts[1:] else sizes


def _from_sources(
    folder: Path, sources: Sequence[Path], include_dirs: Sequence[Path]
) -> dict[str, bytes]:
    sources = list(dict.fromkeys(map(normalized, sources)))
    dirs = list(map(normalized, include_dirs))
    build = Build(sources[0], "", (), tuple(f"-I{each}" for each in dirs), tuple(sources[1:]))
    title = " and ".join(source.name for source in sources)
    try:
        survey = Survey(build, [extensions.framework()])
    except Failure as failure:
        raise InputError(failure.message) from None
    print(f"Compiling {title}, to learn the parameters.", flush=True)
    if not (found := _to_race(survey)):
        raise InputError(f"{title} defines no __global__ function, so there is nothing to time.")
    # The copies keep their places relative to each other, so that `../` includes still work.
    home, paths, headers = folder.resolve(), survey.paths, survey.paths[len(sources) :]
    copied = [each for each in dirs if any(path.is_relative_to(each) for path in headers)]
    if all(source.resolve().is_relative_to(home) for source in sources):
        origin, copies = home, {}
        names = [str(source.resolve().relative_to(home)) for source in sources]
    else:
        origin = Path(os.path.commonpath([*copied, *(path.parent for path in paths)]))
        copies = {str(path.relative_to(origin)): path.read_bytes() for path in paths}
        names = list(copies)[: len(sources)]
    return copies | _render(
        "from_source",
        sources=names,
        options=[f"-I{os.path.relpath(each, origin) if each in copied else each}" for each in dirs],
        source_name=title,
        **vars(draft(found)),
    )


def _to_race(survey: Survey) -> list[Candidate]:
    """The launchers that can be built, or else the kernels."""
    launchers = survey.launchers()
    found = [each for each in launchers if not each.failure]
    kernels = [] if found else survey.kernels()
    _refuse_missing_header(kernels)
    left_out: dict[str, list[str]] = {}
    for each in launchers:
        if each.failure:
            left_out.setdefault(each.failure.message, []).append(each.expression)
    for message, names in left_out.items():
        print(f"Left out {', '.join(names)}: {message}")
    for each in found:
        if each.unset and not each.unset.setter:
            print(f"{each.name}: {each.unset}")
    if launchers and kernels:
        print("No launcher can be built, so each kernel is a variant.")
    for each in kernels:
        if each.failure:
            print(f"{each.expression} does not compile yet: {each.failure}")
    return found or kernels


def _refuse_missing_header(kernels: Sequence[Candidate]) -> None:
    """An experiment made without the header would be empty, and in the way of the next try."""
    headers = [_missing_header(each.failure) for each in kernels]
    if headers and all(headers):
        raise InputError(f'The compiler cannot find "{headers[0]}". Name its folder with -I DIR.')


def _missing_header(failure: Failure | None) -> str | None:
    """The header, if the failure is for want of one that only the user can supply."""
    for cause in failure.causes if failure else ():
        match cause:
            case HeaderOffPath(header) | HeaderNotFound(header=header, how_to_install=""):
                return header
            case HeadersTakenAsEmpty(headers, how_to_install=""):
                return headers[0]
    return None

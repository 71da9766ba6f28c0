"""Pairs each solution's file with its problem's, by KernelBench's names."""

import re
from pathlib import Path
from typing import NamedTuple

from gpubench import InputError

PROBLEM = re.compile(r"(\d+)_.*\.py")
SOLUTION = re.compile(r"level_(\d+)_problem_(\d+)_sample_(\d+)_kernel\.py")
LEVEL = re.compile(r"level_?(\d+)")


class Try(NamedTuple):
    level: int
    problem: int
    sample: int
    file: Path


def tries(problems: str, solutions: str, shards: int, shard: int) -> list[dict[str, str]]:
    """One entry for each solution to one of the problems."""
    if type(shards) is not int or type(shard) is not int or not 0 <= shard < shards:
        raise InputError(f"params.shard is {shard}. Give a whole number below shards ({shards}).")
    problem_files = python_files("problems", problems, "*.py", "level*/*.py")
    solution_files = python_files("solutions", solutions, "*.py")
    if located(problems).is_file() and located(solutions).is_file():
        entries = [entry(problem_files[0].stem, problem_files[0], solution_files[0])]
    else:
        entries = paired(problem_files, sorted(map(try_of, solution_files)))
    if not entries:
        raise InputError(f"No solution in {solutions} has the number of a problem in {problems}.")
    if shard >= len(entries):
        raise InputError(f"There are only {len(entries)} solutions. Give fewer shards.")
    return entries[shard::shards]


def entry(name: str, problem_file: Path, solution_file: Path) -> dict[str, str]:
    return {"name": name, "problem_file": str(problem_file), "solution_file": str(solution_file)}


def located(text: str) -> Path:
    """The path in the working directory, or else beside this file."""
    path = Path(str(text)).expanduser()
    return path if path.exists() else Path(__file__).parent / path


def python_files(key: str, text: str, *patterns: str) -> list[Path]:
    """Their paths start as the user wrote them, since a run shows those."""
    place, written = located(text), Path(str(text))
    if place.is_file():
        return [written]
    if not place.is_dir():
        raise InputError(f"params.{key}: there is no file or folder {text}.")
    found = sorted(file for pattern in patterns for file in place.glob(pattern))
    files = [written / file.relative_to(place) for file in found if file.name[0] not in "._"]
    if not files:
        raise InputError(f"params.{key}: {text} holds no Python file.")
    return files


def try_of(file: Path) -> Try:
    if not (match := SOLUTION.fullmatch(file.name)):
        raise InputError(
            f"{file} does not say which problem it solves. Name it like "
            "level_1_problem_19_sample_0_kernel.py, or give one problem's file and this file."
        )
    level, problem, sample = map(int, match.groups())
    return Try(level, problem, sample, file)


def paired(problem_files: list[Path], found: list[Try]) -> list[dict[str, str]]:
    problems: dict[tuple[int, int], Path] = {}
    for file in problem_files:
        if match := PROBLEM.fullmatch(file.name):
            key = level_of(file, found), int(match[1])
            if problems.setdefault(key, file) != file:
                raise InputError(f"{problems[key]} and {file} have one number. Move one away.")
    return [
        entry(f"L{level} {problems[level, number].stem} #{sample}", problems[level, number], file)
        for level, number, sample, file in found
        if (level, number) in problems
    ]


def level_of(problem_file: Path, found: list[Try]) -> int:
    """That in its folder's name, or else the only one that the solutions have."""
    if match := LEVEL.fullmatch(located(str(problem_file)).absolute().parent.name):
        return int(match[1])
    levels = {each.level for each in found}
    if len(levels) > 1:
        raise InputError(
            f"The solutions are for several levels, and {problem_file} could be of any. "
            "Put it in a folder such as level1."
        )
    return levels.pop()

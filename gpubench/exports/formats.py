"""Turns a saved run into the text of the format that `--format` names."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from gpubench.errors import InputError
from gpubench.exports.benchmark_json import benchmark_json
from gpubench.exports.entries import SavedRun
from gpubench.exports.header import header
from gpubench.exports.latex import latex
from gpubench.exports.markdown import markdown
from gpubench.exports.winners import winners
from gpubench.report.words import say
from gpubench.store.run import load


def _winners_json(saved: SavedRun) -> str:
    return json.dumps(list(map(asdict, winners(saved))), indent=2)


_Writer = Callable[[SavedRun], str]
_OF_TIMES: dict[str, _Writer] = {
    "json": _winners_json,
    "header": header,
    "benchmark-json": benchmark_json,
}
# These show failures too, so they have a use even if nothing was timed.
_TABLES: dict[str, _Writer] = {"markdown": markdown, "latex": latex}


def export(folder: Path, form: str) -> str:
    saved = SavedRun(load(folder))
    if saved.run.results.empty:
        raise InputError(f"{folder} has no rows. {saved.unfinished_note}")
    if form in _OF_TIMES and not saved.best:
        remedy = saved.unfinished_note or "Run it on a GPU."
        raise InputError(f"{folder} has no problem with a timed winner. {remedy}")
    if saved.unfinished_note:
        say(f"gpubench: warning: {saved.unfinished_note}")
    return (_OF_TIMES | _TABLES)[form](saved)

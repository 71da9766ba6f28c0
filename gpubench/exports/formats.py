"""Turns a saved run into the text of the format that `--format` names."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from gpubench.errors import InputError
from gpubench.exports.benchmark_json import benchmark_json
from gpubench.exports.entries import SavedRun
from gpubench.exports.header import header
from gpubench.exports.winners import winners
from gpubench.report.words import say
from gpubench.store.run import load


def _winners_json(saved: SavedRun) -> str:
    return json.dumps(list(map(asdict, winners(saved))), indent=2)


_WRITERS: dict[str, Callable[[SavedRun], str]] = {
    "json": _winners_json,
    "header": header,
    "benchmark-json": benchmark_json,
}


def export(folder: Path, form: str) -> str:
    saved = SavedRun(load(folder))
    if not saved.best:
        remedy = saved.unfinished_note or "Run it on a GPU."
        raise InputError(f"{folder} has no problem with a timed winner. {remedy}")
    if saved.unfinished_note:
        say(f"gpubench: warning: {saved.unfinished_note}")
    return _WRITERS[form](saved)

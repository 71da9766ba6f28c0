"""The best rows as the list that github-action-benchmark reads as `customSmallerIsBetter`."""

import json
from collections import Counter

from gpubench.exports.entries import ExportRow, SavedRun
from gpubench.ranking.speedup import is_sustained
from gpubench.report.words import dotted, printable

# The action puts a name between backticks in a Markdown table, and escapes nothing.
_HARMLESS = str.maketrans({"|": "\N{BROKEN BAR}", "`": "\N{MODIFIER LETTER GRAVE ACCENT}"})


def benchmark_json(saved: SavedRun) -> str:
    uses = Counter(map(_name, saved.best))
    results = []
    for entry in saved.best:
        row = entry.row
        # Two experiments in different folders may have one name.
        folder = entry.manifest["config"].get("experiment") if uses[_name(entry)] > 1 else ""
        name = " ".join(printable(dotted(_name(entry), folder)).split())
        half_interval_us = (row["time_high_us"] - row["time_low_us"]) / 2
        extra = [row["knobs"], row["warning"], entry.cpu_fault, saved.unfinished_note]
        results.append(
            {
                "name": name.translate(_HARMLESS),
                "unit": "us",
                "value": float(f"{row['time_us']:.6g}"),
                "range": f"± {half_interval_us:.3g}",
                "extra": "\n".join(filter(None, extra)),
            }
        )
    return json.dumps(results, indent=2)


def _name(entry: ExportRow) -> str:
    """The action compares results of one name, from commit to commit.

    So a name holds all that makes times comparable, and not the best knobs, which may change.
    """
    row = entry.row
    return dotted(
        row["experiment"],
        row["variant"],
        row["problem"],
        f"{row['timing']} cache",
        "sustained load" if is_sustained(row) else "",
        entry.card,
    )

"""`run.summary` as a table to paste: each variant against the baseline, over all problems."""

from gpubench.exports.entries import SavedRun
from gpubench.exports.text_table import TextColumn, TextTable
from gpubench.ranking.standings import Ranking, Standing, rankings, varied_conditions
from gpubench.report.ratios import Ratio, with_condition
from gpubench.report.words import count

_NUMERIC = ("speed-up", "won", "lost", "failed", "worst speed-up")


def summary_table(saved: SavedRun) -> TextTable | None:
    """None if each speed-up would rest on one row, which the table of best rows shows already."""
    found = rankings((job.rows, job.manifest) for job in saved.jobs)
    if not any(map(_has_mean, found)):
        return None
    varied = [name for name in varied_conditions(found) if name != "baseline"]
    # `where: false` leaves a variant declared, and gives it no rows.
    with_rows = {row["variant"] for job in saved.jobs for row in job.rows}
    lines = [
        {name: getattr(ranking.conditions, name) for name in varied} | _cells(ranking, standing)
        for ranking in found
        for standing in ranking.standings
        if standing.variant in with_rows
    ]
    columns = [
        TextColumn(heading, [line[heading] for line in lines], heading in _NUMERIC)
        for heading in lines[0]
    ]
    return TextTable.of("Geometric mean over the problems, best knobs against best", columns)


def _has_mean(ranking: Ranking) -> bool:
    has_rival = any(standing.speedups for standing in ranking.standings[1:])
    return has_rival and (len(ranking.problems) > 1 or len(ranking.jobs) > 1)


def _cells(ranking: Ranking, standing: Standing) -> dict[str, str]:
    """One line of the table, by heading."""
    cells = {
        "variant": with_condition(standing.variant, standing.condition),
        "speed-up": "not ranked",
        "interval": "",
        "won": str(standing.count("faster")),
        "lost": str(standing.count("slower")),
        "failed": str(len(standing.failed)),
        "worst problem": "",
        "worst speed-up": "",
    }
    if standing.variant == ranking.conditions.baseline:
        return cells | {"speed-up": "baseline", "won": "", "lost": ""}
    if not (standing.is_ranked and standing.mean):
        gaps = len(standing.failed) + len(standing.missing)
        return cells | {"worst problem": f"no time at {count(gaps, 'problem')}" if gaps else ""}
    mean = Ratio.of(standing.mean)
    return cells | {
        "speed-up": mean.times,
        "interval": mean.interval,
        "worst problem": standing.worst_problem,
        "worst speed-up": Ratio.of(standing.speedups[standing.worst_problem]).times,
    }

"""What to call a problem in a table or a sentence."""

from collections.abc import Iterable

from gpubench.model import Row, label
from gpubench.store.columns import point_of


def problem_names(rows: Iterable[Row]) -> dict[str, str]:
    """By the `problem` column: its name in `problems`, or else that column's own text.

    Where one name is crossed with other parameters, those follow it.
    """
    by_problem = {row["problem"]: row for row in rows}
    namesakes: dict[str, list[Row]] = {}
    for row in by_problem.values():
        namesakes.setdefault(row.get("problem_name") or "", []).append(row)
    names = {row["problem"]: row["problem"] for row in namesakes.pop("", [])}
    for name, own in namesakes.items():
        points = [point_of(row) for row in own]
        varied = [key for key in points[0] if len({point.get(key) for point in points}) > 1]
        for row, point in zip(own, points, strict=True):
            # Knobs vary too, and are no part of a problem.
            crossed = {key: point[key] for key in varied if f" {key}=" in row["problem"]}
            names[row["problem"]] = f"{name} ({label(crossed)})" if crossed else name
    return names

"""The roofline: each row's rate against its operations for each byte, under the card's ceilings."""

import numpy as np
from matplotlib.figure import Figure

from gpubench.model import Row
from gpubench.ranking.speedup import is_sustained
from gpubench.report.plots import scales
from gpubench.report.plots.frame import FramedFigure
from gpubench.report.plots.marks import NAME_WIDTH, reference_line, reference_words
from gpubench.report.plots.style import Look, house_style
from gpubench.report.rates import RateUnit, ceilings
from gpubench.report.ratios import narrow_note
from gpubench.report.results import Results, grouped
from gpubench.report.words import count, dotted, number, shorten


def roofline(results: Results, rows: list[Row]) -> Figure:
    """`rows` have `bytes`, `ops` and `peak_share`."""
    roofs, copy = ceilings(rows), results.manifest["copy_gb_per_s"]
    unit, top = RateUnit.of(rows), max(roofs.values())
    intensities = [row["ops"] / row["bytes"] for row in rows]
    ridges = [roof / copy for roof in roofs.values()]
    left, right = min(*intensities, *ridges) / 4, max(*intensities, *ridges) * 4
    mixed = len(set(map(is_sustained, rows))) > 1
    with house_style():
        figure = FramedFigure(7, 3.9)
        axes = figure.subplots(subplot_kw={"xscale": "log", "yscale": "log"})
        axes.plot([left, top / copy], [left * copy, top], **reference_line())
        for kind, roof in roofs.items():
            axes.plot([roof / copy, right], [roof, roof], **reference_line())
            words = f"{kind} peak, {unit.text(roof)}"
            axes.annotate(words, (right, roof), (0, 3), ha="right", **reference_words())
        handles = {}
        for name, own in grouped(rows, lambda row: row["variant"]).items():
            look = Look.of(results.variants.index(name))
            for sustained, group in sorted(grouped(own, is_sustained).items()):
                (handles[shorten(name, NAME_WIDTH)],) = axes.plot(
                    [row["ops"] / row["bytes"] for row in group],
                    [row["gops_per_s"] for row in group],
                    look.marker,
                    color=look.colour,
                    markersize=6.5,
                    fillstyle="none" if mixed and not sustained else "full",
                )
        axes.margins(x=0, y=0.1)
        axes.grid()
        scales.measure_ticks(axes.xaxis, "", np.array([left, right]))
        scales.measure_ticks(axes.yaxis, "", np.array(axes.get_ylim()), unit.gops_per_s)
        axes.set(xlabel="operations for each byte", ylabel=f"throughput ({unit.name})")
        problems = {row["problem"] for row in rows}
        load = "sustained load, hollow in bursts" if mixed else "sustained load"
        conditions = dotted(
            results.manifest["device"]["name"],
            count(len(problems), "problem") if len(problems) > 1 else problems.pop(),
            any(map(is_sustained, rows)) and load,
            "each variant's fastest knobs",
            f"slope: device copy, {number(copy)} GB/s",
            narrow_note(rows),
        )
        figure.title.set_text("Roofline: how near is each variant to the card's limits?")
        figure.frame(conditions, handles, [])
    return figure

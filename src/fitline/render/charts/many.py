"""The slopes of many fits: across the groups, or over time."""

import numpy as np

from fitline.model.many import ManyFits
from fitline.render import many
from fitline.render.charts.chart import SERIES, Axis, Chart, Detail, Layer, Legend, Panel, first_of
from fitline.render.charts.effects import strokes
from fitline.support.devices import Array
from fitline.support.errors import FitlineError

_MOST_NAMED_ALONE, _MOST_NAMED_AMONG_MANY = 30, 16  # groups in a panel


def slopes(fits: ManyFits, detail: Detail) -> Chart:
    terms = many.slopes(fits)
    if not terms:
        raise FitlineError("No fit has a coefficient to plot. The notes in the table say why.")
    shown, most = terms[: detail.fit_panels], detail.points_each(len(terms))
    notes = first_of(len(shown), len(terms), "leading", "terms")
    if fits.window is None:
        most_named = _MOST_NAMED_ALONE if len(terms) == 1 else _MOST_NAMED_AMONG_MANY
        panels = tuple(_across_groups(fits, term, most_named, most) for term in shown)
        reading = "Groups whose intervals overlap may differ only by chance. The dashed line is the median."
        return Chart("Slopes by group", reading, panels, notes)
    series, count = _series(fits)
    panels = tuple(_over_time(fits, term, series, most) for term in shown)
    if count > len(series):
        notes += (f"These are the first {len(series)} of {count:,} groups.",)
    if max(map(len, series)) > most:
        notes += (f"Each line is drawn through {most:,} of its windows.",)
    return Chart("Slopes over time", f"At {many.kind_of_fits(fits).removeprefix('at ')}.", panels, notes)


def _intervals(fits: ManyFits, term: int, places: Array) -> tuple[Array, Array]:
    """The estimates, and the two ends of each one's 95% interval."""
    from scipy.special import stdtrit

    figures = fits.figures
    df = figures.rows[places] - np.count_nonzero(~np.isnan(figures.estimates[:, places]), axis=0)
    estimates, margins = figures.estimates[term, places], stdtrit(df, 0.975) * figures.errors[term, places]
    return estimates, np.column_stack([estimates - margins, estimates + margins])


def _band(x: Array, estimates: Array, ends: Array) -> Layer:
    """It is cut off far from the estimates, or that of a fit with next to no rows would flatten all the rest."""
    if np.isfinite(ends).any():
        least, greatest = np.nanmin(estimates), np.nanmax(estimates)
        reach = max(greatest - least, 2 * np.nanmedian(ends[:, 1] - ends[:, 0]))
        ends = ends.clip(least - reach, greatest + reach)
    return Layer("inner", x, ends[:, 0], "95% interval", top=ends[:, 1])


def _thinned(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def _across_groups(fits: ManyFits, term: int, most_named: int, most: int) -> Panel:
    values, slope = fits.comparable(term), Axis(f"Slope of {fits.terms[term]}")
    ranked = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    median = np.full(2, np.median(values[ranked]))
    if len(ranked) <= most_named:
        estimates, ends = _intervals(fits, term, ranked[::-1])
        names = tuple(", ".join(many.key_text(fits, name, place) for name in fits.keys) for place in ranked[::-1])
        layers = (
            Layer("estimate", estimates, np.arange(len(ranked), dtype=np.float64), "estimate"),
            strokes("range", ends, "95% interval"),
            Layer("guide", median, np.array([-1.0, len(ranked)])),
        )
        return Panel(slope, Axis(", ".join(fits.by), levels=names), layers)
    ranks = _thinned(len(ranked), most // 10)
    estimates, ends = _intervals(fits, term, ranked[ranks])
    layers = (
        Layer("line", ranks + 1.0, estimates, "estimate"),
        _band(ranks + 1.0, estimates, ends),
        Layer("guide", np.array([0.0, len(ranked) + 1.0]), median),
    )
    return Panel(Axis("Groups, in order of slope", "count"), slope, layers)


def _series(fits: ManyFits) -> tuple[list[Array], int]:
    """The rows of the first few groups, each in order of time; and the number of groups."""
    groups = np.zeros(len(fits), np.intp) if fits.groups is None else fits.groups
    count = int(groups.max()) + 1
    rows = (np.flatnonzero(groups == each) for each in range(min(count, len(SERIES))))
    return [each[np.argsort(_times(fits)[each], kind="stable")] for each in rows], count


def _times(fits: ManyFits) -> Array:
    """As numbers, of which a date's are days."""
    assert fits.times is not None
    return fits.times


def _over_time(fits: ManyFits, term: int, series: list[Array], most: int) -> Panel:
    layers, entries = [], []
    for rows, colour in zip(series, SERIES, strict=False):
        places = rows[_thinned(len(rows), most)]
        times, (estimates, ends) = _times(fits)[places].astype(np.float64), _intervals(fits, term, places)
        if len(series) > 1:
            layers.append(Layer("line", times, estimates, colour=colour))
            entries.append((", ".join(many.key_text(fits, name, rows[0]) for name in fits.by), colour))
        else:
            layers.append(Layer("line", times, estimates, "estimate"))
            layers.append(_band(times, estimates, ends))
    kind = fits.keys[fits.time].dtype.kind if fits.time else "i"
    name = f"Place in order of {fits.time}" if kind == "O" else fits.time or "Row"
    name += " (UTC)" if fits.time in fits.zones else ""
    x = Axis(name, "date" if kind == "M" else "count" if np.ptp(_times(fits)) >= 5 else "number")
    legend = Legend(", ".join(fits.by), tuple(entries), "—") if entries else None
    return Panel(x, Axis(f"Slope of {fits.terms[term]}"), tuple(layers), legend)

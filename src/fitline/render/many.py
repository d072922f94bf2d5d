"""Many fits as terminal text: how the coefficients vary, their extremes, and the fits that lack something."""

from datetime import timedelta

import numpy as np

from fitline.model.many import ManyFits
from fitline.render import wording
from fitline.render.layout import paragraph, table
from fitline.render.tabular.many import as_arrow
from fitline.render.wording import number, share
from fitline.solvers.batched.solutions import Lack
from fitline.support.devices import Array
from fitline.support.errors import counted, listed, quoted
from fitline.terms.terms import INTERCEPT

_MOST_TERMS, _MOST_EXTREMES, _MOST_NOTES = 20, 5, 8
_UNITS = {
    "day": timedelta(days=1),
    "hour": timedelta(hours=1),
    "minute": timedelta(minutes=1),
    "second": timedelta(seconds=1),
}


def overview(fits: ManyFits) -> str:
    sections = [
        paragraph(f"{wording.heading(fits.target, fits.target_by_default)}: {kind_of_fits(fits)}."),
        _spread(fits),
        _extremes(fits),
    ]
    rows = fits.rows
    source = f" from {fits.source}" if fits.source else ""
    dropped = f"; {rows.dropped:,} had a missing value or a weight of 0" if rows.dropped else ""
    texts = [*lacking(fits), f"Read {counted(rows.read, 'row')}{source}{dropped}.", *wording.left_out(fits.left_out)]
    sections.append([line for text in (*texts, *fits.remarks) for line in paragraph(text, "", "  ")])
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def kind_of_fits(fits: ManyFits) -> str:
    by = listed(map(quoted, fits.by))
    if fits.window is None:
        return f"a fit for each of {counted(len(fits), 'group')} by {by}"
    length = "all the rows so far"
    if isinstance(fits.window, int):
        length = f"the last {counted(fits.window, 'row')}"
    elif isinstance(fits.window, timedelta):
        unit = next((unit for unit, each in _UNITS.items() if not fits.window % each), None)
        span = counted(fits.window // _UNITS[unit], unit) if unit else f"{fits.window.total_seconds():g} seconds"
        length = f"the last {span}"
    order = f" by {quoted(fits.time)}" if fits.time else ""
    return f"at each row, a fit of {length}{order}{f', within each {by}' if by else ''}"


def _label(fits: ManyFits, place: int) -> str:
    return ", ".join(f"{name} {key_text(fits, name, place)}" for name in fits.keys)


def key_text(fits: ManyFits, name: str, place: int) -> str:
    value = fits.keys[name][place]
    if name in fits.zones:
        return str(as_arrow(fits.keys[name][place : place + 1], fits.zones[name])[0].as_py().isoformat())
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto"))
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def slopes(fits: ManyFits) -> list[int]:
    """The places of the terms that some fit has a coefficient for. The intercept counts only if it is alone."""
    known = [at for at, each in enumerate(map(fits.comparable, range(len(fits.terms)))) if not np.isnan(each).all()]
    return [at for at in known if fits.terms[at] != INTERCEPT] or known


def _spread(fits: ManyFits) -> list[str]:
    figures = fits.figures
    is_fitted = ~np.isnan(figures.estimates).all(axis=0)
    if not is_fitted.any():
        return []
    rows = [[term, *_quartiles(fits.comparable(at))] for at, term in enumerate(fits.terms[:_MOST_TERMS])]
    rows += [["R²", *_quartiles(figures.r2, is_share=True)], ["residual SD", *_quartiles(figures.residual_sd)]]
    rows.append(
        ["rows", *(f"{each:,}" for each in np.percentile(figures.rows[is_fitted], range(0, 101, 25), method="lower"))]
    )
    lines = table((f"Across {counted(int(is_fitted.sum()), 'fit')}", "least", "25%", "median", "75%", "greatest"), rows)
    hidden = len(fits.terms) - _MOST_TERMS
    return lines + ([f"  and {counted(hidden, 'more term')}, which the table has"] if hidden > 0 else [])


def _quartiles(values: Array, *, is_share: bool = False) -> list[str]:
    known = values[~np.isnan(values)]
    found = np.percentile(known, range(0, 101, 25)).tolist() if len(known) else [None] * 5
    return list(map(share if is_share else number, found))


def _extremes(fits: ManyFits) -> list[str]:
    if len(fits) <= 1:
        return []
    lines, figures, heading = [], fits.figures, "Extremes"
    for at in slopes(fits)[:_MOST_EXTREMES]:
        values, ends = fits.comparable(at), []
        # A fit with no row to spare has no standard error, and can have any slope at all.
        with_errors = np.where(np.isnan(figures.errors[at]), np.nan, values)
        if not np.isnan(with_errors).all():
            if (np.nanmin(values), np.nanmax(values)) != (np.nanmin(with_errors), np.nanmax(with_errors)):
                heading = "Extremes, among the fits that have standard errors"
            values = with_errors
        for word, place in (("least", np.nanargmin(values)), ("greatest", np.nanargmax(values))):
            error = figures.errors[at, place]
            how_sure = "" if np.isnan(error) else f"standard error {number(error, 2)}, "
            facts = f"{how_sure}{counted(figures.rows[place], 'row')}"
            ends.append(f"{word} at {_label(fits, int(place))}: {number(figures.estimates[at, place])} ({facts})")
        lines += [
            *paragraph(fits.terms[at], "  "),
            *(line for end in ends for line in paragraph(end, "    ", "      ")),
        ]
    return [heading, *lines] if lines else []


def lacking(fits: ManyFits) -> list[str]:
    """A sentence for each note, the commonest first."""
    texts, places = fits.notes()
    counts = np.bincount(places, minlength=len(texts))
    found = []
    for note in 1 + np.argsort(-counts[1:], kind="stable")[:_MOST_NOTES]:
        first = int((places == note).argmax())
        noun = "group" if fits.window is None else "row"
        where = f" ({'first at' if counts[note] > 1 else 'at'} {_label(fits, first)})"
        if fits.figures.lacks[first] == Lack.NOT_FULL:
            where = ""
        found.append(f"{counted(counts[note], noun)}{where}: {texts[note]}.")
    if (fits.figures.lacks == Lack.NOT_FULL).all():
        found.append("No window is full. Give a shorter one.")
    if len(texts) - 1 > _MOST_NOTES:
        found.append(f"The table has other notes on {counted(np.sort(counts[1:])[:-_MOST_NOTES].sum(), 'more fit')}.")
    return found

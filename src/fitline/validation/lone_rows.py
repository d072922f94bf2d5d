"""Rows of leverage 1, which decide a part of the fit alone. Each is scored as a model without it would score it."""

from dataclasses import replace

import numpy as np

from fitline.inference.predictor import Predictor
from fitline.solvers.equation import Equation
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.levels import AVERAGE
from fitline.terms.rows import Rows, weights_of
from fitline.validation.empty_cells import crosses_levels

_ROUNDING = 1e-6  # a smaller part than this of a weight, or of a coefficient's direction, is not real


def errors_as_new(predictor: Predictor, rows: Rows, weight: float) -> Array:
    """On the fitted scale, or NaN. The rows are on the host, and `weight` is that of all the training rows."""
    is_only = {}
    if layout := predictor.encoding.layout:  # the rows' own was made before the levels' shares were known
        rows = replace(rows, values=replace(rows.values, layout=layout))
        is_only = _only_rows_of_levels(rows, weight)
    by_level = np.any([np.zeros(len(rows), dtype=bool), *is_only.values()], axis=0)
    errors = np.full(len(rows), np.nan)
    if by_level.any():
        errors[by_level] = errors_at_average(predictor.equation, rows, is_only, weight)[by_level, 0]
    is_in_empty_cell = np.zeros(len(rows), dtype=bool)
    if len(others := np.flatnonzero(~by_level)):
        errors[others], is_in_empty_cell[others] = _without_last_term(predictor, rows.take(others))
    if predictor.equation.basis.absorbed and len(links := np.flatnonzero(np.isnan(errors))):
        errors[links] = errors_of_absorbed(predictor.equation, rows.take(links), weight)[:, 0]
    return np.where(is_in_empty_cell, np.nan, errors)


def errors_of_absorbed(equation: Equation, rows: Rows, weight: float) -> Array:
    """Of rows that the absorbed levels fit exactly, with a column for each set of coefficients.

    One that is not a level's only row is the only link between its levels, so all of those are averaged.
    """
    absorbed = equation.basis.absorbed
    assert absorbed is not None
    is_only = {
        column: totals[rows.values.codes(column)] < weights_of(rows) * (1 + _ROUNDING)
        for column, totals in zip(absorbed.columns, absorbed.weights, strict=True)
    }
    is_link = ~np.any(list(is_only.values()), axis=0)
    return errors_at_average(equation, rows, {column: each | is_link for column, each in is_only.items()}, weight)


def errors_at_average(equation: Equation, rows: Rows, is_averaged: dict[int, Array], weight: float) -> Array:
    """With the average level in these cells. A row's own level fits it exactly, and is taken out of that average."""
    averaged = rows.take(np.arange(len(rows)))
    for column, mask in is_averaged.items():
        averaged.values.columns[mask, column] = AVERAGE
    return np.asarray((rows.target - equation.predict(averaged)) / (1 - weights_of(rows) / weight)[:, None])


def _only_rows_of_levels(rows: Rows, weight: float) -> dict[int, Array]:
    """For each category's column, a mask of the rows whose level has no other."""
    return {
        column: np.append(shares, 1.0)[rows.values.codes(column)] * weight < weights_of(rows) * (1 + _ROUNDING)
        for column, shares in rows.values.layout.shares.items()
        if shares.any()
    }


def _without_last_term(predictor: Predictor, rows: Rows) -> tuple[Array, Array]:
    """Without such a row some terms depend on each other, and the last is left out. NaN where no term takes part.

    The coefficients then move in the one direction that changes no other row's fit, until that term's is 0.
    Also a mask of the rows that are alone in a cell of crossed categories, for which that is arbitrary.
    """
    assert predictor.uncertainty is not None
    whitener, order = rounded(predictor.uncertainty.whitener), predictor.equation.basis.precedence[::-1]
    directions = whitener @ np.hstack([np.asarray(each) for _, each in predictor.whitened(rows)])
    sizes = np.linalg.norm(whitener, axis=1)[:, None] / np.sqrt(weights_of(rows))
    takes_part = (np.abs(directions) > _ROUNDING * sizes)[order]
    if predictor.equation.basis.intercept:
        takes_part[-1] = False
    last = order[takes_part.argmax(axis=0)]
    steps = np.where(takes_part.any(axis=0), directions[last, np.arange(len(rows))], np.nan)
    is_crossed = np.append(False, crosses_levels(predictor.equation.basis))[order]
    errors = rounded(predictor.equation.coefficients)[last, 0] / steps / weights_of(rows)
    return errors, takes_part[is_crossed].any(axis=0)

"""Each number's mean and each level's share of the fitted rows, which stand in for a missing value in new ones."""

import math
from dataclasses import replace

import numpy as np

from fitline.support.devices import Array
from fitline.terms.basis import Basis
from fitline.terms.encoding import Encoding


def with_averages(encoding: Encoding, basis: Basis, means: Array) -> Encoding:
    """From the working terms' `means`, of which any may be NaN, for the columns that have terms of their own."""
    factors = basis.terms.factors
    alone = np.flatnonzero((factors[:, 1:] < 0).all(axis=1))
    variables = factors[alone, 0]
    of_variables = np.full(len(encoding.variables), np.nan)
    of_variables[variables] = means[alone] + basis.offsets[alone] + basis.shifts[variables]

    columns = list(encoding.columns)
    for variable, mean in zip(encoding.variables, of_variables.tolist(), strict=True):
        if variable.level is None and variable.expression is None and not math.isnan(mean):
            place = encoding.places[variable.column]
            columns[place] = columns[place].with_mean(mean)
    weights = dict(zip(basis.absorbed.columns, basis.absorbed.weights, strict=True)) if basis.absorbed else {}
    if layout := encoding.layout:
        for place, own in layout.indicators.items():
            shares, codes = np.zeros(len(columns[place].levels)), layout.codes[own]
            shares[codes] = of_variables[own]
            # The reference level, which has no variable, holds the rest.
            shares[np.setdiff1d(np.arange(len(shares)), codes)[:1]] = 1 - shares.sum()
            weights.setdefault(place, shares.clip(min=0))
    for place, each in weights.items():
        if not np.isnan(each).any():
            columns[place] = columns[place]._replace(shares=tuple((each / each.sum()).tolist()))
    return replace(encoding, columns=tuple(columns))

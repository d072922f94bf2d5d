"""Categories with too many levels to expand: those that are absorbed, and long listed ones.

A check sees each as one number a row, its fitted effect. The largest is also fitted anew, exactly, in every refit:
the sample holds its small levels whole, and each level's mean is taken away.
"""

from dataclasses import dataclass, replace

import numpy as np

from fitline.inference.predictor import Predictor
from fitline.inference.scored import Scored
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows, weights_of

_MOST_EXPANDED = 64  # levels


def large_columns(basis: Basis) -> list[int]:
    """Their places among the columns, the largest first."""
    if basis.layout is None:
        return []
    listed = (column for column, variables in basis.layout.indicators.items() if len(variables) > _MOST_EXPANDED)
    sizes = {column: len(basis.layout.shares[column]) for column in (*basis.layout.absorbed, *listed)}
    return sorted(sizes, key=lambda column: -sizes[column])


def terms_of(basis: Basis, columns: list[int]) -> Array:
    """A mask of the terms that hold any of these categories."""
    if basis.layout is None:
        return np.zeros(len(basis.terms), dtype=bool)
    held = np.isin(basis.layout.sources, columns)
    return np.asarray(np.append(held, False)[basis.terms.factors].any(axis=1))


def effects(predictor: Predictor, sample: Scored) -> dict[str, Array]:
    """What each adds to the fitted values of the sample."""
    equation, found = predictor.equation, {}
    basis, coefficients = equation.basis, rounded(equation.coefficients)
    for column in large_columns(basis):
        name = predictor.encoding.names[column]
        if basis.absorbed and column in basis.absorbed.columns:
            found[name] = equation.level_effects(column)[sample.rows.values.codes(column)]
        else:
            own = np.where(np.append(False, terms_of(basis, [column]))[:, None], coefficients, 0.0)
            alone = replace(equation, coefficients=own, arithmetic="shifted", ceiling=np.inf)
            found[name] = np.concatenate(
                [alone.combine(alone.expand(each.values))[0] for each in alone.blocks(sample.rows)]
            )
    return found


@dataclass(frozen=True)
class Levels:
    """Those of one category in the sample."""

    codes: Array
    weights: Array  # of the levels
    roots: Array  # of the rows' weights

    @staticmethod
    def of(rows: Rows, column: int) -> "Levels":
        codes = np.unique(rows.values.codes(column), return_inverse=True)[1]
        return Levels(codes, np.bincount(codes, weights_of(rows)), np.sqrt(weights_of(rows)))

    @property
    def leverage(self) -> Array:
        return np.asarray(self.roots**2 / self.weights[self.codes])

    def removed(self, vectors: Array) -> Array:
        """Vectors that are scaled by the roots of the weights, less each level's mean."""
        means = [np.bincount(self.codes, each * self.roots) / self.weights for each in vectors]
        return np.asarray(vectors - np.reshape(means, (-1, len(self.weights)))[:, self.codes] * self.roots)

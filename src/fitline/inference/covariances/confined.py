"""Combinations of terms that are 0 outside one group, or one time.

That key's scores sum to 0 along such a combination whatever its errors are, so a sandwich cannot see its variance.

To find them, each key gets a random label. Weighted by the squares of such a combination, and of no other, the labels
do not vary. It is then an eigenvector of the cross-products that are weighted by the labels.
"""

import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitline.inference.covariances.heteroscedastic import products_of, whitened_products
from fitline.inference.covariances.sandwich import Sandwich
from fitline.inference.covariances.scores import ScoreSums
from fitline.support.devices import Array, beside, column_dots
from fitline.support.extended import rounded
from fitline.terms.rows import Rows, weights_of
from fitline.terms.splits import TRAIN, scrambled

_ROUNDING = 1e-9  # a smaller share than this of a variance is not real
_SAMPLE_ROWS = 2000


def directions(fit: Sandwich, sums: ScoreSums, middle: Array, *, holds_levels: bool = False) -> Array:
    """A column for each, in the orthonormal basis. `holds_levels` says that the keys hold absorbed levels whole."""
    if fit.solution.basis.absorbed:
        found = _before_absorbing(fit, sums)
        constant = rounded(fit.solution.summary.gram)[0, :-1] @ rounded(fit.solution.whitener)
        return np.column_stack([found, constant]) if holds_levels else found
    variances = np.linalg.eigvalsh(middle)
    scale = variances.max(initial=fit.predictor.require_uncertainty("robust errors").variance)
    if (variances > _ROUNDING * scale).all():
        return np.zeros((len(middle), 0))  # one would have left a variance at 0
    return _unvarying(np.eye(len(middle)), _of_all_rows(fit, sums, 1), _of_all_rows(fit, sums, 2))


def span(found: list[Array]) -> Array | None:
    """Orthonormal columns, or None if there are none."""
    together = np.hstack(found)
    if not together.size:
        return None
    axes, sizes, _ = np.linalg.svd(together / np.linalg.norm(together, axis=0), full_matrices=False)
    return np.asarray(axes[:, sizes**2 > _ROUNDING])


def _before_absorbing(fit: Sandwich, sums: ScoreSums) -> Array:
    """Taking effects away spreads a term over other keys, so the terms are looked at as they stand."""
    equation = sums.predictor.equation
    equation = replace(equation, basis=replace(equation.basis, absorbed=None))
    sums = replace(sums, predictor=replace(sums.predictor, equation=equation))
    sample = fit.data.sample(_SAMPLE_ROWS)
    plain, *labelled = (_labelled(sums, power, sample) for power in range(3))
    if (root := _inverse_root(plain)).shape == plain.shape and not (found := _unvarying(root, *labelled)).size:
        return found  # what spans several keys in a sample does so in all the rows
    plain, *labelled = (_of_all_rows(fit, sums, power) for power in range(3))
    return _unvarying(_inverse_root(plain), *labelled)


def _inverse_root(products: Array) -> Array:
    """Orthonormal columns under these cross-products; fewer than they have where they are singular."""
    values, vectors = np.linalg.eigh(products)
    is_real = values > 1e-14 * values.max()
    return np.asarray(vectors[:, is_real] / np.sqrt(values[is_real]))


def _unvarying(orthonormal: Array, by_label: Array, by_square: Array) -> Array:
    means, vectors = np.linalg.eigh(orthonormal.T @ by_label @ orthonormal)
    vectors = orthonormal @ vectors
    variances = column_dots(vectors, by_square @ vectors) - means**2
    return np.asarray(vectors[:, np.abs(variances) < _ROUNDING])


def _of_all_rows(fit: Sandwich, sums: ScoreSums, power: int) -> Array:
    return whitened_products(fit.solution, fit.data.reduce(partial(_labelled, sums, power), operator.add))


def _labelled(sums: ScoreSums, power: int, rows: Rows) -> Any:
    """The training rows' cross-products, weighted by this power of their labels."""
    rows = rows.part(TRAIN)
    labels = 1 + scrambled((sums.keys(rows) + 0.0).view(np.uint64), 0) / 2.0**64
    return products_of(sums.predictor, rows, (weights_of(rows) * beside(rows.target, labels**power)) ** 0.5)

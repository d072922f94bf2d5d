"""CR3: the spread of the coefficients as each group is left out in turn (MacKinnon, Nielsen and Webb, 2023).

In the orthonormal basis, leaving out a group with scores s and cross-products H moves them by -(I - H)⁻¹ s.
"""

import operator
from collections.abc import Iterator
from functools import partial

import numpy as np

from fitline.inference.covariances.sandwich import Sandwich
from fitline.inference.covariances.scores import ScoreSums
from fitline.inference.predictor import Predictor
from fitline.inference.scored import SELF_FITTED
from fitline.solvers.solution import Solution
from fitline.summary.absorbing import absorbed_within
from fitline.summary.summarise import summarise
from fitline.summary.summary import Precision
from fitline.support import limits
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.support.extended import rounded
from fitline.terms.dataset import Key
from fitline.terms.rows import Rows, weights_of
from fitline.terms.splits import FOLDS
from fitline.terms.tally import Lookup, Tally


def fits(solution: Solution, groups: int, *, is_nested: bool = False) -> bool:
    """Whether the cross-products of so many groups are within the limit on memory."""
    size, absorbed = len(solution.basis.terms) + 2, solution.basis.absorbed
    levels = sum(map(len, absorbed.weights)) if absorbed and not is_nested else 0
    return groups * size * (size + levels) <= limits.HELD_CELLS


def middle(fit: Sandwich, sums: ScoreSums, total: Tally, is_nested: bool) -> Array:
    """`is_nested` says that a group takes all the rows of its absorbed levels with it, or that there are none."""
    if not fits(fit.solution, len(total), is_nested=is_nested):
        raise FitlineError(
            f"--errors cr3 holds the cross-products of each group, and for {len(total):,} groups of this model that "
            f"is over the limit of {limits.HELD_CELLS:,} numbers. Use --errors cr1."
        )
    group_of = partial(_group_of, sums.columns[0], Lookup(total.keys))
    if is_nested:
        identity = np.eye(fit.solution.whitener.shape[1])  # type: ignore[union-attr]
        others = (identity - each for each in _cross_products(fit, group_of, len(total)))
        moves = np.array(list(map(_solved, others, sums.whitened(total.sums))))
    else:
        moves = np.array(list(_with_new_effects(fit, group_of, len(total))))
    return np.asarray(moves.T @ moves * (len(total) - 1) / len(total))


def _group_of(column: str, lookup: Lookup, rows: Rows) -> Array:
    assert rows.keys is not None
    places = lookup.places(rows.keys[column])
    return places if rows.groups is None else np.where(rows.groups < FOLDS, places, -1)


def _solved(matrix: Array, vector: Array) -> Array:
    """What only the group that is left out could tell stays as it is."""
    values, vectors = np.linalg.eigh(matrix)
    is_known = values > 1 - SELF_FITTED
    return np.asarray(vectors[:, is_known] @ (vector @ vectors[:, is_known] / values[is_known]))


def _cross_products(fit: Sandwich, group_of: Key, count: int) -> Iterator[Array]:
    """Of each group, in the orthonormal basis."""
    if fit.predictor.equation.uses_slots(fit.data.preview.values):
        whitener = rounded(fit.solution.whitener)
        summaries = summarise(fit.data, fit.solution.basis, Precision.DOUBLE, by=group_of)
        return (whitener.T @ summaries[each].gram[:-1, :-1] @ whitener for each in range(count))
    products: Array = fit.data.reduce(partial(_of_each_group, fit.predictor, group_of, count), operator.iadd)
    return iter(products)


def _of_each_group(predictor: Predictor, group_of: Key, count: int, rows: Rows) -> Array:
    groups, size = group_of(rows), predictor.require_uncertainty("robust errors").whitener.shape[1]
    order = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
    rows, groups, found = rows.take(order).on_host(), groups[order], np.zeros((count, size, size))
    roots = np.sqrt(weights_of(rows))
    for place, whitened in predictor.whitened(rows):
        present, starts = np.unique(groups[place], return_index=True)
        for group, own in zip(present, np.split(whitened * roots[place], starts, axis=1)[1:], strict=True):
            found[group] += own @ own.T
    return found


def _with_new_effects(fit: Sandwich, group_of: Key, count: int) -> Iterator[Array]:
    """The moves where the absorbed effects change too, and so are fitted anew without each group."""
    whitener, coefficients = rounded(fit.solution.whitener), rounded(fit.solution.coefficients)[:, 0]
    others = (tuple(each for each in range(count) if each != group) for group in range(count))
    for _, summary in absorbed_within(fit.data, fit.solution.basis, group_of, others):
        scores = summary.gram[:-1] @ np.append(-coefficients, 1.0)
        yield _solved(whitener.T @ summary.gram[:-1, :-1] @ whitener, scores @ whitener)

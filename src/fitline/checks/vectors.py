"""A refit's terms one by one. Its span alone cannot say how to score a row that the training rows do not decide."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitline.support.devices import Array

# A combination of the vectors with less than this share of its squares in the training rows is not fitted.
_UNSEEN = 1e-12
_ROUNDING = 1e-6  # a smaller part than this in such a combination is not real


class Vectors(NamedTuple):
    """A row for each term, in the order in which they are kept."""

    fitted: Array
    # As each row is scored when it is held out: at the average level, if the rows that train lack its own.
    # It is `fitted` itself where no row differs.
    tested: Array


def stacked(parts: Sequence[Vectors]) -> Vectors:
    return Vectors(np.vstack([each.fitted for each in parts]), np.vstack([each.tested for each in parts]))


def solved(gram: Array, norms: Array) -> Array:
    """The coefficients, from cross-products that end with the target's. `norms` are the terms' sizes on all rows.

    Of terms that depend on each other the last is left out, as in a fit.
    """
    scales = 1 / np.where(norms > 0, norms, np.inf)
    values, directions = np.linalg.eigh(gram[:-1, :-1] * scales * scales[:, None])
    is_seen = values > _UNSEEN
    seen, null = directions[:, is_seen], directions[:, ~is_seen]
    coefficients = seen @ ((gram[-1, :-1] * scales) @ seen / values[is_seen])
    while null.shape[1]:
        last = np.flatnonzero(np.abs(null).max(axis=1) > _ROUNDING)[-1]
        pivot = np.abs(null[last]).argmax()
        step = null[:, pivot] / null[last, pivot]
        coefficients -= coefficients[last] * step
        null = np.delete(null - np.outer(step, null[last]), pivot, axis=1)
    return np.asarray(coefficients * scales)

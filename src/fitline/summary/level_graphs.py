"""Levels as a graph, in which two are joined where they share a row."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fitline.support.devices import Array

# The work of a banded factorisation: up to which it is used, and past which even a better order would be too slow.
_BANDED_WORK, _MOST_WORK = 2e9, 2e11


def connected_sets(pairs: Any) -> int:
    """Of two categories' levels, from a matrix of their pairs' weights.

    A few of the pairs join most levels, which leaves few of the rest to look at.
    """
    if not sparse.issparse(pairs) and pairs[:: len(pairs) // 1000 + 1].all(axis=1).any():
        return 1
    from scipy.sparse.csgraph import connected_components

    pairs, sets = sparse.csr_array(pairs), pairs.shape[1]
    # Each row's levels are joined to its first.
    left, right = np.repeat(pairs.indices[pairs.indptr[:-1]], np.diff(pairs.indptr)), pairs.indices
    for stride in (max(len(left) // (10 * sets), 1), 1):
        edges = (left[::stride], right[::stride])
        sets, labels = connected_components(sparse.coo_array((np.ones(len(edges[0])), edges), (sets, sets)), False)
        if sets == 1 or stride == 1:
            break
        left, right = labels[left], labels[right]
        left, right = left[left != right], right[left != right]
    return int(sets)


def set_of_each(pairs: Any) -> tuple[Array, Array]:
    """The connected set of each level of the first category, and of the second."""
    from scipy.sparse.csgraph import connected_components

    pairs = sparse.csr_array(pairs)
    firsts = pairs.indices[pairs.indptr[:-1]]
    edges = (np.repeat(firsts, np.diff(pairs.indptr)), pairs.indices)
    graph = sparse.coo_array((np.ones(len(pairs.indices)), edges), (pairs.shape[1], pairs.shape[1]))
    labels = connected_components(graph, False)[1]
    return labels[firsts], labels


def factorised(matrix: Any, diagonal: Array) -> Callable[[Array], Array] | None:
    """Solves with a symmetric matrix, made definite by a trace of `diagonal`. None if its factors would be too full."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee
    from scipy.sparse.linalg import splu

    damped = sparse.csr_array(matrix + sparse.diags_array(1e-13 * diagonal))
    # Levels that meet very many others, such as years, go last, since they would widen the band to everything.
    is_hub = np.diff(damped.indptr) > 10 * np.sqrt(len(diagonal))
    order, hubs = np.flatnonzero(~is_hub), np.flatnonzero(is_hub)
    work = float(len(diagonal)) * len(hubs) ** 2
    if len(order):
        graph = damped[order][:, order]
        banded = reverse_cuthill_mckee(graph, symmetric_mode=True)
        place = np.argsort(banded)
        work += np.sum((place - np.minimum.reduceat(place[graph.indices], graph.indptr[:-1])).astype(float) ** 2)
        order = order[banded]
    if work > _MOST_WORK:
        return None
    order, ordering = np.append(order, hubs), "NATURAL" if work <= _BANDED_WORK else "MMD_AT_PLUS_A"
    factors = splu(damped[order][:, order].tocsc(), ordering, diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    back = np.argsort(order)
    return lambda vectors: np.ascontiguousarray(factors.solve(vectors[order])[back])

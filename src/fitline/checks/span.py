"""Orthonormal vectors that span many terms on the sample. They are as large as the sample, so they are never held."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.inference.uncertainty import whitened_squares
from fitline.summary.products import block_rows
from fitline.summary.summary import Summary
from fitline.support.devices import Array
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows, weights_of

# A variance inflation up to which a float64 whitener leaves the vectors orthonormal to about nine digits.
_MOST_INFLATION = 1e7
_CACHED_CELLS = 2**17


@dataclass(frozen=True, eq=False)
class Span:
    """Stands for a matrix with a row for each vector: the whitened terms times `scales`, and then the `added` ones."""

    __array_ufunc__ = None  # so that an array on the left of `@` leaves the product to this class

    basis: Basis
    rows: Rows
    whitener: Array
    scales: Array
    added: Array

    @staticmethod
    def of(basis: Basis, rows: Rows, summary: Summary, whitener: Array) -> "Span | None":
        """The summary is of these rows. None where the terms are too nearly dependent."""
        inflations = np.vecdot(whitener, whitener) * summary.norms[: summary.size] ** 2
        if not inflations.max() <= _MOST_INFLATION:
            return None
        return Span(basis, rows, whitener, np.sqrt(weights_of(rows)), np.empty((0, len(rows))))

    def __len__(self) -> int:
        return int(self.whitener.shape[1]) + len(self.added)

    def __matmul__(self, columns: Array) -> Array:
        return np.concatenate([self.whitener.T @ self.of_terms(columns), self.added @ columns])

    def __rmatmul__(self, coordinates: Array) -> Array:
        rank = self.whitener.shape[1]
        coefficients = coordinates[..., :rank] @ self.whitener.T
        combined = np.concatenate([coefficients @ terms for _, terms in self._blocks(coordinates.ndim > 1)], axis=-1)
        return np.asarray(combined * self.scales + coordinates[..., rank:] @ self.added)

    def __truediv__(self, divisors: Array) -> "Span":
        return replace(self, scales=self.scales / divisors, added=self.added / divisors)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.eye(len(self)) @ self

    def of_terms(self, columns: Array) -> Array:
        """The products of the scaled terms, before they are whitened, with a vector or with each column."""
        scaled = (columns.T * self.scales).T
        return np.asarray(sum(terms @ scaled[places] for places, terms in self._blocks(columns.ndim > 1)))

    def leverage(self) -> Array:
        """Of the terms alone."""
        squares = [whitened_squares(self.whitener, terms) for _, terms in self._blocks(is_reused=True)]
        return np.asarray(np.concatenate(squares) * self.scales**2)

    def _blocks(self, is_reused: bool) -> Iterator[tuple[slice, Array]]:
        """A block that meets a single vector should stay in the cache. A matrix product is quicker on a longer one."""
        width = len(self.whitener)
        size = block_rows(self.rows, width) // 4 if is_reused else _CACHED_CELLS // width + 1
        for start in range(0, len(self.rows), size):
            places = slice(start, start + size)
            yield places, self.basis.expand(self.rows.values[places])

"""A summary of many targets. It leaves out their products with each other, so it grows in line with them."""

import operator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from fitline.summary.summarise import LARGEST, SMALLEST
from fitline.summary.summary import Precision, Summary
from fitline.support.devices import Array, column_dots
from fitline.support.extended import Real, rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows

_BLOCK_CELLS, _LEAST_BLOCK_ROWS = 2**17, 512  # a cache's worth, but enough rows for a quick matrix product


@dataclass(frozen=True, eq=False)
class Bordered(Summary):
    """`sums` has rows only for the constant and the terms. That is enough for Cholesky's method, in float64."""

    target_squares: Array = field(kw_only=True)

    @staticmethod
    def of(summary: Summary) -> "Bordered":
        size, sums = summary.size, rounded(summary.sums)
        squares = summary.squares[size:]
        return Bordered(
            summary.rows, sums[:size], Precision.DOUBLE, summary.targets, summary.log_weights, target_squares=squares
        )

    @property
    def size(self) -> int:
        return len(self.sums)

    @property
    def squares(self) -> Array:
        return np.append(self.sums.diagonal(), self.target_squares)

    @property
    def is_doubtful(self) -> bool:
        """Whether a sum is NaN, or too large or too small to be trusted."""
        return bool(not self.squares.max() < LARGEST or ((self.squares < SMALLEST) & self.sums.any(axis=0)).any())

    def __add__(self, other: Summary) -> "Bordered":
        assert isinstance(other, Bordered)
        return replace(
            self,
            rows=self.rows + other.rows,
            sums=self.sums + other.sums,
            log_weights=self.log_weights + other.log_weights,
            target_squares=self.target_squares + other.target_squares,
        )

    def centred_squares(self) -> Array:
        squares = self.squares - self.sums[0] ** 2 / self.weight
        return np.where(squares > 64 * self.precision * self.squares, squares, 0.0)

    def squared_errors(self, coefficients: Real) -> Array:
        moved = self.sums[:, : self.size] @ coefficients - 2 * self.sums[:, self.size :]
        return np.asarray((self.target_squares + column_dots(coefficients, moved)).clip(min=0))

    def of_targets(self, targets: Array) -> "Bordered":
        sums = self.sums.take(np.append(np.arange(self.size), self.size + targets), axis=1)
        return replace(self, sums=sums, targets=len(targets), target_squares=self.target_squares[targets])

    def square(self) -> Summary:
        """The same as an ordinary summary, which every solver takes."""
        sums = np.diag(self.squares)
        sums[: self.size], sums[self.size :, : self.size] = self.sums, self.sums[:, self.size :].T
        return Summary(self.rows, sums, self.precision, self.targets, self.log_weights)

    def subset(self, keep: Array, target: int | None = None) -> Summary:
        return (self if target is None else self.of_targets(np.array([target]))).square().subset(keep)


@np.errstate(all="ignore")
def summarise_bordered(data: Dataset, basis: Basis) -> Bordered:
    """Of rows on the host, which are not screened: see `is_doubtful`."""
    summary: Bordered = data.reduce(partial(_of_rows, basis), operator.add, screen=False)
    return summary


@np.errstate(all="ignore")
def _of_rows(basis: Basis, rows: Rows) -> Bordered:
    size, count = len(basis.terms) + 1, rows.target.shape[1]
    gram, cross, squares = np.zeros((size, size)), np.zeros((size, count)), np.zeros(count)
    for block in rows.blocks(max(_BLOCK_CELLS // (size + count), _LEAST_BLOCK_ROWS, 4 * size)):
        terms, targets = basis.expand(block.values), np.asarray(block.target - basis.target_shifts, dtype=np.float64)
        if block.weights is not None:
            roots = np.sqrt(block.weights)
            terms *= roots
            targets *= roots[:, None]
        gram += terms @ terms.T
        cross += terms @ targets
        squares += column_dots(targets, targets)
    log_weights = 0.0 if rows.weights is None else float(np.log(rows.weights).sum())
    return Bordered(len(rows), np.hstack([gram, cross]), Precision.DOUBLE, count, log_weights, target_squares=squares)

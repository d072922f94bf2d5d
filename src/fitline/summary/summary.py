"""The summary: all that a squared-loss solver needs to know of the rows."""

from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

import numpy as np

from fitline.summary.rounding import Rounding
from fitline.support.devices import Array
from fitline.support.extended import Extended, Real, each_part, like, rounded, scaled_product, unit_scales


class Precision(float, Enum):
    """The typical rounding error of a cross-product, relative to the norms of its two factors."""

    SINGLE = 2.0**-24
    DOUBLE = 2.0**-52
    EXTENDED = 2.0**-102


def merged(left: Real, right: Real) -> Real:
    """Narrow sums come from thousands of parts, so their merges keep the rounding error. Wide ones come from few."""
    return (Extended.of(left) if left.shape[0] <= 200 else left) + right


@dataclass(frozen=True, eq=False)
class Summary:
    """Weighted cross-products of the constant, the working terms and the shifted targets.

    The basis has moved every column near its mean, so summaries on one basis merge by plain addition.
    The product of one target with another may be left 0.
    """

    rows: int
    sums: Real
    precision: Precision
    targets: int = 1
    log_weights: float = 0.0  # the sum of the weights' logarithms, for the likelihood
    longest_sum: int = 0  # the most rows that an extended kernel summed in float64
    rounding: Rounding | None = None  # of the variables; only an extended pass looks at it
    # Where levels are absorbed, the norms before their effects were taken away. Lost digits are judged by those.
    gross_norms: Array | None = None

    @property
    def squares(self) -> Array:
        """Of the constant, each term and each target."""
        return np.asarray(rounded(self.sums).diagonal())

    @cached_property
    def norms(self) -> Array:
        return np.asarray(np.sqrt(self.squares)) if self.gross_norms is None else self.gross_norms

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            self.rows + other.rows,
            merged(self.sums, other.sums),
            max(self.precision, other.precision),
            self.targets,
            self.log_weights + other.log_weights,
            max(self.longest_sum, other.longest_sum),
            self.rounding + other.rounding if self.rounding and other.rounding else self.rounding or other.rounding,
            self.gross_norms,
        )

    @property
    def error_factor(self) -> float:
        """How many times its typical error a cross-product may carry.

        Repeated values round the same way each time, so the worst error grows with the square of the rows in one
        sum. The factor was measured on columns of four distinct values.
        """
        return 4 + self.longest_sum**2 / 1000

    @property
    def gram(self) -> Real:
        return self.sums if self.precision is Precision.EXTENDED else rounded(self.sums)

    @property
    def size(self) -> int:
        """The constant and the terms."""
        return int(self.sums.shape[0]) - self.targets

    @property
    def weight(self) -> float:
        return float(rounded(self.sums)[0, 0])

    @property
    def means(self) -> Array:
        """Of the working terms and shifted targets."""
        return np.asarray(rounded(self.sums)[0, 1:] / self.weight)

    def centred(self, places: slice = slice(1, None)) -> Array:
        """Cross-products about the means."""
        sums = self.gram[0, places]
        return np.asarray(rounded(self.gram[places, places] - sums[:, None] * (sums * self._share)[None, :]))

    def centred_squares(self) -> Array:
        """The diagonal of those, for every place. What rounding alone could leave counts as 0."""
        return self._centred_squares

    @cached_property
    def _centred_squares(self) -> Array:
        squares = rounded(each_part(self.gram, np.diagonal) - self.gram[0] * (self.gram[0] * self._share))
        return np.where(squares > 64 * self.precision * self.norms**2, squares, 0.0)

    @property
    def _share(self) -> Real:
        gram = self.gram
        return gram[0, 0].reciprocal() if isinstance(gram, Extended) else 1 / gram[0, 0]

    @property
    def mean_of_target(self) -> Real:
        """Of the last one, less its shift, at the summary's precision."""
        return self.gram[0, -1] * self._share

    def total_squares(self) -> float:
        """Of the first target about its mean."""
        return float(self.centred_squares()[self.size])

    def subset(self, keep: Array, target: int | None = None) -> "Summary":
        """The summary of the terms in the mask `keep`, and of one target or all."""
        targets = np.arange(self.targets) if target is None else np.array([target])
        places = np.concatenate([[0], 1 + np.flatnonzero(keep), self.size + targets])
        gross_norms = None if self.gross_norms is None else self.gross_norms[places]
        return replace(self, sums=self.sums[np.ix_(places, places)], targets=len(targets), gross_norms=gross_norms)

    def times(self, vectors: Real) -> Real:
        """The cross-products times each column, which may end before the targets."""
        size = vectors.shape[0]
        return scaled_product(self.gram[:size, :size], vectors, unit_scales(self.norms[:size]))

    def quadratic(self, vectors: Real) -> Array:
        """The weighted sum over the rows of (v · z)², for each column v, where z is a row's working values."""
        if self.precision is not Precision.EXTENDED:
            vectors = rounded(vectors)
            return np.asarray(np.maximum(np.einsum("ij,ij->j", self.times(vectors), vectors), 0.0))
        addends = self.times(vectors) * vectors
        return np.asarray(np.maximum((np.ones((1, vectors.shape[0])) @ addends).high[0], 0.0))

    def squared_errors(self, coefficients: Real) -> Array:
        """The residual sum of squares of each column of working coefficients: all for one target, or one for each."""
        count = coefficients.shape[1]
        vectors = like(coefficients, np.zeros((self.size + self.targets, count)))
        vectors[: self.size] = coefficients
        vectors[self.size :] = -np.ones(count) if self.targets == 1 else -np.eye(count)
        return self.quadratic(vectors)

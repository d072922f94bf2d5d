"""How sure the coefficients are, whichever covariance says so."""

from dataclasses import dataclass

import numpy as np

from fitline.support.devices import AnyArray, Array, beside, namespace
from fitline.support.extended import Extended, Real, moved_beside, rounded, scaled_product, unit_scales
from fitline.terms.slots import Slotted, SlottedProduct

_ROUNDING = 1e-6  # a smaller part than this of an estimate is not real
_PANEL = 192  # columns of a whitener that are applied at a time


def whitened_squares(whitener: Array, expanded: Array) -> Array:
    """The squared norm of each whitened row. By panels, since those of a triangular whitener end in zeros."""
    total = np.zeros(expanded.shape[1])
    for start in range(0, whitener.shape[1], _PANEL):
        panel = whitener[:, start : start + _PANEL]
        end = len(panel) if panel[start + _PANEL :].any() else start + _PANEL
        whitened = expanded[:end].T @ panel[:end]
        total += np.vecdot(whitened, whitened)
    return total


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The coefficients' covariance is (whitener @ root) times its transpose."""

    whitener: Real
    root: Array  # a matrix, or a single number that stands for that multiple of the identity
    variance: float  # of the error of a row of weight 1
    df: float
    copies: float = 1.0  # where weights count as copies: the degrees of freedom over those that the rows alone give
    kind: str = "classical"
    test_df: float | None = None  # of t and F, where the covariance rests on fewer groups or times than `df`
    lags: int | None = None
    clusters: tuple[int, ...] = ()  # how many groups each way has
    # Orthonormal columns: combinations of terms that are 0 outside one group or time, whose variance the root lacks.
    confined: Array | None = None

    @property
    def df_of_tests(self) -> float:
        return self.df if self.test_df is None else self.test_df

    def whitened(self, expanded: Real) -> AnyArray:
        """The rows in the orthonormal basis of the training rows. A row's squared norm there is its leverage."""
        if isinstance(expanded, Slotted):
            return SlottedProduct(rounded(self.whitener), expanded)
        if not isinstance(expanded, Extended):
            return beside(expanded, rounded(self.whitener)).T @ expanded
        units = unit_scales(np.abs(rounded(self.whitener)).max(axis=1))
        return rounded(scaled_product(moved_beside(expanded.high, Extended.of(self.whitener)).T, expanded, units))

    def leverages(self, expanded: Real) -> AnyArray:
        """Those of rows of weight 1."""
        if type(expanded) is np.ndarray and self.whitener.shape[1] > _PANEL:
            return whitened_squares(rounded(self.whitener), expanded)
        whitened = self.whitened(expanded)
        return namespace(whitened).einsum("ij,ij->j", whitened, whitened)

    def squared_norms(self, whitened: AnyArray) -> AnyArray:
        """The variance of the estimate that each column stands for."""
        xp = namespace(whitened)
        scaled = beside(whitened, self.root).T @ whitened if self.root.ndim else whitened * float(self.root)
        return xp.einsum("ij,ij->j", scaled, scaled)

    def is_unknown(self, whitened: Array) -> Array:
        """For each column, whether the estimate that it stands for rests in part on one group or time alone."""
        if self.confined is None:
            return np.zeros(whitened.shape[1], dtype=bool)
        parts = np.linalg.norm(self.confined.T @ whitened, axis=0)
        return np.asarray(parts > _ROUNDING * np.linalg.norm(whitened, axis=0))

    def variances(self, whitened: Array) -> Array:
        """As `squared_norms`, with NaN for those that are unknown."""
        return np.where(self.is_unknown(whitened), np.nan, self.squared_norms(whitened))

    def quantile(self, level: float, *, of_new_row: bool = False) -> float:
        """A new row's interval rests mostly on the residual variance, which has all the degrees of freedom."""
        from scipy.special import stdtrit

        return float(-stdtrit(self.df if of_new_row else self.df_of_tests, (1 - level) / 2))

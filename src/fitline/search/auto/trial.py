"""A model of blocks on some of the sample's rows, to which blocks are added and from which they are dropped.

Each block has a ridge penalty of its own. The widest category stays as codes, and is eliminated exactly.
"""

import math
from collections.abc import Container, Mapping, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from fitline.search.auto.blocks import LISTED_LEVELS, TermBlock, spans_of
from fitline.solvers.cholesky import Factor
from fitline.support.devices import Array

_UNSHRUNK = 1e-9  # for each row: a penalty that only settles terms which depend on others
_LEAST_COARSE = 1e-5  # for each row: a penalty that outweighs float32's rounding
_CLOSE_FIT = 1e-4  # a share of the target's variance
_LEVERAGE_ROWS = 4000


class Offered(NamedTuple):
    """Blocks on a trial's rows, with the sums that it needs to weigh them."""

    blocks: Sequence[TermBlock]
    terms: Array
    centres: Array
    cross: Array  # the products of the model's terms with these
    own: Array  # and of these with each other
    level_sums: Array


class Trial:
    """Terms and the target are centred, and scaled by the roots of the weights. No method writes into an array that
    it did not make, so a shallow copy is a snapshot."""

    def __init__(self, target: Array, weights: Array, rows: Array) -> None:
        self.rows, self.weights = rows, weights[rows]
        self.roots = np.sqrt(self.weights)
        self.blocks: list[TermBlock] = []
        self.penalties = np.empty(0)
        self.terms = self.roots[None]  # the constant, and then the blocks'
        self.centres = np.zeros(1)
        self.gram = self.terms @ self.terms.T
        self.products = np.zeros(1)  # of the terms with the target
        self.wide: TermBlock | None = None
        self.least = _UNSHRUNK * len(rows)  # of a new block's penalty
        self.wide_penalty = 1.0
        self.codes: Array = np.zeros(len(rows), dtype=np.intp)  # of the wide category; one past its levels for the rest
        self.level_weights: Array = np.empty(0)
        self.level_sums = np.empty((1, 0))  # terms × levels
        own = target[rows]
        self.mean = float(np.average(own, weights=self.weights))
        self.observed = (own - self.mean) * self.roots
        self.target = self.observed
        self.solve()

    def aim_at(self, target: Array) -> None:
        self.target, self.products = target, self._times(target)
        self._fit()

    def _times(self, vector: Array) -> Array:
        return np.asarray(self.terms @ vector.astype(self.terms.dtype), dtype=np.float64)

    @property
    def fitted(self) -> Array:
        """On the target's scale."""
        return np.asarray(self.mean + (self.target - self.residuals) / self.roots)

    @property
    def observed_residuals(self) -> Array:
        """From the target as it was before its outliers were moved."""
        return np.asarray(self.residuals + self.observed - self.target)

    def reweighted(self, factors: Array, target: Array) -> "Trial":
        """The same blocks and penalties, with each row's weight times its factor, and with another target."""
        other = self.snapshot()
        other.weights = self.weights * factors
        other.roots = np.sqrt(other.weights)
        other.terms = self.terms * np.sqrt(factors).astype(self.terms.dtype)
        other.gram = (other.terms @ other.terms.T).astype(np.float64)
        other.penalties = np.maximum(self.penalties, self.least)  # which may now be that of float32
        other.target = other.observed = (target - self.mean) * other.roots
        other.products = other._times(other.target)
        if self.wide:
            other.widen(self.wide, self.wide_penalty)
        else:
            other.solve()
        return other

    def coarsen(self) -> None:
        """Go on in float32, at twice the speed, unless the fit is so close that its rounding would show."""
        if self.rss > _CLOSE_FIT * (self.target @ self.target):
            self.terms, self.least = self.terms.astype(np.float32), _LEAST_COARSE * len(self.rows)

    def snapshot(self) -> "Trial":
        return copy(self)

    def restore(self, snapshot: "Trial") -> None:
        vars(self).update(vars(snapshot))

    @property
    def every_block(self) -> list[TermBlock]:
        return [*self.blocks, self.wide] if self.wide else self.blocks

    def solve(self) -> None:
        sizes = [len(block) for block in self.blocks]
        self.starts = np.cumsum([1, *sizes])
        # The rows, less the terms that are not shrunk.
        self.df = max(len(self.rows) - 1 - sum(len(block) for block in self.blocks if block.kind == "given"), 1)
        self.level_shares = 1 / (self.level_weights + self.wide_penalty)
        gram = self.within_levels()
        gram.flat[:: len(gram) + 1] += np.append(0.0, np.repeat(self.penalties, sizes))
        self.factor = Factor(gram)
        self._fit()

    @property
    def whitener(self) -> Array:
        return self.factor.whitener

    def _fit(self) -> None:
        totals = self._by_level(self.target[None])[0]
        products = self.products - self.level_sums @ (totals * self.level_shares)
        self.coefficients = self.factor.solve(products)
        self.level_effects = (totals - self.coefficients @ self.level_sums) * self.level_shares
        fitted = self.coefficients.astype(self.terms.dtype) @ self.terms
        self.residuals = self.target - fitted - np.append(self.level_effects, 0.0)[self.codes] * self.roots
        # With the penalties, and never below rounding, so that an exact fit gives no evidence for anything more.
        self.rss = max(float(self.residuals @ self.target), 1e-9 * float(self.target @ self.target), 1e-300)

    def within_levels(self) -> Array:
        """What the wide category leaves of the cross-products, as a new matrix."""
        return self.gram - (self.level_sums * self.level_shares) @ self.level_sums.T if self.wide else self.gram.copy()

    def _by_level(self, vectors: Array) -> Array:
        size = len(self.level_weights)
        if not size:
            return np.empty((len(vectors), 0))
        return np.array([np.bincount(self.codes, each * self.roots, size + 1)[:size] for each in vectors])

    def release(self) -> None:
        """Aim at the target as it was observed. Its outliers are further noise, so the penalties grow to match."""
        if self.target is not self.observed:
            tempered = self.rss
            self.aim_at(self.observed)
            growth = max(self.rss / tempered, 1.0)
            self.penalties = self.penalties * [1.0 if block.kind == "given" else growth for block in self.blocks]
            self.wide_penalty *= growth
            self.solve()

    def loss(self, terms: Array) -> tuple[float, Array]:
        """The rise in `rss` if these terms go and the others adapt, and those terms' covariance over the noise's."""
        rows, own = self.whitener[terms, terms[0] :], self.coefficients[terms]
        covariance = rows @ rows.T
        return float(own @ (own / covariance[0] if len(own) == 1 else np.linalg.solve(covariance, own))), covariance

    def over_chance(self, place: int) -> float:
        """What a block explains, over what it would on average if it were useless."""
        lost, covariance = self.loss(self.terms_of(place))
        freedom = len(covariance) - self.penalties[place] * covariance.trace()
        return float(lost * self.df / self.rss / max(freedom, 1e-9))

    def terms_of(self, place: int) -> Array:
        return np.arange(self.starts[place], self.starts[place + 1])

    def sizes(self) -> list[float]:
        """For every block, the root of the sum of squares of what it adds to the fitted values."""
        spans = map(slice, self.starts[:-1], self.starts[1:])
        squares = [self.coefficients[each] @ self.gram[each, each] @ self.coefficients[each] for each in spans]
        if self.wide:
            squares.append(self.level_weights @ self.level_effects**2)
        return [math.sqrt(max(each, 0.0)) for each in squares]

    def evidence(self, place: int) -> float:
        """For this block, beside all the others."""
        lost, covariance = self.loss(self.terms_of(place))
        left = self.penalties[place] * covariance
        cost = math.log(left[0, 0]) if len(left) == 1 else np.linalg.slogdet(left)[1]
        return float(self.df * math.log1p(lost / self.rss) + cost)

    def keep(self, kept: Array) -> None:
        """Only the blocks in this mask."""
        terms: Array = np.flatnonzero(np.append(True, np.repeat(kept, np.diff(self.starts))))
        self.blocks = [block for block, stays in zip(self.blocks, kept, strict=True) if stays]
        self.penalties, self.gram = self.penalties[kept], self.gram[np.ix_(terms, terms)]
        self.products = self.products[terms]
        self.terms, self.centres, self.level_sums = self.terms[terms], self.centres[terms], self.level_sums[terms]
        self.solve()

    def widen(self, block: TermBlock, penalty: float) -> None:
        """Take this block of levels as the wide category."""
        self.wide, self.wide_penalty, self.codes = block, penalty, _codes(block, self.rows)
        self.level_weights = np.bincount(self.codes, self.weights, len(block) + 1)[:-1]
        self.level_sums = self._by_level(self.terms)
        self.solve()

    def can_list(self, size: int) -> bool:
        """Whether a category of so many levels enters as an ordinary block."""
        return self.wide is not None or size <= LISTED_LEVELS // 3

    def add(self, blocks: Sequence[TermBlock], penalties: Sequence[float]) -> None:
        if blocks:
            self.take(self.offered(blocks), dict(enumerate(penalties)))

    def offered(self, blocks: Sequence[TermBlock]) -> Offered:
        terms, centres = self._centred(blocks)
        return Offered(blocks, terms, centres, self.terms @ terms.T, terms @ terms.T, self._by_level(terms))

    def _centred(self, blocks: Sequence[TermBlock]) -> tuple[Array, Array]:
        terms = np.empty((sum(map(len, blocks)), len(self.rows)), self.terms.dtype)
        centres, shares = np.empty(len(terms)), self.weights / self.weights.sum()
        for block, span in zip(blocks, spans_of(blocks), strict=True):
            values = block.values(self.rows)
            centres[span] = values @ shares
            values -= centres[span, None]
            np.multiply(values, self.roots, out=terms[span])
        return terms, centres

    def take(self, new: Offered, chosen: Mapping[int, float]) -> list[TermBlock]:
        """Add the blocks at these places, with these penalties."""
        if not chosen:
            return []
        taken, spans = [new.blocks[place] for place in chosen], spans_of(new.blocks)
        at = np.concatenate([np.arange(spans[place].start, spans[place].stop) for place in chosen])
        terms, cross = new.terms[at], new.cross[:, at]
        self.blocks = [*self.blocks, *taken]
        self.penalties = np.append(self.penalties, np.maximum(list(chosen.values()), self.least))
        self.products = np.append(self.products, terms @ self.target.astype(terms.dtype))
        self.gram = np.block([[self.gram, cross], [cross.T, new.own[np.ix_(at, at)]]])
        self.terms, self.centres = np.concatenate([self.terms, terms]), np.append(self.centres, new.centres[at])
        self.level_sums = np.concatenate([self.level_sums, new.level_sums[at]])
        self.solve()
        return taken

    def drop_wide(self) -> None:
        self.wide, self.codes = None, np.zeros(len(self.rows), dtype=np.intp)
        self.level_weights, self.level_sums = np.empty(0), np.empty((len(self.terms), 0))
        self.solve()

    def terms_at(self, rows: Array, running: Container[TermBlock] = ()) -> Array:
        """Only the `running` blocks go on beyond its own rows, though the others were laid out on the whole sample."""
        values = (block.values(rows, None if block in running else self.rows) for block in self.blocks)
        terms = np.concatenate([np.ones((1, len(rows))), *values])
        terms -= self.centres[:, None]
        return terms

    def predict(self, rows: Array, terms: Array | None = None) -> Array:
        """For any rows of the sample. Give their `terms` if those are at hand."""
        fitted = self.mean + self.coefficients @ (self.terms_at(rows) if terms is None else terms)
        if self.wide:
            fitted += np.append(self.level_effects, 0.0)[_codes(self.wide, rows)]
        return np.asarray(fitted)

    def left_out(self) -> tuple[Array, Array]:
        """Some of its rows, and what is predicted for each when the others are fitted under the same penalties."""
        some = slice(None, None, -(-len(self.rows) // _LEVERAGE_ROWS))
        fitted = self.target[some] - self.residuals[some] / self.slack(some)
        return self.rows[some], self.mean + fitted / self.roots[some]

    def slack(self, some: slice | Array) -> Array:
        """1 less the leverage of each of these rows."""
        terms, roots = self.terms[:, some], self.roots[some]
        shares = np.append(self.level_shares, 0.0)[self.codes[some]]
        if self.wide:
            terms = terms - self.level_sums.take(self.codes[some], axis=1, mode="clip") * (shares * roots)
        whitened = self.whitener.T.astype(terms.dtype) @ terms
        slack = 1 - np.einsum("ij,ij->j", whitened, whitened) - shares * roots**2
        return np.asarray(np.maximum(slack, min(self.least, 1e-4)))


def _codes(block: TermBlock, rows: Array) -> Array:
    axis = block.axes[0]
    assert axis.codes is not None
    places = np.full(axis.size, len(block))
    places[block.parts[0]] = np.arange(len(block))
    return np.asarray(places[axis.codes[rows]])

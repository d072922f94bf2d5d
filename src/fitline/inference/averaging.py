"""The pass that averages over the fitted rows what effects and explanations need, where the summary does not tell it.

Under a log target a change counts by the prediction that it multiplies, so the sums are taken under several weights.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitline.inference.changes import ChangedTerm, Changes, Derivative, Switch
from fitline.inference.held_out import thinned
from fitline.inference.moments import Moments, parts_of_terms
from fitline.inference.predictor import Predictor
from fitline.inference.residuals import Watcher
from fitline.inference.scored import Scored
from fitline.inference.steps import MOVED_CELLS, MOVED_ROWS, binomial_pieces, step_size
from fitline.support.devices import AnyArray, Array, namespace, to_host
from fitline.support.extended import rounded
from fitline.terms.products import Products, combined, summed
from fitline.terms.rows import Rows, columns_of, weights_of
from fitline.terms.terms import Product

AVERAGES = "averages"
MOST_LEVELS = 100  # of a category in a product, under a log target: each takes an exponential of every row
PLAIN, PREDICTED = 0, 1  # the first weights: the rows' own, and those times the prediction
# Any other is the second times a number's slope, or times the change from a row's own level to none or to another.
Weighting = Derivative | Switch | tuple[Switch, str]


@dataclass(frozen=True)
class Sums:
    """Each has a column for each weighting."""

    of_products: Array  # only the first two columns are known where no standard error is wanted
    of_terms: Array  # the working ones, where one is
    totals: Array
    is_infinite: Array  # for each slope
    squares: Array  # about its mean, of each number that is not a term on its own
    sample: list[Rows]  # in which to take the steps that the means of products do not tell

    def __add__(self, later: "Sums") -> "Sums":
        return Sums(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(later).values(), strict=True)))


class Averaging:
    """`means` and `variances` are those of the terms in so many `rows`; `kept` marks the estimated coefficients."""

    def __init__(self, predictor: Predictor, kept: Array, means: Array, variances: Array, rows: int) -> None:
        self.encoding, self.equation, self.kept = predictor.encoding, predictor.equation, kept
        self.coefficients = rounded(self.equation.coefficients)[:, 0]
        self.with_errors = self.encoding.log_target and predictor.uncertainty is not None
        self.parts = parts_of_terms(self.encoding, self.equation.basis.terms)
        self.known, self._of_terms = Moments(means), variances
        self.rows = rows

    @cached_property
    def changes(self) -> Changes:
        return Changes.of(self.encoding, self.equation.basis, self.kept)

    @cached_property
    def wanted(self) -> set[Product]:
        numbers = (each for each in self.changes.numbers if each.name not in self.moved)
        stepped = {piece.product for each in numbers for piece in self.binomial(each, 1.0)}
        return self.changes.products() | self.parts | stepped

    @cached_property
    def means(self) -> dict[Product, float]:
        return {(): 1.0} if self.wanted == {()} else self.known.by_product(self.equation.basis.terms)

    @cached_property
    def variances(self) -> dict[str, float]:
        """Of the numbers that are terms on their own."""
        terms = zip(self.equation.basis.terms.products, self._of_terms.tolist(), strict=True)
        alone = ((self.encoding.variables[product[0]], each) for product, each in terms if len(product) == 1)
        return {variable.column: each for variable, each in alone if variable.expression is None}

    @cached_property
    def unmeasured(self) -> list[str]:
        return [each.name for each in self.changes.numbers if each.name not in self.variances]

    def steps(self, sums: Sums | None) -> dict[str, float]:
        measured = (sums.squares / sums.totals[PLAIN]).tolist() if sums else []
        variances = self.variances | dict(zip(self.unmeasured, measured, strict=True))
        curved, columns = {each.column for each in self.changes.slopes}, self.encoding.columns
        return {
            name: step_size(columns[self.encoding.places[name]], variances[name], is_curved=name in curved)
            for name in (each.name for each in self.changes.numbers)
        }

    @cached_property
    def moved(self) -> set[str]:
        """The numbers whose step the means of products do not tell."""
        inside = {name for each in self.encoding.variables if each.expression for name in each.columns}
        has_ceiling = self.equation.ceiling < math.inf
        return {
            each.name
            for each in self.changes.numbers
            if each.name in inside or has_ceiling or (self.encoding.log_target and not each.is_constant)
        }

    def binomial(self, number: Derivative, size: float) -> list[ChangedTerm]:
        """What a step adds to the terms, for any other number."""
        return binomial_pieces(self.encoding, self.equation.basis, number, size)

    @property
    def needs_rows(self) -> bool:
        if self.encoding.log_target:
            return True
        is_straight = self.encoding.layout is None and self.equation.basis.terms.factors.shape[1] == 1
        return not is_straight and bool(self.unmeasured or self.moved or self.wanted - self.means.keys())

    def watchers(self) -> dict[str, Watcher]:
        return {AVERAGES: self._sums} if self.needs_rows else {}

    def moments(self, sums: Sums | None) -> Moments:
        lacking = sorted(each for each in self.parts if each not in self.means)
        return replace(self.known, of_others={each: self.mean(each, sums) for each in lacking})

    def mean(self, product: Product, sums: Sums | None, weighting: int = PLAIN) -> float:
        """The sum under that weighting, over the rows' total weight."""
        if weighting == PLAIN and product in self.means:
            return self.means[product]
        assert sums is not None
        return float(sums.of_products[self.products.places[product], weighting] / sums.totals[PLAIN])

    @cached_property
    def products(self) -> Products:
        wanted = self.wanted - self.means.keys()
        if self.encoding.log_target:
            wanted = self.wanted.union(term.product for switch in self.changes.switches for term in switch.terms)
        return Products(self.encoding, self.equation.basis.shifts, sorted(wanted), self.changes.slopes)

    @cached_property
    def weightings(self) -> dict[Weighting, int]:
        """Those past the first two, with their places. The numbers come first."""
        if not self.encoding.log_target:
            return {}
        found: list[Weighting] = [each for each in self.changes.numbers if self.with_errors and not each.is_constant]
        for switch in self.changes.switches:
            if switch.is_additive:
                found.append(switch)
            elif len(switch.levels) <= MOST_LEVELS:
                found += ((switch, level) for level in switch.levels)
        return {each: place for place, each in enumerate(found, 2)}

    @cached_property
    def _functions(self) -> Array:
        """For each further weighting, its slope or the logarithm of its factor, as coefficients of the products."""
        functions = np.zeros((len(self.products.places), len(self.weightings)))

        def add(column: Array, pieces: list[ChangedTerm], sign: int) -> None:
            for place, product, factor in pieces:
                column[self.products.places[product]] += sign * factor * self.coefficients[place]

        for column, each in zip(functions.T, self.weightings, strict=True):
            if isinstance(each, Derivative):
                add(column, each.pieces, 1)
            elif isinstance(each, Switch):
                add(column, each.terms, -1)
            else:
                add(column, each[0].terms, -1)
                add(column, each[0].levels[each[1]], 1)
        return functions

    def _sums(self, _: Scored, fitted: Scored) -> Sums:
        values, start, total = fitted.fitted, 0, None
        for block in self.equation.blocks(fitted.rows, copies=3):
            with np.errstate(all="ignore"):
                own = self._of_block(block, values[start : start + len(block)])
            total, start = own if total is None else total + own, start + len(block)
        assert total is not None
        if not self.moved:
            return total
        most = min(MOVED_ROWS, MOVED_CELLS / columns_of(fitted.rows.values).shape[1])
        return replace(total, sample=[fitted.rows.take(thinned(fitted.rows, most / self.rows)).on_host()])

    def _of_block(self, rows: Rows, fitted: AnyArray) -> Sums:
        xp, size = namespace(fitted), len(self.products.places)
        expanded, is_infinite = self.products.expand(rows)
        weights = weights_of(rows)[None]
        if self.encoding.log_target:
            factors = combined(expanded, self._functions)
            slopes = sum(isinstance(each, Derivative) for each in self.weightings)
            predicted = weights * xp.exp(fitted)
            weights = xp.concat(
                [weights, predicted, predicted * factors[:slopes], predicted * xp.exp(factors[slopes:])]
            )
        of_terms = np.zeros(0)
        if self.with_errors:
            of_terms = summed(self.equation.expand(rows.values), weights, len(self.coefficients))
        of_products = summed(expanded, weights if self.with_errors else weights[:2], size)
        places = (self.encoding.places[name] for name in self.unmeasured)
        deviations = (columns_of(rows.values)[:, at] - (self.encoding.columns[at].mean or 0.0) for at in places)
        squares = np.array([float(xp.sum(weights[PLAIN] * each**2)) for each in deviations])
        return Sums(of_products, of_terms, to_host(xp.sum(weights, axis=1)), is_infinite, squares, [])

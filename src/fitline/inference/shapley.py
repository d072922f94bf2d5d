"""Why a prediction is what it is: the average prediction, plus one Shapley value for each column.

A set of columns is worth the prediction with those at the row's values and the rest as in the fitted rows, on average.
For one term that is the factors which the set decides, times the mean of the others. So each column's value is a
linear function of such products (Lundberg and Lee, 2017).
"""

from collections import defaultdict
from math import comb, log

import numpy as np

from fitline.inference.moments import MOST_SHARERS, divisions, is_shareable, sources_of_variables
from fitline.inference.predictor import Predictor
from fitline.support.devices import AnyArray, Array, beside, to_host
from fitline.support.errors import FitlineError
from fitline.support.extended import rounded
from fitline.terms.products import Products, combined
from fitline.terms.rows import Rows
from fitline.terms.terms import Product

BASELINE = "(baseline)"
_DENSE_CELLS = 2**21  # of the table of shares; past that, nearly all are 0


class Explainer:
    """Gives the baseline, and then each column's part, on the scale that is fitted."""

    def __init__(self, predictor: Predictor) -> None:
        encoding, equation = predictor.encoding, predictor.equation
        self.equation, self.smearing = equation, log(predictor.smearing)
        shares, self.baseline = _shares(predictor)
        self.absorbed = {
            place: encoding.sources((encoding.names[place],))
            for place in (equation.basis.absorbed.columns if equation.basis.absorbed else ())
        }
        used = {name for _, name in shares}.union(*self.absorbed.values())
        self.columns = {name: at for at, name in enumerate(filter(used.__contains__, encoding.sources(encoding.names)))}
        self.products = Products(encoding, equation.basis.shifts, (product for product, _ in shares))
        cells = [self.products.places[product] for product, _ in shares], [self.columns[name] for _, name in shares]
        shape = len(self.products.places), len(self.columns)
        if shape[0] * shape[1] <= _DENSE_CELLS or self.products.basis.slots:
            self.shares = np.zeros(shape)
            self.shares[cells] = list(shares.values())
        else:
            from scipy.sparse import csc_array

            self.shares = csc_array((list(shares.values()), cells), shape=shape)

    @property
    def names(self) -> list[str]:
        """A column that is named as the baseline is stands in backticks."""
        return [BASELINE, *(f"`{name}`" if name == BASELINE else name for name in self.columns)]

    def __call__(self, rows: Rows) -> list[AnyArray]:
        parts, start = np.empty((1 + len(self.columns), len(rows))), 0
        parts[0] = self.baseline
        for block in self.equation.blocks(rows.on_host(), copies=2):
            parts[1:, start : start + len(block)] = self._of_block(block)
            start += len(block)
        if self.equation.ceiling < np.inf:
            # Where the prediction is held at its ceiling, every column gives up the same share of its part.
            room, total = self.equation.ceiling + self.smearing - self.baseline, parts[1:].sum(axis=0)
            parts[1:] *= room / np.maximum(total, room)
        return [beside(rows.target, each) for each in parts]

    def _of_block(self, rows: Rows) -> Array:
        parts = np.asarray(combined(self.products.expand(rows)[0], self.shares))
        for place, names in self.absorbed.items():
            effects = self.equation.level_effects(place)[rows.values.codes(place)]
            parts[[self.columns[name] for name in names]] += effects / len(names)
        if self.equation.arithmetic == "extended" and len(parts):
            # The terms cancel, so float64 leaves a remainder that the prediction does not have.
            parts += (
                to_host(self.equation.predict(rows))[:, 0] + self.smearing - self.baseline - parts.sum(axis=0)
            ) / len(parts)
        return parts


def _shares(predictor: Predictor) -> tuple[dict[tuple[Product, str], float], float]:
    """Each product's coefficient in each column's part, and the baseline."""
    basis, sources = predictor.equation.basis, sources_of_variables(predictor.encoding)
    constant, *coefficients = rounded(predictor.equation.coefficients)[:, 0].tolist()
    means: dict[Product, float] = predictor.moments.by_product(basis.terms) if predictor.moments else {(): 1.0}
    shares: dict[tuple[Product, str], float] = defaultdict(float)
    baseline = float(basis.target_shifts[0]) + constant + log(predictor.smearing)
    for product, coefficient, offset in zip(basis.terms.products, coefficients, basis.offsets.tolist(), strict=True):
        if not coefficient:
            continue
        if not is_shareable(product, sources):
            raise FitlineError(f"A term of over {MOST_SHARERS} columns is too large to share among them.")
        sets = list(divisions(product, sources))
        if any(others not in means for _, _, others in sets):
            raise FitlineError(
                "This model cannot explain a prediction: its file, of format 1, does not hold the averages of the "
                "fitted rows. Fit it again."
            )
        columns = sorted(sets[-1][0])
        baseline += coefficient * (means[product] - offset)
        for known, decided, others in sets:
            for name in columns:
                # The chance that, in a random order of the columns, this one joins exactly the rest of the set.
                chance = 1 / (len(columns) * comb(len(columns) - 1, len(known - {name})))
                shares[decided, name] += (chance if name in known else -chance) * coefficient * means[others]
    return shares, baseline

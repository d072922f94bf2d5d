"""The dependencies among terms that held in a fit. For a new row that breaks one, the fit implies no prediction."""

from dataclasses import dataclass

import numpy as np

from fitline.inference.dependencies import absorbed_in
from fitline.solvers.equation import Equation
from fitline.solvers.solution import Solution
from fitline.support.devices import Array, beside, namespace, to_host, where_true
from fitline.support.extended import rounded
from fitline.terms.encoding import Encoding
from fitline.terms.rows import Rows

# Of the spread of its terms. It lets through values that were rounded to single precision or to six digits.
_TOLERANCE = 1e-4
_ROUNDING = 1e-12  # of a term's size, which matters where that is far larger than its spread


@dataclass(frozen=True, eq=False)
class Identities:
    equation: Equation  # with a column for each dependency, scaled so that a row breaks it past a value of 1
    columns: tuple[tuple[str, ...], ...]  # those that take part in each

    @staticmethod
    def of(solution: Solution, encoding: Encoding) -> tuple["Identities", ...]:
        """One, or none where no term depends on others."""
        null, basis, norms = solution.null, solution.basis, solution.summary.norms
        if null is None or not null.shape[1]:
            return ()
        spreads = norms[:-1] / norms[0]
        tolerances = (_TOLERANCE * spreads + _ROUNDING * np.abs(np.append(0.0, basis.centres))) @ np.abs(null)
        # A term that was 0 on every row has no spread to be judged by, and any other value breaks that.
        scaled = null / np.where(tolerances > 0, tolerances, _ROUNDING)
        variables, products = encoding.variables, basis.terms.products
        columns = []
        for combination, tolerance in zip(null.T, tolerances, strict=True):
            terms = np.flatnonzero((np.abs(combination) * np.where(spreads > 0, spreads, 1.0) > tolerance / 100)[1:])
            own = (name for term in terms for each in products[term] for name in variables[each].columns)
            columns.append(tuple(dict.fromkeys([*own, *absorbed_in(solution, combination, encoding)])))
        return (Identities(Equation(basis, scaled, "shifted"), tuple(columns)),)

    def broken(self, rows: Rows) -> tuple[Array, Array]:
        """The places of the rows that break any, and for those a mask of rows × dependencies."""
        places, masks, start = [], [], 0
        for block in self.equation.blocks(rows):
            values = rounded(self.equation.combine(self.equation.expand(block.values)))
            xp = namespace(values)
            is_broken = xp.abs(values) > 1
            own = where_true(xp.any(is_broken, axis=0))
            places.append(start + own)
            masks.append(to_host(is_broken[:, beside(values, own)]).T)
            start += len(block)
        return np.concatenate(places), np.concatenate(masks)

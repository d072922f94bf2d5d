"""Naming what a term that was left out depends on."""

import numpy as np

from fitline.solvers.solution import Fit
from fitline.support.extended import Extended
from fitline.terms.terms import LeftOut


def dependent_terms(fit: Fit, names: list[str]) -> list[LeftOut]:
    """`names` are those of the constant and the terms."""
    if fit.solution.null is None or not fit.solution.null.shape[1]:
        return []
    raw = fit.basis.to_raw(Extended.of(fit.solution.null)).high
    basis, spreads = fit.basis, fit.summary.norms[1:-1] / fit.summary.norms[0]
    # Rough sizes of the raw terms tell a real part of a dependency from rounding error.
    with np.errstate(all="ignore"):
        levels = basis.terms.multiply(np.abs(basis.shifts)[:, None])[:, 0]
    sizes = np.append(1.0, levels + np.abs(basis.offsets) + spreads)
    found = []
    for place, combination in zip(1 + np.flatnonzero(~fit.solution.kept[1:]), raw.T, strict=True):
        shares = np.abs(combination) * sizes
        others = [each for each in [*range(1, place), 0] if shares[each] > 1e-12 * shares.max()]
        pieces = [f"{-combination[each]:+.6g}" + f" {names[each]}" * bool(each) for each in others[:8]]
        formula = " ".join(f"{piece[0]} {piece[1:].removeprefix('1 ')}" for piece in pieces).removeprefix("+ ")
        formula += f" + {len(others) - 8} more terms" * (len(others) > 8)
        constant = f"constant: it is {formula or 0} on every row that is fitted"
        reason = f"depends on earlier terms: {names[place]} = {formula}" if any(others) else constant
        found.append(LeftOut(names[place], reason))
    return found

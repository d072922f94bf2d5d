"""Do columns overlap so much that their coefficients cannot be told apart?"""

import numpy as np
from scipy.special import fdtrc

from fitline.checks import linearity
from fitline.checks.case import NO_WORSE, Case
from fitline.checks.finding import LEVEL, TOO_FEW_ROWS, Finding, Fix, NotApplicableError, evidence
from fitline.checks.overlap import Overlap
from fitline.checks.promises import of_refit
from fitline.checks.removal import without
from fitline.support.errors import listed, quoted

NAME = "collinearity"
_INFLATION = 10.0
_PARTNER = 0.6  # of the greatest partial correlation, from which a column is named as one that overlaps


def check(case: Case) -> Finding:
    if case.options.auto:
        raise NotApplicableError("--auto gives no standard errors for overlapping columns to inflate.")
    if case.options.penalty and case.options.alpha != 0:
        raise NotApplicableError("A penalty shares an effect among overlapping columns by design.")
    if len(case.linear_terms) + len(case.refits.large_effects) < 2:
        found = evidence("variance inflation factor", 1, None)
        return Finding(NAME, "ok", "With one column there is nothing to overlap.", evidence=found)
    overlap = Overlap.of(case)
    if not overlap.groups:
        raise NotApplicableError("No column has an effect, so none can overlap.")
    if overlap.df < 3:
        raise NotApplicableError(TOO_FEW_ROWS)
    factors = _inflation_factors(overlap)
    worst = max(factors, key=factors.__getitem__)
    others = max(len(overlap.whitener) - len(overlap.groups[worst]), 1)
    df = len(overlap.target) - others - 1
    p = fdtrc(others, df, max(factors[worst] - 1, 0) * df / others) * len(factors)
    test = "largest variance inflation factor, with the F test of that column on the others"
    found = evidence(test, factors[worst], p)
    # Few rows inflate every factor by chance alone.
    high = [name for name in factors if factors[name] * df / (df + others) >= _INFLATION]
    if not high or p >= LEVEL:
        clear = f"No column's variance inflation factor reaches {_INFLATION:g}. Powers and products were not looked at."
        if factors[worst] >= _INFLATION:
            clear = f"{quoted(worst)} has a VIF of {factors[worst]:.3g}, which so few rows can give by chance."
        return Finding(NAME, "ok", clear, evidence=found)
    high.sort(key=lambda name: -factors[name])
    partners = _partners(overlap, worst)
    advice, fix = _advice(case, list(dict.fromkeys([*high[:3], *partners[:2]])))
    columns = tuple(dict.fromkeys([*high, *partners]))
    message = _message(high, factors[worst], partners, has_errors=case.predictor.uncertainty is not None)
    return Finding(NAME, "warn", message, advice, columns, evidence=found, fix=fix)


def _inflation_factors(overlap: Overlap) -> dict[str, float]:
    """Fox and Monette's generalised factor, for each vector: it does not depend on a category's reference level."""
    factors = {}
    for name, places in overlap.groups.items():
        own = overlap.whitener[places]
        if len(places) == 1:
            factors[name] = float(own[0] @ own[0])
        else:
            product = overlap.correlations(places) @ (own @ own.T)
            factors[name] = float(np.exp(np.linalg.slogdet(product)[1] / len(places)))
    return factors


def _partners(overlap: Overlap, column: str) -> list[str]:
    """The columns whose partial correlation with this one is nearly the greatest, the closest first."""
    whitener, own = overlap.whitener, overlap.groups[column]
    diagonal = np.vecdot(whitener, whitener)  # of the inverse of the correlations
    partial = np.abs(whitener[own] @ whitener.T) / np.sqrt(np.outer(diagonal[own], diagonal))
    ties = {name: partial[:, places].max() for name, places in overlap.groups.items() if name != column}
    least = _PARTNER * max(ties.values(), default=0.0)
    return [name for name in sorted(ties, key=lambda name: -ties[name]) if ties[name] >= least]


def _message(high: list[str], factor: float, partners: list[str], *, has_errors: bool) -> str:
    """The factor and the partners are those of the first of the `high` columns."""
    also = [quoted(name) for name in high[1:] if name not in partners]
    likewise = f"; {listed(also, 4)} {'overlap' if len(also) > 1 else 'overlaps'} with others too" if also else ""
    times = "over 1,000" if factor > 1000**2 else f"{np.sqrt(factor):.1f}"
    cost = f"standard error {times} times larger" if has_errors else f"coefficient {times} times more open to noise"
    return (
        f"{quoted(high[0])} overlaps with {listed(map(quoted, partners), 4)}, which makes its {cost} "
        f"(VIF {factor:.3g}){likewise}. "
        "Such coefficients cannot be read one by one; predictions do not suffer."
    )


def _can_go(case: Case, name: str) -> bool:
    """Not if an earlier check advises a term of it, or if another column, as a part of a date, would go with it."""
    encoding = case.encoding
    needed = [column for each in case.findings.values() if each.name == linearity.NAME for column in each.columns]
    others = encoding.sources(tuple(each for each in encoding.names if each != name))
    return name in case.linear_terms and name not in needed and set(encoding.sources((name,))).isdisjoint(others)


def _advice(case: Case, suspects: list[str]) -> tuple[str, Fix]:
    """Try leaving out each suspect, the most inflated first."""
    by_column, solution = case.solution.basis.terms.by_column(case.encoding.variables), case.solution
    before, tried = case.refits.whole.held_out_rmse, ""
    for name in [each for each in suspects if _can_go(case, each)]:
        places = 1 + np.array(by_column[name])
        stays = ~np.isin(np.arange(len(solution.kept)), places)
        # Another column that was left out for depending on this one would only take its place.
        if solution.null is not None and solution.null[places][:, stays[1:][~solution.kept[1:]]].any():
            continue
        after, tried = case.refits.on(stays).held_out_rmse, " (Leaving one out was tried: held-out error got worse.)"
        if after <= NO_WORSE * before + 1e-9 * case.target.std():
            action, fix = without(case, [name])
            return f"{action[0].upper()}{action[1:]}: held-out error{of_refit(case)} is no worse without it.", fix
    return f"Keep them for prediction, and read their coefficients together.{tried}", {}

"""Do columns overlap so much that their coefficients cannot be told apart?"""

import numpy as np
from scipy.special import fdtrc

from fitline.checks import linearity
from fitline.checks.case import Case
from fitline.checks.finding import LEVEL, TOO_FEW_ROWS, Finding, Fix, NotApplicableError, evidence
from fitline.checks.overlap import Overlap
from fitline.checks.removal import without
from fitline.support.errors import listed, quoted

NAME = "collinearity"
_INFLATION = 10.0


def check(case: Case) -> Finding:
    if case.options.auto or (case.options.penalty and case.options.alpha != 0):
        raise NotApplicableError("A penalty shares an effect among overlapping columns by design.")
    if len(case.linear_terms) + len(case.large_effects) < 2:
        return Finding(
            NAME,
            "ok",
            "With one column there is nothing to overlap.",
            evidence=evidence("variance inflation factor", 1, None),
        )
    overlap = Overlap.of(case)
    if not overlap.groups:
        raise NotApplicableError("No column has an effect, so none can overlap.")
    if overlap.df < 3:
        raise NotApplicableError(TOO_FEW_ROWS)
    whitener, names = overlap.whitener, list(overlap.groups)
    diagonal = np.vecdot(whitener, whitener)  # of the inverse of the correlations
    # Fox and Monette's generalised factor, for each vector: it does not depend on a category's reference level.
    factors = {name: float(diagonal[places[0]]) for name, places in overlap.groups.items()}
    for name, places in overlap.groups.items():
        if len(places) > 1:
            product = overlap.correlations(places) @ (whitener[places] @ whitener[places].T)
            factors[name] = float(np.exp(np.linalg.slogdet(product)[1] / len(places)))
    worst = max(names, key=factors.__getitem__)
    others, rows = max(len(whitener) - len(overlap.groups[worst]), 1), len(overlap.target)
    p = fdtrc(others, rows - others - 1, max(factors[worst] - 1, 0) * (rows - others - 1) / others) * len(names)
    found = evidence(
        "largest variance inflation factor, with the F test of that column on the others", factors[worst], p
    )
    # Few rows inflate every factor by chance alone.
    high = [name for name in names if factors[name] * (rows - others - 1) / (rows - 1) >= _INFLATION]
    if not high or p >= LEVEL:
        clear = f"No column's variance inflation factor reaches {_INFLATION:g}. Powers and products were not looked at."
        if factors[worst] >= _INFLATION:
            clear = f"{quoted(worst)} has a VIF of {factors[worst]:.3g}, which so few rows can give by chance."
        return Finding(NAME, "ok", clear, evidence=found)

    high.sort(key=lambda name: -factors[name])
    own = overlap.groups[worst]
    partial = np.abs(whitener[own] @ whitener.T) / np.sqrt(np.outer(diagonal[own], diagonal))
    ties = {name: partial[:, places].max() for name, places in overlap.groups.items() if name != worst}
    closest = max(ties.values(), default=0.0)
    partners = [name for name in sorted(ties, key=lambda name: -ties[name]) if ties[name] >= 0.6 * closest]
    also = [quoted(name) for name in high[1:] if name not in partners]
    likewise = f"; {listed(also, 4)} {'overlap' if len(also) > 1 else 'overlaps'} with others too" if also else ""
    advice, fix = _advice(case, list(dict.fromkeys([*high[:3], *partners[:2]])))
    widening = np.sqrt(factors[worst])
    return Finding(
        NAME,
        "warn",
        f"{quoted(worst)} overlaps with {listed(map(quoted, partners), 4)}, which makes its standard error "
        f"{'over 1,000' if widening > 1000 else f'{widening:.1f}'} times larger (VIF {factors[worst]:.3g})"
        f"{likewise}. "
        "Such coefficients cannot be read one by one; predictions do not suffer.",
        advice,
        tuple(dict.fromkeys([*high, *partners])),
        evidence=found,
        fix=fix,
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
    before, tried = case.refit.held_out_rmse(), ""
    for name in [each for each in suspects if _can_go(case, each)]:
        places = 1 + np.array(by_column[name])
        # Another column that was left out for depending on this one would only take its place.
        if (
            solution.null is not None
            and solution.null[places][:, ~np.isin(np.flatnonzero(~solution.kept[1:]) + 1, places)].any()
        ):
            continue
        stays = ~np.isin(np.arange(len(solution.kept)), places)
        after, tried = case.refit_on(stays).held_out_rmse(), " (Leaving one out was tried: held-out error got worse.)"
        if after <= 1.001 * before + 1e-9 * case.target.std():
            action, fix = without(case, [name])
            return f"{action[0].upper()}{action[1:]}: held-out error is no worse without it.", fix
    return f"Keep them for prediction, and read their coefficients together.{tried}", {}

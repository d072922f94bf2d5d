"""Do one or a few columns reproduce the target almost exactly?"""

import numpy as np
from scipy.special import fdtrc

from fitline.checks.case import Case, typed
from fitline.checks.finding import LEVEL, TOO_FEW_ROWS, Finding, NotApplicableError, evidence
from fitline.checks.overlap import Overlap
from fitline.solvers.sweep import Sweep
from fitline.support.errors import listed, quoted

NAME = "leakage"
_FEW = 4
# The share of the target's variance left unexplained: by columns that make the others needless, and by all there are.
_AMONG_OTHERS, _ON_THEIR_OWN = 1e-3, 1e-4


def check(case: Case) -> Finding:
    overlap = Overlap.of(case)
    rows = len(overlap.target)
    if rows < 6 or not overlap.groups or not overlap.target.any():
        raise NotApplicableError("There are too few rows, or nothing varies.")
    names, unexplained = _fewest(overlap)
    size = sum(len(overlap.groups[name]) for name in names)
    if (df := rows - size - 1) < 1:
        raise NotApplicableError(TOO_FEW_ROWS)
    f = (1 - unexplained) / size / max(unexplained / df, 1e-30)
    p = fdtrc(size, df, f) * float(len(overlap.groups)) ** min(len(names), _FEW)
    found = evidence(
        "R² of the target on the fewest columns that reproduce it, with the F test's adjusted p", 1 - unexplained, p
    )
    limit = _ON_THEIR_OWN if len(names) == len(overlap.groups) else _AMONG_OTHERS
    if len(names) > _FEW or unexplained * (rows - 1) / df > limit or p >= LEVEL:
        return Finding(NAME, "ok", "No few columns reproduce the target.", evidence=found)
    how = "exactly" if unexplained < 1e-12 else f"almost exactly (R² {1 - max(unexplained, 1e-6):.6f})"
    others = len(names) < len(overlap.groups)
    them, are = ("them", "they are") if len(names) > 1 else ("it", "it is")
    action = f"take {them} out of --features" if case.options.features else f"use {typed('--exclude', ','.join(names))}"
    return Finding(
        NAME,
        "warn",
        f"{listed(map(quoted, names))} {'reproduce' if len(names) > 1 else 'reproduces'} the target "
        f"{how}. If {are} derived "
        "from it or known only after it, the model looks perfect and will be of no use.",
        f"Unless {are} truly known beforehand, {action if others else 'find other columns'}.",
        tuple(names),
        evidence=found,
        fix=case.without(names) if others else {},
    )


def _fewest(overlap: Overlap) -> tuple[list[str], float]:
    """Columns are removed for as long as the rest reproduce the target. With few rows only single columns are tried."""
    shares = overlap.vectors @ overlap.target
    single = int(np.abs(shares).argmax())
    if overlap.df < 4 or 1 - shares[single] ** 2 < 1e-12:
        name = next(name for name, places in overlap.groups.items() if single in places)
        return [name], float(max(1 - shares[single] ** 2, 0.0))
    whitener = overlap.whitener()
    sweep, names = Sweep(whitener, shares @ whitener), list(overlap.groups)
    unexplained = float(np.sum((overlap.target - sweep.coefficients @ overlap.vectors) ** 2))
    while len(names) > 1 and unexplained < _AMONG_OTHERS:
        costs = sweep.costs([overlap.groups[name] for name in names])
        # A small but real part of an exact sum stays: without it the rest are far less exact.
        if unexplained + costs.min() > (
            _AMONG_OTHERS if len(names) > _FEW else min(100 * unexplained + 1e-12, _AMONG_OTHERS)
        ):
            break
        unexplained += float(costs.min())
        sweep.remove(overlap.groups[names.pop(int(costs.argmin()))])
    return names, min(unexplained, 1.0)

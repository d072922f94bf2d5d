"""Do one or a few columns reproduce the target almost exactly, or is one a monotone function of it?"""

import numpy as np
from scipy.special import fdtrc

from fitline.checks.case import Case
from fitline.checks.finding import LEVEL, TOO_FEW_ROWS, Evidence, Finding, NotApplicableError, evidence
from fitline.checks.monotone import functions_of_target
from fitline.checks.overlap import Overlap
from fitline.checks.removal import without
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
    reproduces = len(names) <= _FEW and unexplained * (rows - 1) / df <= limit and p < LEVEL
    functions = {name: figures for name, *figures in functions_of_target(case) if not (reproduces and name in names)}
    seen = []
    if reproduces:
        how = "exactly" if unexplained < 1e-12 else f"almost exactly (R² {1 - max(unexplained, 1e-6):.6f})"
        seen.append(f"{listed(map(quoted, names))} {'reproduce' if len(names) > 1 else 'reproduces'} the target {how}.")
    elif functions:
        correlation, p = next(iter(functions.values()))
        names, found = [], evidence("Spearman's rank correlation of a column with the target", correlation, p)
    else:
        clear = (
            "No few columns reproduce the target, and none was found to be a monotone function of it. "
            "A column that gives away only part of it would not show."
        )
        return Finding(NAME, "ok", clear, evidence=found)
    if functions:
        verb = "are monotone functions" if len(functions) > 1 else "is a monotone function"
        seen.append(f"{listed(map(quoted, functions))} {verb} of the target, as its logarithm or bands of it would be.")
    return _warning(case, [*names, *functions], " ".join(seen), found)


def _warning(case: Case, names: list[str], seen: str, found: Evidence) -> Finding:
    are = "they are" if len(names) > 1 else "it is"
    has_others = case.has_dropped or len(names) < len(case.used_columns)
    action, fix = without(case, names) if has_others else ("find other columns", {})
    return Finding(
        NAME,
        "warn",
        f"{seen} If {are} derived from the target or known only after it, the model looks far better than it is, "
        "and will be of no use.",
        f"Unless {are} truly known beforehand, {action}.",
        tuple(names),
        evidence=found,
        fix=fix,
    )


def _fewest(overlap: Overlap) -> tuple[list[str], float]:
    """Columns are removed for as long as the rest reproduce the target. With few rows only single columns are tried."""
    shares = overlap.shares
    single = int(np.abs(shares).argmax())
    if overlap.df < 4 or 1 - shares[single] ** 2 < 1e-12:
        name = next(name for name, places in overlap.groups.items() if single in places)
        return [name], float(max(1 - shares[single] ** 2, 0.0))
    whitener = overlap.whitener
    sweep, names = Sweep(whitener, shares @ whitener), list(overlap.groups)
    unexplained = overlap.unexplained(sweep.projections)
    while len(names) > 1 and unexplained < _AMONG_OTHERS:
        costs = sweep.costs([overlap.groups[name] for name in names])
        # A small but real part of an exact sum stays: without it the rest are far less exact.
        most = _AMONG_OTHERS if len(names) > _FEW else min(100 * unexplained + 1e-12, _AMONG_OTHERS)
        if unexplained + costs.min() > most:
            break
        unexplained += float(costs.min())
        sweep.remove(overlap.groups[names.pop(int(costs.argmin()))])
    return names, min(unexplained, 1.0)

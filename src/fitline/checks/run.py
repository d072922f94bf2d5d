"""Running all the checks."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from fitline.checks import (
    collinearity,
    continuous,
    independence,
    leakage,
    linearity,
    normality,
    outliers,
    overfit,
    variance,
)
from fitline.checks.agreement import agreed
from fitline.checks.case import Case
from fitline.checks.finding import Finding, NotApplicableError
from fitline.inference.predictor import Predictor
from fitline.inference.ranges import Ranges
from fitline.inference.residuals import Watcher
from fitline.passes import blas
from fitline.solvers.solution import Solution
from fitline.support.errors import FitlineError, printable
from fitline.terms.dataset import Dataset

_CHECKS = (continuous, linearity, outliers, variance, normality, independence, collinearity, leakage, overfit)


def watchers(data: Dataset, solution: Solution, predictor: Predictor) -> dict[str, Watcher]:
    """What the checks need from every row."""
    return {
        outliers.NAME: outliers.Scale.of(solution).suspects,
        independence.NAME: independence.Neighbours.of,
        **({"used ranges": lambda scored, _: Ranges.of(scored.rows)} if data.split else {}),
        **overfit.watchers(data, predictor),
    }


def run(case: Case) -> tuple[Finding, ...]:
    # Threads only slow the many small products down, and on a busy machine they wait for each other.
    with np.errstate(all="ignore"), nullcontext() if case.is_wide else blas.single_threaded():
        for module in _CHECKS:
            case.findings[module.NAME] = _guarded(module.NAME, module.check, case)
    return agreed(case, list(case.findings.values()))


def _guarded(name: str, check: Callable[[Case], Finding], case: Case) -> Finding:
    """A trial fit or a factorisation that does not converge must not cost the user their fit."""
    try:
        return check(case)
    except NotApplicableError as reason:
        return Finding(name, "skipped", str(reason))
    except (np.linalg.LinAlgError, FitlineError) as error:
        return Finding(name, "skipped", f"It could not be computed ({type(error).__name__}: {printable(str(error))}).")

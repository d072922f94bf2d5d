"""The coefficient table and the fit's statistics, by R's definitions."""

from dataclasses import dataclass, replace
from typing import NamedTuple, SupportsIndex, overload

import numpy as np

from fitline.inference.metrics import defined
from fitline.inference.uncertainty import Uncertainty
from fitline.solvers.solution import Solution
from fitline.support.devices import Array
from fitline.support.errors import listed, quoted
from fitline.support.extended import Extended, rounded


class Coefficient(NamedTuple):
    term: str
    estimate: float
    std_error: float | None = None
    t: float | None = None
    p: float | None = None
    low: float | None = None  # with `high`, the 95% confidence interval
    high: float | None = None


class Coefficients(tuple[Coefficient, ...]):
    """A tuple in which a term's name finds its coefficient too."""

    __slots__ = ()

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> Coefficient: ...
    @overload
    def __getitem__(self, key: slice) -> tuple[Coefficient, ...]: ...
    def __getitem__(self, key: SupportsIndex | str | slice) -> Coefficient | tuple[Coefficient, ...]:
        if not isinstance(key, str):
            return super().__getitem__(key)
        for each in self:
            if each.term == key:
                return each
        raise KeyError(f"The model has no term {quoted(key)}. It has {listed(quoted(each.term) for each in self)}.")

    def __contains__(self, key: object) -> bool:
        return any(key in (each, each.term) for each in self)


@dataclass(frozen=True)
class Statistics:
    r2: float | None = None
    adjusted_r2: float | None = None
    residual_sd: float | None = None
    df_residual: float | None = None
    f: float | None = None
    f_p: float | None = None
    aic: float | None = None
    bic: float | None = None
    r2_kind: str = "centred"  # "uncentred" without an intercept
    undefined: str | None = None  # why some of these, or of the coefficients' errors, are missing
    within_r2: float | None = None  # the share of what absorbed levels leave of the target that the terms explain
    errors: str | None = None  # the kind of the standard errors, as --errors names it; or "huber"
    df_tests: float | None = None  # the degrees of freedom of t, and the second ones of a joint test
    lags: int | None = None  # of HAC errors


def coefficient_table(solution: Solution, names: list[str], uncertainty: Uncertainty | None) -> Coefficients:
    """`names` are those of the constant and the terms."""
    kept = np.flatnonzero(solution.kept)
    estimates = solution.estimates()[kept, 0] + 0.0
    columns: list[Array] = []
    if uncertainty and uncertainty.df >= 1:
        from scipy.special import stdtr

        errors = standard_errors(solution, uncertainty)
        with np.errstate(all="ignore"):
            t = estimates / np.where(errors > 0, errors, np.nan)
        margin = uncertainty.quantile(0.95) * errors
        columns = [errors, t, 2 * stdtr(uncertainty.df_of_tests, -np.abs(t)), estimates - margin, estimates + margin]
    cells = [list(map(defined, column.tolist())) for column in columns]
    return Coefficients(map(Coefficient, [names[place] for place in kept], estimates.tolist(), *cells))


def standard_errors(solution: Solution, uncertainty: Uncertainty) -> Array:
    """Of the coefficients that were kept."""
    raw = rounded(solution.basis.to_raw(solution.whitener))[solution.kept]
    return np.asarray(np.sqrt(uncertainty.variances(raw.T)))


def total_squares(solution: Solution) -> float:
    """What R² is a share of."""
    if not solution.basis.intercept:
        return float(solution.summary.norms[-1] ** 2)
    return solution.summary.total_squares() + solution.absorbed_squares


def statistics(solution: Solution, uncertainty: Uncertainty | None) -> Statistics:
    found = _of_whole_model(solution)
    if uncertainty and uncertainty.df >= 1:
        found = replace(found, errors=uncertainty.kind, df_tests=uncertainty.df_of_tests, lags=uncertainty.lags)
        if uncertainty.confined is not None:
            key = "group" if uncertainty.clusters else "time"
            reason = (
                f"A coefficient that rests on one {key} alone, as that of a term which is 0 in every other does, has "
                f"no standard error: the errors come from how the {key}s differ, and it fits that {key} exactly."
            )
            found = replace(found, undefined=f"{found.undefined} {reason}" if found.undefined else reason)
    if solution.basis.absorbed and (within := solution.summary.total_squares()):
        return replace(found, within_r2=max(1 - float(solution.rss[0]) / within, 0.0))
    return found


def _of_whole_model(solution: Solution) -> Statistics:
    rows, intercept, classical = solution.summary.rows, int(solution.basis.intercept), solution.inference == "classical"
    rss, total, rank = float(solution.rss[0]), total_squares(solution), solution.rank
    df, kind = solution.df, "centred" if intercept else "uncentred"
    explained = total - rss
    if classical:
        # Summed directly, a small R² keeps its digits.
        explained = (
            float(np.sum(Extended.of(solution.projections).high[intercept:, 0] ** 2)) + solution.absorbed_squares
        )
    r2 = explained / (explained + rss) if total > 0 else None
    if solution.inference == "none":
        return Statistics(r2, r2_kind=kind, undefined=solution.caveat)
    if df < 1:
        reason = "The model has as many coefficients as rows, so nothing is left to estimate its errors from."
        if rows > rank:
            reason = "Under Huber's loss weights count as copies, and these sum to too few for errors. Scale them up."
        return Statistics(r2, df_residual=0, r2_kind=kind, undefined=reason)
    adjusted = None if r2 is None else r2 - rss / (explained + rss) * (rank - intercept) / df
    known = (r2, adjusted, (rss / df) ** 0.5, df)
    if not classical or not rss:
        exact = "The fit is exact, so t, p, F, AIC and BIC are undefined."
        constant = "The target is constant, so R², t, p, F, AIC and BIC are undefined."
        return Statistics(*known, r2_kind=kind, undefined=solution.caveat or (exact if total else constant))
    from scipy.special import fdtrc

    deviance = rows * (np.log(2 * np.pi * rss / rows) + 1) - solution.summary.log_weights
    criteria = (float(deviance + 2 * (rank + 1)), float(deviance + np.log(rows) * (rank + 1)))
    if rank == intercept:
        return Statistics(*known, None, None, *criteria, kind, "The model has no slope, so F is undefined.")
    f = explained / (rank - intercept) / (rss / df)
    return Statistics(*known, defined(f), defined(fdtrc(rank - intercept, df, f)), *criteria, kind)

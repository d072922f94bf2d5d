"""The regressors without a penalty."""

from dataclasses import replace
from typing import Any

import numpy as np

from fitline.estimators.protocol import cannot_honour
from fitline.estimators.regressor import Incremental, Job, Regressor
from fitline.options import check_value
from fitline.passes.threads import cores
from fitline.solvers import huber
from fitline.solvers.descent import Descent, descend
from fitline.solvers.exact import Exact, minimum_norm
from fitline.solvers.penalised import fit_penalised, is_wide, raw_basis
from fitline.solvers.problem import Penalty
from fitline.solvers.solution import Fit
from fitline.solvers.solved import Solved
from fitline.summary.summarise import Batch
from fitline.support.errors import FitlineError
from fitline.terms.basis import Basis
from fitline.terms.terms import Terms, Variable


def exactly(job: Job) -> Solved:
    return Solved(Exact(job.basis, job.glimpse, job.data.labels).fit(job.data))


def least_squares(job: Job) -> Solved:
    """Of minimum norm, where there are more terms than rows."""
    if not is_wide(job.data, job.basis.terms, job.glimpse):
        return exactly(job)
    basis = raw_basis(job.basis.terms, job.glimpse, job.basis.intercept)
    fit, _ = fit_penalised(job.data, basis, job.glimpse, Penalty(0.0, standardise=False))
    return Solved(fit, caveat="With this many terms the fit is solved on the rows, so it has no standard errors.")


class LinearRegression(Incremental):
    """Ordinary least squares, with the parameters of scikit-learn's class of this name."""

    rank_: int

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X  # X is never written to, whichever it is
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def _check_parameters(self) -> None:
        check_value("flag", self.positive, "positive")
        check_value("flag", self.copy_X, "copy_X")
        if self.n_jobs is not None:
            check_value("jobs", self.n_jobs, "n_jobs")
        if self.tol != 1e-6:
            check_value("alpha", self.tol, "tol")
            if self.tol > 1e-6:
                cannot_honour("tol", self.tol, "it solves exactly, and never cuts real terms")

    def _workers(self) -> int | None:
        return self.n_jobs if self.n_jobs is None or self.n_jobs > 0 else max(cores() + 1 + self.n_jobs, 1)

    def _solves_targets_together(self) -> bool:
        return not self.positive

    def _solve(self, job: Job) -> Solved:
        if not self.positive:
            return least_squares(job)
        penalty = Penalty(0.0, standardise=False, positive=True)
        return Solved.penalised(*fit_penalised(job.data, job.basis, job.glimpse, penalty), penalty)

    def _keep_extras(self, solved: list[Solved]) -> None:
        vars(self).pop("rank_", None)
        if solved[0].fit.solution.whitener is not None:
            self.rank_ = solved[0].fit.solution.whitener.shape[1] - int(self.fit_intercept)


class PolynomialRegression(Incremental):
    """Least squares on every power and product up to `degree`.

    `coef_` is in the order of scikit-learn's `PolynomialFeatures(include_bias=False)`; `terms_` names its entries.
    """

    def __init__(self, degree: int = 2, *, fit_intercept: bool = True) -> None:
        self.degree = degree
        self.fit_intercept = fit_intercept

    def _check_parameters(self) -> None:
        check_value("whole degree", self.degree, "degree")

    def _terms(self, features: int) -> Terms:
        return Terms.complete(features, int(self.degree))

    def _solves_targets_together(self) -> bool:
        return True

    def _solve(self, job: Job) -> Solved:
        return least_squares(job)

    @property
    def terms_(self) -> list[str]:
        self._require_fitted()
        return self._state.final[0].basis.terms.names([Variable(name) for name in self._state.labels])


class GradientDescentRegressor(Incremental):
    """Least squares by gradient descent. The parameters are those of `fitline fit --solver gd`.

    `history_` holds the cost, MSE / 2, at the start of each epoch; for several targets it is a list of those.
    `shortfall_` is how far the predictions ended from the optimum's, in SDs of the target.
    """

    history_: Any
    n_iter_: int
    shortfall_: float

    def __init__(
        self,
        learning_rate: float | str = "auto",
        epochs: int | None = None,
        scale: str = "standard",
        *,
        init: str = "zeros",
        tolerance: float | None = None,
        fit_intercept: bool = True,
        random_state: int | None = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.scale = scale
        self.init = init
        self.tolerance = tolerance
        self.fit_intercept = fit_intercept
        self.random_state = random_state

    def _check_parameters(self) -> None:
        check_value("scale", self.scale, "scale")
        check_value("init", self.init, "init")
        if self.learning_rate != "auto":
            check_value("learning_rate", self.learning_rate, "learning_rate")
        for name, kind in (("epochs", "epochs"), ("tolerance", "tolerance"), ("random_state", "seed")):
            if getattr(self, name) is not None:
                check_value(kind, getattr(self, name), name)

    def _solve(self, job: Job) -> Solved:
        if isinstance(job.data, Batch) and self.scale == "minmax":
            raise FitlineError('partial_fit keeps no ranges, so it cannot use scale="minmax". Use scale="standard".')
        rate = None if self.learning_rate == "auto" else float(self.learning_rate)
        options = Descent(rate, self.epochs, self.scale, self.init, self.tolerance, self.random_state or 0)
        optimum = exactly(job)
        # The textbook method steps on every column, dependent or not.
        active = (
            np.append(self.fit_intercept, np.ones(len(job.basis.terms), dtype=bool))
            if rate
            else optimum.fit.solution.kept
        )
        return optimum.descended(descend(optimum.fit, job.data, options, active), options)

    def _finish(self, solved: Solved) -> Fit:
        return solved.fit if solved.caveat else minimum_norm(solved.fit)

    def _keep_extras(self, solved: list[Solved]) -> None:
        histories = [np.asarray(each.fit.solution.history) for each in solved]
        self.history_ = histories[0] if len(histories) == 1 else histories
        self.n_iter_ = max(map(len, histories))
        self.shortfall_ = max(each.fit.solution.shortfall for each in solved)


class RobustRegression(Regressor):
    """Huber's M-estimate with a MAD scale, as statsmodels' `RLM` has by default. It holds the rows while it fits."""

    n_iter_: int

    def __init__(
        self, threshold: float = huber.THRESHOLD, *, fit_intercept: bool = True, max_iter: int = huber.MOST_ROUNDS
    ) -> None:
        self.threshold = threshold
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter

    def _check_parameters(self) -> None:
        check_value("tolerance", self.threshold, "threshold")
        check_value("epochs", self.max_iter, "max_iter")

    def _solve(self, job: Job) -> Solved:
        job = replace(job, basis=Basis.choose(job.basis.terms, huber.steadied(job.glimpse), self.fit_intercept))
        exact = Exact(job.basis, job.glimpse, job.data.labels)
        rows, plain = huber.hold(job.data, job.basis, job.glimpse), least_squares(job)
        if plain.caveat:
            if plain.fit.solution.rss[0] > 1e-20 * plain.fit.summary.norms[-1] ** 2:
                raise FitlineError("Huber's loss needs a summary, and these columns are too many for one. Use Ridge.")
            return plain  # every residual is 0, so there is nothing to weigh
        weighted = huber.fit_huber(rows, exact, plain.fit, self.threshold, self.max_iter)
        return plain.robust(huber.with_covariance(weighted, plain.fit, rows, self.threshold), weighted)

    def _keep_extras(self, solved: list[Solved]) -> None:
        self.n_iter_ = max(each.fit.solution.iterations for each in solved)

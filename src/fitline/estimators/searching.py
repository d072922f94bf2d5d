"""What the estimators that choose their own alpha share: the held rows, the splits, and each round's training set."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing

from fitline.estimators.base import load, refuse_zero_weights
from fitline.estimators.regressor import Regressor
from fitline.options import check_value
from fitline.search.alpha import summaries_unless_wide
from fitline.solvers.solution import raw_basis
from fitline.summary.summary import Summary
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.tables.opening import is_dask
from fitline.tables.sources.arrays import ArrayTable, NotNumbersError
from fitline.tables.table import PREVIEW_ROWS, spread
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows, checked_weights
from fitline.terms.terms import Terms
from fitline.validation.given import Places, by_places

_SUMMARY_CELLS = 30_000_000  # in the summaries of all rounds, past which each round is taken from the rows in its turn


def held(table: ArrayTable) -> Rows:
    """Every row, even one of weight 0, since splits name rows by their places."""
    if table.distant or is_dask(table.X):
        raise FitlineError(
            "A splitter picks rows by their places, so they must be in this machine's memory. Give NumPy arrays, "
            'or let fitline.fit(X, y, penalty="ridge") choose alpha.'
        )
    rows = load(table.features, (table.X, table.y, None), True)[1]
    if table.weights is not None:
        rows = replace(rows, weights=checked_weights(table.weights, "sample_weight"))
    rows = rows.on_host()
    refuse_zero_weights(len(rows) if rows.weights is None else int(np.count_nonzero(rows.weights)))
    return rows


def basis_of(rows: Rows, intercept: bool) -> Basis:
    used = np.arange(len(rows)) if rows.weights is None else np.flatnonzero(rows.weights)
    preview = rows.take(used[spread(len(used), PREVIEW_ROWS)])
    return raw_basis(Terms.complete(rows.values.shape[1], 1), preview, intercept)


def rounds_of(
    rows: Rows, basis: Basis, table: ArrayTable, splits: Sequence[Places]
) -> tuple[Summary | Rows, Iterable[tuple[Any, Sequence[Any]]]]:
    """All the rows, and those that train and test in each round: as summaries, where those are small enough."""
    if rows.target.shape[1] == 1 and len(splits) * len(basis.terms) ** 2 <= _SUMMARY_CELLS:
        scheme = by_places(rows, (*table.features, "y", "sample_weight"), splits)
        if summaries := summaries_unless_wide(scheme, basis):
            return summaries.total, summaries.rounds
    return rows, _HeldRounds(rows, splits)


class _HeldRounds:
    """Each round's rows are copied only in its turn, however often the rounds are gone through."""

    def __init__(self, rows: Rows, splits: Sequence[Places]) -> None:
        self.rows, self.splits = rows, splits

    def __iter__(self) -> Any:
        return ((self.rows.take(train), [self.rows.take(test)]) for train, test in self.splits)


def routed(estimator: Regressor, sample_weight: Any, params: dict[str, Any]) -> Any:
    """The metadata that the splitter and the scorer ask for. None unless scikit-learn's routing is on."""
    if get_config()["enable_metadata_routing"]:
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return process_routing(estimator, "fit", **weights, **params)
    if params:
        raise FitlineError(
            f"Passing {min(params)} to fit is only supported if enable_metadata_routing=True. Turn that on with "
            "sklearn.set_config, or give cv the splits themselves."
        )
    return None


def checked_alphas(alphas: Any, *, may_be_zero: bool = True) -> Array:
    values = np.ravel(np.asarray(alphas, dtype=object)).tolist()
    if not values:
        raise FitlineError("alphas is empty. Give at least one value.")
    for place, alpha in enumerate(values):
        name = f"alphas[{place}]" if len(values) > 1 else "alphas"
        if not isinstance(alpha, Real):
            raise NotNumbersError(f"{name} must be an instance of float, not {type(alpha).__name__}.")
        if not (float(alpha) > 0 or (may_be_zero and alpha == 0)):
            raise FitlineError(f"{name} == {alpha}, must be {'>=' if may_be_zero else '>'} 0.0.")
    check_value("alpha", max(values), "alphas")
    return np.array(values, dtype=np.float64)

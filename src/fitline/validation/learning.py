"""A learning curve: the same terms fitted anew to more and more rows, and scored on rows that each fit has not seen."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitline.inference.metrics import Errors
from fitline.inference.predictor import Predictor
from fitline.passes import blas
from fitline.solvers.equation import Equation
from fitline.solvers.least_squares import solve_roughly
from fitline.solvers.penalised import Penalised
from fitline.solvers.shrunk import Shrunk
from fitline.summary.absorbing import absorbed_within
from fitline.summary.summarise import summarise
from fitline.summary.summary import Precision, Summary
from fitline.support.errors import FitlineError, counted
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset, resident
from fitline.terms.rows import Rows, weights_of
from fitline.validation.scoring import ROUGH_HUBER
from fitline.validation.unseen_levels import averaged

_FOLDS = 5
_MOST_TERMS = 1000
_SIZES, _LEAST_ROWS = 7, 8
_WORK = 4e9  # rows × terms² over all rounds, within which the curve takes about a second


class Point(NamedTuple):
    """The errors are in the target's own units."""

    rows: int
    train_rmse: float
    held_out_rmse: float


def learning_curve(predictor: Predictor, rows: Rows, *, is_huber: bool) -> tuple[list[Point], int]:
    """The points, and the number of rounds that each pools. A round holds out one fold, whatever the size."""
    terms = len(predictor.equation.basis.terms)
    if terms > _MOST_TERMS:
        raise FitlineError(f"A learning curve refits at most {_MOST_TERMS:,} terms, and this model has {terms:,}.")
    sizes = _sizes(len(rows), 0 if predictor.penalty or predictor.ridges is not None else terms + 1)
    rounds = int(np.clip(_WORK / (sum(sizes) * (terms + 1) ** 2), 1, _FOLDS))
    random = np.random.default_rng(0)
    folds = random.permutation(len(rows)) % _FOLDS
    train, held_out = [Errors()] * len(sizes), [Errors()] * len(sizes)
    with blas.single_threaded():
        for fold in range(rounds):
            tested, others = rows.take(np.flatnonzero(folds == fold)), random.permutation(np.flatnonzero(folds != fold))
            for place, size in enumerate(sizes):
                own, unseen = _errors(predictor, rows.take(np.sort(others[:size])), tested, is_huber)
                train[place] += own
                held_out[place] += unseen
    return [Point(size, _rmse(a), _rmse(b)) for size, a, b in zip(sizes, train, held_out, strict=True)], rounds


def _sizes(rows: int, coefficients: int) -> list[int]:
    """Below two rows for each unpenalised coefficient, held-out error explodes and hides the rest of the curve."""
    most = rows * (_FOLDS - 1) // _FOLDS
    least = max(2 * coefficients, _LEAST_ROWS, most // 30)
    if most < 1.5 * least:
        raise FitlineError(
            f"A learning curve of this model needs about {2 * least:,} rows, and it has {counted(rows, 'row')} to "
            "draw on. Use more rows, or fewer terms."
        )
    return sorted({round(size) for size in np.geomspace(least, most, _SIZES).tolist()})


def _errors(predictor: Predictor, train: Rows, tested: Rows, is_huber: bool) -> tuple[Errors, Errors]:
    equation = _refitted(predictor, train, is_huber)
    own, unseen = (each.target[:, 0] - equation.predict(each)[:, 0] for each in (train, tested))
    smearing = float(np.average(np.exp(own), weights=weights_of(train))) if predictor.encoding.log_target else None
    return Errors.of(train, own, smearing), Errors.of(tested, unseen, smearing)


def _refitted(predictor: Predictor, train: Rows, is_huber: bool) -> Equation:
    data = resident(train, predictor.encoding.labels)
    basis, summary = _summarised(data, predictor.equation.basis)
    if predictor.penalty:
        solution = Penalised(predictor.penalty).solve(data, basis, summary)
    elif predictor.ridges is not None:
        solution = Shrunk(predictor.ridges).solve(data, basis, summary)
    elif is_huber:
        solution = ROUGH_HUBER.solve(data, basis, summary)
    else:
        solution = solve_roughly(basis, summary)
    return Equation(
        basis, averaged(rounded(solution.coefficients), basis, summary), "shifted", predictor.equation.ceiling
    )


def _summarised(data: Dataset, basis: Basis) -> tuple[Basis, Summary]:
    """Absorbed effects are fitted anew, and a level that these rows lack is the average one."""
    if basis.absorbed is None:
        return basis, summarise(data, basis, Precision.DOUBLE)
    as_one = absorbed_within(data, replace(basis, absorbed=None), lambda rows: np.zeros(len(rows), np.int64), [(0,)])
    absorbed, summary = next(as_one)
    return replace(basis, absorbed=absorbed), summary


def _rmse(errors: Errors) -> float:
    rmse = errors.metrics().rmse
    return np.nan if rmse is None else rmse

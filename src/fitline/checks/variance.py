"""Does the errors' spread change with the prediction or with a feature?"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from fitline.checks.case import Case
from fitline.checks.finding import LEVEL, Finding, Fix, NotApplicableError, evidence
from fitline.checks.promises import log_trial
from fitline.checks.span import Span
from fitline.support.devices import Array
from fitline.support.errors import quoted
from fitline.terms.levels import AVERAGE

NAME = "variance"
_RATIO = 1.5  # the least ratio of the widest spread to the narrowest that matters
_SUGGESTIVE = 0.05  # an all-clear names a trend whose own p is lower


@dataclass(frozen=True)
class _Trend:
    column: str | None  # None is the prediction
    shape: str  # "along", "from the middle", "by level" or "by weight"
    statistic: float
    p: float
    ratio: float  # of the spread at the high end to that at the low end


def check(case: Case) -> Finding:
    case.require_residuals(least=8)
    sample = case.sample
    scaled = np.nan_to_num(sample.weighted / np.sqrt(sample.slack))
    # Capped, so that a few wild rows, which are the outlier check's business, cannot pass for a trend.
    sizes = np.minimum(np.abs(scaled), 4.5 * np.mean(np.abs(scaled)))
    numeric = [place for place in case.used_columns if case.encoding.columns[place].kind != "text"]
    # A constant prediction would be only the rounding of target less residual, which follows the residual's size.
    is_constant = sample.fitted.std() <= 1e-9 * sample.residuals.std()
    power = sizes**1.5  # between the efficiency of squares and the robustness of absolute values
    centred = power - power.mean()
    trends = [] if is_constant else _trends(sample.fitted[None], [None], sizes, centred)
    for places, block in case.column_blocks(numeric):
        trends += _trends(block, [case.encoding.names[place] for place in places], sizes, centred)
    trends += [_by_level(case, place, sizes) for place in sorted(set(case.used_columns) - set(numeric))]
    if sample.rows.weights is not None and not case.solution.is_huber and np.ptp(sample.rows.weights):
        along = _trends(np.log(sample.rows.weights)[None], [case.encoding.weights], sizes, centred)[:1]
        trends += (replace(each, shape="by weight") for each in along)
    if not trends:
        raise NotApplicableError("No column varies, or the residuals are all of one size.")
    # A plain trend is the usual fault, so it gets most of the budget.
    count = len(case.used_columns) + 1
    chance = {trend: trend.p * count * (5 if trend.shape == "from the middle" else 1.25) for trend in trends}
    faults = [each for each in trends if chance[each] < LEVEL and max(each.ratio, 1 / each.ratio) >= _RATIO]
    overall = _breusch_pagan(case)
    if not faults:
        strongest = min(trends, key=chance.__getitem__)
        found = (
            evidence("studentised Breusch-Pagan on the model's terms", *overall)
            if overall
            else evidence(_test(strongest), strongest.statistic, chance[strongest])
        )
        clear = "No clear change was found in the errors' spread, along the prediction or any column."
        if strongest.p < _SUGGESTIVE and max(strongest.ratio, 1 / strongest.ratio) >= _RATIO:
            clear = f"{_sentence(strongest)}, but so few rows can show that by chance."
        return Finding(NAME, "ok", clear, evidence=found)

    worst = min(faults, key=lambda each: (each.p, -each.statistic))
    more = {"breusch_pagan": overall[0], "breusch_pagan_p": overall[1]} if overall else {}
    is_classical = case.options.kind_of_errors == "classical"
    cost = "standard errors and classical intervals mislead" if is_classical else "classical intervals mislead"
    if case.predictor.uncertainty is None:
        cost = "some predictions are much less sure than others"
    advice, fix = _advice(case)
    of_columns = sorted(
        (each for each in faults if each.column and each.shape != "by weight"), key=lambda each: -each.statistic
    )
    return Finding(
        NAME,
        "warn",
        f"{_sentence(worst)}, so {cost}.",
        advice,
        tuple(dict.fromkeys(str(each.column) for each in of_columns[:3])),
        evidence=evidence(_test(worst), worst.statistic, chance[worst], ratio=worst.ratio, **more),
        fix=fix,
    )


def _trends(vectors: Array, names: list[str | None], sizes: Array, centred: Array) -> list[_Trend]:
    """`centred` is what the test follows: a power of the sizes, less its mean."""
    rows, mean_size = len(sizes), sizes.mean()
    ordered = np.sort(vectors[:, :: rows // 2000 | 1], axis=1)
    least, low, middle, high, most = (
        ordered[:, int(share * (ordered.shape[1] - 0.5))] for share in (0.005, 0.05, 0.5, 0.95, 0.995)
    )
    along = vectors.clip(least[:, None], most[:, None])
    along -= middle[:, None]
    # A 0/1 column that is rarely 1 has equal quantiles; its two values are its ends.
    low, high = (np.where(low < high, inner, outer) - middle for inner, outer in ((low, least), (high, most)))
    trends: list[_Trend] = []
    for shape, values, ends in (
        ("along", along, (low, high)),
        ("from the middle", np.abs(along), (0.0, np.maximum(high, -low))),
    ):
        means = values.mean(axis=1)
        squares = np.vecdot(values, values) - rows * means**2 + 1e-300
        statistics = rows * (values @ centred) ** 2 / squares / (centred @ centred)
        slopes = (values @ sizes - rows * means * mean_size) / squares
        at_low, at_high = (np.maximum(mean_size + slopes * (end - means), 0.1 * mean_size) for end in ends)
        figures = np.column_stack([statistics, chdtrc(1, statistics), at_high / at_low])
        trends += (
            _Trend(names[each], shape, *figures[each]) for each in np.flatnonzero(np.isfinite(figures).all(axis=1))
        )
    return trends


def _by_level(case: Case, place: int, sizes: Array) -> _Trend:
    codes = case.columns[place].astype(np.int64) - AVERAGE
    counts, totals = np.bincount(codes), np.bincount(codes, sizes)
    common = counts >= max(5, 0.01 * len(codes))
    if common.sum() < 2:
        return _Trend(case.encoding.names[place], "by level", 0.0, 1.0, 1.0)
    means = totals[common] / counts[common]
    statistic = counts[common] @ (means - np.average(means, weights=counts[common])) ** 2 / sizes.var()
    ratio = means.max() / max(means.min(), 0.01 * means.max())
    return _Trend(case.encoding.names[place], "by level", statistic, chdtrc(common.sum() - 1, statistic), ratio)


def _breusch_pagan(case: Case) -> tuple[float, float] | None:
    """Koenker's form, as in R's bptest. Under --auto the terms are too many for it to have any power."""
    if (
        case.options.auto
        or not (case.refits.are_possible and case.options.intercept)
        or case.sample.rows.weights is not None
    ):
        return None
    squares = case.sample.residuals**2
    squares -= squares.mean()
    statistic = len(squares) * np.sum((case.refits.whole.orthonormal @ squares) ** 2) / (squares @ squares)
    return float(statistic), float(chdtrc(max(len(case.refits.whole.orthonormal) - 1, 1), statistic))


def _subject(trend: _Trend) -> str:
    return "the prediction" if trend.column is None else quoted(trend.column)


def _test(trend: _Trend) -> str:
    regressor = {
        "along": "",
        "from the middle": "the distance from the median of ",
        "by level": "the levels of ",
        "by weight": "the logarithm of ",
    }
    return f"Glejser's test of the residuals' size on {regressor[trend.shape]}{_subject(trend)}, with Bonferroni's p"


def _sentence(trend: _Trend) -> str:
    times, grows = f"{max(trend.ratio, 1 / trend.ratio):.1f} times wider", trend.ratio > 1
    if trend.shape == "by level":
        return f"Errors differ between the levels of {_subject(trend)} (up to {times})"
    if trend.shape == "by weight":
        heavy = "heaviest" if grows else "lightest"
        return f"The weights {_subject(trend)} are not the rows' precisions: weighted errors are {times} in the {heavy}"
    if trend.shape == "along":
        return f"Errors {'grow' if grows else 'shrink'} with {_subject(trend)} ({times} at one end than the other)"
    return f"Errors are {times} {'at the ends' if grows else 'in the middle'} of the range of {_subject(trend)}"


def _advice(case: Case) -> tuple[str, Fix]:
    share, on_logs = log_trial(case)
    robust = ""
    uncertainty, dependence = case.predictor.uncertainty, case.dependence
    if uncertainty and (dependence.was_found or uncertainty.test_df is not None):
        which = f" of {dependence.as_options()}" if dependence.was_found else ""
        covered = f"The standard errors{which} allow for this too."
        return (f"{on_logs} {covered}", {"log_target": True}) if share else (f"{covered} {on_logs}".strip(), {})
    is_classical = uncertainty is not None and case.options.kind_of_errors == "classical"
    if is_classical and case.allows(robust_errors=True) and case.refits.are_possible:
        robust = f"Use --robust-errors: it corrects the standard errors by up to {_robust_change(case):.0%}."
    fix = {"robust_errors": True} if robust else {}
    if share:
        return f"{on_logs} {robust}".strip(), {"log_target": True} | fix
    weights = "Check that the weights are" if case.encoding.weights else "If you know it, give as --weights"
    fallback = f"{weights} each row's precision."
    if case.solution.is_huber:  # whose weights are counts
        fallback = "Keep the default, calibrated intervals."
    return f"{robust or fallback} {on_logs}".strip(), fix


def _robust_change(case: Case) -> float:
    """The greatest share by which HC3 changes a standard error on the sample."""
    refit = case.refits.whole
    # Each row's effect on each coefficient.
    if isinstance(refit.orthonormal, Span):
        combinations = refit.orthonormal.whitener[case.refits.small_terms]
    else:
        scaled = case.refits.expanded * refit.roots / np.linalg.norm(case.refits.expanded, axis=1)[:, None]
        combinations = np.linalg.pinv(scaled @ refit.orthonormal.T).T
    effects = combinations[int(case.options.intercept) :] @ refit.orthonormal
    effects **= 2
    inflated = (refit.residuals / np.maximum(1 - refit.leverage, 1e-4)) ** 2
    changes = np.abs(np.sqrt(effects @ inflated / (effects.sum(axis=1) * refit.rss / refit.df)) - 1)
    return float(np.nanmax(changes, initial=0.0))

"""Average effects beside marginaleffects, and `explain` beside `predict`, on a model with ten products.

marginaleffects needs a polars below 2, unlike the other peers, so it is installed apart and skipped where absent.
"""

import time
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pandas as pd

import fitline
from benchmarks.timing import agree, header, row, seconds, shown
from fitline.pipeline import assessing, describing

ROWS, PEER_ROWS = 1_000_000, 20_000
NAMES = [f"x{number}" for number in range(20)]
FORMULA = "y ~ " + " + ".join(f"{first}*{second}" for first, second in zip(NAMES[:10], NAMES[10:], strict=True))


def table():
    random = np.random.default_rng(0)
    X = random.normal(1, 1, (ROWS, 20))
    y = X.sum(axis=1) + (X[:, :10] * X[:, 10:]).sum(axis=1) + random.normal(size=ROWS)
    return pd.DataFrame(X, columns=NAMES).assign(y=np.exp(y / 20))


def share_of_effects(fit):
    """The time in the steps that only effects need, over that of the rest of the fit."""
    spent = []

    def timed(call):
        def wrapper(*arguments):
            start = time.thread_time()
            value = call(*arguments)
            spent.append(time.thread_time() - start)
            return value

        return wrapper

    with (
        mock.patch.object(assessing, "averaging_of", timed(assessing.averaging_of)),
        mock.patch.object(describing, "effects", timed(describing.effects)),
        mock.patch.object(assessing.Averaging, "_sums", timed(assessing.Averaging._sums)),
    ):
        start = time.process_time()
        fit()
        return sum(spent) / (time.process_time() - start - sum(spent))


def beside_the_peer(few):
    import marginaleffects
    import statsmodels.formula.api as smf

    peer = smf.ols(FORMULA, few).fit()
    start = time.perf_counter()
    slopes = marginaleffects.avg_slopes(peer)
    theirs = time.perf_counter() - start
    effects = {each.column: each for each in fitline.fit(few, FORMULA, checks=False).result.effects}
    agree("effects", [effects[name].estimate for name in slopes["term"]], slopes["estimate"].to_numpy(), 1e-6)
    agree("their errors", [effects[name].std_error for name in slopes["term"]], slopes["std_error"].to_numpy(), 1e-2)
    header()
    ours = seconds(lambda: fitline.fit(few, FORMULA, checks=False))[0]
    row(f"{PEER_ROWS:,} × 20: our whole fit, their effects alone", ours, "marginaleffects", theirs, 20)


def main():
    frame = table()
    if find_spec("marginaleffects"):
        beside_the_peer(frame[:PEER_ROWS])  # its time and memory grow with rows × columns × terms
    model = fitline.fit(frame, FORMULA)
    explaining, predicting = seconds(lambda: model.explain(frame))[0], seconds(lambda: model.predict(frame))[0]
    plain = share_of_effects(lambda: fitline.fit(frame, FORMULA))
    logged = share_of_effects(lambda: fitline.fit(frame, FORMULA, log_target=True))
    print(
        f"\nOn {ROWS:,} rows, effects add {plain:.1%} to a default fit (under 10%), and {logged:.1%} with a log target."
    )
    print(f"`explain` takes {shown(explaining)}, which is {explaining / predicting:.1f} times `predict` (at most 5).")

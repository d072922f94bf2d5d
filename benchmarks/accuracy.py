"""Correct digits of the worst coefficient on NIST's reference sets, with default settings."""

import json
import math
import os
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from polars_ds.linear_models import LR
from sklearn.linear_model import LinearRegression

import fitline
from benchmarks.timing import estimates


def digits(found, certified):
    worst = max(abs(Fraction(float(a)) / Fraction(b) - 1) for a, b in zip(found, certified, strict=True))
    return f"{min(max(-math.log10(worst or 1e-15), 0), 15):.1f}"


def main():
    if "FITLINE_TEST_DATA" not in os.environ:
        print("Set FITLINE_TEST_DATA to a folder that holds nist/, as docs/architecture.md describes.")
        return
    folder = Path(os.environ["FITLINE_TEST_DATA"], "nist")
    warnings.simplefilter("ignore")
    print("| set | fitline | scikit-learn | statsmodels | numpy `lstsq` | polars-ds |\n|---|---|---|---|---|---|")
    for name, case in json.loads((folder / "certified.json").read_text()).items():
        path, degree, intercept = folder / f"{name}.csv", case["degree"], case["intercept"]
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        y, X = table[:, 0].copy(), np.hstack([table[:, 1:] ** power for power in range(1, degree + 1)])
        design = sm.add_constant(X) if intercept else X
        learned, polars = LinearRegression(fit_intercept=intercept).fit(X, y), LR(has_bias=intercept).fit(X, y[:, None])
        answers = [
            estimates(fitline.fit(path, "y", degree=degree, intercept=intercept)),
            [learned.intercept_] * intercept + list(learned.coef_),
            sm.OLS(y, design).fit().params,
            np.linalg.lstsq(design, y)[0],
            [polars.bias()] * intercept + list(polars.coeffs()),
        ]
        print(f"| {name} | {' | '.join(digits(each, case['coef']) for each in answers)} |")

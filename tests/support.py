"""References that owe nothing to fitline, and ways to call it."""

import contextlib
import io
import json
import math
import sys
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from unittest import mock

import numpy as np

ROOT = Path(__file__).parent.parent
HOUSES = str(ROOT / "examples" / "houses.csv")


@dataclass
class Exact:
    coefficients: list[Fraction]
    errors: list[float]
    residual_sd: float
    fitted: list[Fraction]


def fraction(value):
    return (
        value
        if isinstance(value, Fraction)
        else Fraction(*(value.as_integer_ratio() if hasattr(value, "as_integer_ratio") else (int(value), 1)))
    )


def exact_fit(X, y, weights=None, intercept=True):
    """Weighted least squares in rational arithmetic, by Gauss-Jordan elimination."""
    rows = [[Fraction(1)] * intercept + [fraction(cell) for cell in row] for row in X]
    target = [fraction(cell) for cell in y]
    weights = [Fraction(1)] * len(rows) if weights is None else [fraction(each) for each in weights]
    size = len(rows[0])
    table = [
        [sum(w * row[i] * row[j] for w, row in zip(weights, rows, strict=True)) for j in range(size)]
        + [Fraction(i == j) for j in range(size)]
        + [sum(w * row[i] * t for w, row, t in zip(weights, rows, target, strict=True))]
        for i in range(size)
    ]
    for i in range(size):
        table[i] = [cell / table[i][i] for cell in table[i]]
        for j in set(range(size)) - {i}:
            table[j] = [a - table[j][i] * b for a, b in zip(table[j], table[i], strict=True)]
    coefficients = [row[-1] for row in table]
    fitted = [sum(b * x for b, x in zip(coefficients, row, strict=True)) for row in rows]
    rss = sum(w * (t - f) ** 2 for w, t, f in zip(weights, target, fitted, strict=True))
    variance = rss / max(sum(w > 0 for w in weights) - size, 1)
    return Exact(
        coefficients, [math.sqrt(variance * table[i][size + i]) for i in range(size)], math.sqrt(variance), fitted
    )


def digits(found, right):
    """The correct digits of the worst entry. A right value of 0 is judged by absolute error."""
    worst = max(
        abs(fraction(a) - fraction(b)) / (abs(fraction(b)) or 1)
        for a, b in zip(np.ravel(found), np.ravel(right), strict=True)
    )
    return min(-math.log10(worst), 16) if worst else 16


def column(model, key="estimate"):
    found = model if isinstance(model, dict) else model.to_dict()
    return np.array([each[key] for each in found["coefficients"]], dtype=float)


def terms(model):
    return [each["term"] for each in model.to_dict()["coefficients"]]


def left_out(model):
    return {each["name"]: each["reason"] for each in model.to_dict()["left_out"]}


def finding(model, name):
    return next(each for each in model.to_dict()["checks"] if each["name"] == name)


def warnings_of(model):
    found = model.to_dict()["checks"]
    assert not [each for each in found if "could not be computed" in each["message"]]
    return {each["name"] for each in found if each["status"] == "warn"}


def linear_data(random, rows=200, columns=3, noise=1.0):
    X = random.normal(5, 2, (rows, columns))
    return X, 4 + X @ np.arange(1, columns + 1) + random.normal(0, noise, rows)


def write_table(path, columns):
    rows = zip(*(np.asarray(each, dtype=object).tolist() for each in columns.values()), strict=True)
    lines = [",".join(columns), *(",".join("" if cell is None else str(cell) for cell in row) for row in rows)]
    Path(path).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return str(path)


@dataclass
class Ran:
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=lambda name: 1 / 0)

    def refused(self, *words):
        return self.code != 0 and not self.out and all(word in self.err for word in words)


def run(*arguments):
    """The command line, in this process."""
    from fitline.cli.app import main

    out, err, code = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["fitline", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
    return Ran(code, out.buffer.getvalue().decode(), err.getvalue())

"""Fitting by brute force, from a frame, a model's terms and its options. Only the dealing of rows is fitline's."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import CubicSpline
from sklearn.linear_model import ElasticNet

from fitline.terms.keyed_splits import KeyedSplit, folds_of
from fitline.terms.splits import Split
from fitline.terms.tally import Tally


def spline(values, known, part):
    knots = np.quantile(known, np.linspace(0, 1, 5))
    curve, inside = CubicSpline(knots, np.eye(5)[part], bc_type="natural"), values.clip(knots[0], knots[-1])
    return curve(inside) + curve(inside, 1) * (values - inside)


def least_squares(X, y, weights):
    roots, sizes = np.sqrt(weights), np.linalg.norm(X, axis=0)
    return np.linalg.lstsq(X / sizes * roots[:, None], y * roots)[0] / sizes


def huber(X, y, copies):
    """The coefficients, and the size at which residuals are clipped."""
    basis, triangle = np.linalg.qr(X)
    weights, residuals = copies, y
    for _ in range(500):
        found = np.linalg.solve(basis.T * weights @ basis, basis.T @ (weights * y))
        earlier, residuals = residuals, y - basis @ found
        limit = 1.345 * np.median(np.repeat(np.abs(residuals), copies.astype(int))) / 0.6744897501960817
        weights = copies * limit / np.maximum(np.abs(residuals), limit)
        if np.abs(residuals - earlier).max() < 1e-8:
            break
    return np.linalg.solve(triangle, found), limit


def penalised(X, y, weights, free, alpha, l1_ratio):
    """The `free` columns have no penalty, and the others are scaled by the SD of what those leave of them."""
    roots = np.sqrt(weights / weights.mean())[:, None]
    basis = np.linalg.qr(X[:, free] * roots)[0]
    terms = X[:, ~free] * roots - basis @ (basis.T @ (X[:, ~free] * roots))
    target = y * roots[:, 0] - basis @ (basis.T @ (y * roots[:, 0]))
    scales = np.sqrt(np.mean(terms**2, axis=0) - np.mean(terms * roots, axis=0) ** 2)
    terms, found = terms / scales, np.zeros(X.shape[1])
    if l1_ratio is None:
        slopes = np.linalg.solve(terms.T @ terms + alpha / weights.mean() * np.eye(len(scales)), terms.T @ target)
    else:
        peer = ElasticNet(alpha, l1_ratio=l1_ratio, fit_intercept=False, precompute=True, tol=1e-9, max_iter=10**6)
        slopes = peer.fit(terms, target).coef_
    found[~free] = slopes / scales
    if free.any():
        found[free] = least_squares(X[:, free], y - X @ found, weights)
    return found


@dataclass
class Refit:
    columns: dict  # of the rows that are used
    terms: list
    options: dict  # with `alpha` as a number, and `absorb` and `group` as one name each

    @cached_property
    def y(self):
        return np.log(self.columns["y"]) if self.options.get("log_target") else self.columns["y"]

    @cached_property
    def weights(self):
        return self.columns[self.options["weights"]] if "weights" in self.options else np.ones(len(self.y))

    @cached_property
    def places(self):
        """Ten times each row's part of the split, plus its fold."""
        shares, seed = self.options.get("split"), self.options.get("seed", 0)
        for role in ("time", "group"):
            if shares and role in self.options:
                name = self.options[role]
                split = KeyedSplit.by(name, role, Tally.of(self.columns[name]), shares, seed)
                return split.groups(0, len(self.y), self.columns)
        return Split.of(len(self.y), shares, seed).groups(0, len(self.y))

    @cached_property
    def train(self):
        return self.places < 10

    def _factor(self, name, filled_from):
        if name == "(intercept)":
            return np.ones(len(self.y))
        if match := re.fullmatch(r"(.+)\^(\d+)", name):
            return self._factor(match[1], filled_from) ** int(match[2])
        if match := re.fullmatch(r"log\((\w+)\)", name):
            return np.log(self._factor(match[1], filled_from))
        if match := re.fullmatch(r"spline\((\w+)\)\[(\d)\]", name):
            return spline(self.columns[match[1]], self.columns[match[1]][self.train], int(match[2]))
        column, _, level = name.partition("=")
        values = self.columns[column]
        if level:
            return 1.0 * (values == values.dtype.type(level))
        known = filled_from & ~np.isnan(values)
        return np.where(np.isnan(values), np.average(values[known], weights=self.weights[known]), values)

    def design(self, filled_from):
        """The terms, and then the absorbed levels, whose effects sum to 0 over the training rows."""
        factors = {name: self._factor(name, filled_from) for name in set("*".join(self.terms).split("*"))}
        found = [np.prod([factors[name] for name in term.split("*")], axis=0) for term in self.terms]
        if "absorb" in self.options:
            values = self.columns[self.options["absorb"]]
            for level in np.unique(values)[1:]:
                found.append(
                    (values == level) - np.average((values == level)[self.train], weights=self.weights[self.train])
                )
        return np.column_stack(found)

    @cached_property
    def X(self):
        return self.design(self.train)

    def coefficients(self, X, train):
        X, y, weights, options = X[train], self.y[train], self.weights[train], self.options
        if options.get("loss") == "huber":
            return huber(X, y, weights)[0]
        if "penalty" not in options:
            return least_squares(X, y, weights)
        free = np.array([each == "(intercept)" for each in self.terms] + [True] * (X.shape[1] - len(self.terms)))
        return penalised(X, y, weights, free, options["alpha"], options.get("l1_ratio"))

    def predictions(self, train):
        X = self.design(train) if self.options.get("missing") == "impute" else self.X
        fitted = X @ self.coefficients(X, train)
        if not self.options.get("log_target"):
            return fitted
        return np.exp(fitted) * np.average(np.exp(self.y - fitted)[train], weights=self.weights[train])

    def rmse(self, predictions, rows):
        return np.average((self.columns["y"] - predictions)[rows] ** 2, weights=self.weights[rows]) ** 0.5

    def held_out_rmse(self, metric, method):
        if method == "leave-one-out":
            return self.rmse(self._without_each_row(), self.train)
        folds = np.where(self.train, self.places, -1)
        if role := {"later": "time", "new_groups": "group"}.get(metric):
            keys, places, counts = np.unique(
                self.columns[self.options[role]][self.train], return_inverse=True, return_counts=True
            )
            folds[self.train] = folds_of(role, keys, counts, self.options.get("seed", 0))[places]
        count, predictions = folds.max() + 1, np.full(len(self.y), np.nan)
        for fold in range(round(0.6 * count) if metric == "later" else 0, count):
            others = self.train & (folds < fold if metric == "later" else folds != fold)
            predictions[folds == fold] = self.predictions(others)[folds == fold]
        return self.rmse(predictions, ~np.isnan(predictions))

    def _without_each_row(self):
        basis, weights = np.linalg.qr(self.X)[0], 1 * self.weights * (1 - np.eye(len(self.y)))
        grams = basis.T * self.weights @ basis - self.weights[:, None, None] * basis[:, :, None] * basis[:, None]
        fitted = np.linalg.solve(grams, (weights * self.y @ basis)[:, :, None])[:, :, 0] @ basis.T
        if not self.options.get("log_target"):
            return fitted.diagonal()
        return np.exp(fitted.diagonal()) * np.average(np.exp(self.y - fitted), weights=weights, axis=1)

    def standard_errors(self, kind, lags):
        """Of least squares, or of Huber's loss with clustered or HAC errors."""
        X, y, weights = self.X[self.train], self.y[self.train], self.weights[self.train]
        (rows, size), roots, found = X.shape, np.sqrt(weights), self.coefficients(self.X, self.train)
        basis, triangle = np.linalg.qr(X * roots[:, None])
        residuals = y - X @ found
        if self.options.get("loss") == "huber":
            limit = huber(X, y, weights)[1]
            residuals = residuals.clip(-limit, limit) / np.average(np.abs(residuals) <= limit, weights=weights)
        scores = (roots * residuals)[:, None] * basis
        if kind == "classical":
            middle = np.eye(size) * (weights @ residuals**2) / (rows - size)
        elif kind.startswith("hc"):
            scores /= (1 - np.sum(basis**2, axis=1, keepdims=True)) ** {"hc1": 0, "hc3": 1}[kind]
            middle = scores.T @ scores * (rows / (rows - size) if kind == "hc1" else 1)
        else:
            name = self.options.get("time" if kind == "hac" else "group")
            keys = self.columns[name][self.train] if name else np.arange(rows)
            members = np.unique(keys)[:, None] == keys
            sums, count = members @ scores, len(members)
            if kind == "hac":
                apart = np.abs(np.arange(count) - np.arange(count)[:, None])
                middle = sums.T @ (1 - apart / (lags + 1)).clip(min=0) @ sums * rows / (rows - size)
            elif kind == "cr1":
                middle = sums.T @ sums * count / (count - 1) * (rows - 1) / (rows - size)
            else:
                moves = (
                    np.array([least_squares(X[~own], y[~own], weights[~own]) - found for own in members]) @ triangle.T
                )
                middle = moves.T @ moves * (count - 1) / count
        inverse = np.linalg.inv(triangle)
        return np.sqrt(np.diag(inverse @ middle @ inverse.T))[: len(self.terms)]

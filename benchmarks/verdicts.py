"""A seeded simulation: how often the checks cry wolf, and how often they and the automatic choices are right."""

from collections import Counter

import numpy as np

import fitline


def healthy(random, rows):
    """One to six columns, normal or uniform, a little correlated, with an R² from about 0.3 to 0.98."""
    columns = random.integers(1, 7)
    X = random.normal(size=(rows, columns)) if random.random() < 0.5 else random.uniform(-1.73, 1.73, (rows, columns))
    X = X + 0.3 * X[:, :1]
    X /= X.std(axis=0)
    signal = X @ random.normal(size=columns)
    return X, 20 + signal / signal.std() * random.uniform(0.7, 7), random.normal(size=rows)


def warned(X, y):
    return {each.name for each in fitline.fit(X, y).result.checks if each.status == "warn"}


def with_fault(random, fault):
    X, signal, noise = healthy(random, 300)
    while X.shape[1] < 2:
        X, signal, noise = healthy(random, 300)
    a, b = X[:, 0], X[:, 1]
    if fault in ("curve", "interaction"):
        term = a * (a if fault == "curve" else b)
        noise += term / term.std()
    elif fault == "spread":
        low, high = np.quantile(a, [0.025, 0.975])
        noise *= 1 + 2 * np.clip((a - low) / (high - low), 0, 1)
    elif fault == "outlier":
        noise[random.integers(300)] = 10
    else:
        for row in range(1, 300):
            noise[row] += 0.5 * noise[row - 1]
    return X, signal + noise


def finds_degree(random):
    degree, x = random.integers(1, 6), random.uniform(-1, 1, 400)
    shape = np.append(random.normal(size=degree), random.choice([-1, 1]) * random.uniform(0.7, 2))
    y = np.polynomial.legendre.legval(x, shape) + random.normal(0, 0.5, 400)
    moved = x * 10 ** random.uniform(-2, 3) + random.choice([0, 2000, 1e6])
    return fitline.fit(moved, y, degree="auto", checks=False).result.degree == degree


def selects_well(random):
    X = random.normal(size=(600, 24))
    model = fitline.fit(X, X[:, :4] @ [1, -0.7, 0.5, 0.3] + random.normal(size=600), select=True, checks=False)
    kept = {each.term for each in model.result.coefficients[1:]}
    return {"x1", "x2", "x3", "x4"} <= kept and len(kept) <= 6


def main():
    random = np.random.default_rng(0)
    print("| healthy rows | data sets | with any warning (at most 8%) | by check |\n|---|---|---|---|")
    for rows, trials in ((30, 2000), (100, 2000), (300, 2000), (3000, 500), (100_000, 200)):
        found = [warned(X, signal + noise) for X, signal, noise in (healthy(random, rows) for _ in range(trials))]
        counts = ", ".join(
            f"{name} {count}" for name, count in Counter(name for each in found for name in sorted(each)).most_common()
        )
        print(f"| {rows:,} | {trials:,} | {np.mean([bool(each) for each in found]):.1%} | {counts} |")
    print("\n| in 500 data sets | right (at least 90%) |\n|---|---|")
    faults = {
        "curve": "linearity",
        "interaction": "linearity",
        "spread": "variance",
        "outlier": "outliers",
        "autocorrelation": "independence",
    }
    for fault, check in faults.items():
        found = [check in warned(*with_fault(random, fault)) for _ in range(500)]
        print(f"| `{check}` finds the {fault} | {np.mean(found):.1%} |")
    for title, trial in (
        ("`--degree auto` finds the degree", finds_degree),
        ("`--select` keeps the 4 real columns and at most 2 of 20 others", selects_well),
    ):
        print(f"| {title} | {np.mean([trial(random) for _ in range(500)]):.1%} |")

"""Dependent rows. Seeded simulations of coverage, held-out error and false alarms; then speed beside the peers."""

from importlib.util import find_spec

import numpy as np
import pandas as pd

import fitline
from benchmarks import timing

SLOPES = np.array([1.0, -0.5, 0.25])
FEATURES = ["a", "b", "c"]


def table(X, noise, **keys):
    return {**keys, **dict(zip(FEATURES, X.T, strict=True)), "y": 2 + X @ SLOPES + noise}


def grouped(random, groups):
    """Sizes are lognormal, about 20 rows. Half of the variance of the errors and of `a` lies between the groups, and
    all of that of `b`."""
    sizes = np.maximum(np.rint(random.lognormal(np.log(20), 0.6, groups)), 2).astype(int)
    group = np.repeat(np.arange(groups), sizes)
    X = random.normal(size=(len(group), 3)) * [1, 0, 1] + random.normal(size=(groups, 3))[group] * [1, 1, 0]
    return table(X, random.normal(size=groups)[group] + random.normal(size=len(group)), firm_id=group)


def persistent(random, shape, correlation=0.5):
    values = random.normal(size=shape)
    for time in range(1, len(values)):
        values[time] = correlation * values[time - 1] + (1 - correlation**2) ** 0.5 * values[time]
    return values


def dates(count):
    return np.datetime64("2020-01-01") + np.arange(count)


def series(random, times):
    return table(persistent(random, (times, 3)), persistent(random, times), date=dates(times))


def drifting(random, times):
    """The errors hold a slow swing too, so that rows held out at random flatter the model."""
    noise = persistent(random, times) + persistent(random, times, 0.95)
    return table(persistent(random, (times, 3), 0.95), noise, date=dates(times))


def patients(random, groups):
    """The features only tell the patients apart."""
    group = np.repeat(np.arange(groups), 25)
    X = random.normal(size=(groups, 12))[group] + 0.05 * random.normal(size=(len(group), 12))
    y = random.normal(size=groups)[group] + 0.4 * random.normal(size=len(group))
    return {"patient_id": group, **{f"x{at}": each for at, each in enumerate(X.T)}, "y": y}


def healthy(random, rows):
    date = dates(rows)[np.sort(random.integers(0, rows // random.choice([1, 5]), rows))]
    identifier = random.integers(0, rows // random.choice([3, 10]), rows)
    return table(random.normal(size=(rows, 3)), random.normal(size=rows), date=date, customer_id=identifier)


def coverage(make, trials, **options):
    """Of the intercept's 95% interval and of each slope's."""
    fits = (fitline.fit(make(), "y", features=FEATURES, checks=False, **options).result for _ in range(trials))
    held = [[c.low <= right <= c.high for c, right in zip(fit.coefficients, [2, *SLOPES], strict=True)] for fit in fits]
    return ", ".join(f"{each:.1%}" for each in np.mean(held, axis=0))


def claimed_and_true(data, is_fitted, metric, **options):
    """The MSE that the model reports, and the one that it has on the other rows."""
    fitted, others = ({name: each[rows] for name, each in data.items()} for rows in (is_fitted, ~is_fitted))
    model = fitline.fit(fitted, "y", **options)
    metrics = model.result.metrics
    return metrics[metric].mse, metrics["cross_validated"].mse, model.evaluate(others)["mse"]


def simulations(trials=2000):
    random = np.random.default_rng(0)
    print(f"| in {trials:,} data sets | 95% intervals hold (at least 92%) | the classical ones |\n|---|---|---|")
    cases = [(f"{n} uneven groups", lambda n=n: grouped(random, n), {"group": "firm_id"}) for n in (10, 50, 500)]
    cases += [(f"{n} times, correlated 0.5", lambda n=n: series(random, n), {"time": "date"}) for n in (50, 200, 1000)]
    for title, make, options in cases:
        print(f"| {title} | {coverage(make, trials, **options)} | {coverage(make, trials // 4)} |", flush=True)

    sets = trials // 10
    print(f"\n| RMSE in {sets} data sets | reported over true (0.8 to 1.2) | leave-one-out over true |\n|---|---|---|")
    by_time = {"metric": "later", "time": "date", "features": FEATURES}
    for title, make, size, column, fitted, options in (
        ("`later`, 200 times", series, 220, "date", dates(201)[-1], by_time),
        ("`later`, 500 times with a slow swing", drifting, 550, "date", dates(501)[-1], by_time),
        ("`new_groups`, 10 uneven groups", grouped, 110, "firm_id", 10, {"metric": "new_groups", "group": "firm_id"}),
        ("`new_groups`, 40 patients", patients, 140, "patient_id", 40, {"metric": "new_groups", "group": "patient_id"}),
    ):
        tables = (make(random, size) for _ in range(sets))
        errors = np.sqrt([claimed_and_true(each, each[column] < fitted, **options) for each in tables]).mean(axis=0)
        print(f"| {title} | {errors[0] / errors[2]:.2f} | {errors[1] / errors[2]:.2f} |", flush=True)

    sets = trials // 4
    print(f"\n| by default, in {sets} data sets | a time is found | groups are found | it wanders |\n|---|---|---|---|")
    for title, make in (
        *((f"healthy, {n:,} rows (at most 5%)", lambda n=n: healthy(random, n)) for n in (60, 300, 3000)),
        ("200 times, correlated 0.5", lambda: series(random, 200)),
        ("40 patients", lambda: patients(random, 40)),
        ("walks of 200 steps", lambda: walks(random, 200)),
    ):
        found = [fitline.fit(make(), "y").result.dependence for _ in range(sets)]
        shares = np.mean([[bool(each.time), bool(each.groups), each.wanders] for each in found], axis=0)
        print(f"| {title} | {' | '.join(f'{each:.1%}' for each in shares)} |", flush=True)


def walks(random, times):
    a, b, y = random.normal(size=(3, times)).cumsum(axis=1)
    return {"date": dates(times), "a": a, "b": b, "y": y}


def speed(rows=1_000_000):
    import statsmodels.api as sm

    X, y = timing.ordinary(rows, 8)
    names, random = [f"x{at}" for at in range(8)], np.random.default_rng(0)
    plain = pd.DataFrame(X, columns=names).assign(y=y)
    frame = plain.assign(firm=random.integers(0, 5000, rows), step=np.arange(rows))

    def ours(**options):
        model = fitline.fit(frame, "y", features=names, checks=False, **options)
        return [each.std_error for each in model.result.coefficients]

    def theirs(kind, **keywords):
        return sm.OLS(frame["y"], sm.add_constant(frame[names])).fit(cov_type=kind, cov_kwds=keywords).bse

    print()
    timing.header()
    clustered, hac = "clustered errors, 5,000 groups", "HAC errors, 30 lags"
    timing.race(
        clustered, lambda: ours(group="firm"), "statsmodels", lambda: theirs("cluster", groups=frame["firm"]), 5
    )
    timing.race(
        hac,
        lambda: ours(time="step", lags=30),
        "statsmodels",
        lambda: theirs("HAC", maxlags=30, use_correction=True),
        5,
    )
    if find_spec("pyfixest"):
        import pyfixest

        def fixest(vcov, **keywords):
            return pyfixest.feols(f"y ~ {' + '.join(names)}", frame, vcov, lean=not keywords, **keywords).se()

        timing.race(clustered, lambda: ours(group="firm"), "pyfixest", lambda: fixest({"CRV1": "firm"}), 5)
        by_step = {"time_id": "step", "lag": 30}
        timing.race(
            hac, lambda: ours(time="step", lags=30), "pyfixest", lambda: fixest("NW", vcov_kwargs=by_step), 5, 1e-5
        )

    dated = plain.assign(date=pd.to_datetime(np.arange(rows) // 500, unit="D"), firm_id=frame["firm"])
    default, _ = timing.seconds(lambda: fitline.fit(plain, "y"), 3)
    for work, most, data, options in (
        ("--time", 2, frame, {"features": names, "time": "step"}),
        ("--group", 2, frame, {"features": names, "group": "firm"}),
        ("looking for both", 1.15, dated, {"features": names}),
    ):
        taken, _ = timing.seconds(lambda data=data, options=options: fitline.fit(data, "y", **options), 3)
        timing.row(work, taken, "a default fit", default, round(1 / most, 2))


def main():
    simulations()
    speed()

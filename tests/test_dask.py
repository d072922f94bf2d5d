"""Dask collections whose rows move, and targets that are given beside them."""

import threading

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from test_typed_sources import estimates

import fitline
from fitline import FitlineError, Lasso, LinearRegression

ROWS = 600


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(processes=False, set_as_default=False, **options) as client:
        yield client


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    settings = ("threads", "disk") if request.param == "threads" else (request.getfixturevalue("client"), "p2p")
    with dask.config.set(dict(zip(("scheduler", "dataframe.shuffle.method"), settings, strict=True))):
        yield


@pytest.fixture
def frame(random):
    x = random.normal(size=ROWS)
    return pd.DataFrame({"key": random.permutation(ROWS) // 9, "x": x, "w": random.uniform(1, 2, ROWS), "y": 3 * x})


def in_any_order(partition):
    return partition.sample(frac=1, random_state=np.random.default_rng())


MOVED = {
    "shuffle": lambda rows: rows.shuffle("key"),
    "set_index": lambda rows: rows.assign(by=rows.key).set_index("by"),
    "merge": lambda rows: rows.merge(dd.from_pandas(pd.DataFrame({"key": range(ROWS)}), 2), broadcast=False),
    "a random step": lambda rows: rows.map_partitions(in_any_order, meta=rows._meta),
}


@pytest.mark.parametrize("how", MOVED)
def test_rows_that_move_stay_paired(scheduler, frame, how):
    rows = MOVED[how](dd.from_pandas(frame, 3))
    estimator = LinearRegression().fit(rows[["x"]] + 1, rows.y, rows.w)
    assert estimator.coef_[0] == approx(3)
    if how == "shuffle":
        assert estimator.score(rows[["x"]] + 1, rows.y) == approx(1)
        assert estimates(rows[["x"]], rows.y)["x"] == approx(3)
    assert fitline.fit(frame, "y ~ x").evaluate(rows[["x"]], rows.y)["rmse"] == approx(0, abs=1e-9)


@pytest.mark.parametrize("how", MOVED)
def test_test_rows_stay_unseen(scheduler, random, how):
    """With as many terms as training rows, the error there is 0 only if every pass agrees on which those are."""
    noise = pd.DataFrame(random.normal(size=(40, 20))).add_prefix("c").assign(key=random.permutation(40) // 3)
    rows = MOVED[how](dd.from_pandas(noise, 3)).drop(columns="key")
    metrics = fitline.fit(rows, split="50:50", checks=False).result.metrics
    assert metrics["train"].rmse < 1e-8 < 0.1 < metrics["test"].rmse


@pytest.mark.parametrize("chunks", [ROWS, 200])
def test_slices_of_one_random_array_stay_paired(scheduler, frame, chunks):
    steady = da.from_array(frame[["x", "y"]].to_numpy(), chunks=(chunks, 2))
    rows = steady.map_blocks(lambda block: np.random.default_rng().permutation(block))
    assert LinearRegression().fit(rows[:, :1], rows[:, 1]).score(rows[:, :1], rows[:, 1]) == approx(1)
    assert estimates(rows[:, :1], rows[:, 1], split="80:20")["x1"] == approx(3)


def test_what_is_shuffled_apart_is_refused(scheduler, frame):
    rows = dd.from_pandas(frame, 4).shuffle("key")
    arrays = rows[["x"]].to_dask_array(), rows.y.to_dask_array()
    for X, y in (arrays, (rows[["x"]], frame.y), (rows[["x"]], dd.from_pandas(frame.y, 4))):
        for fit in (fitline.fit, LinearRegression().fit):
            with pytest.raises(FitlineError, match="cannot be paired"):
                fit(X, y)


def cut(rows, *places):
    ranges = zip([0, *places], [*places, len(rows)], strict=True)
    return dd.from_delayed([dask.delayed(rows.iloc[start:stop]) for start, stop in ranges], meta=rows.iloc[:0])


BESIDE = {
    "pandas": lambda series: series,
    "NumPy": lambda series: series.to_numpy(),
    "list": lambda series: series.tolist(),
    "Dask array": lambda series: da.from_array(series.to_numpy(), chunks=170),
    "Dask series cut alike": lambda series: cut(series, 100, 100, 400),
    "Dask series cut elsewhere": lambda series: cut(series, 100, 250, 250),
    "Dask series cut once": lambda series: cut(series, 300),
}


@pytest.mark.parametrize("kind", BESIDE)
def test_a_target_and_weights_pair_by_position(frame, random, kind):
    frame["y"] += random.normal(size=ROWS)
    X = cut(frame[["x"]].set_axis(np.arange(ROWS) % 100), 100, 100, 400)
    y, weights = (BESIDE[kind](frame[name].set_axis(np.arange(ROWS)[::-1])) for name in "yw")
    slope = np.polyfit(frame.x, frame.y, 1, w=frame.w**0.5)[0]
    assert estimates(X, y, weights=weights)["x"] == approx(slope)
    assert LinearRegression().fit(X, y, weights).coef_[0] == approx(slope)
    with pytest.raises(FitlineError, match=r"600 rows.*599"):
        estimates(X, BESIDE[kind](frame.y[1:]))


@pytest.mark.parametrize("y", [np.array(3.0), np.zeros((ROWS, 2, 2))])
def test_a_target_of_the_wrong_shape(frame, y):
    for fit in (fitline.fit, LinearRegression().fit):
        with pytest.raises(FitlineError, match="one value for each row"):
            fit(dd.from_pandas(frame[["x"]], 2), y)


def test_several_targets_and_one_weight(frame):
    rows = dd.from_pandas(frame, 3).shuffle("key")
    assert Lasso(1e-9).fit(rows[["x"]], rows[["y", "x"]], 2.0).coef_.ravel() == approx([3, 1])


def test_masks_are_missing_values(frame):
    X, y = frame[["x"]].to_numpy(copy=True), frame.y.to_numpy(copy=True)
    X[::10], y[1::10] = -999, -999
    X, y = (da.ma.masked_equal(da.from_array(each, chunks=size), -999) for each, size in ((X, 200), (y, 170)))
    model = fitline.fit(X, y, checks=False)
    assert (model.result.coefficients[1].estimate, model.result.rows.used) == approx((3, 480))
    assert np.isnan(model.predict(X).compute()).sum() == 60
    with pytest.raises(FitlineError, match="NaN"):
        LinearRegression().fit(X, y)


def test_a_steady_collection_is_never_held(frame, monkeypatch):
    monkeypatch.setattr(dask, "persist", lambda *_, **__: pytest.fail("held"))
    rows = dd.from_pandas(frame, 4).sample(frac=0.5)
    assert estimates(rows[rows.key > 3][["x"]], rows[rows.key > 3].y, split="80:20")["x"] == approx(3)
    X = da.random.default_rng().normal(size=(ROWS, 2), chunks=(200, 1))
    assert estimates(X, X.sum(axis=1))["x2"] == approx(1)


def test_rows_that_change_after_a_whole_pass_are_refused(frame):
    computed = []

    def drifting(block, block_id):
        computed.append(block_id)
        return block + computed.count(block_id) * block_id[0]

    X = da.from_array(frame[["x"]].to_numpy(), chunks=200).map_blocks(drifting, meta=np.empty((0, 0)))
    with pytest.raises(FitlineError, match=r"changed.*persist"):
        fitline.fit(X, frame.y, split="80:20")


def test_levels_that_dask_does_not_know_have_no_order(frame):
    from fitline.options import ReadOptions
    from fitline.tables.sources.distributed import DaskFrameTable

    rows = dd.from_pandas(frame.assign(known=pd.Categorical(frame.key)), 2).astype({"key": "category"})
    loaded = DaskFrameTable(rows, {}, ReadOptions()).loader()((rows.compute(),), ["key", "known"])
    assert [each.type.ordered for each in loaded.values()] == [False, True]


def test_threads_bounds_dasks_own(frame):
    seen = set()
    X = da.from_array(frame[["x"]].to_numpy(), chunks=20)
    X = X.map_blocks(lambda block: seen.add(threading.get_ident()) or block, meta=np.empty((0, 0)))
    with dask.config.set(scheduler="threads"):
        fitline.fit(X, frame.y, threads=1, checks=False)
    assert len(seen) == 1

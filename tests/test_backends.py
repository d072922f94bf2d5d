"""One table of back ends, and the invariants that hold on all of them."""

import json
import os
import sys
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import HOUSES, column, digits, exact_fit, finding, linear_data, run, terms, write_table

import fitline
from fitline import FitlineError


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@dataclass
class Backend:
    put: object
    get: object
    kind: type = np.float64
    tolerance: float = 1e-10


def _dask(request):
    request.getfixturevalue("client")
    import dask.array

    def put(array):
        rows = len(array)
        return dask.array.from_array(
            array, chunks=((0, 1, rows // 3, 0, rows - rows // 3 - 1), *[array.shape[-1] // 2 + 1] * (array.ndim - 1))
        )

    return Backend(put, lambda array: array.compute())


def _torch(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    return Backend(lambda array: torch.asarray(array.copy(), device=device), lambda array: array.cpu().numpy())


BACKENDS = {
    "numpy": lambda _: Backend(np.array, np.array),
    "dask": _dask,
    "torch": lambda _: _torch("cpu"),
    "torch-cuda": lambda _: _torch("cuda"),
    "cupy": lambda _: Backend(pytest.importorskip("cupy").asarray, lambda array: array.get()),
    "mlx": lambda _: Backend(pytest.importorskip("mlx.core").array, np.array, np.float32, 2e-5),
}


@pytest.fixture(params=BACKENDS)
def backend(request):
    return BACKENDS[request.param](request)


@pytest.fixture
def arrays(backend, random):
    X, y = linear_data(random, 600)
    return [each.astype(backend.kind) for each in (X, y, random.integers(0, 4, 600))]


@pytest.mark.parametrize(
    ("name", "weighted"), [("LinearRegression", False), ("LinearRegression", True), ("GradientDescentRegressor", True)]
)
def test_estimators_give_the_exact_answer_and_predict_in_kind(backend, arrays, name, weighted):
    X, y, weights = arrays
    there = [backend.put(each) for each in arrays[: 2 + weighted]]
    estimator, right = getattr(fitline, name)().fit(*there), exact_fit(X, y, weights if weighted else None)
    assert_allclose(estimator.coef_, np.array(right.coefficients[1:], float), rtol=backend.tolerance)
    predicted = estimator.predict(there[0])
    assert type(predicted) is type(there[0])
    assert_allclose(backend.get(predicted), np.array(right.fitted, float), rtol=backend.tolerance)
    assert estimator.score(*there) == pytest.approx(estimator.score(X, y, weights if weighted else None), rel=1e-6)
    assert backend.get(there[0]).tolist() == X.tolist()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"degree": 2, "split": "70:20:10", "robust_errors": True},
        {"penalty": "lasso", "missing": "impute"},
        {"degree": "auto", "select": True},
        {"log_target": True, "add": "x1*x2", "exclude": "x3"},
        {"solver": "gd", "scale": "minmax", "intercept": False},
    ],
)
def test_a_whole_fit_is_that_of_numpy(backend, arrays, options):
    X, y, weights = arrays
    X[77, 1], y[400], weights[400] = np.nan, y[400] + 40, 2
    right = fitline.fit(X.astype(float), y.astype(float), weights=weights, **options)
    model = fitline.fit(backend.put(X), backend.put(y), weights=backend.put(weights), **options)
    found, expected, close = model.to_dict(), right.to_dict(), 100 * backend.tolerance
    assert_allclose(column(model), column(right), rtol=close, atol=close)
    assert found["rows"] == expected["rows"]
    for name, metrics in expected["metrics"].items():
        assert_allclose(
            *([each[key] for key in ("rows", "mae", "mse", "r2")] for each in (found["metrics"][name], metrics)),
            rtol=close,
        )
    assert [(each["status"], each["rows"]) for each in found["checks"]] == [
        (each["status"], each["rows"]) for each in expected["checks"]
    ]
    assert_allclose(backend.get(model.predict(backend.put(X))), right.predict(X), rtol=close)
    assert model.evaluate(backend.put(X), backend.put(y)) == pytest.approx(right.evaluate(X, y), rel=close)
    if "penalty" not in options:
        assert_allclose(
            backend.get(model.predict_interval(backend.put(X))[1]), right.predict_interval(X)[1], rtol=close
        )
        influence = model.influence(backend.put(X), backend.put(y))
        assert_allclose(
            influence["studentised_residual"], right.influence(X, y)["studentised_residual"], rtol=close, atol=close
        )


def test_a_badly_conditioned_fit_is_redone_more_precisely(backend, random):
    x = random.uniform(90, 110, 300).astype(backend.kind)
    y = (np.sin(x / 3) + random.normal(0, 1e-3, 300)).astype(backend.kind)
    right = exact_fit([[Fraction(float(each)) ** power for power in range(1, 10)] for each in x], y)
    estimator = fitline.PolynomialRegression(9).fit(backend.put(x[:, None]), backend.put(y))
    assert digits(estimator.coef_, right.coefficients[1:]) >= 12
    assert_allclose(
        backend.get(estimator.predict(backend.put(x[:, None]))), np.array(right.fitted, float), atol=backend.tolerance
    )


def test_a_bad_value_is_placed_among_all_rows(backend, arrays):
    X, y, _ = arrays
    X[555, 2] = np.inf
    for fit in (fitline.fit, fitline.LinearRegression().fit):
        with pytest.raises(FitlineError, match=r'(?=.*"x3")(?=.*infinity).*row 556'):
            fit(backend.put(X), backend.put(y))


@pytest.mark.parametrize("columns", [1, 20, 45, 400])
def test_many_float32_rows_keep_their_digits(backend, random, columns):
    rows = {1: 400_000, 20: 110_000, 45: 5003, 400: 1203}[columns]
    X = random.normal(100, 1, (rows, columns)).astype(np.float32)
    X[:, -1] = X[:, 0] + 1e-2 * X[:, -1]
    y = (X @ np.linspace(1, 2, columns) + random.normal(size=rows)).astype(np.float32)
    right = np.linalg.lstsq(X - X.mean(0, dtype=float), y - y.mean(dtype=float))[0]
    found = fitline.LinearRegression().fit(backend.put(X), backend.put(y)).coef_
    assert_allclose(found, right, rtol=min(100 * backend.tolerance, 1e-5))


def test_headbrain(backend, public_data):
    table = np.loadtxt(public_data / "real" / "headbrain.csv", delimiter=",", skiprows=1, dtype=backend.kind)
    model = fitline.fit(backend.put(table[:, :3]), backend.put(table[:, 3]), split="80:20", seed=1234)
    assert round(model.to_dict()["metrics"]["test"]["mae"], 2) == 59.81


def test_mlx_computes_the_products(random, monkeypatch):
    mx = pytest.importorskip("mlx.core")
    from fitline.summary import mlx

    seen, original = [], mlx.single_products
    monkeypatch.setattr(mlx, "single_products", lambda lines: seen.append(lines.shape[1]) or original(lines))
    estimator = fitline.LinearRegression().fit(*map(mx.array, linear_data(random, 5000, noise=5)))
    assert sum(seen) == 5000
    assert estimator._state.final[0].summary.precision.name == "SINGLE"


@pytest.mark.parametrize("columns", [1, 14, 20, 62])
@pytest.mark.parametrize("layout", ["C", "F"])
def test_the_fused_cuda_kernel_runs_and_is_right(random, columns, layout):
    pytest.importorskip("triton")
    backend = _torch("cuda")
    X, y = linear_data(random, 70_001, columns)
    weights, there = random.uniform(1, 2, len(y)), backend.put(X) if layout == "C" else backend.put(X.T).T
    for given in (None, weights):
        found = fitline.LinearRegression().fit(there, backend.put(y), None if given is None else backend.put(given))
        assert_allclose(found.coef_, fitline.LinearRegression().fit(X, y, given).coef_, rtol=1e-10)
    assert "fitline.summary.fused" in sys.modules
    assert not sys.modules["fitline.summary.products"]._fusion_failed


def test_arrays_on_two_devices_are_an_error(random):
    torch = pytest.importorskip("torch")
    X, y = map(torch.asarray, linear_data(random))
    with pytest.raises(FitlineError, match="one device"):
        fitline.LinearRegression().fit(X, y.to("meta"))


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert run("fit", HOUSES, "--scheduler", "tcp://127.0.0.1:1").refused('pip install ".[dask]"')


@pytest.mark.parametrize("cuts", [[], [0, 5, 5, 490]])
def test_a_dask_frame_predicts_what_a_local_one_does(client, random, cuts):
    import dask
    import dask.dataframe

    frame = pd.DataFrame(
        {"t": 1e9 + random.uniform(0, 99, 500), "g": random.choice(["a", "b"], 500), "x": random.normal(size=500)}
    )
    frame.loc[492:, "g"] = "c"
    frame["y"] = (frame.t - 1e9) * (frame.g == "b") + frame.x**2 + random.normal(size=500)
    pieces = [dask.delayed(frame.iloc[start:end]) for start, end in zip([0, *cuts], [*cuts, 500], strict=True)]
    lazy = dask.dataframe.from_delayed(pieces, meta=frame.iloc[:0])
    model, right = (fitline.fit(each, degree=2, checks=not cuts) for each in (lazy, frame))
    assert terms(model) == terms(right)
    assert_allclose(model.predict(lazy).compute(), right.predict(frame), rtol=1e-9)
    assert_allclose(model.predict_interval(lazy)[0].compute(), right.predict_interval(frame)[0], rtol=1e-9)
    assert_allclose(fitline.LinearRegression().fit(lazy[["x"]], lazy.y).coef_, np.polyfit(frame.x, frame.y, 1)[0])
    assert_allclose(column(fitline.fit(lazy[["x"]], lazy.y, checks=False)), np.polyfit(frame.x, frame.y, 1)[::-1])
    with pytest.raises(FitlineError, match=r'loss="huber".*Dask'):
        fitline.fit(lazy, loss="huber")


def test_filip_keeps_13_digits_across_partitions(client, public_data):
    import dask.dataframe

    frame = pd.read_csv(public_data / "nist" / "Filip.csv", converters={"x": float, "y": float})
    certified = json.loads((public_data / "nist" / "certified.json").read_text())["Filip"]["coef"]
    model = fitline.fit(dask.dataframe.from_pandas(frame, npartitions=11), "y", degree=10)
    assert digits(column(model), list(map(Fraction, certified))) >= 13


def test_workers_read_files_and_report_a_bad_cell_with_its_file_and_row(client, random, tmp_path, small_parts):
    import distributed

    X, y = linear_data(random, 400)
    y[300] += 50
    paths = [
        write_table(tmp_path / f"{name}.csv", {"x": X[rows, 0], "y": y[rows]})
        for name, rows in (("a", slice(250)), ("b", slice(250, None)))
    ]
    address = client.scheduler.address
    with distributed.get_task_stream(client) as stream:
        model = fitline.fit(paths, scheduler=address)
    assert len(stream.data) > 10
    assert model.to_dict()["metrics"] == {
        name: pytest.approx(each) for name, each in fitline.fit(paths).to_dict()["metrics"].items()
    }
    assert finding(model, "outliers")["rows"] == [301]
    with open(paths[1], "a") as file:
        file.write("oops,3\n")
    assert run("fit", *paths, "--scheduler", address).refused("oops", "row 151 of", "b.csv")
    assert distributed.default_client() is client


def test_a_scheduler_that_does_not_answer_is_an_error(monkeypatch):
    import socket

    monkeypatch.setattr("fitline.passes.cluster._PATIENCE", 0.5)
    pytest.importorskip("distributed")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert run("fit", HOUSES, "--scheduler", f"tcp://127.0.0.1:{silent.getsockname()[1]}").refused(
            "does not answer"
        )


def test_losing_a_worker_in_the_middle_of_a_fit_changes_nothing(client, random, tmp_path):
    import dask.array

    X, y = (dask.array.from_array(each, chunks=100) for each in linear_data(random, 1200))
    right, marker = fitline.LinearRegression().fit(X, y), str(tmp_path / "stopped")

    def stop_once(block, block_id=None):
        if block_id[0] == 7 and not os.path.exists(marker):
            open(marker, "w").close()
            os._exit(1)
        return block

    found = fitline.LinearRegression().fit(X.map_blocks(stop_once, meta=np.empty((0, 0))), y)
    assert os.path.exists(marker)
    assert found.coef_.tolist() == right.coef_.tolist()


@pytest.mark.parametrize("targets", [1, 3])
def test_the_sparse_loop_takes_entries_in_any_order(random, targets):
    from scipy import sparse

    from fitline.summary.compiled.sparse import sparse_products

    # Rows of 0 to 7 entries with repeats, and enough of them for each column's sums to move to their totals.
    starts = np.append(0, np.cumsum(random.integers(0, 8, 3000)))
    X = sparse.csr_array((random.integers(1, 9, starts[-1]) * 1.0, random.integers(0, 5, starts[-1]), starts))
    y, weights = random.integers(-9, 9, (3000, targets)) * 1.0, random.integers(1, 4, 3000) * 1.0
    joint = np.column_stack([np.ones(3000), X.toarray(), y])
    assert np.array_equal(sparse_products(X, y, weights), joint.T * weights @ joint)

"""Which rows and columns a fit uses, and how they become terms."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import train_test_split
from support import column, left_out, linear_data, run, terms, warnings_of, write_table

import fitline
from fitline import FitlineError
from fitline.terms.splits import FOLDS, SHUFFLED_ROWS, Split

REAL = [
    ("headbrain.csv", [], 237, 4, 0.6528346388, 71.360494),
    ("BostonHousing.csv", [], 506, 14, 0.7406426641, 4.7452982),
    ("housing.data", [], 506, 14, 0.7406426641, 4.7452982),
    ("winequality-red.csv", [], 1599, 12, 0.3605517030, 0.64801121),
    ("auto-mpg.csv", ["--target", "mpg"], 392, 8, 0.8214780765, 3.3276824),
    ("penguins.csv", ["--target", "body_mass_g"], 333, 10, 0.8768138099, 286.52405),
    ("day.csv", ["--exclude", "casual,registered"], 731, 13, 0.8015701493, 870.12118),
    ("ENB2012_data.csv", ["--target", "Y1", "--exclude", "Y2"], 768, 8, 0.9162020822, 2.9343174),
    ("SeoulBikeData.csv", ["--target", "Rented Bike Count"], 8760, 16, 0.5539581359, 431.13969),
    ("Concrete_Data.xls", [], 1030, 9, 0.6154647343, 10.399849),
    ("Real estate valuation data set.xlsx", [], 414, 7, 0.5823850448, 8.8575146),
]


def least_squares(design, y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), design]).astype(float), y)[0]


@pytest.fixture
def shop(random):
    size = random.uniform(10, 90, 300)
    region = random.choice(["south", "east", "north"], 300)
    return {
        "size": size,
        "region": region,
        "open": random.random(300) < 0.5,
        "y": size + 9 * (region == "north") + random.normal(size=300),
    }


@pytest.mark.parametrize(("name", "options", "rows", "rank", "r2", "sd"), REAL)
def test_real_files_give_the_answers_from_r(public_data, name, options, rows, rank, r2, sd):
    found = run("fit", public_data / "real" / name, *options, "--json").json()
    assert (found["rows"]["used"], len(found["coefficients"])) == (rows, rank)
    assert_allclose([found["statistics"]["r2"], found["statistics"]["residual_sd"]], [r2, sd], rtol=1e-7)
    assert all(each["status"] != "skipped" for each in found["checks"])


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, "file"])
@pytest.mark.parametrize("parts", [False, True])
def test_every_source_gives_the_same_model(request, shop, tmp_path, kind, parts):
    if parts:
        request.getfixturevalue("small_parts")
    source = write_table(tmp_path / "shop.csv", shop) if kind == "file" else kind(shop)
    model = fitline.fit(source)
    assert terms(model) == ["(intercept)", "size", "region=north", "region=south", "open=True"]
    design = np.column_stack([shop["size"], shop["region"] == "north", shop["region"] == "south", shop["open"]])
    right = least_squares(design, shop["y"])
    assert_allclose(column(model), right)
    assert_allclose(model.predict(source), right[0] + design @ right[1:])


def test_degree_two_matches_polyfit(random):
    x = random.uniform(-3, 3, 10_000)
    y = 0.5 * x**2 + x + 2 + random.normal(size=len(x))
    assert_allclose(column(fitline.fit(x, y, degree=2)), np.polyfit(x, y, 2)[::-1], rtol=1e-11)


def test_a_category_multiplies_numbers_and_has_no_powers(shop):
    model = fitline.fit(shop, degree=3, exclude="open")
    levels = ["region=north", "region=south"]
    assert terms(model)[1:] == [
        "size",
        *levels,
        "size^2",
        *(f"size*{each}" for each in levels),
        "size^3",
        *(f"size^2*{each}" for each in levels),
    ]
    x, dummies = shop["size"][:, None], shop["region"][:, None] == ["north", "south"]
    assert_allclose(
        column(model),
        least_squares(np.hstack([x, dummies, x**2, x * dummies, x**3, x**2 * dummies]), shop["y"]),
        rtol=1e-6,
    )


def test_added_terms_follow_the_grammar_and_exact_names_win(random):
    a, b, c = random.uniform(1, 5, (3, 90))
    frame = {"a": a, "b (cm^3)": b, "a*b": c, "g": np.arange(90) % 2 == 0, "y": random.normal(size=90)}
    model = fitline.fit(frame, features="a", add=["log( A )", "a * b (cm^3)^2", "a*b", "a*g"])
    assert terms(model)[1:] == ["a", "log(a)", "a*b", "a*g=True", "a*b (cm^3)^2"]
    assert_allclose(
        column(model), least_squares(np.column_stack([a, np.log(a), c, a * frame["g"], a * b**2]), frame["y"])
    )


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("size^", "Cannot read"),
        ("size^0.5", "Cannot read"),
        ("size+y", "Cannot read"),
        ("__import__('os')", "Cannot read"),
        ("sise^2", 'mean "size"'),
        ("region^2", "category"),
        ("y*size", "target=|last column"),
    ],
)
def test_a_bad_term_is_named(shop, term, words):
    with pytest.raises(FitlineError, match=words):
        fitline.fit(shop, add=term)


@pytest.mark.parametrize("options", [{"add": "log(size)"}, {"log_target": True}])
def test_the_logarithm_of_zero_names_the_row(shop, small_parts, options):
    shop["size"][200] = shop["y"][200] = 0
    with pytest.raises(FitlineError, match=r"logarithm.*row 201 holds 0"):
        fitline.fit(shop, **options)


@pytest.mark.parametrize("parts", [False, True])
def test_identifiers_constants_and_empty_columns_are_left_out_and_a_year_stays(request, shop, parts):
    if parts:
        request.getfixturevalue("small_parts")
    count = np.arange(300)
    extras = {
        "ID": count,
        "name": [f"n{each}" for each in count],
        "one": count * 0 + 1,
        "none": count * np.nan,
        "year": 1700 + count,
        "store_id": count % 7,
    }
    model = fitline.fit(extras | shop | {"rare": count == 299}, "y")
    assert {name: reason.split(":")[0] for name, reason in left_out(model).items()} == {
        "ID": "an identifier",
        "name": "an identifier",
        "one": "constant",
        "none": "empty",
        "store_id": "named like an identifier, so its slope would mean nothing",
    }
    assert {"year", "rare=True"} < set(terms(model))
    assert terms(fitline.fit(extras | shop, "y", features="id")) == ["(intercept)", "ID"]


def test_without_an_intercept_a_constant_column_and_every_level_stay(shop):
    assert terms(fitline.fit({"one": np.ones(300)} | shop, features="one,size", intercept=False)) == ["one", "size"]
    assert terms(fitline.fit(shop, features="region,open", intercept=False)) == [
        "region=east",
        "region=north",
        "region=south",
        "open=True",
    ]


def test_numeric_categories_sort_by_value_and_dates_are_days(random):
    days = np.arange(60)
    frame = pd.DataFrame(
        {
            "code": np.tile([10, 2, 1], 20),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "y": 2.0 * days,
        }
    )
    model = fitline.fit(frame, categorical="code")
    assert terms(model) == ["(intercept)", "code=2", "code=10", "day"]
    assert column(model).tolist() == [-2 * 18262, 0, 0, 2]
    assert model.predict({"code": 2.0, "day": "2020-01-11"}) == pytest.approx([20])


@pytest.mark.parametrize(
    ("last", "options"),
    [
        ({"size": 0.5}, {}),
        ({"region": None}, {}),
        ({"region": None}, {"missing": "impute"}),
        ({"size": None}, {"missing": "impute"}),
        ({"size": None}, {"split": "80:20"}),
        ({"region": "west"}, {}),
        ({"region": "west"}, {"split": "80:20"}),
    ],
)
def test_what_first_appears_on_the_last_row_is_handled_as_in_one_part(request, shop, tmp_path, last, options):
    shop = {name: values.tolist() for name, values in (shop | {"size": shop["size"].astype(int)}).items()}
    for name, value in last.items():
        shop[name][-1] = value
    path = write_table(tmp_path / "shop.csv", shop)
    whole = fitline.fit(path, **options)
    request.getfixturevalue("small_parts")
    for source in (path, shop):
        model = fitline.fit(source, **options)
        assert (terms(model), model.to_dict()["rows"], warnings_of(model)) == (
            terms(whole),
            whole.to_dict()["rows"],
            warnings_of(whole),
        )
        assert_allclose(column(model), column(whole), rtol=1e-11)


def test_missing_rows_are_dropped_and_counted_and_their_levels_go_with_them(shop, small_parts):
    shop["region"] = shop["region"].astype(object)
    shop["y"][3], shop["size"][250], shop["region"][250] = np.nan, np.nan, "aaa"
    model = fitline.fit(shop)
    assert model.to_dict()["rows"] == {"read": 300, "used": 298, "dropped": 2}
    assert_allclose(
        column(model), column(fitline.fit({name: np.delete(each, [3, 250]) for name, each in shop.items()}))
    )
    assert model.result.missing == {"size": 1, "y": 1}
    with pytest.warns(fitline.FitlineWarning, match="aaa"):
        assert np.flatnonzero(np.isnan(model.predict(shop))).tolist() == [250]
    assert model.evaluate(shop)["left_out"] == 2


def test_losing_most_rows_names_the_column(shop):
    shop["size"][100:] = np.nan
    with pytest.raises(FitlineError, match=r'"size" \(200\).*exclude=.*missing="impute"'):
        fitline.fit(shop)


def test_imputing_uses_the_training_mean_and_is_replayed(shop, tmp_path):
    shop["region"] = np.where(np.arange(300) % 9, shop["region"], None)
    shop["size"][::7] = np.nan
    train = train_test_split(np.arange(300), test_size=0.3, random_state=4)[0]
    fitline.fit(shop, missing="impute", split=(70, 30), seed=4, exclude="open").save(tmp_path / "m.json")
    model = fitline.load(tmp_path / "m.json")
    design = np.column_stack(
        [
            np.nan_to_num(shop["size"], nan=np.nanmean(shop["size"][train])),
            shop["region"][:, None] == ["north", "south", None],
        ]
    )
    right = least_squares(design[train], shop["y"][train])
    assert terms(model)[-1] == "region=(missing)"
    assert_allclose(model.predict(shop), right[0] + design @ right[1:])


def test_prediction_matches_columns_by_name(shop):
    model = fitline.fit(shop)
    shuffled = {"extra": [object()] * 300, " OPEN": shop["open"], "region": shop["region"], "Size": shop["size"]}
    assert model.predict(shuffled).tolist() == model.predict(shop).tolist()
    with pytest.raises(FitlineError, match='no column "size"'):
        model.predict({"region": "east", "open": True})


@pytest.mark.parametrize("level", ["aaa", "zzz"])
def test_a_level_with_no_training_row_is_scored_as_the_average_one(shop, level):
    row = train_test_split(np.arange(300), test_size=0.2, random_state=0)[1][0]
    shop["region"][row] = level
    model = fitline.fit(shop, split="80:20")
    assert "no training row" in left_out(model)[f"region={level}"]
    assert model.to_dict()["metrics"]["test"]["rows"] == 60
    train, test = (
        pd.DataFrame(shop).iloc[each] for each in train_test_split(np.arange(300), test_size=0.2, random_state=0)
    )
    shares = [(train.region == each).mean() for each in ("north", "south")]

    def design(rows):
        levels = np.where(
            (rows.region == level).to_numpy()[:, None], shares, rows.region.to_numpy()[:, None] == ["north", "south"]
        )
        return np.column_stack([rows["size"], levels, rows.open])

    right = least_squares(design(train), train.y)
    errors = test.y - right[0] - design(test) @ right[1:]
    assert model.result.metrics["test"].mse == pytest.approx(np.mean(errors**2), rel=1e-10)


@pytest.mark.parametrize(("shares", "size"), [("80:20", 0.2), ("70:30", 0.3), ("3:1", 0.25), ("0.93:0.07", 0.07)])
def test_a_split_is_that_of_scikit_learn_after_rows_are_dropped(random, small_parts, shares, size):
    X, y = linear_data(random, 203)
    X[[5, 70, 71], 0] = np.nan
    train_X, test_X, train_y, test_y = train_test_split(
        *(each[~np.isnan(X[:, 0])] for each in (X, y)), test_size=size, random_state=9
    )
    right = least_squares(train_X, train_y)
    errors = test_y - right[0] - test_X @ right[1:]
    found = fitline.fit(X, y, split=shares, seed=9).to_dict()["metrics"]["test"]
    expected = [
        len(errors),
        abs(errors).mean(),
        np.mean(errors**2),
        np.mean(errors**2) ** 0.5,
        1 - np.mean(errors**2) / test_y.var(),
    ]
    assert_allclose([found[key] for key in ("rows", "mae", "mse", "rmse", "r2")], expected, rtol=1e-10)


def test_a_three_way_split_and_one_too_large_to_shuffle(random):
    metrics = fitline.fit(*linear_data(random), split="70:20:10").to_dict()["metrics"]
    assert {name: each["rows"] for name, each in metrics.items()} == {"train": 140, "validation": 40, "test": 20}
    split = Split.of(3 * SHUFFLED_ROWS, (70.0, 20.0, 10.0), 1)
    groups = split.groups(0, 200_000)
    assert split.shuffled is None
    assert groups[777:999].tolist() == split.groups(777, 222).tolist()
    assert_allclose(np.bincount(groups // FOLDS) / len(groups), [0.7, 0.2, 0.1], atol=0.005)


def test_boston_split_has_the_test_error_of_lstsq(public_data):
    path = public_data / "real" / "BostonHousing.csv"
    train, test = train_test_split(pd.read_csv(path).to_numpy(), test_size=0.25, random_state=0)
    right = least_squares(train[:, :-1], train[:, -1])
    mse = np.mean((test[:, -1] - right[0] - test[:, :-1] @ right[1:]) ** 2)
    assert fitline.fit(path, split="75:25").to_dict()["metrics"]["test"]["mse"] == pytest.approx(mse, rel=1e-10)


def test_arrays_are_not_modified_and_may_be_read_only_or_mapped(random, tmp_path):
    X, y = linear_data(random)
    X[4, 1] = np.nan
    np.save(tmp_path / "X.npy", X)
    y.flags.writeable = False
    model = fitline.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y, missing="impute", exclude="x3")
    assert terms(model) == ["(intercept)", "x1", "x2"]
    assert model.predict(X[0]) == pytest.approx(model.predict(X)[0])
    assert np.isnan(X[4, 1])


def test_pandas_labels_are_never_taken_for_positions(random):
    frame = pd.DataFrame(random.normal(size=(30, 3)), columns=["a", "b", "y"])
    model = fitline.fit(frame)
    right = model.predict(frame)
    assert model.predict(frame[["b", "a"]].iloc[4]) == pytest.approx(right[4])
    assert_allclose(model.predict(frame.to_dict()), right)
    assert model.predict({"a": [frame.a[0]] * 2, "b": frame.b[0]}) == pytest.approx([right[0]] * 2)
    assert_allclose(column(fitline.fit(frame[["a", "b"]], frame[["y"]])), column(model))
    single = fitline.fit(frame.a, frame.y)
    assert single.predict(frame).tolist() == single.predict(frame.a).tolist()
    with pytest.raises(FitlineError, match="another order"):
        fitline.fit(frame[["a", "b"]], frame.y.sort_values())


def test_periods_are_dates_and_intervals_are_named_as_pandas_prints_them():
    months = pd.period_range("2000-01", periods=36, freq="M")
    frame = pd.DataFrame(
        {
            "month": months,
            "band": pd.cut(np.arange(36) % 4, [-1, 1, 3]),
            "y": (months.to_timestamp() - pd.Timestamp("2000")).days,
        }
    )
    model = fitline.fit(frame)
    assert terms(model) == ["(intercept)", "month", "band=(1, 3]"]
    assert model.predict({"month": "Feb-00", "band": "(1, 3]"}) == pytest.approx([31])


@pytest.mark.parametrize("header", ["Año;Precio", "Größe;Preis", "Coût;Prix"])
def test_western_names_survive_a_currency_sign_in_every_row(tmp_path, header):
    (tmp_path / "t.csv").write_text(
        header + "".join(f"\n{row};{row % 7},50 €" for row in range(300)), encoding="cp1252"
    )
    assert terms(fitline.fit(tmp_path / "t.csv"))[1] == header.split(";")[0]


def test_a_space_after_each_comma_is_not_the_separator(shop, tmp_path):
    clean = write_table(tmp_path / "clean.csv", {"id": range(300)} | shop | {"size": shop["size"].astype(int)})
    (tmp_path / "typed.csv").write_text((tmp_path / "clean.csv").read_text().replace(",", ", "))
    assert fitline.fit(tmp_path / "typed.csv", "y").result.coefficients == fitline.fit(clean, "y").result.coefficients

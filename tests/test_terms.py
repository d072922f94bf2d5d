"""The language of terms and formulas, against NumPy, SciPy and formulaic."""

import contextlib

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline
from support import column, left_out, run, terms

import fitline
from fitline import FitlineError
from fitline.terms.quantiles import Distribution


def table(rows=150):
    random = np.random.default_rng(3)
    return pd.DataFrame(
        {
            "a": random.uniform(1, 60, rows),
            "b": random.uniform(1, 5, rows),
            "g": random.choice(["p", "q", "r"], rows),
            "h": random.choice(["u", "v"], rows),
            "k": random.integers(1, 4, rows),
            "d": pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(0, 9000, rows), "h"),
            "y": random.uniform(1, 9, rows),
        }
    )


T = table()


def fitted(design, y=T.y):
    design = np.asarray(design, dtype=float)
    design = design / (np.linalg.norm(design, axis=0) + 1e-300)
    return design @ np.linalg.lstsq(design, y)[0]


def with_constant(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns])


def natural_basis(x, knots):
    curve = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    inside = np.clip(x, knots[0], knots[-1])
    return curve(inside) + curve(inside, 1) * (x - inside)[:, None]


KINDS = {
    "sqrt(a)": np.sqrt(T.a),
    "log1p(a)": np.log1p(T.a),
    "log(a+1)": np.log(T.a + 1),
    "log((a+b)/2)": np.log((T.a + T.b) / 2),
    "1/a": 1 / T.a,
    "a/b": T.a / T.b,
    "a>30": T.a > 30,
    "k==2": T.k == 2,
    "b*(a>30)": T.b * (T.a > 30),
    "log(a)^2": np.log(T.a) ** 2,
    "(a-30)^3": (T.a - 30) ** 3,
    "exp(b)": np.exp(T.b),
    "spline(a)": natural_basis(T.a.to_numpy(), np.quantile(T.a, np.linspace(0, 1, 5)))[:, 1:],
    "spline(a, 6)": natural_basis(T.a.to_numpy(), np.quantile(T.a, np.linspace(0, 1, 7)))[:, 1:],
    "month(d)": pd.get_dummies(T.d.dt.month, drop_first=True),
    "weekday(d)": pd.get_dummies(T.d.dt.day_of_week, drop_first=True),
    "hour(d)": pd.get_dummies(T.d.dt.hour, drop_first=True),
}


@pytest.mark.parametrize("term", KINDS)
@pytest.mark.parametrize("parts", [False, True])
def test_each_kind_has_its_values_wherever_it_is_named_and_once_saved(request, tmp_path, term, parts):
    if parts:
        request.getfixturevalue("small_parts")
    design = with_constant(np.asarray(KINDS[term], dtype=float))
    model = fitline.fit(T, "y", features=term)
    assert_allclose(column(model), np.linalg.lstsq(design, T.y)[0], rtol=1e-8)
    assert all(name.startswith(term) for name in terms(model)[1:])
    model.save(tmp_path / "model.json")
    T.to_csv(tmp_path / "rows.csv", index=False)
    assert_allclose(fitline.load(tmp_path / "model.json").predict(tmp_path / "rows.csv"), fitted(design))
    added = fitline.fit(T, "y", features="h", add=term, checks=False)
    assert_allclose(added.predict(T), fitted(np.column_stack([design, T.h == "v"])))


def test_other_spellings_of_a_term():
    model = fitline.fit(T, "y", features="a,spline(b, 3),log(a + 1)", add=["a**2", "a:b", "k*a>30"], checks=False)
    assert terms(model)[1:] == ["a", *(f"spline(b, 3)[{k}]" for k in (1, 2, 3)), "log(a+1)", "a^2", "a*b", "k*(a>30)"]


@pytest.mark.filterwarnings("ignore:The prediction is an extrapolation")
def test_a_spline_holds_its_line_and_runs_straight_beyond_its_knots():
    model = fitline.fit(T, "y", features="a,g", add=["spline(a)", "a*g"])
    assert not left_out(model) and "a" not in terms(model)
    for start in (-500, 500):
        far = model.predict({"a": start + np.array([0.0, 10, 20]), "g": "q"})
        assert far[1] - far[0] == pytest.approx(far[2] - far[1], rel=1e-9)


def test_a_spline_of_tied_values_keeps_its_terms_and_one_of_too_few_is_refused():
    tied = T.assign(a=np.where(T.a < 50, 0.0, T.a))
    assert len(terms(fitline.fit(tied, "y", features="spline(a, 6)"))) == 7
    with pytest.raises(FitlineError, match=r"spline\(k\).*3 values"):
        fitline.fit(T, "y", features="spline(k)")


def test_knots_come_from_the_training_rows_alone():
    from sklearn.model_selection import train_test_split

    train = train_test_split(T, test_size=0.3, random_state=0)[0]
    split, alone = (
        fitline.fit(T, "y", features="spline(a)", split="70:30"),
        fitline.fit(train, "y", features="spline(a)"),
    )
    assert_allclose(column(split), column(alone))


def test_quantiles_of_many_values_depend_on_neither_order_nor_parts(random):
    values, shares = 1e9 + random.lognormal(size=400_000), np.linspace(0, 1, 7)
    whole = Distribution.of(values).quantiles(shares)
    parts = [Distribution.of(each) for each in np.array_split(np.sort(values)[::-1], 5)]
    assert sum(parts[1:], parts[0]).quantiles(shares).tolist() == whole.tolist()
    assert_allclose(whole, np.quantile(values, shares), atol=1e-3, rtol=0)


def test_a_mark_for_missing_values_keeps_their_rows():
    holes = T.assign(a=T.a.where(T.index % 5 > 0))
    model = fitline.fit(holes, "y", features="a,missing(a)")
    assert_allclose(model.predict(holes), fitted(with_constant(holes.a.fillna(0), holes.a.isna())))


def test_a_term_serves_as_the_target_the_weights_a_power_or_what_is_excluded():
    model = fitline.fit(T[["a", "b", "y"]], "log(y)", weights="1/b")
    assert_allclose(column(model), np.polyfit(T.a, np.log(T.y), 1, w=T.b**-0.5)[::-1])
    assert model.evaluate(T)["mse"] == pytest.approx(model.result.metrics["train"].mse)
    squared = fitline.fit(T, "y", features="log(a),b", degree=2, exclude="b^2")
    assert terms(squared)[1:] == ["log(a)", "b", "log(a)^2", "log(a)*b"]


def test_a_product_whose_lower_term_is_absent_takes_every_level():
    model = fitline.fit(T, "y", features="g", add="a*g")
    assert terms(model)[1:] == ["g=q", "g=r", "a*g=p", "a*g=q", "a*g=r"]
    assert_allclose(column(model)[3:], [np.polyfit(rows.a, rows.y, 1)[0] for _, rows in T.groupby("g")])


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("sqrt(a - 2)", r'square root.*row 8 holds -0.5.*"sqrt\(a-2\)"'),
        ("b/(a - 1.5)", r'differ from 0, but row 8 holds 0.*"b/\(a-1.5\)"'),
        ("exp(a*100)", r"exponential.*row 1 holds"),
        ("cube(a)", r'cube\(a\).*no function "cube"'),
        ("month(a)", r'"month\(a\)" needs dates, but "a" holds numbers'),
        ("log(g)", '"g" is a category'),
        ("log(spline(a))", "several terms"),
        ("spline(a)^2", "several terms"),
        ("spline(a, 0)", "whole number from 1"),
        ("log(a", "closing bracket"),
        ("1/0", "not a finite number"),
        ("(" * 40 + "a" + ")" * 40, "nested more than 30"),
        ("I(" + "+".join("a" * 200) + ")", "more than 100 operations"),
    ],
)
def test_a_bad_term_is_named_with_its_row(term, words):
    with pytest.raises(FitlineError, match=words):
        fitline.fit(T.assign(a=T.a.clip(lower=8).mask(T.index == 7, 1.5)), "y", add=term)


def test_names_of_terms_never_clash():
    frame = T[["a", "b", "g", "y"]].assign(**{"a^2": T.k, "g=q": np.sin(T.a), "(intercept)": np.cos(T.a)})
    names = terms(fitline.fit(frame, "y", degree=2, checks=False))
    assert len(set(names)) == len(names) and {"a^2", "`a^2`", "g=q", "`g=q`", "`(intercept)`"} < set(names)


ATOMS = st.sampled_from(["a", "b", "g", "h", "C(k)", "I(a**2)", "np.log(b)", "I(a/b)"])
RIGHT_SIDES = st.recursive(
    ATOMS,
    lambda each: st.tuples(each, st.sampled_from(["+", "+", "-", "*", ":"]), each).map(
        lambda x: f"({x[0]} {x[1]} {x[2]})"
    ),
    max_leaves=6,
)


@settings(max_examples=120)
@given(RIGHT_SIDES, st.sampled_from(["", "", " - 1", " + 0", " + 1"]))
def test_a_formula_spans_the_columns_of_formulaic(right, constant):
    formula = f"y ~ {right}{constant}"
    design = formulaic.model_matrix(formula, T).rhs.to_numpy(float)
    if not design.shape[1]:
        return
    model = fitline.fit(T, formula, checks=False)
    assert len(terms(model)) == np.linalg.matrix_rank(design / np.linalg.norm(design, axis=0), 1e-9)
    assert_allclose(model.predict(T), fitted(design), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ 1", []),
        ("y ~ . - d - g - h", ["a", "b", "k"]),
        ("y ~ a^2 + b**2", ["a^2", "b^2"]),
        ("y ~ (a + b + k)^2 - a:k", ["a", "b", "k", "a*b", "b*k"]),
        ("y ~ h/a", ["h=v", "a*h=u", "a*h=v"]),
        ("y ~ `a` + 1/b + a>30 + spline(b, 2)", ["a", "1/b", "a>30", "spline(b, 2)[1]", "spline(b, 2)[2]"]),
        ("y ~ C(k) + k:a", ["C(k)=2", "C(k)=3", "k*a"]),
        ("y ~ factor(k)", ["k=2", "k=3"]),
        ("np.log(y) ~ a + g | g + h", ["a"]),
    ],
)
def test_formulas_name_their_terms(formula, expected):
    model = fitline.fit(T, formula)
    assert terms(model) == ["(intercept)", *expected]
    assert np.isfinite(model.predict(T)).all()


def test_a_formula_on_the_command_line(tmp_path):
    T.rename(columns={"a": "size (m)"}).to_csv(tmp_path / "t.csv", index=False)
    found = run("fit", tmp_path / "t.csv", "--formula", "y ~ 0 + `size (m)` + h", "--json").json()
    assert_allclose(column(found), np.linalg.lstsq(np.column_stack([T.a, T.h == "u", T.h == "v"]), T.y)[0])


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~", "ends before"),
        ("y ~ a +* b", "should stand"),
        ("y ~ a ~ b", "should stand"),
        ("y ~ 0", "no term"),
        ("y ~ a + y", "both sides"),
        ("y ~ a/b", r"I\(a/b\)"),
        ("y ~ C(g, Treatment('q'))", "reference="),
        ("y ~ __import__('os').getcwd()", "no function"),
        ("y ~ " + "a+" * 60_000 + "a", "limit is 100,000"),
        ("y ~ " + "*".join(f"I(a+{k})" for k in range(40)), "limit"),
    ],
)
def test_a_bad_formula_is_refused(formula, words):
    with pytest.raises(FitlineError, match=words):
        fitline.fit(T, formula)


def test_arithmetic_on_numbers_alone_does_not_count_against_the_limit_of_operations():
    long, short = (fitline.fit(T, f"y ~ I({number} + a)", checks=False) for number in ("+".join("1" * 900), "900"))
    assert long.predict(T).tolist() == short.predict(T).tolist()


PIECES = [*"abgkdy.01 2+-*/:^|~(),`<>=", "**", "1e999", "log(", "I(", "C(", "spline(", "month(", "missing(", "np.", "é"]


@settings(max_examples=600)
@given(
    st.lists(st.sampled_from(PIECES) | ATOMS, min_size=1, max_size=7).map("".join),
    st.sampled_from(["formula", "add", "features", "absorb", "target", "exclude"]),
)
def test_any_text_gives_a_model_or_a_clear_error(text, option):
    keywords = {option: f"y ~ {text}" if option == "formula" else text}
    with contextlib.suppress(FitlineError):
        model = fitline.fit(T, checks=False, **keywords)
        assert np.isfinite(model.predict(T)).all()


@pytest.mark.parametrize(
    ("term", "direction"),
    [("log(a + 1)", "up"), ("sqrt(2*a - 1)", "up"), ("exp(a/4)", "up"), ("(9 - a)", "varies"), ("I(a*-2)", "varies")],
)
def test_a_direction_is_given_only_for_a_term_that_rises_with_its_column(random, term, direction):
    a = random.uniform(1, 5, 100)
    model = fitline.fit({"a": a, "y": a + random.normal(size=100)}, "y", features=term, checks=False)
    assert model.result.importance[0].direction == direction


@pytest.mark.parametrize("term", ["a:b", "log(b)", "b^2", "spline(b)"])
@pytest.mark.parametrize("way", ["formula", "features", "add"])
def test_an_excluded_term_leaves_wherever_it_is_written(term, way):
    options = {"formula": {"formula": f"y ~ a + {term}"}, "features": {"target": "y", "features": ["a", term]}}
    options["add"] = {"target": "y", "features": "a", "add": term}
    model = fitline.fit(T, **options[way], exclude=term.replace("a:b", "b*a"), checks=False)
    assert [each.term for each in model.result.coefficients] == ["(intercept)", "a"]


def test_a_mark_for_missing_values_keeps_the_rows_for_every_term_of_its_column():
    frame = T.assign(d=T.d.mask(T.index % 7 == 0))
    model = fitline.fit(frame, "y ~ month(d) + missing(d)", checks=False)
    assert model.result.rows.dropped == 0
    assert model.predict(frame)[0] == pytest.approx(frame.y[frame.d.isna()].mean())


def test_a_column_inside_the_weights_is_named_as_left_out():
    frame = T[["a", "b", "y"]]
    assert "--weights" in dict(fitline.fit(frame, "y", weights="1/b^2", checks=False).result.left_out)["b"]
    assert not fitline.fit(frame, "y", weights="1/b^2", add="b", checks=False).result.left_out

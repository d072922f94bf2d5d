"""Results as frames and as text, and models side by side."""

import csv
import io
import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from markdown_it import MarkdownIt
from support import HOUSES, ROOT, run

import fitline
from fitline import FitlineError

KINDS = ["coefficients", "effects", "importance", "metrics", "checks", "levels"]
AWKWARD = [
    "a|b",
    "50% & $5 #1",
    "back\\slash\\",
    "{x}_1^2~",
    "<b>&amp;",
    '"it\'s", `so`',
    "[1](u)",
    "*a*",
    "_b_",
    "a--b",
]
FORMULAS = ["=1+1", "@SUM(A1)", "-A1", "+cmd"]


@pytest.fixture(scope="module")
def houses():
    return pd.read_csv(HOUSES).dropna()


@pytest.fixture(scope="module")
def line(houses):
    return fitline.fit(houses, "price ~ area + bedrooms + district")


@pytest.fixture(scope="module")
def ridge(houses):
    return fitline.fit(houses, "price ~ area", penalty="ridge", alpha=1, checks=False)


def with_names(names):
    """Each is a column, and a level of the category g."""
    random = np.random.default_rng(0)
    columns = {name: random.normal(size=120) for name in names}
    return fitline.fit(columns | {"g": np.resize(names, 120), "y%": random.normal(size=120)}, checks=False)


def cells_of(markdown):
    """As a reader sees them. A cell with any markup in it fails."""
    rows = []
    for token in MarkdownIt().enable(["table", "strikethrough"]).parse(markdown.split("\n\n")[0]):
        if token.type == "tr_open":
            rows.append([])
        if token.type == "inline":
            assert {child.type for child in token.children} <= {"text"}
            rows[-1].append("".join(child.content for child in token.children))
    return rows


def test_coefficients_are_those_of_statsmodels(houses, line):
    peer, table = smf.ols("price ~ area + bedrooms + district", houses).fit(), line.table().set_index("term")
    for name, expected in {"estimate": peer.params, "std_error": peer.bse, "p": peer.pvalues}.items():
        assert table.loc["bedrooms", name] == pytest.approx(expected["bedrooms"], rel=1e-9)
    assert table.loc["area", ["low", "high"]].tolist() == pytest.approx(peer.conf_int().loc["area"].tolist())


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_holds_the_same_table_and_columns_do_not_vary(line, ridge, kind):
    table = line.table(kind, "arrow")
    assert table.num_rows and table.schema == ridge.table(kind, "arrow").schema
    assert line.table(kind, "polars").to_dicts() == table.to_pylist()
    assert line.table(kind).equals(table.to_pandas())
    written = [{name: "" if cell is None else str(cell) for name, cell in row.items()} for row in table.to_pylist()]
    assert list(csv.DictReader(io.StringIO(line.table(kind, "csv")))) == written
    header, *rows = cells_of(line.table(kind, "markdown"))
    assert (header, [row[0] for row in rows]) == (table.column_names, table[0].to_pylist())
    assert ", ".join(f"`{name}`" for name in header) in (ROOT / "docs" / "exporting.md").read_text(encoding="utf-8")


def test_the_levels_rebuild_the_predictions_by_a_join(houses):
    rows = houses.assign(street=[f"s{each % 17}" for each in range(len(houses))])
    model = fitline.fit(rows, "price ~ area*district + age | street + bedrooms", checks=False)
    levels, coefficients = model.table("levels"), model.result.coefficients
    total = coefficients["(intercept)"].estimate + sum(coefficients[x].estimate * rows[x] for x in ("area", "age"))
    for (name, times), own in levels.fillna({"times": ""}).groupby(["column", "times"]):
        total += rows[name].astype(str).map(own.set_index("level").effect) * (rows[times] if times else 1)
        assert dict(zip(own.level, own.share, strict=True)) == pytest.approx(
            rows[name].astype(str).value_counts(normalize=True).to_dict()
        )
    peer = smf.ols("price ~ area*district + age + street + C(bedrooms)", rows).fit()
    np.testing.assert_allclose(total, peer.fittedvalues, rtol=1e-9)
    assert set(levels.column[levels.absorbed]) == {"street", "bedrooms"}


def test_a_name_finds_a_coefficient(line, tmp_path):
    line.save(tmp_path / "m.json")
    for result in (line.result, fitline.load(tmp_path / "m.json").result, pickle.loads(pickle.dumps(line.result))):
        found = result.coefficients
        assert found["area"] == found[1] == found[1:][0]
        assert ("district=north" in found, found[0] in found, "age" in found) == (True, True, False)
    with pytest.raises(KeyError, match=r'no term "age".*"area"'):
        found["age"]


def test_models_stand_side_by_side(houses, line, ridge):
    within = fitline.fit(houses, "price ~ area + age | district", errors="hc1", checks=False)
    header, *rows = cells_of(fitline.table([line, within, ridge]))
    by_label = {row[0]: row[1:] for row in rows}
    assert header == ["term", "(1)", "(2)", "(3)"]
    peer = smf.ols("price ~ area + age + district", houses).fit(cov_type="HC1")
    age = [row[0] for row in rows].index("age")
    assert rows[age : age + 2] == [["age", "", f"{peer.params.age:.4g}***", ""], ["", "", f"({peer.bse.age:.4g})", ""]]
    assert "*" not in by_label["area"][2]
    assert by_label["Absorbed: district"] == ["no", "yes", "no"]
    assert by_label["Standard errors"] == ["classical", "HC1", "none"]
    assert (by_label["Rows"][1], by_label["R²"][1]) == (str(len(houses)), f"{peer.rsquared:.4f}")


def test_stars_follow_p(random):
    rows = pd.DataFrame(random.normal(size=(400, 30))).add_prefix("x")
    rows["y"] = rows @ np.linspace(0, 0.25, 30) + random.normal(size=400)
    p = smf.ols("y ~ " + " + ".join(rows.columns[:-1]), rows).fit().pvalues[1:]
    cells = fitline.table({"m": fitline.fit(rows, checks=False)}, "pandas").set_index("term").m
    expected = 3 - np.searchsorted([0.001, 0.01, 0.05], p)
    assert [cells[name].count("*") for name in p.index] == expected.tolist() and set(expected) == {0, 1, 2, 3}


def test_names_stay_text_in_markdown_and_csv():
    names = [*AWKWARD, *FORMULAS, "東京", "Ελλάδα"]
    model = with_names(names)
    assert {row[1] for row in cells_of(model.table("levels", "markdown"))[1:]} == set(names)
    header, *rows = cells_of(fitline.table({"a|*b*": model}))
    assert header[1] == "a|*b*" and {row[0] for row in rows} >= set(names)
    terms = {row["term"] for row in csv.DictReader(io.StringIO(model.table(to="csv")))}
    assert terms >= {f"'{name}" if name in FORMULAS else name for name in names}
    broken = with_names(["two\nlines", "car\rriage"])
    assert len(cells_of(broken.table("levels", "markdown"))) == 3
    assert len(list(csv.reader(io.StringIO(broken.table("levels", "csv"), newline="")))) == 3


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="install pdflatex")
def test_latex_compiles_and_runs_no_name(line, tmp_path):
    model = with_names([*AWKWARD, "\\undefined", "Zürich"])
    tables = [fitline.table({"50%": model, "b_2": line}, "latex"), *(line.table(kind, "latex") for kind in KINDS)]
    text = "\n".join([r"\documentclass{article}\begin{document}", *tables, r"\end{document}"])
    (tmp_path / "t.tex").write_text(text, encoding="utf-8")
    ran = subprocess.run(["pdflatex", "-interaction=batchmode", "-halt-on-error", "t.tex"], cwd=tmp_path, check=False)
    assert ran.returncode == 0, (tmp_path / "t.log").read_text(errors="replace")[-1500:]
    assert r"50\% \& \$5 \#1 &" in text


def test_a_format_1_model_gives_what_its_file_allows():
    model = fitline.load(ROOT / "tests" / "fixtures" / "format-1-houses.json")
    for kind in set(KINDS) - {"effects"}:
        assert len(model.table(kind))
    assert "Rows" in fitline.table(model)
    with pytest.raises(FitlineError, match=r"no effects.*fit it again"):
        model.table("effects")


def test_mistakes_are_named(line):
    for call, message in (
        (lambda: line.table("coefs"), "kind must be coefficients, effects"),
        (lambda: line.table(to="excel"), "to must be pandas"),
        (lambda: fitline.table([]), "at least one"),
        (lambda: fitline.table([fitline.Ridge()]), "model_"),
    ):
        with pytest.raises(FitlineError, match=message):
            call()


def test_show_prints_tables(line, ridge, tmp_path):
    a, b = tmp_path / "a.json", tmp_path / "b.json"
    line.save(a)
    ridge.save(b)
    assert run("show", a, b).out == fitline.table({"a": line, "b": ridge}, "text")
    assert run("show", a, b, "--to", "latex").out == fitline.table({"a": a, "b": b}, "latex")
    assert run("show", a, a, "--to", "csv").out.startswith("term,(1) a,(2) a\n")
    assert run("show", a, "--to", "csv").out == line.table(to="csv")
    assert run("show", a, "--table", "levels").out == line.table("levels", "text")
    assert run("show", a, "--to", "pandas").refused("--to must be")
    assert run("show", a, "--table", "all").refused("--table must be")
    assert run("show", a, b, "--table", "levels").refused("one model")

import csv
import io
import json
import time

import pytest
from numpy.testing import assert_allclose
from support import HOUSES, ROOT, run, write_table

import fitline


@pytest.fixture
def saved(tmp_path):
    fitline.fit(HOUSES, degree=2).save(tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.mark.parametrize("solver", [[], ["--solver", "gd"]])
def test_headbrain_has_the_known_test_error(public_data, solver):
    printed = run("fit", public_data / "real" / "headbrain.csv", "--split", "80:20", "--seed", 1234, *solver).out
    assert next(line for line in printed.splitlines() if line.startswith("  test")).split()[2] == "59.81"
    assert "--target" in printed.splitlines()[0]
    assert len(printed.splitlines()) <= 25


def test_the_command_line_and_python_agree_and_show_repeats_them(saved):
    model = fitline.fit(HOUSES, degree=2)
    assert run("fit", HOUSES, "--degree", 2, "--json").json() == model.to_dict() == run("show", saved, "--json").json()
    assert run("show", saved).out == f"{model}\n"
    assert run("evaluate", saved, HOUSES, "--json").json()["mse"] == pytest.approx(
        model.to_dict()["metrics"]["train"]["mse"]
    )


def test_predict_keeps_every_row_and_counts_those_it_cannot_score(saved, tmp_path):
    rows = {
        "note": ["=1+1", "b", "c"],
        "district": ["north"] * 3,
        "AGE": [3, None, 5],
        "bedrooms": [2] * 3,
        "area": [70, 80, 90],
    }
    ran = run("predict", saved, write_table(tmp_path / "new.csv", rows), "--interval", "confidence", "--level", 0.9)
    table, model = list(csv.DictReader(io.StringIO(ran.out))), fitline.load(saved)
    assert [row["note"] for row in table] == ["'=1+1", "b", "c"]
    found = [[float(row[key] or "nan") for row in table] for key in ("prediction", "low", "high")]
    assert_allclose(found, [model.predict(rows), *model.predict_interval(rows, "confidence", 0.9)], rtol=1e-15)
    assert table[1]["prediction"] == ""
    assert "1 row" in ran.err


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"degree": 3, "robust_errors": True},
        {"penalty": "lasso", "log_target": True},
        {"loss": "huber"},
        {"select": True, "degree": "auto"},
        {"solver": "gd", "learning_rate": 0.1, "epochs": 9},
    ],
)
def test_save_and_load_change_nothing(tmp_path, options):
    model = fitline.fit(HOUSES, **options)
    model.save(tmp_path / "m.json")
    loaded = fitline.load(tmp_path / "m.json")
    assert loaded.to_dict() == model.to_dict()
    assert loaded.predict(HOUSES).tolist() == model.predict(HOUSES).tolist()


def test_a_model_file_holds_no_rows(random, tmp_path):
    x, y = random.normal(1e3, 1, (2, 500))
    fitline.fit(x, y, degree=2).save(tmp_path / "m.json")
    text = (tmp_path / "m.json").read_text()
    assert not [value for value in [*x, *y] if str(value)[:12] in text]


def holds_all_of(found, written):
    if isinstance(written, dict):
        return all(holds_all_of(found[key], value) for key, value in written.items())
    if isinstance(written, list):
        return len(found) == len(written) and all(map(holds_all_of, found, written))
    return found == written


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_of_each_format_still_opens(version):
    folder = ROOT / "tests" / "fixtures"
    for name, expected in json.loads((folder / f"format-{version}-predictions.json").read_text()).items():
        model, written = fitline.load(folder / name), json.loads((folder / name).read_text())
        assert written["version"] == version
        assert holds_all_of(model.to_dict(), written["result"])
        assert_allclose(
            [model.predict(expected["rows"]), *model.predict_interval(expected["rows"])], expected["values"], rtol=1e-12
        )


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:-40], "damaged"),
        (lambda text: "", "not a fitline model"),
        (lambda text: '{"a": 1}', "not a fitline model"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "newer"),
        (lambda text: text.replace('"smearing": 1.0', '"smearing": 2.0'), "damaged"),
        (lambda text: text.replace('"predictor"', '"p"'), "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(saved, damage, words):
    saved.write_text(damage(saved.read_text()))
    assert run("predict", saved, HOUSES).refused(words)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (None, [], ["t.csv"]),
        ("", [], ["empty"]),
        ("x,y\n", [], ["no rows"]),
        ("area,y\n1,2\n2,3\n", ["--features", "aera"], ['Did you mean "area"']),
        ("x,y\n1,2\n2,3\n3,inf\n", [], ['"y"', "infinity", "row 3"]),
        ("a,b,y\n1,2,3\n2,5,4\n3,,5\n", [], ["3 terms", "2 rows", "--penalty"]),
        ("x,y\n1,2\n2,3\n3,5\n", ["--split", "1:99"], ["training part empty"]),
        ("x,y\n1,2\n2,3\n3,5\n", ["--split", "100:0"], ["--split", "above 0"]),
        ("x,y\n1,2\n2,3\n3,5\n", ["--solver", "gd", "--learning-rate", "9"], ["largest stable rate"]),
        ("x,y\n1,a\n2,b\n3,a\n", [], ["text", '--target: "x"']),
        ("x,y\n1,2\n2,3\ncall us,5\n4,4\n", [], ['"x"', "row 3", "call us"]),
        ("x,y\n1,2\n2,3\n", ["--penalty", "ridge", "--alpha", "-1"], ["--alpha", "not negative"]),
        ("x,y\n1,2\n2,3\n", ["--degree", "two"], ["--degree"]),
    ],
)
def test_bad_input_gets_one_message_with_the_cause(tmp_path, text, options, words):
    if text is not None:
        (tmp_path / "t.csv").write_text(text)
    ran = run("fit", tmp_path / "t.csv", *options)
    assert ran.refused(*words), ran
    assert ran.err.count("\n") == 1


def test_too_many_terms_are_refused_before_they_are_built(random, tmp_path):
    path = write_table(tmp_path / "t.csv", {f"c{place}": random.normal(size=50) for place in range(19)})
    start = time.process_time()
    assert run("fit", path, "--degree", 10).refused("13,123,109 terms", "10,000")
    assert time.process_time() - start < 20


def test_nothing_is_written_over_an_input_or_left_half_written(saved, tmp_path):
    data, old = tmp_path / "data.csv", tmp_path / "old.csv"
    data.write_text(original := (ROOT / "examples" / "houses.csv").read_text() + "401,moon,2,3,north,1\n")
    old.write_text("old")
    (tmp_path / "link").symlink_to(data)
    assert run("fit", data, "--save", tmp_path / "link").refused("is an input")
    assert run("predict", saved, data, "--output", saved).refused("is an input")
    assert run("predict", saved, data, "--output", old).refused("moon", "row 401")
    with pytest.raises(fitline.FitlineError, match="is an input"):
        fitline.fit(data, na="moon").save(data)
    assert (data.read_text(), old.read_text()) == (original, "old")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["data.csv", "link", "model.json", "old.csv"]


def test_a_failed_save_leaves_the_old_file_whole(saved, monkeypatch):
    old = saved.read_bytes()

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    ran = run("fit", HOUSES, "--save", saved)
    assert (ran.code, "No space" in ran.err, saved.read_bytes()) == (1, True, old)
    assert list(saved.parent.iterdir()) == [saved]


def test_control_characters_never_reach_the_terminal(random, tmp_path):
    x = random.normal(size=40)
    table = {"a\x1b[2J": x, "b\x9b": x + 2, "g": ["\x1b]0;p", "q\x07"] * 20, "y\x1b[0m": x**2}
    path = write_table(tmp_path / "t.csv", table)
    for ran in (run("fit", path), run("fit", path, "--json"), run("fit", path, "--target", "z"), run("compare", path)):
        assert "[0m" in ran.out + ran.err
        assert not set(ran.out + ran.err) & set("\x1b\x9b\x07")


def test_plot_draws_before_any_fit(tmp_path):
    assert run("plot", HOUSES, "--output", tmp_path / "p.svg").code == 0
    assert "bedrooms" in (tmp_path / "p.svg").read_text()

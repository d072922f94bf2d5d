"""An error names keywords in Python, and options in the shell."""

import pickle

import numpy as np
import pytest
from support import run, write_table

import fitline
from fitline import FitlineError
from fitline.api.keywords import in_keywords


@pytest.mark.parametrize(
    ("shell", "python"),
    [
        ("Leave out --log-target.", "Leave out log_target=True."),
        ("--log-target must be True or False", "log_target= must be True or False"),
        ("Fit it without --no-checks.", "Fit it without checks=False."),
        (
            "Use --penalty ridge, or lower --degree or --l1-ratio.",
            'Use penalty="ridge", or lower degree= or l1_ratio=.',
        ),
        ("Pass --decimal . or --decimal , to say", 'Pass decimal="." or decimal="," to say'),
        ("(--degree auto, --degree 2)", '(degree="auto", degree=2)'),
        ('Pass --exclude "--add" or --na NA if', 'Pass exclude="--add" or na="NA" if'),
        ("--method calibrated needs --interval prediction", 'method="calibrated" needs kind="prediction"'),
        ('"5" pipe" isn\'t in --features, nor "a --add b".', '"5" pipe" isn\'t in features=, nor "a --add b".'),
        ("It is '--add', in a--add.csv. Run `fitline fit --add x`, --odd.", None),
    ],
)
def test_options_become_keywords_and_quotations_stay(shell, python):
    assert in_keywords(shell) == (python or shell)


def test_one_fault_is_worded_for_each_caller(tmp_path):
    path = write_table(tmp_path / "t.csv", {"x": [1, 2, 3, 4], "--add": [1, 0, 2, 5]})
    with pytest.raises(FitlineError, match=r'logarithm of "--add" .* leave out log_target=True\.$') as raised:
        fitline.fit(path, log_target=True)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    assert run("fit", path, "--log-target").refused('"--add"', "leave out --log-target.")


def test_methods_and_estimators_name_keywords(random):
    X = random.normal(size=(30, 2))
    model = fitline.fit(X, X[:, 0], penalty="ridge", alpha=1, checks=False)
    with pytest.raises(FitlineError, match="without checks=False"):
        model.predict_interval(X)
    with pytest.raises(FitlineError, match="dates= must be"):
        model.predict(X, dates="soon")
    with pytest.raises(FitlineError, match='learning_rate="auto"'):
        fitline.GradientDescentRegressor(learning_rate=50).fit(X, X[:, 0])


def test_a_warning_points_at_the_caller():
    model = fitline.fit({"x": [1, 2, 3, 5], "y": [1, 3, 2, 6]}, checks=False)
    for rows in ({"x": [1, 1e6]}, np.array([[1.0], [1e6]])):
        with pytest.warns(fitline.FitlineWarning) as caught:
            model.predict(rows)
        assert caught[0].filename == __file__

"""scikit-learn's own installed tests, with fitline's classes in place of those of the same name.

A test counts if it calls `fit` on one of fitline's classes, and is neither skipped nor fails as scikit-learn
expects it to. Arguments go to pytest.
"""

import sys
import tempfile
from collections import Counter
from functools import wraps
from pathlib import Path

import pytest
from sklearn import linear_model

import fitline

CLASSES = ["LinearRegression", "Ridge", "Lasso", "ElasticNet", "RidgeCV", "LassoCV", "ElasticNetCV"]
FILES = ["test_base", "test_ridge", "test_coordinate_descent", "test_sparse_coordinate_descent", "test_common"]
TARGET = 0.93


class Swap:
    """A pytest plugin."""

    def __init__(self):
        self.has_fitted = False
        self.outcomes = {}
        self.expected_failures = 0

    def pytest_sessionstart(self):
        for name in CLASSES:
            ours, theirs = getattr(fitline, name), getattr(linear_model, name)
            ours.fit = self._noticed(ours.fit)
            for module in (linear_model, sys.modules[theirs.__module__]):
                setattr(module, name, ours)

    def _noticed(self, fit):
        @wraps(fit)
        def noticed(*arguments, **keywords):
            self.has_fitted = True
            return fit(*arguments, **keywords)

        return noticed

    def pytest_runtest_logstart(self):
        self.has_fitted = False

    def pytest_runtest_logreport(self, report):
        if self.has_fitted and report.skipped:
            self.expected_failures += hasattr(report, "wasxfail")
        elif self.has_fitted and (report.when == "call" or report.failed):
            self.outcomes[report.nodeid] = report.passed


def main(arguments=()):
    swap, folder = Swap(), Path(linear_model.__file__).parent / "tests"
    with tempfile.NamedTemporaryFile(suffix=".ini") as no_settings:
        options = ["-q", "--tb=no", "--disable-warnings", "-p", "no:cacheprovider", "-c", no_settings.name]
        files = [str(folder / f"{name}.py") for name in FILES]
        code = pytest.main([*options, "--rootdir", str(folder), *files, *arguments], plugins=[swap])
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) or not swap.outcomes:
        sys.exit("The tests did not run to their end.")
    failed = Counter(test.partition("[")[0] for test, passed in swap.outcomes.items() if not passed)
    print("\n| failing test | cases |\n|---|---|")
    for test, count in sorted(failed.items()):
        print(f"| {test} | {count} |")
    passed, total = sum(swap.outcomes.values()), len(swap.outcomes)
    print(f"\n{passed:,} of the {total:,} tests that fit one of fitline's classes pass: {passed / total:.1%}.")
    print(f"{swap.expected_failures:,} more fit one, but are marked by scikit-learn as expected to fail, and do.")
    if passed < TARGET * total:
        sys.exit(f"That is under {TARGET:.0%}.")


if __name__ == "__main__":
    main(sys.argv[1:])

"""The command as a process: signals, the environment, and the arguments of Windows."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
import typer.core
from support import HOUSES, run, write_table

from fitline.cli import options

posix = pytest.mark.skipif(os.name != "posix", reason="needs the signals of POSIX")


def command_after(preparation, *arguments):
    # A test run in the background inherits ignored signals.
    reset = "signal.signal(signal.SIGINT, signal.default_int_handler); signal.signal(signal.SIGHUP, signal.SIG_DFL)"
    code = f"import os, signal, sys\n{reset}\n{preparation}\nfrom fitline.cli.main import script\nscript()"
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True)


INTERRUPTIONS = {
    "plain": "signal.raise_signal(signal.SIGINT)",
    "turned into another error": "try: signal.raise_signal(signal.SIGINT)\nexcept BaseException: raise ImportError",
    "inside a finaliser": "type('Doomed', (), {'__del__': lambda _: signal.raise_signal(signal.SIGINT)})()",
}


@posix
@pytest.mark.parametrize(
    ("module", "how"),
    [("typer", "plain"), ("fitline.support.errors", "plain"), *(("numpy", how) for how in INTERRUPTIONS)],
)
def test_ctrl_c_while_a_library_loads(module, how):
    hook = f"lambda event, details: event == 'import' and details[0] == {module!r} and exec({INTERRUPTIONS[how]!r})"
    ended = command_after(f"sys.addaudithook({hook})", "fit", HOUSES)
    assert (ended.returncode, ended.stderr, ended.stdout) == (130, b"", b"")


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_while_writing_keeps_the_old_file_and_leaves_no_draft(tmp_path, name):
    (tmp_path / "m.json").write_text("old")
    preparation = f"os.fsync = lambda _: signal.raise_signal(signal.{name})"
    ended = command_after(preparation, "fit", HOUSES, "--no-checks", "--save", tmp_path / "m.json")
    assert (ended.returncode, ended.stderr) == (128 + getattr(signal, name), b"")
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"m.json": "old"}


@posix
def test_a_signal_that_the_parent_ignores_stays_ignored(tmp_path):
    preparation = (
        "signal.signal(signal.SIGHUP, signal.SIG_IGN); os.fsync = lambda _: signal.raise_signal(signal.SIGHUP)"
    )
    assert command_after(preparation, "fit", HOUSES, "--no-checks", "--save", tmp_path / "m.json").returncode == 0


def test_large_inputs_without_the_compiler():
    code = """
import numpy as np, scipy.sparse, fitline
X = np.random.default_rng(0).normal(size=(1_000_000, 10))
slopes = np.arange(1.0, 11)
estimator = fitline.LinearRegression().fit(X, X @ slopes)
np.testing.assert_allclose(estimator.predict(X), X @ slopes, atol=1e-9)
sparse = scipy.sparse.csr_array(X[:300_000])
np.testing.assert_allclose(estimator.fit(sparse, sparse @ slopes).coef_, slopes)
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)


def test_on_windows_only_files_are_patterns(tmp_path, monkeypatch, random):
    monkeypatch.chdir(tmp_path)
    for module in (typer.core, options):
        monkeypatch.setattr(module, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    for name in ("part1.csv", "part2.csv", "part[1].txt", "part1.txt", "a-club"):
        write_table(tmp_path / name, {column: random.normal(size=len(name)) for column in "aby"})
    result = run("fit", "part*.csv", "part[1].txt", "--add", "a*b", "--no-checks", "--json").json()
    assert result["rows"]["read"] == len("part1.csvpart2.csvpart[1].txt")
    assert result["coefficients"][-1]["term"] == "a*b"
    assert run("fit", "none*.csv").refused("none*.csv")

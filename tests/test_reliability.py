"""Living inside other people's processes, pipes and folders."""

import ast
import multiprocessing
import os
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import HOUSES, ROOT, linear_data, write_table
from threadpoolctl import threadpool_info, threadpool_limits

import fitline

COMMAND = [sys.executable, "-m", "fitline"]


def large_fit(seed):
    return fitline.LinearRegression().fit(*linear_data(np.random.default_rng(seed), 120_000, 18)).coef_.tolist()


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment, check=True
    ).stdout


def test_eight_threads_give_the_serial_answer_and_restore_blas():
    with threadpool_limits(3, user_api="blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(8) as pool:
            found = list(pool.map(large_fit, range(8)))
        assert [each for each in threadpool_info() if each["filepath"] in {one["filepath"] for one in before}] == before
    assert found == [large_fit(seed) for seed in range(8)]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes_give_the_serial_answer(method):
    right = [large_fit(0), large_fit(1)]
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.map_async(large_fit, [0, 1]).get(120) == right


def test_a_small_job_loads_no_heavy_library():
    fits = f"fitline.fit({HOUSES!r}); fitline.fit_each({HOUSES!r}, by='district')"
    code = f"import fitline, sys; {fits}; print(*sys.modules)"
    assert not {"numba", "sklearn", "pandas", "matplotlib", "scipy.stats", "rs_chardet", "dask"} & set(
        python(code).split()
    )


def test_it_works_where_no_cache_can_be_written():
    # Root can write anywhere, so numba is told to look only where a notebook would keep its cache.
    code = "import fitline, numpy as np; x = np.arange(3e6); y = 2 * x + x % 2 * 1e6\n"
    code += "print(fitline.fit(x[:, None], y, checks=False).result.coefficients[1].estimate)"
    assert float(python(code, NUMBA_CACHE_LOCATOR_CLASSES="IPythonCacheLocator", HOME="/dev/null")) == pytest.approx(
        2, abs=1e-5
    )


@pytest.mark.parametrize(("shape", "degree"), [((1_000_000, 20), 1), ((300_000, 6), 3)])
def test_fitting_copies_neither_the_input_nor_its_powers(random, shape, degree):
    X, y = linear_data(random, *shape)
    fitline.fit(X, y, degree=degree, checks=False)
    tracemalloc.start()
    fitline.fit(X, y, degree=degree)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6


def test_a_closed_pipe_gives_no_traceback(tmp_path):
    fitline.fit(HOUSES).save(tmp_path / "m.json")
    for arguments in (["fit", HOUSES], ["predict", tmp_path / "m.json", HOUSES]):
        with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.close()
            assert process.stderr.read() == b""


def test_ctrl_c_ends_a_long_fit_and_leaves_no_file(random, tmp_path):
    path = write_table(tmp_path / "t.csv", {f"c{place}": random.integers(0, 9, 400_000) for place in range(9)})
    code = """
import signal
from fitline.cli.main import script
from fitline.summary.summarise import Summariser
signal.signal(signal.SIGINT, signal.default_int_handler)
summarise = Summariser.__call__
Summariser.__call__ = lambda *arguments: print("summing", flush=True) or summarise(*arguments)
script()
"""
    command = [sys.executable, "-c", code, "fit", path, "--degree", "6", "--save", tmp_path / "m.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"summing")
        process.send_signal(signal.SIGINT)
        # The whole fit takes minutes, so this bound only tells stopping from finishing.
        assert (process.wait(15), process.stderr.read().strip()) == (130, b"")
    assert os.listdir(tmp_path) == ["t.csv"]


LAYERS = [
    "version",
    "support",
    "options",
    "passes",
    "tables",
    "terms",
    "summary",
    "solvers",
    "inference",
    "validation",
    "search",
    "checks",
    "model",
    "pipeline",
    "render",
    "api",
    "estimators",
    "cli",
]


def test_imports_run_one_way():
    source = ROOT / "src" / "fitline"
    for path in set(source.rglob("*.py")) - {source / "__init__.py", source / "__main__.py"}:
        own = path.relative_to(source).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "fitline":
                for other in node.module.split(".")[1:2] or [name.name for name in node.names]:
                    assert LAYERS.index(other) <= LAYERS.index(own), f"{path.name} imports {other}"

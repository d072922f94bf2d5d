import gc
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Text wraps at the terminal's width, which readline hands down to xdist's workers as 80.
os.environ["COLUMNS"] = "100"
# Those workers share the cores, so an idle thread of theirs should sleep at once, and not spin.
os.environ |= {"OPENBLAS_THREAD_TIMEOUT": "4", "OMP_WAIT_POLICY": "passive"}


def pytest_collection_finish():
    """The peers' modules are millions of objects, which every full collection would visit."""
    gc.freeze()


@pytest.fixture
def public_data():
    folder = os.environ.get("FITLINE_TEST_DATA")
    if not folder:
        pytest.skip("set FITLINE_TEST_DATA to the folder of public data sets")
    return Path(folder)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def small_parts(monkeypatch):
    """Cuts arrays, frames and text files into many small parts."""
    from fitline.tables.sources import arrays, frames

    def ranges(rows, columns):
        return (slice(start, start + 37) for start in range(0, max(rows, 1), 37))

    monkeypatch.setattr(arrays, "_LEAST_ROWS", 37)  # up to this, an array is one part without asking for ranges
    monkeypatch.setattr(arrays, "row_ranges", ranges)
    monkeypatch.setattr(frames, "row_ranges", ranges)
    monkeypatch.setattr("fitline.tables.sources.delimited.PART_BYTES", 1500)


@pytest.fixture
def compiled(monkeypatch):
    """Sends even small inputs to the compiled loops."""
    monkeypatch.setattr("fitline.summary.summarise.COMPILED_CELLS", 1)

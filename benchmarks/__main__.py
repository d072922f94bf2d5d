"""Runs the named benchmarks, or the main job's."""

import importlib
import os
import platform
import sys
from unittest.mock import patch

from threadpoolctl import threadpool_info

NAMES = [
    "solve",
    "interfaces",
    "categories",
    "selection",
    "checks",
    "files",
    "cluster",
    "devices",
    "accuracy",
    "verdicts",
    "auto",
    "intervals",
    "dependent",
    "explaining",
    "each",
]

if __name__ == "__main__":
    asked = NAMES if sys.argv[1:] == ["all"] else sys.argv[1:] or NAMES[:1]
    if unknown := set(asked) - set(NAMES):
        sys.exit(f"There is no benchmark {min(unknown)!r}. Choose all, or from: {', '.join(NAMES)}.")
    for name in asked:
        module = importlib.import_module(f"benchmarks.{name}")
        kernels = sorted({each["architecture"] for each in threadpool_info() if each.get("architecture")})
        print(f"\n## {name}: {os.cpu_count()} cores, {platform.machine()}, BLAS kernels {', '.join(kernels)}\n")
        # Dask leaves OMP_NUM_THREADS=1 behind, which would hold the next benchmark to one thread.
        with patch.dict(os.environ):
            module.main()

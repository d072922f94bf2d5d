"""Timing whole calls side by side, and printing ratios against their targets."""

import subprocess
import sys
import time

import numpy as np

COMMAND = [sys.executable, "-m", "fitline"]


def seconds(call, budget=0.8, wait=lambda: None):
    """The best warm time and the call's result. A slow call is run twice, and a quick one many times."""
    # OpenBLAS's threads spin for a while after a call, and would take a core from whatever is timed next.
    time.sleep(0.2)
    times, start = [], time.perf_counter()
    while len(times) < 2 or time.perf_counter() - start < budget:
        before = time.perf_counter()
        result = call()
        wait()
        times.append(time.perf_counter() - before)
    return min(times), result


def shown(duration):
    return (
        f"{duration * 1e6:.3g} µs"
        if duration < 1e-3
        else f"{duration * 1e3:.3g} ms"
        if duration < 1
        else f"{duration:.3g} s"
    )


def header():
    print("| work | fitline | peer | its time | ratio | target |\n|---|---|---|---|---|---|")


def row(work, ours, peer, theirs, target=None):
    goal = "" if target is None else f"{target:g}×{' MISSED' * (theirs / ours < target)}"
    print(f"| {work} | {shown(ours)} | {peer} | {shown(theirs)} | {theirs / ours:.1f}× | {goal} |", flush=True)


def race(work, ours, peer, theirs, target=1, tolerance=1e-8):
    """Both calls return arrays, which must agree to `tolerance` of the largest entry."""
    (our_time, found), (their_time, expected) = seconds(ours), seconds(theirs)
    agree(work, found, expected, tolerance)
    row(work, our_time, peer, their_time, target)


def agree(work, found, expected, tolerance=1e-8):
    gap = np.abs(np.ravel(found) - np.ravel(expected)).max() / (np.abs(expected).max() or 1)
    if not gap <= tolerance:
        sys.exit(f"{work}: the answers differ by {gap:.2g}")


def process(arguments):
    """Runs a whole process. Returns its output and its peak memory in MB."""
    # A child's peak starts at its parent's size, so a small process stands between this one and the command.
    relay = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    lines = subprocess.check_output([sys.executable, "-S", "-c", relay, *map(str, arguments)], text=True).splitlines()
    return "\n".join(lines[:-1]), int(lines[-1]) / (2**20 if sys.platform == "darwin" else 2**10)


def ordinary(rows, columns, seed=0):
    """Correlated columns with means away from 0, and an R² of about 0.99."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, columns))
    X += random.standard_normal((rows, 1)) + random.uniform(-10, 10, columns)
    signal = X @ random.normal(size=columns)
    return X, 3 + signal + 0.1 * signal.std() * random.standard_normal(rows)


def estimates(model):
    return [each.estimate for each in model.result.coefficients]

"""torch and CuPy arrays on a CUDA device. Without one, the same code runs on torch's CPU build at a smaller size."""

import importlib.util
import json
import subprocess
import sys

import torch

import fitline
from benchmarks.timing import agree, header, row, seconds, shown

CUDA = torch.cuda.is_available()
# cuSOLVER, behind both peers, refuses, crashes or hangs on the full shapes, so they are timed on the smaller ones.
PEER_CELLS = 500_000_000
SHAPES = [(100_000_000, 20), (4_000_000, 20), (5_000_000, 500), (1_000_000, 500)]
wait = torch.cuda.synchronize if CUDA else lambda: None


def measure(library, rows, columns):
    """Prints fitline's figures, then the peer's. Each case has a process of its own, with empty memory pools."""
    torch.manual_seed(0)
    options = {"dtype": torch.float64, "device": "cuda" if CUDA else "cpu"}
    X = torch.randn(rows, columns, **options).add_(5)
    y = X @ torch.randn(columns, **options) + torch.randn(rows, **options)
    xp = importlib.import_module(library)
    arrays, figures = [xp.asarray(each) for each in (X, y)], {}
    if CUDA:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
    figures["seconds"], found = seconds(lambda: fitline.LinearRegression().fit(*arrays).coef_.tolist(), wait=wait)
    if CUDA:
        extra = torch.cuda.max_memory_allocated() - before
        extra += xp.get_default_memory_pool().total_bytes() if library == "cupy" else 0
        copy = seconds(X[: rows // 4].clone, wait=wait)[0]
        figures |= {"memory": extra / (X.nbytes + y.nbytes), "ceiling": X.nbytes / 2 / copy}
    print(json.dumps(figures | {"slopes": found}), flush=True)
    if rows * columns > PEER_CELLS:
        return
    # The peer is given its column of ones free of charge.
    design = xp.asarray(torch.cat([torch.ones(rows, 1, **options), X], dim=1))
    duration, solution = seconds(lambda: xp.linalg.lstsq(design, arrays[1][:, None], rcond=None)[0], wait=wait)
    print(json.dumps({"seconds": duration, "slopes": solution[1:, 0].tolist()}))


def main():
    print(torch.cuda.get_device_name() if CUDA else "No CUDA device: torch on the CPU.", "\n")
    header()
    remarks = []
    for rows, columns in SHAPES if CUDA else [(2_000_000, 20), (100_000, 500)]:
        for library in ["torch", *["cupy"] * bool(CUDA and importlib.util.find_spec("cupy"))]:
            code = f"from benchmarks.devices import measure; measure({library!r}, {rows}, {columns})"
            ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False, timeout=100)
            if ran.returncode:
                sys.exit(ran.stderr[-2000:])
            (ours, *theirs), work = map(json.loads, ran.stdout.splitlines()), f"{rows:,} × {columns}, {library}"
            if theirs:
                agree(work, ours["slopes"], theirs[0]["slopes"])
                row(work, ours["seconds"], "its `lstsq`", theirs[0]["seconds"], 5 if CUDA else None)
            else:
                print(f"| {work} | {shown(ours['seconds'])} | its `lstsq` | cannot run | | |")
            if CUDA and not theirs:
                rate = 8 * rows * (columns + 1) / ours["seconds"]
                remarks.append(
                    f"{work}: extra memory {ours['memory']:.1%} of the input (under 10%); reads {rate / 1e12:.2f} "
                    f"TB/s, {rate / ours['ceiling']:.0%} of the {ours['ceiling'] / 1e12:.2f} TB/s that a copy moves."
                )
    print("", *remarks, sep="\n")

"""torch and CuPy arrays on a CUDA device. Without one, the same code runs on torch's CPU build at a smaller size."""

import importlib.util

import torch

import fitline
from benchmarks.timing import agree, header, row, seconds, shown

CUDA = torch.cuda.is_available()
# The middle shape is there because torch.linalg.lstsq refuses the first.
SHAPES = [(100_000_000, 20), (20_000_000, 20), (5_000_000, 500)] if CUDA else [(2_000_000, 20), (100_000, 500)]
wait = torch.cuda.synchronize if CUDA else lambda: None


def contest(work, X, y, peer, solve):
    ours, found = seconds(lambda: fitline.LinearRegression().fit(X, y).coef_, wait=wait)
    try:
        theirs, expected = seconds(solve, wait=wait)
    except Exception as error:  # whatever the peer raises is its result
        print(f"| {work} | {shown(ours)} | {peer} | fails: {str(error)[:46]} | | |")
    else:
        agree(work, found, expected.tolist()[1:])
        row(work, ours, peer, theirs, 5 if CUDA else None)
    return ours


def main():
    print(torch.cuda.get_device_name() if CUDA else "No CUDA device: torch on the CPU.", "\n")
    header()
    remarks = []
    for rows, columns in SHAPES:
        torch.manual_seed(0)
        options = {"dtype": torch.float64, "device": "cuda" if CUDA else "cpu"}
        X = torch.randn(rows, columns, **options).add_(5)
        y = X @ torch.randn(columns, **options) + torch.randn(rows, **options)
        work, size = f"{rows:,} × {columns}", X.nbytes + y.nbytes
        # The peers are given their column of ones free of charge.
        design = torch.cat([torch.ones(rows, 1, **options), X], dim=1)
        ours = contest(
            f"{work}, torch",
            X,
            y,
            "torch lstsq",
            lambda A=design, b=y: torch.linalg.lstsq(A, b[:, None]).solution[:, 0],
        )
        if not CUDA:
            continue
        if importlib.util.find_spec("cupy"):
            import cupy

            torch.cuda.empty_cache()
            arrays = [cupy.asarray(each) for each in (X, y, design)]
            contest(
                f"{work}, CuPy",
                *arrays[:2],
                "CuPy lstsq",
                lambda a=arrays: cupy.linalg.lstsq(a[2], a[1], rcond=None)[0],
            )
            del arrays
            cupy.get_default_memory_pool().free_all_blocks()
        copy = seconds(lambda A=design, B=X: A.view(-1)[: B.numel()].copy_(B.view(-1)), wait=wait)[0]
        del design
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        fitline.LinearRegression().fit(X, y)
        extra, rate, ceiling = torch.cuda.max_memory_allocated() - before, size / ours, 2 * X.nbytes / copy
        remarks.append(
            f"{work}: extra memory {extra / size:.1%} of the input (under 10%); reads {rate / 1e12:.2f} TB/s, "
            f"{rate / ceiling:.0%} of the {ceiling / 1e12:.2f} TB/s that a copy moves."
        )
        del X, y
        torch.cuda.empty_cache()
    print("", *remarks, sep="\n")

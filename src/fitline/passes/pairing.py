"""Cutting a Dask collection, and what is given beside it, into partitions of the same rows. Labels play no part."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np

from fitline.passes.cluster import thread_settings
from fitline.support.devices import is_a
from fitline.support.errors import FitlineError

# Dask's tasks that put rows in the order in which they happen to arrive: after shuffle, merge, set_index and the like.
_SHUFFLES = ("diskshuffle-", "p2pshuffle-", "hash-join-transfer-")


def is_shuffled(columns: Sequence[Any]) -> bool:
    """Whether the order of the rows is left to chance. It must then be one and the same chance for all columns."""
    shuffles = [_shuffles(each) for each in columns if each is not None]
    if any(each != shuffles[0] for each in shuffles):
        raise FitlineError(
            "The rows of X cannot be paired with those of the target or the weights: Dask shuffles them apart, in "
            "another order each time. Take all from one Dask frame, after its last shuffle, merge or sort, and "
            "call persist() on that frame before making arrays of it."
        )
    return bool(shuffles[0])


def _shuffles(column: Any) -> set[str]:
    keys = column.__dask_graph__() if dask.is_dask_collection(column) else ()
    return {key[0] for key in keys if isinstance(key, tuple) and str(key[0]).startswith(_SHUFFLES)}


def paired(columns: Sequence[Any], *, held: bool, counted: bool) -> list[tuple[Any, ...]]:
    """For each partition of the first column, a piece of every column: delayed, or as it is if it is not Dask's.

    With `held` the pieces are computed now, and kept. Unless they are `counted`, partitions that are as many are
    taken to be as long.
    """
    is_alone = sum(map(dask.is_dask_collection, columns)) == 1
    blocks = [_blocks(each, is_alone, held) for each in columns]
    if held:
        (blocks,) = dask.persist(blocks, optimize_graph=False, **thread_settings())
    given = [place for place, each in enumerate(columns) if each is not None]
    is_known = all(_has_known_chunks(columns[place]) for place in given)
    if counted or is_known or any(len(blocks[place]) != len(blocks[0]) for place in given):
        lengths = [_lengths(columns[place], blocks[place]) for place in given]
        (lengths,) = dask.compute(lengths, optimize_graph=False, **thread_settings())
        for place, own in zip(given[1:], lengths[1:], strict=True):
            blocks[place] = _recut(columns[place], blocks[place], own, lengths[0])
    pieces = [blocks[place] if place in given else [None] * len(blocks[0]) for place in range(len(columns))]
    return list(zip(*pieces, strict=True))


def by_rows(array: Any) -> Any:
    return array if array.ndim == 1 or array.numblocks[1] == 1 else array.rechunk({1: -1})


def _blocks(column: Any, is_alone: bool, held: bool) -> list[Any]:
    """Optimising gives each collection a copy of its own of the steps that they share, random ones too.

    Frames need it to read only their columns, so they go without it only once their rows are known to move.
    """
    if is_a(column, "dask.array", "Array"):
        return list(by_rows(column).to_delayed(optimize_graph=is_alone).ravel())
    return column.to_delayed(optimize_graph=is_alone or not held) if dask.is_dask_collection(column) else []


def _lengths(column: Any, blocks: list[Any]) -> list[Any]:
    if not blocks:
        return [len(column)]
    return list(column.chunks[0]) if _has_known_chunks(column) else [block.shape[0] for block in blocks]


def _has_known_chunks(column: Any) -> bool:
    return is_a(column, "dask.array", "Array") and not np.isnan(column.shape[0])


def _recut(column: Any, blocks: list[Any], lengths: list[int], wanted: list[int]) -> list[Any]:
    if sum(lengths) != sum(wanted):
        raise FitlineError(
            f"X has {sum(wanted):,} rows, but the target or the weights have {sum(lengths):,}. "
            "Give one value for each row."
        )
    ranges = list(pairwise(accumulate(wanted, initial=0)))
    if not blocks:
        return [getattr(column, "iloc", column)[start:stop] for start, stop in ranges]
    if lengths == wanted:
        return blocks
    starts, pieces = list(accumulate(lengths[:-1], initial=0)), []
    for start, stop in ranges:
        first, last = bisect_right(starts, start) - 1, bisect_right(starts, max(start, stop - 1))
        rows = slice(start - starts[first], stop - starts[first])
        pieces.append(dask.delayed(_rows_of)(rows, *blocks[first:last]))
    return pieces


def _rows_of(rows: slice, *blocks: Any) -> Any:
    if hasattr(blocks[0], "iloc"):
        import pandas

        return pandas.concat(blocks).iloc[rows]
    return (np.ma.concatenate if any(map(np.ma.isMaskedArray, blocks)) else np.concatenate)(blocks)[rows]

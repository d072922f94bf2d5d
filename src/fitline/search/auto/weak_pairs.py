"""Pairs that are too weak to prove one by one, but that predict when they are taken together and shrunk hard.

The residuals do not choose them, so none is flattered by chance: they are the pairs of the columns that matter most.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fitline.search.auto import blocks, screening, stages
from fitline.search.auto.axes import ColumnAxis
from fitline.search.auto.blocks import TermBlock
from fitline.search.auto.evidence import clear
from fitline.search.auto.offering import offer_together
from fitline.search.auto.trial import Trial

_FREQUENCY = 3.0  # the highest: finer detail of so weak an effect cannot be learned
_MOST_TERMS = 400  # which bounds the time
_SEVERAL = 2  # proven pairs, from which further ones are likely and need no evidence
_BESIDE_SHAPES = 2.0  # the evidence that they need together, where the table is already known not to be linear
_VISIBLE = 0.03  # residual SDs: a pair that adds less is not worth reading about


def add(trial: Trial, axes: Sequence[ColumnAxis]) -> None:
    """In the places that the proven pairs leave."""
    proven = stages.pairs_in(trial.blocks)
    if trial.df < stages.ROWS_TO_PAIR:
        return
    needed = -np.inf if len(proven) >= _SEVERAL else _BESIDE_SHAPES if stages.is_bent(trial) else clear(1)
    offer_together(trial, _likeliest(trial, axes, proven), needed, _VISIBLE)


def _likeliest(trial: Trial, axes: Sequence[ColumnAxis], proven: set[frozenset[ColumnAxis]]) -> list[TermBlock]:
    sizes: dict[ColumnAxis, float] = defaultdict(float)
    for block, size in zip(trial.every_block, trial.sizes(), strict=True):
        for axis in block.axes:
            sizes[axis] += size
    pool = [axis for axis in stages.pairable(trial, axes) if axis in sizes]
    found: list[TermBlock] = []
    for pair in sorted(combinations(pool, 2), key=lambda each: -sizes[each[0]] * sizes[each[1]]):
        if len(found) + len(proven) >= stages.MOST_PAIRS or sum(map(len, found)) >= _MOST_TERMS:
            break
        if frozenset(pair) not in proven and not screening.is_one_column(*pair):
            found.append(blocks.pair(*pair, is_fine=False).coarser(_FREQUENCY))
    return found

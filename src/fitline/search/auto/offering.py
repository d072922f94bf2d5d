"""Offering blocks to a trial, which takes those that have evidence beside what it holds."""

import heapq
from collections.abc import Callable, Sequence

import numpy as np

from fitline.search.auto.blocks import TermBlock, spans_of
from fitline.search.auto.evidence import best_penalty, weak_penalty
from fitline.search.auto.trial import Offered, Trial
from fitline.support.devices import Array


def offer(
    trial: Trial, blocks: Sequence[TermBlock], needed: Callable[[TermBlock, list[TermBlock]], float]
) -> list[TermBlock]:
    """Add the best-supported block, again and again, while one has the evidence `needed` after those taken.

    Taking one block seldom helps another, so a block is weighed again only when its last evidence leads, and would
    be enough.
    """
    if not blocks:
        return []
    new, spans, rss = trial.offered(blocks), spans_of(blocks), trial.rss
    gram, products = _beyond(trial, new)
    chosen: dict[int, float] = {}  # the blocks' places, with their penalties
    swept, floor = np.empty((0, len(gram))), 1e-9 * rss
    queue = [(-np.inf, place) for place in range(len(blocks))]
    while queue:
        last, place = heapq.heappop(queue)
        wanted = needed(blocks[place], [blocks[each] for each in chosen])
        if -last < wanted or wanted == np.inf:
            continue
        span = spans[place]
        squares, directions = np.linalg.eigh(gram[span, span] - swept[:, span].T @ swept[:, span])
        is_real = squares > trial.least
        squares, directions = squares[is_real], directions[:, is_real]
        evidence, penalty = best_penalty(squares, products[span] @ directions, rss, trial.df)
        if queue and evidence < -queue[0][0]:
            heapq.heappush(queue, (-evidence, place))
        elif len(squares) and evidence >= wanted:
            chosen[place] = penalty
            whitener = directions / np.sqrt(squares + penalty)
            added, shares = whitener.T @ (gram[span] - swept[:, span].T @ swept), products[span] @ whitener
            swept, products = np.concatenate([swept, added]), products - shares @ added
            rss = max(rss - float(shares @ shares), floor)
    return trial.take(new, chosen)


def offer_together(trial: Trial, blocks: Sequence[TermBlock], needed: float, visible: float) -> None:
    """If they have the evidence `needed` under one penalty, add those that reach `visible` residual SDs."""
    if not blocks:
        return
    new = trial.offered(blocks)
    left, products = _beyond(trial, new)
    squares, directions = np.linalg.eigh(left)
    squares, products = squares.clip(min=0), products @ directions
    evidence, penalty = weak_penalty(squares, products, trial.rss / trial.df, len(blocks))
    if evidence >= needed:
        coefficients = directions @ (products / (squares + penalty))
        effects = (coefficients[span] @ new.own[span, span] @ coefficients[span] for span in spans_of(blocks))
        least = visible**2 * np.sum(trial.observed_residuals**2)
        trial.take(new, {place: penalty for place, effect in enumerate(effects) if effect > least})


def _beyond(trial: Trial, new: Offered) -> tuple[Array, Array]:
    """The cross-products of what the model leaves of the new terms, and their products with the residuals."""
    cross = new.cross - (trial.level_sums * trial.level_shares) @ new.level_sums.T if trial.wide else new.cross
    explained = (trial.whitener.T @ cross).astype(new.terms.dtype)
    left = (new.own - explained.T @ explained).astype(np.float64)
    if trial.wide:
        left -= (new.level_sums * trial.level_shares) @ new.level_sums.T
    return left, new.terms @ trial.residuals.astype(new.terms.dtype)

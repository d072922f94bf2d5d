"""The search's three stages: lines and categories; then curves, steps and codes; then pairs.

A stage adds nothing unless one of its blocks has clear evidence. After that its other blocks may enter on little, to
be shrunk: on real tables, many weak effects together predict better than the few that could be proved.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from fitline.search.auto import blocks, screening
from fitline.search.auto.axes import ColumnAxis, LevelAxis, NumberAxis, is_time
from fitline.search.auto.blocks import TermBlock
from fitline.search.auto.evidence import best_penalty, clear
from fitline.search.auto.offering import offer
from fitline.search.auto.trial import Trial
from fitline.search.auto.tuning import tune
from fitline.support.devices import Array
from fitline.terms.kinds.category import Category

MOST_PAIRS = 20
WIDE_LEVELS = 5000  # of the widest category; rarer ones fall back to the average
_MOST_CURVES, _MOST_CODES, MOST_PAIRED = 40, 4, 80  # columns that are tried
_PAIR_ROUNDS, _PAIRS_OFFERED, _PAIRS_TAKEN = 3, 14, 8
ROWS_TO_PAIR = 30  # on fewer, one pair has nearly a term for each row
_LUCKY_ROWS = 300  # on so many, about half of a chosen pair's variance is the luck that had it chosen
_PAIR_TERMS = 1000  # in all, which bounds the search's time
# The evidence that a block needs in an open stage. A step is the best of many cuts, and can isolate a few rows.
_ORDINARY, _FINE, _CODES, STEP_EVIDENCE = -2.0, 3.0, 8.0, 25.0
_PER_CODE = 0.1  # further evidence for each level, since many levels are hard to read
_OVER_CHANCE = 1.5  # between what a useless block explains on average, and what AIC asks
_ROUNDING = 1e-7  # a share of the largest effect
_TO_REFINE = 15.0  # the evidence of a curve or a pair from which a finer one is tried
# Evidence grows with the rows. This much more is needed for each, which is the share of the squared error that a block
# must remove to be worth reading about. A curve asks most, since it takes the place of a plain slope.
_PER_ROW = {"line": 2.5e-4, "levels": 2.5e-4, "step": 1e-3, "pair": 1e-3, "curve": 2e-3}


def _is_code(block: TermBlock) -> bool:
    return block.kind == "levels" and isinstance(block.axes[0].expression, Category)


def _needed(trial: Trial, block: TermBlock) -> float:
    least = STEP_EVIDENCE if block.kind == "step" else _FINE if block.is_fine else _ORDINARY
    if _is_code(block):
        least = _CODES + _PER_CODE * min(len(block), blocks.LISTED_LEVELS)
    return max(least, _ORDINARY + _PER_ROW[block.kind] * len(trial.rows))


def is_bent(trial: Trial) -> bool:
    """Whether it has more than lines and categories."""
    return any(block.kind in ("curve", "step", "pair") for block in trial.blocks)


def _shaped(found: Sequence[TermBlock]) -> set[tuple[str, ...]]:
    """The columns that have more than a line."""
    shapes = (block for block in found if block.kind in ("curve", "step") or _is_code(block))
    return {block.axes[0].expression.sources() for block in shapes}


def _shape_gate(trial: Trial, count: int, block: TermBlock, taken: list[TermBlock]) -> float:
    found = _shaped([*trial.every_block, *taken])
    if block.kind == "line":
        return max(_needed(trial, block), _FINE)
    return max(_needed(trial, block), clear(count, len(found)) if found else clear(2 * count))


def prune(trial: Trial, *, rounds: int = 6, is_last: bool = False) -> None:
    """Drop the blocks that lack evidence. The line and the levels of a column stay while it has a curve or a pair.

    At the last, a column that has one block goes too if that explains no more than chance would.
    """
    for _ in range(rounds):
        margins = _margins(trial, is_last)
        lacking = [place for place in np.argsort(margins, kind="stable") if margins[place] < 0]
        if not lacking:
            return
        # Two blocks may each make the other needless. Then together they lose far more than apart, and fewer go.
        apart = np.cumsum([trial.loss(trial.terms_of(place))[0] + trial.rss / len(trial.rows) for place in lacking])
        while len(lacking) > 1:
            together, _ = trial.loss(np.concatenate([trial.terms_of(place) for place in sorted(lacking)]))
            if together <= 1.5 * apart[len(lacking) - 1]:
                break
            lacking = lacking[: len(lacking) // 2]
        trial.keep(~np.isin(np.arange(len(margins)), lacking))


def _margins(trial: Trial, is_last: bool) -> Array:
    """Below 0 for each block that should go."""
    uses = Counter(axis for block in trial.blocks for axis in block.axes)
    built_on = {axis for block in trial.blocks if block.kind in ("curve", "pair") for axis in block.axes}
    margins = np.full(len(trial.blocks), np.inf)
    for place, block in enumerate(trial.blocks):
        if block.kind == "given" or (block.kind in ("line", "levels") and block.axes[0] in built_on):
            continue
        margins[place] = trial.evidence(place) - _needed(trial, block)
        if is_last and uses[block.axes[0]] == 1:
            margins[place] = min(margins[place], trial.over_chance(place) - _OVER_CHANCE)
    return margins


def drop_rounding(trial: Trial) -> None:
    """Drop the blocks that add only rounding, as the idle columns of an exact fit do."""
    sizes = trial.sizes()
    least = _ROUNDING * max(sizes, default=0.0)
    kept = [block.kind == "given" or size >= least for block, size in zip(trial.blocks, sizes, strict=False)]
    if not all(kept):
        trial.keep(np.array(kept))


def add_lines(trial: Trial, lines: Sequence[TermBlock], axes: Sequence[ColumnAxis]) -> None:
    """They all enter at once, with the categories, since columns that overlap may tell only together.

    Lines that outnumber the rows enter one by one, if any stands out.
    """
    if len(lines) > trial.df and offer(trial, lines, lambda _, taken: clear(len(lines), len(taken))):
        lines = ()
    start = trial.snapshot()
    categories = [axis for axis in axes if isinstance(axis, LevelAxis)]
    looks = {axis: screening.of_levels(trial, axis.codes) for axis in categories if not trial.can_list(axis.size)}
    wide = max(looks, key=looks.__getitem__, default=None)
    added = [*lines, *(blocks.levels(axis) for axis in categories if axis is not wide)]
    trial.add(added, [float(len(added))] * len(added))
    if wide:
        evidence, penalty = screening.of_levels(trial, wide.codes)
        if max(evidence, looks[wide][0]) >= _CODES:
            trial.widen(blocks.levels(wide, WIDE_LEVELS), penalty)
    if added and trial.wide is start.wide and not _is_clear(start, trial, added):
        trial.restore(start)
    tune(trial, 3)


def _is_clear(start: Trial, trial: Trial, added: Sequence[TermBlock]) -> bool:
    """Whether one block has clear evidence alone, or all have it together under one penalty."""
    first = len(start.terms)
    products, gram = trial.terms[first:] @ start.residuals, trial.within_levels()[first:, first:]
    spans = [*blocks.spans_of(added), slice(None)]
    for span in spans:
        squares, directions = np.linalg.eigh(gram[span, span])
        evidence, _ = best_penalty(squares.clip(min=0), products[span] @ directions, start.rss, start.df)
        if evidence >= clear(len(added) if span.stop else 1):
            return True
    return False


def _offer_new(
    trial: Trial, offered: Sequence[TermBlock], needed: Callable[[TermBlock, list[TermBlock]], float]
) -> list[TermBlock]:
    present = {block.key for block in trial.every_block}
    return offer(trial, [block for block in offered if block.key not in present], needed)


def _refinable(trial: Trial, kind: str) -> list[TermBlock]:
    evidence = {block: trial.evidence(place) for place, block in enumerate(trial.blocks) if block.kind == kind}
    return [block for block in sorted(evidence, key=lambda each: -evidence[each]) if evidence[block] > _TO_REFINE]


def add_shapes(trial: Trial, axes: Sequence[ColumnAxis], lines: Sequence[TermBlock] = ()) -> list[TermBlock]:
    """Curves, steps, and whole numbers as categories. `lines` may come back, if they were dropped."""
    numbers = [axis for axis in axes if isinstance(axis, NumberAxis) and axis.size > 1 and not axis.is_time]
    is_open = is_bent(trial)
    needed = partial(_shape_gate, trial, len(numbers))
    curved = screening.likely_curves(trial, numbers, _MOST_CURVES)
    strong = {block.axes[0] for block in _refinable(trial, "curve")} if is_open else set()
    offered = [blocks.curve(axis, is_fine=False) for axis in curved]
    offered += lines if is_open and len(lines) <= trial.df else ()
    offered += [blocks.curve(axis, is_fine=True) for axis in curved if axis in strong and axis.size > 4]
    offered += [blocks.step(axis, cut) for axis in curved for cut in screening.likely_cut(trial, axis)]
    codes = screening.likely_codes(trial, numbers, _CODES / 2)[:_MOST_CODES]
    taken = _offer_new(trial, offered + [blocks.levels(axis) for axis in codes if trial.can_list(axis.size)], needed)
    for axis in (axis for axis in codes if not trial.can_list(axis.size)):
        block, (evidence, penalty) = blocks.levels(axis, WIDE_LEVELS), screening.of_levels(trial, axis.codes)
        if evidence >= needed(block, taken):
            trial.widen(block, penalty)
            taken.append(block)
    return taken


def pairs_in(found: Sequence[TermBlock]) -> set[frozenset[ColumnAxis]]:
    return {frozenset(block.axes) for block in found if block.kind == "pair"}


def pairable(trial: Trial, axes: Sequence[ColumnAxis]) -> list[ColumnAxis]:
    """Those in the model come first. Time is in no pair, and neither are groups that are no feature."""
    features = {name for axis in axes for name in axis.expression.sources()}
    in_model = (axis for block in trial.every_block[::-1] for axis in block.axes)
    used = [axis for axis in in_model if features.issuperset(axis.expression.sources())]
    pool = dict.fromkeys([*used, *axes])
    return [axis for axis in pool if not is_time(axis)][:MOST_PAIRED]


def add_pairs(trial: Trial, axes: Sequence[ColumnAxis]) -> Iterator[None]:
    """A few at a time, so that each round looks at what the last one left. Yields after each."""
    pool = pairable(trial, axes)
    if len(pool) < 2 or trial.df < ROWS_TO_PAIR:
        return
    screen, refined = screening.Pairs(pool, trial), set()
    for done in range(_PAIR_ROUNDS + 1):
        present = pairs_in(trial.blocks)
        wanted = _PAIRS_OFFERED if len(present) < MOST_PAIRS and done < _PAIR_ROUNDS else 0
        ranked = (each for each in screen.ranked(trial) if frozenset(each) not in present)
        offered = [blocks.pair(*each, is_fine=False) for each in islice(ranked, wanted)]
        for block in _refinable(trial, "pair") if present else ():
            if block.axes not in refined and any(isinstance(axis, NumberAxis) and axis.size > 3 for axis in block.axes):
                refined.add(block.axes)
                offered.append(blocks.pair(*block.axes, is_fine=True))
        if not _offer_new(trial, offered, partial(_pair_gate, trial, present, len(pool) * (len(pool) - 1) // 2)):
            return
        tune(trial, 1)
        prune(trial, rounds=1)
        yield


def discount_pairs(trial: Trial) -> None:
    """A pair is the best of many, so it looks larger than it is, and the more so on fewer rows."""
    is_pair = np.array([block.kind == "pair" for block in trial.blocks])
    if is_pair.any():
        trial.penalties = trial.penalties * np.where(is_pair, 1 + _LUCKY_ROWS / len(trial.rows), 1.0)
        trial.solve()


def _pair_gate(
    trial: Trial, present: set[frozenset[ColumnAxis]], count: int, block: TermBlock, taken: list[TermBlock]
) -> float:
    paired = [each for each in (*trial.blocks, *taken, block) if each.kind == "pair"]
    if len(pairs_in(paired)) > min(MOST_PAIRS, len(present) + _PAIRS_TAKEN) or sum(map(len, paired)) > _PAIR_TERMS:
        return np.inf
    return max(_needed(trial, block), 0.0 if block.is_fine else clear(count, len(pairs_in(paired[:-1]))))

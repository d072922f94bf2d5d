"""`--auto`: from a design of plain columns to the design and the choice that the search finds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.inference.held_out import HeldOut
from fitline.inference.importance import Importance
from fitline.inference.metrics import Metrics
from fitline.passes import blas, progress
from fitline.search.auto import folds, nesting
from fitline.search.auto.assembly import assemble
from fitline.search.auto.axes import LevelAxis
from fitline.search.auto.building import Search
from fitline.search.auto.candidate import Candidate, Fold, straight_line
from fitline.search.auto.effects import effects, importance
from fitline.search.auto.found import Found
from fitline.search.auto.sample import Sample, draw
from fitline.search.choice import Choice, scheme_of
from fitline.solvers.shrunk import Shrunk
from fitline.support import limits
from fitline.support.errors import FitlineError, counted, quoted
from fitline.terms.design import Design
from fitline.terms.kinds.expression import ColumnName
from fitline.terms.splits import FOLDS, PART_NAMES
from fitline.terms.terms import LeftOut
from fitline.validation.scheme import Scheme

# Where the sample is under this share of the rows, ordinary folds of all of them are hardly flattered by the search.
_SMALL_SHARE = 0.2
_FEW_ROWS = 1000  # up to which a comparison searches in every round of its scheme
_TICKS = 12  # about as many as one search makes


Outer = dict[str, tuple[str, Sequence[Fold]]]  # for each held-out error, its method's name and its folds


class Built(NamedTuple):
    found: Found
    importance: tuple[Importance, ...]


def build(design: Design) -> tuple[Design, Choice, Built]:
    search = _search(design)
    sample, training = search.sample, search.sample.training
    outer = _outer_folds(design, sample) if design.options.checks else {}
    is_nested = len(training) > _SMALL_SHARE * design.data.training_rows()
    with _running(search, 1 + is_nested * sum(len(each) for _, each in outer.values())) as search:
        winner = search.run(training)
        final, terms, penalties = assemble(design, winner)
        errors = _nested(search, winner, outer if is_nested or len(terms) > limits.FOLD_TERMS else {})
        residuals = () if errors else (nesting.residuals(winner, *winner.held_out(search.folds(training))),)
        added = ", ".join(design.options.add) or "the terms that were named"
        built = Built(Found(effects(winner, added), _line_errors(sample, outer), len(training)), importance(winner))

    solver = Shrunk(penalties, winner.ceiling, winner.link, winner.is_straight_line)
    used = set(final.encoding.sources(final.encoding.names))
    unused = [name for name in design.encoding.sources(design.encoding.names) if name not in used]
    dropped = tuple(LeftOut(name, "dropped by --auto: no evidence that it helps") for name in unused)
    basis = solver.basis(terms, final.data.preview, intercept=True)
    return final, Choice(solver, 1, basis, dropped=dropped, errors=errors, residuals=residuals), built


def tested(design: Design, scheme: Scheme) -> Metrics:
    """The error of the whole search under a scheme, to set beside other models' errors."""
    search = _search(design)
    sample = search.sample
    own = folds.of_scheme(scheme, sample, sample.training, is_quick=len(sample.training) > _FEW_ROWS)
    with _running(search, len(own)) as search:
        found = nesting.predictions(search.run, own)
    if found is None:
        raise FitlineError("no fold has enough rows to search")
    return replace(nesting.metrics(sample, *found), method=scheme.name)


def _search(design: Design) -> Search:
    rows, options = design.data.training_rows(), design.options
    if rows < FOLDS:
        raise FitlineError(
            f"--auto needs at least {FOLDS} training rows to choose a model from, but there "
            f"{'is' if rows == 1 else 'are'} only {counted(rows, 'row')}. Use more rows, or leave --auto out."
        )
    if not options.intercept:
        raise FitlineError("--auto needs an intercept, which the formula leaves out. Remove its 0 or - 1.")
    sample = draw(design)
    if not np.ptp(sample.target[sample.training]):
        raise FitlineError(
            f"{quoted(design.encoding.target)} is constant, so --auto has nothing to learn. Name another --target."
        )
    # A term that the options add may grow without bound, and its exponential would explode.
    scales = (True,) if options.log_target else (False, True) if sample.least > 0 and not sample.given else (False,)
    within = partial(folds.within, design, sample)
    return Search(sample, scales, within, design.dependence.wanders, _groups(design, sample))


def _groups(design: Design, sample: Sample) -> LevelAxis | None:
    for name in design.dependence.groups[:1]:
        if name not in design.encoding.sources(design.encoding.names):
            assert sample.rows.keys is not None
            keys, codes = np.unique(sample.rows.keys[name], return_inverse=True)
            return LevelAxis(ColumnName(name), codes, tuple(map(str, keys))) if 2 * len(keys) <= len(codes) else None
    return None


@contextmanager
def _running(search: Search, times: int) -> Iterator[Search]:
    """With progress shown, and on one thread, so that the model does not depend on their number."""
    with progress.working("Searching for the model", _TICKS * times) as tick, blas.single_threaded():
        yield replace(search, tick=tick)


def _outer_folds(design: Design, sample: Sample) -> Outer:
    found: Outer = {}
    for metric in (*design.dependence.metrics, *([] if design.options.split else ["cross_validated"])):
        scheme = scheme_of(replace(design, census=replace(design.census, sums={})), metric, design.options.seed)
        every = folds.of_scheme(scheme, sample, sample.training)
        own = every if scheme.is_keyed else nesting.enough(every)
        name = f"{len(own)} of {len(every)} folds" if len(own) < len(every) else f"{len(own)}-fold"
        if metric == "later":
            name = scheme.name
        elif metric == "new_groups":
            name += f", by {design.dependence.groups[0]}"
        found[metric] = (f"nested {name}", own)
    return found


def _nested(search: Search, winner: Candidate, outer: Outer) -> dict[str, tuple[Metrics, list[HeldOut]]]:
    """Where the straight line won, the errors are its own: other rows may lead the search to quite another model."""
    errors = {}
    for metric, (method, own) in outer.items():
        of_line = winner.is_straight_line and nesting.predictions(partial(straight_line, search.sample), own)
        if found := of_line or nesting.predictions(search.run, own):
            method = method.removeprefix("nested ") if of_line else method
            metrics = replace(nesting.metrics(search.sample, *found), method=method)
            errors[metric] = (metrics, [nesting.residuals(winner, *found)])
    return errors


def _line_errors(sample: Sample, outer: Outer) -> dict[str, Metrics]:
    """On the same folds, or else on the parts of the split."""
    wanted = {metric: own for metric, (_, own) in outer.items()}
    parts = np.zeros(len(sample.target)) if sample.rows.groups is None else sample.rows.groups // FOLDS
    if parts.any() or not wanted:
        last = int(parts.max())
        wanted[PART_NAMES[last]] = [(sample.training, np.flatnonzero(parts == last))]
    found = {
        metric: nesting.predictions(partial(straight_line, replace(sample, given=None)), own)
        for metric, own in wanted.items()
    }
    return {metric: nesting.metrics(sample, *each) for metric, each in found.items() if each}

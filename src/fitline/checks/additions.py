"""What the search behind `--auto` finds in a model's residuals, as terms that can be typed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal

import numpy as np

from fitline.checks.case import Case
from fitline.checks.refits import FEW_TERMS
from fitline.checks.shortlist import likely_curved
from fitline.checks.vectors import Vectors
from fitline.search.auto import blocks, folds, screening, stages
from fitline.search.auto.axes import ColumnAxis, LevelAxis, NumberAxis
from fitline.search.auto.building import Search
from fitline.search.auto.sample import Sample, axes_of
from fitline.search.auto.trial import Trial
from fitline.support.devices import Array
from fitline.support.errors import quoted
from fitline.terms.kinds.expression import ColumnName
from fitline.terms.kinds.spline import DEFAULT_TERMS, Spline
from fitline.terms.quantiles import Distribution

_SHORTLIST = 8  # curves, and pairs, that are weighed at each look
_MOST_VECTORS, _MOST_LEVELS = 120, 600  # of a product and of a category, which the check fits without shrinking
# The squared t, or the evidence, from which a spline, a step or a category is worth the time of fitting it.
_LIKELY, _LIKELY_CODE = 7.0, 4.0
_LIKELY_CURVED = 4 * _SHORTLIST  # of very many numbers: enough for each step of the check to have a shortlist
_CODE_ROWS = 64  # that show whether a column holds whole numbers
_SEARCHED_ROWS = 2000  # for the figure of --auto, so that a default fit stays quick


@dataclass(frozen=True)
class Addition:
    kind: Literal["curve", "step", "interaction", "category"]
    columns: tuple[str, ...]
    value: str  # of its option
    vectors: Array
    tested: Array | None = None  # where that differs: as each row is scored when it is held out

    @property
    def option(self) -> str:
        return "categorical" if self.kind == "category" else "add"

    @property
    def terms(self) -> Vectors:
        return Vectors(self.vectors, self.vectors if self.tested is None else self.tested)

    @property
    def description(self) -> str:
        first, last = quoted(self.columns[0]), quoted(self.columns[-1])
        if self.kind == "interaction":
            return f"the effect of {first} depends on {last}"
        if self.kind == "category":
            return f"{first} acts as a category"
        return f"the effect of {first} {'has a step' if self.kind == 'step' else 'is curved'}"


def _products(left: Array, right: Array) -> Array:
    return np.asarray(left[:, None] * right).reshape(-1, left.shape[1])


class Additions:
    """Offers the most promising ones for a refit's residuals, and remembers those that were taken."""

    def __init__(self, case: Case) -> None:
        self.case, variables = case, case.encoding.variables
        plain = [name for name, own in case.linear_terms.items() if not variables[own[0]].expression]
        looked_at = dict.fromkeys(self._shortlisted(plain) if len(plain) > FEW_TERMS else plain)
        self.is_shortlisted = len(looked_at) < len(plain)
        self.axes = [axis for axis in self._axes(list(looked_at)) if axis.name in looked_at]
        self.numbers = [
            axis for axis in self.axes if isinstance(axis, NumberAxis) and axis.size > 1 and not axis.is_time
        ]
        products = (term for term in case.solution.basis.terms.products if len(term) > 1)
        self.in_products = {variables[each].column for term in products for each in term}
        self.taken: list[Addition] = []
        self._shapes: dict[tuple[str, bool], dict[str, Array]] = {}  # kept from one look to the next
        self.crowded: dict[str, None] = {}  # codes of too many levels to fit without shrinking
        # How many were open to the search: its p-values are multiplied by this.
        passed_over = len(plain) - len(looked_at)
        self.tests = 5 * (len(self.numbers) + passed_over) + math.comb(len(self.axes) + passed_over, 2)

    def _shortlisted(self, names: list[str]) -> list[str]:
        """Those that can be in a pair, those that may be codes or categories, and the likeliest to be curved."""
        case, places = self.case, [self.case.encoding.places[name] for name in names]
        some = case.columns[places, :_CODE_ROWS]
        is_whole = (some == np.rint(some)).all(axis=1)
        codes = [place for place, whole in zip(places, is_whole, strict=True) if whole]
        chosen = {*places[: stages.MOST_PAIRED + 1]}  # one may be the time, which is in no pair
        # A 0/1 column has no shape to find.
        for own, block in case.column_blocks(codes):
            chosen.update(np.array(own)[np.ptp(block, axis=1) > 1].tolist())
        chosen.update(likely_curved(case, places, case.refits.whole.residuals, _LIKELY_CURVED))
        return [name for name, place in zip(names, places, strict=True) if place in chosen]

    def _axes(self, names: Sequence[str]) -> Iterator[ColumnAxis]:
        columns = self.case.columns.T
        factors = [self.case.encoding.derived.get(name, ColumnName(name)) for name in names]
        return axes_of(self.case.encoding, factors, columns, columns, self.case.dependence.time)

    @cached_property
    def _sample(self) -> Sample:
        names = [self.case.encoding.names[place] for place in self.case.used_columns]
        return Sample(self.case.sample.rows, self.case.target, tuple(self._axes(names)))

    @cached_property
    def _pairs(self) -> screening.Pairs | None:
        trial = self._trial(self.case.refits.whole.residuals)
        pool = stages.pairable(trial, self.axes)
        return screening.Pairs(pool, trial) if len(pool) > 1 else None

    def _trial(self, residuals: Array) -> Trial:
        roots = self.case.refits.whole.roots
        return Trial(residuals / roots, roots**2 / np.mean(roots**2), np.arange(len(roots)))

    def of(self, residuals: Array) -> Iterator[Addition]:
        """The residuals are scaled by the roots of the weights."""
        trial = self._trial(residuals)
        shaped = {each.columns[0] for each in self.taken if each.kind != "interaction"}
        recoded = {each.columns[0] for each in self.taken if each.kind == "category"}
        touched = {name for each in self.taken for name in each.columns} | self.in_products
        numbers = [axis for axis in self.numbers if axis.name not in shaped]
        for axis in screening.likely_curves(trial, numbers, _SHORTLIST):
            yield from self._curves(axis, trial)
        untouched = [axis for axis in numbers if axis.name not in touched]
        for category in screening.likely_codes(trial, untouched, _LIKELY_CODE):
            yield from self._codes(category, trial)
        ranked = self._pairs.ranked(trial) if self._pairs else ()
        for pair in islice(ranked, 2 * _SHORTLIST):
            if recoded.isdisjoint(axis.name for axis in pair):
                yield from self._product(sorted(pair, key=lambda axis: isinstance(axis, LevelAxis)))

    def _curves(self, axis: NumberAxis, trial: Trial) -> Iterator[Addition]:
        """The simplest that might do, and splines, which run straight beyond the data where a high power would not."""
        name, is_likely = axis.name, screening.of_curve(trial, axis) > _LIKELY
        if (name, is_likely) not in self._shapes:
            self._shapes[name, is_likely] = self._shapes_of(axis, with_splines=is_likely)
        for value, vectors in self._shapes[name, is_likely].items():
            yield Addition("curve", (name,), value, vectors)
        for cut in screening.likely_cut(trial, axis, stages.STEP_EVIDENCE) if is_likely else ():
            step = blocks.step(axis, cut).values(trial.rows)
            yield Addition("step", (name,), f"{name}>{repr(cut).removesuffix('.0')}", step)

    def _shapes_of(self, axis: NumberAxis, with_splines: bool) -> dict[str, Array]:
        name, values, case = axis.name, axis.values, self.case
        found = {f"{name}^2": self._standardised(axis) ** 2}
        if case.is_positive(case.encoding.places[name]):
            found[f"log({name})"] = np.log(values)[None]
        for terms in (DEFAULT_TERMS, 2 * DEFAULT_TERMS) if with_splines and case.options.intercept else ():
            if len(axis.distinct) > terms + 1:
                spline = Spline(terms, arguments=(axis.expression,)).with_knots(Distribution.of(values))
                found[spline.name] = spline.compute(values).T
        return found

    def _codes(self, category: LevelAxis, trial: Trial) -> Iterator[Addition]:
        name = category.expression.sources()[0]
        if category.size <= _MOST_LEVELS:
            vectors = category.take(np.arange(category.size), np.arange(len(category.codes)))
            yield Addition("category", (name,), name, vectors, self._as_tested(category, vectors))
        elif screening.of_levels(trial, category.codes)[0] > stages.STEP_EVIDENCE:
            self.crowded[name] = None

    def _product(self, pair: Sequence[ColumnAxis]) -> Iterator[Addition]:
        left, right = map(self._standardised, pair)
        if len(left) * len(right) <= _MOST_VECTORS:
            names = tuple(axis.name for axis in pair)
            tested = _products(*map(self._as_tested, pair, (left, right))) if self.case.refits.keyed_scheme else None
            yield Addition("interaction", names, "*".join(names), _products(left, right), tested)

    def _as_tested(self, axis: ColumnAxis, vectors: Array) -> Array:
        return self.case.refits.as_tested(vectors, axis.codes) if isinstance(axis, LevelAxis) else vectors

    def _standardised(self, axis: ColumnAxis) -> Array:
        """With an intercept and the lower terms in the model, centring changes nothing that a product can fit."""
        raw = self.case.variables(self.case.linear_terms[axis.name])
        moved = raw - raw.mean(axis=1, keepdims=True) if self.case.options.intercept else raw
        sizes = np.abs(moved).max(axis=1, keepdims=True)
        return np.asarray(moved / np.where(sizes > 0, sizes, 1.0))

    def auto_rmse(self) -> float | None:
        """About that of --auto: some of the sample chooses the terms, and all of it then tests them as a refit is
        tested. None where the options rule --auto out."""
        if not self.case.allows(auto=True):
            return None
        sample, case = self._sample, self.case
        scheme = case.refits.keyed_scheme
        rows = np.arange(len(sample.target))
        scales = (True,) if case.encoding.log_target else (False, True) if case.is_positive(-1) else (False,)
        search = Search(sample, scales, lambda some: folds.of_scheme(scheme, sample, some) if scheme else ())
        winner = search.run(np.sort(np.random.default_rng(case.options.seed).permutation(rows)[:_SEARCHED_ROWS]))
        tested, predicted = winner.on(rows).held_out(search.folds(rows))
        return float(np.sqrt(np.average((sample.target[tested] - predicted) ** 2, weights=sample.weights[tested])))

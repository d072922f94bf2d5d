"""Everything that the checks look at. No check reads the input: they share one pass and a bounded sample."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fitline.checks.finding import TOO_FEW_ROWS, Finding, NotApplicableError
from fitline.checks.refits import FEW_TERMS, Refits
from fitline.inference.metrics import Metrics
from fitline.inference.predictor import Predictor
from fitline.inference.scored import Scored
from fitline.inference.walks import wanders
from fitline.options import Options
from fitline.solvers.solution import Solution
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.terms.dependence import Dependence
from fitline.terms.encoding import Encoding
from fitline.terms.rows import Coded, columns_of, dense
from fitline.terms.splits import PART_NAMES

_BLOCK_CELLS, _LINE_CELLS = 2**16, 8  # a block of columns stays in the cache, and takes whole cache lines of each row
_SHRUNK = 1e-12  # a share of the target's variance that the weakest penalties leave of an exact fit
NO_WORSE = 1.001  # times the held-out error, up to which a simpler model does as well
WORTHWHILE = 0.03  # the least share of held-out error that a fix must remove to be called clearly better


@dataclass(frozen=True)
class Case:
    options: Options
    solution: Solution
    predictor: Predictor
    sample: Scored  # of the training rows; all of them, in a small input
    metrics: Mapping[str, Metrics]
    watched: Mapping[str, Any]  # what each check's watcher gathered from every row
    labels: tuple[str, ...]
    dependence: Dependence
    has_dropped: bool = False  # whether a choice left out columns, which could come back
    findings: dict[str, Finding] = field(default_factory=dict)  # those of the checks that have run

    @property
    def encoding(self) -> Encoding:
        return self.predictor.encoding

    @property
    def rows(self) -> int:
        return self.solution.summary.rows

    @property
    def is_wide(self) -> bool:
        return len(self.solution.basis.terms) > FEW_TERMS

    @cached_property
    def columns(self) -> Array:
        """The sample's columns, a row for each, with categories as codes. Very many are left in the sample's order."""
        columns = columns_of(self.sample.rows.values).T[: len(self.encoding.columns)]
        return np.asarray(columns, np.float64, order="K" if self.is_wide else "C")

    def column_blocks(self, places: list[int]) -> Iterator[tuple[list[int], Array]]:
        """A few of these columns at a time, with their places."""
        size = max(_BLOCK_CELLS // len(self.sample), _LINE_CELLS)
        for start in range(0, len(places), size):
            own = places[start : start + size]
            is_run = own == list(range(own[0], own[-1] + 1))
            yield own, np.ascontiguousarray(self.columns[slice(own[0], own[-1] + 1) if is_run else own])

    def variables(self, places: list[int]) -> Array:
        """A row for each of these variables of the sample."""
        values = self.sample.rows.values
        if not isinstance(values, Coded):
            return np.ascontiguousarray(self.columns[places])
        return np.array(dense(Coded(values.columns, values.layout.subset(np.array(places, dtype=int)))).T, np.float64)

    @cached_property
    def target(self) -> Array:
        """In its own units."""
        target = self.sample.rows.target[:, 0].astype(np.float64)
        return np.asarray(np.exp(target) if self.encoding.log_target else target)

    @cached_property
    def used_columns(self) -> list[int]:
        """The places of the columns that have a term in the model."""
        kept, terms = self.solution.kept[1:], self.solution.basis.terms.by_column(self.encoding.variables)
        return [place for place, name in enumerate(self.encoding.names) if kept[terms.get(name, [])].any()]

    @cached_property
    def linear_terms(self) -> dict[str, list[int]]:
        """For each column but the large categories, its variables that are terms on their own.

        An expression of one column counts only in that column's absence.
        """
        variables = self.encoding.variables
        alone = zip(self.solution.basis.terms.products, self.refits.small_terms[1:], strict=True)
        places = [product[0] for product, is_small in alone if is_small and len(product) == 1]
        found: dict[str, list[int]] = {}
        for place in sorted(places, key=lambda place: variables[place].expression is not None):
            if len(columns := variables[place].columns) == 1:
                own = found.setdefault(columns[0], [])
                if not own or variables[own[0]].expression == variables[place].expression:
                    own.append(place)
        return found

    def require_residuals(self, least: int = 3) -> None:
        summary = self.solution.summary
        if self.solution.is_exact or (self.options.auto and self.solution.rss[0] <= _SHRUNK * summary.total_squares()):
            raise NotApplicableError("The fit is exact, so its residuals are only rounding.")
        if not summary.total_squares() + self.solution.absorbed_squares:
            raise NotApplicableError("The target is constant.")
        if self.solution.is_unfinished:
            raise NotApplicableError(
                "Descent stopped short of the optimum, so the residuals hold what it has yet to fit."
            )
        if self.rows - (self.solution.rank if self.predictor.uncertainty else 1) < least:
            raise NotApplicableError(TOO_FEW_ROWS)

    @cached_property
    def refits(self) -> Refits:
        return Refits(self.options, self.solution, self.predictor, self.sample, self.labels, self.dependence)

    @property
    def judged_on(self) -> str:
        """Follows the name of a held-out error, where that is not the usual one."""
        return " on later rows" if self.dependence.time else " on new groups" if self.dependence.groups else ""

    @cached_property
    def wanders(self) -> bool:
        """Whether the residuals have a unit root: along the time, or with none known, in the order of the rows."""
        all_rows = sum(each.rows for name, each in self.metrics.items() if name in PART_NAMES)
        if self.dependence.columns or len(self.sample) < all_rows:
            return self.dependence.wanders
        target = self.sample.rows.target[:, 0].astype(np.float64)
        is_sorted = (np.diff(target) >= 0).all() or (np.diff(target) <= 0).all()
        return not is_sorted and wanders(self.sample.weighted, len(self.solution.basis.terms)) and wanders(target)

    def allows(self, **changes: Any) -> bool:
        """Whether these options are new, and go with those in use."""
        try:
            return replace(self.options, **changes) != self.options
        except FitlineError:
            return False

    @property
    def reported(self) -> Metrics | None:
        """The result's error on the rows that judge advice. Under --split it may have none."""
        return self.metrics.get(next(iter(self.dependence.metrics), "cross_validated"))

    def is_positive(self, column: int) -> bool:
        """On every used row, so that advice to take a logarithm cannot fail. Column -1 is the target."""
        return bool(self.watched.get("used ranges", self.watched["ranges"]).low[column] > 0)

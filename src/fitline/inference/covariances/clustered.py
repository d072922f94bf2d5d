"""Errors that correlate within groups: CR1, with the corrections of R's fixest, or the jackknife (CR3).

Two ways are the sum of each, less that of their pairs (Cameron, Gelbach and Miller, 2011).
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitline.inference.covariances import confined, jackknife
from fitline.inference.covariances.nesting import Nesting
from fitline.inference.covariances.sandwich import Sandwich
from fitline.inference.covariances.scores import ScoreSums, watcher_name
from fitline.inference.residuals import Watcher
from fitline.inference.uncertainty import Uncertainty
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.dependence import require_enough

MANY_GROUPS = 50  # with fewer, CR1's intervals are too narrow, the more so as the groups' sizes differ
# `_uneven_df` is a worst case, which one huge group takes to 0. At this floor intervals are 14% wider than normal ones.
_LEAST_DF = 10


@dataclass(frozen=True)
class Clustered(Sandwich):
    groups: tuple[str, ...]
    kind: str  # "cr1" or "cr3"; or "clustered", which is the jackknife for a way with few groups

    def _sums(self, *columns: str) -> ScoreSums:
        return ScoreSums(self.predictor, self.solution.clipping, columns)

    def watchers(self) -> dict[str, Watcher]:
        ways = {*((name,) for name in self.groups), self.groups}
        watchers: dict[str, Watcher] = {watcher_name(*columns): self._sums(*columns) for columns in ways}
        if self.solution.basis.absorbed:
            watchers |= {f"nesting in {name}": partial(Nesting.of, name) for name in self.groups}
        return watchers

    def estimate(self, watched: Mapping[str, Any]) -> Uncertainty:
        totals = {name: watched[watcher_name(name)].total() for name in self.groups}
        for name, total in totals.items():
            require_enough(name, "group", total)
        nested: dict[str, list[bool]] = {
            name: watched[key].nested if (key := f"nesting in {name}") in watched else [] for name in totals
        }
        fewest, rows = min(map(len, totals.values())), self.solution.summary.rows
        spare = max(rows - self._counted_rank([any(each) for each in zip(*nested.values(), strict=True)]), 1)
        jackknifed = [name for name, total in totals.items() if self._is_jackknifed(len(total))]

        def sandwich(*columns: str) -> Any:
            total = totals[columns[0]] if len(columns) == 1 else watched[watcher_name(*columns)].total()
            # The fewest groups correct every part of CR1. Beside a jackknife, each part has its own correction.
            count = len(total) if jackknifed else fewest
            return self._sums(*columns).squares(total) * count / (count - 1) * (rows - 1) / spare

        middles, unseen = [], []
        for name, total in totals.items():
            sums = self._sums(name)
            own = jackknife.middle(self, sums, total, all(nested[name])) if name in jackknifed else sandwich(name)
            middles.append(own)
            if self.kind == "clustered":
                unseen.append(confined.directions(self, sums, own, holds_levels=any(nested[name])))
        middle: Any = sum(middles)
        if len(self.groups) == 2:
            middle = self._repaired(middle - sandwich(*self.groups))
        kind, counts = "cr3" if jackknifed else "cr1", tuple(map(len, totals.values()))
        uneven = [_uneven_df(totals[name].counts) for name in totals if name not in jackknifed]
        found = self._around(middle, kind=kind, test_df=fewest - 1, clusters=counts)
        if self.kind != "clustered":  # a kind that is named is the textbook's, as other programs give it
            return found
        return replace(found, test_df=min([fewest - 1, *uneven]), confined=confined.span(unseen))

    def _repaired(self, middle: Array) -> Array:
        """A difference can leave negative variances, as it does for the mean where the groups are absorbed.

        The slopes' part is mended on its own, so that what is wrong with the mean's alone changes none of their errors.
        """
        if len(middle) == 1 or rounded(self.solution.whitener)[1:, 0].any():
            return middle
        values, vectors = np.linalg.eigh(middle[1:, 1:])
        is_positive = values > 1e-14 * np.abs(values).max()
        root = vectors[:, is_positive] * np.sqrt(values[is_positive])
        shared = middle[0, 1:] @ root / values[is_positive]
        factor = np.vstack([shared, root])
        repaired = factor @ factor.T
        repaired[0, 0] = max(repaired[0, 0], middle[0, 0])
        return np.asarray(repaired)

    def _is_jackknifed(self, groups: int) -> bool:
        if self.kind != "clustered":
            return self.kind == "cr3"
        return groups < MANY_GROUPS and self.solution.inference == "classical" and jackknife.fits(self.solution, groups)

    def _counted_rank(self, is_nested: list[bool]) -> int:
        """Absorbed levels that each lie within one group do not count. As in fixest, redundant others do."""
        absorbed, rank = self.solution.basis.absorbed, self.solution.rank
        if absorbed is None:
            return rank
        counted = (weights for weights, nested in zip(absorbed.weights, is_nested, strict=True) if not nested)
        return rank - absorbed.rank + sum(int(np.count_nonzero(weights)) - 1 for weights in counted)


def _uneven_df(sizes: Array) -> int:
    """G - 1, unless a few large groups carry the estimate.

    Then it is Satterthwaite's, for scores whose variance grows with the square of a group's size.
    """
    variances = (sizes / sizes.max()) ** 2
    effective = round(variances.sum() ** 2 / (variances @ variances))
    return max(effective - 1, _LEAST_DF) if effective < min(MANY_GROUPS, len(sizes) / 2) else len(sizes) - 1

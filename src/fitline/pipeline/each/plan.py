"""What the fits by group and by window start from, and how their results are put together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fitline.model.many import Figures, ManyFits
from fitline.model.records import Inputs, RowCounts
from fitline.options import EachOptions
from fitline.summary import compiled, summarise
from fitline.support.devices import Array
from fitline.tables.table import Table
from fitline.terms.clocks import zone_of
from fitline.terms.design import Design
from fitline.terms.groups import Groups
from fitline.terms.levels import on_spellings
from fitline.terms.origins import BatchBasis
from fitline.terms.terms import INTERCEPT, Terms


@dataclass(frozen=True)
class Plan:
    design: Design
    table: Table
    options: EachOptions
    inputs: Inputs
    terms: Terms  # in the order in which they are given
    basis: BatchBasis
    groups: Groups | None

    def compiles(self, cells: int) -> bool:
        """Whether the loops repay their loading for this much work; or their call, if they are loaded."""
        return cells >= summarise.COMPILED_CELLS / (100 if compiled.is_loaded() else 1) and compiled.available()

    @cached_property
    def order(self) -> Array:
        """For each coefficient that is given, its place in the basis."""
        places = {product: place for place, product in enumerate(self.basis.terms.products, 1)}
        return np.array([0] * self.basis.intercept + [places[product] for product in self.terms.products], np.intp)

    def result(self, keys: dict[str, Array], figures: Figures, rows: RowCounts, **further: Any) -> ManyFits:
        design, encoding = self.design, self.design.encoding
        dated = (name for name, values in keys.items() if values.dtype.kind == "M" and name in self.table.names)
        merged = {key.name: key.spellings for key in self.groups.keys if key.spellings} if self.groups else {}
        return ManyFits(
            encoding.target,
            (*[INTERCEPT] * self.basis.intercept, *self.terms.names(encoding.variables)),
            keys,
            figures.of_terms(self.order),
            rows,
            by=self.groups.names if self.groups else (),
            left_out=design.left_out,
            source=self.table.description,
            zones={name: zone for name in dated if (zone := zone_of(self.table, design.reader, name))},
            remarks=tuple(on_spellings({**design.spellings, **merged}, design.request.categorical)),
            categories=tuple(self.basis.categories[self.order].tolist()),
            target_by_default=self.options.target is None and self.options.formula is None,
            inputs=replace(self.inputs, habits=dict(design.reader.habits)),
            **further,
        )

"""A fit's categories: their levels once spellings are merged, and which of them is the reference."""

from collections.abc import Mapping
from dataclasses import dataclass

from fitline.support.errors import FitlineError, all_faults, listed, quoted
from fitline.tables.names import Names
from fitline.terms.encoding import Column
from fitline.terms.levels import MISSING_LEVEL, UNSEEN, LabelCounts, LevelCodes, spelling_fault, unpadded
from fitline.terms.request import Request


@dataclass(frozen=True)
class Categories:
    labels: Mapping[str, LabelCounts]
    spellings: dict[str, list[list[str]]]  # the sets of labels that are typed alike
    apart: frozenset[str]  # the categories in which those stay levels of their own
    references: dict[str, str]

    @staticmethod
    def of(request: Request, labels: Mapping[str, LabelCounts]) -> "Categories":
        spellings = {name: seen.spellings() for name, seen in labels.items()}
        apart = frozenset(request.categorical)
        faults = {name: spelling_fault(name, alike) for name, alike in spellings.items() if name not in apart}
        if any(faults.values()):
            raise all_faults({name: fault for name, fault in faults.items() if fault})
        absorbed = {each.name for each in request.absorbed}
        listed_ones = Names([name for name in labels if name not in absorbed])
        references = dict(_reference(entry, listed_ones) for entry in request.options.reference)
        return Categories(labels, spellings, apart, references)

    def column(self, name: str, *, is_filled: bool) -> Column:
        merged = set() if name in self.apart else {each for alike in self.spellings[name] for each in alike[1:]}
        levels = self.labels[name].levels(without=merged | {MISSING_LEVEL} if is_filled else merged)
        if plain := set(self.labels[name].padded()).difference(*self.spellings[name]):
            levels = tuple(unpadded(each) if each in plain else each for each in levels)
        return (
            Column(name, "text", (*levels, MISSING_LEVEL), len(levels)) if is_filled else Column(name, "text", levels)
        )

    def with_reference(self, column: Column) -> Column:
        """The column with the level that --reference names first."""
        if column.name not in self.references:
            return column
        from fitline.tables.cells.values import label

        given = self.references[column.name]
        code = int(LevelCodes(column.levels).of_labels([label(given.strip())], loosely=True)[0])
        if code == UNSEEN:
            raise FitlineError(
                f"--reference names {quoted(given)}, but no fitted row has that level of {quoted(column.name)}. "
                f"The levels are {listed(map(quoted, column.levels), 20)}."
            )
        order = [code, *range(code), *range(code + 1, len(column.levels))]
        return column._replace(
            levels=tuple(column.levels[at] for at in order),
            shares=tuple(column.shares[at] for at in order) if column.shares else (),
            fill=order.index(int(column.fill or 0)) if column.fill in order else column.fill,
        )


def _reference(entry: str, categories: Names) -> tuple[str, str]:
    """A name and a level may each hold the sign between them."""
    for at in (at for at, sign in enumerate(entry) if sign == "="):
        if (name := categories.find(entry[:at])) is not None:
            return name, entry[at + 1 :]
    choices = f"those are {listed(map(quoted, categories.names))}" if categories.names else "the model has none"
    raise FitlineError(
        f"--reference takes a category with terms of its own and a level, as in group=placebo, but it is "
        f"{quoted(entry)}; {choices}. Read a number as a category with --categorical."
    )

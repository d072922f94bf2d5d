"""From a column's labels to a category's levels: counting them, merging their spellings, ordering and coding them."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from fitline.support.devices import Array
from fitline.support.errors import FitlineError, listed, quoted
from fitline.tables.table import PADDED, Text

MISSING_LEVEL = "(missing)"
# Codes that are no level's. The first stands for a blend of all the levels, each by its share of the fitted rows.
AVERAGE, UNSEEN = -1, -2

NUMERIC_LABEL = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_LETTERS = re.compile(r"[^\W\d_]+")
_SHORT_WORDS = ("no", "ok", "on", "up", "in", "ja", "si", "sí")


@dataclass(frozen=True)
class LabelCounts:
    labels: Collection[str]  # a sum holds a dict, from each label to its place
    counts: Array
    ordered: bool = False

    @staticmethod
    def of(text: Text) -> "LabelCounts":
        return LabelCounts(text.labels, np.bincount(text.codes + 1, minlength=len(text.labels) + 1)[1:], text.ordered)

    def __add__(self, later: "LabelCounts") -> "LabelCounts":
        """The dict is handed on and grows, so that a merge costs what the later part holds, not what all before do."""
        ordered = self.ordered and later.ordered
        if self.labels is later.labels:
            return LabelCounts(self.labels, self.counts + later.counts, ordered)
        places = self.labels if isinstance(self.labels, dict) else {each: at for at, each in enumerate(self.labels)}
        codes = [places.setdefault(label, len(places)) for label in later.labels]
        counts = np.pad(self.counts, (0, len(places) - len(self.counts)))
        counts[codes] += later.counts
        return LabelCounts(places, counts, ordered)

    @property
    def distinct(self) -> int:
        return int(np.count_nonzero(self.counts))

    def occurring(self) -> list[str]:
        return list(self.labels if self.counts.all() else compress(self.labels, self.counts.tolist()))

    def spellings(self) -> list[list[str]]:
        """The sets of labels that differ only in how they were typed, each with its commonest first."""
        labels = self.occurring()
        if "".join(labels).isdigit() or len(set(keys := list(map(folded, labels)))) == len(labels):
            return []
        counts = dict(zip(labels, self.counts[self.counts > 0].tolist(), strict=True))
        alike: dict[str, list[str]] = {}
        for key, label in zip(keys, labels, strict=True):
            alike.setdefault(key, []).append(label)
        sets = [sorted(each, key=lambda label: (-counts[label], len(label), label)) for each in alike.values()]
        return sorted(each for each in sets if len(each) > 1)

    def padded(self) -> list[str]:
        labels = self.occurring()
        return [each for each in labels if unpadded(each) != each] if "." in "".join(labels) else []

    def levels(self, without: Collection[str] = ()) -> tuple[str, ...]:
        """In the source's declared order; or else numbers by value, and text by its characters."""
        labels = [each for each in self.occurring() if each not in without] if without else self.occurring()
        if not self.ordered:
            labels.sort()
            if all(map(NUMERIC_LABEL.fullmatch, labels)):
                labels.sort(key=float)
        return tuple(labels)


def folded(label: str) -> str:
    """Without letter case, repeated spaces, a final stop, or zeros at the end of a fraction."""
    return " ".join(unpadded(label).casefold().split()).rstrip(".,; ") or label


def unpadded(label: str) -> str:
    """1.10 as 1.1. Three decimals stay, since 1.100 may be a thousand and more."""
    match = PADDED.fullmatch(label) if label.endswith("0") else None
    return match[1] if match and not _THOUSANDS.fullmatch(label) else label


def case_may_matter(spellings: Collection[str]) -> bool:
    """Whether these differ in case as codes do (AA and Aa, mW and MW, AaBb and AABb), and not as typed words do."""
    cased = {tuple(_LETTERS.findall(each)) for each in spellings}
    if len(cased) == 1:
        return False
    words = [word.lower() for word in min(cased)]
    if all((len(word) <= 2 or len(set(word)) == 1) and word not in _SHORT_WORDS for word in words):
        return True
    mixed = [word for each in cased for word in each if not (word.islower() or word.isupper() or word.istitle())]
    return len(set(mixed)) > 1 or any(len(word) <= 4 for word in mixed)


def spelling_fault(column: str, spellings: Sequence[Sequence[str]]) -> FitlineError | None:
    for alike in spellings:
        is_padded = any(unpadded(each) != each for each in alike)
        if is_padded or case_may_matter(alike):
            return FitlineError(
                f"Column {quoted(column)} holds {listed(map(quoted, alike))}, which differ only in "
                f"{'zeros at the end' if is_padded else 'letter case'}. If they are different levels, pass "
                f"--categorical {quoted(column)}. If they mean the same, spell them the same."
            )
    return None


def on_spellings(spellings: Mapping[str, Sequence[Sequence[str]]], apart: Collection[str]) -> Iterator[str]:
    """A sentence for each column that has labels which are typed alike."""
    for name, sets in spellings.items():
        if sets and name in apart:
            alike = "; ".join(listed(map(quoted, each)) for each in sets[:3])
            yield f"In {quoted(name)}, levels that are spelled alike are kept apart, as --categorical asks: {alike}."
        elif sets:
            merged = listed((f"{listed(map(quoted, each[1:]), 4)} as {quoted(each[0])}" for each in sets), 4)
            yield f"In {quoted(name)}, spellings that differ in case, spaces or a final stop are one level: {merged}."


class LevelCodes:
    """Finds labels among a category's levels. A level's code is its place."""

    def __init__(self, levels: Sequence[str]) -> None:
        self.levels = levels
        self._last: tuple[object, bool, Array] = (None, False, np.empty(0))

    def code(self, level: str) -> int:
        return self._exact[level]

    def of_labels(self, labels: Sequence[str], *, loosely: bool) -> Array:
        """`loosely`, a label that is no level takes the one level that it spells otherwise. The parts of a frame share
        their labels, which are then looked up once."""
        known, was_loose, codes = self._last
        if known is labels and was_loose == loosely:
            return codes
        if len(labels) == len(self.levels) and tuple(labels) == self.levels:
            codes = np.arange(len(labels))
        else:
            exact = self._exact
            codes = np.array([exact.get(label, UNSEEN) for label in labels], dtype=np.int64)
            unmatched = np.flatnonzero(codes == UNSEEN).tolist() if loosely else []
            for place in unmatched:
                alike = self._by_spelling.get(folded(labels[place]), [])
                if len(alike) == 1 and not case_may_matter([labels[place], *alike]):
                    codes[place] = exact[alike[0]]
        self._last = (labels, loosely, codes)
        return codes

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _by_spelling(self) -> dict[str, list[str]]:
        alike: dict[str, list[str]] = {}
        for level in self.levels:
            alike.setdefault(folded(level), []).append(level)
        return alike

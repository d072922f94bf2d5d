"""Terms that the model lacks and might need: curves, interactions, and codes read as categories."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitline.checks.case import Case, typed
from fitline.support.devices import Array
from fitline.support.errors import quoted

_SHORTLIST = 8  # of each family, by a cheap score, before the exact test
_MOST_CODES = 32
_MOST_LINES = 120


@dataclass(frozen=True)
class Candidate:
    kind: str  # "curve", "log", "interaction" or "category"
    columns: tuple[str, ...]
    options: tuple[str, ...]
    lines: Array

    @property
    def description(self) -> str:
        first, last = quoted(self.columns[0]), quoted(self.columns[-1])
        if self.kind == "interaction":
            return f"the effect of {first} depends on {last}"
        return f"{first} acts as a category" if self.kind == "category" else f"the effect of {first} is curved"


class Search:
    """Offers the most promising candidates for given residuals, and remembers those that were taken."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.names = [name for name in case.linear_terms if not case.encoding.variables[case.linear_terms[name][0]].log]
        place = {name: index for index, name in enumerate(case.encoding.names)}
        self.places = {name: place[name] for name in self.names}
        self.numeric = [name for name in self.names if case.encoding.columns[place[name]].kind != "text"]
        self.owners = np.array(
            [index for index, name in enumerate(self.names) for _ in case.linear_terms[name]], dtype=int
        )
        raw = case.variables[[each for name in self.names for each in case.linear_terms[name]]]
        # With an intercept and the lower terms in the model, centring changes nothing that a product can fit.
        moved = raw - raw.mean(axis=1, keepdims=True) if case.settings.intercept else raw
        sizes = np.sqrt(np.einsum("ij,ij->i", moved, moved) / moved.shape[1])
        self.lines = moved / np.where(sizes > 0, sizes, 1.0)[:, None]
        self.line_of = {name: self.lines[self.owners == index] for index, name in enumerate(self.names)}
        present = set(case.fit.basis.terms.products)
        self.powers = {
            name: next(p for p in range(2, 999) if (case.linear_terms[name][0],) * p not in present)
            for name in self.numeric
        }
        in_products = {case.encoding.variables[each].column for term in present if len(term) > 1 for each in term}
        self.codes = {
            name: found for name in self.numeric if name not in in_products and len(found := self._levels(name))
        }
        self.taken: list[Candidate] = []
        # How many were open to the search: its p-values are multiplied by this.
        self.tests = 3 * len(self.numeric) + len(self.codes) + len(self.names) * (len(self.names) - 1) // 2

    def _levels(self, name: str) -> Array:
        """The values of a column of few whole numbers, each of them repeated."""
        values = self.case.columns[self.places[name]]
        if (values[:50] % 1).any() or len(np.unique(values[:200])) > _MOST_CODES:
            return np.empty(0)
        levels, counts = np.unique(values, return_counts=True)
        suits = 3 <= len(levels) <= min(_MOST_CODES, len(values) / 5) and counts.min() > 1 and not (levels % 1).any()
        return levels if suits else np.empty(0)

    def take(self, candidate: Candidate) -> None:
        self.taken.append(candidate)
        if candidate.kind == "curve":
            self.powers[candidate.columns[0]] += len(candidate.options)

    def candidates(self, pull: Array) -> Iterator[Candidate]:
        """`pull` is the residuals times the weights."""
        touched = {name for each in self.taken for name in each.columns}
        recoded = {each.columns[0] for each in self.taken if each.kind == "category"}
        yield from self._curves([name for name in self.numeric if name not in recoded], pull)
        yield from self._interactions(recoded, pull)
        for name in [name for name in self.codes if name not in touched][: 4 * _SHORTLIST]:
            lines = self.case.columns[self.places[name]] == self.codes[name][:, None]
            yield Candidate("category", (name,), (typed("--categorical", name),), lines.astype(np.float64))

    def _curves(self, names: list[str], pull: Array) -> Iterator[Candidate]:
        lines = {}
        for name in names:
            line = power = self.line_of[name][0]
            for _ in range(self.powers[name] - 1):
                power = power * line
            lines[name] = np.array([power, power * line])
        logs = {
            name: np.log(self.case.columns[self.places[name]])[None]
            for name in names
            if self.case.is_positive(self.places[name])
        }
        for name in self._best(lines, pull):
            options = tuple(typed("--add", f"{name}^{self.powers[name] + more}") for more in (0, 1))
            yield Candidate("curve", (name,), options[:1], lines[name][:1])
            yield Candidate("curve", (name,), options, lines[name])
        for name in self._best(logs, pull):
            yield Candidate("log", (name,), (typed("--add", f"log({name})"),), logs[name])

    def _best(self, lines: dict[str, Array], pull: Array) -> list[str]:
        """Those whose part beyond the column's own straight line agrees best with the residuals."""

        def score(name: str) -> float:
            own, each = self.line_of[name][0], lines[name]
            left = np.einsum("ij,ij->i", each, each) - (each.sum(axis=1) ** 2 + (each @ own) ** 2) / len(own)
            return float(((each @ pull) ** 2 / np.maximum(np.abs(left), 1e-300)).max())

        return list(lines) if len(lines) <= _SHORTLIST else sorted(lines, key=score, reverse=True)[:_SHORTLIST]

    def _interactions(self, recoded: set[str], pull: Array) -> Iterator[Candidate]:
        count = len(self.names)
        if count < 2:
            return
        squares = self.lines**2
        scores = ((self.lines * pull) @ self.lines.T) ** 2 / (squares @ squares.T + 1e-9)
        starts = np.searchsorted(self.owners, np.arange(count))
        scores = np.triu(np.maximum.reduceat(np.maximum.reduceat(scores, starts, axis=0), starts, axis=1), 1)
        wanted = 2 * _SHORTLIST if len(pull) > 2000 else 5 * _SHORTLIST
        for first, second in zip(*np.unravel_index(np.argsort(-scores, axis=None)[:wanted], scores.shape), strict=True):
            pair = tuple(sorted((self.names[first], self.names[second]), key=lambda name: name not in self.powers))
            left, right = self.line_of[pair[0]], self.line_of[pair[1]]
            if first < second and not recoded.intersection(pair) and len(left) * len(right) <= _MOST_LINES:
                lines = (left[:, None] * right).reshape(-1, left.shape[1])
                yield Candidate("interaction", pair, (typed("--add", "*".join(pair)),), lines)

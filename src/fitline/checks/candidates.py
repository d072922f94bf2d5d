"""Terms that the model lacks and might need: curves, interactions, and codes read as categories."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitline.checks.case import Case
from fitline.support.devices import Array
from fitline.support.errors import quoted

_SHORTLIST = 8  # of each family, by a cheap score, before the exact test
_MOST_CODES = 32
_MOST_VECTORS = 120


@dataclass(frozen=True)
class Candidate:
    kind: str  # "curve", "log", "interaction" or "category"
    columns: tuple[str, ...]
    option: str  # that adds it: "add" or "categorical"
    values: tuple[str, ...]
    vectors: Array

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
        self.names = [
            name for name in case.linear_terms if not case.encoding.variables[case.linear_terms[name][0]].expression
        ]
        place = {name: index for index, name in enumerate(case.encoding.names)}
        self.places = {name: place[name] for name in self.names}
        self.numeric = [name for name in self.names if case.encoding.columns[place[name]].kind != "text"]
        self.owners = np.array(
            [index for index, name in enumerate(self.names) for _ in case.linear_terms[name]], dtype=int
        )
        raw = case.variables([each for name in self.names for each in case.linear_terms[name]])
        # With an intercept and the lower terms in the model, centring changes nothing that a product can fit.
        moved = raw - raw.mean(axis=1, keepdims=True) if case.options.intercept else raw
        sizes = np.sqrt(np.einsum("ij,ij->i", moved, moved) / moved.shape[1])
        self.vectors = moved / np.where(sizes > 0, sizes, 1.0)[:, None]
        self.vectors_of = {name: self.vectors[self.owners == index] for index, name in enumerate(self.names)}
        present = set(case.solution.basis.terms.products)
        self.powers = {
            name: next(p for p in range(2, 999) if (case.linear_terms[name][0],) * p not in present)
            for name in self.numeric
        }
        in_products = {case.encoding.variables[each].column for term in present if len(term) > 1 for each in term}
        self.codes = {
            name: found for name in self.numeric if name not in in_products and len(found := self._codes(name))
        }
        self.taken: list[Candidate] = []
        # How many were open to the search: its p-values are multiplied by this.
        self.tests = 3 * len(self.numeric) + len(self.codes) + len(self.names) * (len(self.names) - 1) // 2

    def _codes(self, name: str) -> Array:
        """The values of a column of few whole numbers, each of them repeated."""
        values = self.case.columns[self.places[name]]
        if (values[:50] % 1).any() or len(np.unique(values[:200])) > _MOST_CODES:
            return np.empty(0)
        codes, counts = np.unique(values, return_counts=True)
        suits = 3 <= len(codes) <= min(_MOST_CODES, len(values) / 5) and counts.min() > 1 and not (codes % 1).any()
        return codes if suits else np.empty(0)

    def take(self, candidate: Candidate) -> None:
        self.taken.append(candidate)
        if candidate.kind == "curve":
            self.powers[candidate.columns[0]] += len(candidate.values)

    def candidates(self, weighted: Array) -> Iterator[Candidate]:
        """`weighted` is the residuals times the weights."""
        touched = {name for each in self.taken for name in each.columns}
        recoded = {each.columns[0] for each in self.taken if each.kind == "category"}
        yield from self._curves([name for name in self.numeric if name not in recoded], weighted)
        yield from self._interactions(recoded, weighted)
        for name in [name for name in self.codes if name not in touched][: 4 * _SHORTLIST]:
            vectors = self.case.columns[self.places[name]] == self.codes[name][:, None]
            yield Candidate("category", (name,), "categorical", (name,), vectors.astype(np.float64))

    def _curves(self, names: list[str], weighted: Array) -> Iterator[Candidate]:
        vectors = {}
        for name in names:
            vector = power = self.vectors_of[name][0]
            for _ in range(self.powers[name] - 1):
                power = power * vector
            vectors[name] = np.array([power, power * vector])
        logs = {
            name: np.log(self.case.columns[self.places[name]])[None]
            for name in names
            if self.case.is_positive(self.places[name])
        }
        for name in self._best(vectors, weighted):
            powers = (f"{name}^{self.powers[name]}", f"{name}^{self.powers[name] + 1}")
            yield Candidate("curve", (name,), "add", powers[:1], vectors[name][:1])
            yield Candidate("curve", (name,), "add", powers, vectors[name])
        for name in self._best(logs, weighted):
            yield Candidate("log", (name,), "add", (f"log({name})",), logs[name])

    def _best(self, vectors: dict[str, Array], weighted: Array) -> list[str]:
        """Those whose part beyond the column's own straight line agrees best with the residuals."""

        def score(name: str) -> float:
            own, each = self.vectors_of[name][0], vectors[name]
            left = np.einsum("ij,ij->i", each, each) - (each.sum(axis=1) ** 2 + (each @ own) ** 2) / len(own)
            return float(((each @ weighted) ** 2 / np.maximum(np.abs(left), 1e-300)).max())

        return list(vectors) if len(vectors) <= _SHORTLIST else sorted(vectors, key=score, reverse=True)[:_SHORTLIST]

    def _interactions(self, recoded: set[str], weighted: Array) -> Iterator[Candidate]:
        count = len(self.names)
        if count < 2:
            return
        squares = self.vectors**2
        scores = ((self.vectors * weighted) @ self.vectors.T) ** 2 / (squares @ squares.T + 1e-9)
        starts = np.searchsorted(self.owners, np.arange(count))
        scores = np.triu(np.maximum.reduceat(np.maximum.reduceat(scores, starts, axis=0), starts, axis=1), 1)
        wanted = 2 * _SHORTLIST if len(weighted) > 2000 else 5 * _SHORTLIST
        for first, second in zip(*np.unravel_index(np.argsort(-scores, axis=None)[:wanted], scores.shape), strict=True):
            pair = tuple(sorted((self.names[first], self.names[second]), key=lambda name: name not in self.powers))
            left, right = self.vectors_of[pair[0]], self.vectors_of[pair[1]]
            if first < second and not recoded.intersection(pair) and len(left) * len(right) <= _MOST_VECTORS:
                vectors = (left[:, None] * right).reshape(-1, left.shape[1])
                yield Candidate("interaction", pair, "add", ("*".join(pair),), vectors)

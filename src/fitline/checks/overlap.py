"""The correlations of the columns as they are, without their powers and products."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from fitline.checks.case import Case
from fitline.checks.span import Span
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.rows import weights_of


class Overlap(ABC):
    """Of vectors that are centred, weighted and of norm 1: one for a number, one for each level of a category."""

    def __init__(self, owners: list[str], target: Array) -> None:
        self.target = target  # centred and scaled as the vectors are
        self.df = len(target) - len(owners) - 1
        self.groups: dict[str, list[int]] = {}  # each column's vectors
        for place, owner in enumerate(owners):
            self.groups.setdefault(owner, []).append(place)

    @staticmethod
    def of(case: Case) -> "Overlap":
        owners = {variable: name for name, own in case.linear_terms.items() for variable in own}
        products = case.solution.basis.terms.products
        is_linear = np.array([True, *(len(each) == 1 and each[0] in owners for each in products)])
        if span := case.refits.span_on(is_linear):
            places = 1 + np.flatnonzero(span.whitener[1:].any(axis=1))
            return _OfSpan(case, span, places, [owners[products[place - 1][0]] for place in places])
        vectors = np.vstack([case.variables(list(owners)), *case.refits.large_effects.values(), case.target])
        varying = np.flatnonzero(_standardise(vectors, weights_of(case.sample.rows))[:-1])
        names = [*owners.values(), *case.refits.large_effects]
        return _OfVectors(vectors[varying], [names[place] for place in varying], vectors[-1])

    @property
    @abstractmethod
    def whitener(self) -> Array:
        """W such that W W' inverts the vectors' correlations, or comes as near as float64 allows."""

    @property
    @abstractmethod
    def shares(self) -> Array:
        """Each vector's correlation with the target."""

    @abstractmethod
    def correlations(self, places: list[int]) -> Array:
        """Of these vectors with each other."""

    @abstractmethod
    def unexplained(self, projections: Array) -> float:
        """The share of the target's variance that all the vectors leave, given `shares @ whitener`."""


def _standardise(vectors: Array, weights: Array) -> Array:
    """In place. Returns the norms that they had once centred; a constant vector becomes 0."""
    vectors -= vectors[:, :1].copy()
    vectors -= (vectors @ weights / weights.sum())[:, None]
    vectors *= np.sqrt(weights)
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    vectors /= np.where(norms > 0, norms, 1.0)[:, None]
    return np.asarray(norms)


class _OfVectors(Overlap):
    def __init__(self, vectors: Array, owners: list[str], target: Array) -> None:
        super().__init__(owners, target)
        self.vectors = vectors

    @cached_property
    def whitener(self) -> Array:
        values, vectors = np.linalg.eigh(self.vectors @ self.vectors.T)
        return np.asarray(vectors / np.sqrt(values.clip(min=1e-14)))

    @cached_property
    def shares(self) -> Array:
        return np.asarray(self.vectors @ self.target)

    def correlations(self, places: list[int]) -> Array:
        return np.asarray(self.vectors[places] @ self.vectors[places].T)

    def unexplained(self, projections: Array) -> float:
        return float(np.sum((self.target - self.whitener @ projections @ self.vectors) ** 2))


class _OfSpan(Overlap):
    """For many columns, from the sample's summary. The constant is whitened first, so the others are centred."""

    def __init__(self, case: Case, span: Span, places: Array, owners: list[str]) -> None:
        target = case.target[None].copy()
        _standardise(target, weights_of(case.sample.rows))
        super().__init__(owners, target[0])
        self.span, self.places, self.sums = span, places, rounded(case.refits.summary.sums)
        self.norms = np.sqrt(case.refits.summary.centred_squares()[places])

    @cached_property
    def whitener(self) -> Array:
        whitener = self.span.whitener[self.places, 1:]
        whitener *= self.norms[:, None]
        return np.asarray(whitener)

    @cached_property
    def shares(self) -> Array:
        return np.asarray(self.span.of_terms(self.target)[self.places] / self.norms)

    def correlations(self, places: list[int]) -> Array:
        own, norms = self.places[places], self.norms[places]
        centred = self.sums[np.ix_(own, own)] - np.outer(self.sums[0, own], self.sums[0, own]) / self.sums[0, 0]
        return np.asarray(centred / np.outer(norms, norms))

    def unexplained(self, projections: Array) -> float:
        return float(np.sum((self.target - np.append(0.0, projections) @ self.span) ** 2))

"""Double-double arithmetic: a number is the unevaluated sum of two floats, which carries about 31 digits.

Sums and products follow Knuth and Dekker. Matrix products follow Ozaki, Ogita, Oishi and Rump (2012): each factor
is cut into slices so short that an ordinary matrix product of two slices makes no rounding error. The functions use
operators alone, so they serve NumPy, torch and CuPy arrays, and the compiled kernels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fitline.support.devices import AnyArray, Array, beside, namespace, to_host

# An array or an `Extended`. Code that takes either is written once for both precisions.
Real: TypeAlias = Any


def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded sum and its exact error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(a: Any) -> tuple[Any, Any]:
    spread = a * 134217729.0  # 2^27 + 1
    top = spread - (spread - a)
    return top, a - top


def _tidy(high: Any, low: Any) -> tuple[Any, Any]:
    total = high + low
    return total, low - (total - high)


def add(a_high: Any, a_low: Any, b_high: Any, b_low: Any) -> tuple[Any, Any]:
    total, error = two_sum(a_high, b_high)
    return _tidy(total, error + (a_low + b_low))


def multiply(a_high: Any, a_low: Any, b_high: Any, b_low: Any) -> tuple[Any, Any]:
    product = a_high * b_high
    a_top, a_rest = _halves(a_high)
    b_top, b_rest = _halves(b_high)
    error = ((a_top * b_top - product) + a_top * b_rest + a_rest * b_top) + a_rest * b_rest
    return _tidy(product, error + (a_high * b_low + a_low * b_high))


def square_root(high: Any, low: Any) -> tuple[Any, Any]:
    root = high**0.5
    square, error = multiply(root, 0.0, root, 0.0)
    return _tidy(root, ((high - square) - error + low) / (2.0 * root))


def leading(values: Any, norm: Any) -> Any:
    """`values` rounded to a grid of 2^-26 times their `norm`.

    In units of the grid such a vector is whole numbers with a norm near 2^26 at most. By Cauchy-Schwarz every
    partial sum in the dot product of two of them is below 2^53, so it is exact in any order.
    """
    anchor = norm * 134217728.0  # 2^27
    return (values + anchor) - anchor


@dataclass(slots=True, eq=False)
class Extended:
    high: Any
    low: Any

    __array_ufunc__ = None  # NumPy leaves `array + Extended` to the methods below

    @staticmethod
    def of(value: Real) -> "Extended":
        if isinstance(value, Extended):
            return value
        xp = namespace(value)
        high = xp.asarray(value, dtype=xp.float64)
        if isinstance(value, np.ndarray) and value.dtype.itemsize > 8:
            return Extended(high, (value - high).astype(np.float64))
        return Extended(high, xp.zeros_like(high))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.high.shape)

    @property
    def T(self) -> "Extended":
        return Extended(self.high.T, self.low.T)

    @property
    def real(self) -> Any:
        """The nearest floats. An array and a float have this too, so a kernel can round any of the three."""
        return self.high

    def copy(self) -> "Extended":
        return Extended(self.high.copy(), self.low.copy())

    def sqrt(self) -> "Extended":
        return Extended(*square_root(self.high, self.low))

    def __getitem__(self, index: Any) -> "Extended":
        return Extended(self.high[index], self.low[index])

    def __setitem__(self, index: Any, value: Real) -> None:
        self.high[index], self.low[index] = _pair(value)

    def __neg__(self) -> "Extended":
        return Extended(-self.high, -self.low)

    def __add__(self, other: Real) -> "Extended":
        return Extended(*add(self.high, self.low, *_pair(other)))

    def __sub__(self, other: Real) -> "Extended":
        return self.__add__(-other)

    def __rsub__(self, other: Real) -> "Extended":
        return (-self).__add__(other)

    def __mul__(self, other: Real) -> "Extended":
        return Extended(*multiply(self.high, self.low, *_pair(other)))

    __radd__ = __add__
    __rmul__ = __mul__

    def reciprocal(self) -> "Extended":
        guess = 1.0 / self.high
        return Extended(*_tidy(guess, guess * (1.0 - self * guess).high))

    def __rtruediv__(self, other: Real) -> "Extended":
        return self.reciprocal().__mul__(other)

    def __matmul__(self, other: Real) -> "Extended":
        """Each entry is right to about 2^-100 of the norms of its row and column."""
        right = Extended.of(other)
        a, b = Slices.of_rows(self), Slices.of_rows(right.T)
        small = a.first @ b.after_second.T + a.second @ b.after_first.T + a.after_second @ right.high
        product: Extended = Extended.of(a.first @ b.first.T) + a.first @ b.second.T + a.second @ b.first.T + small
        return product

    def __rmatmul__(self, other: Real) -> "Extended":
        return Extended.of(other).__matmul__(self)


def difference(left: AnyArray, right: AnyArray) -> Extended:
    """Exact, in half the steps that subtracting from an `Extended` takes."""
    if isinstance(left, np.ndarray) and left.dtype.itemsize > 8:
        return Extended.of(left).__sub__(right)
    xp = namespace(left)
    return Extended(*two_sum(xp.asarray(left, dtype=xp.float64), -right))


def _pair(value: Real) -> tuple[Any, Any]:
    return (value.high, value.low) if isinstance(value, Extended) else (value, 0.0)


def rounded(value: Real) -> AnyArray:
    return value.high if isinstance(value, Extended) else value


def like(model: Real, value: Array) -> Real:
    """`value` in the precision of `model`."""
    return Extended.of(value) if isinstance(model, Extended) else value


def unit_scales(sizes: Array) -> Array:
    """Powers of two that bring each size near 1, and so round nothing."""
    return np.asarray(np.ldexp(1.0, -np.frexp(sizes)[1]))


def scaled_product(left: Real, right: Real, units: Array) -> Real:
    """`left @ right`, where each row of `right` is about as large as its unit, and each column of `left` as small.

    An extended product is accurate only relative to norms, so the units are taken out first.
    """
    if not isinstance(left, Extended) and not isinstance(right, Extended):
        return left @ right
    scales = beside(rounded(right), unit_scales(units))
    return (left * (1 / scales)) @ (right * scales[:, None])


def shortened(matrix: Array) -> Array:
    """The leading slice of each column."""
    return np.asarray(leading(matrix, np.sqrt(np.vecdot(matrix.T, matrix.T))))


def short_product(short: Array, right: Extended) -> Extended:
    """`short.T @ right` for a `shortened` matrix. Each entry is right to about 2^-78 of the norms of its factors."""
    first = shortened(right.high)
    return Extended(*two_sum(short.T @ first, short.T @ (right.high - first + right.low)))


def roots(values: AnyArray, extended: bool) -> Real:
    return Extended.of(values).sqrt() if extended else values**0.5


def inverse_root(value: Real) -> Real:
    return value.sqrt().reciprocal() if isinstance(value, Extended) else value**-0.5


def each_part(value: Real, function: Callable[[AnyArray], AnyArray]) -> Real:
    """Apply a function that only moves numbers about, or scales them exactly."""
    return Extended(function(value.high), function(value.low)) if isinstance(value, Extended) else function(value)


def moved_beside(array: AnyArray, value: Real) -> Real:
    return each_part(value, lambda part: beside(array, part))


def moved_to_host(value: Real) -> Real:
    return each_part(value, to_host)


@dataclass(frozen=True, slots=True)
class Slices:
    """A matrix as `first + after_first`, and as `first + second + after_second`."""

    first: Any
    second: Any
    after_first: Any
    after_second: Any

    @staticmethod
    def of(value: Extended, norms: Callable[[Any], Any]) -> "Slices":
        first = leading(value.high, norms(value.high))
        rest = value.high - first
        second = leading(rest, norms(rest))
        return Slices(first, second, rest + value.low, (rest - second) + value.low)

    @staticmethod
    def of_rows(matrix: Extended) -> "Slices":
        xp = namespace(matrix.high)
        return Slices.of(matrix, lambda part: xp.einsum("ij,ij->i", part, part)[:, None] ** 0.5)

    def gram(self, product: Callable[[Any, Any], Any] = lambda a, b: a @ b.T) -> Extended:
        """The matrix times its transpose, at six times the ordinary work."""
        exact, small = product(self.first, self.second), product(self.first, self.after_second)
        small = small + small.T + product(self.after_first, self.after_first)
        gram: Extended = Extended.of(product(self.first, self.first)) + exact + exact.T + small
        return gram

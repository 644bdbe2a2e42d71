"""The definition of fixed_point, in integers and fractions. It shares nothing with the library."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np

TWO = Fraction(2)


def least_power_above(x):
    """The least E with x < 2^E."""
    guess = x.numerator.bit_length() - x.denominator.bit_length()
    return guess + (x >= TWO**guess)


def fixed(line, bits):
    """A line's integers, and its shift."""
    distinct, places, counts = np.unique(
        np.where(np.isfinite(line), line, 0), return_inverse=True, return_counts=True
    )
    values = [Fraction(float(x)) for x in distinct]
    if not any(values):
        return np.zeros(len(line), object), 0
    top = least_power_above(max(map(abs, values)))
    unit = TWO ** (15 - top)
    squares = sum(
        math.ceil(abs(x) * unit) ** 2 * int(n) for x, n in zip(values, counts, strict=True)
    )
    shift = bits + 15 - top - next(h for h in range(64) if squares <= 4**h)
    return np.array([round(x * TWO**shift) for x in values], object)[places], shift


def rounded(x, dtype):
    about = np.finfo(dtype)
    if not x:
        return 0.0
    unit = TWO ** (max(least_power_above(abs(x)) - 1, about.minexp) - about.nmant)
    size = round(abs(x) / unit) * unit
    return (math.inf if size > Fraction(float(about.max)) else float(size)) * (1 if x > 0 else -1)


def special(row, column):
    """None if both are finite."""
    pairs = np.stack([row, column], 1)[~(np.isfinite(row) & np.isfinite(column))]
    if not len(pairs):
        return None
    signs = set(np.sign(pairs).prod(1))
    return math.inf * signs.pop() if signs in ({1}, {-1}) else math.nan


def product(a, b, bits, dtype):
    """a and b are in f64, with their block scales multiplied in."""
    rows, columns = [fixed(x, bits) for x in a], [fixed(x, bits) for x in b.T]
    d = np.empty((len(rows), len(columns)), dtype)
    for i, j in np.ndindex(d.shape):
        (left, up), (right, across) = rows[i], columns[j]
        found = special(a[i], b[:, j])
        d[i, j] = (
            rounded(int(left.dot(right)) / TWO ** (up + across), dtype) if found is None else found
        )
    return d


def assert_same_bits(found, expected):
    assert found.dtype == expected.dtype
    wide = [
        np.where(np.isnan(x), np.nan, x).view(np.uint64) for x in map(np.float64, (found, expected))
    ]
    np.testing.assert_array_equal(*wide)


def draw(random, shape, dtype, kind):
    """Lines differ in size too, so the kinds reach both ends of the type's range."""
    about = ml_dtypes.finfo(dtype)
    low, high = about.minexp - about.nmant, about.maxexp - 1
    exponents = {
        "wide": random.integers(low, high, shape),
        "lines": random.integers(low, high, (shape[0], 1)) - random.integers(0, 40, shape),
        "subnormal": random.integers(low, about.minexp + 2, shape),
        "large": random.integers(high - 3, high, shape),
    }.get(kind, 0)
    values = np.ldexp(random.uniform(-2, 2, shape), exponents)
    if kind == "ties":
        values = random.integers(-8, 9, shape) * 2.0 ** -random.choice(
            [0, 22, 23, 24, 25, 26, 57, 58], shape
        )
    if kind == "special":
        values[random.random(shape) < 0.05] = 0
        for x in (np.inf, np.inf, -np.inf, np.nan):
            values[tuple(map(random.integers, shape))] = x
    values[-1] = -0.0
    return values.astype(dtype)

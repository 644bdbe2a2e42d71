"""A fixed_point product whose K is cut into shards."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _native

if TYPE_CHECKING:
    from typing_extensions import Unpack

Integers = NDArray[np.int64]


class Shard:
    """Some columns of a and the same rows of b, from a product whose K is whole_k.

    The other arguments are matmul's, and the policy must have fixed_point on. The arrays are
    matrices in host memory. Every shard calls exponents, squares and sums in turn, and each result
    is reduced over all the shards before the next call. finish then gives the bits of the whole
    product. A line is a row of a or a column of b, and the rows come first.
    """

    def __init__(
        self, a: Any, b: Any, *, whole_k: int, **operation: "Unpack[_native.Operation]"
    ) -> None:
        self._operands, self._whole_k, self._operation = (a, b), whole_k, operation

    def _take(self, stage: int, *earlier: Any) -> tuple[Integers, Any]:
        arrays = [np.asarray(x) for x in earlier]
        if any(x.dtype != np.int64 for x in arrays):
            raise _native.Error("a shard's exponents, squares and sums are arrays of int64")
        dense = [*map(np.ascontiguousarray, arrays), b"", b"", b""][:3]
        made, result = _native.shard(
            *self._operands, request=(stage, self._whole_k, *dense), **self._operation
        )
        return np.frombuffer(made, np.int64), result

    def exponents(self) -> Integers:
        """Return each line's exponent, and under it 1 if it is not finite. Reduce by maximum."""
        return self._take(0)[0].reshape(2, -1)

    def squares(self, exponents: Any) -> Integers:
        """Return each line's squared norm, in units that its exponent sets. Reduce by sum."""
        return self._take(1, exponents)[0]

    def shifts(self, exponents: Any, squares: Any) -> Integers:
        """Return each line's scale: its integers are its values times 2 to this, rounded."""
        return self._take(2, exponents, squares)[0]

    def sums(self, exponents: Any, squares: Any) -> Integers:
        """Return this shard's exact sums, as planes x M x N. Reduce by sum."""
        sums, result = self._take(3, exponents, squares)
        return sums.reshape(-1 if len(sums) else 1, *_native.measure(result)[0])

    def finish(self, exponents: Any, squares: Any, sums: Any) -> Any:
        """Return the whole product: the sums, rounded once and taken through the epilogue."""
        return self._take(4, exponents, squares, sums)[1]

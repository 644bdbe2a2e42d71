"""Tile statements: D += A B on one block, by one wave, as source for the caller's own kernel."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from . import _native
from ._catalog import Types, named_sizes, named_types
from ._policy import Policy

Dialect = Literal["native", "hip", "rocwmma", "cuda", "metal"]
Place = Literal["device", "shared", "private", "fragments"]
Site = Literal["statement", "scope", "update", "map", "row-sum", "row-max"]


@dataclass(frozen=True)
class TileScale:
    """A scale for each row of A, or column of B, and each `block` values of K.

    Scale q of line i is pointer[i * line_stride + q * block_stride], all three being expressions.
    By default they are scale_a or scale_b, the number of blocks in the tile's K, and 1.
    """

    type: Any
    block: int = 32
    pointer: str | None = None
    line_stride: str | None = None
    block_stride: str | None = None
    place: Place = "device"


@dataclass(frozen=True)
class TileOperand:
    """Where a tile's A, B or D lies. The texts are expressions in the caller's kernel.

    pointer is the block's first element, by default a, b or d; for an A whose place is "fragments"
    it is the prefix of the scope that has the sums. offset skips elements along each line. place is
    by default "shared" if there is a swizzle, and otherwise "device". runtime_ld is a leading
    dimension that is only known to be a multiple of lda, ldb or ldd. rows and columns say how much
    of the block exists; the rest is never touched, and counts as zero.
    """

    pointer: str | None = None
    place: Place | None = None
    offset: str | None = None
    swizzle: bool = False
    line_swizzle: bool = False
    runtime_ld: str | None = None
    rows: str | None = None
    columns: str | None = None
    scale: TileScale | None = None


@dataclass(frozen=True)
class Statement:
    """A site's text, and what it needs. Unless it is accepted, the text is the scalar fallback's.

    prelude goes at file scope and source in the kernel, and closing ends a scope.
    """

    accepted: bool
    reason: str | None
    accumulator: str
    instruction: str | None
    fragment: tuple[int, int, int]
    loads_a: int
    loads_b: int
    mma_count: int
    uses_ldmatrix: bool
    ldmatrix_a: bool
    ldmatrix_b: bool
    wave: int
    alignment: int
    scratch_bytes: int
    wave_barriers: int
    own_rows: int
    rows_type: str
    note: str
    prelude: str = field(repr=False)
    source: str = field(repr=False)
    closing: str = field(repr=False)


def _operand(
    name: str, given: TileOperand | None, stored: Any, leading: int | None, line: int, turned: bool
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    own = TileOperand() if given is None else given
    if not isinstance(own, TileOperand) or not isinstance(own.scale, TileScale | None):
        raise _native.Error(f"{name} must be a TileOperand, and its scale a TileScale")
    swizzle = own.swizzle or own.line_swizzle
    fields = vars(own) | {
        "type": stored,
        "swizzle": swizzle,
        "place": "shared" if swizzle and own.place is None else own.place,
        "a leading dimension": line if leading is None else leading,
        "a transposition": turned,
    }
    return fields, None if own.scale is None else vars(own.scale)


def tile(
    *,
    target: str,
    shape: tuple[int, int, int],
    types: Types,
    site: Site = "statement",
    a: TileOperand | None = None,
    b: TileOperand | None = None,
    d: TileOperand | None = None,
    lda: int | None = None,
    ldb: int | None = None,
    ldd: int | None = None,
    trans_a: bool = False,
    trans_b: bool = False,
    trans_d: bool = False,
    dialect: Dialect = "native",
    instruction: str | None = None,
    expression: str | None = None,
    wave: int | None = None,
    rolled: bool = False,
    zero: bool = False,
    no_store: bool = False,
    by_rows: bool = False,
    prefix: str = "tile_",
    lane: str = "lane",
    scratch: str = "scratch",
    policy: Policy | str | None = None,
) -> Statement:
    """Return one site of D += A B on an (m, n, k) block. The keywords are the command's options.

    Leading dimensions are dense by default. A tile that the matrix unit cannot serve gets the
    scalar fallback, and the reason; it is an Error only if that cannot serve either.
    """
    size, stored = named_sizes("shape", "mnk", shape), named_types(types)
    if not stored:
        raise _native.Error("types takes A,B,D, not None")
    if stored.get("d") is None:
        stored["d"] = _native.result_type(stored["a"], stored["b"])
    m, n, k = shape
    operands, scales = zip(
        _operand("a", a, stored["a"], lda, m if trans_a else k, trans_a),
        _operand("b", b, stored["b"], ldb, k if trans_b else n, trans_b),
        _operand("d", d, stored["d"], ldd, m if trans_d else n, trans_d),
        strict=True,
    )
    fields = size | {
        "target": target,
        "site": site,
        "dialect": dialect,
        "instruction": instruction,
        "expression": expression,
        "wave": wave,
        "rolled": rolled,
        "zero": zero,
        "no_store": no_store,
        "by_rows": by_rows,
        "prefix": prefix,
        "lane": lane,
        "scratch": scratch,
    }
    return Statement(**_native.tile(fields, operands, scales, "" if policy is None else policy))


@dataclass(frozen=True)
class Arm:
    """How the storage types of A, B and D run on the matrix unit.

    tile is the fragment, and the three leading dimensions must be multiples of `multiples`.
    """

    types: tuple[str, str, str]
    accumulator: str
    instruction: str
    tile: tuple[int, int, int]
    multiples: tuple[int, int, int]
    note: str
    widens: bool


@dataclass(frozen=True)
class Arms:
    """tile is the least block that suits every arm. wave is 0 if the targets' waves differ."""

    wave: int
    tile: tuple[int, int, int]
    arms: tuple[Arm, ...]


def arms(
    *,
    target: str,
    also: str | Sequence[str] = (),
    dialect: Dialect = "native",
    policy: Policy | str | None = None,
) -> Arms:
    """List the types whose tiles the matrix unit serves, on target and on each of `also`."""
    targets = (target, *(also.split(",") if isinstance(also, str) else also))
    wave, least, found = _native.arms(
        targets, {"dialect": dialect}, "" if policy is None else policy
    )
    return Arms(wave, least, tuple(Arm(**fields) for fields in found))

"""Which matrix instruction fits, and where its elements live. Nothing here needs a device."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from . import _native

# "f16,f16,f32", or a sequence of names and dtypes. A single type is both A's and B's.
Types = Any


def named_types(types: Types) -> dict[str, Any]:
    if types is None:
        return {}
    listed = types.split(",") if isinstance(types, str) else types
    listed = list(listed) if isinstance(listed, list | tuple) else [listed]
    if not 1 <= len(listed) <= 3 or any(each is None for each in listed[:2]):
        raise _native.Error(f"types takes A,B,D, not {types!r}")
    return dict(zip("abd", listed * 2 if len(listed) == 1 else listed, strict=False))


def named_sizes(name: str, axes: str, sizes: Any) -> dict[str, Any]:
    if not isinstance(sizes, list | tuple) or len(sizes) != len(axes):
        raise _native.Error(f"{name} takes ({', '.join(axes)}), not {sizes!r}")
    return dict(zip(axes, sizes, strict=True))


@dataclass(frozen=True)
class Selection:
    """The instruction for a wave's tile. cbsz and blgp are MFMA's, and None elsewhere."""

    instruction: str
    accumulator: str
    m: int
    n: int
    blocks: int
    wave: int
    k_per_xdlops: int
    k1_per_xdlops: int
    a_broadcast: bool
    issues: int
    cbsz: int | None
    blgp: int | None
    input_blocks: int
    group_size: int
    groups_per_block: int


def select(
    *,
    target: str,
    types: Types,
    tile: tuple[int, int],
    single_rate: bool = False,
    scaled: bool = False,
    scale_type: Any = None,
    scale_block: int | None = None,
) -> Selection:
    """Choose the instruction for the (m, n) tile of D that one wave computes.

    A third type asks for that accumulator. The scales' type or block implies `scaled`.
    A refusal gives the nearest key that works.
    """
    key = {"target": target, "single_rate": single_rate, "scaled": scaled}
    key |= {"scale_type": scale_type, "scale_block": scale_block}
    return Selection(**_native.select(key | named_types(types) | named_sizes("tile", "mn", tile)))


@dataclass(frozen=True)
class Instruction:
    """One issue computes `blocks` independent products, each m x n x k, on `wave` lanes.

    registers are a lane's, for A, B and D. rate is nominal multiply-adds a cycle.
    """

    name: str
    m: int
    n: int
    k: int
    blocks: int
    a_types: tuple[str, ...]
    b_types: tuple[str, ...]
    accumulator: str
    wave: int
    registers: tuple[int, int, int]
    rate: int
    cycles: int
    subnormals: str
    model: str
    matrix_unit: bool
    scaled: bool
    scale_types: tuple[str, ...]
    scale_block: int


def instructions(
    *, target: str = "host", types: Types = None, wave: int | None = None
) -> list[Instruction]:
    """List a GPU's matrix instructions, or a CPU's multiply instructions; or those for types."""
    query = {"target": target, "wave": wave, **named_types(types)}
    return [Instruction(**fields) for fields in _native.instructions(query)]


@dataclass(frozen=True)
class Wrapper:
    """CUDA or HIP source that needs no header, and defines the namespace."""

    namespace: str
    source: str = field(repr=False)


def wrapper(
    *, target: str, instruction: str, types: Types = None, wave: int | None = None
) -> Wrapper:
    """Return an instruction's register types and its multiply_accumulate, as source."""
    query = {"target": target, "instruction": instruction, "wave": wave, **named_types(types)}
    return Wrapper(*_native.wrapper(query))


class Element(NamedTuple):
    """register counts a lane's registers of 32 bits, and bit_offset is the lowest bit in it."""

    block: int
    row: int
    col: int
    lane: int
    register: int
    bit_offset: int


@dataclass(frozen=True, repr=False)
class Layout:
    """Where each element lives, once for each lane that holds it. A notebook shows the picture."""

    elements: tuple[Element, ...]
    svg: str

    def __repr__(self) -> str:
        return f"<Layout of {len(self.elements)} elements>"

    def _repr_svg_(self) -> str:
        return self.svg


def layout(
    *,
    target: str,
    instruction: str,
    matrix: Literal["a", "b", "d"],
    types: Types = None,
    wave: int | None = None,
) -> Layout:
    """Return the layout of an instruction's A (m, k), B (k, n) or D (m, n).

    types picks the formats of an instruction that takes several.
    """
    query = {"target": target, "instruction": instruction, "wave": wave, **named_types(types)}
    elements, svg = _native.layout(query | {"matrix": matrix or ""})
    return Layout(tuple(map(Element._make, elements)), svg)

"""diagnose names a kernel author's slips, and names none that was not made."""

import ml_dtypes
import numpy as np
import pytest
import tilemma
from test_diagnose import BF16, E4M3, F16, F32, cut, fault_in, operands, product

SLIPS = ("permuted", "fragments", "skipped", "+=", "wrong type", "exchanged", "tiled")


def turned(x, size):
    """With each square transposed."""
    rows, columns = x.shape
    x = np.pad(x, [(0, -rows % size), (0, -columns % size)])
    squares = x.reshape(len(x) // size, size, -1, size)
    return squares.swapaxes(1, 3).reshape(x.shape)[:rows, :columns]


def permuted(d):
    """As if a lane's four rows of a 16x16 fragment were 4 apart, and not adjacent."""
    rows = np.arange(len(d))
    return d[rows // 16 * 16 + rows % 4 * 4 + rows % 16 // 4]


def without(a, b, first, end):
    kept = np.r_[:first, end : len(b)]
    return product(a[:, kept], b[kept])


PLANTED = {
    "rows permuted within a fragment: in a block of 32, row 1 holds the values of row 4": (
        lambda a, b: permuted(product(a, b))
    ),
    "columns permuted within a fragment": lambda a, b: permuted(product(a, b).T).T,
    "each 16x16 block of D was written": lambda a, b: turned(product(a, b), 16),
    "each 8x8 block of A was read": lambda a, b: product(turned(a, 8), b),
    "each 16x16 block of B was read": lambda a, b: product(a, turned(b, 16)),
    "each 8x8 block of A and B was": lambda a, b: product(turned(a, 8), turned(b, 8)),
    "skipped step of K: the sums lack the products of k = 0 to 15": (
        lambda a, b: without(a, b, 0, 16)
    ),
    "skipped step of K: the sums lack the products of k = 96 to 127": (
        lambda a, b: without(a, b, 96, 128)
    ),
    "= for +=: the sums have only the products of k = 192 to 199": (
        lambda a, b: without(a, b, 0, 192)
    ),
}


@pytest.mark.parametrize(("dtype", "result"), [(F32, F32), (F16, F16), (BF16, BF16), (E4M3, F32)])
@pytest.mark.parametrize("is_positive", [False, True])
@pytest.mark.parametrize("words", PLANTED)
def test_a_slip_gets_its_hint(words, is_positive, dtype, result):
    a, b = (abs(x) if is_positive else x for x in operands(80, 48, 200, dtype))
    (hint,) = fault_in(a, b, PLANTED[words](a, b).astype(result)).hints
    assert words in hint


@pytest.mark.parametrize("words", PLANTED)
def test_a_slip_shows_through_an_epilogue(words):
    a, b = operands(80, 48, 200, F16)
    d = np.maximum(-0.5 * PLANTED[words](a, b) + 3, 0)
    epilogue = dict(alpha=-0.5, bias=np.full(48, 3, F32), activation="relu")
    (hint,) = fault_in(a, b, d, **epilogue).hints
    assert words in hint


@pytest.mark.parametrize(("dtype", "policy"), [(BF16, ""), (F32, "tf32_matmuls=on")])
def test_one_step_of_a_long_k_on_a_matrix_unit(dtype, policy):
    a, b = operands(256, 256, 4096, dtype)
    short = a.copy()
    short[:, 2064:2080] = 0
    (hint,) = fault_in(a, b, tilemma.simulate(short, b, target="sm_90", policy=policy)).hints
    assert "k = 2064 to 2079" in hint


def test_a_step_that_one_wave_skipped():
    a, b = operands(256, 256, 512, F16)
    d = product(a, b)
    d[64:96, 128:160] = without(a, b, 64, 128)[64:96, 128:160]
    (hint,) = fault_in(a, b, d).hints
    assert "k = 64 to 127" in hint


def test_with_two_steps_both_readings_are_told():
    a, b = operands(16, 8, 32, F16)
    (hint,) = fault_in(a, b, without(a, b, 0, 16)).hints
    assert hint.startswith("= for +=, or a skipped first step")


@pytest.mark.parametrize(
    ("stored", "read", "words"),
    [
        ((F16, F16), (BF16, BF16), "f16 read as bf16: the bits of A and B were"),
        ((F16, F16), (F16, BF16), "f16 read as bf16: the bits of B were"),
        ((BF16, F16), (F16, F16), "bf16 read as f16: the bits of A were"),
        ((BF16, F16), (F16, BF16), "f16 and bf16 exchanged"),
    ],
)
def test_the_wrong_16_bit_type(stored, read, words):
    a, b = (x.astype(dtype) for x, dtype in zip(operands(), stored, strict=True))
    (hint,) = fault_in(a, b, product(a.view(read[0]), b.view(read[1]))).hints
    assert hint.startswith(words)


def as_tiled(scales):
    """The memory of lines x blocks of scales in Blackwell's order, under the same shape."""
    lines, blocks = scales.shape
    tiles = scales.reshape(lines // 128, 4, 32, blocks // 4, 4)
    return tiles.transpose(0, 3, 2, 1, 4).reshape(lines, blocks)


def from_tiled(scales):
    lines, blocks = scales.shape
    tiles = scales.reshape(lines // 128, blocks // 4, 32, 4, 4)
    return tiles.transpose(0, 3, 2, 1, 4).reshape(lines, blocks)


@pytest.mark.parametrize("scale_type", [ml_dtypes.float8_e8m0fnu, F32])
@pytest.mark.parametrize("owners", ["A", "B", "A and B"])
@pytest.mark.parametrize(
    ("order", "words"), [(from_tiled, "lie line by line"), (as_tiled, "lay in tiles of 128 x 4")]
)
def test_scales_in_a_tiled_order(order, words, owners, scale_type):
    a, b = operands(256, 128, 256, E4M3)
    random = np.random.default_rng(0)
    scales = {name: 2.0 ** random.integers(-3, 4, (n, 8)) for name, n in [("A", 256), ("B", 128)]}
    used = [(order(x) if name in owners else x).repeat(32, 1) for name, x in scales.items()]
    d = product(a.astype(F32) * used[0], b.astype(F32) * used[1].T)
    given = dict(scale_a=scales["A"].astype(scale_type), scale_b=scales["B"].astype(scale_type).T)
    (hint,) = fault_in(a, b, d, **given, block_a=(1, 32), block_b=(32, 1)).hints
    assert hint.startswith(f"scales in a tiled order: those of {owners} {words}")


OTHER_FAULTS = {
    "zeros": lambda a, b, d: d * 0,
    "small": lambda a, b, d: d / 64,
    "larger": lambda a, b, d: d * 1.03,
    "offset": lambda a, b, d: d - 4,
    "noise": lambda a, b, d: d + np.random.default_rng(1).standard_normal(d.shape),
    "one row everywhere": lambda a, b, d: d[[0] * len(d)],
    "another product": lambda a, b, d: product(a[:, ::-1], b),
    "a tail": lambda a, b, d: product(a[:, :-16], b[:-16]),
    "the even k": lambda a, b, d: product(a[:, ::2], b[::2]),
    "truncated": lambda a, b, d: cut(d, 18),
}


@pytest.mark.parametrize("shape", [(64, 64, 64), (33, 1, 2048), (2, 40, 48), (16, 16, 1024)])
@pytest.mark.parametrize(("dtype", "result"), [(F16, F16), (BF16, BF16), (F16, F32)])
@pytest.mark.parametrize("data", [lambda x: x, abs, lambda x: x / 16], ids=["any", "abs", "small"])
def test_other_faults_are_not_taken_for_slips(data, dtype, result, shape):
    a, b = (data(x).astype(dtype) for x in operands(*shape))
    for name, fault in OTHER_FAULTS.items():
        hints = tilemma.diagnose(a, b, fault(a, b, product(a, b)).astype(result)).hints
        assert not [hint for hint in hints if any(word in hint for word in SLIPS)], name

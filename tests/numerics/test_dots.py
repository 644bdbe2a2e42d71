"""The models of single instructions, against results recorded on hardware."""

import csv
import gzip
from collections import defaultdict
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import tilemma
from recorded import cases

BF16, F16, F32 = ml_dtypes.bfloat16, np.float16, np.float32
FNUZ = {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz}


def grouped(lines, *keys):
    groups = defaultdict(list)
    for row in csv.DictReader(lines):
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def column(rows, key, dtype):
    """Values from f32 bit patterns. A NaN keeps its payload."""
    words = np.array([[int(word, 16) for word in row[key].split()] for row in rows], np.uint32)
    if dtype is BF16:
        return (words >> 16).astype(np.uint16).view(BF16)
    with np.errstate(all="ignore"):
        values = words.view(F32).astype(dtype)
    if dtype is F16:
        payloads = (words >> 16 & 0x8000 | 0x7C00 | words >> 13 & 0x3FF).astype(np.uint16)
        return np.where(np.isnan(values), payloads.view(F16), values)
    return values


def assert_same_bits(found, expected, what):
    codes = f"u{found.itemsize}"
    np.testing.assert_array_equal(found.view(codes).ravel(), expected.view(codes).ravel(), what)


def test_every_recorded_nvidia_row(reference_data):
    with gzip.open(reference_data / "nvidia_dot.csv.gz", "rt") as lines:
        groups = grouped(lines, "target", "type")
    assert sum(map(len, groups.values())) == 8500
    for (target, kind), rows in groups.items():
        a, b = (column(rows, key, cases.DTYPES[kind]) for key in "ab")
        for key, accumulator in [("d", F32), ("d_f16", F16)][: 1 + bool(rows[0]["d_f16"])]:
            d = tilemma.simulate_dot(a, b, column(rows, "c", accumulator)[:, 0], target=target)
            assert_same_bits(d, column(rows, key, accumulator), f"{target} {kind} {key}")


@pytest.mark.parametrize(("name", "count"), [("amd_dot.csv", 228), ("amd_dot_extra.csv", 106)])
def test_every_recorded_amd_row(reference_data, name, count):
    groups = grouped((reference_data / name).read_text().splitlines(), "target", "instruction")
    assert sum(map(len, groups.values())) == count
    for (target, instruction), rows in groups.items():
        words = instruction.split("_")
        kinds = [FNUZ[word] for word in words if word in FNUZ]
        kinds = kinds or [cases.DTYPES[words[-1].replace("xf32", "tf32")]] * 2
        accumulator = cases.DTYPES[words[2]]
        d = tilemma.simulate_dot(
            column(rows, "a", kinds[0]),
            column(rows, "b", kinds[1]),
            column(rows, "c", accumulator)[:, 0],
            target=target,
            instruction=instruction,
        )
        assert_same_bits(d, column(rows, "d", accumulator), f"{target} {instruction}")


def dot(target, dtype, a, b, c=0.0, accumulator=F32, instruction=None):
    a, b, c = np.array([a], dtype), np.array([b], dtype), np.array([c], accumulator)
    return float(tilemma.simulate_dot(a, b, c, target=target, instruction=instruction)[0])


@pytest.mark.parametrize(("dtype", "step"), [(F16, 4), (BF16, 2)])
def test_cdna1_rounds_each_step_once(dtype, step):
    """Against exact fractions, with terms so far apart that an f64 sum would not do."""
    random = np.random.default_rng(0)
    limit = 12 if dtype is F16 else 40
    a, b = (
        2.0 ** random.integers(-limit, limit, (2, 2000, step)) * random.choice([-1, 1], step)
    ).astype(dtype)
    c = (a[:, 0].astype(F32) * b[:, 0].astype(F32) * 2**24).astype(F32)  # the first term is a tie
    found = tilemma.simulate_dot(a, b, c, target="gfx908")
    for row, d in enumerate(found):
        terms = [c[row], *(a[row].astype(float) * b[row].astype(float))]
        exact = sum(Fraction(float(term)) for term in terms)
        neighbours = [np.nextafter(d, F32(side)) for side in (-np.inf, np.inf)]
        assert all(
            abs(exact - Fraction(float(d))) <= abs(exact - Fraction(float(x))) for x in neighbours
        )


@pytest.mark.parametrize(
    ("target", "dtype", "a", "b", "c", "expected"),
    [
        ("gfx90a", F16, [2**-20], [1024], 0, 0),  # flushed
        ("gfx908", F16, [2**-20], [1024], 0, 2**-10),
        ("gfx90a", F16, [1, 1, 1, 1], [1, 1, 1, 0], 2**24, 2**24 + 4),  # 3 is added at once
        ("gfx90a", F16, [4096, 1, 1, 0], [4096, 1, 1, 0], 0, 2**24),  # but pair by pair
        ("gfx908", F16, [4096, 1, 1, 0], [4096, 1, 1, 0], 0, 2**24 + 2),
        ("gfx1100", F16, [3, 8], [8, 4], -1, 55 + 2**-18),
        ("gfx1201", F16, [3, 8], [8, 4], -1, 55),
        ("arm-bf16", BF16, [2**-30], [1], 1, 1 + 2**-23),  # to odd
        ("arm-bf16", BF16, [-(2**-30)], [1], 1, 1 - 2**-24),
        ("arm-bf16", BF16, [2**-100], [2**-30], 0, 0),
        ("sm_70", F16, [2**-12] * 4, [2**-12] * 4, 1, 1),  # 23 bits are kept
        ("sm_75", F16, [2**-12] * 4, [2**-12] * 4, 1, 1 + 2**-22),  # and here 24
        ("sm_80", F32, [1 + 2**-10 - 2**-23], [1], 0, 1),  # tf32 truncates
        ("x86-avx2", F32, [1 + 2**-23], [1], 0, 1 + 2**-23),
        ("sm_89", ml_dtypes.float8_e4m3fn, [1], [1], 2**14, 2**14),  # 13 bits
        ("sm_120", ml_dtypes.float8_e4m3fn, [1], [1], 2**14, 2**14 + 1),
        ("sm_120", ml_dtypes.float8_e4m3fn, [1] * 32, [0.25] * 32, 2**24, 2**24),  # each is cut
        ("sm_120", ml_dtypes.float4_e2m1fn, [0.5] * 32, [0.5] * 32, 2**24, 2**24 + 8),  # in groups
    ],
)
def test_what_sets_each_unit_apart(target, dtype, a, b, c, expected):
    assert dot(target, dtype, a, b, c) == expected


def test_integers_wrap():
    assert dot("sm_80", np.int8, [1], [1], 2**31 - 1, np.int32) == -(2**31)


def test_wider_arrays_may_hold_an_instructions_operands():
    name = "v_mfma_f32_32x32x8_f16"
    assert dot("mi300x", F32, [1.5] * 20, [2] * 20, instruction=name) == 60
    with pytest.raises(tilemma.Error, match=r"cannot hold b\[0, 1\]"):
        dot("mi300x", F32, [1, 1], [1, 0.1], instruction=name)


@pytest.mark.parametrize(
    ("target", "accumulator", "instruction", "words"),
    [
        ("gfx950", F32, None, "no model"),
        ("gfx1170", F32, None, "no model"),
        ("gfx1250", F32, None, "no model"),
        ("gfx1250", F32, "v_wmma_f32_16x16x4_f32", "no model"),
        ("gfx1170", F32, "v_dot2_f32_f16", "has no instruction"),
        ("metal", F32, None, "no model"),
        ("gfx942", np.int32, None, "no instruction for f16 x f16 summed in i32"),
        ("gfx942", F16, "v_mfma_f32_32x32x8_f16", "sums in f32, but c is f16"),
        ("sm_90", F32, "v_mfma_f32_32x32x8_f16", "has no instruction"),
        ("sm_95", F32, None, "unknown target"),
    ],
)
def test_refusals_name_their_cause(target, accumulator, instruction, words):
    with pytest.raises(tilemma.Error, match=words):
        dot(target, F16, [1], [1], 0, accumulator, instruction)


def test_shapes_must_agree():
    a = np.ones((3, 4), F16)
    with pytest.raises(tilemma.Error, match="cases x K"):
        tilemma.simulate_dot(a, a.T, np.zeros(3, F32), target="sm_90")

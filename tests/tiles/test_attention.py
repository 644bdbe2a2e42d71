"""The example's flash attention is right, keeps its sums in registers, and does not spill."""

import re

import numpy as np
import pytest
from lanes import Lanes
from toolchains import amd_assembly, run, run_on_gpu, sass
from trials import card_for, targets

ENTRY = "// The entry point."


def generate(build, target):
    source = run(build / "flash_attention", target)
    block, threads = map(int, re.match(r"// Launch \D+(\d+)\D+(\d+)", source).groups())
    return source, block, threads


def problem(length, causal):
    """Q; K and V, each followed by NaN; O, with a guard line; and what O should be."""
    q, k, v = np.random.default_rng(0).standard_normal((3, length, 64)).astype(np.float16)
    q *= 3
    scores = q.astype(float) @ k.T.astype(float) / 8
    if causal:
        scores[np.triu_indices(length, 1)] = -np.inf
    weights = np.exp(scores - scores.max(1, keepdims=True))
    expected = weights / weights.sum(1, keepdims=True) @ v.astype(float)
    poison = np.full((1, 64), np.nan, np.float16)
    arrays = [np.vstack([q, poison]), np.vstack([k, poison, v, poison])]
    return [*arrays, np.full((length + 1, 64), 7, np.float16)], np.vstack([expected, [[7] * 64]])


def in_one_block(source, block, length, causal, qualifier, own, shared):
    """The kernel, with an entry point that takes each block of one head in turn."""
    return f"""{source.split(ENTRY)[0]}
    extern "C" {qualifier} void kernel(Piece *q, Piece *k, Piece *o) {{
        {shared};
        for (int block = 0; block * {block} < {length}; block++) {{
            attend(q, k, k + {length + 1} * PIECES, o, {length}, {causal}, block, {own}, pieces);
            __syncthreads();
        }}
    }}"""


def assert_right(found, expected):
    """The weights and the result each round to f16, and the values are below 5."""
    np.testing.assert_allclose(found.astype(float), expected, rtol=0, atol=2 * 5 * 2**-11)


@pytest.mark.parametrize("target", targets("sm_80", "gfx942 gfx950 gfx1100 gfx1201 gfx1250 metal"))
@pytest.mark.parametrize("causal", [1, pytest.param(0, marks=pytest.mark.full)])
def test_lane_by_lane(build, tmp_path, request, target, causal):
    source, block, threads = generate(build, target)
    length, wave = (block + 3 if causal else 70), threads // 4
    shared = "Piece *pieces = (Piece *)host::shared_memory"
    source = in_one_block(source, block, length, causal, "", "host::thread", shared)
    data = request.getfixturevalue("reference_data") if target.startswith("gfx") else None
    arrays, expected = problem(length, causal)
    issued = Lanes(target, [source], tmp_path, data).launch("kernel", 4, wave, arrays)
    assert issued or target == "metal"
    assert_right(arrays[2], expected)


@pytest.mark.parametrize("target", targets("sm_80 gfx942", "sm_90 gfx950 gfx1100 gfx1201 gfx1250"))
def test_it_compiles_without_spills(build, tmp_path, target):
    source = generate(build, target)[0]
    assert ("SCRATCH = 0," in source) == (target != "gfx1100")
    if target.startswith("gfx"):
        assembly = amd_assembly(source, target)
        assert re.search("v_mfma|v_wmma", assembly)
        assert (
            re.findall(r"(?:private_segment_fixed_size|spill_count): +(\d+)", assembly) == ["0"] * 3
        )
    else:
        assembly = sass(source, target, tmp_path)
        assert "HMMA" in assembly
        assert not re.search(r"\b(STL|LDL)\b", assembly)


@pytest.mark.parametrize("causal", [0, 1])
def test_on_a_cuda_card(build, command, causal):
    card = card_for(command, "sm_80")
    source, block, threads = generate(build, card)
    shared = "__shared__ Piece pieces[SHARED_PIECES]"
    source = in_one_block(source, block, 333, causal, "__global__", "threadIdx.x", shared)
    arrays, expected = problem(333, causal)
    run_on_gpu(source, card, threads, arrays)
    assert_right(arrays[2], expected)

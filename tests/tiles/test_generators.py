"""Python's catalogue, tile statements and kernels are the command's."""

import dataclasses
import json
import re
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest
import tilemma
from lanes import Lanes
from tilemma import TileOperand, TileScale
from toolchains import amd_assembly


def as_json(result):
    return json.loads(json.dumps(dataclasses.asdict(result)))


def options(**keywords):
    for name, value in keywords.items():
        yield "--" + name.replace("_", "-")
        if value is not True:
            yield "x".join(map(str, value)) if isinstance(value, tuple) else value


@pytest.mark.parametrize(
    "key",
    [
        dict(target="gfx942", types="f16,f16", tile=(32, 64)),
        dict(target="gfx950", types="bf16", tile=(16, 16), single_rate=True),
        dict(target="gfx950", types="e4m3,e2m1", tile=(32, 32), scaled=True),
        dict(target="h100", types="f16,f16,f16", tile=(32, 16)),
    ],
)
def test_select(command, key):
    assert as_json(tilemma.select(**key)) == command.json("select", *options(**key))


@pytest.mark.parametrize(
    "query",
    [
        dict(),
        dict(target="gfx950"),
        dict(target="gfx1100", wave=64),
        dict(target="sm_90", types="e4m3,e5m2,f32"),
    ],
)
def test_instructions(command, query):
    expected = command.json("instructions", *options(**query))["instructions"]
    assert expected
    assert [as_json(each) for each in tilemma.instructions(**query)] == expected


@pytest.mark.parametrize(
    "query",
    [
        dict(target="gfx1100", instruction="v_wmma_f32_16x16x16_f16", wave=64),
        dict(target="gfx950", instruction="v_mfma_f32_16x16x128_f8f6f4", types="e2m1,e4m3"),
    ],
)
def test_wrappers_and_layouts(command, query):
    assert as_json(tilemma.wrapper(**query)) == command.json("instructions", *options(**query))
    for matrix in "abd":
        found, words = tilemma.layout(**query, matrix=matrix), [*options(**query, matrix=matrix)]
        expected = command.json("layout", *words)["elements"]
        assert [each._asdict() for each in found.elements] == expected
        assert found._repr_svg_() == command("layout", *words, "--svg").stdout
        assert ElementTree.fromstring(found.svg).tag == "{http://www.w3.org/2000/svg}svg"


@pytest.mark.parametrize(
    "query",
    [
        dict(target="gfx1100", dialect="rocwmma"),
        dict(target="gfx1100", also="gfx942,sm_80", policy="fp16_arithmetic=narrow"),
    ],
)
def test_arms(command, query):
    assert as_json(tilemma.arms(**query)) == command.json("tile", *options(**query))


BLOCK = dict(target="gfx942", shape=(32, 16, 64), types="f16,f16,f32")


@pytest.mark.parametrize(
    "changes",
    [
        dict(),
        dict(types="bf16", trans_a=True, prefix="p_"),
        dict(trans_b=True, lda=72, ldb=80, ldd=24),
        dict(site="scope", zero=True),
        dict(site="scope", no_store=True),
        dict(site="update", rolled=True),
        dict(site="update", by_rows=True),
        dict(site="map", expression="2 * tile_value"),
        dict(site="row-sum", expression="total"),
        dict(site="row-max", expression="top"),
        dict(shape=(32, 32, 8), instruction="v_mfma_f32_32x32x8_f16"),
        dict(target="gfx1100", wave=64),
        dict(target="gfx1100", dialect="rocwmma"),
        dict(target="sm_80", types="f32", policy="tf32_matmuls=on"),
        dict(target="metal"),
    ],
)
def test_tile_takes_the_commands_options(command, changes):
    tile = BLOCK | changes
    assert as_json(tilemma.tile(**tile)) == command.json("tile", *options(**tile))


@pytest.mark.parametrize(
    ("words", "operands"),
    [
        ("--swizzle", [TileOperand(swizzle=True)] * 2),
        ("--line-swizzle", [TileOperand(line_swizzle=True)] * 2),
        ("--place device,shared,shared", [None, *[TileOperand(place="shared")] * 2]),
        ("--runtime-ld", [TileOperand(runtime_ld=name) for name in ("lda", "ldb", "ldd")]),
        ("--a-from s_", [TileOperand("s_", "fragments")]),
        (
            "--masked",
            [
                TileOperand(rows="rows", columns="depth"),
                TileOperand(rows="depth", columns="columns"),
                TileOperand(rows="rows", columns="columns"),
            ],
        ),
        ("--scale-type none,f32 --scale-block 16", [None, TileOperand(scale=TileScale("f32", 16))]),
    ],
)
def test_tile_operands(command, words, operands):
    tile = BLOCK | dict(target="sm_80")
    found = tilemma.tile(**tile, **dict(zip("abd", operands, strict=False)))
    assert as_json(found) == command.json("tile", *options(**tile), *words.split())


def test_what_the_command_cannot_say_reaches_the_source():
    scale = TileScale(np.float32, 32, "factors", "per_line", "per_block")
    a = TileOperand("queries", offset="along", scale=scale)
    source = tilemma.tile(**BLOCK, a=a, lane="thread_in_wave").source
    assert all(word in source for word in ["queries", "along", "factors", "thread_in_wave"])
    assert source.index("factors") < source.index("per_line") < source.index("per_block")
    metal = BLOCK | dict(target="metal", site="map", expression="0")
    assert "my_floats" in tilemma.tile(**metal, scratch="my_floats").source
    assert tilemma.tile(**BLOCK, trans_d=True) != tilemma.tile(**BLOCK, ldd=32)


def test_a_refused_tile_has_the_fallback_unless_the_policy_forbids_it(command):
    tile = BLOCK | dict(shape=(3, 5, 7))
    found = tilemma.tile(**tile)
    assert not found.accepted
    assert as_json(found) == command.json("tile", *options(**tile), status=1)
    with pytest.raises(tilemma.Error, match="require_matrix_unit"):
        tilemma.tile(**tile, policy=tilemma.Policy(require_matrix_unit=True))


def test_types_may_be_dtypes():
    expected = tilemma.tile(**BLOCK | dict(types="bf16,bf16,f32"))
    assert tilemma.tile(**BLOCK | dict(types=(ml_dtypes.bfloat16, "bf16", np.float32))) == expected


@pytest.mark.parametrize("target", ["sm_90", "gfx1201", "metal"])
def test_emit(command, target):
    a, w = np.empty((256, 512), np.float16), np.empty((128, 512), np.float16)
    shared = dict(target=target, activation="relu", beta=1, policy="saturate=on")
    kernel = tilemma.emit(a, w.T, bias=w[0, :128], out_dtype="f32", **shared)
    words = options(shape=(256, 128, 512), types="f16,f16,f32", trans_b=True, bias="f16", **shared)
    assert as_json(kernel) == command.json("emit", *words)


def test_emit_reads_quantized_weights_as_a_gpu_would_hold_them(command):
    a, w = np.empty((16, 256), np.float16), tilemma.quantize(np.ones((256, 64), "f"), "mxfp4")
    words = options(target="sm_80", shape=(16, 64, 256), types="f16,e2m1x2,f32", scale_b="e8m0")
    assert as_json(tilemma.emit(a, w, target="sm_80")) == command.json("emit", *words)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (dict(target="gfx9"), "gfx9"),
        (dict(target=90), "target must be text"),
        (dict(shape=(16, 16)), r"shape takes \(m, n, k\)"),
        (dict(shape=(16, 2**32 + 16, 16)), "n must be a whole number of 32 bits"),
        (dict(lda=64.0), "a leading dimension must be a whole number"),
        (dict(types="f17"), "f17"),
        (dict(types="f16,f16,f16,f16"), "types takes A,B,D"),
        (dict(types=None), "types takes A,B,D"),
        (dict(site="row"), r"site takes statement\|scope"),
        (dict(zero="off"), "zero must be True or False"),
        (dict(prefix="a\0b"), "prefix must be text"),
        (dict(a="pointer"), "a must be a TileOperand"),
        (dict(b=TileOperand(place="")), "place takes device"),
        (dict(d=TileOperand(scale=TileScale("f32"))), "scale"),
        (dict(policy="fast"), "fast"),
    ],
)
def test_a_bad_tile_is_named(changes, words):
    with pytest.raises(tilemma.Error, match=words):
        tilemma.tile(**BLOCK | changes)


def test_other_refusals_are_named():
    name, x = "v_mfma_f32_32x32x8_f16", np.ones((64, 64), np.float32)
    for words, function, keywords in [
        ("nearest", tilemma.select, dict(types="f16", tile=(24, 24))),
        ("wave", tilemma.instructions, dict(wave=32)),
        ("v_none", tilemma.wrapper, dict(instruction="v_none")),
        (r"a\|b\|d", tilemma.layout, dict(instruction=name, matrix=None)),
        ("gfx9", tilemma.arms, dict(also=["gfx9"])),
    ]:
        with pytest.raises(tilemma.Error, match=words):
            function(target="gfx942", **keywords)
    with pytest.raises(tilemma.Error, match="GPU"):
        tilemma.emit(x, x)
    with pytest.raises(tilemma.Error, match="packed"):
        tilemma.emit(x, tilemma.pack(x), target="sm_80")


@pytest.fixture
def example(root):
    (program,) = re.findall(r"```python\n(.*?)```", (root / "docs/tiles.md").read_text(), re.S)
    names = {}
    exec(program, names)
    return names["source"]


def test_the_manuals_example_is_right_lane_by_lane(example, reference_data, tmp_path):
    source = example.replace("__attribute__((global)) void product", "void product")
    source = source.replace("lane = __builtin_amdgcn_workitem_id_x()", "lane = THREAD")
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 32, 64)).astype(np.float16)
    b, d = b.T.copy(), np.full((32, 32), np.nan, np.float32)
    issued = Lanes("gfx942", [source], tmp_path, reference_data).launch("product", 1, 64, [a, b, d])
    assert issued == ["v_mfma_f32_32x32x8_f16"] * 8
    assert np.array_equal(d, np.maximum(a.astype(float) @ b, 0))


def test_the_manuals_example_compiles(example):
    assert "v_mfma_f32_32x32x8_f16" in amd_assembly(example, "gfx942")

"""Tiles on any instruction: widened, scaled, masked, rolled, swizzled, and of any pitch."""

import re
import subprocess
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
from lanes import CUDA, HIP
from toolchains import amd_assembly, sass
from trials import (
    Trial,
    assert_they_compile,
    card_for,
    dialect_options,
    targets,
    wrong_on_a_card,
    wrong_on_the_host,
)
from units import DTYPES

SCALES = DTYPES | {"e8m0": ml_dtypes.float8_e8m0fnu}
NARROW = ["e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "e2m3", "e3m2", "e2m1", "i8", "u8"]


def as_bytes(*arrays):
    return np.concatenate([array.reshape(-1).view(np.uint8) for array in arrays])


@dataclass
class Tile:
    types: str
    shape: tuple
    options: str = ""
    edges: tuple = ()
    scales: str = ""
    block: int = 32
    expects: str = ""  # part of the instruction's name

    def stored(self, which, values, fill):
        """With lines of a power of two of bytes, and `fill` wherever there is no element."""
        dtype = DTYPES[self.types.split(",")[which]]
        values = values.T if f"--trans-{'abd'[which]}" in self.options else values
        lines, places = np.indices(values.shape)
        pitch = max(2 ** int(max(self.shape) - 1).bit_length(), 32)
        result = np.full((max(self.shape), pitch), fill).astype(dtype)
        pieces, each = result.strides[0] // 16, 16 // result.itemsize
        if which < 2 and "--line-swizzle" in self.options:
            places ^= lines % pieces * each
        result[lines, places] = values.astype(dtype)
        return result

    def values(self):
        """Every sum is exact."""
        m, n, k = self.edges or self.shape
        random = np.random.default_rng(self.shape)
        a, b, d = (
            random.integers(0 if name == "u8" else -3, 4, shape).astype(float)
            for name, shape in zip(self.types.split(","), [(m, k), (k, n), (m, n)], strict=True)
        )
        return a * (random.random(a.shape) < 16 / k), b, d

    def scale_arrays(self):
        """Beyond an edge they are NaN."""
        random, extents = np.random.default_rng(1), self.edges or self.shape
        arrays = {}
        for side, name in enumerate(filter(None, self.scales.split(","))):
            if name == "none":
                continue
            scale = 2.0 ** random.integers(
                -2, 3, (self.shape[side], -(-self.shape[2] // self.block))
            )
            scale *= 1 if name == "e8m0" else -1.5
            scale[extents[side] :] = scale[:, -(-extents[2] // self.block) :] = np.nan
            arrays[side] = scale.astype(SCALES[name])
        return arrays

    def trial(self, command, target):
        a, b, d = self.values()
        scales, scaled = self.scale_arrays(), [a, b.T]
        for side, scale in scales.items():
            lines, k = scaled[side].shape
            scaled[side] = scaled[side] * scale.astype(float).repeat(self.block, 1)[:lines, :k]
        fill = np.nan if self.edges and "i8" not in self.types else 6
        arrays = [self.stored(0, a, fill), self.stored(1, b, fill), self.stored(2, d, 6)]
        pitch, sizes = arrays[0].shape[1], [array.nbytes for array in arrays]
        known = 16 if "--runtime-ld" in self.options else pitch
        report = command.json(
            "tile", *dialect_options(target), "--types", self.types, *self.options.split(),
            "--shape", "x".join(map(str, self.shape)), *(f"--ld{x}={known}" for x in "abd"),
            *["--masked"] * bool(self.edges),
            *["--scale-type", self.scales, "--scale-block", self.block] * bool(scales),
            status=int("scalar" in self.options),
        )  # fmt: skip
        assert self.expects in (report["instruction"] or ""), self
        rows, columns, depth = self.edges or self.shape
        body = f"""
            volatile int lda = {pitch}, ldb = {pitch}, ldd = {pitch};
            volatile int rows = {rows}, columns = {columns}, depth = {depth};
            const char *scale_a = a + {sizes[0]}, *scale_b = b + {sizes[1]};
            (void)(lda + ldb + ldd + rows + columns + depth), (void)scale_a, (void)scale_b;"""
        if "swizzle" in self.options or "shared" in self.options:
            assert sum(sizes[:2]) < 30000
            assert report["ldmatrix_b"] == (
                target.startswith("sm") and target != "sm_70" and "scalar" not in self.options
            )
            body += f"""
            for (int i = lane; i < {sum(sizes[:2])}; i += {report["wave"]})
                shared[17408 + i] = i < {sizes[0]} ? a[i] : b[i - {sizes[0]}];
            a = shared + 17408, b = a + {sizes[0]};
            SYNC;"""
        for side, scale in scales.items():
            arrays[side] = as_bytes(arrays[side], scale)
        expected = self.stored(2, scaled[0] @ scaled[1].T + d * ("--zero" not in self.options), 6)
        return Trial(str(self), [report], body + report["source"], arrays, expected)


def in_any_dialect(target):
    """On the matrix unit, and then in the fallback."""
    half = "bf16" if "gfx90a" in target else "f16"
    narrow, wide = f"{half},{half},{half}", f"{half},{half},f32"
    for way in ["", " --instruction scalar"]:
        yield Tile(narrow, (32, 32, 32), "--runtime-ld --trans-b" + way, (19, 27, 13))
        yield Tile(wide, (16, 32, 48), "--rolled --trans-a --zero" + way, (16, 3, 41))
        yield Tile(wide, (16, 16, 64), "--rolled --runtime-ld" + way)
    yield Tile(wide, (16, 16, 16), "--zero", (0, 5, 1))
    for scales in ["f32,bf16", "e8m0,none"]:
        yield Tile("e4m3,f16,f32", (5, 7, 40), "--instruction scalar", (4, 6, 21), scales, 12)
    yield Tile("f16,i8,f32", (9, 9, 40), "--line-swizzle --instruction scalar")


def in_hip_and_cuda(target):
    half = "bf16" if "gfx90a" in target else "f16"
    wide = f"{half},{half},f32"
    for way in ["", " --trans-a --trans-b"]:
        yield Tile(wide, (16, 16, 64), "--line-swizzle" + way)
        yield Tile(wide, (32, 16, 16), "--place shared,shared,device" + way)
        yield Tile(f"{half},{half},{half}", (32, 16, 32), "--by-rows" + way, (30, 9, 32))
    for index, name in enumerate(NARROW):
        yield Tile(f"{name},f16,f32", (16, 16, 32), ["", "--trans-a", "--by-rows"][index % 3])
    yield Tile("f16,e5m2,f16", (16, 16, 32), "--trans-b", (15, 15, 31))
    yield Tile("i8,f16,f32", (16, 32, 96), "--rolled", (16, 29, 50), "f32,f16")
    yield Tile("f16,i8,f16", (16, 16, 64), "--trans-b", (), "none,f16")
    yield Tile("e4m3,e4m3,f32", (16, 16, 256), "--trans-b --rolled", (), "f32,f32", 128)
    yield Tile("e4m3,e5m2,f32", (16, 16, 160), "--by-rows", (), "bf16,e8m0", 64)
    for way in ["", "--by-rows --rolled"]:
        expects = "scale" * (target in ["gfx950", "gfx1250", "sm_120"])
        for types, scales in [("e2m1,e2m1,f32", "e8m0,e8m0"), ("e4m3,e2m3,f32", "none,e8m0")]:
            yield Tile(types, (16, 16, 128), way, (13, 16, 90), scales, expects=expects)
    for way, scales in [("--trans-b", "e4m3,e4m3"), ("--by-rows --rolled", "none,e4m3")]:
        expects = {"gfx1250": "scale16", "sm_120": "4X"}.get(target, "")
        yield Tile("e2m1,e2m1,f32", (16, 16, 128), way, (13, 16, 90), scales, 16, expects)
    if target == "gfx1250":
        yield Tile("e5m2,e3m2,f32", (32, 16, 256), "", (), "e8m0,e8m0", 16, "scale16")
        yield Tile("e2m1,e2m1,f32", (16, 16, 128), "", (), "e4m3,e4m3", 32, "scale_")
    if target in ["gfx90a", "gfx942", "gfx950", "sm_80", "sm_89", "sm_90", "sm_120"]:
        yield Tile("f32,bf16,f64", (16, 16, 8), "--by-rows", expects="f64")
        yield Tile("f16,bf16,f32", (16, 16, 8), expects="f32")
    if target.startswith("gfx1") and target != "gfx1250":
        for types in ["f16,f16,f16", "u8,i8,i32", "e4m3,e5m2,f32"]:
            yield Tile(types, (32, 16, 32), "--wave 64")
            yield Tile(types, (16, 32, 32), "--wave 64 --by-rows --policy fp16_arithmetic=narrow")


def by_name(command, target):
    """Every instruction that one wave issues, on its least block, in each way that it can lie."""
    policy = "tf32_matmuls=on,fp16_arithmetic=narrow,bf16_arithmetic=narrow,keep_subnormals=off"
    seen = set()
    for each in command.json("instructions", "--target", target)["instructions"]:
        name, m, n, k, blocks = (each[key] for key in ["name", "m", "n", "k", "blocks"])
        a, b = (each[key][0].replace("tf32", "f32") for key in ["a_types", "b_types"])
        kind = (
            m,
            k,
            blocks,
            np.dtype(DTYPES.get(a, "u1")).itemsize,
            each["accumulator"],
            each["scale_block"],
        )
        if a not in DTYPES or "wgmma" in name or kind in seen:
            continue
        if each["accumulator"] == "f16" and a != "f16":
            continue
        seen.add(kind)
        shapes = [(16, 16)] if "mma" in name and blocks > 1 else [(m, n * blocks), (m * blocks, n)]
        for index, shape in enumerate(dict.fromkeys(shapes)):
            turns = " --by-rows" * (a == b and (len(seen) + index) % 2)
            options = f"--instruction {name} --policy {policy}{turns}"
            yield Tile(f"{a},{b},{each['accumulator']}", (*shape, 2 * k), options, expects=name)


def mixed_update(command, target):
    """An f16 scope, with a bf16 update of another depth."""
    tile = Tile("bf16,bf16,f32", (16, 16, 32))
    a, b, d = tile.values()
    arrays = [tile.stored(which, values, 6) for which, values in enumerate([a, b, d])]
    common = ["tile", *dialect_options(target), "--policy", "keep_subnormals=off", "--ldd", 32]
    scope = command.json(
        *common, "--types", "f16,f16,f32", "--shape", "16x16x64", "--site", "scope"
    )
    update = command.json(
        *common, "--types", tile.types, "--shape=16x16x32", "--site=update", "--lda=32", "--ldb=32"
    )
    assert "bf16" in update["instruction"]
    body = scope["source"] + update["source"] + scope["closing"]
    return Trial("a mixed update", [scope, update], body, arrays, tile.stored(2, d + a @ b, 6))


def rounding(command, target, name, saturates):
    """Ties, subnormals, overflow and NaN, which a map puts in the sums."""
    info, random = ml_dtypes.finfo(DTYPES[name]), np.random.default_rng(0)
    ties = 1 + (np.arange(32) + 0.5) * float(info.eps)
    tiny = np.arange(32) / 4 * float(info.smallest_subnormal)
    nans = np.uint32([0x7FFFFFFF, 0xFFFFFFFF, 0x7F800001]).view(np.float32)
    values = np.float32(
        [*ties, *tiny, *random.standard_normal(62), np.inf, float(info.max) * 1.003]
    )
    values = np.concatenate([values, -values[3:], nans]).reshape(16, 16)
    common = ["tile", *dialect_options(target), "--types", f"{name},{name},{name}", "--shape", 16]
    common += ["--zero", "--policy", f"saturate={saturates},keep_subnormals=off"]
    scope = command.json(*common, "--site", "scope")
    put = command.json(
        *common, "--site=map", "--expression=((float *)a)[tile_row * 16 + tile_column]"
    )
    with np.errstate(all="ignore"):
        held = np.where(np.isfinite(values), values.clip(-float(info.max), float(info.max)), values)
        expected = (held if saturates else values).astype(DTYPES[name])
    arrays = [values, values.copy(), np.zeros_like(expected)]
    body = scope["source"] + put["source"] + scope["closing"]
    return Trial(f"rounding to {name}, {saturates=}", [scope, put], body, arrays, expected)


def long_integer_sum(command, target):
    """255 x 255, 40000 times, is beyond i32."""
    common = [
        "tile",
        *dialect_options(target),
        "--types",
        "u8,u8,f32",
        "--shape",
        "1x1x1000",
        "--site",
    ]
    scope, update = (command.json(*common, site, status=1) for site in ["scope", "update"])
    body = f"{scope['source']}for (int i = 0; i < 40; i++)\n{update['source']}{scope['closing']}"
    arrays = [np.full(1000, 255, np.uint8), np.full(1000, 255, np.uint8), np.zeros(1, np.float32)]
    return Trial("a long integer sum", [scope, update], body, arrays, np.float32([2601000000]))


def trials_for(command, target):
    tiles = list(in_any_dialect(target))
    if target != "metal" and "/" not in target:
        tiles += [*in_hip_and_cuda(target), *by_name(command, target)]
    has_bf16 = target not in ["sm_70", "sm_75"]
    others = [long_integer_sum(command, target), mixed_update(command, target)] if has_bf16 else []
    for name in ["f16", "bf16"][: 1 + has_bf16]:
        others += [rounding(command, target, name, saturates) for saturates in (0, 1)]
    return [tile.trial(command, target) for tile in tiles] + others


OTHERS = "gfx908 gfx90a gfx950 gfx1100 gfx1170 gfx1201 gfx1250 sm_75 sm_89 sm_120"


@pytest.mark.parametrize("target", targets("gfx942 sm_80 metal gfx1100/rocwmma", f"{OTHERS} sm_70"))
def test_lane_by_lane(command, request, target):
    assert wrong_on_the_host(trials_for(command, target), target, request) == []


@pytest.mark.full
@pytest.mark.parametrize("target", ["gfx942", *OTHERS.split()])
def test_they_compile_for_their_target(command, tmp_path, target):
    assert_they_compile(trials_for(command, target), target, tmp_path)


@pytest.mark.parametrize("target", ["sm_75", "sm_80", "sm_89", "sm_90"])
def test_on_a_cuda_card(command, target):
    card = card_for(command, target)
    assert wrong_on_a_card(trials_for(command, target), card) == []


@pytest.mark.parametrize(
    ("target", "types", "shape", "instruction"),
    [
        ("gfx950", "f16,f16,f32", "64x64x8", "v_mfma_f32_32x32x8_f16"),
        ("gfx950", "f16,f16,f32", "64x64x16", "v_mfma_f32_16x16x16_f16"),
        ("gfx950", "f16,f16,f32", "64x64x32", "v_mfma_f32_16x16x32_f16"),
        ("gfx90a", "f16,f16,f32", "16x16x16", "v_mfma_f32_16x16x4f32"),
        ("sm_80", "f16,f16,f32", "16x8x8", "m16n8k8.row.col.f32.f16"),
        ("sm_80", "i8,i8,i32", "16x16x16", "m16n8k16.row.col.s32"),
        ("sm_90", "e4m3,e4m3,f32", "16x16x32", "m16n8k32.row.col.f32.e4m3"),
    ],
)
def test_the_fastest_and_deepest_that_divides(command, target, types, shape, instruction):
    found = command.json("tile", "--target", target, "--types", types, "--shape", shape)
    assert instruction in found["instruction"]


@pytest.mark.parametrize("tile", ["64x64", "32x32", "64x16", "4x64"])
def test_a_tile_takes_the_selectors_answer(command, tile):
    key = ["--target", "gfx942", "--types", "f16,f16"]
    name = command.json("select", *key, "--tile", tile)["instruction"]
    found = command.json("tile", *key, "--shape", f"{tile}x16", "--instruction", name)
    assert found["instruction"] == name


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--shape 20x16x12", "make it 32x16x16, and mask the edges"),
        ("--shape 16x16x16 --lda 20", "pad the lines to 24"),
        ("--shape 16x16x16 --types f16,f16,e4m3", "make D f32, f16 or bf16"),
        ("--shape 16x16x16 --instruction v_wmma_f32_16x16x16_bf16", "does not take these types"),
        ("--shape 16x16x32 --scale-type f32 --scale-block 8", "two scale blocks in one step"),
        ("--shape 16x16x32 --scale-type f32 --dialect rocwmma", "scale that in a map site"),
        ("--shape 32 --dialect rocwmma --target gfx1250", "use the hip dialect"),
    ],
)
def test_a_refusal_says_what_to_change(command, options, words):
    tile = ["tile", "--target", "gfx1201", "--types", "f16,f16", *options.split()]
    assert words in command.json(*tile, status=1)["reason"]


def test_a_rolled_tile_is_short_and_counts_what_it_runs(command):
    tile = ["tile", "--target", "gfx942", "--types", "f16,f16,f32", "--shape", "64x64x1024"]
    unrolled, rolled = command.json(*tile), command.json(*tile, "--rolled")
    assert len(rolled["source"]) < 8000 < len(unrolled["source"]) / 10
    assert rolled["mma_count"] == unrolled["mma_count"] == 4 * 4 * 64


def test_loads_are_reported_for_a_and_b(command):
    tile = ["tile", "--target", "sm_89", "--types", "e4m3,e4m3", "--shape", "32", "--swizzle"]
    found = command.json(*tile)
    assert (found["ldmatrix_a"], found["ldmatrix_b"], found["uses_ldmatrix"]) == (True, False, True)


def test_a_set_of_targets_has_their_common_arms(command):
    def arms(*options):
        found = command.json("tile", "--target", *options)
        return found["wave"], {",".join(arm["types"]): arm for arm in found["arms"]}

    wave, common = arms("gfx950", "--also", "gfx1100,sm_80")
    each = [arms(target)[1].keys() for target in ["gfx950", "gfx1100", "sm_80"]]
    assert (wave, common.keys()) == (0, each[0] & each[1] & each[2])
    assert (common["f16,f16,f32"]["tile"], common["f16,f16,f32"]["instruction"]) == (
        [16, 16, 32],
        "",
    )
    narrow = arms("sm_80", "--also", "gfx942", "--policy", "fp16_arithmetic=narrow")[1]
    assert "f16,f16,f32" in narrow
    assert "f16,f16,f16" not in narrow


def count_instructions(command, target, types, folder):
    found = command.json("tile", "--target", target, "--types", types, "--shape", "32", "--trans-b")
    source = f"""{found["prelude"]} extern "C" KERNEL void k(char *a, char *b, char *d) {{
        const int lane = THREAD; {found["source"]} }}"""
    if target.startswith("gfx"):
        body = amd_assembly(HIP + source, target).split("s_endpgm")[0]
        return len(re.findall(r"^\s+(?:[vs]|global)_", body, re.MULTILINE))
    return len(re.findall(r"/\*[0-9a-f]{4}\*/ +(?!NOP)\S", sass(CUDA + source, target, folder)))


@pytest.mark.parametrize("target", ["sm_80", "gfx950", "gfx942", "gfx1201", "gfx1250"])
def test_a_16_bit_d_takes_at_most_twice_the_instructions(command, tmp_path, target):
    wide, *narrow = (
        count_instructions(command, target, f"f16,f16,{d}", tmp_path)
        for d in ["f32", "f16", "bf16"]
    )
    assert max(narrow) <= 2 * wide, (wide, narrow)


@pytest.mark.full
def test_descriptors_arms_and_text_agree_under_every_policy(build):
    subprocess.run([build / "test_tile", "every-policy"], check=True)

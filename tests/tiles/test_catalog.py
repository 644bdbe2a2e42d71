"""The catalogue and the selector, against AMD's and Composable Kernel's tables."""

import csv
import gzip
from collections import defaultdict
from xml.etree import ElementTree

import pytest

AMD_TYPES = {
    "fp64": ["f64"], "fp32": ["f32"], "xf32": ["tf32"], "fp16": ["f16"], "bf16": ["bf16"],
    "int8": ["i8"], "iu8": ["i8", "u8"], "iu4": ["i4", "u4"], "int32": ["i32"],
    "amd_fp8": ["e4m3fnuz"], "amd_bf8": ["e5m2fnuz"], "fp8": ["e4m3"], "bf8": ["e5m2"],
}  # fmt: skip


def rows(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return list(csv.DictReader(file))


def layout(command, target, name, matrix, *options):
    text = command(
        "layout", "--target", target, "--instruction", name, "--matrix", matrix, "--csv", *options
    ).stdout
    header, *lines = text.splitlines()
    assert header == "block,row,col,lane,register,bit_offset"
    return [tuple(map(int, line.split(","))) for line in lines]


def test_every_row_of_the_selection_table(command, reference_data):
    table = rows(reference_data / "mfma_selection.csv")
    assert len(table) == 318
    for row in table:
        found = command.json(
            "select", "--target", row["target"], "--types", f"{row['a_type']},{row['b_type']}",
            "--tile", f"{row['m']}x{row['n']}", *["--single-rate"] * int(row["single_rate"]),
            *["--scaled"] * int(row["scaled"]), status=0 if row["instruction"] else 1,
        )  # fmt: skip
        if not row["instruction"]:
            assert "nearest alternative is" in found["reason"], row
            assert " by v_" in found["reason"], row
            continue
        for key in [
            "instruction",
            "k_per_xdlops",
            "k1_per_xdlops",
            "issues",
            "cbsz",
            "blgp",
            "wave",
        ]:
            assert ("" if found[key] is None else str(found[key])) == row[key], (key, row)
        assert found["a_broadcast"] == (int(row["n"]) >= int(row["m"]))


def test_amds_instructions_are_all_there(command, reference_data):
    expected = defaultdict(dict)
    for row in rows(reference_data / "amd_instructions.csv"):
        if row["sparse"] == "0":
            expected[row["arch"], row["wave"]][row["mnemonic"]] = row
    for (target, wave), table in expected.items():
        found = command.json("instructions", "--target", target, "--wave", wave)["instructions"]
        assert sorted(each["name"] for each in found) == sorted(table)
        for each in found:
            row = table[each["name"]]
            for key in ["m", "n", "k", "blocks", "cycles", "wave"]:
                assert each[key] == int(row[key]), (key, row)
            assert each["registers"] == [int(row[f"regs_{x}"]) for x in "abd"], row
            assert each["a_types"] == AMD_TYPES[row["a_type"]]
            assert each["b_types"] == AMD_TYPES[row["b_type"]]
            assert [each["accumulator"]] == AMD_TYPES[row["cd_type"]]


def test_every_amd_layout(command, reference_data):
    expected = defaultdict(list)
    for row in rows(reference_data / "amd_layouts.csv.gz"):
        target, name, wave, matrix, *place = row.values()
        expected[target, name, matrix, wave].append(tuple(map(int, place)))
    assert len(expected) > 300
    for (target, name, matrix, wave), places in expected.items():
        assert layout(command, target, name, matrix, "--wave", wave) == sorted(places), (
            target,
            name,
            matrix,
            wave,
        )


@pytest.mark.parametrize(
    "target", ["gfx950", "gfx1250", "sm_70", "sm_90", "sm_120", "metal", "x86-amx", "arm-bf16"]
)
def test_layouts_hold_each_element_in_a_place_of_its_own(command, target):
    for each in command.json("instructions", "--target", target)["instructions"]:
        m, n, k = each["m"], each["n"], each["k"]
        for matrix, size, registers in zip(
            "abd", [m * k, k * n, m * n], each["registers"], strict=True
        ):
            if not registers:
                continue
            places = layout(command, target, each["name"], matrix)
            assert len({place[:3] for place in places}) == size * each["blocks"], each
            assert len({place[3:] for place in places}) == len(places), each
            assert all(lane < each["wave"] and word < registers for *_, lane, word, _ in places), (
                each
            )


@pytest.mark.parametrize(
    ("target", "types", "tile", "expected"),
    [
        (
            "gfx942",
            "xf32,xf32",
            "32x32",
            {"instruction": "v_mfma_f32_32x32x4_xf32", "k1_per_xdlops": 2},
        ),
        ("gfx950", "e2m1,e5m2", "16x16", {"k_per_xdlops": 128, "cbsz": 4, "blgp": 1}),
        ("gfx90a", "f16,f16", "64x16", {"blocks": 4, "a_broadcast": False, "cbsz": 0, "blgp": 4}),
        ("mi300x", "f16,f16", "32x32", {"input_blocks": 2, "group_size": 4, "groups_per_block": 4}),
        ("gfx942", "f64,f64", "16x16", {"input_blocks": 4, "group_size": 1, "groups_per_block": 4}),
        ("gfx1100", "f16,f16,f16", "16x16", {"instruction": "v_wmma_f16_16x16x16_f16"}),
        ("gfx1100", "f16,f16", "16x16", {"group_size": 8, "groups_per_block": 1}),
        ("gfx1170", "f16,f16", "16x16", {"k1_per_xdlops": 8, "input_blocks": 2, "group_size": 8}),
        ("gfx908", "tf32,tf32", "32x32", {"instruction": "v_mfma_f32_32x32x2f32"}),
        ("gfx90a", "tf32,tf32", "16x16", {"instruction": "v_mfma_f32_16x16x4f32"}),
        ("sm_70", "f16,f16", "16x16", {"blocks": 4, "issues": 1, "k_per_xdlops": 4}),
        ("a100", "bf16,bf16", "32x16", {"issues": 4, "k_per_xdlops": 16, "k1_per_xdlops": 4}),
        (
            "h100",
            "i8,u8",
            "128x96",
            {"instruction": "wgmma.mma_async.sync.aligned.m64n96k32.s32.s8.u8", "issues": 2},
        ),
        ("metal", "bf16,bf16", "8x8", {"k_per_xdlops": 8, "k1_per_xdlops": 2, "wave": 32}),
    ],
)
def test_keys_beyond_the_table(command, target, types, tile, expected):
    found = command.json("select", "--target", target, "--types", types, "--tile", tile)
    assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("target", "types", "tile", "words"),
    [
        ("gfx942", "e4m3,e4m3", "32x32", "e4m3fnuz x e4m3fnuz on 32x32"),
        ("gfx90a", "e4m3,e5m2", "16x16", "widen exactly"),
        ("gfx950", "tf32,tf32", "16x16", "v_mfma_f32_16x16x4_f32"),
        ("gfx1100", "f16,f16", "32x32", "f16 x f16 on 16x16"),
        ("gfx1170", "e4m3,e4m3", "16x16", "widen exactly"),
        ("sm_80", "f32,f32", "16x8", "tf32 x tf32"),
        ("gfx942", "f16,f16,f16", "16x16", "is f16 x f16 on 16x16 with sums in f32"),
    ],
)
def test_refusals_offer_the_nearest(command, target, types, tile, words):
    assert (
        words
        in command("select", "--target", target, "--types", types, "--tile", tile, status=1).stderr
    )


@pytest.mark.parametrize(
    ("target", "key", "instruction"),
    [
        ("gfx1250", "f32,f32", "v_wmma_f32_16x16x4_f32"),
        ("gfx1250", "f16,f16 --single-rate", "v_wmma_f32_16x16x32_f16"),
        ("gfx1250", "bf16,bf16", "v_wmma_f32_16x16x32_bf16"),
        ("gfx1250", "i8,i8", "v_wmma_i32_16x16x64_iu8"),
        ("gfx1250", "e4m3,e5m2", "v_wmma_f32_16x16x128_fp8_bf8"),
        ("gfx1250", "e4m3,e5m2 --single-rate", "v_wmma_f32_16x16x64_fp8_bf8"),
        ("gfx1250", "e5m2,e4m3,f16", "v_wmma_f16_16x16x128_bf8_fp8"),
        ("gfx1250", "e5m2,e5m2,f16 --single-rate", "v_wmma_f16_16x16x64_bf8_bf8"),
        ("gfx1251", "e3m2,e2m1 --scaled --single-rate", "v_wmma_scale_f32_16x16x128_f8f6f4"),
        ("gfx1250", "e4m3,e4m3 --scale-block 16", "v_wmma_scale16_f32_16x16x128_f8f6f4"),
        ("gfx1250", "e2m1,e2m1 --scale-type e4m3", "v_wmma_scale_f32_16x16x128_f8f6f4"),
        ("gfx950", "e4m3,e2m1 --scaled --single-rate", "v_mfma_scale_f32_16x16x128_f8f6f4"),
    ],
)
def test_composable_kernels_newer_keys(command, target, key, instruction):
    found = command.json("select", "--target", target, "--tile", "16x16", "--types", *key.split())
    assert found["instruction"] == instruction
    assert found["k1_per_xdlops"] * found["wave"] == found["k_per_xdlops"] * 16


def test_a_key_states_its_scales(command):
    key = ["select", "--tile", "16x16", "--types", "e2m1,e2m1", "--scale-type=e4m3", "--target"]
    assert command.json(*key, "sm_120")["instruction"].endswith("4X.f32.e2m1.e2m1.f32.ue4m3")
    reason = command.json(*key, "gfx950", status=1)["reason"]
    assert "scales of that type and block" in reason
    assert reason.endswith("with an e8m0 scale for each 32 values")


def test_gfx125x_has_no_wide_waves(command):
    refused = command("instructions", "--target", "gfx1250", "--wave", 64, status=1)
    assert "no waves of 64" in refused.stderr


def test_a_misspelt_instruction_gets_the_nearest(command):
    asked = ["--target", "gfx942", "--instruction", "v_mfma_f32_32x32x8f16", "--matrix", "a"]
    assert "the nearest is v_mfma_f32_32x32x8_f16" in command("layout", *asked, status=1).stderr


def test_a_picture_names_its_target_and_wave(command):
    asked = ["--target", "R9700", "--instruction", "v_wmma_f32_16x16x16_f16", "--wave", 64]
    assert "gfx1201, waves of 64." in command("layout", *asked, "--matrix", "d", "--svg").stdout


def test_the_picture_has_a_cell_for_each_element(command):
    picture = command(
        "layout",
        "--target",
        "gfx1201",
        "--instruction",
        "v_wmma_f32_16x16x16_f16",
        "--matrix",
        "a",
        "--svg",
    )
    cells = ElementTree.fromstring(picture.stdout).findall("{*}g/{*}rect")
    assert len({(cell.get("x"), cell.get("y")) for cell in cells}) == 256
    assert len({cell.get("fill") for cell in cells}) == 64

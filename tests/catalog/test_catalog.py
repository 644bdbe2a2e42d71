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
    "target", ["gfx950", "sm_70", "sm_90", "sm_120", "metal", "x86-amx", "arm-bf16"]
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
        ("sm_80", "f32,f32", "16x8", "tf32 x tf32"),
        ("gfx9000", "f16,f16", "16x16", "unknown target"),
    ],
)
def test_refusals_offer_the_nearest(command, target, types, tile, words):
    assert (
        words
        in command("select", "--target", target, "--types", types, "--tile", tile, status=1).stderr
    )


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

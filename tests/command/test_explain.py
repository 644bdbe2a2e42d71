"""tilemma explain, emit and targets."""

import pytest


def explain(command, target, types, policy="", *options, status=0):
    return command.json(
        "explain", "--target", target, "--shape", "4096x4096x4096", "--types", types,
        "--policy", policy, *options, status=status,
    )  # fmt: skip


@pytest.mark.parametrize(
    ("target", "types", "policy", "instruction", "accumulator"),
    [
        ("h100", "bf16,bf16,bf16", "", "k16.f32.bf16.bf16", "f32"),
        ("sm_90", "bf16,bf16,bf16", "bf16_arithmetic=narrow", "k16.f32.bf16.bf16", "f32"),
        ("sm_90a", "f16,f16,f16", "fp16_arithmetic=on", "k16.f16.f16.f16", "f16"),
        ("sm_90", "f16,f16,f32", "fp16_arithmetic=narrow", "k16.f32.f16.f16", "f32"),
        ("sm_90", "f32,f32,f32", "tf32_matmuls=on", "k8.f32.tf32.tf32", "f32"),
        ("sm_90", "f32,bf16,f32", "tf32_matmuls=on", "fma.rn.f32", "f32"),
        ("sm_90", "e4m3,e5m2,bf16", "", "k32.f32.e4m3.e5m2", "f32"),
        ("sm_90", "e4m3,e4m3,f32", "fp8_arithmetic=wide", "k16.f32.", "f32"),
        ("sm_90", "bf16,e4m3,f32", "", "k16.f32.bf16.bf16", "f32"),
        ("sm_90", "u8,i8,i32", "", "k32.s32.u8.s8", "i32"),
        ("x86-avx512-bf16", "bf16,bf16,f32", "", "vdpbf16ps", "f32"),
        ("x86-avx512-bf16", "bf16,bf16,f32", "keep_subnormals=on", "vfmadd231ps", "f32"),
        ("x86-avx512-bf16", "f16,f16,f32", "", "vfmadd231ps", "f32"),
        ("x86-avx2", "f32,f16,f64", "", "vfmadd231pd", "f64"),
        ("arm-neon", "bf16,bf16,bf16", "", "fmla", "f32"),
    ],
)
def test_instruction_and_accumulator(command, target, types, policy, instruction, accumulator):
    plan = explain(command, target, types, policy)
    assert instruction in plan["instruction"]
    assert plan["accumulator"] == accumulator


def test_says_what_was_passed_over_flushed_or_ignored(command):
    assert "tf32_matmuls=on" in explain(command, "sm_90", "f32,f32,f32")["refusals"][0]
    plan = explain(command, "x86-avx512-bf16", "bf16,bf16,bf16", "tf32_matmuls=on")
    assert any("flushes subnormal" in line for line in plan["roundings"])
    assert [line.split()[0] for line in plan["ignored"]] == ["tf32_matmuls=on"]
    assert explain(command, "sm_90", "f32,f32,f32", "tf32_matmuls=on")["ignored"] == []


def test_only_batch_invariant_keeps_a_long_k_whole(command):
    arguments = ["explain", "--target", "h100", "--shape", "37x131x9001", "--types", "bf16,bf16"]
    assert "K is split" in command(*arguments).stdout
    assert "K is split" not in command(*arguments, "--policy", "batch_invariant=on").stdout


def test_describes_the_whole_operation(command):
    options = ["--bias", "--beta", "1", "--scale-a", "f32:row", "--scale-b", "e8m0"]
    text = " ".join(explain(command, "host", "f32,e2m1,f16", "", *options)["roundings"])
    for words in ["+ bias", "beta * C", "* scale_a", "scale_b and 2^-2 multiply the values of B"]:
        assert words in text


@pytest.mark.parametrize(
    ("rows", "policy", "words"),
    [
        (512, "batch_invariant=on", "multiplies the sum of each 32"),
        (512, "keep_subnormals=on", "multiplies the sum of each 32"),
        (8, "", "multiplies the sum of each 32"),
        (1, "", "multiplies each such sum's share of each 32"),
    ],
)
def test_says_where_mx_scales_apply_on_a_cpu(command, rows, policy, words):
    plan = command.json(
        "explain", "--target", "x86-avx2", "--shape", f"{rows}x512x4096", "--types", "f32,e2m1,f32",
        "--trans-b", "--scale-b", "e8m0", "--policy", policy,
    )  # fmt: skip
    assert f"scale_b {words}" in " ".join(plan["roundings"])


@pytest.mark.parametrize(
    ("target", "rows", "types", "policy", "instruction"),
    [
        ("x86-amx", 2, "bf16,e4m3,bf16", "", "vdpbf16ps"),
        ("x86-amx", 5, "bf16,e4m3,bf16", "", "tdpbf16ps"),
        ("x86-amx", 4, "u8,i8,i32", "", "vpdpbusd"),
        ("x86-amx", 5, "u8,i8,i32", "", "tdpbusd"),
        ("x86-amx", 1, "bf16,bf16,bf16", "batch_invariant=on", "tdpbf16ps"),
        ("arm-bf16", 1, "bf16,bf16,bf16", "", "fmla.4s"),
        ("arm-bf16", 1, "bf16,bf16,bf16", "require_matrix_unit=on", "bfmmla"),
    ],
)
def test_a_few_rows_pass_over_a_cpus_matrix_unit(command, target, rows, types, policy, instruction):
    plan = command.json(
        "explain", "--target", target, "--shape", f"{rows}x512x4096", "--types", types,
        "--policy", policy,
    )  # fmt: skip
    assert plan["instruction"] == instruction


@pytest.mark.parametrize(
    ("shape", "policy", "instruction"),
    [
        ("4x4x4", "", "vdpbf16ps"),
        ("100000x3x2", "", "vdpbf16ps"),
        ("4x4x4", "batch_invariant=on", "tdpbf16ps"),
        ("16x16x16", "", "tdpbf16ps"),
        ("6000x10x168", "", "tdpbf16ps"),
    ],
)
def test_products_that_would_waste_amxs_tiles_take_vectors(command, shape, policy, instruction):
    plan = command.json(
        "explain", "--target", "x86-amx", "--shape", shape, "--types", "bf16,bf16,bf16",
        "--policy", policy,
    )  # fmt: skip
    assert plan["instruction"] == instruction


@pytest.mark.parametrize(
    ("target", "policy", "words"),
    [
        ("x86-avx2", "require_matrix_unit=on", "require_matrix_unit"),
        ("sm_90", "require_matrix_unit=on", "tf32_matmuls=on"),
    ],
)
def test_refusals_have_reasons(command, target, policy, words):
    assert words in explain(command, target, "f32,f32,f32", policy, status=1)["reason"]


@pytest.mark.parametrize(
    "shape", ["64x64", "64x64x64x64", "-1x2x3", "axbxc", "9" * 20 + "x1x1", ""]
)
def test_bad_shapes(command, shape):
    assert "MxNxK" in command("explain", "--shape", shape, "--types", "f32,f32", status=2).stderr


def test_help_and_version(command):
    assert command("--version").stdout.startswith("tilemma 0.")
    for name in ["matmul", "simulate", "explain", "emit", "targets", "bench"]:
        assert name in command("--help").stdout
        assert "--json" in command(name, "--help").stdout


def test_the_readme_has_every_targets_label(command, root):
    rows = [line for line in (root / "README.md").read_text().splitlines() if line.startswith("|")]
    for target in command.json("targets")["targets"]:
        assert any(
            f"`{target['name']}`" in row and f"| {target['verified']} |" in row for row in rows
        ), target

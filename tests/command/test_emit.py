"""Emitted source compiles alone, and has the planned instruction in its SASS."""

import re

import pytest
from toolchains import sass


def emit(command, target, types, policy=""):
    report = command.json(
        "emit", "--target", target, "--shape", "4096x4096x4096", "--types", types,
        "--policy", policy, "--trans-b",
    )  # fmt: skip
    assert "#include" not in report["source"]
    return report


@pytest.mark.parametrize(
    ("types", "policy", "opcode"),
    [
        ("bf16,bf16,bf16", "", "HGMMA.{}.F32.BF16 "),
        ("f16,f16,f16", "", "HGMMA.{}.F32 "),
        ("f16,f16,f16", "fp16_arithmetic=narrow", "HGMMA.{}.F16 "),
        ("f32,f32,f32", "tf32_matmuls=on", "HGMMA.{}.F32.TF32 "),
        ("e4m3,e5m2,bf16", "", "QGMMA.{}.F32.E4M3.E5M2 "),
        ("f64,f64,f64", "", "DMMA.{} "),
        ("u8,i8,i32", "", "IGMMA.{}.U8.S8 "),
    ],
)
def test_hopper(command, tmp_path, types, policy, opcode):
    report = emit(command, "sm_90", types, policy)
    shape = "x".join(re.search(r"m(\d+)n(\d+)k(\d+)", report["instruction"]).groups())
    assembly = sass(report["source"], "sm_90a", tmp_path)
    assert opcode.format(shape) in assembly
    assert ("UTMALDG" in assembly) == (report["kernel"] == "hopper")


@pytest.mark.parametrize("number", [75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121])
def test_portable(command, tmp_path, number):
    report = emit(command, f"sm_{number}", "f32,f16,bf16")
    assert report["instruction"] == "fma.rn.f32"
    assert sass(report["source"], f"sm_{number}", tmp_path).count("FFMA") >= 512


def test_a_cpu_has_no_source(command):
    refusal = command(
        "emit", "--target", "host", "--shape", "8x8x8", "--types", "f32,f32", status=1
    )
    assert "only GPU targets" in refusal.stderr

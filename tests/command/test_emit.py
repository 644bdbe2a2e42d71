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


@pytest.mark.parametrize(
    ("target", "language"), [("h100", "cuda"), ("mi300x", "hip"), ("metal", "metal")]
)
def test_the_comment_and_the_json_say_how_to_launch(command, target, language):
    report = command.json(
        "emit", "--target", target, "--shape", "100x200x300", "--types", "e4m3,f16,f32"
    )
    launch, comment = report["launch"], report["source"].split("\n\n")[0]
    assert launch["language"] == language
    for each in launch["kernels"] + launch["kernels_without_product"]:
        assert re.search(
            rf"{each['entry']}\(.*\), on {each['blocks']} blocks of {each['threads']} threads",
            comment,
        )
        assert not each["shared_bytes"] or f"with {each['shared_bytes']} bytes" in comment
    assert any(each["tensor_maps"] for each in launch["kernels"]) == (target == "h100")
    numbers = {each["name"]: each["value"] for each in launch["arguments"] if "source" not in each}
    assert [numbers[name] for name in ("extent[0]", "extent[1]", "k")] == [100, 200, 300]
    assert all(f" {name} = {value};" in comment for name, value in numbers.items() if value)


def test_the_json_lists_every_number_of_the_arguments(command):
    report = emit(command, "gfx942", "i8,i8,i32")
    members = re.search(r"Array array.*?} Arguments;", report["source"], re.S)[0]
    numbers = re.findall(
        r"\w+", " ".join(re.findall(r"^ +int ([^;]*);", members, re.M)).replace("[2]", "")
    )
    assert len(numbers) >= 10
    assert set(numbers) <= {each["name"].split("[")[0] for each in report["launch"]["arguments"]}


def test_a_cpu_has_no_source(command):
    refusal = command(
        "emit", "--target", "host", "--shape", "8x8x8", "--types", "f32,f32", status=1
    )
    assert "only GPU targets" in refusal.stderr

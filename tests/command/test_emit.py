"""Emitted source compiles alone, and has the planned instruction in its SASS."""

import re

import numpy as np
import pytest
import tilemma
from toolchains import amd_assembly, run, sass, tool


def emit(command, target, types, policy="", *options):
    report = command.json(
        "emit", "--target", target, "--shape", "4096x4096x4096", "--types", types,
        "--policy", policy, "--trans-b", *options,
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
    numbers.remove("offset_bytes")  # which only a product with offsets has
    assert set(numbers) <= {each["name"].split("[")[0] for each in report["launch"]["arguments"]}


def two_named(command, target):
    """They differ in their types, their instruction, and whether they have an activation."""
    return [
        emit(command, target, "bf16,bf16,bf16", "", "--name", "up", "--activation", "silu"),
        emit(command, target, "f32,f32,f32", "", "--name", "down"),
    ]


def entries(*reports):
    launches = [report["launch"] for report in reports]
    lists = [each[key] for each in launches for key in ("kernels", "kernels_without_product")]
    return {kernel["entry"] for each in lists for kernel in each}


def instructions(assembly):
    """Each kernel's, without the names of branches' targets."""
    parts = re.split(r"^\.text\.(\w+):", re.sub(r"`\(.*\)", "", assembly), flags=re.M)
    found = (re.findall(r"/\*[0-9a-f]{4,}\*/ +(.*);", part) for part in parts[2::2])
    return dict(zip(parts[1::2], found, strict=True))


def test_a_name_changes_no_instruction_even_beside_other_kernels(command, tmp_path):
    def source(*options):
        problem = ["--shape", "300x200x101", "--types", "f16,e4m3,f32", "--activation", "gelu"]
        return command("emit", "--target", "h100", *problem, *options).stdout

    alone = instructions(sass(source(), "sm_90a", tmp_path))
    assert set(alone) == {"tilemma_convert", "tilemma_matmul", "tilemma_finish"}
    assert "tilemma_" not in source("--name", "last")
    first = emit(command, "h100", "i8,i8,i32", "", "--name", "first")["source"]
    together = instructions(sass(first + source("--name", "last"), "sm_90a", tmp_path))
    assert "first_matmul" in together
    for name, expected in alone.items():
        assert len(expected) > 20
        assert together[name.replace("tilemma", "last")] == expected


def test_named_hip_kernels_share_a_file_with_an_unnamed_one(command):
    up, down = two_named(command, "gfx942")
    plain = emit(command, "gfx942", "i8,i8,i32")
    assembly = amd_assembly(up["source"] + plain["source"] + down["source"], "gfx942")
    assert set(re.findall(r"\.amdhsa_kernel (\w+)", assembly)) == entries(up, plain, down)
    assert entries(up) == {"up_matmul", "up_finish"}


def symbols(path):
    return set(run(tool("nm"), "--defined-only", path).split())


def test_named_hip_kernels_link_as_objects(command, tmp_path):
    reports, objects = two_named(command, "gfx1201"), [tmp_path / "up.o", tmp_path / "down.o"]
    assembler = [tool("clang-22"), "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx1201", "-xassembler"]
    version = "-mcode-object-version=4"  # which an older linker knows too
    for report, path in zip(reports, objects, strict=True):
        assembly = amd_assembly(report["source"], "gfx1201", f"-cuid={path.stem}", version)
        run(*assembler, version, "-c", "-", "-o", path, input=assembly)
    run(tool("ld.lld"), "-shared", *objects, "-o", tmp_path / "both.hsaco")
    assert entries(*reports) <= symbols(tmp_path / "both.hsaco")


@pytest.mark.full
def test_named_cuda_kernels_link_as_objects(command, tmp_path):
    reports, files = two_named(command, "sm_90"), [tmp_path / "up.cu", tmp_path / "down.cu"]
    for report, path in zip(reports, files, strict=True):
        path.write_text(report["source"])
    (tmp_path / "both.cu").write_text("".join(report["source"] for report in reports))
    nvcc = [tool("nvcc"), "-std=c++17", "-gencode=arch=compute_90a,code=sm_90a", "-Xcompiler=-fPIC"]
    for inputs in (files, [tmp_path / "both.cu"]):
        run(*nvcc, "-shared", *inputs, "-o", tmp_path / "both.so")
        assert entries(*reports) <= symbols(tmp_path / "both.so")


@pytest.mark.parametrize("name", ["", "1st", "a-b", "a b", 'a"b', "a\nb", "%s", "größe", "x" * 65])
def test_a_name_is_an_identifier(command, name):
    problem = ["--target", "h100", "--shape", "8x8x8", "--types", "f16,f16"]
    refusal = command.json("emit", *problem, "--name", name, status=2)
    assert f"the name '{' '.join(name.split())}' is not an identifier" in refusal["reason"]


def test_python_takes_a_name():
    a = np.empty((64, 64), np.float16)
    kernel = tilemma.emit(a, a, target="metal", name="up")
    assert kernel.launch["kernels"][0]["entry"] == "up_matmul"
    assert "KERNEL(up_matmul," in kernel.source
    for name, message in [("a-b", "not an identifier"), ("a\0b", "must be text"), (3, "be text")]:
        with pytest.raises(tilemma.Error, match=message):
            tilemma.emit(a, a, target="metal", name=name)
    with pytest.raises(TypeError, match="name"):
        tilemma.explain(a, a, target="metal", name="up")


def test_a_cpu_has_no_source(command):
    refusal = command(
        "emit", "--target", "host", "--shape", "8x8x8", "--types", "f32,f32", status=1
    )
    assert "only GPU targets" in refusal.stderr

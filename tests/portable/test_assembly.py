"""Emitted source compiles alone for every target, with the planned instruction and no spills."""

import re

import pytest
from products import COLUMNS, ROWS, Product
from toolchains import amd_assembly, sass

MX = (("e8m0", 1, 32),) * 2
NV = (("e4m3", 1, 16),) * 2
FAMILIES = [
    ("bf16,bf16,bf16", {}),
    ("f16,f16,f16", {"policy": "fp16_arithmetic=narrow", "bias": "f16", "activation": 2}),
    ("f32,f32,f32", {}),
    ("f32,f32,f32", {"policy": "tf32_matmuls=on"}),
    ("f64,f64,f64", {}),
    ("i8,i8,i32", {}),
    ("u8,i8,i8", {}),
    ("e4m3,e5m2,bf16", {}),
    ("e4m3fnuz,e4m3fnuz,f32", {}),
    ("e2m3,e2m1x2,f32", {"scales": MX}),
]
SCALED = [
    ("e2m1x2,e2m1x2,bf16", {"scales": MX}),
    ("e4m3,e4m3,f16", {"scales": MX}),
    ("e2m1x2,e2m1x2,f16", {"scales": NV}),
]
# One target of each architecture gets the largest tiles, and the others few rows.
AMD = (
    ["908", "90a", "942", "950", "1100", "1170", "1201", "1250"],
    [1101, 1102, 1103, 1150, 1151, 1152, 1153, 1171, 1172, 1200, 1251],
)
NVIDIA = [75, 80, 89, 90, 100, 120], [86, 87, 103, 110, 121]


def plans(target, large):
    found, has_scales = {}, target.startswith(("sm_12", "gfx125", "gfx950"))
    for index, (types, options) in enumerate(FAMILIES + SCALED * has_scales):
        layouts = (ROWS, [ROWS, COLUMNS][(index + len(target)) % 2], ROWS)
        plan = Product(
            target, types, (4096 if large else 8, 4096, 4096), layouts=layouts, **options
        ).plan()
        assert "#include" not in plan.source
        if plan.kernel != "hopper" and (types[0] != "u" or plan.kernel == "portable"):
            found.setdefault((types, plan.instruction), plan)
    return found.values()


def amd_opcode(instruction):
    """The compiler also writes a lane's FMA in its packed, paired and two-address forms."""
    return re.sub(r"^v_fma_", "v_(pk_|dual_)?fmac?_", instruction)


def sass_opcode(instruction):
    if instruction.startswith("fma"):
        return "FFMA" if instruction.endswith("f32") else "DFMA"
    if "block_scale" in instruction:
        a, b, _, scale = instruction.upper().split(".")[-4:]
        if "k64" in instruction:
            return rf"OMMA\.SF\.16864\.F32\.{a}\.{b}\." + {"UE8M0": "E8"}.get(scale, "UE4M3")
        return rf"QMMA\.SF\.16832\.F32\.{a}\.{b}\.E8"
    m, k, d, a, b = re.search(
        r"M(\d+)N8K(\d+).*\.(\w+)\.(\w+)\.(\w+)\.\w+$", instruction.upper()
    ).groups()
    if a == "F64":
        return "DMMA"
    if d == "S32":
        return rf"IMMA\.{m}8{k}\.{a}\.{b}"
    if a.startswith("E"):
        return rf"QMMA\.{m}8{k}\.{d}\.{a}\.{b}"
    return rf"HMMA\.{m}8{k}\.{d}" + (" " if a == "F16" else rf"\.{a}")


@pytest.mark.full
@pytest.mark.parametrize("name", [*AMD[0], *AMD[1]])
def test_amd(name):
    for plan in plans(f"gfx{name}", name in AMD[0]):
        assembly = amd_assembly(plan.source, f"gfx{name}")
        assert re.search(amd_opcode(plan.instruction) + r"(_e\d+)? ", assembly), plan.instruction
        spills = re.findall(r"\.(?:vgpr_spill_count|private_segment_fixed_size): +(\d+)", assembly)
        assert set(spills) == {"0"}, plan.source[:80]
        assert "s_swappc" not in assembly, "it calls a library"


@pytest.mark.full
@pytest.mark.parametrize("number", [*NVIDIA[0], *NVIDIA[1]])
def test_nvidia(tmp_path, number):
    for plan in plans(f"sm_{number}", number in NVIDIA[0]):
        assembly = sass(plan.source, plan.launch["compile_for"], tmp_path)
        assert re.search(sass_opcode(plan.instruction), assembly), plan.instruction
        assert not re.search(r"\b(STL|LDL)\b", assembly), plan.source[:80]


@pytest.mark.full
@pytest.mark.parametrize(
    ("target", "types", "rows"), [("gfx942", "f64,f64,f64", 512), ("gfx1201", "bf16,bf16,bf16", 4)]
)
def test_fixed_point_under_a_name(target, types, rows):
    plan = Product(target, types, (rows, 512, 512), "fixed_point=on").plan()
    plan.rename("layer")
    assembly = amd_assembly(plan.source, target)
    assert set(re.findall(r"\.private_segment_fixed_size: +(\d+)", assembly)) == {"0"}
    assert all(each["entry"] in assembly for each in plan.launch["kernels"])
    assert rows <= 8 or plan.instruction in assembly


@pytest.mark.parametrize("b_layout", [ROWS, COLUMNS])
def test_the_main_loop_on_gfx942_keeps_the_matrix_unit_busy(b_layout):
    """An estimate by count. An MFMA takes 32 cycles, and any other instruction takes 4 during which
    the unit is held to be idle. It knows nothing of memory's latency. Run it with -s to see it."""
    plan = Product("gfx942", "bf16,bf16,bf16", (8192,) * 3, layouts=(ROWS, b_layout, ROWS)).plan()
    assert plan.instruction == "v_mfma_f32_32x32x8_bf16"
    loops = re.findall(
        r"^(\.LBB\w+):((?:(?!^\.LBB).)*?s_cbranch\w+ \1)$",
        amd_assembly(plan.source, "gfx942"),
        re.M | re.S,
    )
    (loop,) = (re.findall(r"^\t([a-z]\w+)", body, re.M) for _, body in loops if "s_barrier" in body)
    issues = loop.count(plan.instruction)
    busy = 32 * issues / (32 * issues + 4 * (len(loop) - issues))
    print(f"{issues} MFMAs among {len(loop)} instructions: busy for {busy:.0%} of the cycles")
    assert busy >= 0.6
    assert {name for name in loop if name.startswith("global")} == {"global_load_dwordx4"}


@pytest.mark.full
@pytest.mark.parametrize("types", ["bf16,bf16,f32", "f32,f32,f32"])
@pytest.mark.parametrize("target", ["gfx942", "gfx1201", "sm_80", "sm_120"])
def test_long_totals_stay_out_of_the_main_loop(tmp_path, target, types):
    plan = Product(target, types, (4096,) * 3, "batch_invariant=on").plan()
    assert plan.constant("LONG_PROMOTION")
    if target.startswith("gfx"):
        assembly, opcode = amd_assembly(plan.source, target), amd_opcode(plan.instruction)
    else:
        assembly = sass(plan.source, plan.launch["compile_for"], tmp_path)
        opcode = sass_opcode(plan.instruction)
    blocks = re.split(r"\n\.L|\bBRA\b|s_cbranch", assembly)
    loop = max(blocks, key=lambda block: len(re.findall(opcode, block)))
    assert re.search(opcode, loop)
    assert not re.search(r"\b(STL|LDL)\b|scratch_", loop)

"""Every instruction's wrapper compiles for its target, and becomes that instruction."""

import re

import pytest
from toolchains import amd_assembly, sass

pytestmark = pytest.mark.full


def kernels(command, target, qualifier, *options):
    """The instructions, and a source with the kernel k<i> for each."""
    found = command.json("instructions", "--target", target, *options)["instructions"]
    source = ""
    for index, each in enumerate(found):
        wrapper = command.json(
            "instructions", "--target", target, "--instruction", each["name"], *options
        )
        unit = wrapper["namespace"]
        source += wrapper["source"] + f'extern "C" {qualifier} void k{index}'
        if each["name"].startswith("wgmma"):
            source += f"""({unit}::Fragment *d, unsigned long long a, unsigned long long b) {{
                {unit}::Fragment sums;
                asm volatile("wgmma.fence.sync.aligned;");
                {unit}::multiply_accumulate(sums, a, b, 0);
                asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
                memcpy(d + threadIdx.x, sums, sizeof sums); }}\n"""
        else:
            scales = ", scales[0], scales[1]" * each["scaled"]
            source += f"""({unit}::D *d, {unit}::A *a, {unit}::B *b, unsigned *scales) {{
                {unit}::multiply_accumulate(*d, *a, *b{scales}); }}\n"""
    assert found
    return found, source


@pytest.mark.parametrize(
    ("target", "wave"),
    [(target, 64) for target in ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]]
    + [("gfx1170", 64)]
    + [
        (f"gfx{number}", 32)
        for number in [1100, 1101, 1102, 1103, 1150, 1151, 1152, 1153, 1170, 1200, 1201, 1250, 1251]
    ],
)
def test_amd(command, target, wave):
    found, source = kernels(command, target, "__attribute__((global))", "--wave", wave)
    assembly = amd_assembly(source, target, *["-mwavefrontsize64"] * (wave == 64))
    for index, each in enumerate(found):
        body = assembly.split(f"\nk{index}:")[1].split("s_endpgm")[0]
        assert re.findall(r"v_(?:mfma|wmma)\w+", body) == [each["name"]]


def expected_opcode(each, number):
    """Where a card lacks a PTX instruction's shape or type, the assembler builds it from others."""
    kind, wide = each["a_types"][0], "G" * each["name"].startswith("wgmma")
    if kind in ["f16", "bf16", "tf32"]:
        shape = "" if wide else "884" if each["blocks"] > 1 else f"{each['m']}8{each['k']}"
        return rf"H{wide}MMA\.{shape}\S*{each['accumulator'].upper()}" + {"f16": ""}.get(
            kind, rf"\.{kind.upper()}"
        )
    if kind == "f64":
        return "DMMA"
    if kind == "b1":
        return f"B{wide}MMA" if wide or number <= 90 else "[BI]MMA"
    if each["accumulator"] == "i32":
        return f"I{wide}MMA"
    if each["scaled"]:
        return r"OMMA\.SF" if each["k"] == 64 else r"QMMA\.SF"
    native = wide or number in [89, 120, 121]
    return rf"Q{wide}MMA\S*\.{kind.upper()}\.{each['b_types'][0].upper()}" if native else "HMMA"


@pytest.mark.parametrize("number", [75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121])
def test_nvidia(command, tmp_path, number):
    found, source = kernels(command, f"sm_{number}", "__global__")
    assembly = sass(source, f"sm_{number}" + "a" * (number >= 90), tmp_path)
    for index, each in enumerate(found):
        body = assembly.split(f"\n.text.k{index}:")[1].split("\n.text.")[0]
        assert re.search(expected_opcode(each, number), body), (
            each["name"],
            re.findall(r"\wG?MMA\S*", body),
        )

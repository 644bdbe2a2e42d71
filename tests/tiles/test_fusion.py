"""Sums that start at zero, are mapped, reduced and fed to the next product, as attention's are."""

from dataclasses import dataclass

import numpy as np
import pytest
from lanes import HIP
from toolchains import amd_assembly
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


@dataclass
class Chain:
    """s = x y - row + 2 column; p = max(s - max(s) + 3, -2); D = p z + sum(p) + column."""

    types: str
    options: str = ""
    shape: tuple = (32, 32, 16, 16)  # s is the first two; the depth of x, and D's width
    edges: tuple = ()
    in_registers: bool | None = None

    def trial(self, command, target):
        operand, _, result = self.types.split(",")
        m, keys, depth, n = self.shape
        random = np.random.default_rng(0)
        x, y, z = (
            random.integers(-2, 3, shape) for shape in [(m, depth), (depth, keys), (keys, n)]
        )
        rows, columns = self.edges or (m, keys)
        s = (x @ y - np.arange(m)[:, None] + 2 * np.arange(keys))[:rows, :columns]
        p = np.maximum(s - s.max(1, keepdims=True) + 3, -2)
        expected = np.full((m, n), 6)
        expected[:rows] = p @ z[:columns] + p.sum(1, keepdims=True) + np.arange(n)
        reports = []

        def site(prefix, site, *options):
            shape = f"{m}x{keys}x{depth}" if prefix == "s_" else f"{m}x{n}x{keys}"
            own = ["--no-store"] if prefix == "s_" else ["--a-from", "s_"]
            reports.append(
                command.json(
                    "tile", *dialect_options(target), "--types", self.types, "--shape", shape,
                    "--prefix", prefix, "--site", site, "--zero", *own, *self.options.split(),
                    *options, *["--masked"] * bool(self.edges),
                    status=int("scalar" in self.options),
                )
            )  # fmt: skip
            return reports[-1]

        def run(prefix, name, expression):
            return site(prefix, name, "--expression", expression)["source"]

        outer, inner = site("d_", "scope"), site("s_", "scope")
        assert outer["rows_type"] == inner["rows_type"]
        body = f"""
            {outer["rows_type"]} top, total;
            for (int i = 0; i < {outer["own_rows"]}; i++)
                top.values[i] = -1000, total.values[i] = 0;
            int rows = {rows}, columns = {n}, depth = {depth};
            {outer["source"]}
            columns = {columns};
            {inner["source"]}
            {site("s_", "update")["source"]}
            {run("s_", "map", "s_value - s_row + 2 * s_column")}
            {run("s_", "row-max", "top")}
            {run("s_", "map", "s_value + 5 < top[s_own] ? -2 : s_value - top[s_own] + 3")}
            {run("s_", "row-sum", "total")}
            b += {y.size * np.dtype(DTYPES[operand]).itemsize}, columns = {n}, depth = {columns};
            {(second := site("d_", "update"))["source"]}
            {inner["closing"]}
            {run("d_", "map", "d_value + total[d_own] + d_column")}
            {outer["closing"]}
            (void)(rows + columns + depth);"""
        if self.in_registers is not None:
            assert (second["scratch_bytes"] == 0) == self.in_registers, self
            assert self.in_registers == all(not each["wave_barriers"] for each in reports), self
        arrays = [x, np.concatenate([y.ravel(), z.ravel()]), np.full((m, n), 6)]
        types = [operand, operand, result]
        arrays = [array.astype(DTYPES[name]) for array, name in zip(arrays, types, strict=True)]
        return Trial(str(self), reports, body, arrays, expected)


def chains(target):
    half = "bf16" if "gfx90" in target else "f16"
    wide, narrow = f"{half},{half},f32", f"{half},{half},{half}"
    hides = target in ["metal", "sm_70", "gfx1100"] or "/" in target
    shape = (32, 32, 32 if target == "gfx1250" else 16, 16)
    yield Chain(wide, "--by-rows", shape, in_registers=not hides)
    yield Chain(narrow, "--by-rows --policy fp16_arithmetic=narrow", shape, in_registers=not hides)
    yield Chain(wide, "", in_registers=not hides and target.startswith("sm"))
    yield Chain(narrow, "--by-rows", edges=(21, 19))
    yield Chain(narrow, "--instruction scalar", (5, 9, 7, 11), (4, 6), in_registers=False)
    if target == "metal" or "/" in target:
        return
    yield Chain("e4m3,e4m3,f32", "--by-rows", (16, 128, 16, 16))
    yield Chain("f64,f64,f64", "--instruction scalar", (3, 5, 7, 2))
    if target not in ["gfx1100", "gfx1170", "gfx1201", "sm_70", "sm_75"]:
        yield Chain("f32,f32,f32", "--by-rows --policy tf32_matmuls=on", in_registers=True)
    if target in ["gfx90a", "gfx942", "sm_80", "sm_90"]:
        yield Chain("f64,f64,f64", "--by-rows", (16, 16, 8, 16), in_registers=True)
    if target == "gfx942":
        yield Chain(
            wide, "--by-rows --instruction v_mfma_f32_32x32x8_f16", (32, 64, 8, 32), (), True
        )
        yield Chain(wide, "--instruction v_mfma_f32_4x4x4_16b_f16", (8, 64, 8, 64), (), False)
    if target.startswith("gfx1") and target != "gfx1250":
        yield Chain(wide, "--by-rows --wave 64", in_registers=not hides)


def trials_for(command, target):
    return [chain.trial(command, target) for chain in chains(target)]


OTHERS = "gfx908 gfx90a gfx950 gfx1100 gfx1170 gfx1250 sm_75 sm_89 sm_120"


@pytest.mark.parametrize(
    "target", targets("gfx942 gfx1201 sm_80 metal gfx942/rocwmma", f"{OTHERS} sm_70 sm_90")
)
def test_lane_by_lane(command, request, target):
    assert wrong_on_the_host(trials_for(command, target), target, request) == []


@pytest.mark.full
@pytest.mark.parametrize("target", ["gfx942", "gfx1201", *OTHERS.split()])
def test_they_compile_for_their_target(command, tmp_path, target):
    assert_they_compile(trials_for(command, target), target, tmp_path)


@pytest.mark.parametrize("target", ["sm_70", "sm_75", "sm_80", "sm_90"])
def test_on_a_cuda_card(command, target):
    card = card_for(command, target)
    assert wrong_on_a_card(trials_for(command, target), card) == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--site update --types i8,i8,i32", "the scope tile_ has another"),
        ("--site update --by-rows", "the scope tile_ has another"),
        ("--site update --instruction v_mfma_f32_32x32x8_f16", "the scope tile_ has another"),
        ("--site update --shape 16x32x32", "the scope tile_ has another"),
        ("--prefix next_ --a-from tile_ --shape 32x32x64", "the scope tile_ has another"),
        ("--site map --expression other[tile_own]", "no viable overloaded operator"),
        ("--site row-sum --expression other", "no viable overloaded operator"),
    ],
)
def test_sites_that_disagree_do_not_compile(command, options, words):
    tile = ["tile", "--target", "gfx942", "--types", "f16,f16,f32", "--shape", "32"]
    scope, site = command.json(*tile, "--site", "scope"), command.json(*tile, *options.split())
    other = command.json(*tile, "--instruction", "v_mfma_f32_32x32x8_f16")["rows_type"]
    source = f"""{scope["prelude"]}{site["prelude"]} KERNEL void k(char *a, char *b, char *d) {{
        const int lane = THREAD; char *scratch = d; {other} other = {{}};
        (void)other, (void)scratch;
        {scope["source"]}{site["source"]}{scope["closing"]} }}"""
    with pytest.raises(AssertionError, match=words):
        amd_assembly(HIP + source, "gfx942", "-fno-caret-diagnostics")

"""Tile statements give the right product: lane by lane on the host, and CUDA's on a real card.

Each kernel has two waves, on two blocks of rows. A wave runs one whole statement, and then a scope
with an update for each half of K, so that D gains the product twice.
"""

from dataclasses import dataclass

import numpy as np
import pytest
from lanes import CUDA, HIP, Lanes
from toolchains import amd_assembly, run, run_on_gpu, sass
from trials import card_for
from units import DTYPES

WAVES = 2
NARROW = "fp16_arithmetic=narrow,bf16_arithmetic=narrow,tf32_matmuls=on,keep_subnormals=off"


@dataclass
class Case:
    types: list
    shape: tuple
    policy: str = ""
    transposed: tuple = (False, False)
    swizzled: bool = False
    accepted: bool = True

    def pitch(self, which):
        m, n, k = self.shape
        length = (m, k)[which] if which < 2 and self.transposed[which] else (k, n, n)[which]
        size = np.dtype(DTYPES[self.types[which]]).itemsize
        if self.swizzled and which < 2:
            return max(length, 32 // size)
        return length + (16 // size if self.accepted else 1)

    def stored(self, which, values):
        """A wave's block after another, each padded with a value that would show in the result."""
        values = values.swapaxes(1, 2) if which < 2 and self.transposed[which] else values
        result = np.full((*values.shape[:2], self.pitch(which)), 6).astype(
            DTYPES[self.types[which]]
        )
        lines, places = np.indices(values.shape[1:])
        if self.swizzled and which < 2:
            line_bytes = result.strides[1]
            mixed = (
                lines % 8 if line_bytes >= 128 else lines * line_bytes // 128 % (line_bytes // 16)
            )
            places ^= mixed * 16 // result.itemsize
        result[:, lines, places] = values.astype(result.dtype)
        return result

    def arrays(self):
        """A, B, D, and what D should become. Every partial sum is exact, even in bf16."""
        m, n, k = self.shape
        random = np.random.default_rng(0)
        a, b, d = (
            random.integers(0 if name == "u8" else -2, 3, (WAVES, *shape))
            for name, shape in zip(self.types, [(m, k), (k, n), (m, n)], strict=True)
        )
        a *= random.random(a.shape) < 12 / k
        return [
            self.stored(i, x) for i, x in zip([0, 1, 2, 2], [a, b, d, d + 2 * a @ b], strict=True)
        ]

    def render(self, command, target, site, k):
        m, n, _ = self.shape
        return command.json(
            "tile", *target, "--shape", f"{m}x{n}x{k}", "--types", ",".join(self.types),
            "--policy", self.policy, "--site", site, "--lda", self.pitch(0), "--ldb", self.pitch(1),
            "--ldd", self.pitch(2), *["--swizzle"] * self.swizzled,
            *["--trans-a"] * self.transposed[0], *["--trans-b"] * self.transposed[1],
            "--prefix", "whole_" if site == "statement" else "scope_",
            status=0 if self.accepted else 1,
        )  # fmt: skip

    def kernel(self, command, target, name):
        """The statement's report, and a kernel around it."""
        k, steps = self.shape[2], 1 if self.swizzled else 2
        whole = self.render(command, target, "statement", k)
        scope, update = (
            self.render(command, target, site, k // steps) for site in ["scope", "update"]
        )
        assert whole["accumulator"] == scope["accumulator"] == update["accumulator"]
        a, b, d, _ = self.arrays()
        across = [
            a.strides[1 if self.transposed[0] else 2],
            b.strides[2 if self.transposed[1] else 1],
        ]
        staging = f"""
            for (int i = THREAD; i < {a.nbytes + b.nbytes}; i += {WAVES * whole["wave"]})
                shared[4096 + i] = i < {a.nbytes} ? a[i] : b[i - {a.nbytes}];
            a = shared + 4096, b = a + {a.nbytes};
            SYNC;"""
        return whole, f"""{whole["prelude"]}
        extern "C" KERNEL void {name}(char *a, char *b, char *d) {{
            SHARED;
            const int lane = THREAD % {whole["wave"]}, wave = THREAD / {whole["wave"]};
            char *scratch = shared + wave * {whole["scratch_bytes"]};
            (void)scratch;
            {staging * self.swizzled}
            a += wave * {a.strides[0]}, b += wave * {b.strides[0]}, d += wave * {d.strides[0]};
            {whole["source"]}
            SYNC;
            {scope["source"]}
            for (int step = 0; step < {steps}; step++) {{
                {update["source"]}
                a += {k // steps * across[0]}, b += {k // steps * across[1]};
            }}
            {scope["closing"]}
        }}\n"""  # fmt: skip


def cases_for(command, target):
    """Every arm that widens nothing, with transpositions and swizzles in turn; then scalars."""
    cases, seen = [], set()
    for policy in ["", NARROW]:
        for arm in command.json("tile", *target, "--policy", policy)["arms"]:
            a, b, d = arm["types"]
            key = (a, b, arm["instruction"], d if a == b else "")
            if arm["widens"]:  # test_reach.py has these
                continue
            if key in seen:
                continue
            seen.add(key)
            m, n, k = arm["tile"]
            ways = range(8) if a == d == "f16" else [len(cases) % 8]
            swizzles = "rocwmma" not in target and "metal" not in target
            for way in ways:
                shape = (2 * m, 2 * n, max(2 * k, 32))
                cases.append(
                    Case([a, b, d], shape, policy, (way & 1, way >> 1 & 1), swizzles and way >= 4)
                )
    wide = [] if "metal" in target else ["f64,f32,f16", "u8,i8,f64"]
    for index, types in enumerate(
        ["f16,f16,f16", "bf16,e4m3,f32", "i8,u8,i32", "e2m1,e5m2fnuz,i8", *wide]
    ):
        cases.append(
            Case(types.split(","), (5, 9, 14), NARROW, (index & 1, index >> 1 & 1), accepted=False)
        )
    return [*cases, Case(["f16", "f16", "f32"], (12, 16, 32), swizzled=True, accepted=False)]


def run_on_host(cases, kernels, target, folder, data):
    lanes, wrong = Lanes(target, [source for _, source in kernels], folder, data), []
    for index, (case, (report, _)) in enumerate(zip(cases, kernels, strict=True)):
        *arrays, expected = case.arrays()
        issued = lanes.launch(f"k{index}", WAVES, report["wave"], arrays)
        if "TLM_FRAGMENTS" in report["prelude"]:
            assert issued == [report["instruction"]] * 2 * WAVES * report["mma_count"], case
        if not np.array_equal(arrays[2].astype(float), expected.astype(float)):
            wrong.append(case)
    return wrong


TARGETS = [
    pytest.param(["--target", name], id=name, marks=[] if quick else pytest.mark.full)
    for quick, names in [
        (True, "gfx1201 sm_80 metal"),
        (False, "gfx908 gfx90a gfx942 gfx950 gfx1100 gfx1250 sm_70 sm_75 sm_89 sm_90 sm_120"),
    ]
    for name in names.split()
] + [
    pytest.param(["--target", name, "--dialect", "rocwmma"], id=f"rocwmma-{name}")
    for name in ["gfx1100", "gfx942"]
]


def generate(command, target):
    cases = cases_for(command, target)
    return cases, [case.kernel(command, target, f"k{index}") for index, case in enumerate(cases)]


@pytest.mark.parametrize("target", TARGETS)
def test_lane_by_lane(command, tmp_path, request, target):
    needs_table = target[1].startswith("gfx") and "rocwmma" not in target
    data = request.getfixturevalue("reference_data") if needs_table else None
    assert run_on_host(*generate(command, target), target[1], tmp_path, data) == []


def test_a_planted_layout_error_is_caught(command, tmp_path):
    case = Case(["f16", "f16", "f32"], (32, 16, 32))
    report, source = case.kernel(command, ["--target", "sm_80"], "k0")
    sums, struct, rest = source.partition("struct A {")
    planted = sums + struct + rest.replace("slot / 2 % 2 * 8", "slot / 4 % 2 * 8", 1)
    assert planted != source
    assert run_on_host([case], [(report, planted)], "sm_80", tmp_path, None) == [case]


@pytest.mark.full
@pytest.mark.parametrize(
    "target",
    ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "sm_75", "sm_89", "sm_120"],
)
def test_statements_compile_for_their_target(command, tmp_path, target):
    _, kernels = generate(command, ["--target", target])
    source = "".join(source for _, source in kernels)
    if target.startswith("gfx"):
        assembly = amd_assembly(HIP + source, target)
        assert all(report["instruction"] in assembly for report, _ in kernels if report["accepted"])
    else:
        assembly = sass(CUDA + source, target + "a" * (target == "sm_120"), tmp_path)
        assert "LDSM" in assembly
        assert "HMMA" in assembly


@pytest.mark.parametrize("target", ["sm_70", "sm_75", "sm_80", "sm_89", "sm_90"])
def test_on_a_cuda_card(command, target):
    card = card_for(command, target)
    for case in cases_for(command, ["--target", target]):
        report, source = case.kernel(command, ["--target", target], "kernel")
        *arrays, expected = case.arrays()
        run_on_gpu(CUDA + source, card, WAVES * report["wave"], arrays)
        assert np.array_equal(arrays[2].astype(float), expected.astype(float)), case


def test_the_example_generates_a_kernel_that_compiles(build, tmp_path):
    assert "HMMA" in sass(run(build / "fused_kernel", "sm_80"), "sm_80", tmp_path)
    assert "v_mfma" in amd_assembly(run(build / "fused_kernel", "gfx942"), "gfx942")

"""Matrix instructions in NumPy, laid out by the vendors' own descriptions and never by Tilemma's.

AMD's come from its calculator's table, and gfx950's new shapes from the rule that continues it.
gfx125x's follow AMD's rocjitsu emulator, and gfx117x has gfx12's.
NVIDIA's are the formulas of the PTX manual.
"""

import csv
import functools
import gzip
import itertools
import re
from collections import defaultdict

import ml_dtypes
import numpy as np

DTYPES = {
    "f64": np.float64, "f32": np.float32, "tf32": np.float32, "f16": np.float16,
    "bf16": ml_dtypes.bfloat16, "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2,
    "e4m3fnuz": ml_dtypes.float8_e4m3fnuz, "e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "e2m3": ml_dtypes.float6_e2m3fn, "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m1": ml_dtypes.float4_e2m1fn, "i8": np.int8, "u8": np.uint8, "i32": np.int32,
}  # fmt: skip
F8F6F4 = ["e4m3", "e5m2", "e2m3", "e3m2", "e2m1"]


def width(name):
    return {"e2m3": 6, "e3m2": 6, "e2m1": 4}.get(name, 8 * np.dtype(DTYPES[name]).itemsize)


@functools.cache
def amd_table(folder):
    table = defaultdict(list)
    with gzip.open(folder / "amd_layouts.csv.gz", "rt") as file:
        for target, name, wave, matrix, *place in itertools.islice(csv.reader(file), 1, None):
            block, row, column, lane, word, bit = map(int, place)
            table[target, name, int(wave), matrix].append(
                (block, row, column, lane, 32 * word + bit)
            )
    return table


def gfx950_places(side, k, matrix, bits):
    groups = 64 // side
    if matrix == "D":
        return [
            (0, i, j, j + side * (i // 4 % groups), 32 * (4 * (i // (4 * groups)) + i % 4))
            for i, j in np.ndindex(side, side)
        ]
    run = min(k // groups, 16) if bits == 8 else k // groups
    return [
        (0, *((x, at) if matrix == "A" else (at, x)), x + side * (at // run % groups),
         bits * (run * (at // run // groups) + at % run))
        for x, at in np.ndindex(side, k)
    ]  # fmt: skip


def gfx125_places(k, matrix, bits):
    if matrix == "D":
        return [(0, i, j, j + i // 8 * 16, i % 8 * bits) for i, j in np.ndindex(16, 16)]
    run = {32: 2, 16: 8, 8: 16, 6: 32, 4: 32}[bits]
    return [
        (0, *((x, at) if matrix == "A" else (at, x)), x + 16 * (at // run % 2),
         bits * (run * (at // run // 2) + at % run))
        for x, at in np.ndindex(16, k)
    ]  # fmt: skip


def with_gfx125_calls(source, function):
    """Turns gfx125x's builtins into function(name, a, b, d, first, second[, scale_a, scale_b]).

    Their arguments are read by clang's prototypes. As in PTX, the name tells e4m3 scales.
    """

    def call(found):
        name, given = "v_" + found[1], re.sub(r"__builtin_bit_cast\(\w+, (.)\)", r"\1", found[2])
        scaled = r", 0, (?P<kind>[02]), scale_a, 0, (?P=kind), scale_b, 0, 0" * ("scale" in name)
        form = {
            "f8f6f4": r"(\d), a, (\d), b, 0, d" + scaled,
            "iu8": r"(\d), a, (\d), b, d, 0, 0",
            "fp8": r"a, b, (0), d, (0), 0",
            "bf8": r"a, b, (0), d, (0), 0",
        }.get(name.split("_")[-1], r"(0), a, (0), b, 0, d, 0, 0")
        read = re.fullmatch(form, given.strip())
        name += ".ue4m3" * (read.groupdict().get("kind") == "2")
        scales = ", scale_a, scale_b" * bool(scaled)
        return f'd = {function}("{name}", a, b, d, {read[1]}, {read[2]}{scales});'

    builtin = (
        r"d = __builtin_bit_cast\(D, __builtin_amdgcn_(wmma\w+?(?:f32|f16|[pfu]8|f4))\(([^;]*)\)\);"
    )
    return re.sub(builtin, call, source)


def volta_place(matrix, bits, lane, i):
    line = lane % 4 + 4 * (lane >= 16)
    if matrix == "D" and bits == 32:
        return (lane & 1) + (i & 2) + 4 * (lane >= 16), (i & 4) + (lane & 2) + (i & 1)
    return (i, line) if matrix == "B" else (line, i)


def ptx_place(matrix, m, bits, lane, i):
    group, within, each = lane >> 2, lane % 4, max(32 // bits, 1)
    register = i // each
    if matrix == "D":
        return group + 8 * (i >= 2), within * 2 + i % 2
    if matrix == "B" or m == 8:
        k = within * each + i % each + 4 * each * register
        return (k, group) if matrix == "B" else (group, k)
    return group + 8 * (register % 2), within * each + i % each + 4 * each * (register // 2)


def ptx_places(m, k, matrix, name):
    bits, volta = max(width(name), 4 if k == 64 else 8), m == 8 and k == 4 and name != "f64"
    count = {"A": m * k, "B": k * 8, "D": m * 8}[matrix] * (4 if volta else 1) // 32
    return [
        (lane // 4 % 4 * volta,
         *(volta_place(matrix, bits, lane, i) if volta else ptx_place(matrix, m, bits, lane, i)),
         lane, i * bits + 2 * (name == "e2m1" and k == 32))
        for lane, i in np.ndindex(32, count)
    ]  # fmt: skip


def describe(target, name, first, second, data, wave=None):
    """The types of A, B and D, by the instruction's name and modifiers, and their places."""
    name = name.removesuffix(".ue8m0").removesuffix(".ue4m3")
    if name.startswith("mma"):
        m, k = map(int, re.search(r"m(\d+)n8k(\d+)", name).groups())
        d, a, b = (word.replace("s", "i") for word in name.split(".")[-4:-1])
        return (a, b, d), [ptx_places(m, k, x, t) for x, t in zip("ABD", (a, b, d), strict=True)]
    d, side, k, inputs = re.match(
        r"v_\w+?_(b?[fi]\d+)_(\d+)x\d+x(\d+)(?:_\d+b(?=_))?_?(\w+?)(?:_1k)?$", name
    ).groups()
    fnuz = "fnuz" * (target == "gfx942")
    words = {"fp8": "e4m3" + fnuz, "bf8": "e5m2" + fnuz, "xf32": "tf32"}
    a, b = ([words.get(word, word) for word in inputs.split("_")] * 2)[:2]
    if inputs == "f8f6f4":
        a, b = F8F6F4[first], F8F6F4[second]
    if inputs == "iu8":
        a, b = "ui"[first] + "8", "ui"[second] + "8"
    if target.startswith("gfx125"):
        return (a, b, d), [
            gfx125_places(int(k), x, width(t)) for x, t in zip("ABD", (a, b, d), strict=True)
        ]
    stands_for = {"gfx95": "gfx942", "gfx11": "gfx1100", "gfx12": "gfx1201"}
    known = "gfx1201" if target.startswith("gfx117") else stands_for.get(target[:5], target)
    table = amd_table(data)
    return (a, b, d), [
        table.get((known, name, wave or (64 if "mfma" in name else 32), x))
        or gfx950_places(int(side), int(k), x, width(t))
        for x, t in zip("ABD", (a, b, d), strict=True)
    ]


class Unit:
    def __init__(self, target, name, first, second, data, wave):
        self.name, self.has_e4m3_scales = name, name.endswith(".ue4m3")
        if name.startswith("v_"):
            self.name = name.removesuffix(".ue4m3")
        self.types, places = describe(target, name, first, second, data, wave)
        self.places = [np.array(each).T for each in places]

    def bit_indices(self, which):
        *_, lane, bit = self.places[which]
        return lane[:, None], bit[:, None] + np.arange(width(self.types[which]))

    def read(self, bits, which):
        name, where = self.types[which], tuple(self.places[which][:3])
        codes = np.packbits(bits[which][self.bit_indices(which)], axis=1, bitorder="little")
        values = np.ascontiguousarray(codes).view(DTYPES[name])[:, 0]
        if name == "tf32":
            values = (values.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)
        matrix = np.zeros([axis.max() + 1 for axis in where])
        matrix[where] = values.astype(float)
        assert np.array_equal(matrix[where], values.astype(float)), (
            "the copies of an element differ"
        )
        return matrix

    def scales(self, registers, which, lines, k):
        """By line and k. The host leaves each lane's word of codes in its last eight bytes."""
        line, block = np.indices((lines, k))
        block //= 16 if re.search("scale16|4X", self.name) else 32
        if self.name.startswith("mma"):
            codes = registers[which, line % 8 * 4 + line // 8, block - 8]
        elif self.name.startswith("v_wmma"):
            codes = registers[which, line, block - 8]
        else:
            codes = registers[which, line + lines * block, -8]
        if self.has_e4m3_scales:
            assert codes.max() < 128, "a scale has a sign"
            return codes.view(DTYPES["e4m3"]).astype(float)
        return 2.0 ** (codes - 127.0)

    def __call__(self, registers):
        bits = np.unpackbits(registers, axis=2, bitorder="little")
        a, b, c = (self.read(bits, which) for which in range(3))
        if "scale" in self.name:
            a *= self.scales(registers, 0, *a.shape[1:])
            b *= self.scales(registers, 1, *b.shape[:0:-1]).T
        values = (a @ b + c)[tuple(self.places[2][:3])].astype(DTYPES[self.types[2]])
        codes = values.view(np.uint8).reshape(len(values), -1)
        bits[2][self.bit_indices(2)] = np.unpackbits(codes, axis=1, bitorder="little")
        registers[2] = np.packbits(bits[2], axis=1, bitorder="little")

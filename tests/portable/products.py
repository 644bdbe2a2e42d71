"""Products on arrays of any layout, planned through the C API."""

import ctypes
import functools
import json
import mmap
import re
from ctypes import POINTER, byref, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
from conftest import BUILD
from units import DTYPES

LIBRARY = ctypes.CDLL(str(BUILD / "libtilemma.so"))
LIBRARY.tlm_error_message.restype = LIBRARY.tlm_type_name.restype = c_char_p
TYPES = {**DTYPES, "e2m1x2": DTYPES["e2m1"], "e8m0": ml_dtypes.float8_e8m0fnu}
ROWS, COLUMNS, ODD_ROWS, ODD_COLUMNS, SCATTERED = range(5)


def struct(*kinds):
    """A sized struct's constructor, which takes its first members in order. The rest are zero."""
    fields = [(f"_{index}", kind) for index, kind in enumerate([c_size_t, *kinds, c_int64 * 8])]
    made = type("Struct", (ctypes.Structure,), {"_fields_": fields})
    return lambda *values: made(ctypes.sizeof(made), *values)


Scale = struct(c_int32, c_int32, *[c_int64] * 4, c_void_p)
Matrix = struct(c_int32, c_int32, c_int64, c_int64, c_void_p, c_void_p)
Problem = struct(*[c_int64] * 3, *[c_void_p] * 6, c_int32, c_int32)
Arguments = struct(c_double, c_double, *[c_void_p] * 9, c_size_t)
Policy = struct(*[c_int32] * 10)
Report = struct(c_int64, c_int64, c_double, c_int64, *[c_double] * 3)


class Explanation(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("target", c_char_p), ("instruction", c_char_p),
                ("kernel", c_char_p), ("accumulator", c_int32)]  # fmt: skip


class RefusedError(Exception):
    pass


def call(name, *arguments):
    if getattr(LIBRARY, name)(*arguments):
        raise RefusedError(LIBRARY.tlm_error_message().decode())


@functools.cache
def type_number(name):
    number = c_int32()
    call("tlm_type_parse", name.encode(), byref(number))
    return number.value


class Array:
    """Its padding is poisoned, and a page that faults follows its last element."""

    def __init__(self, name, shape, layout=ROWS):
        self.name, self.shape = name, shape
        self.aligned, fast = layout <= COLUMNS, int(layout not in (COLUMNS, ODD_COLUMNS))
        step = 3 if layout == SCATTERED else 1
        pitch = -(-(shape[fast] + 1) // 32) * 32 if self.aligned else shape[fast] * step | 1
        self.strides = (pitch, step) if fast else (step, pitch)

    def fill(self, values=None):
        size, packed = np.dtype(TYPES[self.name]).itemsize, self.name == "e2m1x2"
        span = 1 + int(np.dot(np.subtract(self.shape, 1), self.strides))
        codes = np.full((span + span % 2 * packed) * size, 255, np.uint8)
        if values is not None:
            self.view(codes)[...] = values
        if packed:
            codes = codes[::2] & 15 | codes[1::2] << 4
        inner = -(-(len(codes) + 16) // mmap.PAGESIZE) * mmap.PAGESIZE
        self.pages = np.frombuffer(mmap.mmap(-1, inner + mmap.PAGESIZE), np.uint8)
        assert not ctypes.CDLL(None).mprotect(c_void_p(self.pages.ctypes.data + inner), 1, 0)
        start = inner - len(codes) & (-16 if self.aligned else -1)
        self.bytes = self.pages[start : start + len(codes)]
        self.bytes[:] = codes
        self.address = self.bytes.ctypes.data
        self.values = None if values is None else values.astype(TYPES[self.name]).astype(float)

    def view(self, codes):
        flat = codes.view(TYPES[self.name])
        strides = np.multiply(self.strides, flat.itemsize)
        return np.ndarray(self.shape, flat.dtype, codes, 0, strides)


@dataclass
class Product:
    target: str
    types: str
    shape: tuple = (50, 56, 100)
    policy: str = ""
    layouts: tuple = (ROWS, COLUMNS, ROWS)
    scales: tuple = (None, None)  # each a type, and a block across and along K
    bias: str = ""
    activation: int = 0
    alpha: float = 1
    beta: float = 0
    arrays: dict = field(default=None, init=False, repr=False)

    def __post_init__(self):
        (m, n, k), (a, b, d) = self.shape, self.types.split(",")
        self.arrays = {
            "A": Array(a, (m, k), self.layouts[0]),
            "B": Array(b, (k, n), self.layouts[1]),
            "D": Array(d, (m, n), self.layouts[2]),
        }
        if self.beta:
            self.arrays["C"] = Array(d, (m, n), ODD_COLUMNS)
        if self.bias:
            self.arrays["bias"] = Array(self.bias, (1, n))
        for side, scale in enumerate(self.scales):
            if scale:
                counts = np.ceil(np.divide(self.arrays["AB"[side]].shape, self.block(side)))
                self.arrays[f"scale_{'ab'[side]}"] = Array(scale[0], tuple(map(int, counts)))

    def block(self, side):
        return self.scales[side][1:][:: -1 if side else 1]

    def problem(self):
        kept, matrices = [], {}
        for role in self.arrays.keys() - {"scale_a", "scale_b"}:
            array, scale = self.arrays[role], self.arrays.get(f"scale_{role.lower()}")
            if scale:
                block = self.block("AB".index(role))
                kept.append(Scale(type_number(scale.name), 0, *block, *scale.strides))
            kept.append(
                Matrix(type_number(array.name), 16 * array.aligned, *array.strides, None,
                       scale and ctypes.addressof(kept[-1]))
            )  # fmt: skip
            matrices[role] = ctypes.addressof(kept[-1])
        roles = ["A", "B", "D", "C", "bias"]
        problem = Problem(*self.shape, *map(matrices.get, roles), None, 0, self.activation)
        problem.kept = kept
        return byref(problem)

    def plan(self, target=None):
        policy = Policy()
        call("tlm_policy_parse", self.policy.encode(), byref(policy))
        return Plan(self.problem(), policy, target or self.target)

    def arguments(self):
        roles = ["A", "B", "C", "D", "bias", "scale_a", "scale_b"]
        addresses = [getattr(self.arrays.get(role), "address", None) for role in roles]
        return byref(Arguments(self.alpha, self.beta, *addresses))


class Plan:
    def __init__(self, problem, policy, target):
        self.handle, explanation = c_void_p(), POINTER(Explanation)()
        call("tlm_plan_create", problem, byref(policy), target.encode(), byref(self.handle))
        call("tlm_explain", self.handle, byref(explanation))
        self.instruction = explanation.contents.instruction.decode()
        self.kernel = explanation.contents.kernel.decode()
        self.accumulator = LIBRARY.tlm_type_name(explanation.contents.accumulator).decode()
        LIBRARY.tlm_free(explanation)

    def __del__(self):
        LIBRARY.tlm_plan_destroy(self.handle)

    def text(self, name):
        result = c_char_p()
        call(name, self.handle, byref(result))
        text = result.value.decode()
        LIBRARY.tlm_free(result)
        return text

    @functools.cached_property
    def source(self):
        return self.text("tlm_emit")

    @functools.cached_property
    def launch(self):
        return json.loads(self.text("tlm_emit_launch"))

    def rename(self, name):
        texts = c_char_p(), c_char_p()
        call("tlm_emit_named", self.handle, name.encode(), *map(byref, texts))
        self.source, self.launch = texts[0].value.decode(), json.loads(texts[1].value)
        for text in texts:
            LIBRARY.tlm_free(text)

    def constant(self, name):
        return int(re.search(rf" int {name} = (\d+);", self.source)[1])


OPERANDS = [name for name in TYPES if name not in ("tf32", "i32", "e8m0")]
POLICIES = ["", "tf32_matmuls=on,fp16_arithmetic=narrow,bf16_arithmetic=narrow,keep_subnormals=off"]


@functools.cache
def choices(target):
    """For each instruction that the planner can choose, the first product that leads to it."""
    found = {}
    blocks = [None, ("e8m0", 1, 32), *[("f32", 1, depth) for depth in (48, 24, 12, 7)]]
    if target in ["sm_120", "gfx1250"]:
        blocks += [("e4m3", 1, 16), ("e8m0", 1, 16), ("f32", 1, 64)]
    pairs = sorted(np.ndindex(len(OPERANDS), len(OPERANDS)), key=lambda pair: pair[0] != pair[1])
    for scale in blocks:
        for a, b in ((OPERANDS[i], OPERANDS[j]) for i, j in pairs):
            for policy in POLICIES[: 1 + (a == b)]:
                d = a if policy and a.endswith("f16") else "f64" if "f64" in (a, b) else "f32"
                for rows in (50, 9)[: 1 + target.startswith("gfx9")]:
                    each = Product(
                        target, f"{a},{b},{d}", (rows, 56, 100), policy, scales=(scale, scale)
                    )
                    plan = each.plan()
                    if plan.kernel != "hopper":
                        found.setdefault(plan.instruction, each)
    return found

"""Runs emitted source on the host, as its launch description says and knowing nothing else."""

import ctypes
import functools
import itertools
import json
import re
import struct
import traceback
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_void_p
from types import SimpleNamespace

import numpy as np
from products import TYPES
from tables import KINDS, plain, tables_for
from toolchains import run, tool
from translate import HOST, compile_for_host

ROLES = ["A", "B", "scale_a", "scale_b", "C", "bias", "D"]
Launcher = ctypes.CFUNCTYPE(c_bool, c_char_p, c_char_p, POINTER(c_void_p), c_double, c_double)


def build_library(source, library, *options):
    flags = ["-std=c++17", "-O2", "-ffp-contract=off", "-shared", "-fPIC", "-Wl,-Bsymbolic"]
    run(tool("clang++-22"), *flags, HOST / source, *options, "-o", library)


class Machine:
    def __init__(self, folder, command):
        self.folder, self.command, self.numbers = folder, command, itertools.count()
        self.data = None  # the folder of AMD's tables
        build_library("machine.cpp", folder / "machine.so")
        self.library = ctypes.CDLL(str(folder / "machine.so"), ctypes.RTLD_GLOBAL)
        self.library.launch.restype = c_char_p
        self.tables = functools.cache(self.make_tables)
        self.load = functools.cache(self.compile)
        self.find = ctypes.CFUNCTYPE(c_void_p, c_char_p, c_int, c_int, c_bool)(self.find_tables)
        c_void_p.in_dll(self.library, "find_tables").value = ctypes.cast(self.find, c_void_p).value

    def make_tables(self, target, name, first, second, scaled):
        if target.startswith("gfx"):
            listed = self.command.json("instructions", "--target", target)["instructions"]
            (name,) = (
                each["name"] for each in listed
                if plain(each["name"]) == plain(name) and each["scaled"] == scaled
            )  # fmt: skip
        return name, np.frombuffer(tables_for(target, name, first, second, self.data), np.uint8)

    def find_tables(self, name, *modifiers):
        self.issued, tables = self.tables(self.target, name.decode(), *modifiers)
        return tables.ctypes.data

    def compile(self, source, *options):
        path = self.folder / f"{next(self.numbers)}.so"
        compile_for_host(source, path, *options)
        kernels = ctypes.CDLL(str(path))
        path.unlink()
        return kernels

    def run(self, product, plan, source=None, options=()):
        """Gives None, or the fault that stopped it."""
        self.target, self.issued = product.target.split(":")[0], None
        for_any_shape = re.sub(r"\A(//.*\n)+", "", source or plan.source)
        kernels = self.load(for_any_shape, *options)
        workspace = np.full(plan.launch["workspace_bytes"] // 4, np.nan, np.float32)
        sources = {role: array.address for role, array in product.arrays.items()}
        sources |= {"workspace": workspace.ctypes.data * (product.alpha != 0), "beta": product.beta}
        sources["alpha"] = product.alpha or 1
        sources["stays_integer"] = product.alpha == 1 and product.beta in (0, 1)
        launches = plan.launch["kernels" if product.alpha else "kernels_without_product"]
        panels = plan.launch.get("panels", 1) if product.alpha else 1
        wave = plan.constant("WAVE") if " int WAVE = " in plan.source else 32
        for sources["panel"], each in itertools.product(range(panels), launches):
            arguments = ctypes.create_string_buffer(plan.launch["argument_bytes"])
            for field in each.get("arguments", plan.launch["arguments"]):
                code = {"pointer": "P", "i64": "q", "i32": "i", "f64": "d"}[field["type"]]
                value = field["value"] + (sources[field["source"]] if "source" in field else 0)
                struct.pack_into(code, arguments, field["offset"], value)
            fault = self.library.launch(
                kernels["host_" + each["entry"]], arguments, each["blocks"], each["threads"],
                wave, each["shared_bytes"],
            )  # fmt: skip
            if fault:
                return fault.decode()
        return None

    def launcher(self, target):
        """A trial_launcher, for the trials of tests/support."""

        def launch(source, description, pointers, alpha, beta):
            plan = SimpleNamespace(source=source.decode(), launch=json.loads(description))
            plan.constant = lambda name: int(re.search(rf" int {name} = (\d+);", plan.source)[1])
            arrays = {x: SimpleNamespace(address=pointers[i] or 0) for i, x in enumerate(ROLES)}
            assert not plan.launch["outer_axes"]
            product = SimpleNamespace(target=target, arrays=arrays, alpha=alpha, beta=beta)
            fault = self.run(product, plan)
            assert fault is None, fault

        def succeeds(*arguments):
            try:
                launch(*arguments)
            except Exception:  # which would not get through the C
                traceback.print_exc()
                return False
            return True

        return Launcher(succeeds)

    def chain(self, accumulator, a, b):
        a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
        d = np.zeros((len(a), b.shape[1]))
        pointers = [c_void_p(array.ctypes.data) for array in (a, b, d)]
        self.library.chain(KINDS[accumulator], *pointers, *d.shape, len(b))
        return d

    def expected(self, product, plan):
        """The plan's segments, each summed in rising k as the machine's instructions sum."""
        operands = [product.arrays[role].values for role in "AB"]
        scales = [np.ones_like(operand) for operand in operands]
        fields = {each["name"]: each["value"] for each in plan.launch["arguments"]}
        k = product.shape[2]
        lengths = [
            plan.constant("PROMOTION"),
            plan.constant("LONG_PROMOTION"),
            fields["part_length"],
        ]
        for side in np.flatnonzero([scale is not None for scale in product.scales]):
            spread = np.kron(
                product.arrays[f"scale_{'ab'[side]}"].values, np.ones(product.block(side))
            )
            scales[side] = spread[: len(operands[side]), : operands[side].shape[1]]
            if plan.constant("FOLD_" + "AB"[side]):
                operands[side], scales[side] = operands[side] * scales[side], scales[side] ** 0
            else:
                lengths.append(product.scales[side][2])
        cuts = sorted({0, k, *(cut for length in lengths if length for cut in range(0, k, length))})
        total = 0
        for start, end in itertools.pairwise(cuts):
            sums = self.chain(plan.accumulator, operands[0][:, start:end], operands[1][start:end])
            total += sums * np.outer(scales[0][:, start], scales[1][start])
            total = total if plan.accumulator == "f64" else total.astype(np.float32).astype(float)
        return total


def fill(product, exact=False):
    """Products are exact. Unless `exact`, their sums are not, and so depend on the order of k."""
    random = np.random.default_rng(0)
    for role, array in product.arrays.items():
        spread = 0 if exact else 14 if array.name == "f64" else 3
        values = random.integers(-127, 128, array.shape) / 128
        values *= 2.0 ** random.integers(-spread, spread + 1, array.shape)
        if role.startswith("scale"):
            values = 2.0 ** random.integers(-3, 3, array.shape)
        elif exact:
            values = random.integers(0 if array.name == "u8" else -3, 4, array.shape)
        elif np.issubdtype(TYPES[array.name], np.integer):
            values = random.integers(0, 256, array.shape)
        array.fill(None if role == "D" else values)

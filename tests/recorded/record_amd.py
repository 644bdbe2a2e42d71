"""Records how an AMD card's matrix unit rounds, so that a model can be fitted to it.

python tests/recorded/record_amd.py build/release/tilemma sums.npz [TYPE ...]

For each type of operand, the file has `instruction`, `a`, `b`, `c` and `d`, where d = c + a b is
one issue of that instruction. c is the card's own result for an earlier issue. The file holds
values as f32, which is exact.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

SIDE = 64
DTYPES = {
    "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2,
    "e2m3": ml_dtypes.float6_e2m3fn, "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
}  # fmt: skip


def draw(random, dtype, k):
    """Later rows spread over more exponents, so that the alignment of the terms drops bits."""
    limits = ml_dtypes.finfo(dtype)
    spread = np.linspace(0, min(limits.maxexp, 24), SIDE)[:, None]
    values = random.standard_normal((SIDE, k)) * 2 ** (spread * random.uniform(-1, 1, (SIDE, k)))
    return values.clip(-float(limits.max), float(limits.max)).astype(dtype)


class Card:
    def __init__(self, command, folder):
        self.command, self.folder = command, folder
        devices = [each for each in self.ask("targets")["devices"] if each["name"] == "hip:0"]
        if not devices:
            sys.exit("this needs an AMD card, and ROCm on the library path")
        self.target = devices[0]["target"]
        listed = self.ask("instructions", "--target", self.target)["instructions"]
        self.depths = {each["name"]: each["k"] for each in listed}

    def ask(self, *arguments):
        return json.loads(subprocess.check_output([self.command, *arguments, "--json"]))

    def multiply(self, types, instruction, a, b):
        files = [self.folder / f"{name}.npy" for name in "abd"]
        for path, x in zip(files, (a, b), strict=False):
            x = np.ascontiguousarray(x)
            np.save(path, x if x.dtype.isbuiltin == 1 else x.view(f"V{x.itemsize}"))
        ran = self.ask("matmul", *files[:2], "-o", files[2], "--types", types, "--device", "hip:0")
        if ran["instruction"] != instruction:
            sys.exit(f"{types} ran on {ran['instruction']}, and not on {instruction}")
        return np.load(files[2])

    def record(self, name):
        """Gives nothing for a type that the matrix unit does not serve."""
        types, shape = f"{name},{name},f32", f"{SIDE}x{SIDE}x256"
        plan = self.ask("explain", "--target", self.target, "--shape", shape, "--types", types)
        instruction = plan["instruction"]
        if instruction not in self.depths:
            return {}
        k, random = self.depths[instruction], np.random.default_rng(0)
        a, b = draw(random, DTYPES[name], 2 * k), draw(random, DTYPES[name], 2 * k).T
        return {
            f"{name} instruction": instruction,
            f"{name} a": a[:, k:].astype(np.float32),
            f"{name} b": b[k:].astype(np.float32),
            f"{name} c": self.multiply(types, instruction, a[:, :k], b[:k]),
            f"{name} d": self.multiply(types, instruction, a, b),
        }


def main(command, output, *names):
    with tempfile.TemporaryDirectory() as folder:
        card = Card(command, Path(folder))
        results = {"target": card.target}
        for name in names or DTYPES:
            results |= card.record(name)
    np.savez_compressed(output, **results)


if __name__ == "__main__":
    main(*sys.argv[1:])

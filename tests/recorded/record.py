"""Records hopper.npz. It needs a Hopper card, a CPU with AMX, PyTorch, CuPy and a C compiler.

python tests/recorded/record.py build/release/tilemma tests/recorded/hopper.npz
"""

import ctypes
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import cases
import cupy
import numpy as np
import torch

HERE = Path(__file__).parent


def record_product(command, folder, name):
    """D, and the length of the parts of K if that was split."""
    keywords = cases.product(name)
    types = cases.PRODUCTS[name][0]
    files, options = [], ["--types", types]
    for key, value in keywords.items():
        if isinstance(value, np.ndarray):
            path = folder / f"{key}.npy"
            np.save(path, value if value.dtype.isbuiltin == 1 else value.view(f"V{value.itemsize}"))
            value = path
        if key in ("a", "b"):
            files.append(value)
        elif key != "out_dtype":
            options += ["--" + key.replace("_", "-"), str(value)]
    subprocess.check_call(
        [command, "matmul", *files, *options, "--device", "cuda", "-o", folder / "d.npy"]
    )
    shape = f"{cases.SIDE}x{cases.SIDE}x{cases.PRODUCTS[name][2]}"
    plan = subprocess.check_output(
        [command, "explain", "--target", "sm_90", "--shape", shape, "--types", types], text=True
    )
    part = re.search(r"split into parts of (\d+)", plan)
    return np.load(folder / "d.npy"), int(part[1]) if part else 0


def record_mma(name, a, b, c):
    """A lane's 32-bit words are at the same places for every type."""
    words = a.shape[1] * a.itemsize // 16
    sums = c.itemsize

    def listed(first, count):
        return "{" + ", ".join(f"%{first + i}" for i in range(count)) + "}"

    operands = [listed(0, sums), listed(sums, 2 * words), listed(sums + 2 * words, words)]
    kind = "f" if sums == 4 else "r"
    outputs = ", ".join(f'"+{kind}"(d[{i}])' for i in range(sums))
    inputs = [
        f'"r"(a[(row + {i % 2 * 8}) * PITCH + part + {i // 2 * 4}])' for i in range(2 * words)
    ]
    inputs += [f'"r"(b[column * PITCH + part + {4 * i}])' for i in range(words)]
    source = (
        f"enum {{ PITCH = {4 * words}, HALF = {sums // 2}, SIDE = {len(a)} }};\n"
        f"typedef {'float' if sums == 4 else 'unsigned'} Word;\n"
        f'#define ISSUE asm("{name} {", ".join(operands)}, {operands[0]};" '
        f": {outputs} : {', '.join(inputs)})\n" + (HERE / "mma.cu").read_text()
    )
    arrays = [cupy.asarray(x.view(np.uint32)) for x in (a, b, c)]
    cupy.RawKernel(source, "issue")((len(a) // 16, len(a) // 8), (32,), tuple(arrays))
    return arrays[2].get().view(c.dtype)


def record_x86(library, name, a, b, c):
    pairs = np.ascontiguousarray(b.view(np.uint32).T)
    arrays = [ctypes.c_void_p(x.ctypes.data) for x in (a, pairs, c)]
    if getattr(library, name)(len(a), *arrays):
        raise RuntimeError(f"this CPU does not run {name}")
    return c


def record_torch(name):
    kind, result, _ = cases.TORCH[name]
    types = {
        "f32": torch.float32,
        "f16": torch.float16,
        "bf16": torch.bfloat16,
        "e4m3": torch.float8_e4m3fn,
    }
    a, b = cases.torch_operands(name)
    a, b = (torch.from_numpy(x.astype(np.float32)).cuda().to(types[kind]) for x in (a, b.T))
    torch.backends.cuda.matmul.allow_tf32 = name == "tf32"
    torch.backends.cuda.matmul.allow_fp16_accumulation = name == "f16 in f16"
    if kind == "e4m3":
        scales = cases.TORCH_SCALES if result == "bf16" else (1.0, 1.0)
        scales = [torch.tensor(scale, device="cuda") for scale in scales]
        d = torch._scaled_mm(
            a, b.T, *scales, out_dtype=types[result], use_fast_accum=name.startswith("fast")
        )
    else:
        with torch.autocast("cuda", torch.bfloat16, enabled=name == "autocast"):
            d = a @ b.T
    return d.float().cpu().numpy().astype(cases.DTYPES[result])


def main(command, output):
    results = {}
    about = {"card": torch.cuda.get_device_name(), "torch": torch.__version__}
    about["cpu"] = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flags = ["-O2", "-shared", "-fPIC", "-march=sapphirerapids"]
        subprocess.check_call(["cc", *flags, HERE / "x86.c", "-o", folder / "x86.so"])
        library = ctypes.CDLL(folder / "x86.so")
        for name, (target, *_) in cases.INSTRUCTIONS.items():
            inputs = cases.instruction(name)
            results[name] = (
                record_mma(name, *inputs)
                if target == "sm_90"
                else record_x86(library, name, *inputs)
            )
        for name in cases.PRODUCTS:
            results[f"product {name}"], part = record_product(command, folder, name)
            if name == "split":
                about["part"] = part
    for name in cases.TORCH:
        results[f"torch {name}"] = record_torch(name)
    codes = {name: d.view(f"u{d.itemsize}") for name, d in results.items()}
    np.savez_compressed(output, about=json.dumps(about), **codes)


if __name__ == "__main__":
    main(*sys.argv[1:])

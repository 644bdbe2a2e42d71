"""An instruction's layouts, from the vendors' descriptions, in the form that machine.cpp reads."""

import re

import numpy as np
from units import DTYPES, describe, width

KINDS = {"f32": 1, "tf32": 2, "f64": 3, "i32": 4, "f16": 5, "bf16": 6}


def simdgroup(sums, operands):
    """Apple does not publish this layout. It is the one that MLX's kernels rely on."""
    types = [["f32", "f16", "bf16"][index] for index in (operands, operands, sums)]
    return types, [
        [
            (0, (lane // 4 & 4) + lane // 2 % 4, (lane // 4 & 2) * 2 + lane % 2 * 2 + i, lane,
             i * width(name))
            for lane, i in np.ndindex(32, 2)
        ]
        for name in types
    ]  # fmt: skip


def plain(name):
    """What a builtin's name and its instruction's have in common."""
    return re.sub(r"^v_|scale_|_1k|_w32|_gfx12|_|\.ue4m3", "", name)


def tables_for(target, name, first, second, data):
    types, places = (
        simdgroup(first, second)
        if target == "metal"
        else describe(target, name.replace("scale_", ""), first, second, data)
    )
    result = b""
    for kind, each in zip(types, places, strict=True):
        rows, bits = np.array(sorted(each), np.int32), width(kind)
        head = [KINDS.get(kind, 0), bits, *(rows[:, :3].max(axis=0) + 1), len(rows)]
        result += np.array(head, np.int32).tobytes() + rows.tobytes()
        if bits <= 16:
            codes = np.arange(1 << bits, dtype=np.uint16 if bits == 16 else np.uint8)
            result += codes.view(DTYPES[kind]).astype(np.float32).tobytes()
    return result

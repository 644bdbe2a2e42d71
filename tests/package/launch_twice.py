"""Under the recording driver, launches one of PRODUCTS by the library and then by the example.

The example gets only the source and its JSON. Nothing reads the arrays, so they have no memory.
"""

import ctypes
import sys
from ctypes import byref, c_int64, c_size_t, c_void_p

import launch_emitted
from products import COLUMNS, ODD_ROWS, ROWS, Arguments, Plan, Policy, Product, call

STREAM, WORKSPACE = 0x5000, 1 << 50


def h100(types, shape, **more):
    return Product("h100", types, shape, **more)


ODD = (ODD_ROWS, ROWS, ODD_ROWS)
SCALED = {"scales": (("f32", 1, 128), ("f32", 128, 128)), "bias": "f32", "beta": 2}
PRODUCTS = {
    "plain": h100("bf16,bf16,bf16", (256, 384, 512)),
    "converted": h100("f16,e4m3,f32", (300, 200, 100), layouts=ODD),
    "split": h100("f16,f16,f32", (64, 64, 65536)),
    "gathered": h100("f16,f16,f32", (64, 64, 8192)),
    "clustered": h100("bf16,bf16,bf16", (4096, 4096, 4096)),
    "few rows": h100("bf16,i8,bf16", (4, 4096, 4096)),
    "tf32": h100("f32,f32,f32", (256, 256, 256), policy="tf32_matmuls=on", alpha=0.5),
    "transposed": h100("i8,i8,i32", (256, 256, 256), layouts=(ROWS, COLUMNS, COLUMNS), beta=1),
    "scaled": h100("e4m3,e4m3,bf16", (256, 512, 1024), **SCALED),
    "portable": h100("f64,f64,f64", (256, 256, 256)),
    "alpha of 0": h100("f16,e4m3,f32", (64, 64, 16384), layouts=ODD, alpha=0, **SCALED),
    "K of 0": h100("f16,f16,f32", (64, 64, 0), alpha=3, beta=1),
    "empty": h100("f16,f16,f32", (0, 64, 64)),
    "batches": h100("f16,f16,f32", (64, 64, 64)),
}


def plan_batches(product):
    """Four batch axes, with gaps that keep them from merging."""
    problem, shape = product.problem(), (c_int64 * 4)(3, 2, 2, 2)
    strides = (c_int64 * 4)(*(8192 * 3**axis for axis in (3, 2, 1, 0)))
    problem._obj._9, problem._obj._10 = ctypes.addressof(shape), len(shape)
    for matrix in problem._obj.kept:
        matrix._5 = ctypes.addressof(strides)
    return Plan(problem, Policy(), product.target)


def main(case):
    product, kernel = PRODUCTS[case], c_void_p()
    plan = plan_batches(product) if case == "batches" else product.plan()
    pointers = {role: index + 1 << 40 for index, role in enumerate(product.arrays)}
    cuda = launch_emitted.open_driver()
    c_size_t.in_dll(cuda.functions, "argument_bytes").value = plan.launch["argument_bytes"]
    print(f"family {plan.kernel}", flush=True)

    roles = ["A", "B", "C", "D", "bias", "scale_a", "scale_b"]
    given = [product.alpha, product.beta, *map(pointers.get, roles), STREAM, WORKSPACE, 1 << 40]
    print("by the library", flush=True)
    call("tlm_prepare", None, b"cuda", plan.handle, byref(kernel))
    call("tlm_run", kernel, byref(Arguments(*given)))

    print("by the example", flush=True)
    emitted = launch_emitted.Kernel(cuda, plan.source, plan.launch)
    emitted(pointers | {"workspace": WORKSPACE}, product.alpha, product.beta, STREAM)


if __name__ == "__main__":
    main(sys.argv[1])

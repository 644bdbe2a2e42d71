"""Whole kernels, as emitted, run lane by lane on the host. The instructions' layouts come from
AMD's table, the PTX manual and MLX, and never from Tilemma's catalogue."""

import ctypes
import re
from dataclasses import replace

import numpy as np
import pytest
from machine import fill
from products import (
    COLUMNS,
    ODD_COLUMNS,
    ODD_ROWS,
    OPERANDS,
    ROWS,
    SCATTERED,
    TYPES,
    Product,
    Report,
    call,
    choices,
)

# A target is checked for the instructions that the one beside it cannot choose.
TARGETS = {
    "gfx908": None, "gfx90a": "gfx908", "gfx942": "gfx90a", "gfx950": "gfx942", "gfx1100": None,
    "gfx1201": None, "metal": None, "sm_70": None, "sm_75": "sm_70", "sm_80": "sm_75",
    "sm_89": "sm_80", "sm_90": "sm_80", "sm_100": "sm_80", "sm_120": "sm_89",
    "gfx1170": None, "gfx1250": None,
}  # fmt: skip
DIALECTS = ["sm_80", "gfx942", "metal"]


def fault_in(machine, product, edit=lambda source: source, plan=None):
    plan, d = plan or product.plan(), product.arrays["D"]
    fill(product)
    expected = d.bytes.copy()
    d.view(expected)[...] = machine.expected(product, plan)
    fault = machine.run(product, plan, edit(plan.source))
    wrong = np.count_nonzero(d.bytes != expected)
    if plan.kernel == "portable-unit" and product.layouts[2] == ROWS and not fault:
        assert machine.issued == plan.instruction or machine.target == "metal"
    return fault or (f"{wrong} bytes of D differ" if wrong else None)


def long_enough(product):
    """With a K that goes round the ring of stages, and then ends inside a step."""
    plan = product.plan()
    k = (plan.constant("STAGES") + 1) * plan.constant("TILE_DEPTH") + 22
    return replace(product, shape=(*product.shape[:2], k))


def assert_right(machine, products):
    assert [(each, fault) for each in products if (fault := fault_in(machine, each))] == []


@pytest.mark.full
@pytest.mark.parametrize("way", range(4))
@pytest.mark.parametrize("target", TARGETS)
def test_every_instruction(machine, target, way):
    """A way is a transposition of A and B. Each instruction gets its largest tiles in one."""
    known = choices(TARGETS[target]) if TARGETS[target] else {}
    products = []
    for index, (name, first) in enumerate(choices(target).items()):
        large = (index + way) % 4 == 0 and first.shape[0] > 32
        shape = (247, 245, 100) if large else first.shape
        product = replace(
            first, target=f"{target}:sms=1", shape=shape, layouts=(way & 1, way >> 1, ROWS)
        )
        assert product.plan().instruction == name
        products += [long_enough(product)] * (
            first.types != getattr(known.get(name), "types", None)
        )
    assert_right(machine, products)


@pytest.mark.full
@pytest.mark.parametrize("target", ["gfx950", "gfx1250"])
def test_every_format_of_the_scaled_instructions(machine, target):
    formats = ["e4m3", "e5m2", "e2m3", "e3m2", "e2m1", "e2m1x2"]
    assert_right(
        machine,
        [
            Product(
                target,
                f"{a},{formats[index - 1 - few]},f32",
                (9 if few else 70, 75, 600),
                layouts=(index % 2, few, index % 3 // 2),
                scales=(("e8m0", 1, 32) if index else None, ("e8m0", 1 + few, 32 << few)),
            )
            for index, a in enumerate(formats)
            for few in range(2)
        ],
    )


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_scales_folded_into_bf16(machine, target):
    products = [
        Product(
            f"{target}:sms=4", "bf16,e2m1x2,f32", (3, 100, 2100), scales=(None, ("e8m0", 1, 32))
        ),
        Product(
            target,
            "bf16,e2m3,f32",
            (70, 75, 277),
            layouts=(ROWS, ROWS, COLUMNS),
            scales=(("f32", 1, 64), ("e8m0", 3, 8)),
        ),
    ]
    assert all(each.plan().constant("FOLD_B") for each in products)
    assert_right(machine, products)


@pytest.mark.parametrize("target", DIALECTS)
def test_any_strides(machine, target):
    layouts = [ODD_ROWS, ODD_COLUMNS, SCATTERED, COLUMNS]
    assert_right(
        machine,
        [
            Product(
                f"{target}:sms=1",
                types,
                (70, 75, 277),
                layouts=(layouts[i], layouts[i - 1], layouts[i - 2]),
            )
            for i, types in enumerate(
                ["bf16,bf16,f32", "e4m3,e5m2,f32", "e2m1x2,f32,f32", "i8,i8,f32"]
            )
        ],
    )


@pytest.mark.parametrize("target", [*DIALECTS, "gfx1100"])
def test_few_rows(machine, target):
    products = [
        Product(f"{target}:sms=4", "bf16,bf16,f32", (1, 100, 2100)),
        Product(f"{target}:sms=4", "e4m3,f16,f32", (100, 3, 2100), layouts=(COLUMNS, ROWS, ROWS)),
    ]
    for plan in map(Product.plan, products):
        assert min(plan.constant("TILE_ROWS"), plan.constant("TILE_COLUMNS")) == 16
        assert plan.launch["kernels"][-1]["entry"] == "tilemma_finish"
    assert_right(machine, products)


@pytest.mark.full
@pytest.mark.parametrize("target", [*DIALECTS, "gfx1201"])
def test_every_code_widens_exactly(machine, target):
    for index, name in enumerate(OPERANDS[4:]):
        other = (
            ["f16", "bf16", name][(index + len(target)) % 3]
            if "e2" not in name
            else "e4m3fnuz"
            if target == "gfx942"
            else "e4m3"
        )
        product = Product(target, f"{name},{other},f32", (256, 8, 1))
        count = {"e2m3": 64, "e3m2": 64, "e2m1": 16, "e2m1x2": 16}.get(name, 256)
        values = (np.arange(256) % count).astype(np.uint8).view(TYPES[name])[:, None]
        for array, each in zip(
            product.arrays.values(), [values, np.ones((1, 8)), None], strict=True
        ):
            array.fill(each)
        assert machine.run(product, product.plan()) is None
        d = product.arrays["D"]
        np.testing.assert_array_equal(
            d.view(d.bytes), values.astype(np.float32).repeat(8, 1), str(product)
        )


@pytest.mark.parametrize("target", DIALECTS)
def test_the_epilogue(machine, target):
    """Sums are exact, so a CPU's simulation gives the bits."""
    by_line = (("f32", 1, 99), ("bf16", 1, 99))
    for index, options in enumerate(
        [
            {"types": "f16,f16,e4m3", "alpha": 9.7, "beta": -1.5, "policy": "saturate=on"},
            {
                "types": "bf16,bf16,bf16",
                "alpha": 0.3,
                "bias": "f16",
                "activation": 1,
                "scales": by_line,
            },
            {"types": "i8,i8,i32", "beta": 1},
            {"types": "i8,u8,i8", "alpha": 2.5, "beta": 0.7, "bias": "f32"},
            {"types": "f64,f32,f16", "alpha": 1 / 3, "beta": 0.1},
            {"types": "f16,f16,f16", "alpha": 0, "beta": 0.3, "bias": "f16"},
            *(
                {"types": f"f32,f32,{d}", "alpha": alpha, "activation": activation, "bias": "f32"}
                for d in ("f32", "f64")
                for activation in (2, 3, 4, 5)
                for alpha in (0.171, 5.3)
            ),
        ]
    ):
        product = Product(
            f"{target}:sms=1", shape=(37, 43, 19), layouts=(0, 1, index % 5), **options
        )
        fill(product, exact=True)
        d, on_cpu, report = product.arrays["D"], product.plan("generic"), Report()
        poison = d.bytes.copy()
        call("tlm_simulate", None, on_cpu.handle, product.arguments())
        expected, d.bytes[:] = d.bytes.copy(), poison
        assert machine.run(product, product.plan()) is None
        assert np.array_equal(d.bytes, expected), product
        call(
            "tlm_check",
            None,
            on_cpu.handle,
            product.arguments(),
            ctypes.c_int64(0),
            ctypes.byref(report),
        )
        assert (report._1, report._2) == (37 * 43, 0), product


def subject(target):
    return long_enough(Product(f"{target}:sms=1", "f16,f16,f32", (247, 245, 100)))


@pytest.mark.parametrize("matrix", "ABD")
@pytest.mark.parametrize("target", DIALECTS)
def test_a_planted_layout_error_is_caught(machine, target, matrix):
    def drop_a_digit_of_the_row(source):
        at = source.index("; }", source.index("int row(", source.index(f"struct {matrix} {{")))
        return source[:at] + " * 0" + source[at:]

    assert fault_in(machine, Product(target, "f16,f16,f32"), drop_a_digit_of_the_row)


@pytest.mark.parametrize("target", DIALECTS)
def test_every_dropped_barrier_is_caught(machine, target):
    product = subject(target)
    source = product.plan().source
    waits = list(
        re.finditer(
            r"(?<= )block_barrier\(\);(?! // for race)"
            + r"|await_copies<STAGES - 2>\(\);" * (target == "sm_80"),
            source,
        )
    )
    assert len(waits) == 4 + (target == "sm_80")
    assert fault_in(machine, product) is None
    for wait in waits:
        dropped = source[: wait.start()] + ";" + source[wait.end() :]
        assert fault_in(machine, product, lambda _, dropped=dropped: dropped), wait


@pytest.mark.full
@pytest.mark.parametrize("target", ["sm_80", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250"])
def test_the_main_loop_has_no_bank_conflicts(machine, target):
    def worst(product, edit=str):
        plan = product.plan()
        fill(product)
        machine.library.watch(2)  # the prologue, and a slab
        assert (
            machine.run(
                product,
                plan,
                edit(plan.source),
                ["-fsanitize=thread", "-fno-sanitize-link-runtime"],
            )
            is None
        )
        machine.library.watch(0)
        return machine.library.worst_conflict(
            plan.constant("WAVE"), 64 if target == "gfx950" else 32
        )

    products = [
        Product(f"{target}:sms=1", types, (256, 256, 100), layouts=(way, 1 - way, ROWS))
        for types in ["bf16,bf16,f32", "i8,i8,i32", "f32,f32,f32"]
        for way in range(2)
    ]
    products = [
        replace(each, shape=(256, 256, 2 * each.plan().constant("TILE_DEPTH"))) for each in products
    ]
    assert [(each, found) for each in products if (found := worst(each)) != 1] == []
    assert worst(products[0], lambda source: source.replace("* GRAIN % SWIZZLED", "* 0")) > 1


@pytest.mark.parametrize("target", DIALECTS)
def test_named_kernels_share_a_file(machine, target):
    products = [Product(target, "f16,f16,f16"), Product(target, "e4m3,f16,f32", (9, 56, 100))]
    plans = [product.plan() for product in products]
    plans[0].rename("up")
    plans[1].rename("down")
    both = plans[0].source + plans[1].source
    for product, plan in zip(products, plans, strict=True):
        assert fault_in(machine, product, lambda _: both, plan) is None

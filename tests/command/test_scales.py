"""Scales: their blocks, their precision, and the result's type."""

import numpy as np
import pytest


def line(a, b, *options, **arrays):
    for name, values in {"a": a, "b": b, **arrays}.items():
        np.save(f"{name}.npy", values)
    for name in arrays:
        options += (f"--{name.replace('_', '-')}", f"{name}.npy")
    return "a.npy", "b.npy", *options


def product(tilemma, *arguments, command="matmul"):
    tilemma(command, *arguments, "-o", "d.npy", "--check")
    return np.load("d.npy")


def refusal(tilemma, *arguments):
    return tilemma("matmul", *arguments, "--check", status=2).stderr


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize("command", ["matmul", "simulate"])
def test_a_block_is_stated_where_it_is_in_doubt(tilemma, command):
    given = line(ones(1, 192), ones(192, 1), scale_b=[[1.0], [2.0]])
    assert "blocks of 96 or of 128" in refusal(tilemma, *given)
    assert product(tilemma, *given, "--block-b", "128x1", command=command).item() == 256
    assert product(tilemma, *given, "--block-b", "96,1", command=command).item() == 288
    tilemma("diagnose", *given[:2], "d.npy", *given[2:], "--block-b", "96x1")
    assert "need 3x1 scales" in refusal(tilemma, *given, "--block-b", "64x1")


def test_a_block_is_of_the_operand_as_it_is_multiplied(tilemma):
    scales = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
    given = line(ones(1, 192), ones(3, 192), "--trans-b", scale_b=scales)
    assert product(tilemma, *given, "--block-b", "96x1").tolist() == [[288, 672, 1056]]
    assert "K x N" in refusal(tilemma, *given, "--block-b", "1x96")
    assert "even with --trans-b" in tilemma("matmul", "--help").stdout


def test_a_vector_laid_the_wrong_way_is_refused(tilemma):
    column = np.arange(1.0, 5.0)[:, None]
    given = line(ones(1, 8), ones(8, 4), scale_b=column)
    assert "laid the wrong way" in refusal(tilemma, *given)
    assert product(tilemma, *given, "--block-b", "2x0").tolist() == [[20] * 4]
    assert "laid the wrong way" in refusal(tilemma, *line(ones(4, 4), ones(4, 1), scale_a=column.T))


@pytest.mark.parametrize(
    ("scales", "block", "fits"),
    [
        (2.0, "tensor", True),
        (2.0, "8x128", True),
        (2.0, "4x3", False),
        ([2.0] * 3, "column", True),
        ([2.0] * 3, "row", False),
        ([2.0] * 3, "4x1", False),
        (np.full((1, 2, 3), 2.0), "4x1", True),
        (np.full((1, 2, 3), 2.0), "4x2", False),
    ],
)
def test_a_stated_block_is_honoured_or_refused_at_any_rank(tilemma, scales, block, fits):
    given = line(ones(2, 1, 8), ones(8, 3), "--block-b", block, scale_b=scales)
    if fits:
        assert product(tilemma, *given).tolist() == [[[16] * 3]] * 2
    else:
        assert "does not fit" in refusal(tilemma, *given)


@pytest.mark.parametrize("command", ["explain", "emit"])
def test_a_plan_takes_the_same_options(tilemma, command):
    plan = command, "--target", "h100", "--shape", "64x64x192", "--types", "e4m3"
    np.save("s.npy", ones(64, 2).T)
    expected = tilemma(*plan, "--scale-a", "f32", "--scale-b", "f32:96x1").stdout
    for scales in ["f32", "s.npy"]:
        found = tilemma(*plan, "--scale-a", "-0.5", "--scale-b", scales, "--block-b", "96x1")
        assert found.stdout == expected
    assert (
        "two blocks" in tilemma(*plan, "--scale-b", "f32:row", "--block-b", "1x1", status=2).stderr
    )


def test_scaled_integers_give_f32(tilemma):
    tens = np.full((1, 4), 10, np.int8), np.full((4, 2), 10, np.int8)
    found = product(tilemma, *line(*tens, "--scale-a", "0.01", scale_b=[0.1, 0.37]))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, [[0.4, 1.48]], rtol=3e-7)
    assert product(tilemma, *line(*tens, "--alpha", "0.03125")).tolist() == [[12.5, 12.5]]
    assert product(tilemma, *line(*tens)).dtype == np.int32


def test_an_f32_product_rounds_f64_factors_once(tilemma):
    scales, bias = np.array([0.1, 1 / 3]), np.array([0.7, 1e-60])
    found = product(tilemma, *line(ones(1, 4), ones(4, 2), scale_b=scales, bias=bias))
    assert np.array_equal(found[0], 4 * scales.astype(np.float32) + bias.astype(np.float32))


@pytest.mark.parametrize("value", ["1e-42", "1e39"])
def test_a_scale_that_f32_cannot_hold_is_refused(tilemma, value):
    given = line(ones(1, 4), ones(4, 2), "--scale-a", value)
    assert "outside the range of f32" in refusal(tilemma, *given)
    assert product(tilemma, *given, "--out-type", "f64").tolist() == [[4 * float(value)] * 2]


@pytest.mark.parametrize("command", ["matmul", "simulate"])
@pytest.mark.parametrize("dtype", [np.float64, np.int8])
@pytest.mark.parametrize("blocks", [1, 4])
def test_an_f64_result_keeps_every_bit_of_them(tilemma, command, dtype, blocks):
    random = np.random.default_rng(0)
    a, b = (random.integers(1, 99, shape).astype(dtype) for shape in [(9, 128), (128, 37)])
    scales, bias = random.random((blocks, 37)), random.random(37)
    given = line(a, b, "--scale-a", "0.1", "--out-type", "f64", scale_b=scales, bias=bias)
    expected = 0.1 * a @ (b * scales.repeat(128 // blocks, 0)) + bias
    np.testing.assert_allclose(product(tilemma, *given, command=command), expected, rtol=1e-14)

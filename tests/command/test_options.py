"""No option is dropped without a word."""

import ml_dtypes
import numpy as np
import pytest

PLAN = ("explain", "--target", "h100", "--shape", "8x8x8", "--types", "f16,f16")


def test_policies_add_up(tilemma):
    policies = ("--policy", "saturate=on", "--policy", "f32_split=on")
    assert tilemma.json(*PLAN, *policies)["policy"] == "f32_split=on,saturate=on"
    assert "two different" in tilemma(*PLAN, *policies, "--policy", "saturate=0", status=2).stderr


def test_out_type_serves_every_product(tilemma):
    assert tilemma.json(*PLAN, "--out-type", "f32")["types"] == ["f16", "f16", "f32"]
    timed = tilemma.json("bench", "--device", "cpu", "--shape", "8x8x8", "--out-type", "f32")
    assert timed["types"] == ["bf16", "bf16", "f32"]


def test_only_scales_have_blocks(tilemma):
    assert "only scales" in tilemma(*PLAN, "--bias", "bf16:row", status=2).stderr


def test_types_choose_among_the_instructions(tilemma):
    found = tilemma.json("instructions", "--target", "gfx942", "--types", "f64,f64")
    assert [each["accumulator"] for each in found["instructions"]] == ["f64", "f64"]
    none = tilemma("instructions", "--target", "gfx942", "--types", "f16,f16,f16")
    assert "no instruction for these types" in none.stdout


def test_help_takes_a_command(tilemma):
    assert tilemma("help", "tile").stdout == tilemma("tile", "--help").stdout


@pytest.mark.parametrize(
    ("option", "dtype", "status", "words"),
    [
        ("--scale-b", ml_dtypes.float8_e5m2, 2, "holds e5m2, not e8m0"),
        ("--scale-b", ml_dtypes.float8_e4m3fn, 0, "is read as codes of e8m0"),
        ("--bias", np.uint16, 0, "is read as codes of bf16"),
    ],
)
def test_a_type_that_a_role_implies_is_said(tilemma, option, dtype, status, words):
    np.save("a.npy", np.ones((4, 4), np.float32))
    np.save("x.npy", np.ones(4, dtype))
    done = tilemma("matmul", "a.npy", "a.npy", "--check", option, "x.npy", status=status)
    assert words in done.stderr

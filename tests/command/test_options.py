"""No option is dropped without a word."""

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
    ("text", "shape"),
    [
        ("4096,4096,128", [4096, 4096, 128]),
        ("4096", [4096] * 3),
        (" (1, 20, 300) ", [1, 20, 300]),
        ("[1,0,3]", [1, 0, 3]),
        ("1 2 3", [1, 2, 3]),
        ("1 X 2 \u00d7 3", [1, 2, 3]),
    ],
)
def test_shapes_as_people_write_them(tilemma, text, shape):
    assert tilemma.json(*PLAN, "--shape", text)["shape"] == shape


@pytest.mark.parametrize("text", ["4,096", "1,024,000", "1,200x64", "1,024x8x8", "(1,2,3", "1,,2"])
def test_a_comma_that_groups_thousands_is_no_separator(tilemma, text):
    assert "MxNxK" in tilemma(*PLAN, "--shape", text, status=2).stderr


SPELLINGS = {
    "f16": "half torch.half torch.float16 np.float16 F16",
    "f32": "float single torch.float numpy.float32 FP32",
    "f64": "double torch.double",
    "bf16": "torch.bfloat16 jnp.bfloat16 ml_dtypes.bfloat16 BF16",
    "e4m3": "fp8_e4m3 F8_E4M3 fp8-e4m3 fp8e4m3 fp8_e4m3fn torch.float8_e4m3fn",
    "e5m2": "fp8_e5m2 F8_E5M2",
    "e4m3fnuz": "F8_E4M3FNUZ",
    "e2m3": "F6_E2M3 fp6_e2m3",
    "e2m1": "fp4_e2m1",
    "e2m1x2": "torch.float4_e2m1fn_x2",
    "i8": "torch.int8 s8",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_types_as_people_write_them(tilemma, name):
    for spelling in SPELLINGS[name].split():
        assert tilemma.json(*PLAN, "--types", spelling)["types"][:2] == [name, name]


@pytest.mark.parametrize("text", ["fp8", "f8", "f4", "fp6_e4m3", "float8_e4m3", "torch.", "f"])
def test_a_type_that_may_be_another_is_unknown(tilemma, text):
    """ml_dtypes' float8_e4m3 has infinities, and NumPy's f4 and f8 count bytes."""
    assert "unknown type" in tilemma(*PLAN, "--types", text, status=2).stderr


@pytest.mark.parametrize("name", ["explain", "emit", "tile", "instructions"])
@pytest.mark.parametrize(
    ("target", "words"), [("sm_91", "unknown target 'sm_91'"), ("sm_90:fast", "no feature 'fast'")]
)
def test_an_unknown_target_is_bad_usage(tilemma, name, target, words):
    options = () if name == "instructions" else PLAN[3:]
    assert words in tilemma.json(name, "--target", target, *options, status=2)["reason"]

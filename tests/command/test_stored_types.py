"""Checkpoints' ways to store a tensor are read, and no type is taken for another."""

import json
import os
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

BF16 = ml_dtypes.bfloat16
A = np.arange(24, dtype=np.float32).reshape(4, 6) - 9
B = np.arange(30, dtype=np.float32).reshape(6, 5) - 7


@pytest.fixture(autouse=True)
def files(tilemma):
    np.save("a.npy", A)
    np.save("b.npy", B)


def product(tilemma, *arguments):
    tilemma("matmul", *arguments, "-o", "d.npy", "--check")
    return np.load("d.npy")


def write_tensor(path, dtype, shape, data, lead=b""):
    entry = {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}
    text = lead + json.dumps({"w": entry}).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


@pytest.mark.parametrize("lead", [b" ", b"\n\t "])
def test_a_header_may_start_with_white_space(tilemma, lead):
    write_tensor("b.safetensors", "F32", B.shape, B.tobytes(), lead)
    assert np.array_equal(product(tilemma, "a.npy", "b.safetensors"), A @ B)


@pytest.mark.parametrize("place", ["m 1:2/model.safetensors.index.json", "m 1:2", "m 1:2/"])
def test_a_sharded_model_as_the_hub_caches_it(tilemma, place):
    shards = {"w": "model-00002-of-00002.safetensors", "x:0": "model-00001-of-00002.safetensors"}
    os.mkdir("blobs")
    os.mkdir("m 1:2")
    save_file({"x:0": A}, "blobs/1")
    save_file({"w": B}, "blobs/2")
    Path("blobs/3").write_text(json.dumps({"metadata": {}, "weight_map": shards}, indent=2))
    for blob, name in enumerate([shards["x:0"], shards["w"], "model.safetensors.index.json"]):
        os.symlink(f"../blobs/{blob + 1}", f"m 1:2/{name}")
    assert np.array_equal(product(tilemma, f"{place}:x:0", f"{place}:w"), A @ B)
    refusal = tilemma("matmul", "a.npy", f"{place}:v", "--check", status=2)
    assert "nearest names are 'w'" in refusal.stderr


def test_a_folder_needs_one_set_of_weights(tilemma):
    os.mkdir("model")
    save_file({"w": B, "x": A}, "model/model.safetensors")
    assert np.array_equal(product(tilemma, "a.npy", "model:w"), A @ B)
    save_file({"w": -B}, "model/model.fp16.safetensors")
    assert "several" in tilemma("matmul", "a.npy", "model:w", "--check", status=2).stderr


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("k", "n"), [(6, 4), (7, 4), (4, 7), (3, 3)])
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("F4", ml_dtypes.float4_e2m1fn),
        ("F6_E2M3", ml_dtypes.float6_e2m3fn),
        ("F6_E3M2", ml_dtypes.float6_e3m2fn),
    ],
)
def test_f4_and_f6_are_one_stream_of_bits(tilemma, name, dtype, k, n, transposed):
    bits = ml_dtypes.finfo(dtype).bits
    codes = np.random.default_rng(0).integers(0, 2**bits, (n, k) if transposed else (k, n), "u1")
    stream = sum(int(code) << bits * at for at, code in enumerate(codes.flat))
    write_tensor("b", name, codes.shape, stream.to_bytes(-(-codes.size * bits // 8), "little"))
    np.save("a.npy", np.eye(k, dtype=np.float32))
    values = codes.view(dtype).astype(np.float32)
    found = product(tilemma, "a.npy", "b", *["--trans-b"] * transposed)
    assert np.array_equal(found, values.T if transposed else values)


def save(name, values, suffix):
    if suffix == "npy":
        np.save(f"{name}.npy", values)
    else:
        save_file({name: values}, f"{name}.safetensors")
    return f"{name}.{suffix}"


@pytest.mark.parametrize("suffix", ["npy", "safetensors"])
@pytest.mark.parametrize("integer", [np.int16, np.uint16])
@pytest.mark.parametrize(("dtype", "name"), [(BF16, "bf16"), (np.float16, "f16")])
def test_16_bit_integers_hold_what_types_says(tilemma, suffix, integer, dtype, name):
    a, b, bias = (
        save(role, values.astype(dtype).view(integer), suffix)
        for role, values in {"a": A, "b": B, "bias": B[0]}.items()
    )
    assert "--types" in tilemma("matmul", a, b, "--check", status=2).stderr
    found = product(tilemma, a, b, "--bias", bias, "--types", name, "--out-type", "f32")
    assert np.array_equal(found, A @ B + B[0])


def test_a_bias_of_integers_is_not_taken_for_bf16(tilemma):
    np.save("bias.npy", B[0].astype(BF16).view(np.uint16))
    line = "a.npy", "b.npy", "--bias", "bias.npy"
    assert "--bias-type" in tilemma("matmul", *line, "--check", status=2).stderr
    assert np.array_equal(product(tilemma, *line, "--bias-type", "bf16"), A @ B + B[0])


def test_pairs_of_fp4_in_signed_bytes(tilemma):
    b = save("b", np.array([[0x72, 0x9F, 0x00]], np.uint8).view(np.int8), "safetensors")
    found = product(tilemma, "a.npy", b, "--trans-b", "--types", "f32,e2m1x2")
    assert np.array_equal(found[:, 0], A @ [1, 6, -6, -0.5, 0, 0])


@pytest.mark.parametrize(
    ("dtype", "name", "words"),
    [
        (ml_dtypes.float8_e5m2, "e4m3", "holds e5m2, not e4m3"),
        (ml_dtypes.float8_e5m2, "u8", "holds e5m2, not u8"),
        (ml_dtypes.float8_e4m3fn, "e2m3", "no code of e2m3"),
        (np.uint8, "e2m1", "two a byte are e2m1x2"),
        (np.int8, "e4m3", "holds i8, not e4m3"),
    ],
)
def test_a_name_that_the_file_contradicts_is_refused(tilemma, dtype, name, words):
    np.save("b.npy", abs(B).astype(dtype))
    done = tilemma("matmul", "a.npy", "b.npy", "--check", "--types", f"f32,{name}", status=2)
    assert words in done.stderr


@pytest.mark.parametrize(
    ("dtype", "suffix"),
    [(np.uint8, "safetensors"), (np.uint8, "npy"), (ml_dtypes.float8_e8m0fnu, "npy")],
)
def test_bytes_are_e8m0_scales_when_a_flag_says_so(tilemma, dtype, suffix):
    scales = save("s", np.arange(125, 130, dtype=np.uint8).view(dtype), suffix)
    line = "a.npy", "b.npy", "--scale-b", scales
    assert "--scale-type e8m0" in tilemma("matmul", *line, "--check", status=2).stderr
    found = product(tilemma, *line, "--scale-type", "e8m0")
    assert np.array_equal(found, A @ B * [0.25, 0.5, 1, 2, 4])


@pytest.mark.parametrize(
    ("dtype", "count", "words"),
    [(ml_dtypes.float8_e4m3fn, 4, "--scale-type"), (ml_dtypes.float8_e5m2, 2, "holds e5m2")],
)
def test_fp8_scales_are_not_taken_for_e8m0(tilemma, dtype, count, words):
    np.save("a.npy", np.ones((3, 64), np.float32))
    np.save("s.npy", np.ones((3, count), dtype))
    line = "matmul", "a.npy", "a.npy", "--trans-b", "--scale-b", "s.npy", "--check"
    assert words in tilemma(*line, status=2).stderr

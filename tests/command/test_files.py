"""Files as people have them, and as they break."""

import json
import os
import pickle
import resource
import struct
from pathlib import Path
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

A = np.arange(12, dtype=np.float32).reshape(3, 4)
B = np.arange(20, dtype=np.float32).reshape(4, 5)


@pytest.fixture(autouse=True)
def files(tilemma):
    np.save("a.npy", A)
    np.save("b.npy", B)


def write_npy(path, values, version=None):
    with open(path, "wb") as file:
        np.lib.format.write_array(file, values, version)


def write_safetensors(path, header, data, offset=0):
    text = json.dumps(header).encode()
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.seek(offset, os.SEEK_CUR)
        file.write(data)


def entry(start=0, dtype="F32", shape=(4, 5), size=80):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, start + size]}


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("values", [B, np.asfortranarray(B), B.astype(">f4"), B.astype(">f2")])
def test_npy_forms(tilemma, version, values):
    write_npy("poids d'été: 1.bin", values, version)
    tilemma("matmul", "a.npy", "poids d'été: 1.bin", "-o", "résultat 1.npy")
    assert np.array_equal(np.load("résultat 1.npy"), A @ B)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"])
def test_untyped_npy_needs_a_name(tilemma, name):
    values = B.astype(getattr(ml_dtypes, name))
    np.save("b.npy", values)
    assert "--types" in tilemma("matmul", "a.npy", "b.npy", "-o", "d.npy", status=2).stderr
    tilemma("matmul", "a.npy", "b.npy", "-o", "d.npy", "--types", f"f32,{name},f32")
    assert np.array_equal(np.load("d.npy"), A @ values.astype(np.float32))


@pytest.mark.parametrize("name", ["h.0.attn:q.weight", ":w:", "poids d'été", "a.safetensors:b"])
def test_a_tensor_may_have_any_name(tilemma, name):
    os.mkdir("run 12:30")
    save_file({name: B, "other": A}, "run 12:30/modèle.safetensors", {"format": "pt", name: "x"})
    tilemma("matmul", "a.npy", f"run 12:30/modèle.safetensors:{name}", "-o", "d.npy")
    assert np.array_equal(np.load("d.npy"), A @ B)


@pytest.mark.parametrize("name", ['"</text>&\\', "é:\n"])
def test_a_name_is_text_wherever_it_is_written(tilemma, name):
    tilemma("matmul", "a.npy", "b.npy", "-o", f"d.safetensors:{name}")
    assert np.array_equal(load_file("d.safetensors")[name], A @ B)
    tilemma("diagnose", "a.npy", "b.npy", f"d.safetensors:{name}", "--plot", "map.svg")
    ElementTree.parse("map.svg")
    reason = tilemma.json("diagnose", "a.npy", "b.npy", "d.safetensors:y", status=2)["reason"]
    assert name.replace("\n", " ") in reason


def test_a_batch_in_fortran_order(tilemma):
    batch = np.stack([A, -A, 2 * A])
    np.save("a.npy", np.asfortranarray(batch).astype(">f8"))
    tilemma("matmul", "a.npy", "b.npy", "-o", "d.npy")
    assert np.array_equal(np.load("d.npy"), batch @ B)


def test_one_unaligned_tensor_of_a_huge_file(tilemma):
    start = 40 * 2**30 + 3
    header = {"big": entry(0, "U8", [start], start), "w": entry(start)}
    write_safetensors("huge.safetensors", header, B.tobytes(), start)
    tilemma("matmul", "a.npy", "huge.safetensors:w", "-o", "d.npy")
    assert np.array_equal(np.load("d.npy"), A @ B)


def test_a_pipe_and_an_output_through_a_link(tilemma):
    reader, writer = os.pipe()
    os.write(writer, Path("b.npy").read_bytes())
    os.close(writer)
    np.save("d.npy", B)
    os.symlink("d.npy", "link.npy")
    tilemma("matmul", "a.npy", "/dev/stdin", "-o", "link.npy", stdin=reader)
    assert np.array_equal(np.load("d.npy"), A @ B)


def put(data):
    return lambda: Path("bad").write_bytes(data() if callable(data) else data)


def model():
    save_file({"h.0.mlp.weight": B, "h.0.mlp.bias": B[0], "wte": B}, "bad")


def npz():
    with open("bad", "wb") as file:
        np.savez(file, b=B)


@pytest.mark.parametrize(
    ("make", "arguments", "words"),
    [
        (None, ["missing.npy"], "cannot open missing.npy: No such file"),
        (None, ["missing.safetensors:w"], "cannot open missing.safetensors:"),
        (None, ["."], "a folder with no safetensors file"),
        (put(b""), ["bad"], "is empty"),
        (put(b"1,2\n3,4\n5,6\n"), ["bad"], "neither a .npy nor a .safetensors"),
        (put(lambda: Path("b.npy").read_bytes()[:-1]), ["bad"], "truncated"),
        (put(lambda: Path("b.npy").read_bytes()[:40]), ["bad"], "truncated"),
        (put(lambda: Path("b.npy").read_bytes().replace(b"shape", b"shope")), ["bad"], "damaged"),
        (put(pickle.dumps(B)), ["bad"], "pickle"),
        (put(b"version https://git-lfs.github.com/spec/v1\n"), ["bad:w"], "Git LFS"),
        (put(b'{\n  "metadata": {}, "weights": {}}'), ["bad:w"], "no weight_map"),
        (put(b'{"weight_map": {"w": "bad"}}'), ["bad:w"], "where a shard should be"),
        (put(b'{"weight_map": {"w": "gone.safetensors"}}'), ["bad:w"], "cannot open gone"),
        (put(b'{"weight_map": {"w": 3}}'), ["bad:w"], "names no file"),
        (put(b'{"weight_map": {"w'), ["bad:w"], "damaged JSON"),
        (put(struct.pack("<Q", 3) + b" []"), ["bad"], "not an object"),
        (put(b"<!DOCTYPE html>\n<title>404</title>"), ["bad:w"], "web page"),
        (put(b"\x93NUMPY\2\0" + struct.pack("<I", 2**31)), ["bad"], "the limit is 1048576"),
        (put(struct.pack("<Q", 2**31) + b"{}"), ["bad"], "the limit is 100000000"),
        (put(struct.pack("<Q", 999) + b'{"w":'), ["bad"], "truncated"),
        (put(struct.pack("<Q", 9999) + b'{"":' + b"[" * 9995), ["bad"], "damaged"),
        (lambda: write_npy("bad", np.ones([1] * 33)), ["bad"], "more than 32 axes"),
        (
            lambda: write_safetensors("bad", {"w": entry(shape=[1] * 33, size=4)}, bytes(4)),
            ["bad"],
            "more than 32 axes",
        ),
        (npz, ["bad"], ".npz"),
        (lambda: write_npy("bad", B.astype(np.int64)), ["bad"], "int64"),
        (lambda: write_npy("bad", B.astype(object)), ["bad"], "Python objects"),
        (lambda: write_npy("bad", np.zeros(3, "f4,f4")), ["bad"], "records"),
        (lambda: write_npy("bad", np.array(1.0)), ["bad"], "scalar"),
        (lambda: write_npy("bad", B.T), ["bad"], "--trans-b"),
        (model, ["bad:h.0.mlp.wieght"], "nearest names are 'h.0.mlp.weight'"),
        (model, ["bad"], "holds 3 tensors"),
        (lambda: write_safetensors("bad", {"w": entry()}, bytes(79)), ["bad"], "truncated"),
        (
            lambda: write_safetensors("bad", {"w": entry(size=8)}, bytes(80)),
            ["bad"],
            "do not agree",
        ),
        (lambda: write_safetensors("bad", {"w": entry(0, "I64")}, bytes(80)), ["bad"], "I64"),
        (None, ["b.npy:w"], "no tensor named"),
        (None, ["b.npy", "--types", "f32,bf16"], "holds f32, not bf16"),
        (None, ["b.npy", "--out-type", "f33"], "unknown type 'f33'"),
        (None, ["b.npy", "--out-type", "e2m1"], "D cannot be e2m1"),
        (None, ["b.npy", "--policy", "tf32=on"], "unknown policy field 'tf32'"),
        (None, ["b.npy", "--bias", "a.npy"], "must have length N"),
        (None, ["b.npy", "--scale-a", "b.npy"], "does not fit A"),
        (None, ["b.npy", "--beta", "1"], "--beta needs --c"),
        (None, ["b.npy", "--c", "b.npy"], "without beta"),
        (None, ["b.npy", "--block-b", "2x1"], "without scale_b"),
        (None, ["b.npy", "--scale-type", "e8m0"], "needs --scale-a"),
        (None, ["b.npy", "--device", "cpu:x87"], "unknown target"),
        (None, ["b.npy", "--alpha", "1,5"], "--alpha takes a finite number"),
        (None, ["b.npy", "--activation", "tanh"], "unknown activation"),
        (None, ["b.npy", "--device", "tpu"], "unknown device"),
        (None, ["b.npy", "--frobnicate"], "no option --frobnicate"),
    ],
)
def test_bad_input_names_its_cause_and_keeps_the_output(tilemma, make, arguments, words):
    if make:
        make()
    Path("d.npy").write_text("precious")
    before = sorted(os.listdir())
    done = tilemma("matmul", "a.npy", *arguments, "-o", "d.npy", "--json", status=2)
    assert words in done.stderr
    assert words in json.loads(done.stdout)["reason"]
    assert Path("d.npy").read_text() == "precious"
    assert sorted(os.listdir()) == before


def test_a_failed_write_keeps_the_output(tilemma):
    Path("d.npy").write_text("precious")
    done = tilemma(
        "matmul", "a.npy", "b.npy", "-o", "d.npy", status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150, 150)),
    )  # fmt: skip
    assert "cannot write" in done.stderr
    assert Path("d.npy").read_text() == "precious"
    assert sorted(os.listdir()) == ["a.npy", "b.npy", "d.npy"]

"""tilemma diagnose."""

import re
from pathlib import Path
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def files(tilemma):
    a, b = np.random.default_rng(0).standard_normal((2, 200, 200), np.float32)
    for name, values in {"a": a, "b": b, "d": a @ b}.items():
        np.save(f"{name}.npy", values)
    return a, b, a @ b


def test_a_right_result(tilemma, files):
    found = tilemma.json("diagnose", "a.npy", "b.npy", "d.npy")
    assert found["consistent"]
    assert found["causes"][0]["name"] == "plain f32"
    assert (found["wrong"], found["elements"]) == ([], 40000)
    assert found["largest_error"] < found["atol"] < 0.01
    text = tilemma("diagnose", "a.npy", "b.npy", "d.npy").stdout
    assert f"atol={found['atol']:g}" in text
    assert ("a sample" in text) == found["sampled"]


def test_a_wrong_element_is_reported_and_drawn(tilemma, files):
    d = files[2]
    d[150, 20] += 1
    np.save("d.npy", d)
    found = tilemma.json("diagnose", "a.npy", "b.npy", "d.npy", "--plot", "map é.svg", status=1)
    assert (found["wrong"], found["worst"]["index"]) == ([[150, 20]], [150, 20])
    assert found["reason"]
    picture = ElementTree.parse("map é.svg").getroot()
    assert "1 of 40000 elements is wrong" in "".join(picture.itertext())
    assert len(picture.findall(f"{SVG}circle")) == 1
    reds = [path.get("d") for path in picture.find(f"{SVG}g")][5:]
    assert "".join(reds).replace("M0 0", "") == "M10 75h1v1h-1z"  # cells are 2x2


def test_a_hint(tilemma, files):
    a, b, _ = files
    np.save("d.npy", a @ b.T)
    assert "B was read" in tilemma("diagnose", "a.npy", "b.npy", "d.npy", status=1).stdout
    tilemma("diagnose", "a.npy", "b.npy", "d.npy", "--trans-b")


def test_simulates_own_files_give_back_its_target(tilemma, files):
    a, b = (x.astype(ml_dtypes.bfloat16) for x in files[:2])
    save_file({"x": a, "w": b, "bias": b[0]}, "in.safetensors")
    inputs = ["in.safetensors:x", "in.safetensors:w", "--bias", "in.safetensors:bias"]
    tilemma("simulate", *inputs, "--target", "h100", "--out-type", "f32", "-o", "y.npy")
    assert "sm_90" in tilemma.json("diagnose", *inputs, "y.npy")["causes"][0]["targets"]
    tilemma("simulate", *inputs, "--target", "h100", "-o", "y.npy")
    tilemma("diagnose", *inputs, "y.npy")
    tilemma("simulate", *inputs, "--target", "h100", "--out-type", "e5m2", "-o", "y.npy")
    assert "--types" in tilemma("diagnose", *inputs, "y.npy", status=2).stderr
    tilemma("diagnose", *inputs, "y.npy", "--types", "bf16,bf16,e5m2")


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (5000, 1)])
def test_any_shape_can_be_drawn(tilemma, shape):
    for name, its in {"a": (shape[0], 1), "b": (1, shape[1]), "d": shape}.items():
        np.save(f"{name}.npy", np.ones(its, np.float32))
    tilemma("diagnose", "a.npy", "b.npy", "d.npy", "--plot", "map.svg")
    assert not re.search(r"\b(nan|inf)\b", Path("map.svg").read_text())
    ElementTree.parse("map.svg")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "needs 3 matrices"),
        (["missing.npy"], "cannot open"),
        (["d.npy", "--out-type", "f16"], "holds f32, not f16"),
        (["d.npy", "--plot", "missing/map.svg"], "cannot write"),
    ],
)
def test_bad_input(tilemma, files, arguments, words):
    assert words in tilemma.json("diagnose", "a.npy", "b.npy", *arguments, status=2)["reason"]


@pytest.mark.parametrize("target", ["gfx950", "metal"])
def test_an_unknown_model_is_refused_and_said_to_be(tilemma, files, target):
    options = ["--target", target, "--types", "f32,f32,f32"]
    done = tilemma("simulate", "a.npy", "b.npy", "-o", "y.npy", *options, status=1)
    assert "no model" in done.stderr
    assert "truncation at every addition" in tilemma("explain", "--shape=64x64x64", *options).stdout
    listed = tilemma.json("instructions", "--target", target)["instructions"]
    assert {row["model"] for row in listed if row["accumulator"] == "f32"} == {"unknown"}

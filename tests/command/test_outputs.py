"""No command overwrites an input, drops a tensor, or writes under a name that misleads."""

import io
import json
import os
import pty
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

A = np.arange(16, dtype=np.float32).reshape(4, 4)


@pytest.fixture(autouse=True)
def files(tilemma):
    for name, values in {"a": A, "b": A.T.copy(), "d": A @ A.T, "v": A[0]}.items():
        np.save(f"{name}.npy", values)
    save_file({"w": A, "y": A}, "model.safetensors")
    save_file({"w": A}, "one.safetensors")
    Path("index.json").write_text(json.dumps({"weight_map": {"w": "one.safetensors"}}))
    np.savez("arrays.npz", a=A)
    os.mkdir("folder")
    os.link("a.npy", "hard.npy")
    for target, link in [
        ("a.npy", "soft.npy"),
        ("a.npy", "soft.svg"),
        ("model.safetensors", "model.npy"),
        ("arrays.npz", "arrays.npy"),
    ]:
        os.symlink(target, link)


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("matmul a.npy b.npy -o a.npy", "also an input"),
        ("simulate a.npy b.npy -o folder/../b.npy --target h100", "also an input"),
        ("matmul a.npy b.npy -o soft.npy", "also an input"),
        ("matmul soft.npy b.npy -o hard.npy", "also an input"),
        ("matmul a.npy b.npy --c d.npy --beta 1 -o d.npy", "also an input"),
        ("matmul a.npy b.npy --bias v.npy -o v.npy", "also an input"),
        ("matmul a.npy b.npy --scale-b v.npy -o v.npy", "also an input"),
        ("matmul a.npy model.safetensors:w -o model.safetensors:y", "also an input"),
        ("matmul a.npy one.safetensors -o one.safetensors:w", "also an input"),
        ("matmul a.npy index.json:w -o one.safetensors:w", "also an input"),
        ("diagnose a.npy b.npy d.npy --plot soft.svg", "also an input"),
        ("matmul a.npy b.npy -o model.safetensors:y", "other tensors, such as 'w'"),
        ("matmul a.npy b.npy -o one.safetensors", "other tensors"),
        ("matmul a.npy b.npy -o model.npy", "other tensors"),
        ("matmul a.npy b.npy -o arrays.npy", "zip archive"),
        ("matmul a.npy b.npy -o y.csv", "FILE.npy or FILE.safetensors"),
        ("matmul a.npy b.npy -o y.pt", "FILE.npy or FILE.safetensors"),
        ("matmul a.npy b.npy -o y.npy:y", "FILE.npy or FILE.safetensors"),
        ("diagnose a.npy b.npy d.npy --plot map.png", "FILE.svg"),
        ("diagnose a.npy b.npy d.npy --plot model.safetensors", "FILE.svg"),
    ],
)
def test_a_harmful_output_is_refused_and_nothing_changes(tilemma, line, words):
    before = contents()
    assert words in tilemma(*line.split(), status=2).stderr
    assert contents() == before


def test_an_earlier_result_is_replaced_and_its_metadata_stays(tilemma):
    save_file({"y": A}, "y.safetensors", {"format": "pt"})
    tilemma("matmul", "a.npy", "b.npy", "-o", "y.safetensors:y")
    with safe_open("y.safetensors", "np") as file:
        assert np.array_equal(file.get_tensor("y"), A @ A.T)
        assert file.metadata() == {"format": "pt"}


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_standard_output_gets_the_array_and_stderr_the_report(tilemma, name):
    line = [tilemma.path, "matmul", "a.npy", "b.npy", "-o", name, "--check", "--json"]
    before, expected = contents(), io.BytesIO()
    done = subprocess.run(line, capture_output=True, check=True)
    assert np.array_equal(np.load(io.BytesIO(done.stdout)), A @ A.T)
    np.save(expected, A)
    assert len(done.stdout) == expected.tell()
    assert json.loads(done.stderr)["check"]["passed"]
    with open("a.npy", "ab") as an_input:
        assert subprocess.run(line, stdout=an_input).returncode == 2
    assert contents() == before


def test_binary_is_not_sent_to_a_terminal(tilemma):
    terminal, line = pty.openpty()
    done = subprocess.run([tilemma.path, "matmul", "a.npy", "b.npy", "-o", "-"], stdout=line)
    os.close(line)
    os.close(terminal)
    assert done.returncode == 2


def test_a_plot_on_standard_output(tilemma):
    done = tilemma("diagnose", "a.npy", "b.npy", "d.npy", "--plot", "-")
    assert ElementTree.fromstring(done.stdout).tag.endswith("svg")
    assert "consistent" in done.stderr


@pytest.mark.parametrize("name", ["result", "Y.NPY", "./folder/y"])
def test_names_that_promise_no_other_format(tilemma, name):
    tilemma("matmul", "a.npy", "b.npy", "-o", name)
    assert np.array_equal(np.load(name), A @ A.T)

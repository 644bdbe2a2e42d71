"""libFuzzer on the parsers, from a fixed seed. FUZZ_RUNS=5000000 gives a real search."""

import io
import os
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save

SOURCES = ["tests/fuzz/parsers.c", "frontend/operation.c", "src/policy/text.c", "src/base/text.c"]
SOURCES += ["src/catalog/targets.c", "src/format/types.c"]
SOURCES += [f"cli/{name}.c" for name in ("read", "stored_type", "npy", "safetensors", "checkpoint")]
SOURCES += [f"cli/{name}.c" for name in ("options", "report", "progress")]
SANITIZERS = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]


def npy(values, version):
    file = io.BytesIO()
    np.lib.format.write_array(file, values, version)
    return file.getvalue()


VALUES = np.ones((2, 3), np.float32)
SEEDS = {
    "npy": [
        npy(VALUES, (1, 0)),
        npy(VALUES.T.astype(">f2"), (2, 0)),
        npy(np.ones((2, 0, 9999999999), ml_dtypes.bfloat16), (3, 0)),
    ],
    "safetensors": [
        save({"w": VALUES}),
        save({"w": VALUES.astype(np.uint8), "v": VALUES[:0]}, {"format": "np"}),
        save({"w": VALUES.astype(np.uint8)}).replace(b'"U8","shape":[2,3]', b'"F4","shape":[4,3]'),
        b'{"weight_map": {"w": "missing.safetensors"}}',
    ],
    "policy": [b"tf32_matmuls=on, BF16_arithmetic = narrow", b"saturate=1,fp8_arithmetic=wide"],
    "shape": [b"128x4096x4096", "1 \u00d7 2 \u00d7 3".encode(), b"bf16,e4m3,f32", b"sm_90:sms=114"],
}


def has_libfuzzer(compiler):
    if not shutil.which(compiler):
        return False
    folder = subprocess.check_output([compiler, "-print-resource-dir"], text=True).strip()
    return any(Path(folder).glob("lib/*/libclang_rt.fuzzer*"))


@pytest.fixture(scope="module")
def fuzzer(root, build, tmp_path_factory):
    compiler = next(filter(has_libfuzzer, ["clang-22", "clang-19", "clang"]), None)
    if not compiler:
        pytest.skip("needs clang with libFuzzer (libclang-rt-dev)")
    program = tmp_path_factory.mktemp("fuzz") / "parsers"
    flags = ["-g", "-O1", "-D_GNU_SOURCE", "-Iinclude", "-Isrc", "-Icli", "-Ifrontend"]
    flags += [f"-D{name}=fuzz_{name}" for name in ("exit", "fopen", "fclose")]
    libraries = [build / "libtilemma.a", "-ljansson", "-lm"]
    subprocess.check_call(
        [compiler, *flags, *SANITIZERS, *SOURCES, *libraries, "-o", program], cwd=root
    )
    return program


def test_no_input_breaks_a_parser(fuzzer, tmp_path):
    runs = os.environ.get("FUZZ_RUNS", "20000")
    for parser, seeds in SEEDS.items():
        corpus = tmp_path / parser
        corpus.mkdir()
        for index, seed in enumerate(seeds):
            (corpus / str(index)).write_bytes(seed)
        # Rejected input ends the real command, which frees nothing first.
        done = subprocess.run(
            [fuzzer, "-seed=1", f"-runs={runs}", "-max_len=512", "-close_fd_mask=3", corpus],
            cwd=tmp_path,
            env=os.environ | {"PARSER": parser, "ASAN_OPTIONS": "detect_leaks=0"},
            capture_output=True,
            text=True,
            errors="replace",
        )
        assert done.returncode == 0, f"{parser}: {done.stderr[-3000:]}"
        assert len(list(corpus.iterdir())) > len(seeds) + 10, "the fuzzer saw no new paths"

"""Tilemma from outside the checkout: installed, as a subdirectory, and through pip."""

import os
import re
import shutil
import sys

import pytest
from toolchains import run, tool

EXAMPLE_OUTPUT = "4 3\n10 7.5\n"


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run(tool("cmake"), "--install", build, "--prefix", folder)
    return folder


def library_folder(prefix):
    return next(prefix.rglob("libtilemma.so")).parent


def test_what_is_installed(prefix, command):
    library = library_folder(prefix) / "libtilemma.so"
    assert "[libtilemma.so.0]" in run(tool("readelf"), "-d", library)
    needed = re.findall(r"NEEDED.*\[lib(\w+)", run("readelf", "-d", library))
    assert set(needed) <= {"c", "m", "dl", "pthread"}
    headers = "".join(path.read_text() for path in (prefix / "include" / "tilemma").iterdir())
    declared = re.findall(r"^TLM_API [^(]*?(tlm_\w+)\(", headers, re.M)
    assert sorted(run("nm", "-D", "--defined-only", "-j", library).split()) == sorted(declared)
    assert run(prefix / "bin" / "tilemma", "--version").startswith("tilemma")
    manual = (prefix / "share" / "man" / "man1" / "tilemma.1").read_text().replace("\\-", "-")
    for name in re.findall(r"^  (\w+) ", command("--help").stdout, re.M):
        assert f"tilemma {name}" in manual
        assert all(
            option in manual for option in re.findall(r"--[\w-]+", command(name, "--help").stdout)
        )


@pytest.mark.parametrize(
    ("compiler", "language"), [("cc", "c -std=c11"), ("c++", "c++ -std=c++11")]
)
def test_through_pkg_config(prefix, root, tmp_path, compiler, language):
    libraries = library_folder(prefix)
    environment = os.environ | {
        "PKG_CONFIG_PATH": f"{libraries}/pkgconfig",
        "LD_LIBRARY_PATH": str(libraries),
    }
    flags = run(tool("pkg-config"), "--cflags", "--libs", "tilemma", env=environment).split()
    source = (
        "#include <tilemma/tilemma.h>\nint main(void) { return tlm_type_bits(TLM_BF16) != 16; }\n"
    )
    strict = ["-pedantic", "-Wall", "-Wextra", "-Werror"]
    run(
        tool(compiler),
        "-x",
        *language.split(),
        *strict,
        "-",
        *flags,
        "-o",
        tmp_path / "header",
        input=source,
    )
    run(tmp_path / "header", env=environment)
    run("cc", root / "examples" / "matmul.c", *flags, "-o", tmp_path / "example")
    assert run(tmp_path / "example", env=environment) == EXAMPLE_OUTPUT


@pytest.mark.parametrize(
    "line",
    [
        "find_package(tilemma 0.1 REQUIRED)",
        pytest.param('add_subdirectory("{root}" tilemma)', marks=pytest.mark.full),
    ],
)
def test_through_cmake(prefix, root, tmp_path, line):
    shutil.copy(root / "examples" / "matmul.c", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.21)\nproject(user C)\n{line.format(root=root)}\n"
        + "".join(
            f"add_executable(with_{kind} matmul.c)\n"
            f"target_link_libraries(with_{kind} tilemma::{kind})\n"
            for kind in ["tilemma", "static"]
        )
    )
    run(
        "cmake",
        "-G",
        "Ninja",
        "-S",
        tmp_path,
        "-B",
        tmp_path / "out",
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    run("cmake", "--build", tmp_path / "out")
    assert (
        run(tmp_path / "out" / "with_tilemma")
        == run(tmp_path / "out" / "with_static")
        == EXAMPLE_OUTPUT
    )


@pytest.mark.full
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_pip_runs_the_readmes_example(root, tmp_path, way):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    python, source = tmp_path / "venv" / "bin" / "python", f"git+file://{root}"
    if way == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, root)
        source = next(tmp_path.glob("*.whl"))
    run(python, "-m", "pip", "install", source)
    example = re.search(r"```python\n(.*?)```", (root / "README.md").read_text(), re.S)[1]
    expected = re.findall(r"^print.*# (.*)$", example, re.M)
    assert expected
    assert run(python, "-c", example, cwd=tmp_path).splitlines() == expected

"""Tilemma from outside the checkout: installed, as a subdirectory, and through pip."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from stand_ins import bare_environment, put_driver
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


# Arrays that claim to be on the stand-in driver's card, by a patched DLPack capsule.
ON_A_CARD = """
import ctypes, numpy, tilemma
class OnCard:
    def __init__(self):
        self.array = numpy.zeros((64, 64), numpy.float16)
    def __dlpack_device__(self):
        return 2, 0
    def __dlpack__(self, **options):
        capsule, find = self.array.__dlpack__(), ctypes.pythonapi.PyCapsule_GetPointer
        find.restype = ctypes.c_void_p
        ctypes.c_int32.from_address(find(ctypes.py_object(capsule), b"dltensor") + 8).value = 2
        return capsule
try:
    tilemma.matmul(OnCard(), OnCard(), out=OnCard())
except Exception as error:
    print(error)
"""


def pip_install(folder, *arguments):
    """Into a fresh environment, whose programs it returns."""
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv" / "bin" / "python", "-m", "pip", "install", *arguments)
    return folder / "venv" / "bin"


def run_readme_example(root, programs):
    examples = re.findall(r"```python\n(>>> .*?)```", (root / "README.md").read_text(), re.S)
    (example,) = [text for text in examples if "torch" not in text]
    (programs / "example.txt").write_text(example)
    run(programs / "python", "-m", "doctest", "example.txt", cwd=programs)


@pytest.fixture(scope="module")
def wheel(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, root)
    return next(folder.glob("*.whl"))


@pytest.mark.full
def test_pip_gives_the_command_and_an_nvrtc_that_is_found(root, wheel, tmp_path):
    for release in [12, 13]:
        folder = tmp_path / str(release)
        programs = pip_install(folder, f"{wheel}[cu{release}]")
        run_readme_example(root, programs)
        assert "passed" in run(programs / "tilemma", "bench", "--shape", "64", "--device", "cpu")
        put_driver(folder, release, 90)
        line = programs / "tilemma", "bench", "--shape", "64", "--device", "cuda"
        done = subprocess.run(line, env=bare_environment(folder), capture_output=True, text=True)
        assert "the driver got a cubin" in done.stderr
        shutil.rmtree(folder / ".cache")
        message = run(
            programs / "python", "-c", ON_A_CARD, env=bare_environment(folder), cwd=folder
        )
        assert "the driver got a cubin" in message


@pytest.mark.full
def test_pip_from_git_and_without_jansson(root, tmp_path):
    hidden = "--config-settings=cmake.define.JANSSON_HEADERS=OFF"
    programs = pip_install(tmp_path, f"git+file://{root}", hidden)
    run_readme_example(root, programs)
    done = subprocess.run([programs / "tilemma", "targets"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "libjansson-dev" in done.stderr

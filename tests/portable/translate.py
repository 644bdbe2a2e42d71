"""Compiles emitted source for the host: python translate.py MACHINE SOURCE LIBRARY.

The source is unchanged, but that each `asm` statement becomes a call and one Metal attribute goes.
"""

import re
import subprocess
import sys
from pathlib import Path

from units import with_gfx125_calls

HOST = Path(__file__).parent / "host"
ASM = re.compile(r'asm(?: volatile)?\(\s*((?:"[^"]*"\s*)+)(.*?)\);', re.S)


def call_for(found):
    statements = re.sub(r"\{\.reg(.*@p|[^;]*;)", "", found[1], flags=re.S)
    name = re.search(r"[a-z]\w+(?:\.\w+|::\w+)*", statements)[0]
    if name.startswith("mma"):
        scales = ", 0, 0, scale_a, scale_b" * ("scale" in name)
        return f'd = host::builtin{"_plainly" * bool(scales)}("{name}", a, b, d{scales});'
    if name.startswith("ldmatrix"):
        return (
            f"host::ldmatrix({re.search(r'[.]x(.)', name)[1]}, {int('trans' in name)}, r, address);"
        )
    operands = re.sub(r'"memory"|"=?\w"', "", found[2]).replace(":", ",").split(",")
    if name.startswith("lop3"):
        operands.append(re.search(r"0x\w+", statements)[0])
    function = name.split("::")[0].replace(".", "_")
    return f"host::{function}({', '.join(filter(str.strip, operands))});"


def entry_points(source):
    call = "{}(*(const Arguments *)given)"
    if "<metal_stdlib>" in source:
        call = (
            "{}(*(const Arguments *)given, (Block16 *)memory, host::thread_index / 32,"
            " host::thread_index % 32, host::block_index, host::block_count)"
        )
    return "".join(
        f"\nnamespace {name.rsplit('_', 1)[0]}_kernels {{"
        f' extern "C" void host_{name}(const void *given) {{ {call.format(name)}; }} }}'
        for name in re.findall(r"^KERNEL\((\w+)", source, re.M)
    )


def compile_for_host(source, library, *options):
    source = with_gfx125_calls(source.replace("[[threadgroup(0)]]", ""), "host::builtin_plainly")
    builtins = [
        f"-D__builtin_amdgcn_{name}(...)=host::builtin{'_signed' * ('iu8' in name)}"
        f'("{name}", __VA_ARGS__)'
        for name in set(re.findall(r"__builtin_amdgcn_((?:mfma|wmma)\w+)", source))
    ]
    subprocess.run(
        ["clang++-22", "-std=c++17", "-O0", "-w", "-ffp-contract=off", "-shared", "-fPIC",
         "-nostdlib", "-fno-exceptions", "-Wl,-Bsymbolic", "-I", HOST, "-include", "dialects.hpp",
         *builtins, *options, "-x", "c++", "-", "-o", library, "-lgcc"],
        input=ASM.sub(call_for, source) + entry_points(source), text=True, check=True,
    )  # fmt: skip


if __name__ == "__main__":
    compile_for_host(Path(sys.argv[2]).read_text(), sys.argv[3], sys.argv[1])

"""Finds the examples in a page of Markdown, runs them, and compares their output with the page's.

A fenced or indented block is an example if it is one of these:

- a shell session, whose first line starts with `$ `;
- a Python session, whose first line starts with `>>> `;
- a `python` program, or a `c` one that has a main. A `text` block right after it is its output.

In any output, `...` stands for text that is left out. A page's examples run in order, in one folder
and one Python namespace. `<!-- not run: REASON -->` on the line before an example skips it.
"""

import contextlib
import doctest
import io
import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass

BLOCK = re.compile(
    r"^(?:<!-- not run: (?P<excuse>.+) -->\n+)?"
    r"(?:```(?P<language>\w*)\n(?P<fenced>(?:.*\n)*?)```\n(?:\n```text\n(?P<output>(?:.*\n)*?)```\n)?"
    r"|(?<=\n\n)(?P<indented>    .*\n(?:\n*    .*\n)*))",
    re.M,
)
SHELL_STEP = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)

# What an example's code shows that it needs. The first group names the thing.
NEEDS = {
    "module": r"(?:(?:import|from) |, )(?:tilemma\.)?(torch|transformers|peft|jax|cupy)\b",
    "model": r'(?:from_pretrained|pipeline|transformers\.load)\(.*?"([\w.-]+/[\w.-]+)"',
    "device": r"""(?:--device[ =]|device=["']|\.to\(["']|\.(?=cuda\(\)))(cuda|hip)\b""",
    "program": r"^\$ (?:.*\| )?(nvcc|clang(?:-\d+)?|torchrun) ",
    "too slow": r"^\$ (make|pip|cmake|\S*bench[_/]\S+|python3? bench/\S+)",
}


@dataclass
class Example:
    kind: str  # shell, doctest, python or c
    line: int
    text: str
    output: str | None
    needs: frozenset[tuple[str, str]]


def kind_of(language, text):
    if text.startswith(("$ ", ">>> ")):
        return "shell" if text[0] == "$" else "doctest"
    if language == "python" or (language == "c" and "int main(" in text):
        return language
    return None


def find_examples(page):
    """Python that imports nothing continues the Python before it, and so needs what that needs."""
    examples, continued = [], set()
    for block in BLOCK.finditer(page):
        text = block["fenced"] or textwrap.dedent(block["indented"] or "")
        if not (kind := kind_of(block["language"], text)):
            continue
        needs = {(need, x) for need, sign in NEEDS.items() for x in re.findall(sign, text, re.M)}
        if kind in ("python", "doctest"):
            if not re.search(r"\bimport\b", text):
                needs |= continued
            continued = {need for need in needs if need[0] == "module"}
        if block["excuse"]:
            needs = {("not run", block["excuse"])}
        line = page.count("\n", 0, block.start()) + 1
        examples.append(Example(kind, line, text, block["output"], frozenset(needs)))
    return examples


def compare(where, shown, printed):
    def trimmed(text):
        return "".join(f"{line.rstrip()}\n" for line in text.rstrip().splitlines())

    pattern = "".join(
        r"(?:.*\n)*?" if line.strip() == "..." else ".*".join(map(re.escape, line.split("...")))
        for line in trimmed(shown).splitlines(keepends=True)
    )
    assert re.fullmatch(pattern, trimmed(printed)), (
        f"{where} shows\n{shown}\nbut the example prints\n{printed}"
    )


class Reader:
    """Types a page's examples in the current folder, with the built Tilemma at hand."""

    def __init__(self, root, build, name):
        self.root, self.build, self.name = root, build, name
        self.namespace = {"__name__": "__main__"}
        programs = [str(build), os.path.dirname(sys.executable), os.environ["PATH"]]
        self.environment = os.environ | {
            "PATH": os.pathsep.join(programs),
            "PYTHONPATH": str(build / "python"),
        }

    def run(self, example):
        where = f"{self.name}:{example.line}"
        printed = getattr(self, f"run_{example.kind}")(where, example.text)
        if printed is not None and example.output is not None:
            compare(where, example.output, printed)

    def execute(self, *arguments, **options):
        return subprocess.run(
            arguments, env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            text=True, **options,
        )  # fmt: skip

    def run_shell(self, where, text):
        """A command may fail only if the page shows what it prints."""
        status = 0
        for command, shown in SHELL_STEP.findall(text):
            done = self.execute("bash", "-o", "pipefail", "-c", f"(exit {status}); {command}")
            status = done.returncode
            assert status == 0 or shown.strip(". \n"), f"{where}: {command} fails\n{done.stdout}"
            if shown.strip():
                compare(where, shown, done.stdout)

    def run_doctest(self, where, text):
        test = doctest.DocTestParser().get_doctest(text, self.namespace, where, None, 0)
        report = io.StringIO()
        runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
        failed, _ = runner.run(test, out=report.write, clear_globs=False)
        assert not failed, report.getvalue()
        self.namespace = test.globs

    def run_python(self, where, text):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(text, where, "exec"), self.namespace)
        return printed.getvalue()

    def run_c(self, where, text):
        compiled = self.execute(
            "cc", "-std=c11", "-pedantic", "-Wall", "-Werror", f"-I{self.root}/include", "-xc", "-",
            f"-L{self.build}", f"-Wl,-rpath,{self.build}", "-ltilemma", "-lm", "-o", "example",
            input=text,
        )  # fmt: skip
        assert compiled.returncode == 0, f"{where} does not compile\n{compiled.stdout}"
        done = self.execute("./example")
        assert done.returncode == 0, f"{where} fails\n{done.stdout}"
        return done.stdout

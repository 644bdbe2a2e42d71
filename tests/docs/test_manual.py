"""Every page's examples give the output that it shows, and its links lead somewhere."""

import re
from pathlib import Path

import numpy as np
import pytest
from manual import BLOCK, Reader, find_examples
from recorded import cases
from safetensors.numpy import save_file
from toolchains import tool

ROOT = Path(__file__).resolve().parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLES = {name: find_examples(path.read_text()) for name, path in PAGES.items()}

# A page has a test for each set of needs, so that what is missing skips no more than it must.
RUNS = [
    pytest.param(name, needs, id="-".join([name, *sorted(what for _, what in needs)]))
    for name, examples in EXAMPLES.items()
    for needs in dict.fromkeys(example.needs for example in examples)
]


def require(needs, command):
    named = {need: sorted(what for kind, what in needs if kind == need) for need, _ in needs}
    for reason in named.get("not run", []):
        pytest.skip(reason)
    for program in named.get("too slow", []):
        pytest.skip(f"{program} builds, installs or benchmarks")
    for module in named.get("module", []):
        pytest.importorskip(module)
    for program in named.get("program", []):
        tool(program)
    for device in named.get("device", []):
        if f"{device}:0" not in [found["name"] for found in command.json("targets")["devices"]]:
            pytest.skip(f"needs a {device} device")
    for model in named.get("model", []):
        hub = pytest.importorskip("huggingface_hub")
        try:
            hub.hf_hub_download(model, "model.safetensors")
        except Exception as error:
            pytest.skip(f"cannot download {model}: {type(error).__name__}")


def save_the_recorded_mismatch():
    """The file that simulation.md diagnoses: PyTorch's result on an H200, with tf32 allowed."""
    x, w = cases.torch_operands("tf32")
    y = np.load(ROOT / "tests/recorded/hopper.npz")["torch tf32"].view(np.float32)
    save_file({"x": x, "w": np.ascontiguousarray(w.T), "y": y}, "case.safetensors")


@pytest.fixture
def reader(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "build").mkdir()
    (tmp_path / "build" / "release").symlink_to(build)
    return lambda name: Reader(ROOT, build, name)


@pytest.mark.parametrize(("name", "needs"), RUNS)
def test_a_pages_examples_give_their_output(reader, command, name, needs):
    require(needs, command)
    if name == "simulation.md":
        save_the_recorded_mismatch()
    page = reader(name)
    for example in EXAMPLES[name]:
        if example.needs <= needs:
            page.run(example)


def prose(path):
    return BLOCK.sub("", path.read_text())


@pytest.mark.parametrize("name", PAGES)
def test_no_prompt_is_overlooked(name):
    prompt = re.compile(r"^ *(?:\$|>>>) .*", re.M)
    found = [line for x in EXAMPLES[name] for line in prompt.findall(x.text)]
    assert found == [line.lstrip() for line in prompt.findall(PAGES[name].read_text())]


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files_and_headings(name):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(PAGES[name])):
        path = PAGES[name].parent / (file or name)
        assert path.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(path).lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings], file


def test_the_architecture_page_names_real_paths_and_every_family():
    page = prose(PAGES["architecture.md"])
    paths = re.findall(r"`(\w+/[\w/.]*)`", page)
    assert paths
    assert [x for x in paths if not (ROOT / x).exists() and not (ROOT / "src" / x).exists()] == []
    sources = "".join(path.read_text() for path in ROOT.glob("src/families/*.c"))
    families = re.findall(r'_family = {\s*\.name = "(.+)"', sources)
    assert families
    assert [name for name in families if f"`{name}`" not in page] == []


SAMPLES = {
    "indented shell": "    $ echo 1 > file\n    $ cat \\\n        file\n    1\n",
    "fenced shell": "```console\n$ printf '7\\n8\\nx 1\\n'\n...\n... 1\n```\n",
    "status": "    $ echo no; exit 1\n    no\n    $ echo $?\n    1\n",
    "doctest": "```python\n>>> x = 3\n```\n\nThen:\n\n```python\n>>> x - 2\n1\n```\n",
    "python": "```python\nprint(3 - 2)\n```\n\n```text\n1\n```\n",
    "c": '```c\n#include <stdio.h>\nint main(void) { puts("1"); }\n```\n\n```text\n1\n```\n',
}


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_wrong_output_is_caught(reader, sample):
    def read(text):
        page = reader(sample)
        for example in find_examples(f"# Title\n\n{text}"):
            page.run(example)

    read(SAMPLES[sample])
    with pytest.raises(AssertionError):
        read("2\n".join(SAMPLES[sample].rsplit("1\n", 1)))


def test_a_command_that_fails_unseen_is_caught(reader):
    (example,) = find_examples("# Title\n\n    $ tilemma explain --target nothing > plan.txt\n")
    with pytest.raises(AssertionError, match="fails"):
        reader("page").run(example)


@pytest.mark.parametrize(
    ("text", "needs"),
    [
        ("    $ tilemma explain --target h100\n", set()),
        ("    $ tilemma bench --device cuda\n", {("device", "cuda")}),
        ("    $ make bench-gpu\n", {("too slow", "make")}),
        ("```python\nimport numpy, torch\n```\n\n```python\nx = 1\n```\n", {("module", "torch")}),
        ("```python\nimport tilemma.torch, peft\n```\n", {("module", "torch"), ("module", "peft")}),
        ("```python\nimport torch\n```\n\n```python\nimport numpy\n```\n", set()),
        ('```python\nModel.from_pretrained("some/model")\n```\n', {("model", "some/model")}),
        ("<!-- not run: needs a Mac -->\n\n    $ xcrun metal\n", {("not run", "needs a Mac")}),
    ],
)
def test_what_an_example_needs(text, needs):
    assert find_examples(f"# Title\n\n{text}")[-1].needs == needs

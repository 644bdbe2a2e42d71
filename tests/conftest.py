import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TILEMMA_BUILD", ROOT / "build" / "release")).resolve()
sys.path.insert(0, str(BUILD / "python"))


class Command:
    """Runs the tilemma command in a scratch folder."""

    def __init__(self, folder=None):
        self.folder = folder
        self.path = BUILD / "tilemma"

    def __call__(self, *arguments, status=0, **options):
        if status:  # a refusal exits at once, and LeakSanitizer may not find the live pointers
            options["env"] = {
                **(options.get("env") or os.environ),
                "LSAN_OPTIONS": "detect_leaks=0",
            }
        done = subprocess.run(
            [self.path, *map(str, arguments)],
            cwd=self.folder,
            capture_output=True,
            text=True,
            errors="replace",
            **options,
        )
        assert done.returncode == status, done.stderr + done.stdout
        return done

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)


@pytest.fixture
def tilemma(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(tmp_path)


@pytest.fixture(scope="session")
def command():
    return Command()


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def reference_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the reference data in ../shared/data")
    return folder


@pytest.fixture(scope="session", params=["cpu", "cuda:0"])
def device(request, command):
    if request.param not in [found["name"] for found in command.json("targets")["devices"]]:
        pytest.skip("needs a GPU")
    return request.param


@pytest.fixture(scope="session")
def shared_machine(tmp_path_factory, command):
    from machine import Machine  # beside the tests that ask for it

    return Machine(tmp_path_factory.mktemp("machine"), command)


@pytest.fixture
def machine(shared_machine, request, target):
    if target.startswith("gfx"):
        shared_machine.data = request.getfixturevalue("reference_data")
    return shared_machine

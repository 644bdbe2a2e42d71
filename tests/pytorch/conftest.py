import os
import sys

import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the card


@pytest.fixture(autouse=True)
def seed():
    sys.modules["torch"].manual_seed(0)

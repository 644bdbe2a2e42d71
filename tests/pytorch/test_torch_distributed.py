"""DTensor, DDP and FSDP2, in several processes on this machine."""

import os
import subprocess
import sys

import pytest
from twins import torch


@pytest.fixture
def launch(build, device):
    kind = torch.device(device).type

    def run(ranks, *arguments):
        ranks = ranks if kind == "cpu" else min(torch.cuda.device_count(), ranks)
        command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", str(ranks)]
        command += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
        loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
        done = subprocess.run(
            [*command, "--local-addr", "127.0.0.1", *arguments, kind],
            env={**os.environ, **loopback, "PYTHONPATH": str(build / "python")},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout

    return run


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_sharded_models_do_what_stock_ones_do(launch, root, ranks):
    assert launch(ranks, root / "tests" / "pytorch" / "ranks.py").count("passed:") == 5


def test_the_sharded_example(launch, root):
    output = launch(
        2, root / "examples" / "sharded_linear.py", "--weights", "fp8", "mxfp4", "--device"
    )
    assert output.count("the same bits as one process") == 3

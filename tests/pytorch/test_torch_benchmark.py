"""The GPU's drawn-shape benchmark, as far as a CPU can run it."""

import csv
import sys

import pytest

torch = pytest.importorskip("torch")


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.setattr(torch, "set_default_device", lambda device: None)
    return __import__("gpu_drawn")


def test_each_shape_is_checked_tabulated_and_drawn(benchmark, tmp_path, monkeypatch, capsys):
    path = str(tmp_path / "drawn.csv")
    work = ["backward", "batches", "residual", "weights-int4/32"]
    small = ["--device=cpu", "--count=2", "--rounds=1", "--most-work=3e6"]
    monkeypatch.setattr(sys, "argv", ["", *small, "--csv", path, *work])
    assert benchmark.main() == 0
    assert "| residual | 2 |" in capsys.readouterr().out
    with open(path) as file:
        assert [row["work"] for row in csv.DictReader(file)][::2] == work
    monkeypatch.setattr(sys, "argv", ["", path])
    __import__("chart").main()
    assert capsys.readouterr().out.count("<circle") == 8


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_the_check_notices_a_dropped_step_of_k(benchmark, dtype):
    torch.manual_seed(0)
    a, b = torch.randn(3, 16384).to(dtype), torch.randn(16384, 24).to(dtype)

    def is_right(k):
        series = benchmark.Series(lambda _: (a[:, :k].float() @ b[:k].float()).to(dtype), 1)
        return benchmark.is_right(series, benchmark.Entry([], 1, a, b))

    assert is_right(16384)
    assert not is_right(16384 - 16)

"""A swapped layer's time beside nn.Linear's, interleaved in one process.

The host's time is that of a layer so small that the product hardly counts. On a card the calls only
queue work, and the queue is emptied between samples.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from functools import partial

import tilemma.torch
import torch
from torch import Tensor, nn

FORMATS = [None, "int8", "fp8", "mxfp8", "mxfp4"]


def compare(title: str, calls: dict[str, Callable[[], object]], repeats: int, rounds: int) -> None:
    """Medians, and the median of each round's ratio to the first call."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds + 1):
        for name, call in calls.items():
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            times[name].append((time.perf_counter() - start) / repeats)
    print(title)
    first = next(iter(times.values()))[1:]
    for name, (_, *own) in times.items():
        ratio = statistics.median(x / y for x, y in zip(own, first, strict=True))
        print(f"    {name:12}{1e6 * statistics.median(own):12.1f} us{ratio:8.2f}")


def layers_like(stock: nn.Linear) -> dict[str, nn.Module]:
    """Each is checked against the stock layer with its own weights."""
    layers: dict[str, nn.Module] = {"nn.Linear": stock}
    x = torch.randn(8, stock.in_features).to(stock.weight)
    for weights in FORMATS:
        layer = tilemma.torch.swap_linear(copy.deepcopy(stock), weights=weights)
        expected = nn.functional.linear(x, layer.weight, layer.bias).float()
        assert (layer(x) - expected).norm() < 0.01 * expected.norm()
        layers[weights or "swapped"] = layer
    return layers


def step(layer: nn.Module, x: Tensor, gradient: Tensor) -> None:
    layer(x).backward(gradient)


def time_the_host(device: str) -> None:
    dtype, size = (torch.float32, 16) if device == "cpu" else (torch.bfloat16, 256)
    for bias in [True, False]:
        layers = layers_like(nn.Linear(size, size, bias, device, dtype))
        for shape in [(4, size), (1, 4, size)]:
            x = torch.randn(shape, device=device, dtype=dtype, requires_grad=True)
            case = f"{shape} by {size}x{size}, {'with' if bias else 'no'} bias"
            with torch.no_grad():
                calls = {name: partial(layer, x) for name, layer in layers.items()}
                compare(f"host time without gradients: {case}", calls, 100, 60)
            if device == "cpu":
                calls = {name: partial(step, own, x, x.detach()) for name, own in layers.items()}
                compare(f"host time of forward and backward: {case}", calls, 20, 40)


def time_backward() -> None:
    """The first is the swapped bf16 layer. Stock is in f32, as it is very slow in bf16 on AVX2."""
    stock = nn.Linear(2048, 2048, False).requires_grad_(False)
    layers = layers_like(copy.deepcopy(stock).bfloat16())
    del layers["nn.Linear"]
    calls = {}
    for name, layer in {**layers, "stock f32": stock}.items():
        x = torch.randn(256, 2048, dtype=layer.weight.dtype, requires_grad=True)
        calls[name] = partial(torch.autograd.grad, layer(x), x, x.detach(), retain_graph=True)
    compare("backward through a frozen bf16 layer, 256x2048x2048", calls, 2, 20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # or stock's time is that of waking its threads
    time_the_host(device)
    torch.set_num_threads(threads)
    if device == "cpu":
        time_backward()


if __name__ == "__main__":
    main()

"""Times quantising and dequantising a bf16 weight on its device, and checks both against the CPU.

A time is that of a whole call from Python, until the device is done, and includes the allocations.
"""

import argparse
import functools
import sys
from collections.abc import Callable

import tilemma
import torch
from turns import time_in_turn

FORMATS = ["int8", "fp8", "mxfp8", "mxfp4", "int4", "nvfp4"]


def finish(call: Callable[[], object]) -> None:
    call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shape", type=int, nargs=2, default=(9728, 2560), metavar=("N", "K"))
    given = parser.parse_args()
    weight = torch.randn(given.shape).bfloat16()
    on_device, wrong = weight.to(given.device).T, 0
    print("| format | quantize, ms | dequantize, ms | equals the CPU's |\n|---|---|---|---|")
    for name in FORMATS:
        quantize = functools.partial(tilemma.quantize, on_device, name)
        held = quantize()
        right = torch.equal(held.dequantize().cpu(), tilemma.quantize(weight.T, name).dequantize())
        calls = {"there": quantize, "back": held.dequantize}
        finished = {key: functools.partial(finish, call) for key, call in calls.items()}
        times = time_in_turn(finished, threads=0)  # by the wall clock
        print(f"| {name} | {1e3 * times['there']:.3f} | {1e3 * times['back']:.3f} | {right} |")
        wrong += not right
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())

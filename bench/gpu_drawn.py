"""Tilemma beside cuBLAS on shapes drawn from models' layers, with every result checked.

    python bench/gpu_drawn.py --seed 2 --csv drawn.csv [WORK...]
    python bench/chart.py drawn.csv > drawn.svg

WORK is a pattern such as 'weights-*'. A ratio is the peer's time over Tilemma's, so above 1 Tilemma
is faster. The peers are cuBLAS as PyTorch calls it, the best of cuBLASLt's leading heuristics, and
Humming for narrow weights if it is installed. With --device cpu, this only tries the script.
"""

import argparse
import contextlib
import csv
import fnmatch
import itertools
import math
import os
import statistics
import sys
import time
from collections.abc import Callable

import torch
from gpu_cases import WORK, Draw, Entry
from torch import Tensor

PEERS = ["pytorch", "cublaslt", "humming"]
SAMPLED_ROWS, LEAST_SECONDS = 64, 1e-3


class Series:
    """Calls back to back, over every copy of B. On a card they are a graph, timed by events."""

    def __init__(self, way: Callable[[int], Tensor], copies: int, count: int = 0) -> None:
        self.way, self.copies, self.count = way, copies, count or copies
        self.result = way(0)  # which compiles
        self.graph = torch.cuda.CUDAGraph() if self.result.is_cuda else None
        if self.graph:
            with torch.cuda.graph(self.graph, stream=torch.cuda.current_stream()):
                self.issue()

    def issue(self) -> None:
        for i in range(self.count):
            del self.result  # so that the next has the same memory
            self.result = self.way(i % self.copies)

    def run(self) -> None:
        (self.graph.replay if self.graph else self.issue)()

    def seconds(self) -> float:
        """For one call. An untimed run comes first, so that the timed one is queued behind it."""
        self.run()
        if not self.graph:
            before = time.perf_counter()
            self.run()
            return (time.perf_counter() - before) / self.count
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        self.run()
        end.record()
        end.synchronize()
        return 1e-3 * start.elapsed_time(end) / self.count


def fastest_series(entry: Entry) -> Series:
    if not entry.ways:
        raise RuntimeError("it has no kernel")
    trials = [Series(way, entry.copies) for way in entry.ways]
    times = [statistics.median(each.seconds() for _ in range(3)) for each in trials]
    repeats = math.ceil(LEAST_SECONDS / min(times) / entry.copies)
    return Series(entry.ways[times.index(min(times))], entry.copies, entry.copies * repeats)


def is_right(series: Series, entry: Entry) -> bool:
    """Poisons the result, and compares rows of the next with f64, element by element.

    An element may be off by its own rounding, and by a share of the size that such a sum usually
    has. That is far less than a dropped slice of K, and allows for PyTorch's 16-bit reductions.
    """
    series.result.fill_(math.nan)
    series.run()
    d = series.result
    rows = torch.linspace(0, d.shape[-2] - 1, SAMPLED_ROWS).long().unique()
    a, b = entry.a[..., rows, :].double(), entry.b.double()
    addend = 0 if entry.addend is None else entry.addend.expand_as(d)[..., rows, :].double()
    expected, usual = a @ b + addend, (a.square() @ b.square()).sqrt()
    share = 2**-13 if d.dtype == torch.float32 else 2**-6
    allowed = torch.finfo(d.dtype).eps * expected.abs() + share * usual
    return bool(((d[..., rows, :] - expected).abs() <= allowed).all() and d.isfinite().all())


def measure(makers: dict[str, Callable[[], Entry]], rounds: int, absent: set[str]) -> dict:
    """A peer that cannot do the case is left out of it, and each reason is printed once."""
    series, wrong = {}, []
    for name, make in makers.items():
        try:
            entry = make()
            series[name] = fastest_series(entry)
        except (ImportError, OSError, RuntimeError, AssertionError, ValueError) as error:
            if name == "tilemma":
                raise
            if (reason := f"left out {name}: {error}".splitlines()[0]) not in absent:
                print(reason, file=sys.stderr)
                absent.add(reason)
            continue
        if not is_right(series[name], entry):
            wrong.append(name)
    names = list(series)
    times = [
        {name: series[name].seconds() for name in names[:: -1 if turn % 2 else 1]}
        for turn in range(rounds)
    ]
    ratios = {
        name: round(statistics.median(each[name] / each["tilemma"] for each in times), 3)
        for name in names
        if name in PEERS and name not in wrong
    }
    own = round(1e6 * statistics.median(each["tilemma"] for each in times), 2)
    dtype = str(series["tilemma"].result.dtype).removeprefix("torch.")
    return {"result": dtype, "us": own, **ratios, "wrong": " ".join(wrong)}


def print_table(rows: list[dict]) -> None:
    print("| work | shapes |", " | ".join(f"{peer}: mean | worst" for peer in PEERS), "|")
    print("|---" * (2 + 2 * len(PEERS)) + "|")
    for work, group in itertools.groupby(rows, lambda row: row["work"]):
        own = list(group)
        cells = [work, str(len(own))]
        for peer in PEERS:
            found = [(row[peer], row["shape"]) for row in own if peer in row]
            if not found:
                cells += ["", ""]
                continue
            mean = statistics.geometric_mean(ratio for ratio, _ in found)
            cells.append(f"{mean:.2f}" + f" ({len(found)} shapes)" * (len(found) < len(own)))
            cells.append("{:.2f} ({})".format(*min(found)))
        print("|", " | ".join(cells), "|")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", nargs="*", default=["*"], help=", ".join(WORK))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, help="shapes for each kind of work")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--most-work", type=float, default=math.inf, help="in multiply-adds")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--csv", default=os.devnull, help="gets a row for each shape")
    given = parser.parse_args()
    for pattern in given.work:
        if not fnmatch.filter(WORK, pattern):
            parser.error(f"no work is called {pattern}; there are {', '.join(WORK)}")
    if given.device == "cuda" and not torch.cuda.is_available():
        parser.error("this PyTorch finds no GPU")
    return given


def main() -> int:
    given = parse_arguments()
    card = torch.cuda.get_device_properties() if given.device == "cuda" else None
    draw = Draw(given.seed, given.most_work, 3 * card.L2_cache_size if card else 0)
    torch.set_default_device(given.device)
    torch.manual_seed(given.seed)
    rows, absent = [], set[str]()
    stream = torch.cuda.stream(torch.cuda.Stream()) if card else contextlib.nullcontext()
    with open(given.csv, "w", buffering=1, newline="") as file, stream:
        table = csv.DictWriter(file, ["card", "work", "shape", "result", "us", *PEERS, "wrong"])
        table.writeheader()
        for work, (cases, count) in WORK.items():
            if not any(fnmatch.fnmatch(work, pattern) for pattern in given.work):
                continue
            for shape, makers in itertools.islice(cases(draw), given.count or count):
                row = {"work": work, "shape": "x".join(map(str, shape))}
                rows.append(row | measure(makers, given.rounds, absent))
                table.writerow({"card": card.name if card else "CPU", **rows[-1]})
                print(*(f"{key}={value}" for key, value in rows[-1].items() if value), flush=True)
    print(f"\n{card.name if card else 'CPU'}, PyTorch {torch.__version__}, seed {given.seed}\n")
    print_table(rows)
    failures = [row for row in rows if row["wrong"]]
    for row in failures:
        print("WRONG: {wrong} on {work} {shape}".format(**row))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

"""Draws a benchmark's ratios, a row for each kind of work and a dot for each shape.

    python bench/chart.py FILE... > docs/hopper.svg

Each file is one card's: what bench/gpu.sh printed, or the CSV of bench/gpu_drawn.py.
"""

import csv
import math
import sys
from html import escape
from pathlib import Path

COLOURS = ["#1f6fb2", "#d9730d"]
LEFT, WIDTH, TOP, ROW = 230, 520, 56, 26
TICKS = [0.25, 0.35, 0.5, 0.7, 0.85, 1, 1.2, 1.5, 2, 3, 4, 5]


def kind_of(case: str) -> str:
    shape, types, *policy = case.split(":")
    m, n, k = map(int, shape.split("x")[:3])
    a, b, _ = types.split(",")
    if policy:
        return f"{a}, {policy[0].removesuffix('=on')}"
    if a != b:
        return f"{a} x {b}, against {a}"
    if n % 8 or k % 8:
        return f"{a}, ragged"
    return f"{a}, " + ("few rows" if m <= 128 else "small D" if m * n <= 2**20 else "large")


def read(path: Path) -> tuple[str, str, list[tuple[str, float]]]:
    """The peer, the card, and each shape's kind of work and ratio."""
    lines = path.read_text().splitlines()
    if path.suffix == ".csv":
        rows = [row for row in csv.DictReader(lines) if row["pytorch"]]
        return "PyTorch", rows[0]["card"], [(row["work"], float(row["pytorch"])) for row in rows]
    cases = [line.split() for line in lines[1:] if ":" in line]
    return "cuBLASLt", lines[0].split(",")[0], [(kind_of(x[0]), float(x[-1])) for x in cases]


def place(ratio: float) -> int:
    """A ratio beyond the axis stands just outside it."""
    ratio = min(max(ratio, 0.97 * TICKS[0]), 1.03 * TICKS[-1])
    return LEFT + round(WIDTH * math.log(ratio / TICKS[0]) / math.log(TICKS[-1] / TICKS[0]))


def element(name: str, content: str = "", **attributes: object) -> str:
    listed = " ".join(f'{key.replace("_", "-")}="{value}"' for key, value in attributes.items())
    return f"<{name} {listed}>{content}</{name}>\n"


def text(x: int, y: int, words: str, anchor: str = "start", colour: str = "#222") -> str:
    return element("text", escape(words), x=x, y=y, text_anchor=anchor, fill=colour)


def main() -> None:
    rows: dict[str, int] = {}
    files = [read(Path(path)) for path in sys.argv[1:]]
    if len({peer for peer, _, _ in files}) != 1:
        sys.exit("give one or more files from the same benchmark")
    marks = text(10, 20, f"Speed as a multiple of {files[0][0]}'s; a dot for each shape")
    for card, (_, name, ratios) in enumerate(files):
        colour = COLOURS[card % len(COLOURS)]
        marks += text(LEFT + 220 * card, 42, name, colour=colour)
        for kind, ratio in ratios:
            y = TOP + ROW * rows.setdefault(kind, len(rows)) + 9 + 8 * card
            marks += element("circle", cx=place(ratio), cy=y, r=3, fill=colour, opacity=0.6)
    bottom = TOP + ROW * len(rows)
    frame = element("rect", width="100%", height="100%", fill="white")
    for tick in TICKS:
        shade = "#222" if tick == 1 else "#ddd"
        frame += element("path", d=f"M{place(tick)} {TOP}V{bottom}", stroke=shade)
        frame += text(place(tick), bottom + 18, f"{tick}", "middle")
    for kind, row in rows.items():
        frame += text(LEFT - 12, TOP + ROW * row + 17, kind, "end")
    size = {"width": LEFT + WIDTH + 20, "height": bottom + 28}
    font = {"font_family": "sans-serif", "font_size": 13}
    print(element("svg", frame + marks, xmlns="http://www.w3.org/2000/svg", **size, **font), end="")


if __name__ == "__main__":
    main()

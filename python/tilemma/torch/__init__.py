"""Tilemma as a PyTorch operator, with gradients, and as a model's linear layers."""

from . import _copying, _peft  # noqa: F401 (they register themselves with PyTorch)
from ._layer import Linear
from ._product import matmul
from ._report import Entry, Report, report
from ._swap import swap_linear
from ._weight import QuantizedWeight

__all__ = ["Entry", "Linear", "QuantizedWeight", "Report", "matmul", "report", "swap_linear"]

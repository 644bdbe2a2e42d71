"""Mixed-precision matrix products under a numerics policy that the caller states."""

from . import _native
from ._catalog import (
    Element,
    Instruction,
    Layout,
    Selection,
    Wrapper,
    instructions,
    layout,
    select,
    wrapper,
)
from ._diagnose import Cause, Diagnosis, diagnose, simulate_dot
from ._explain import Explanation, Kernel, emit, explain
from ._import import import_weights
from ._native import Error, get_num_threads, matmul, set_num_threads, simulate
from ._operands import Packed, Quantized, pack, quantize
from ._policy import Policy
from ._shard import Shard
from ._tile import Arm, Arms, Statement, TileOperand, TileScale, arms, tile

__version__ = _native.version
__all__ = [
    "Arm",
    "Arms",
    "Cause",
    "Diagnosis",
    "Element",
    "Error",
    "Explanation",
    "Instruction",
    "Kernel",
    "Layout",
    "Packed",
    "Policy",
    "Quantized",
    "Selection",
    "Shard",
    "Statement",
    "TileOperand",
    "TileScale",
    "Wrapper",
    "arms",
    "diagnose",
    "emit",
    "explain",
    "get_num_threads",
    "import_weights",
    "instructions",
    "layout",
    "matmul",
    "pack",
    "quantize",
    "select",
    "set_num_threads",
    "simulate",
    "simulate_dot",
    "tile",
    "wrapper",
]

"""Mixed-precision matrix products under a numerics policy that the caller states."""

from . import _native
from ._diagnose import Cause, Diagnosis, diagnose, simulate_dot
from ._explain import Explanation, explain
from ._native import Error, get_num_threads, matmul, set_num_threads, simulate
from ._operands import Packed, Quantized, pack, quantize
from ._policy import Policy

__version__ = _native.version
__all__ = [
    "Cause",
    "Diagnosis",
    "Error",
    "Explanation",
    "Packed",
    "Policy",
    "Quantized",
    "diagnose",
    "explain",
    "get_num_threads",
    "matmul",
    "pack",
    "quantize",
    "set_num_threads",
    "simulate",
    "simulate_dot",
]

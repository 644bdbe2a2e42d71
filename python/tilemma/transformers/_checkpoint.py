"""What the loader needs of a checkpoint, whatever its kind of file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from .._operands import Quantized
from ..torch._codes import Codes

Reader = Callable[[], Tensor | Quantized | Codes]


@dataclass
class Checkpoint:
    """`readers` has the model's tensors by name. Each reads its own, so one is in memory at a time.

    A quantised one comes as the operand b, inputs x outputs, or as codes.
    """

    config: Any
    readers: dict[str, Reader]
    is_quantized: bool
    generation: Any = None
    quantized_inputs: set[str] = field(default_factory=set)  # weights whose inputs it quantises

"""GPT-2's linear layer. Only a model that has one imports this, and so Transformers."""

from typing import Any

from torch import Tensor
from transformers import pytorch_utils

from ._layer import Layer


class Conv1D(Layer, pytorch_utils.Conv1D):
    """Transformers' Conv1D, whose weight is inputs x outputs, multiplied by Tilemma."""

    _inputs_first = True

    def forward(self, x: Tensor) -> Any:
        return Layer.forward(self, x)

    def __repr__(self) -> str:
        inputs, outputs = self.weight.shape
        return f"Conv1D(nf={outputs}, nx={inputs}, {self._describe()})"

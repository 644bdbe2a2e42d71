"""The layers that a swap puts in a model."""

from typing import Any

import torch
import torch.fx
from torch import Tensor, nn
from torch.compiler import is_compiling

from .. import _native
from . import _invariant, _state
from ._holder import Holder
from ._operator import WATCHERS
from ._product import linear
from ._weight import QuantizedWeight, codes_of

torch.fx.wrap("linear")
_native.know_torch(
    Tensor,
    nn.Parameter,
    QuantizedWeight,
    torch.is_grad_enabled,
    (*WATCHERS, torch._C._is_any_autocast_enabled),
)


class Layer(Holder):
    """input @ weight + bias, multiplied by Tilemma under `policy`. It has the input's type."""

    weight: Any
    bias: Any

    def forward(self, input: Tensor) -> Any:
        if not is_compiling():
            result = _native.forward(input, self._parameters, self._inputs_first, self.policy)
            if result is not None:
                return result
            if _invariant.is_in_force():
                return _invariant.outside(Layer.forward, self, input)
        return linear(input, self.weight, self.bias, self._inputs_first, self.policy)

    def _scales(self) -> Tensor:
        codes = codes_of(self._parameters.get("weight"))
        if codes is None:
            raise AttributeError("the weight is not quantised")
        return codes.scales

    weight_scale = weight_scale_inv = property(_scales)

    def __setstate__(self, state: dict[str, Any]) -> None:
        base: Any = super()
        base.__setstate__(state)
        _migrate(self)


def _migrate(layer: Any) -> None:
    """Release 0.1 pickled a Conv1D as a Linear, and codes and scales as separate tensors."""
    old = vars(layer)
    name, block = old.pop("scale_name", None), old.pop("block", None)
    if old.pop("inputs_first", False):
        from ._conv1d import Conv1D

        layer.__class__ = Conv1D
    if name is not None:
        scales = layer._buffers.pop(name, layer._parameters.pop(name, None))
        shape = layer.out_features, layer.in_features
        codes = _state.read({"weight": layer.weight, name: scales}, shape, block)
        layer._scale_name, layer._scale_shape = name, scales.shape
        dtype = torch.get_default_dtype() if layer.bias is None else layer.bias.dtype
        layer.weight = nn.Parameter(layer._wrap(codes, dtype), requires_grad=False)


class Linear(Layer, nn.Linear):
    """nn.Linear, multiplied by Tilemma under `policy`. The result has the input's type."""

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, {self._describe()}"

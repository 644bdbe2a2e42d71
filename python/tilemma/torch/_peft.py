"""What must happen when peft wraps a model that is quantised already."""

from typing import Any

from torch import nn

from . import _saving
from ._holder import Holder
from ._weight import QuantizedWeight

HOLDS_COPIES = "_tilemma_holds_copies"


def _on_new_child(parent: nn.Module, name: str, child: Any) -> None:
    if isinstance(child, Holder):  # peft may have been imported after the swap
        _saving.install()
    if name == "modules_to_save" and isinstance(child, nn.ModuleDict):
        vars(child)[HOLDS_COPIES] = True
    elif HOLDS_COPIES in vars(parent):  # they are trained whole, and saved as floats
        for layer in child.modules():
            for own, weight in list(layer._parameters.items()):
                if isinstance(weight, QuantizedWeight):
                    setattr(layer, own, nn.Parameter(weight.dequantize(), weight.requires_grad))


nn.modules.module.register_module_module_registration_hook(_on_new_child)

"""Weights that accelerate keeps off the device, and puts in their layer only while it runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import nn


@dataclass
class Slot:
    """Where accelerate looks for one layer's tensors."""

    weights: Any
    prefix: str

    def get(self, name: str, default: Any = None) -> Any:
        return self.weights.get(self.prefix + name, default)

    def put(self, name: str, value: Any) -> None:
        """In host memory, where accelerate looks before it reads the disk."""
        weights, key = self.weights, self.prefix + name
        while hasattr(weights, "dataset"):
            weights, key = weights.dataset, weights.prefix + key
        getattr(weights, "state_dict", weights)[key] = value


def slots_of(hook: Any, module: nn.Module) -> Iterator[tuple[nn.Module, Slot]]:
    for own in getattr(hook, "hooks", [hook]):
        if getattr(own, "offload", False) and getattr(own, "weights_map", None) is not None:
            for name, layer in module.named_modules() if own.place_submodules else [("", module)]:
                yield layer, Slot(own.weights_map, name and name + ".")


def find_slots(model: nn.Module) -> dict[nn.Module, Slot]:
    return {
        layer: slot
        for module in model.modules()
        for layer, slot in slots_of(getattr(module, "_hf_hook", None), module)
    }

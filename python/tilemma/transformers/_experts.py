"""Checkpoints that store each expert apart, for models that keep them in one tensor."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._native import Error
from ..torch import _joining
from ..torch._codes import Codes, from_operand
from ..torch._expert_formats import part_names
from ..torch._experts import Experts
from ._checkpoint import Checkpoint, Reader

PART = re.compile(r"(.*\.experts)\.\d+\.\w+\.(weight|bias)")


def _read_expert(readers: dict[str, Reader]) -> Any:
    parts: list[Any] = []
    for name, read in readers.items():
        try:
            parts.append(read())
        except Error as error:
            raise Error(f"{name}: {error}") from None
    if all(isinstance(x, Tensor) for x in parts):
        return torch.cat(parts)
    if any(isinstance(x, Tensor) for x in parts):
        raise Error(f"only some of {', '.join(readers)} are quantised")
    if len({x.shape for x in parts}) > 1:
        raise Error(f"{', '.join(readers)} differ in shape")
    return _joining.join_outputs([from_operand(x) for x in parts])


def _read_stack(experts: list[dict[str, Reader]]) -> Tensor | Codes:
    matrices = [_read_expert(readers) for readers in experts]
    if len({type(x) for x in matrices}) > 1:
        raise Error("only some of its experts are quantised")
    return _joining.stack(matrices) if isinstance(matrices[0], Codes) else torch.stack(matrices)


def gather(checkpoint: Checkpoint, find: Callable[[str], tuple[Any, str]]) -> None:
    """Gives each stack one reader. `find` gives the module and the parameter that a key is for."""
    names, readers = part_names(checkpoint.config), checkpoint.readers
    keys = defaultdict(list)
    for key in readers:
        if found := PART.fullmatch(key):
            keys[found[1]].append(key)
    for prefix, own in keys.items():
        module = find(f"{prefix}.down_proj")[0]
        if not isinstance(module, Experts) or set(module._matrices) - set(names):
            continue
        for matrix in module._matrices:
            count = len(getattr(module, matrix))
            experts = [[f"{e}.{part}" for part in names[matrix]] for e in range(count)]
            wanted = [f"{prefix}.{part}.weight" for parts in experts for part in parts]
            if missing := [key for key in wanted if key not in readers]:
                raise Error(f"the checkpoint lacks {missing[0]}")
            stack = [{x: readers.pop(f"{prefix}.{x}.weight") for x in parts} for parts in experts]
            readers[f"{prefix}.{matrix}"] = partial(_read_stack, stack)
            if checkpoint.quantized_inputs.intersection(wanted):
                checkpoint.quantized_inputs.add(f"{prefix}.{matrix}")
        for key in (key for key in own if key in readers):
            idle: Any = key.endswith(".bias") and readers.pop(key)
            if not idle or idle().any():
                raise Error(f"the checkpoint has {key}, for which the model has no place")

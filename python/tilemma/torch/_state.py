"""A quantised weight as the plain tensors of a state dict."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._encoding import Encoding
from .._native import Error
from .._operands import settle_block
from ._codes import ELEMENT_NAMES, Codes, count_blocks, scale_type
from ._distributed import is_sharded

SCALE_NAMES = ("weight_scale", "weight_scale_inv")  # both multiply the weight
BLOCK_NAME = "weight_block"
ENCODING_NAME = "weight_encoding"
NAMES = ("weight", *SCALE_NAMES, BLOCK_NAME, ENCODING_NAME)
SCALE_TYPES = ("float32", "float16", "bfloat16", "e8m0")
# Other formats' tensors, without which the codes would mean something else.
FOREIGN_NAMES = (
    "weight_zero_point",
    "weight_g_idx",
    "weight_global_scale",
    "weight_scale_2",
    "pre_quant_scale",
)


def key(matrix: str, name: str) -> str:
    """Experts have matrices under other names than weight, and so down_proj_scale, for one."""
    return name.replace("weight", matrix)


def entries_of(get: Callable[[str], Any], prefix: str, matrix: str) -> dict[str, Any]:
    """One matrix's tensors, under a linear layer's names."""
    found = {name: get(prefix + key(matrix, name)) for name in NAMES + FOREIGN_NAMES}
    return {name: x for name, x in found.items() if isinstance(x, Tensor)}


def scale_name(state: Mapping[str, Any]) -> str | None:
    return next((name for name in SCALE_NAMES if name in state), None)


def foreign_name(state: Mapping[str, Any]) -> str | None:
    for name in FOREIGN_NAMES:
        found = state.get(name)
        if found is not None and (name != "weight_zero_point" or found.float().any()):
            return name
    return None


def _as_matrix(scales: Tensor) -> Tensor:
    """A vector has a scale for each output. ModelOpt gives each block's two axes a length of 1."""
    if scales.dim() == 4 and scales.shape[1] == scales.shape[3] == 1:
        return scales[:, 0, :, 0]
    if scales.dim() > 2:
        raise Error(f"a weight's scale has the shape {tuple(scales.shape)}")
    return scales if scales.dim() == 2 else scales.reshape(-1, 1)


def _find_block(scales: Tensor, shape: tuple[int, int], stated: Any) -> tuple[int, int]:
    """A stated block is honoured or refused. The library infers another only if it is certain."""
    counts = tuple(_as_matrix(scales).shape)
    if stated is None:
        if scales.dim() == 1 and counts[0] not in (1, shape[0]):
            raise Error(f"the scale is a vector of {counts[0]}, but there are {shape[0]} outputs")
        try:
            stated = _native.state_dict_block(scale_type(scales), shape, counts)
        except Error as error:
            raise Error(f"{error}; state the block, as swap_linear's block=") from None
    block = settle_block(stated, shape, False)
    needed = tuple(count_blocks(extent, size) for extent, size in zip(shape, block, strict=True))
    if counts != needed:
        raise Error(
            f"a weight of {shape} in blocks of {block} needs {needed} scales, but has {counts}"
        )
    return block


def read(state: Mapping[str, Any], whole: tuple[int, ...], stated: Any) -> Codes | None:
    """The codes in a matrix's entries, if any. A block that they record wins over `stated`."""
    weight, name, recorded = state.get("weight"), scale_name(state), state.get(BLOCK_NAME)
    stack, shape = whole[:-2], (whole[-2], whole[-1])
    if not isinstance(weight, Tensor) or weight.dtype not in ELEMENT_NAMES:
        if recorded is not None or (weight is None and name):
            raise Error("there is a scale without the weight's codes; load them together, uncast")
        return None
    if name is None:
        raise Error(f"there are {weight.dtype} codes without their scale; load them together")
    scales = state[name]
    if is_sharded(weight) or is_sharded(scales):
        raise Error("codes cannot be loaded in shards; load them before the model is sharded")
    if scale_type(scales) not in SCALE_TYPES:
        raise Error(f"{name} is {scales.dtype}, and must be a float of 16 or 32 bits, or e8m0")
    if foreign := foreign_name(state):
        raise Error(f"Tilemma does not read weights that have a {foreign}")
    encoding: tuple[int, ...] = ()
    stored = shape[0], count_blocks(shape[1], 2 if weight.dtype == torch.uint8 else 1)
    if (words := state.get(ENCODING_NAME)) is not None:
        encoding = tuple(words.flatten().tolist())
        stored = Encoding(encoding).rows(*shape[::-1])
        if not weight.is_meta and (weight.data_ptr() % 4 or not weight.is_contiguous()):
            weight = weight.clone(memory_format=torch.contiguous_format)
    if weight.shape != (*stack, *stored):
        raise Error(f"the codes are {tuple(weight.shape)}, which does not fit a weight of {whole}")
    if stack and scales.shape[:-2] != stack:
        raise Error(f"{name} is {tuple(scales.shape)}, and needs a matrix for each expert")
    stated = stated if recorded is None else recorded.tolist()
    block = _find_block(scales[0] if stack else scales, shape, stated)
    scales = scales.detach() if stack else _as_matrix(scales.detach())
    return Codes(weight.detach(), scales, block, shape[1], encoding)


def write(codes: Codes, name: str, scale_shape: Any) -> dict[str, Tensor]:
    """Scales that came from a checkpoint keep the shape that it gave them."""
    is_kept = scale_shape is not None and not codes.stack
    fits = is_kept and _as_matrix(torch.empty(scale_shape, device="meta")).shape
    entries = {
        "weight": codes.elements,
        name: codes.scales.view(scale_shape) if fits == codes.scales.shape else codes.scales,
        BLOCK_NAME: torch.tensor(codes.block, device="cpu"),
    }
    if codes.encoding:
        entries[ENCODING_NAME] = torch.tensor(codes.encoding, dtype=torch.int32, device="cpu")
    return entries

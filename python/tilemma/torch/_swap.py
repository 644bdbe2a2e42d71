"""Putting Tilemma's layers in a model."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import nn

from .. import _native
from .._native import Error
from .._operands import settle_block
from .._policy import Policy
from . import _distributed, _fusion, _known, _offload
from ._codes import FLOATS, Codes, quantize
from ._holder import Holder
from ._report import NOTE, multiplying_layers, report
from ._weight import codes_of

FULLY_SHARDED = "fully_shard holds its weight; quantise the model before that"


def _matches(name: str, pattern: str) -> bool:
    """A pattern that names a module covers all within it."""
    parts = name.split(".")
    return any(fnmatchcase(".".join(parts[: end + 1]), pattern) for end in range(len(parts)))


def _find_skipped(model: nn.Module, skip: Any) -> dict[nn.Module, str]:
    patterns = [skip] if isinstance(skip, str) else skip or []
    patterns = list(patterns) if isinstance(patterns, Iterable) else [patterns]
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise Error(f"skip must hold glob patterns of module names, and not {skip!r}")
    skipped: dict[nn.Module, str] = {}
    for pattern in patterns:
        found = [
            x for name, x in model.named_modules(remove_duplicate=False) if _matches(name, pattern)
        ]
        if not found:
            warnings.warn(f"skip's pattern {pattern!r} matches no module's name", stacklevel=3)
        skipped.update(dict.fromkeys(found, f"skip has {pattern!r}"))
    return skipped


def _find_adapters(model: nn.Module) -> set[nn.Module]:
    roots = []
    for name, module in model.named_modules():
        own = name.rpartition(".")[2].lower()
        if own.startswith("lora") or "adapter" in own or own == "prompt_encoder":
            roots.append(module)
        roots += [getattr(module, x, None) for x in getattr(module, "adapter_layer_names", ())]
    return {x for root in roots if isinstance(root, nn.Module) for x in root.modules()}


def _find_sharers(model: nn.Module) -> dict[nn.Module, list[nn.Module]]:
    """For each module, all that share its weight. Offloading breaks ties, but not their record."""
    holders: dict[Any, list[nn.Module]] = defaultdict(list)
    keys = {}
    for module in model.modules():
        for name, x in module.named_parameters(recurse=False):
            is_plain = type(x) is nn.Parameter and x.layout == torch.strided
            key = (x.device, x.data_ptr(), x.numel()) if is_plain and x.data_ptr() else id(x)
            holders[key].append(module)
            if name == "weight":
                keys[module] = key
    sharers = {module: list(holders[key]) for module, key in keys.items()}
    for module in model.modules():
        if not (ties := getattr(module, "all_tied_weights_keys", None)):
            continue
        names = dict(module.named_modules())
        for pair in ties.items():
            one, other = (names.get(x.removesuffix(".weight")) for x in pair)
            if one in sharers and other in sharers and one.weight.is_meta | other.weight.is_meta:
                sharers[one].append(other)
                sharers[other].append(one)
    return sharers


def _find_fully_sharded(model: nn.Module) -> set[nn.Module]:
    roots = (x for x in model.modules() if _distributed.is_fully_sharded(type(x)))
    return {x for root in roots for x in root.modules()}


def _reasons_to_keep_floats(model: nn.Module, layers: list[Any], sharers: Any) -> dict[Any, str]:
    adapters, sharded = _find_adapters(model), _find_fully_sharded(model)
    reasons = {}
    for layer in layers:
        if layer in adapters:
            reasons[layer] = "it is an adapter, and stays trainable"
        elif any(matrix not in layer._parameters for matrix in layer._matrices):
            reasons[layer] = "its weight is computed on each call"
        elif layer in sharded:
            reasons[layer] = FULLY_SHARDED
    candidates = set(layers) - set(reasons)
    for layer in candidates:
        if not all(x in candidates and type(x) is type(layer) for x in sharers.get(layer, ())):
            reasons[layer] = "its weight is tied to another module's"
    return reasons


def _quantize(layer: Any, matrix: str, slot: _offload.Slot | None, format: str, block: Any) -> None:
    weight = getattr(layer, matrix) if slot is None else slot.get(matrix)
    is_sharded = _distributed.is_sharded(weight)
    values = weight.detach().full_tensor() if is_sharded else weight.detach()
    values = values if type(values) is torch.Tensor else values.clone()
    codes = quantize(values.mT if layer._inputs_first else values, format, block)
    whole = layer._wrap(codes, getattr(layer, matrix).dtype)
    layer._scale_name, layer._scale_shape = Holder._scale_name, None
    own = _distributed.shard_like(whole, weight) if is_sharded else whole
    _known.set_weight(layer, matrix, own, slot)


def _is_as_asked(codes: Codes, format: str, block: Any) -> bool:
    asked = quantize(torch.empty(codes.shape, device="meta"), format, block)
    if asked.encoding:
        return (asked.format, asked.group) == (codes.format, codes.group)
    return asked.format == codes.format and asked.scales.shape == codes.scales.shape[-2:]


def _quantize_all(model: nn.Module, layers: list[Any], slots: Any, format: str, block: Any) -> None:
    sharers = _find_sharers(model)
    reasons = _reasons_to_keep_floats(model, layers, sharers)
    others = set()
    for layer, matrix in ((x, matrix) for x in layers for matrix in x._matrices):
        if codes := codes_of(layer._parameters.get(matrix)):
            if not _is_as_asked(codes, format, block):
                others.add(layer)
                vars(layer)[NOTE] = f"not made {format}, which would round its codes again"
        elif layer in reasons:
            vars(layer)[NOTE] = f"not quantised: {reasons[layer]}"
        else:
            _quantize(layer, matrix, slots.get(layer), format, block)
            vars(layer).pop(NOTE, None)
            for other in sharers.get(layer, ()):
                if layer not in slots and other not in slots:
                    other.weight = layer.weight
    if others:
        warnings.warn(
            f"{len(others)} layers are quantised already, and keep their format and blocks; "
            "see tilemma.torch.report",
            stacklevel=3,
        )
    if unquantized := sum(reason == FULLY_SHARDED for reason in reasons.values()):
        warnings.warn(
            f"{unquantized} layers stay unquantised, since fully_shard holds their weights; "
            "quantise the model before that",
            stacklevel=3,
        )


def _unfuse(layer: nn.Module) -> None:
    """In inference, the fused encoder would read its linear layers' weights and not call them."""
    if isinstance(layer, nn.TransformerEncoderLayer):
        layer.activation_relu_or_gelu = 0
    elif isinstance(layer, nn.TransformerEncoder):
        layer.use_nested_tensor = False


def _float_type(model: nn.Module) -> torch.dtype:
    types = (x.dtype for name, x in model.named_parameters() if "scale" not in name)
    return next((dtype for dtype in types if dtype in FLOATS), torch.get_default_dtype())


def swap_linear(
    model: nn.Module,
    policy: Policy | str | None = None,
    *,
    weights: str | None = None,
    block: int | tuple[int, int] | None = None,
    skip: str | Iterable[str] | None = None,
    fuse: bool = False,
) -> nn.Module:
    """Make the model's linear layers and experts Tilemma's, in place, and return it.

    That is every nn.Linear; and Transformers' Conv1D, its experts, and the fp8 and
    compressed-tensors layers that it loads. Other classes are left, since they may compute
    something else, and so are the modules that skip's glob patterns name. report(model) lists them.

    weights, such as "fp8" or "mxfp4", quantises the layers that are not yet, but for tied heads and
    adapters. block is a length along the inputs, or (outputs, inputs); it also states the blocks of
    a checkpoint that records none. Without a policy, swapped layers keep the one that they have.

    fuse makes one product of a known model's q, k and v, and one of its gate, activation and up.
    """
    if not isinstance(model, nn.Module):
        raise Error(f"the model must be an nn.Module, and not a {type(model).__name__}")
    text = None if policy is None else _native.policy_text(policy)
    if weights is not None:
        quantize(torch.empty(1, 1, device="meta"), weights, block)
    elif block is not None:
        settle_block(block, (1, 1), False)
    slots = _offload.find_slots(model)
    dtype = _float_type(model)
    reasons = _find_skipped(model, skip)
    found, adoptions = list(multiplying_layers(model)), []
    for name, layer in found:
        try:
            if layer not in reasons:
                stated = block if weights is None else None
                adoptions.append(_known.plan_adoption(layer, slots.get(layer), stated))
        except _known.Unknown as reason:
            reasons[layer] = str(reason)
        except Error as error:
            raise Error(f"{name or 'the layer'}: {error}") from None

    for _, layer in found:
        if layer in reasons and not isinstance(layer, Holder):
            vars(layer)[NOTE] = reasons[layer]
        elif not isinstance(layer, Holder):
            vars(layer).pop(NOTE, None)
    for module in model.modules():
        _unfuse(module)
    for adoption in adoptions:
        layer = adoption.layer
        adoption.carry_out(dtype)
        layer.policy = layer.policy if text is None else text
        layer._stated_block = layer._stated_block if block is None else block
    _known.forget_decompression(model)
    layers = [adoption.layer for adoption in adoptions]
    del adoptions
    if weights is not None:
        _quantize_all(model, layers, slots, weights, block)
    if fuse and not _fusion.fuse(model, set(layers)):
        warnings.warn("fuse found no attention, gate or experts that it knows", stacklevel=2)
    _fusion.merge_again(model)
    if (summary := report(model)) and summary.share_taken < 0.5:
        warnings.warn(
            f"Tilemma took only {summary.share_taken:.1%} of the weights that this model "
            "multiplies by; tilemma.torch.report(model) says what was left, and why",
            stacklevel=2,
        )
    return model

"""save_pretrained for models with quantised layers.

It would write their codes as if they were weights, and a stock from_pretrained would read them so.
A swap may see only a part of the model that is later saved, so this wraps the method in its class.
"""

import functools
import inspect
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from .._native import Error
from . import _expert_formats, _offload, _state
from ._codes import FLOATS
from ._weight import Memory, codes_of

SAVERS = {
    "transformers.modeling_utils": "PreTrainedModel",
    "diffusers.models.modeling_utils": "ModelMixin",
    "peft.peft_model": "PeftModel",
    "huggingface_hub.hub_mixin": "PyTorchModelHubMixin",
}
ADOPTED_METHODS = ("compressed-tensors", "fp8", "fbgemm_fp8")
ABSENT = object()


def install() -> None:
    for module, name in SAVERS.items():
        kind = getattr(sys.modules.get(module), name, None)
        if kind is not None and not hasattr(kind.save_pretrained, "saves_codes"):
            kind.save_pretrained = _wrap(kind.save_pretrained, name)


@contextmanager
def _replaced(holder: Any, name: str, value: Any) -> Iterator[None]:
    def put(new: Any) -> None:
        vars(holder).pop(name, None) if new is ABSENT else vars(holder).update({name: new})

    old = vars(holder).get(name, ABSENT)
    put(value)
    try:
        yield
    finally:
        put(old)


def _rewrite(model: nn.Module, state: Any, layers: Any, schemes: dict[nn.Module, Any]) -> Any:
    """Of these layers, those with a scheme get its names, and other quantised ones their values."""
    slots, values = _offload.find_slots(model), {}
    for name, layer in model.named_modules(remove_duplicate=False):
        own: Any = layer
        prefix = name and name + "."
        for matrix in own._matrices if layer in layers else ():
            entries = _state.entries_of(state.get, prefix, matrix)
            if _state.BLOCK_NAME not in entries:
                continue
            weight, codes = getattr(layer, matrix), own._read_codes(entries, matrix)
            if codes.elements.is_meta and layer in slots:
                codes = codes_of(slots[layer].get(matrix))
            for key in entries:
                del state[prefix + _state.key(matrix, key)]
            if layer in schemes:
                entries = schemes[layer].entries(matrix, codes)
            else:
                if id(weight) not in values:  # tied weights stay one tensor
                    on_host = codes.map(lambda x: x.cpu())
                    values[id(weight)] = Memory(on_host, weight.dtype, own._inputs_first).read()
                entries = {matrix: values[id(weight)]}
            state.update({prefix + key: value for key, value in entries.items()})
    return state


def _warn_of(dequantized: dict[str, str]) -> None:
    for reason in dict.fromkeys(dequantized.values()):
        names = [name for name, own in dequantized.items() if own == reason]
        others = f" and {len(names) - 1} other layers are" if len(names) > 1 else " is"
        warnings.warn(f"{names[0]}{others} saved dequantised, since {reason}", stacklevel=4)


def _method_of(model: Any) -> Any:
    config = model.config.quantization_config
    return config.get("quant_method") if isinstance(config, dict) else config.quant_method


def _keeps_foreign_codes(model: Any) -> bool:
    """Whether the model's own quantization_config still describes something in it."""
    if not getattr(model.config, "quantization_config", None):
        return False
    return (
        _method_of(model) not in ADOPTED_METHODS
        or any(x.dtype not in FLOATS and x.dim() > 1 for x in model.parameters())
        or any(
            hasattr(x, "quantization_scheme") or type(x).__module__.startswith("compressed_tensors")
            for x in model.modules()
        )
    )


def _save_beside_foreign_codes(model: Any, layers: dict[str, Any], call: Any, save: Any) -> Any:
    """The checkpoint's own config must stay, so Tilemma's layers must still be as it says."""
    is_unchanged = all(
        (codes_of(getattr(x, matrix)) is not None)
        == x._was_quantized
        == x._scale_name.endswith("_inv")
        for x in layers.values()
        for matrix in x._matrices
    )
    if _method_of(model) != "fp8" or not is_unchanged:
        raise Error(
            "one checkpoint cannot describe both Tilemma's layers and those that keep another "
            "library's quantisation (see tilemma.torch.report); save the state dict instead"
        )
    state = call.arguments.get("state_dict") or model.state_dict()
    blocks = tuple(
        {_state.key(own, _state.BLOCK_NAME) for x in layers.values() for own in x._matrices}
    )
    call.arguments["state_dict"] = {key: x for key, x in state.items() if not key.endswith(blocks)}
    with _replaced(model, "hf_quantizer", None):
        return save(*call.args, **call.kwargs)


def _quantized(layers: dict[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in layers.items() if any(map(x._own_codes, x._matrices))}


def _save_transformer(model: Any, layers: dict[str, Any], call: Any, save: Any) -> Any:
    if _keeps_foreign_codes(model):
        return _save_beside_foreign_codes(model, layers, call, save)
    schemes, dequantized, config = _expert_formats.plan(model, _quantized(layers))
    _warn_of(dequantized)
    state = dict(call.arguments.get("state_dict") or model.state_dict())
    call.arguments["state_dict"] = _rewrite(model, state, set(layers.values()), schemes)
    if schemes and "save_original_format" in call.signature.parameters:
        # An older layout may split or join weights, and would not do the same for their scales.
        call.arguments["save_original_format"] = False
    with (
        _replaced(model, "hf_quantizer", None),
        _replaced(model.config, "quantization_config", config or ABSENT),
    ):
        return save(*call.args, **call.kwargs)


def _saved_with_adapters(model: Any, layers: dict[str, Any]) -> dict[str, Any]:
    """Of the base model, peft saves only a head that it adapts."""
    head: Any = getattr(model, "get_output_embeddings", lambda: None)()
    inside = set(head.modules()) if hasattr(head, "base_layer") else set()
    return {name: x for name, x in layers.items() if x in inside}


def _wrap(save: Any, kind: str) -> Any:
    @functools.wraps(save)
    def save_pretrained(model: Any, *arguments: Any, **options: Any) -> Any:
        layers = {name: x for name, x in model.named_modules() if hasattr(x, "_read_codes")}
        saves_adapters = kind == "PeftModel" or getattr(model, "_hf_peft_config_loaded", False)
        if saves_adapters:
            layers = _saved_with_adapters(model, layers)
        quantized = _quantized(layers)
        was_quantized = any(x._was_quantized for x in layers.values())
        if kind == "PreTrainedModel" and not saves_adapters and (quantized or was_quantized):
            call = inspect.signature(save).bind(model, *arguments, **options)
            return _save_transformer(model, layers, call, save)
        if not quantized:
            return save(model, *arguments, **options)
        _warn_of(dict.fromkeys(quantized, "only a whole Transformers model can hold codes"))
        state = dict(options.get("state_dict") or model.state_dict())
        _rewrite(model, state, set(quantized.values()), {})
        if "state_dict" in options:
            options["state_dict"] = state
        with _replaced(model, "state_dict", lambda: dict(state)):
            return save(model, *arguments, **options)

    vars(save_pretrained)["saves_codes"] = True
    return save_pretrained

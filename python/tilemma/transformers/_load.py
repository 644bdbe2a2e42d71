"""Reading a checkpoint a layer at a time, and having Transformers build the model around it."""

import os
import re
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.utils import cached_file, logging

from .. import _native
from .._native import Error
from .._operands import Quantized
from .._policy import Policy
from ..torch import QuantizedWeight, swap_linear
from ..torch._codes import Codes, from_operand, quantize
from ..torch._holder import Holder
from ..torch._weight import codes_of
from . import _experts, _gguf, _invariance, _safetensors
from ._checkpoint import Checkpoint

HUB_ARGUMENTS = (
    "cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token"
)  # fmt: skip
# What checkpoints keep for quantised activations and caches, and for older Transformers.
UNUSED = ("k_scale", "v_scale", "q_scale", "k_zero_point", "v_zero_point", "rotary_emb.inv_freq")


def _settle_type(config: Any, arguments: dict[str, Any]) -> torch.dtype:
    stated = [arguments.pop(name, None) for name in ("dtype", "torch_dtype")]
    dtype = next((x for x in stated if x not in (None, "auto")), config.dtype or torch.float32)
    dtype = getattr(torch, dtype, None) if isinstance(dtype, str) else dtype
    if not isinstance(dtype, torch.dtype):
        raise Error(f"dtype must be one of PyTorch's types, and not {stated[0] or stated[1]!r}")
    return dtype


def _take_device(arguments: dict[str, Any]) -> Any:
    """For one device, Transformers would reserve the memory of the unquantised model."""
    place = arguments.get("device_map")
    device = place.get("") if isinstance(place, dict) and len(place) == 1 else place
    if isinstance(device, dict) or device in ("auto", "balanced", "balanced_low_0", "sequential"):
        return None
    if device is not None:
        del arguments["device_map"]
    return device


def _plan(config: Any, dtype: torch.dtype, weights: str | None, remote: Any) -> Any:
    """The model without its data, which shows what each of the checkpoint's tensors will be."""
    with torch.device("meta"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the real swap gives its own
        outline = AutoModelForCausalLM.from_config(config, dtype=dtype, trust_remote_code=remote)
        return swap_linear(outline, weights=weights)


class _Places:
    """Finds the outline's module and parameter for a checkpoint's key, as Transformers will."""

    def __init__(self, outline: Any) -> None:
        self.modules = dict(outline.named_modules(remove_duplicate=False))
        self.names = {module: name for name, module in self.modules.items()}
        self.rules = get_model_conversion_mapping(outline)
        self.base = outline.base_model_prefix

    def __call__(self, key: str) -> tuple[Any, str]:
        """There is no module for a tensor that Transformers will split, join or turn."""
        for rule in self.rules:
            key, match = rule.rename_source_key(key)
            if match is not None and hasattr(rule, "operations"):
                return None, ""
        name, _, own = key.rpartition(".")
        return self.modules.get(name, self.modules.get(f"{self.base}.{name}")), own


def _as_weight(
    value: Tensor | Quantized | Codes, layer: Any, name: str, weights: Any, dtype: torch.dtype
) -> Any:
    """`layer` is the outline's, and has the tensor under that name."""
    is_matrix = isinstance(layer, Holder) and name in layer._matrices
    if not isinstance(value, Tensor):
        codes = value if isinstance(value, Codes) else from_operand(value)
        if not is_matrix:
            return codes.dequantize(dtype)
        if (found := codes.layout[0]) != (shape := layer._shape_of(name)):
            raise Error(f"the weights are {found}, but the model's config makes them {shape}")
        return layer._wrap(codes, dtype)
    if weights is None or not is_matrix or not codes_of(getattr(layer, name)):
        return value
    values = value.to(dtype).mT if layer._inputs_first else value.to(dtype)
    return layer._wrap(quantize(values, weights, None), dtype)


def _read_state(
    checkpoint: Checkpoint, outline: Any, find: _Places, weights: str | None, dtype: torch.dtype
) -> dict[str, Tensor]:
    head, state = outline.get_output_embeddings(), {}
    ignored = outline._keys_to_ignore_on_load_unexpected or ()
    for key, read in logging.tqdm(checkpoint.readers.items(), desc="Reading the checkpoint"):
        layer, name = find(key)
        if layer is None and any(re.search(pattern, key) for pattern in ignored):
            continue
        try:
            value = read()
            state[key] = _as_weight(value, layer, name, weights, dtype)
        except Error as error:
            raise Error(f"{key.removesuffix('.weight')}: {error}") from None
        is_tied = head is not None and head.weight is getattr(layer, "weight", None)
        if isinstance(value, Quantized) and is_tied:  # the head keeps its codes
            own = _as_weight(value, head, "weight", None, dtype)
            state.setdefault(f"{find.names[head]}.weight", own)
            checkpoint.config.tie_word_embeddings = False
    return state


def _check_keys(state: dict[str, Tensor], info: dict[str, Any]) -> None:
    """Transformers only warns, but beside codes a tensor that is dropped changes the results."""
    if info["missing_keys"]:
        raise Error(f"the checkpoint lacks {min(info['missing_keys'])}")
    for key in sorted(info["unexpected_keys"]):
        is_idle_bias = key.endswith(".bias") and key in state and not state[key].any()
        if not (key.endswith(UNUSED) or is_idle_bias):
            raise Error(f"the checkpoint has {key}, for which the model has no place")


def _build(checkpoint: Checkpoint, weights: str | None, arguments: dict[str, Any]) -> Any:
    dtype, device = _settle_type(checkpoint.config, arguments), _take_device(arguments)
    outline = _plan(checkpoint.config, dtype, weights, arguments.get("trust_remote_code"))
    find = _Places(outline)
    _experts.gather(checkpoint, find)
    state = _read_state(checkpoint, outline, find, weights, dtype)
    model, info = type(outline).from_pretrained(
        None, config=checkpoint.config, state_dict=state, dtype=dtype, output_loading_info=True,
        **arguments,
    )  # fmt: skip
    if checkpoint.is_quantized:
        _check_keys(state, info)
    if checkpoint.generation is not None and "generation_config" not in arguments:
        model.generation_config = checkpoint.generation
    for weight in model.parameters():
        if isinstance(weight, QuantizedWeight):
            weight.requires_grad_(False)
    for key in checkpoint.quantized_inputs:
        if isinstance(layer := find(key)[0], Holder):
            model.get_submodule(find.names[layer])._had_quantized_inputs = True
    return model, device


def _open(name: str, hub: dict[str, Any], arguments: dict[str, Any]) -> Checkpoint | None:
    """None for a checkpoint that Transformers must read itself."""
    file = arguments.pop("gguf_file", None)
    if file is not None or name.lower().endswith(".gguf"):
        if not (path := Path(cached_file(name, file, **hub) if file else name)).is_file():
            raise Error(f"there is no file {name}; for one on the hub, give its name as gguf_file")
        return _gguf.open_checkpoint(path)
    config = AutoConfig.from_pretrained(
        arguments.get("config") if isinstance(arguments.get("config"), str) else name,
        trust_remote_code=arguments.get("trust_remote_code"),
        **hub,
    )
    settings = _safetensors.take_settings(name, config, hub)
    if files := _safetensors.find_files(name, hub):
        return _safetensors.open_checkpoint(name, files, config, settings, hub)
    if settings is not None:
        raise Error(f"{name} is quantised, and has no model.safetensors or index of shards")
    return None


def _override_config(checkpoint: Checkpoint, arguments: dict[str, Any]) -> None:
    """As from_pretrained does, with a whole config or with single fields."""
    if not isinstance(given := arguments.pop("config", None), str | None):
        checkpoint.config = type(given).from_dict(given.to_dict())
        vars(checkpoint.config).pop("quantization_config", None)
    for name in [x for x in arguments if x not in ("dtype", "torch_dtype")]:
        if hasattr(checkpoint.config, name):
            setattr(checkpoint.config, name, arguments.pop(name))


def load(
    name_or_folder: str | os.PathLike[str],
    *,
    weights: str | None = None,
    policy: Policy | str | None = None,
    fuse: bool = False,
    **from_pretrained_arguments: Any,
) -> nn.Module:
    """Return a causal language model whose linear layers and experts are Tilemma's.

    The checkpoint is a model on the hub, a folder, or a GGUF file of a Llama or Qwen model. A
    quantised one keeps its own bits, and needs no other quantisation package. weights, such as
    "int4", quantises the other layers as they are read, and fuse is swap_linear's. Under
    batch_invariant all of the model is made invariant, or it is refused. Other arguments are
    from_pretrained's.
    """
    name, arguments = os.fspath(name_or_folder), from_pretrained_arguments
    is_invariant = Policy.parse(_native.policy_text(policy or "")).batch_invariant
    if "quantization_config" in arguments or "output_loading_info" in arguments:
        raise Error("load takes weights= in place of a quantization_config, and returns no info")
    hub = {key: arguments.pop(key) for key in HUB_ARGUMENTS if key in arguments}
    checkpoint, device = _open(name, hub, arguments), None
    if is_invariant and checkpoint is not None:  # before the wait for the weights
        _invariance.check(checkpoint.config)
    if checkpoint is None or not (checkpoint.is_quantized or weights):
        model = AutoModelForCausalLM.from_pretrained(name, **hub, **arguments)
    else:
        _override_config(checkpoint, arguments)
        model, device = _build(checkpoint, weights, arguments)
        model.name_or_path = model.config.name_or_path = name
    model = swap_linear(model, policy, weights=weights, fuse=fuse)
    if is_invariant:
        _invariance.make_invariant(model)
    return model if device is None else model.to(device)

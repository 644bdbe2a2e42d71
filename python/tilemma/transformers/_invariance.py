"""Making all of a model batch-invariant, and not only its linear layers."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_layers import GradientCheckpointingLayer

from .._native import Error
from ..torch._invariant import Invariant, outside
from . import _attention

# In these, tokens meet only in Transformers' attention function, and position_ids alone place them.
FAMILY_NAMES = """
    cohere cohere2 deepseek_v2 deepseek_v3 ernie4_5 exaone4 gemma gemma2 gemma3_text glm glm4
    glm4_moe gpt2 gpt_bigcode gpt_neox gpt_oss granite granitemoe llama ministral mistral mixtral
    nemotron olmo olmo2 olmo3 olmoe opt phi phi3 qwen2 qwen2_moe qwen3 qwen3_moe seed_oss smollm3
    stablelm starcoder2
"""
FAMILIES = FAMILY_NAMES.split()
_uncompiled: Any = torch.compiler.disable(outside)


def check(config: Any) -> None:
    if config.model_type not in FAMILIES:
        raise Error(
            f"load cannot make a {config.model_type} model batch-invariant; it knows "
            f"{', '.join(sorted(FAMILIES))}. swap_linear makes only the linear layers invariant"
        )
    rope = getattr(config, "rope_parameters", None) or {}
    for own in [rope, *(x for x in rope.values() if isinstance(x, dict))]:
        if "dynamic" in (kind := own.get("rope_type", "")) or kind == "longrope":
            raise Error(
                f"the rope_type {kind} cannot be batch-invariant, since its frequencies depend on "
                "the batch's longest sequence"
            )


class Forward:
    """A module's forward method, with PyTorch's functions replaced by invariant ones."""

    def __init__(self, forward: Any, is_strict: bool = True) -> None:
        self.__wrapped__, self.is_strict = forward, is_strict
        self.__name__ = "forward"

    def _run(self, *arguments: Any, **options: Any) -> Any:
        with Invariant(self.is_strict):
            return self.__wrapped__(*arguments, **options)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if torch.compiler.is_compiling():  # a compiler would fuse by the shape, and round otherwise
            return _uncompiled(self._run, *arguments, **options)
        return outside(self._run, *arguments, **options)


class DecoderForward(Forward):
    """It also counts positions from each sequence's first real token, as generate does."""

    def __init__(self, decoder: Any) -> None:
        super().__init__(decoder.forward)
        self.config, self.names = (
            decoder.config,
            list(inspect.signature(decoder.forward).parameters),
        )

    def _run(self, *arguments: Any, **options: Any) -> Any:
        if (attention := self.config._attn_implementation) != _attention.NAME:
            raise Error(f"batch_invariant has its own attention, and cannot use {attention}")
        options |= zip(self.names, arguments, strict=False)
        tokens, mask = options.get("input_ids"), options.get("attention_mask")
        tokens = options.get("inputs_embeds") if tokens is None else tokens
        if tokens is not None and options.get("position_ids") is None:
            if isinstance(mask, Tensor) and mask.dim() == 2:
                cache = options.get("past_key_values")
                own = torch.arange(tokens.shape[1], device=mask.device)
                own = own + (0 if cache is None else cache.get_seq_length())
                options["position_ids"] = (mask.bool().cumsum(1)[:, own] - 1).clamp(min=0)
            elif mask is None and options.get("past_key_values") is None:
                # Without a mask, Transformers reads the positions on the host to look for packing.
                options["attention_mask"] = tokens.new_ones(tokens.shape[:2], dtype=torch.bool)
        return super()._run(**options)


def make_invariant(model: Any) -> None:
    if model.is_remote_code():
        raise Error(
            f"load cannot make {type(model).__name__}, from the hub's code, batch-invariant"
        )
    check(model.config)
    if (attention := model.config._attn_implementation) not in ("eager", "sdpa", _attention.NAME):
        raise Error(f"batch_invariant has its own attention, and cannot use {attention}")
    model.config._attn_implementation = _attention.NAME
    decoder: nn.Module = model.base_model
    for module in decoder.modules():
        if isinstance(module, GradientCheckpointingLayer):  # backward may run it again, alone
            module.forward = Forward(module.forward)
    decoder.forward = DecoderForward(decoder)
    model.forward = Forward(model.forward, is_strict=False)  # its losses span the batch

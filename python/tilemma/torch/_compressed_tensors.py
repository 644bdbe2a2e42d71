"""Quantised layers in the terms of compressed-tensors, the format that Transformers loads."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._encoding import Encoding
from . import _records
from ._codes import Codes

# By the elements' type, and whether the scales are e8m0: the format, kind of number and bits.
FORMATS = {
    ("i8", False): ("naive-quantized", "int", 8),
    ("e4m3", False): ("float-quantized", "float", 8),
    ("e4m3", True): ("mxfp8-quantized", "float", 8),
    ("e2m1x2", True): ("mxfp4-pack-quantized", "float", 4),
}
MX_BLOCK = (1, 32)


class Plan(NamedTuple):
    """How each layer is stored, why others are dequantised, and the quantization_config."""

    schemes: dict[nn.Module, Any]
    dequantized: dict[str, str]
    config: dict[str, Any] | None


@dataclass(frozen=True)
class Scheme:
    """How the layers of one of the config's groups are stored."""

    format: str
    type: str
    bits: int
    strategy: str
    block: tuple[int, int] | None
    is_symmetric: bool = True

    def _encoded_tensors(self, codes: Codes) -> dict[str, Tensor]:
        values, scales, zeros = _records.split(codes)
        if self.type == "float":
            tensors = {"weight_packed": _records.pack(values, 4, 1), "weight_scale": scales}
            outer = {"weight_global_scale": 1 / codes.scales[0]}
            return tensors | outer if self.strategy == "tensor_group" else tensors
        tensors = {
            "weight_packed": _records.pack(values, self.bits, 4).view(torch.int32),
            "weight_scale": scales,
            "weight_shape": torch.tensor(codes.shape),
        }
        if not self.is_symmetric:
            packed = _records.pack(zeros.t(), self.bits, 4).view(torch.int32)
            tensors["weight_zero_point"] = packed.t().contiguous()
        return tensors

    def entries(self, matrix: str, codes: Codes) -> dict[str, Tensor]:
        if codes.encoding:
            return self._encoded_tensors(codes)
        if self.strategy in ("channel", "group"):
            codes = codes.with_block((1, codes.block[1]))
        scales = codes.scales.view(torch.uint8) if self.format.startswith("mx") else codes.scales
        tensors = {"weight_scale": scales.reshape(1) if self.strategy == "tensor" else scales}
        if self.format != "pack-quantized":
            return tensors | {"weight_packed" if self.bits == 4 else "weight": codes.elements}
        packed = _records.pack(codes.elements.view(torch.uint8) ^ 128, 8, 4).view(torch.int32)
        return tensors | {"weight_packed": packed, "weight_shape": torch.tensor(codes.shape)}

    def describe(self, targets: list[str]) -> dict[str, Any]:
        weights: dict[str, Any] = {"num_bits": self.bits, "type": self.type, "dynamic": False}
        weights |= {"symmetric": self.is_symmetric, "strategy": self.strategy}
        if self.block and self.strategy.endswith("group"):
            weights["group_size"] = self.block[1]
        elif self.block:
            weights["block_structure"] = list(self.block)
        if self.format.startswith("mx"):
            weights["scale_dtype"] = "torch.uint8"
        return {"targets": targets, "weights": weights, "format": self.format}


def _fit_in_f16(scales: Tensor) -> bool:
    """As closely as bfloat16 would hold them. An offloaded layer's are not known."""
    return not scales.is_meta and torch.allclose(scales.half().float(), scales.float(), 2**-8, 0)


def _encoded_scheme(codes: Codes, dtype: torch.dtype) -> Scheme | str:
    encoding, outer = Encoding(codes.encoding), codes.scales
    name, bits, group = encoding.name, encoding.code_bits, min(encoding.group, codes.inputs)
    if encoding.has_minima or encoding.has_outer or encoding.has_index or bits not in (4, 8):
        return f"compressed-tensors lacks this kind of {name}"
    if codes.inputs % group:
        return "compressed-tensors has only whole groups"
    if outer.is_meta or len(outer) > 1 or (name != "nvfp4" and outer.item() != 1):
        return "the layer is offloaded, or has scales that compressed-tensors lacks"
    if encoding.has_table:
        if (name, group) not in (("nvfp4", 16), ("mxfp4", 32)):
            return f"compressed-tensors has no {name} in groups of {group}"
        if dtype != torch.bfloat16:
            return "Transformers loads fp4 weights only as bfloat16"
        strategy = "tensor_group" if name == "nvfp4" else "group"
        return Scheme(f"{name}-pack-quantized", "float", 4, strategy, (1, group))
    if dtype == torch.float16 and not _fit_in_f16(_records.scales_of(codes)):
        return "Transformers would round its scales to float16, whose range they leave"
    is_symmetric = not encoding.has_zeros and encoding.zero_point == 1 << (bits - 1)
    strategy, block = ("channel", None) if group == codes.inputs else ("group", (1, group))
    return Scheme("pack-quantized", "int", bits, strategy, block, is_symmetric)


def scheme_of(codes: Codes, dtype: torch.dtype) -> Scheme | str:
    """Or else why there is none."""
    is_mx = codes.types[1] == "e8m0"
    form = FORMATS.get((codes.types[0], is_mx))
    if codes.encoding:
        return _encoded_scheme(codes, dtype)
    if form is None:
        return f"compressed-tensors has no {codes.format} with {codes.types[1]} scales"
    if is_mx and (codes.block != MX_BLOCK or codes.inputs % MX_BLOCK[1]):
        return "compressed-tensors has MX only in whole blocks of 32"
    if is_mx and dtype != torch.bfloat16:
        return "Transformers loads MX weights only as bfloat16"
    if not is_mx and dtype == torch.float16 and not _fit_in_f16(codes.scales):
        return "Transformers would round its scales to float16, whose range they leave"
    if is_mx or (
        codes.block[0] == 1 and codes.inputs % codes.block[1] == 0 < codes.scales.shape[1] - 1
    ):
        return Scheme(*form, "group", codes.block)
    if codes.scales.shape[1] == 1:
        return Scheme(*form, "tensor" if len(codes.scales) == 1 else "channel", None)
    return Scheme(*form, "block", codes.block)


def _loads_dequantized(model: Any) -> bool:
    """Transformers dequantises on the first forward call, but generate calls an encoder before it.

    Told to dequantise as it loads, it may apply the first group's scheme to every layer.
    """
    return bool(getattr(model.config, "is_encoder_decoder", False))


def _find_schemes(
    model: nn.Module, layers: dict[str, Any]
) -> tuple[dict[nn.Module, Scheme], dict[str, str]]:
    """The schemes of the quantised layers, and for those without one, why."""
    uses = Counter(id(x) for _, x in model.named_parameters(remove_duplicate=False))
    schemes: dict[nn.Module, Scheme] = {}
    reasons = {}
    for name, layer in layers.items():
        scheme = scheme_of(layer._own_codes("weight"), layer.weight.dtype)
        if not isinstance(layer, nn.Linear):
            reasons[name] = f"compressed-tensors has no {type(layer).__name__}"
        elif isinstance(scheme, str):
            reasons[name] = scheme
        elif uses[id(layer.weight)] > 1:
            reasons[name] = "compressed-tensors cannot tie weights"
        elif _loads_dequantized(model) and schemes and scheme not in schemes.values():
            reasons[name] = "Transformers loads an encoder and decoder in only one format"
        else:
            schemes[layer] = scheme
    return schemes, reasons


def _targets(model: Any, members: set[nn.Module]) -> list[str]:
    """Patterns for just these layers, which also find them under another head, or none."""
    base = f"{model.base_model_prefix}." if model.base_model_prefix else ""
    names = {layer: name.removeprefix(base) for name, layer in model.named_modules()}

    def any_layer(name: str) -> str:
        return re.sub(r"\b\d+\b", r"\\d+", re.escape(name))

    taken = {any_layer(name) for layer, name in names.items() if layer not in members}
    patterns = (
        re.escape(name) if any_layer(name) in taken else any_layer(name)
        for layer, name in names.items()
        if layer in members
    )
    start = f"({re.escape(base)})?" if base else ""
    return [f"re:{start}{pattern}$" for pattern in dict.fromkeys(patterns)]


def plan(model: nn.Module, layers: dict[str, Any], first: Sequence[dict[str, Any]] = ()) -> Plan:
    """For these quantised linear layers. The config's groups start with those of `first`."""
    if any(type(x).__name__ == "Llama4TextExperts" for x in model.modules()):
        reason = "Transformers would look for Llama 4's experts under other names"
        return Plan({}, dict.fromkeys(layers, reason), None)
    schemes, reasons = _find_schemes(model, layers)
    groups = [*first] + [
        scheme.describe(_targets(model, {x for x, own in schemes.items() if own == scheme}))
        for scheme in dict.fromkeys(schemes.values())
    ]
    formats = {group["format"] for group in groups}
    config: dict[str, Any] = {
        "quant_method": "compressed-tensors",
        "quantization_status": "compressed",
        "format": formats.pop() if len(formats) == 1 else "mixed-precision",
        "config_groups": {f"group_{i}": group for i, group in enumerate(groups)},
        "ignore": [],
        **({"dequantize": True} if _loads_dequantized(model) else {}),
    }
    return Plan(schemes, reasons, config if groups else None)

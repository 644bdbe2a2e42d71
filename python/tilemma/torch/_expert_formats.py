"""The forms in which a stock Transformers loads quantised experts rightly."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from . import _compressed_tensors
from ._codes import Codes
from ._compressed_tensors import MX_BLOCK, Plan, Scheme

PartNames = dict[str, tuple[str, ...]]


def part_names(config: Any) -> PartNames:
    """For each stacked matrix, the layers of one expert that its checkpoints have, in order."""
    from transformers.conversion_mapping import get_checkpoint_conversion_mapping

    names = {}
    for rule in get_checkpoint_conversion_mapping(config.model_type) or ():
        steps = [
            (type(x).__name__, getattr(x, "dim", None)) for x in getattr(rule, "operations", ())
        ]
        found = [re.fullmatch(r".*experts\.\*\.(\w+)\.weight", x) for x in rule.source_patterns]
        if all(found) and steps == [("MergeModulelist", 0), ("Concatenate", 1)][: len(found)]:
            names[rule.target_patterns[0].rpartition(".")[2]] = tuple(x[1] for x in found if x)
    return names


def _parts(codes: Codes, names: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    rows = codes.shape[0] // len(names)
    for expert in range(codes.stack[0]):
        own = Codes(codes.elements[expert], codes.scales[expert], *codes[2:])
        for i, name in enumerate(names):
            yield f"{expert}.{name}", own.select((i * rows, 0), (rows, codes.inputs))


@dataclass
class Apart:
    """Each expert's layers, stored as linear layers are."""

    scheme: Any
    names: PartNames

    def entries(self, matrix: str, codes: Codes) -> dict[str, Tensor]:
        return {
            f"{part}.{key}": x.clone()
            for part, own in _parts(codes, self.names[matrix])
            for key, x in self.scheme.entries("weight", own).items()
        }


class BlockFp8:
    @staticmethod
    def entries(matrix: str, codes: Codes) -> dict[str, Tensor]:
        return {matrix: codes.elements, f"{matrix}_scale_inv": codes.scales}


class GptOss:
    @staticmethod
    def entries(matrix: str, codes: Codes) -> dict[str, Tensor]:
        blocks = codes.elements.unflatten(-1, (-1, MX_BLOCK[1] // 2))
        return {f"{matrix}_blocks": blocks, f"{matrix}_scales": codes.scales.view(torch.uint8)}


def _all_codes(layer: Any) -> list[Any]:
    return [layer._own_codes(matrix) for matrix in layer._matrices]


def _is_gpt_oss(experts: Any) -> bool:
    is_family = experts._own_class.__name__ == "GptOssExperts"
    return (is_family and experts.down_proj.dtype == torch.bfloat16) and all(
        x and not x.encoding and (x.format, x.block, x.inputs % 32) == ("mxfp4", MX_BLOCK, 0)
        for x in _all_codes(experts)
    )


def _is_block_fp8(layer: Any, block: tuple[int, int]) -> bool:
    """Only if it came from that format, which tells Transformers to quantise activations too."""
    return layer._had_quantized_inputs and all(
        x
        and (x.types, x.block) == (("e4m3", "float32"), block)
        and (matrix != "gate_up_proj" or x.shape[0] % (2 * block[0]) == 0)
        for matrix, x in zip(layer._matrices, _all_codes(layer), strict=True)
    )


def _with_others_dequantized(layers: Any, schemes: Any, config: dict[str, Any]) -> Plan:
    reason = f"the experts make it a checkpoint of {config['quant_method']}"
    return Plan(schemes, {name: reason for name, x in layers.items() if x not in schemes}, config)


def _scheme_of(experts: Any, names: PartNames) -> Scheme | str:
    """Transformers dequantises experts by a rule of its own, which knows only some schemes."""
    schemes = set()
    for matrix, codes in zip(experts._matrices, _all_codes(experts), strict=True):
        if matrix not in names or experts.is_transposed:
            return "Transformers does not load this model's experts one by one"
        if codes is None or codes.has_index:
            return "only some of its weights are quantised, or they have a g_idx"
        dtype = getattr(experts, matrix).dtype
        schemes |= {
            _compressed_tensors.scheme_of(x, dtype) for _, x in _parts(codes, names[matrix])
        }
    scheme = schemes.pop() if len(schemes) == 1 else "its matrices need different schemes"
    if isinstance(scheme, str):
        return scheme
    if scheme.format == "naive-quantized" and scheme.strategy != "block":
        return replace(scheme, format="pack-quantized")
    if scheme.format == "float-quantized" and scheme.strategy in ("tensor", "channel"):
        is_kept = dtype == torch.bfloat16
        return scheme if is_kept else "Transformers loads fp8 experts only as bfloat16"
    if scheme.format in ("pack-quantized", "mxfp4-pack-quantized") and scheme.is_symmetric:
        return scheme
    return "Transformers would misread experts with such scales or zero points"


def plan(model: Any, layers: dict[str, Any]) -> Plan:
    """For a model with these quantised layers. The experts, being most of it, choose the format."""
    experts = {name: x for name, x in layers.items() if x._matrices != ("weight",)}
    if not experts:
        return _compressed_tensors.plan(model, layers)
    if all(_is_gpt_oss(x) for x in experts.values()) and _are_all(model, experts):
        schemes: Any = dict.fromkeys(experts.values(), GptOss)
        return _with_others_dequantized(layers, schemes, {"quant_method": "mxfp4"})
    names, first = part_names(model.config), _all_codes(next(iter(experts.values())))[0]
    is_fp8 = names and first and all(_is_block_fp8(x, first.block) for x in experts.values())
    if is_fp8 and min(first.block) > 1 and _are_all(model, experts):
        return _plan_block_fp8(model, layers, names, first.block)
    found = {name: _scheme_of(x, names) for name, x in experts.items()}
    kept = Counter(x for x in found.values() if isinstance(x, Scheme)).most_common(1)
    others = {name: x for name, x in layers.items() if name not in experts}
    parts = "|".join(part for own in names.values() for part in own)
    # Transformers gives all experts the first scheme whose targets mention them.
    groups = [scheme.describe([rf"re:.*\.experts\.\d+\.({parts})$"]) for scheme, _ in kept]
    result = _compressed_tensors.plan(model, others, groups)
    for name, scheme in found.items():
        if kept and scheme == kept[0][0]:
            result.schemes[experts[name]] = Apart(scheme, names)
        else:
            is_reason = isinstance(scheme, str)
            result.dequantized[name] = str(scheme) if is_reason else "all experts need one scheme"
    return result


def _are_all(model: nn.Module, experts: dict[str, Any]) -> bool:
    return all(name in experts for name, _ in model.named_modules() if name.endswith(".experts"))


def _plan_block_fp8(model: Any, layers: Any, names: PartNames, block: tuple[int, int]) -> Plan:
    schemes = {
        x: BlockFp8 if isinstance(x, nn.Linear) else Apart(BlockFp8, names)
        for x in layers.values()
        if _is_block_fp8(x, block)
    }
    plain = [
        name for name, x in model.named_modules() if isinstance(x, nn.Linear) and x not in schemes
    ]
    config = {
        "quant_method": "fp8",
        "activation_scheme": "dynamic",
        "weight_block_size": list(block),
        "modules_to_not_convert": plain,
    }
    return _with_others_dequantized(layers, schemes, config)

"""The classes of layer whose meaning is known, and how each becomes Tilemma's."""

import types
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn
from torch.nn.utils import parametrize

from .._import import import_weights
from .._native import Error
from . import _state
from ._codes import ELEMENT_NAMES, FLOATS, Codes, from_operand
from ._distributed import is_fully_sharded, is_sharded
from ._experts import Experts
from ._holder import Holder, align
from ._layer import Linear
from ._mixins import mixed
from ._offload import Slot

CONV1D = "transformers.pytorch_utils.Conv1D"
FP8_LINEAR = "transformers.integrations.finegrained_fp8.FP8Linear"
SCALES_IN_A_ROW = "transformers.integrations.compressed_tensors.CompressedTensorsFP8Linear"
FP8_EXPERTS = "transformers.integrations.finegrained_fp8.FP8Experts"
EXPERTS_FORWARD = "transformers.integrations.moe"
LINEARS = (
    "torch.nn.modules.linear.Linear",
    "transformers.models.falcon.modeling_falcon.FalconLinear",
    "transformers.integrations.fbgemm_fp8.FbgemmFp8Linear",
    FP8_LINEAR,
    SCALES_IN_A_ROW,
)
FP8_CLASSES = (*LINEARS[2:], FP8_EXPERTS)
WEIGHTS = ("Parameter", "Tensor", "QuantizedWeight", "DTensor", "FakeTensor")
# What compressed-tensors adds to an nn.Linear.
SCHEME_TENSORS = ("weight_scale", "weight_zero_point", "weight_global_scale", "weight_shape")
ENCODED_FORMS = ("pack-quantized", "nvfp4-pack-quantized")
SCHEME_ATTRIBUTES = ("quantization_scheme", "quantization_status", "quantization_enabled")


class Unknown(Exception):
    """The layer is left as it is, for this reason."""


def _name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _is_made_for_one_layer(kind: type, layer: nn.Module) -> bool:
    """Parametrisations and fully_shard give a layer a new class, whose last base is its own."""
    is_parametrized = kind.__name__ == f"Parametrized{kind.__bases__[0].__name__}"
    return (is_parametrized and parametrize.is_parametrized(layer)) or is_fully_sharded(kind)


def own_class(layer: nn.Module) -> Any:
    kind = type(layer)
    while _is_made_for_one_layer(kind, layer):
        kind = kind.__bases__[-1]
    return kind


def _with_base(kind: type, old: type, new: type) -> type:
    if kind is old:
        return new
    bases = (*kind.__bases__[:-1], _with_base(kind.__bases__[-1], old, new))
    return type(kind)(kind.__name__, bases, dict(vars(kind)))


def _forward_name(layer: nn.Module) -> str:
    """accelerate's hook calls the function that the layer had when it was hooked."""
    return "_old_forward" if "_old_forward" in vars(layer) else "forward"


def has_own_forward(module: nn.Module) -> bool:
    forward = getattr(module, _forward_name(module))
    function = vars(module).get("_original_forward_func", getattr(forward, "__func__", None))
    return function is own_class(module).forward or (
        "quantization_scheme" in vars(module) and function is not None
    )


def change_class(module: Any, new: type) -> None:
    module.__class__ = _with_base(type(module), own_class(module), new)
    if _forward_name(module) == "forward":
        vars(module).pop("forward", None)
    else:
        module._old_forward = types.MethodType(type(module).forward, module)


def _is_experts(kind: Any) -> bool:
    """Transformers gives its forward method to all experts that follow its one description."""
    return getattr(kind.forward, "__globals__", {}).get("__name__") == EXPERTS_FORWARD


def _cache_of(layer: nn.Module) -> Any:
    """When compressed-tensors dequantises a model, it puts every module's tensors in a cache."""
    return layer._parameters if hasattr(layer._parameters, "offloaded_values") else None


def _leave_cache(layer: Any) -> None:
    from compressed_tensors.offload.module import remove_module_offload

    remove_module_offload(layer, onload_tensors=True)
    if getattr(layer.forward, "__func__", None) is type(layer).forward:
        del layer.forward


def forget_decompression(model: nn.Module) -> None:
    """Its hook would put the layers in caches for nothing, once Tilemma has taken them all."""
    for module in model.modules():
        if "ct_decompress_hook" in vars(module) and not any(
            "quantization_scheme" in vars(x) for x in module.modules()
        ):
            vars(module).pop("ct_decompress_hook").remove()


def _scheme_block(layer: Any) -> Any:
    """The block of a compressed-tensors layer's codes, or None once they are decompressed."""
    scheme, status = layer.quantization_scheme, layer.quantization_status.value
    if status == "decompressed":
        return None
    weights = scheme.weights
    form = getattr(scheme.format, "value", scheme.format)
    if status != "compressed" or weights is None:
        raise Unknown(f"compressed-tensors simulates its quantisation (its status is {status})")
    blocks = {
        "tensor": (0, 0),
        "channel": (1, 0),
        "group": (1, weights.group_size),
        "block": weights.block_structure,
    }
    forms = ("float", "int", "naive", "mxfp8", "mxfp4-pack")
    strategy = getattr(weights.strategy, "value", weights.strategy)
    if form not in [f"{name}-quantized" for name in forms] or strategy not in blocks:
        raise Unknown(f"Tilemma does not read compressed-tensors' {form} by {strategy}")
    return blocks[strategy]


def _import_scheme(layer: Any, tensor: Any) -> Codes | None:
    """The codes of a compressed-tensors layer, if they are in a form that must be imported."""
    scheme = layer.quantization_scheme
    form = getattr(scheme.format, "value", scheme.format)
    if form not in ENCODED_FORMS or layer.quantization_status.value != "compressed":
        return None
    tensors = {name: tensor(name) for name in ("weight_packed", *SCHEME_TENSORS)}
    try:
        return from_operand(
            import_weights("compressed-tensors", tensors, config_groups={"layer": scheme})
        )
    except Error as error:
        raise Unknown(str(error)) from None


@dataclass
class Adoption:
    """All that is needed to take a layer, found before any layer changes."""

    layer: Any
    slot: Slot | None
    codes: dict[str, Codes] = field(default_factory=dict)  # by the matrix's name
    scale_name: str | None = None
    scale_shape: Any = None

    def carry_out(self, dtype: torch.dtype) -> None:
        layer, kind = self.layer, own_class(self.layer)
        if _cache_of(layer) is not None:
            _leave_cache(layer)
        if not isinstance(layer, Holder):
            new = mixed(Experts, kind) if _is_experts(kind) else Linear
            if _name_of(kind) == CONV1D:
                from ._conv1d import Conv1D

                new = Conv1D
            change_class(layer, new)
        if _name_of(kind) in FP8_CLASSES or getattr(
            vars(layer).get("quantization_scheme"), "input_activations", None
        ):
            layer._had_quantized_inputs = bool(self.codes)
        stale = "weight_packed", *_state.SCALE_NAMES
        dropped = tuple(_state.key(matrix, name) for matrix in self.codes for name in stale)
        if "quantization_scheme" in vars(layer):
            dropped += SCHEME_TENSORS + SCHEME_ATTRIBUTES
        if dropped:
            layer._was_quantized = True
        for name in dropped:
            for holder in (layer._parameters, layer._buffers, vars(layer)):
                if name in holder:
                    del holder[name]
        for matrix, codes in self.codes.items():
            layer._scale_name, layer._scale_shape = self.scale_name, self.scale_shape
            bias = layer._bias_of(matrix)
            weight = layer._wrap(codes, dtype if bias is None else bias.dtype)
            set_weight(layer, matrix, weight, self.slot)
        for parameter in layer._parameters.values():
            align(parameter)


def set_weight(layer: nn.Module, matrix: str, weight: Any, slot: Slot | None) -> None:
    if slot is not None:
        slot.put(matrix, weight)
        weight = weight.to("meta")
    setattr(
        layer, matrix, weight if isinstance(weight, nn.Parameter) else nn.Parameter(weight, False)
    )


def _plan_experts(layer: Any, slot: Slot | None, tensor: Any, block: Any) -> Adoption:
    adoption = Adoption(layer, slot)
    is_fp8 = _name_of(own_class(layer)) == FP8_EXPERTS
    for matrix in Experts.names_in(layer):
        held = layer._parameters.get(matrix)
        if held is None or type(held).__name__ not in WEIGHTS or is_sharded(held):
            raise Unknown(f"its {matrix} is a {type(held).__name__}, and no plain parameter")
        if held.dtype in FLOATS:
            continue
        if not is_fp8 or held.dtype != torch.float8_e4m3fn:
            raise Unknown(f"its {matrix} is {held.dtype}, with no scale that Tilemma knows")
        state = _state.entries_of(tensor, "", matrix)
        adoption.scale_name = _state.scale_name(state)
        codes = _state.read(state, tuple(held.shape), block or layer.block_size)
        assert codes is not None
        adoption.codes[matrix] = codes
    return adoption


def plan_adoption(layer: Any, slot: Slot | None, block: Any) -> Adoption:
    """Raises Unknown for a layer that Tilemma cannot be sure of. block is the swap's statement."""
    kind = own_class(layer)
    name, cache = _name_of(kind), _cache_of(layer)
    if cache is not None and str(cache.onload_device) != str(cache.offload_device):
        raise Unknown("compressed-tensors offloads it; swap the model before its first call")
    if not isinstance(layer, Holder):
        if name != CONV1D and name not in LINEARS and not _is_experts(kind):
            is_linear = isinstance(layer, nn.Linear) or "Linear" in kind.__name__
            raise Unknown(
                f"{kind.__name__} may compute something other than nn.Linear does"
                if is_linear
                else f"Tilemma has no layer for {kind.__name__}"
            )
        if not has_own_forward(layer):
            raise Unknown("something has replaced its forward method")

    def tensor(key: str) -> Any:
        found = layer._parameters.get(key, layer._buffers.get(key, vars(layer).get(key)))
        return slot.get(key, found) if slot and found is not None else found

    if isinstance(layer, Experts) or _is_experts(kind):
        return _plan_experts(layer, slot, tensor, block)
    if "quantization_scheme" in vars(layer):
        if imported := _import_scheme(layer, tensor):
            return Adoption(layer, slot, {"weight": imported}, _state.SCALE_NAMES[0])
        block = _scheme_block(layer)
    elif block is None and name == FP8_LINEAR:
        own = layer.block_size
        block = (own, own) if isinstance(own, int) else own
    keys = ("weight", "weight_packed", *_state.SCALE_NAMES, *_state.FOREIGN_NAMES)
    held = layer._parameters.get("weight", layer._parameters.get("weight_packed"))
    if held is not None and (type(held).__name__ not in WEIGHTS or held.layout != torch.strided):
        raise Unknown(f"its weight is a {type(held).__name__}, {held.layout}")
    if held is None or held.dtype in FLOATS:
        return Adoption(layer, slot)
    state = {key: value for key in keys if isinstance(value := tensor(key), torch.Tensor)}
    if "weight_packed" in state:
        state["weight"] = state["weight_packed"]
    scale_name = _state.scale_name(state)
    if name == CONV1D or scale_name is None or held.dtype not in ELEMENT_NAMES:
        raise Unknown(f"its weight is {held.dtype}, with no scale that Tilemma knows")
    if foreign := _state.foreign_name(state):
        raise Unknown(f"Tilemma does not read weights that have a {foreign}")
    if name == SCALES_IN_A_ROW:
        state[scale_name] = state[scale_name].reshape(-1, 1)
    codes = _state.read(state, (layer.out_features, layer.in_features), block)
    assert codes is not None
    return Adoption(layer, slot, {"weight": codes}, scale_name, state[scale_name].shape)

"""A module whose matrices may be quantised: how it moves, saves and loads them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .._native import Error
from . import _distributed, _offload, _saving, _state
from ._codes import FLOATS, Codes
from ._weight import Memory, QuantizedWeight, codes_of, wrap


def align(tensor: Any) -> None:
    """A checkpoint that is mapped from its file may put a tensor at any byte."""
    is_plain = type(tensor) is nn.Parameter and tensor.layout == torch.strided
    if is_plain and tensor.is_cpu and tensor.data_ptr() % tensor.itemsize:
        with torch.inference_mode(tensor.is_inference()):
            tensor.data = tensor.data.clone()


@torch.no_grad()
def _moved(weight: QuantizedWeight, fn: Callable[[Tensor], Tensor]) -> Any:
    """A cast changes only the type that a quantised weight reports."""

    def move(tensor: Tensor) -> Tensor:
        result = fn(tensor)
        is_cast = result.dtype != tensor.dtype and not tensor.is_floating_point()
        return tensor.to(result.device) if is_cast else result

    dtype = fn(torch.empty(0, dtype=weight.dtype, device=weight.device)).dtype
    moved = weight._map(move, dtype if dtype in FLOATS else weight.dtype)
    gradient = None if weight.grad is None else fn(weight.grad)
    result: Any = weight
    if moved.is_meta == weight.is_meta:
        result.grad, result.data = None, moved
    else:
        result = nn.Parameter(moved, weight.requires_grad)
    result.grad = gradient
    return result


class Holder(nn.Module):
    """Tilemma multiplies by the parameters that `_matrices` names, under `policy`."""

    policy: str = ""
    _matrices: Any = ("weight",)
    _inputs_first: Any = False  # each matrix is inputs x outputs
    _loads_floats: bool = False  # into a quantised matrix, which that leaves unquantised
    _stated_block: Any = None  # of checkpoints that record none
    _scale_name: str = _state.SCALE_NAMES[0]
    _scale_shape: Any = None
    _was_quantized: bool = False  # by the library that the model's quantization_config names
    _had_quantized_inputs: bool = False  # according to its checkpoint

    def _bias_name(self, matrix: str) -> str:
        return "bias" if matrix == "weight" else f"{matrix}_bias"

    def _bias_of(self, matrix: str) -> Any:
        return getattr(self, self._bias_name(matrix), None)

    def _describe(self) -> str:
        codes = codes_of(self._parameters.get(self._matrices[0]))
        held = f", weights={codes.format!r}, block={codes.group}" if codes else ""
        return f"policy={self.policy!r}{held}"

    def _own_codes(self, matrix: str) -> Codes | None:
        """Those that a state dict can hold: not a shard's, nor a transposed weight's."""
        weight = self._parameters.get(matrix)
        found = weight.held() if isinstance(weight, QuantizedWeight) else None
        return found[0] if found and found[1] == self._inputs_first else None

    def _wrap(self, codes: Codes, dtype: torch.dtype) -> QuantizedWeight:
        _saving.install()
        return wrap(Memory(codes, dtype, self._inputs_first))

    def _shape_of(self, matrix: str) -> tuple[int, ...]:
        """With outputs before inputs."""
        *stack, rows, columns = getattr(self, matrix).shape
        return (*stack, columns, rows) if self._inputs_first else (*stack, rows, columns)

    def _read_codes(self, entries: dict[str, Any], matrix: str) -> Codes | None:
        return _state.read(entries, self._shape_of(matrix), self._stated_block)

    def register_parameter(self, name: str, param: Any) -> None:
        old = self._parameters.get(name)
        if isinstance(old, QuantizedWeight) and _distributed.is_sharded(param):
            param = _distributed.keep_codes(old, param)
        align(param)
        super().register_parameter(name, param)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        base: Any = super()
        every: dict[str, Any] = self._parameters
        moved = {name: _moved(x, fn) for name, x in every.items() if type(x) is QuantizedWeight}
        if not moved:
            return base._apply(fn, recurse)
        self._parameters = {name: x for name, x in every.items() if name not in moved}
        try:
            return base._apply(fn, recurse)
        finally:
            every.update(self._parameters | moved)
            self._parameters = every

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        base: Any = super()
        base._save_to_state_dict(destination, prefix, keep_vars)
        for matrix in self._matrices:
            weight = destination.get(prefix + matrix)
            if keep_vars or not _distributed.is_quantized(weight):
                continue
            if _distributed.is_sharded(weight):  # a shard may end within a block
                entries = {"weight": weight.clone()}
            elif codes := self._own_codes(matrix):
                entries = _state.write(codes, self._scale_name, self._scale_shape)
            else:
                entries = {"weight": weight._read()}
            destination.update({prefix + _state.key(matrix, own): x for own, x in entries.items()})

    def _load_from_state_dict(self, state: Any, prefix: str, metadata: Any, *rest: Any) -> None:
        assigns = metadata.get("assign_to_params_buffers")
        for matrix in self._matrices:
            try:
                if matrix in self._parameters:
                    self._prepare_to_load(state, prefix, matrix, assigns)
            except Error as error:
                rest[-1].append(f"{prefix}{matrix}: {error}")
                return
        base: Any = super()
        base._load_from_state_dict(state, prefix, metadata, *rest)

    def _prepare_to_load(self, state: Any, prefix: str, matrix: str, assigns: bool) -> None:
        """Joins codes and scales into one tensor in `state`, which is a copy of the caller's."""
        entries = _state.entries_of(state.get, prefix, matrix)
        own, codes = getattr(self, matrix), self._read_codes(entries, matrix)
        is_quantized = isinstance(own, QuantizedWeight) and own.held()
        if codes is None:
            given = entries.get("weight")
            is_float = given is not None and not isinstance(given, QuantizedWeight)
            if is_quantized and is_float and not self._loads_floats:
                raise Error("it is not quantised; load it before swap_linear quantises the layer")
            return
        if _distributed.is_sharded(own):
            raise Error("it is quantised; load it before the layer is sharded")
        name = _state.scale_name(entries)
        assert name is not None
        self._scale_name, self._scale_shape = name, entries[name].shape
        bias = state.get(prefix + self._bias_name(matrix)) if assigns else None
        dtype = next((x.dtype for x in (bias, own) if x is not None and x.dtype in FLOATS), None)
        weight = self._wrap(codes, dtype or torch.get_default_dtype())
        for key in (*_state.NAMES, "weight_zero_point"):
            state.pop(prefix + _state.key(matrix, key), None)
        for key in _state.SCALE_NAMES:
            self._parameters.pop(_state.key(matrix, key), None)
        state[prefix + matrix] = weight
        if not is_quantized:
            blank = weight._map(lambda x: torch.empty_like(x, device=own.device), weight.dtype)
            setattr(self, matrix, nn.Parameter(blank, requires_grad=False))
        if prefix + "input_scale" in state and not hasattr(self, "input_scale"):
            unused = torch.empty_like(state[prefix + "input_scale"], device=own.device)
            self.register_buffer("input_scale", unused)
            self._had_quantized_inputs = True

    @property
    def _hf_hook(self) -> Any:
        if "_hf_hook" not in vars(self):
            raise AttributeError("_hf_hook")
        return vars(self)["_hf_hook"]

    @_hf_hook.setter
    def _hf_hook(self, hook: Any) -> None:
        """accelerate offloads a state dict, in which a weight is only its codes."""
        vars(self)["_hf_hook"] = hook
        for matrix in self._matrices:
            if isinstance(weight := self._parameters.get(matrix), QuantizedWeight):
                for slot in (x for layer, x in _offload.slots_of(hook, self) if layer is self):
                    entries = _state.entries_of(slot.get, "", matrix)
                    is_codes = entries["weight"].dtype not in FLOATS
                    if is_codes and (codes := self._read_codes(entries, matrix)):
                        slot.put(matrix, self._wrap(codes, weight.dtype))

    @_hf_hook.deleter
    def _hf_hook(self) -> None:
        del vars(self)["_hf_hook"]

    def __setstate__(self, state: dict[str, Any]) -> None:
        base: Any = super()
        base.__setstate__(state)
        _saving.install()

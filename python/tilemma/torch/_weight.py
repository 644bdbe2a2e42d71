"""A quantised weight, as a tensor that has a float type and acts as its dequantised values."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map, tree_map_only

from .._native import Error
from ._codes import Codes, as_bytes

aten = torch.ops.aten
UNMAPPED = 1 << 62
Geometry = tuple[Any, Any, Any]  # shape, strides and offset

# Operators that work on the codes. A function may return NotImplemented, to see values after all.
TAKEN_OVER: dict[Any, Callable[..., Any]] = {}


def takes_over(*operators: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        TAKEN_OVER.update(dict.fromkeys(operators, function))
        return function

    return register


@dataclass(eq=False)
class Memory:
    """What a weight and its views share. It holds codes until the first write, and then values."""

    content: Codes | Tensor
    dtype: torch.dtype
    inputs_first: bool = False  # the weight is inputs x outputs, and so the codes' transpose
    is_shard: bool = False  # of FSDP2, which needs one layout on every rank

    @property
    def device(self) -> torch.device:
        content = self.content
        return (content.elements if isinstance(content, Codes) else content).device

    @property
    def geometry(self) -> Geometry:
        if isinstance(self.content, Tensor):
            return self.content.shape, self.content.stride(), self.content.storage_offset()
        rows, columns = self.content.shape[:: -1 if self.inputs_first else 1]
        stack, pitch = self.content.stack, max(columns, 1)
        return (*stack, rows, columns), (*[max(rows, 1) * pitch for _ in stack], pitch, 1), 0

    def read(self) -> Tensor:
        if isinstance(self.content, Tensor):
            return self.content
        values = self.content.dequantize(self.dtype)
        return values.mT.contiguous() if self.inputs_first else values

    def __getstate__(self) -> dict[str, Any]:
        """pickle cannot load fp8 tensors, so codes go as bytes."""
        codes = self.content
        if isinstance(codes, Tensor):
            return vars(self)
        parts = [(as_bytes(x), x.dtype, x.shape) for x in codes[:2]]
        return {**vars(self), "content": (parts, *codes[2:])}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not isinstance(self.content, Tensor):
            parts, *rest = state["content"]
            elements, scales = (x.view(dtype).view(shape) for x, dtype, shape in parts)
            self.content = Codes(elements, scales, *rest)


class QuantizedWeight(Tensor):
    """A layer's codes, scales and block, with the layer's float type and the weight's shape.

    Tilemma's products read the codes. Every other operation sees the dequantised values. A write,
    through any view, leaves the weight unquantised, unless its format holds the new values exactly.
    """

    _memory: Memory
    _flipped: bool | None  # whether it is the transpose of the codes; None unless it is all of them

    __torch_function__: Any = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls: Any, data: Tensor, requires_grad: bool = False) -> Any:
        """As nn.Parameter's, since accelerate calls a parameter's class to move it."""
        if not isinstance(data, QuantizedWeight):
            raise Error(
                "a quantised weight cannot be set from a plain tensor, which may hold codes "
                "without their scale; use load_state_dict, or load the model before swap_linear"
            )
        return nn.Parameter(data, requires_grad)

    def __init__(self, data: Tensor, requires_grad: bool = False) -> None:
        pass

    @property
    def elements(self) -> Tensor:
        """The codes, outputs x inputs."""
        return self._codes().elements

    @property
    def scales(self) -> Tensor:
        """A scale for each block of the elements."""
        return self._codes().scales

    @property
    def block(self) -> tuple[int, int]:
        """The outputs and inputs that share a scale."""
        return self._codes().block

    @property
    def _values(self) -> Any:
        return self._memory.content

    def _codes(self) -> Codes:
        if isinstance(self._memory.content, Tensor):
            raise AttributeError("the weight was written to, and is no longer quantised")
        return self._memory.content

    def _geometry(self) -> Geometry:
        return self.shape, self.stride(), self.storage_offset()

    def _rectangle(self) -> tuple[tuple[int, int], tuple[int, int], bool] | None:
        """Its start and shape in each matrix of codes, and whether it is their transpose."""
        memory = self._memory
        if isinstance(memory.content, Tensor) or self.dtype != memory.dtype:
            return None
        whole, strides, _ = memory.geometry
        if self.dim() != len(whole) or self.shape[:-2] != whole[:-2]:
            return None
        if self.stride()[:-2] != strides[:-2]:
            return None
        for order in (1, -1):
            start = divmod(self.storage_offset(), strides[-2])
            shape = tuple(self.shape[-2:])[::order]
            if self.stride()[-2:][::order] == strides[-2:] and start[1] + shape[1] <= whole[-1]:
                turn = -1 if memory.inputs_first else 1
                return start[::turn], shape[::turn], order != turn  # type: ignore[return-value]
        return None

    def held(self) -> tuple[Codes, bool] | None:
        """The codes of this view's values, if it has any, and whether it is their transpose."""
        codes = self._memory.content
        if isinstance(codes, Tensor):
            return None
        if self._flipped is not None:
            return codes, self._flipped
        place = self._rectangle()
        part = place and codes.select(*place[:2])
        return (part, place[2]) if place and part else None

    def _codes_for(self, values: Tensor) -> Codes | None:
        """Codes like this view's that hold exactly these values, if there are any."""
        found = self.held()
        if found is None or values.shape != self.shape:
            return None
        return found[0].holding(values.detach().mT if found[1] else values.detach(), self.dtype)

    def _read(self) -> Tensor:
        values = self._memory.read()
        if values.dtype != self.dtype:
            values = values.as_strided(
                (values.untyped_storage().nbytes() // values.itemsize,), (1,), 0
            )
            values = values.view(self.dtype)
        return values.as_strided(*self._geometry())

    def _like_self(self) -> Any:
        """A view or the memory of a normal tensor must not be an inference tensor."""
        is_inference = self.is_inference()
        is_alike = is_inference == torch.is_inference_mode_enabled()
        return nullcontext() if is_alike else torch.inference_mode(is_inference)

    def _open_for_writing(self) -> None:
        with self._like_self():
            self._memory.content = self._memory.read()

    def _view(self, geometry: Geometry, dtype: torch.dtype | None = None) -> QuantizedWeight:
        with self._like_self():
            return wrap(self._memory, geometry, dtype or self.dtype)

    def _map(self, function: Callable[[Tensor], Tensor], dtype: torch.dtype) -> QuantizedWeight:
        """A weight of that type, whose memory went through a function that casts no integer."""
        found = self.held()
        if found is None:
            return wrap(Memory(function(self._read()).to(dtype), dtype))
        return wrap(Memory(found[0].map(function), dtype, found[1]))

    def dequantize(self) -> Tensor:
        """Return the values as a plain tensor of the weight's type."""
        return self.clone()

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        special = TAKEN_OVER.get(operator)
        result = special(*args, **kwargs) if special else NotImplemented
        if result is NotImplemented and operator.is_view:  # under inference_mode it may still copy
            result = operator.decompose(*args, **kwargs)
        if result is not NotImplemented:
            return result
        if torch.Tag.inplace_view in operator.tags and isinstance(args[0], QuantizedWeight):
            raise Error(f"{operator} would change a quantised weight's shape or memory in place")
        if operator.is_view and isinstance(args[0], QuantizedWeight):
            return _take_view(operator, args, kwargs)
        return _call_with_values(operator, args, kwargs)

    @property
    def data(self) -> Any:
        return super().data

    @data.setter
    def data(self, value: Tensor) -> None:
        if not isinstance(value, QuantizedWeight):
            found = self.held()
            codes = self._codes_for(value)
            content = value.detach() if codes is None else codes
            value = wrap(Memory(content, value.dtype, bool(found and found[1])))
        setter: Any = Tensor.data
        setter.__set__(self, value)
        self._memory, self._flipped = value._memory, value._flipped

    def contiguous(self, memory_format: torch.memory_format = torch.contiguous_format) -> Tensor:
        """Plain values, since callers ask for this before they read a tensor's memory."""
        return self.clone(memory_format=memory_format)

    def data_ptr(self) -> int:
        """While it is quantised, an address that tells weights apart but cannot be read."""
        content = self._memory.content
        if isinstance(content, Tensor) or self.is_meta:
            return self._read().data_ptr()
        return UNMAPPED + content.elements.data_ptr() + int(self.storage_offset()) * self.itemsize

    def numpy(self, *, force: bool = False) -> Any:
        return self.dequantize().numpy(force=force)

    def tolist(self) -> Any:
        return self.dequantize().tolist()

    def __dlpack__(self, **options: Any) -> NoReturn:
        raise BufferError("a quantised weight has no plain memory; use its dequantize()")

    @property
    def __cuda_array_interface__(self) -> NoReturn:
        raise AttributeError("a quantised weight has no plain memory; use its dequantize()")

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        codes = self._memory.content
        held = (
            "unquantised" if isinstance(codes, Tensor) else f"{codes.format}, block={codes.group}"
        )
        return f"QuantizedWeight({held}, shape={tuple(self.shape)}, {self.dtype}, {self.device})"

    def __format__(self, form: str) -> str:
        return format(self.item() if self.dim() == 0 else repr(self), form)

    def __reduce_ex__(self, protocol: Any) -> Any:
        state = {name: value for name, value in vars(self).items() if name == "_is_param"}
        return _rebuild, (self._memory, self._geometry(), self.dtype, self.requires_grad, state)

    def __deepcopy__(self, memo: Any) -> Any:
        function, arguments = self.__reduce_ex__(None)
        return function(*copy.deepcopy(arguments, memo))

    def fsdp_pre_all_gather(self, mesh: Any) -> tuple[tuple[Tensor, ...], None]:
        """FSDP2 gathers the shards' codes and scales, with the rows that pad them."""
        codes = self._memory.content
        if isinstance(codes, Tensor):
            raise Error("a quantised weight cannot be written to after fully_shard; do that first")
        return tuple(as_bytes(x).view(len(x), -1) for x in codes[:2]), None

    def fsdp_post_all_gather(
        self, gathered: tuple[Tensor, ...], nothing: None, dtype: torch.dtype, *, out: Any = None
    ) -> Any:
        if out is not None:  # it is a view of the tensors that were just filled again
            return None
        own = self._codes()
        elements = gathered[0].view(own.elements.dtype)
        # A process that is alone may be given only the first tensor, and has all the scales.
        scales = gathered[1].view(own.scales.dtype) if len(gathered) > 1 else own.scales
        return wrap(Memory(Codes(elements, scales, *own[2:]), dtype)), ()

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        memory, codes = self._memory, self._memory.content
        common = memory.dtype, memory.inputs_first, self.dtype, self.storage_offset()
        if isinstance(codes, Tensor):
            return ["_values"], (*common, None)
        return ["elements", "scales"], (*common, codes[2:])

    @staticmethod
    def __tensor_unflatten__(inner: Any, context: Any, shape: Any, strides: Any) -> Any:
        held_type, inputs_first, dtype, offset, rest = context
        content = Codes(inner["elements"], inner["scales"], *rest) if rest else inner["_values"]
        return wrap(Memory(content, held_type, inputs_first), (shape, strides, offset), dtype)


def wrap(
    memory: Memory, geometry: Geometry | None = None, dtype: torch.dtype | None = None
) -> QuantizedWeight:
    whole = memory.geometry
    shape, strides, offset = geometry or whole
    make: Any = Tensor._make_wrapper_subclass
    weight: QuantizedWeight = make(
        QuantizedWeight, shape, strides, offset, dtype=dtype or memory.dtype, device=memory.device
    )
    torch._C._set_throw_on_mutable_data_ptr(weight)  # where C++ bypasses __torch_dispatch__
    weight._memory, weight._flipped = memory, None
    place = weight._rectangle()
    if place and place[1] == weight._codes().shape:
        weight._flipped = place[2]
    return weight


def _rebuild(
    memory: Memory, geometry: Geometry, dtype: torch.dtype, requires_grad: bool, state: Any
) -> Tensor:
    weight = wrap(memory, geometry, dtype).requires_grad_(requires_grad)
    vars(weight).update(state)
    return weight


def codes_of(weight: Any) -> Codes | None:
    """Those of a layer's weight, or of this process's shard of it."""
    weight = getattr(weight, "_local_tensor", weight)
    found = weight.held() if isinstance(weight, QuantizedWeight) else None
    return found[0] if found else None


def _take_view(operator: Any, args: Any, kwargs: Any) -> Any:
    """The operator finds the view's geometry on a tensor without data."""
    weight = args[0]
    size = weight.untyped_storage().nbytes() // weight.itemsize + weight.storage_offset()
    blank = torch.empty(size, dtype=weight.dtype, device="meta").as_strided(*weight._geometry())

    def as_view(found: Tensor) -> Tensor:
        if found.is_neg() or found.is_conj():
            raise Error(f"{operator} is not supported on a quantised weight")
        view: Tensor = weight._view(
            (found.shape, found.stride(), found.storage_offset()), found.dtype
        )
        return view

    return tree_map_only(Tensor, as_view, operator(blank, *args[1:], **kwargs))


def _call_with_values(operator: Any, args: Any, kwargs: Any) -> Any:
    # The schemas of collectives do not say that they write to their first argument.
    writes_first = operator.namespace == "c10d" and operator._schema.name.endswith("_")
    for place, argument in enumerate(operator._schema.arguments):
        if (argument.alias_info and argument.alias_info.is_write) or (writes_first and place == 0):
            given = args[place] if place < len(args) else kwargs.get(argument.name)
            tree_map_only(QuantizedWeight, QuantizedWeight._open_for_writing, given)
    weights: dict[int, tuple[Tensor, QuantizedWeight]] = {}

    def read(weight: QuantizedWeight) -> Tensor:
        values = weight._read()
        weights[id(values)] = values, weight
        return values

    args, kwargs = tree_map_only(QuantizedWeight, read, (args, kwargs))
    result = operator(*args, **kwargs)
    if any(values.shape != weight.shape for values, weight in weights.values()):
        raise Error(f"{operator} would change a quantised weight's shape")
    return tree_map(lambda x: weights[id(x)][1] if id(x) in weights else x, result)


@takes_over(aten.detach.default, aten.alias.default)
def _alias(weight: QuantizedWeight) -> Tensor:
    return weight._view(weight._geometry())

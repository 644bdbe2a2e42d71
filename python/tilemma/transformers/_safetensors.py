"""Checkpoints in safetensors files, sharded or not, and quantised or not."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import safe_open
from torch import Tensor
from transformers import GenerationConfig
from transformers.utils import cached_file

from .._import import import_weights
from .._native import Error
from .._operands import Quantized
from ._checkpoint import Checkpoint, Reader

FLOATS = ("F64", "F32", "F16", "BF16")
CODES = re.compile(r"(.*)\.(qweight|weight_packed|weight\.absmax)|(.*)_blocks")
# Files that hold the settings of checkpoints whose config.json lacks them.
SETTINGS_FILES = {"hf_quant_config.json": "modelopt", "quantize_config.json": "gptq"}


def _optional_file(name: str, file: str, hub: dict[str, Any]) -> Path | None:
    found = cached_file(name, file, _raise_exceptions_for_missing_entries=False, **hub)
    return Path(found) if found else None


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise Error(f"{path.name} is not JSON: {error}") from None


def find_files(name: str, hub: dict[str, Any]) -> list[Path]:
    """There are none if the checkpoint is in another format."""
    if single := _optional_file(name, "model.safetensors", hub):
        return [single]
    index = _optional_file(name, "model.safetensors.index.json", hub)
    shards = sorted(set(_read_json(index)["weight_map"].values())) if index else []
    return [Path(cached_file(name, shard, **hub)) for shard in shards]


def take_settings(name: str, config: Any, hub: dict[str, Any]) -> dict[str, Any] | None:
    """Removes the quantization_config, for which Transformers would want another package."""
    if (settings := vars(config).pop("quantization_config", None)) is not None:
        return dict(settings if isinstance(settings, dict) else settings.to_dict())
    for file, method in SETTINGS_FILES.items():
        if path := _optional_file(name, file, hub):
            return {"quant_method": method, **_read_json(path)}
    return None


def _read(path: Path, key: str) -> Tensor:
    """The file is mapped for this tensor alone, so its pages go when the tensor does."""
    with safe_open(path, "pt") as file:
        tensor: Tensor = file.get_tensor(key)
    return tensor


def _closeness(target: str, layer: str) -> int:
    """compressed-tensors prefers a name to a pattern, and a pattern to a class."""
    if target.startswith("re:"):
        return 2 if re.match(target[3:], layer) else 0
    return 3 if target == layer else int(target in ("Linear", "Embedding"))


def _settings_for(layer: str, settings: dict[str, Any]) -> dict[str, Any]:
    groups = {
        name: group
        for name, group in (settings.get("config_groups") or {}).items()
        if isinstance(group, dict) and group.get("weights")
    }
    if settings.get("quant_method") != "compressed-tensors" or len(groups) < 2:
        return settings
    scores = {
        name: max((_closeness(x, layer) for x in group.get("targets", ())), default=0)
        for name, group in groups.items()
    }
    best = {name: groups[name] for name in groups if 0 < scores[name] == max(scores.values())}
    return {**settings, "config_groups": best}


def _import(layer: str, members: dict[str, Path], settings: dict[str, Any]) -> Quantized:
    tensors = {key[len(layer) + 1 :]: _read(path, key) for key, path in members.items()}
    method = settings.get("quant_method") or "bitsandbytes" * bool(settings.get("load_in_4bit"))
    return import_weights(str(method).lower(), tensors, **_settings_for(layer, settings))


def _quantizes_inputs(layer: str, members: dict[str, Path], settings: dict[str, Any]) -> bool:
    groups = (_settings_for(layer, settings).get("config_groups") or {}).values()
    return (
        settings.get("quant_method") == "fp8"
        or f"{layer}.input_scale" in members
        or any(isinstance(group, dict) and group.get("input_activations") for group in groups)
    )


def _quantized_layers(types: dict[str, str]) -> set[str]:
    layers = {found[1] or found[3] for key in types if (found := CODES.fullmatch(key))}
    narrow = (key for key, kind in types.items() if key.endswith(".weight") and kind not in FLOATS)
    return layers | {key.removesuffix(".weight") for key in narrow}


def open_checkpoint(
    name: str, files: list[Path], config: Any, settings: dict[str, Any] | None, hub: dict[str, Any]
) -> Checkpoint:
    paths, types = {}, {}
    for path in files:
        with safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118 (it is not a dict)
                paths[key], types[key] = path, file.get_slice(key).get_dtype()
    layers = _quantized_layers(types)
    if layers and settings is None:
        raise Error(f"{min(layers)} is quantised, but the checkpoint has no quantization_config")
    members: dict[str, dict[str, Path]] = defaultdict(dict)
    readers: dict[str, Reader] = {}
    for key, path in paths.items():
        parents = (key[: dot.start()] for dot in re.finditer(r"\.", key))
        stem = re.sub("_(blocks|scales)$", "", key)
        layer = next((parent for parent in (*parents, stem) if parent in layers), None)
        if layer is None or key == f"{layer}.bias":
            readers[key] = partial(_read, path, key)
        else:
            members[layer][key] = path
    quantized_inputs = set()
    for layer, own in members.items():
        key = layer if f"{layer}_blocks" in own else f"{layer}.weight"
        readers[key] = partial(_import, layer, own, settings or {})
        if _quantizes_inputs(layer, own, settings or {}):
            quantized_inputs.add(key)
    generation = None
    with suppress(OSError):  # many checkpoints have none
        generation = GenerationConfig.from_pretrained(name, **hub)
    return Checkpoint(config, readers, settings is not None, generation, quantized_inputs)

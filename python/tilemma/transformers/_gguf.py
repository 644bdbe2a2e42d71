"""GGUF files of Llama and Qwen models."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoConfig

from .._import import import_weights
from .._native import Error
from .._operands import Quantized
from ._checkpoint import Checkpoint, Reader

ARCHITECTURES = ("llama", "qwen2", "qwen3")
FLOATS = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
OUTER_NAMES = {"token_embd": "model.embed_tokens", "output_norm": "model.norm", "output": "lm_head"}
BLOCK_NAMES = {
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}
FREQUENCIES = "rope_freqs.weight"


def _model_name(name: str) -> str:
    found = re.fullmatch(r"(?:blk\.(\d+)\.)?(\w+)\.(weight|bias)", name)
    own = found and (BLOCK_NAMES if found[1] else OUTER_NAMES).get(found[2])
    if not found or not own:
        raise Error(f"the file has the tensor {name}, which a dense Llama or Qwen model lacks")
    return f"model.layers.{found[1]}.{own}.{found[3]}" if found[1] else f"{own}.{found[3]}"


def _llama3_rope(factors: Any, theta: float) -> dict[str, Any]:
    """The file has what divides each frequency, and Transformers wants the rule behind that."""
    rule = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "factor": float(factors.max())}
    turns = 8192 / (2 * np.pi * theta ** (np.arange(len(factors)) / len(factors)))
    kept = np.clip((turns - 1) / 3, 0, 1)
    if not np.allclose(factors * (kept + (1 - kept) / rule["factor"]), 1, atol=1e-4):
        raise Error(f"{FREQUENCIES} does not follow Llama 3's rule, the only one that load knows")
    return {"rope_type": "llama3", "original_max_position_embeddings": 8192, **rule}


def _rope(field: Any, tensors: dict[str, Any]) -> dict[str, Any]:
    rope = {"rope_type": "default", "rope_theta": field("rope.freq_base", 10000.0)}
    factor = field("rope.scaling.factor", field("rope.scale_linear", 1.0))
    kind = field("rope.scaling.type", "linear")
    if FREQUENCIES in tensors:
        rope |= _llama3_rope(np.asarray(tensors[FREQUENCIES].data, float), rope["rope_theta"])
    if kind == "none" or factor in (0, 1):
        return rope
    if kind not in ("linear", "yarn") or FREQUENCIES in tensors:
        raise Error(f"load does not know this file's rope.scaling.type, {kind}")
    if kind == "yarn":
        rope["original_max_position_embeddings"] = field("rope.scaling.original_context_length")
    return rope | {"rope_type": kind, "factor": factor}


def _config(reader: Any, tensors: dict[str, Any]) -> Any:
    def setting(key: str, *default: Any) -> Any:
        if (found := reader.get_field(key)) is None and not default:
            raise Error(f"the file lacks {key}")
        return default[0] if found is None else found.contents()

    def field(key: str, *default: Any) -> Any:
        return setting(f"{kind}.{key}", *default)

    if (kind := setting("general.architecture")) not in ARCHITECTURES:
        raise Error(f"the file's architecture is {kind}; load knows {', '.join(ARCHITECTURES)}")
    if setting("split.count", 1) > 1:
        raise Error("the file is one part of several; join them with llama-gguf-split --merge")
    if "token_embd.weight" not in tensors:
        raise Error("the file lacks the tensor token_embd.weight")
    heads = field("attention.head_count")
    head = field("attention.key_length", field("embedding_length") // heads)
    if field("rope.dimension_count", head) != head:
        raise Error("the file's rope.dimension_count is not the length of a head")
    return AutoConfig.for_model(
        kind,
        vocab_size=int(tensors["token_embd.weight"].shape[1]),
        hidden_size=field("embedding_length"),
        intermediate_size=field("feed_forward_length"),
        num_hidden_layers=field("block_count"),
        num_attention_heads=heads,
        num_key_value_heads=field("attention.head_count_kv", heads),
        head_dim=head,
        max_position_embeddings=field("context_length"),
        rms_norm_eps=field("attention.layer_norm_rms_epsilon"),
        rope_parameters=_rope(field, tensors),
        attention_bias="blk.0.attn_output.bias" in tensors,
        tie_word_embeddings="output.weight" not in tensors,
        bos_token_id=setting("tokenizer.ggml.bos_token_id", None),
        eos_token_id=setting("tokenizer.ggml.eos_token_id", None),
    )


def _read(
    path: Path, offset: int, size: int, shape: list[int], kind: str, heads: int
) -> Tensor | Quantized:
    """Llama's files interleave the two halves of each of so many heads."""
    rows = torch.from_numpy(np.fromfile(path, np.uint8, size, offset=offset)).view(shape[0], -1)
    if heads:
        rows = rows.view(heads, -1, 2, rows.shape[1]).transpose(1, 2).reshape(rows.shape)
    if kind in FLOATS:
        return rows.view(FLOATS[kind]).view(shape)
    return import_weights("gguf", {"weight": rows}, type=kind)


def open_checkpoint(path: Path) -> Checkpoint:
    try:
        import gguf
    except ImportError:
        raise Error("reading a GGUF file needs the gguf package") from None
    try:
        reader = gguf.GGUFReader(path)
    except (ValueError, IndexError) as error:
        raise Error(f"{path.name} is not a whole GGUF file: {error}") from None
    if reader.byte_order != "I":
        raise Error(f"{path.name} is big-endian")
    tensors = {x.name: x for x in reader.tensors}
    config = _config(reader, tensors)
    heads = {"attn_q": config.num_attention_heads, "attn_k": config.num_key_value_heads}
    readers: dict[str, Reader] = {}
    for name, x in tensors.items():
        if name != FREQUENCIES:
            own = heads.get(name.split(".")[-2], 0) if config.model_type == "llama" else 0
            place = int(x.data_offset), int(x.n_bytes), x.shape[::-1].tolist()
            readers[_model_name(name)] = partial(_read, path, *place, x.tensor_type.name, own)
    return Checkpoint(config, readers, True)

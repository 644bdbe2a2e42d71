"""Writes a Llama or a Qwen as llama.cpp's converter does, for the benchmarks and the tests."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf


def write_gguf(
    stock: Any, path: Path, kind_of: Callable[[str], str], frequencies: Any = None
) -> None:
    """`kind_of` names each matrix's type. The stock model gets the file's weights."""
    config = stock.config
    writer = gguf.GGUFWriter(path, config.model_type)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(stock.model.layers[0].self_attn.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    if frequencies is not None:
        writer.add_tensor("rope_freqs.weight", frequencies.numpy())
    architecture = gguf.MODEL_ARCH[config.model_type.upper()]
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for key, weight in stock.float().named_parameters():
        array = weight.detach().numpy()
        kind = gguf.GGMLQuantizationType[kind_of(key) if array.ndim == 2 else "F32"]
        stored = gguf.quantize(array, kind)
        array[...] = gguf.dequantize(stored, kind)
        if config.model_type == "llama" and (own := heads.get(key.split(".")[-2])):
            halves = stored.reshape(own, 2, -1, stored.shape[1])
            stored = halves.swapaxes(1, 2).reshape(stored.shape)
        writer.add_tensor(names.get_name(key, (".weight", ".bias")), stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

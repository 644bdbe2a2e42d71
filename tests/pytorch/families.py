"""Small random language models of many families, with sizes that fill no vector."""

import pytest
from twins import torch

transformers = pytest.importorskip("transformers")

# Each config takes those of these that it has.
SIZES = {
    96: "hidden_size n_embd word_embed_proj_dim",
    100: "intermediate_size ffn_dim n_inner vocab_size",
    512: "max_position_embeddings n_positions",
    44: "moe_intermediate_size shared_expert_intermediate_size kv_lora_rank q_lora_rank",
    24: "head_dim v_head_dim qk_nope_head_dim",
    8: "qk_rope_head_dim num_experts num_local_experts n_routed_experts",
    7: "sliding_window",
    4: "num_attention_heads n_head",
    3: "num_experts_per_tok",
    2: "num_hidden_layers n_layer num_key_value_heads n_group eos_token_id",
    1: "bos_token_id first_k_dense_replace topk_group n_shared_experts max_window_layers",
    0: "pad_token_id",
    0.1: "initializer_range",
}
LATENT = {"head_dim": 8, "num_key_value_heads": 4}
SPECIAL = {
    "deepseek_v2": LATENT,
    "deepseek_v3": LATENT,
    "gemma2": {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 3.0},
    "gemma3_text": {"layer_types": ["sliding_attention", "full_attention"]},
    "gpt_oss": {"initializer_range": 0.3},  # so that its gate clamps
    "qwen2": {"use_sliding_window": True},
}


def small(family, dtype=torch.float32, **fields):
    known = transformers.AutoConfig.for_model(family)
    sizes = {
        key: size for size, keys in SIZES.items() for key in keys.split() if key in vars(known)
    }
    config = transformers.AutoConfig.for_model(family, **sizes | SPECIAL.get(family, {}) | fields)
    model = transformers.AutoModelForCausalLM.from_config(
        config, dtype=dtype, attn_implementation="eager"
    )
    with torch.no_grad():
        for name, x in model.state_dict().items():
            if x.dim() == 1 or name.endswith("bias"):
                x += torch.randn_like(x) / 10
    return model.eval()

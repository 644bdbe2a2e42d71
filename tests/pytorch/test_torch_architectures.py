"""Small models of many architectures, in each format, against the same weights dequantised."""

import copy

import pytest
from twins import FORMATS, count_products, error, operators, torch, twins

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore:Tilemma took only", "ignore:.*saved dequantised")

# Each config takes those of these that it has.
SIZES = {
    64: "hidden_size d_model n_embd dim embedding_size word_embed_proj_dim mamba_d_ssm",
    128: "intermediate_size ffn_dim d_ff n_inner hidden_dim encoder_ffn_dim decoder_ffn_dim dff "
    "ffn_hidden_size max_position_embeddings n_positions attention_hidden_size",
    96: "vocab_size",
    32: "moe_intermediate_size shared_expert_intermediate_size image_size kv_lora_rank q_lora_rank",
    16: "head_dim d_kv patch_size v_head_dim",
    8: "rotary_dim qk_rope_head_dim qk_nope_head_dim",
    4: "num_attention_heads num_key_value_heads n_head n_heads num_heads encoder_attention_heads "
    "decoder_attention_heads num_experts num_local_experts n_routed_experts num_kv_heads",
    2: "num_hidden_layers n_layer n_layers num_layers num_decoder_layers encoder_layers "
    "decoder_layers num_experts_per_tok eos_token_id",
    1: "bos_token_id first_k_dense_replace n_group topk_group",
    0: "pad_token_id",
}
SPECIAL = {
    "deepseek_v3": {"head_dim": 8},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "mamba2": {"num_heads": 8, "n_groups": 1, "state_size": 16, "chunk_size": 8},
    "rwkv": {"attention_hidden_size": 64},
}
MODELS = {
    "AutoModelForCausalLM": "llama mistral mixtral qwen2 qwen3 qwen3_moe deepseek_v3 gpt_oss gemma "
    "gemma2 gemma3_text phi phi3 olmo2 granite cohere stablelm starcoder2 falcon gpt2 openai-gpt "
    "gpt_neo gpt_neox gptj gpt_bigcode codegen opt bloom mpt xglm mamba mamba2 falcon_mamba jamba "
    "rwkv",
    "AutoModelForSeq2SeqLM": "t5 mt5 bart pegasus m2m_100",
    "AutoModelForMaskedLM": "bert roberta albert distilbert electra deberta-v2 modernbert mpnet",
    "AutoModelForImageClassification": "vit dinov2 beit",
}


def build(auto, name):
    known = transformers.AutoConfig.for_model(name).to_dict()
    sizes = {key: size for size, keys in SIZES.items() for key in keys.split() if key in known}
    config = transformers.AutoConfig.for_model(name, **sizes | SPECIAL.get(name, {}))
    tokens = torch.arange(3, 27).view(2, 12)
    inputs = (
        {"pixel_values": torch.randn(2, 3, 32, 32)} if "Image" in auto else {"input_ids": tokens}
    )
    if "Seq2Seq" in auto:
        inputs["decoder_input_ids"] = tokens.flip(1)
    return getattr(transformers, auto).from_config(config).eval(), inputs


@pytest.mark.parametrize(
    ("auto", "name"), [(auto, name) for auto, names in MODELS.items() for name in names.split()]
)
@torch.no_grad()
def test_an_architecture(tmp_path, auto, name):
    original, inputs = build(auto, name)
    for weights in [None, *FORMATS]:
        model, stock = twins(copy.deepcopy(original), weights)
        expected = stock(**inputs).logits
        assert error(model(**inputs).logits, expected) < 2e-5, weights
        if weights is None:
            assert count_products(lambda: model(**inputs))[1]  # noqa: B023
            continue
        assert weights in [entry.weights for entry in operators.report(model)]
        assert not torch.equal(expected, original(**inputs).logits)
        if weights == "int8":
            pytest.importorskip("compressed_tensors")
            model.save_pretrained(tmp_path)
            loaded = getattr(transformers, auto).from_pretrained(tmp_path)
            assert error(loaded(**inputs).logits, expected) < 2e-5
        cast = {key: x.bfloat16() if x.is_floating_point() else x for key, x in inputs.items()}
        ours, theirs = (own.bfloat16()(**cast).logits for own in (model, stock))
        assert ours.dtype == theirs.dtype
        assert error(ours, expected) < 2 * error(theirs, expected) + 0.01

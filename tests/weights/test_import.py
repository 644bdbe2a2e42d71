"""import_weights, and products with what it gives."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
import tilemma
from checkpoints import LAYERS, awq, fp8, gguf, gptq, modelopt

BF16 = ml_dtypes.bfloat16


def imported(layer):
    format, tensors, config, weights = layer
    return tilemma.import_weights(format, tensors, **config), weights


def activations(rows, k, dtype=np.float32):
    return np.random.default_rng(1).normal(size=(rows, k)).astype(dtype)


def error(found, a, weights):
    exact = a.astype(float) @ weights.astype(float)
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_keeps_its_values_and_its_size(name):
    layer = LAYERS[name]()
    b, weights = imported(layer)
    assert b.shape == weights.shape
    np.testing.assert_array_equal(b.dequantize(), weights)
    assert b.nbytes <= 1.1 * sum(x.nbytes for x in layer[1].values())
    for other in (pickle.loads(pickle.dumps(b)), copy.deepcopy(b)):
        np.testing.assert_array_equal(other.dequantize(), weights)


@pytest.mark.parametrize("rows", [1, 3, 21])
@pytest.mark.parametrize("name", LAYERS)
def test_products_are_right_and_replayed(name, rows):
    b, weights = imported(LAYERS[name]())
    for dtype, policy, most in [
        (np.float32, "", 1e-6),
        (BF16, "weight_arithmetic=wide", 1e-6),
        (BF16, "", 4e-3),
        (np.float32, "quantize_a=int8", 1e-2),
    ]:
        a = activations(rows, len(weights), dtype)
        found = tilemma.matmul(a, tilemma.pack(b), policy=policy)
        assert error(found, a, weights) < most
        found = tilemma.matmul(a, b, policy=policy)
        np.testing.assert_array_equal(found, tilemma.simulate(a, b, target="host", policy=policy))


@pytest.mark.parametrize("target", ["h100", "a100", "mi300x", "gfx1100", "arm-bf16", "x86-amx"])
def test_a_weight_rounds_only_where_the_policy_lets_it(target):
    b, weights = imported(gptq())
    a = np.eye(len(weights), dtype=BF16)
    rounded = weights.astype(BF16).astype(np.float32)
    assert (rounded != weights).any()
    assert any("rounds once to bf16" in x for x in tilemma.explain(a, b, target=target).roundings)
    np.testing.assert_allclose(tilemma.simulate(a, b, target=target), rounded, rtol=1e-6, atol=1e-7)
    wide = {"target": target, "policy": "weight_arithmetic=wide"}
    np.testing.assert_array_equal(tilemma.simulate(a, b, **wide), weights)
    assert any("weight_arithmetic=wide" in x for x in tilemma.explain(a, b, **wide).refusals)


def test_codes_of_eight_bits_never_round():
    b, weights = imported(gguf("Q8_0"))
    a = np.eye(len(weights), dtype=BF16)
    np.testing.assert_array_equal(tilemma.simulate(a, b, target="h100"), weights)


def test_nvfp4_takes_the_matrix_unit_without_rounding():
    b, weights = imported(modelopt())
    options = {"target": "h100", "policy": "weight_arithmetic=wide"}
    for dtype in (BF16, np.float16):
        a = np.eye(len(weights), dtype=dtype)
        assert tilemma.explain(a, b, **options).matrix_unit
        np.testing.assert_array_equal(tilemma.simulate(a, b, **options), weights)


@pytest.mark.parametrize("scale", [2.0**14, 2.0**-30])
def test_no_weight_overflows_or_vanishes_in_f16(scale):
    format, tensors, config, _ = gptq()
    tensors["scales"] = tensors["scales"].astype(np.float32)
    tensors["scales"][2, 5] = scale
    b = tilemma.import_weights(format, tensors, **config)
    a = np.eye(256, dtype=np.float16)
    np.testing.assert_array_equal(tilemma.simulate(a, b, target="h100"), b.dequantize())
    assert any("range" in x for x in tilemma.explain(a, b, target="h100").refusals)


@pytest.mark.parametrize("policy", ["batch_invariant=on", "batch_invariant=on,quantize_a=int8"])
@pytest.mark.parametrize("dtype", [np.float32, BF16])
def test_a_row_has_its_bits_in_any_batch(policy, dtype):
    b, weights = imported(gguf("Q4_K"))
    a = activations(150, len(weights), dtype)
    whole = tilemma.matmul(a, b, policy=policy)
    for rows in (1, 2, 4, 7):
        np.testing.assert_array_equal(tilemma.matmul(a[:rows], b, policy=policy), whole[:rows])


def test_quantize_a_follows_its_recipe_and_says_where_it_cannot():
    b, weights = imported(gguf("Q4_0"))
    a, options = activations(5, 512), {"target": "x86-avx2", "policy": "quantize_a=int8"}
    blocks = a.reshape(5, -1, 32)
    scales = np.abs(blocks).max(2, keepdims=True) / np.float32(127)
    rounded = (np.rint(blocks / scales) * scales.astype(float)).reshape(a.shape)
    assert error(tilemma.simulate(a, b, **options), rounded, weights) < 1e-6
    assert "quantised to i8 in blocks of 32" in tilemma.explain(a, b, **options).roundings[0]
    assert any("quantize_a" in x for x in tilemma.explain(a, b, target="x86-avx2").refusals)
    shuffled, _ = imported(gptq(k=512, shuffled=True))
    assert "quantize_a=int8 has no effect" in tilemma.explain(a, shuffled, **options).ignored[0]


@pytest.mark.parametrize(
    "name", ["gptq", "gptq-shuffled", "awq", "modelopt", "mxfp4", "fp8", "Q5_K"]
)
def test_experts_import_as_a_stack(name):
    layers = [LAYERS[name](seed=seed) for seed in range(3)]
    format, tensors, config, _ = layers[0]
    stacked = {key: np.stack([x[1][key] for x in layers]) for key in tensors}
    b, weights = imported((format, stacked, config, np.stack([x[3] for x in layers])))
    np.testing.assert_array_equal(b.dequantize(), weights)
    a = activations(6, weights.shape[1]).reshape(3, 2, -1)
    assert error(tilemma.matmul(a, b), a, weights) < 1e-6


@pytest.mark.parametrize("policy", ["", "quantize_a=int8"])
def test_diagnose_knows_these_products(policy):
    b, weights = imported(gguf("Q4_0"))
    a = activations(8, len(weights), BF16)
    d = tilemma.simulate(a, b, target="x86-avx512-bf16", policy=policy)
    found = tilemma.diagnose(a, b, d)
    assert found.consistent
    assert found.causes[0].exact
    assert found.causes[0].policy == policy
    d[3, 7] += 1
    assert not tilemma.diagnose(a, b, d).consistent


def test_tensors_are_taken_as_files_and_libraries_give_them():
    format, tensors, config, weights = gptq()
    given = {f"model.layers.0.mlp.up_proj.{key}": x for key, x in tensors.items()}
    given["model.layers.0.mlp.up_proj.bias"] = np.zeros(48, np.float16)
    odd = np.frombuffer(b"x" + tensors["qweight"].tobytes(), np.int32, offset=1)
    for change in [
        {"qweight": odd.reshape(32, 48)},
        {"qweight": np.asfortranarray(tensors["qweight"]).view(np.uint32)},
        {"g_idx": tensors["g_idx"].astype(np.int64), "scales": tensors["scales"].astype(">f2")},
    ]:
        b = tilemma.import_weights(" GPTQ", tensors | change, **config)
        np.testing.assert_array_equal(b.dequantize(), weights)
    config |= {"format": config.pop("checkpoint_format"), "meta": {"quantizer": ["x"]}, "a": None}
    b = tilemma.import_weights(format, given, **config)
    np.testing.assert_array_equal(b.dequantize(), weights)


@pytest.mark.parametrize(
    ("layer", "tensors", "config", "message"),
    [
        (gptq, {}, {"bits": 3}, "bits=3"),
        (gptq, {}, {"bits": 8}, "scales has the shape"),
        (gptq, {}, {"bits": None}, "needs the setting bits"),
        (gptq, {}, {"group_size": 128}, r"scales has the shape \[4, 48\].*\[2, 48\]"),
        (gptq, {}, {"group_size": "many"}, "group_size must have 1 whole number"),
        (gptq, {}, {"checkpoint_format": "marlin"}, "checkpoint_format=marlin"),
        (gptq, {}, {"format": "gptq"}, "disagree"),
        (gptq, {}, {"quant_method": "awq"}, "quant_method=awq"),
        (gptq, {"qzeros": None}, {}, "needs the tensor qzeros"),
        (gptq, {"g_idx": None}, {"desc_act": True}, "needs the tensor g_idx"),
        (gptq, {"g_idx": np.full(256, 4)}, {}, "g_idx names the group 4"),
        (gptq, {"scales": np.ones((48, 4), np.float16)}, {}, "scales has the shape"),
        (gptq, {"qweight": np.ones((32, 48), np.float32)}, {}, "qweight is f32"),
        (gptq, {"qweight": np.ones((0, 48), np.int32)}, {}, "qweight is empty"),
        (gptq, {"qweight": np.ones((32, 48), np.int16)}, {}, "qweight cannot be taken"),
        (gptq, {"qweight": np.ones((2, 32, 48), np.int32)}, {}, "of 2 experts"),
        (awq, {}, {"version": "gemv"}, "version=gemv"),
        (awq, {}, {"zero_point": False}, "zero_point=False"),
        (modelopt, {}, {"quant_algo": "W4A8_AWQ"}, "quant_algo=W4A8_AWQ"),
        (modelopt, {"weight_scale_2": None}, {}, "needs the tensor weight_scale_2"),
        (modelopt, {"pre_quant_scale": np.ones(256)}, {}, "no use for the tensor pre_quant_scale"),
        (fp8, {}, {"weight_block_size": [64, 64]}, "weight_scale_inv has the shape"),
        (lambda: gguf("Q4_0"), {}, {"type": "Q3_K"}, "type=Q3_K"),
        (lambda: gguf("Q4_0"), {}, {"type": "Q6_K"}, "a block of Q6_K has 210"),
    ],
)
def test_what_is_not_certain_is_refused_by_name(layer, tensors, config, message):
    format, own, settings, _ = layer()
    with pytest.raises(tilemma.Error, match=message):
        tilemma.import_weights(format, own | tensors, **settings | config)


def test_other_misuse_is_refused():
    b, _ = imported(gptq())
    with pytest.raises(tilemma.Error, match="unknown weight format 'hqq'; the formats are gptq"):
        tilemma.import_weights("hqq", {})
    with pytest.raises(tilemma.Error, match="only for b"):
        tilemma.matmul(b, np.ones((48, 2), np.float32))
    with pytest.raises(tilemma.Error, match="A's K is 255 and B's is 256"):
        tilemma.matmul(np.ones((2, 255), np.float32), b)
    with pytest.raises(tilemma.Error, match="must span K"):
        tilemma.matmul(activations(2, 256), b, scale_b=np.ones((2, 48), np.float32))

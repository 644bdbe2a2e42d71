"""Mixtures of experts: swapped, quantised, loaded from checkpoints and saved."""

import copy
import json
import pickle

import checkpoints
import pytest
import tilemma
from test_torch_formats import as_tensor
from twins import FORMATS, error, logits, operators, torch, twins

from families import small, transformers

load = pytest.importorskip("tilemma.transformers").load
files = pytest.importorskip("safetensors.torch")

MIXTURES = ["mixtral", "qwen3_moe", "gpt_oss", "deepseek_v3"]
WHOLE = {"hidden_size": 128, "intermediate_size": 128, "moe_intermediate_size": 128}


def whole(family, dtype=torch.float32, **fields):
    """With sizes that every format's groups divide."""
    heads = {"q_lora_rank": 128, "kv_lora_rank": 128, "v_head_dim": 32}
    own = heads if family == "deepseek_v3" else {"head_dim": 32}
    return small(family, dtype, **WHOLE | own | fields)


def experts_of(model):
    return {x.weights for x in operators.report(model) if x.taken and x.name.endswith(".experts")}


def assert_same_weights(model, stock, tolerance=0):
    for name, x in stock.named_parameters():
        assert error(model.get_parameter(name).cpu().clone(), x.double()) <= tolerance, name


@pytest.mark.parametrize("weights", [None, *FORMATS, "nvfp4"])
@pytest.mark.parametrize("family", MIXTURES)
def test_the_swap_takes_experts(family, weights, device):
    model, stock = (x.to(device) for x in twins(small(family), weights))
    assert experts_of(model) == {weights or "float32"}
    assert operators.report(model).share_taken > 0.99
    tokens = torch.tensor([[5, 6, 7]], device=device)  # too few to reach every expert
    losses = [x(tokens, labels=tokens).loss for x in (model, stock)]
    assert error(*losses) < 1e-5
    sum(losses).backward()
    for name, x in stock.named_parameters():
        assert x.grad is None or error(model.get_parameter(name).grad, x.grad) < 1e-3, name


def test_a_choice_of_no_expert_adds_nothing_and_no_token_is_fine(device):
    experts = operators.swap_linear(small("gpt_oss").model.layers[0].mlp.experts.to(device))
    x, shares = torch.randn(2, 96, device=device), torch.ones(2, 2, device=device)
    choices = torch.tensor([[8, 3], [1, 8]], device=device)
    found = experts(x, choices, shares)
    assert torch.allclose(found, experts(x, choices.amin(1, True), shares[:, :1]), atol=1e-4)
    assert experts(x[:0], choices[:0], shares[:0]).shape == (0, 96)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_way_to_sum_the_experts_agrees_with_stock(device, dtype):
    """Without gradients, one token and several each have a shorter way."""
    stock = small("qwen3_moe", dtype).model.layers[0].mlp.experts.to(device)
    experts = operators.swap_linear(copy.deepcopy(stock))
    x, shares = (torch.rand(3, width, device=device, dtype=dtype) for width in (96, 3))
    choices = torch.tensor([[5, 0, 3], [2, 7, 2], [1, 4, 6]], device=device)
    expected = stock.float()(x.float(), choices, shares.float())
    found = [experts(x, choices, shares)]
    with torch.no_grad():
        found.append(experts(x, choices, shares))
        found.append(
            torch.cat([experts(*(y[i, None] for y in (x, choices, shares))) for i in range(3)])
        )
    assert max(error(y, expected) for y in found) < 4 * torch.finfo(dtype).eps + 1e-6


@pytest.mark.parametrize(("weights", "fuse"), [(None, True), ("mxfp4", False), ("int4", True)])
def test_the_host_reads_no_routing(weights, fuse):
    """A whole graph can be traced only if no value decides what runs."""
    block = operators.swap_linear(
        small("qwen3_moe").model.layers[0].mlp, weights=weights, fuse=fuse
    )
    torch._dynamo.reset()
    compiled = torch.compile(block, backend="aot_eager", fullgraph=True)
    x = torch.randn(2, 3, 96, requires_grad=True)
    found, expected = ([y := own(x), *torch.autograd.grad(y.sum(), x)] for own in (compiled, block))
    assert max(map(error, found, expected)) < 1e-5
    with torch.no_grad():
        assert error(compiled(x), expected[0]) < 1e-5


def test_a_graph_follows_the_routing(device):
    if device == "cpu":
        pytest.skip("needs a GPU")
    block = operators.swap_linear(small("qwen3_moe").model.layers[0].mlp.to(device), fuse=True)
    x, graph = torch.randn(1, 5, 96, device=device), torch.cuda.CUDAGraph()
    with torch.no_grad():
        block(x)
        with torch.cuda.graph(graph):
            y = block(x)
        x.normal_()
        graph.replay()
        assert torch.equal(y, block(x))


@pytest.mark.parametrize("weights", ["fp8", "mxfp4", "nvfp4"])
@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])
def test_quantised_experts_copy_move_and_load(family, weights, tmp_path):
    model = operators.swap_linear(small(family), weights=weights)
    files.save_file(model.state_dict(), tmp_path / "state")
    others = [operators.swap_linear(small(family), weights=own) for own in (None, weights)]
    for other in others:
        other.load_state_dict(files.load_file(tmp_path / "state"))
    accelerate = pytest.importorskip("accelerate")
    others += [copy.deepcopy(model).double().float(), pickle.loads(pickle.dumps(model))]
    for other in others:
        assert experts_of(other) == {weights}
    for other in [*others, accelerate.cpu_offload(copy.deepcopy(model), torch.device("cpu"))]:
        assert torch.equal(logits_on_cpu(other), logits(model))
    down = model.model.layers[0].mlp.experts.down_proj
    expected = down.dequantize()
    expected[2] += 1
    down.data[2] += 1
    assert torch.equal(down, expected)
    assert f"{weights} float32" in experts_of(model)


@pytest.mark.filterwarnings("ignore:Tilemma took only")
@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])
def test_a_state_dict_of_format_1_keeps_its_float_experts(family, assign):
    saved = operators.swap_linear(small(family), weights="fp8", skip="*.experts")
    state = {name: x for name, x in saved.state_dict().items() if not name.endswith("_block")}
    model = operators.swap_linear(small(family), weights="fp8")
    model.load_state_dict(state, assign=assign)
    assert experts_of(model) == {"float32"}
    assert_same_weights(model, saved)
    assert error(logits(model), logits(saved).double()) < 1e-5


@torch.no_grad()
def logits_on_cpu(model):
    return model(torch.arange(3, 27).view(2, 12)).logits


@pytest.mark.parametrize("family", MIXTURES)
def test_quantising_while_loading_equals_the_swap(family, tmp_path, monkeypatch):
    small(family, torch.bfloat16).save_pretrained(tmp_path)
    stock = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    operators.swap_linear(stock, weights="nvfp4")
    quantize = operators._swap._quantize

    def only_outlines(layer, matrix, *rest):
        assert getattr(layer, matrix).is_meta
        quantize(layer, matrix, *rest)

    monkeypatch.setattr(operators._swap, "_quantize", only_outlines)
    model = load(tmp_path, weights="nvfp4")
    assert operators.report(model) == operators.report(stock)
    assert torch.equal(logits(model), logits(stock))


def write_checkpoint(stock, name, folder, edit=lambda state: None):
    """Returns a stock model with the weights that the experts' codes stand for."""
    stock.save_pretrained(folder)
    state, plain = (files.load_file(folder / "model.safetensors") for _ in "ab")
    for key in [x for x in state if ".experts." in x and "bias" not in x]:
        seed = int(key.split(".")[-3]) if name == "gptq-shuffled" else sum(key.encode())
        if name == "mxfp4":
            count, k, n = state.pop(key).shape
            made = [checkpoints.mxfp4(k, n, seed + e) for e in range(count)]
            plain[key] = torch.stack([torch.from_numpy(x[3].copy()) for x in made])
            for own in ("blocks", "scales"):
                arrays = [as_tensor(x[1][f"down_proj_{own}"]) for x in made]
                state[f"{key}_{own}"], settings = torch.stack(arrays), made[0][2]
        else:
            n, k = state.pop(key).shape
            _, arrays, settings, b = checkpoints.LAYERS[name](k=k, n=n, seed=seed)
            plain[key] = torch.from_numpy(b.T.copy())
            state |= {key.replace("weight", own): as_tensor(x) for own, x in arrays.items()}
    files.save_file({key: x.to(stock.dtype) for key, x in plain.items()}, folder / "plain")
    (folder / "plain").replace(folder / "model.safetensors")
    expected = copy.deepcopy(transformers.AutoModelForCausalLM.from_pretrained(folder))
    edit(state)
    files.save_file({key: x.contiguous() for key, x in state.items()}, folder / "codes")
    (folder / "codes").replace(folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))
    return expected


@pytest.mark.parametrize(
    ("family", "name", "held"),
    [
        ("mixtral", "gptq-v1", "int4"),
        ("mixtral", "gptq-shuffled", "int4"),
        ("qwen3_moe", "awq", "int4"),
        ("qwen3_moe", "modelopt", "nvfp4"),
        ("deepseek_v3", "fp8", "fp8"),
        ("gpt_oss", "mxfp4", "mxfp4"),
    ],
)
def test_a_checkpoints_experts_keep_their_bits(family, name, held, tmp_path, device):
    stock = write_checkpoint(whole(family), name, tmp_path)
    for fuse in (False, True):
        model = load(tmp_path, device_map=device, fuse=fuse)
        assert experts_of(model) == {held}
        assert_same_weights(model, stock)
        assert error(logits(model).cpu(), logits(stock)) < 1e-3


UP = "model.layers.1.block_sparse_moe.experts.5.w3"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda state: state.pop(f"{UP}.qzeros"), "5.w3: gptq needs the tensor qzeros"),
        (lambda state: [state.pop(x) for x in [*state] if UP in x], f"lacks {UP}.weight"),
        (lambda state: state.update({f"{UP}.bias": torch.ones(128)}), f"has {UP}.bias"),
        (lambda state: state.update({f"{UP}.g_idx": state[f"{UP}.g_idx"].flip(0)}), "g_idx"),
    ],
)
def test_faulty_experts_are_refused(edit, message, tmp_path):
    write_checkpoint(whole("mixtral"), "gptq-shuffled", tmp_path, edit)
    with pytest.raises(tilemma.Error, match=message):
        load(tmp_path)


def assert_saves(model, folder, held, recwarn):
    """`held` is None for experts that must be dequantised."""
    pytest.importorskip("compressed_tensors")
    model.save_pretrained(folder)
    assert any(".experts" in str(x.message) for x in recwarn) == (held is None)
    again = load(folder)
    assert experts_of(again) == {held or str(model.dtype).removeprefix("torch.")}
    stock = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=model.dtype)
    logits(stock)
    assert_same_weights(again, model, 1e-2 * (held is None))
    assert_same_weights(stock, model, 1e-2)


@pytest.mark.parametrize(
    ("family", "weights", "dtype", "is_kept"),
    [
        ("mixtral", "int8", torch.float32, True),
        ("mixtral", "fp8", torch.float32, False),
        ("deepseek_v3", "fp8", torch.bfloat16, True),
        ("qwen3_moe", "mxfp4", torch.bfloat16, True),
        ("qwen3_moe", "int4", torch.bfloat16, False),
        ("qwen3_moe", "nvfp4", torch.bfloat16, False),
        ("gpt_oss", "mxfp4", torch.bfloat16, True),
        ("gpt_oss", "int8", torch.float32, False),
    ],
)
def test_what_is_saved_loads_with_and_without_tilemma(
    family, weights, dtype, is_kept, tmp_path, recwarn
):
    model = operators.swap_linear(whole(family, dtype), weights=weights)
    assert_saves(model, tmp_path, weights if is_kept else None, recwarn)


@pytest.mark.parametrize(
    ("family", "name", "held"),
    [("mixtral", "gptq-symmetric", "int4"), ("deepseek_v3", "fp8", "fp8")],
)
def test_an_imported_checkpoint_saves(family, name, held, tmp_path, recwarn):
    write_checkpoint(whole(family), name, tmp_path)
    assert_saves(load(tmp_path), tmp_path / "saved", held, recwarn)


@pytest.mark.filterwarnings("ignore:Tilemma took only")
def test_llama_4s_experts_are_left_and_saved_rightly(tmp_path):
    model = operators.swap_linear(small("llama4_text", intermediate_size_mlp=64), weights="int8")
    assert not experts_of(model)
    with pytest.warns(UserWarning, match="saved dequantised"):
        model.save_pretrained(tmp_path)
    saved = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    assert error(logits(saved), logits(model)) < 1e-4


def test_transformers_own_fp8_experts_are_adopted(tmp_path):
    fp8 = pytest.importorskip("transformers.integrations.finegrained_fp8")
    stock = write_checkpoint(whole("qwen3_moe"), "fp8", tmp_path)
    state, model = load(tmp_path).state_dict(), copy.deepcopy(stock)
    plain = [name for name, x in model.named_modules() if isinstance(x, torch.nn.Linear)]
    fp8.replace_with_fp8_linear(model, plain, transformers.FineGrainedFP8Config(), True)
    own = {
        key.replace("_scale", "_scale_inv"): x for key, x in state.items() if "_block" not in key
    }
    model.load_state_dict(own, assign=True)
    assert experts_of(operators.swap_linear(model, fuse=True)) == {"fp8"}
    assert error(logits(model), logits(stock)) < 1e-4


def test_the_report_says_when_a_checkpoint_quantises_activations(tmp_path):
    write_checkpoint(whole("qwen3_moe"), "fp8", tmp_path)
    for policy, words in [
        (None, "only quantize_a does"),
        ("quantize_a=int8", "quantize_a decides"),
    ]:
        noted = [
            x.name for x in operators.report(load(tmp_path, policy=policy)) if words in x.reason
        ]
        assert noted == [f"model.layers.{i}.mlp.experts" for i in range(2)]

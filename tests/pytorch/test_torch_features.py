"""Swapped layers inside PyTorch's own modules and transforms."""

import copy

import pytest
import tilemma
from twins import count_products, error, operators, torch, twins

nn, func, forward_ad = torch.nn, torch.func, torch.autograd.forward_ad
pytestmark = pytest.mark.filterwarnings("ignore:.*(torch.jit|nested tensors is in prototype)")


@pytest.fixture(params=[None, "int8", "mxfp4", "int4"])
def weights(request):
    return request.param


@pytest.fixture
def models(device, weights):
    layers = [nn.Linear(48, 40), nn.Tanh(), nn.Linear(40, 8, bias=False)]
    return twins(nn.Sequential(*layers).to(device), weights)


@pytest.fixture
def x(device):
    return torch.randn(3, 5, 48, device=device)


def assert_alike(models, function, tolerance=1e-5):
    (found, products), expected = count_products(lambda: function(models[0])), function(models[1])
    assert products
    leaves = [
        torch.utils._pytree.tree_leaves(own) for own in (found, function(models[0]), expected)
    ]
    for *ours, theirs in zip(*leaves, strict=True):
        for own in ours:
            assert (own.shape, own.dtype) == (theirs.shape, theirs.dtype)
            assert error(own, theirs) < tolerance


def gradients(model, y, *inputs, **options):
    wanted = [*inputs, *(p for p in model.parameters() if p.requires_grad)]
    return y, torch.autograd.grad(y.float().square().sum(), wanted, **options)


@pytest.mark.parametrize("length", [7, 5])
def test_an_encoder_calls_its_swapped_layers_in_inference(weights, length):
    layer = nn.TransformerEncoderLayer(32, 4, 128, batch_first=True)
    model, stock = twins(nn.TransformerEncoder(layer, 1).eval(), weights)
    x, padding = torch.randn(2, 7, 32), torch.arange(7) >= torch.tensor([[7], [length]])
    expected = stock(x, src_key_padding_mask=padding)
    with torch.no_grad():
        found, products = count_products(lambda: model(x, src_key_padding_mask=padding))
    assert products >= 2
    assert error(found, expected) < 1e-5


@pytest.mark.parametrize("shape", [(48,), (5, 48), (2, 1, 3, 48)])
def test_gradients_of_two_orders(models, device, shape):
    x = torch.randn(shape, device=device, requires_grad=True)
    assert_alike(models, lambda model: gradients(model, model(x), x))

    def second(model):
        return gradients(model, gradients(model, model(x), x, create_graph=True)[1][0], x)

    assert_alike(models, second)


def test_no_rows(models, device):
    x = torch.ones(2, 0, 48, device=device, requires_grad=True)
    y, (of_x, *rest) = gradients(models[0], models[0](x), x)
    assert (y.shape, of_x.shape) == ((2, 0, 8), x.shape)
    assert not any(own.any() for own in rest)


def test_a_frozen_layer_keeps_no_input(weights, x):
    layer, saved = operators.swap_linear(nn.Linear(48, 8).to(x.device), weights=weights), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        layer.requires_grad_(False)(x.requires_grad_()).sum().backward()
    assert [own.shape for own in saved] == [(8, 48)]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(models, x, dtype):
    def step(model):
        with torch.autocast(x.device.type, dtype):
            y = model(x)
        assert y.dtype == dtype
        return gradients(model, y, x)

    x.requires_grad_()
    assert_alike(models, step, 3 * torch.finfo(dtype).eps)
    with torch.autocast(x.device.type, dtype):
        assert operators.matmul(x, x.mT).dtype == dtype
        assert operators.matmul(x.double(), x.mT.double()).dtype == torch.float64


TRANSFORMS = {
    "grad": lambda f, x: func.grad(lambda x: f(x).square().sum())(x),
    "vmap": lambda f, x: func.vmap(f, 1)(x),
    "vmap of vectors": lambda f, x: func.vmap(func.vmap(f))(x),
    "jvp": lambda f, x: func.jvp(f, (x,), (x.flip(0),)),
    "jacrev": lambda f, x: func.jacrev(f)(x[0, 0]),
    "hessian": lambda f, x: func.hessian(f)(x[0, 0]),
    "jacfwd twice": lambda f, x: func.jacfwd(func.jacfwd(f))(x[0, 0]),
    "functionalize": lambda f, x: func.functionalize(f)(x),
    "jacobian": lambda f, x: torch.autograd.functional.jacobian(f, x[0], vectorize=True),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_of_the_input(models, x, name):
    assert_alike(models, lambda model: TRANSFORMS[name](model, x))


def test_transforms_of_the_parameters(models, x):
    def loss(parameters, model, sample):
        return func.functional_call(model, parameters, sample).square().sum()

    def each_samples_gradient(model):
        return func.vmap(func.grad(loss), (None, None, 0))(dict(model.named_parameters()), model, x)

    def ensemble(model):
        stacked = {name: torch.stack([p, 2 * p]) for name, p in model.named_parameters()}
        biases = {"0.bias": stacked["0.bias"]}
        return [func.vmap(loss, (0, None, None))(own, model, x) for own in (stacked, biases)]

    def forward_mode(model):
        parameters = dict(model.named_parameters())
        tangents = {name: p.cos() for name, p in parameters.items()}
        return func.jvp(lambda p: loss(p, model, x), (parameters,), (tangents,))

    for function in [each_samples_gradient, ensemble, forward_mode]:
        assert_alike(models, function)


@pytest.mark.parametrize("raw", [False, True])
def test_tangents_are_right_or_refused(device, raw):
    def product(a, b):
        return torch.ops.tilemma.matmul(a, b, None, None, "") if raw else operators.matmul(a, b)

    a, b, of_a, of_b = torch.randn(4, 6, 6, device=device)
    expected = of_a @ b + a @ of_b
    assert error(func.jvp(product, (a, b), (of_a, of_b))[1], expected) < 1e-6
    with forward_ad.dual_level():
        duals = forward_ad.make_dual(a, of_a), forward_ad.make_dual(b, of_b)
        assert error(forward_ad.unpack_dual(product(*duals)).tangent, expected) < 1e-6
        with pytest.raises(tilemma.Error, match="forward-mode"):
            tilemma.matmul(*duals)
        assert error(tilemma.matmul(a, b), a @ b) < 1e-6
    for transform in [
        func.vmap(tilemma.matmul),
        func.grad(lambda a, b: tilemma.matmul(a, b).sum()),
    ]:
        with pytest.raises(tilemma.Error):
            transform(a, b)


def make_fx(function, example, **options):
    from torch.fx.experimental import proxy_tensor

    return proxy_tensor.make_fx(lambda x: function(x), **options)(example)


TRACERS = {
    "jit": lambda f, x: torch.jit.trace(f, x, check_trace=False),
    "make_fx": make_fx,
    "pre_dispatch": lambda f, x: make_fx(f, x, pre_dispatch=True),
}


@pytest.mark.parametrize("name", TRACERS)
def test_a_trace_is_never_a_constant(models, weights, x, name):
    if weights and name == "jit":
        with pytest.raises(tilemma.Error, match="TorchScript"):
            TRACERS[name](models[0], x)
    elif weights is None or name != "pre_dispatch":  # which takes no subclass of real tensors
        traced = TRACERS[name](models[0], torch.zeros_like(x))
        assert error(traced(x), models[1](x)) < 1e-5
    with pytest.raises(tilemma.Error, match="for a constant"):
        TRACERS[name](lambda x: tilemma.matmul(x, x.mT), x)


def test_export_and_symbolic_trace(models, x):
    exported = torch.export.export(models[0], (torch.zeros_like(x),))
    assert "tilemma.matmul" in str(exported.graph)
    for traced in [exported.module(), torch.fx.symbolic_trace(models[0])]:
        assert error(traced(x), models[1](x)) < 1e-5


def test_compiling_under_autocast_with_any_rows(models, x):
    torch.compiler.reset()
    compiled = torch.compile(models[0], fullgraph=True, backend="aot_eager")
    for own in [x, x[:2, :3].clone(), x[:, :4].clone()]:
        with torch.autocast(x.device.type, torch.bfloat16):
            results = [model(own.requires_grad_()) for model in (compiled, models[0])]
        torch.testing.assert_close(*(gradients(models[0], y, own) for y in results), atol=0, rtol=0)


def test_a_compiled_model_follows_its_weights(models, x):
    torch.compiler.reset()
    compiled = torch.compile(models[0], fullgraph=True, backend="aot_eager")
    compiled(x)
    for model in models:
        model[0].weight.data += 0.01
    assert error(compiled(x), models[1](x)) < 1e-5
    assert error(models[0].double()(x.double()), models[1](x)) < 1e-5


@pytest.mark.parametrize("layout", [torch.jagged, torch.strided])
def test_nested_tensors(models, x, layout):
    x.requires_grad_()

    def step(model):
        nested = torch.nested.as_nested_tensor([x[0, :2], x[1], x[2, :4]], layout=layout)
        y = model[0](nested)
        assert y.layout == layout
        y = y + model[0](nested)  # they have the same lengths
        return gradients(
            model[0], torch.cat(y.unbind()) if layout is torch.strided else y.values(), x
        )

    assert_alike(models, step)


def test_operations_are_counted(models, x):
    from torch.utils.flop_counter import FlopCounterMode

    counts = []
    for model in models:
        with FlopCounterMode(display=False) as counter:
            model(x.requires_grad_() + 0).sum().backward()
        counts.append(counter.get_total_flops())
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(models, x, reentrant):
    from torch.utils.checkpoint import checkpoint

    def step(model):
        own = x.clone().requires_grad_()
        checkpoint(model, own, use_reentrant=reentrant).square().sum().backward()
        return own.grad

    assert_alike(models, step)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("norm", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm])
def test_a_computed_weight_is_multiplied_and_stays_trainable(weights, norm):
    stock = nn.Linear(48, 8)
    models = operators.swap_linear(norm(copy.deepcopy(stock)), weights=weights), norm(stock)
    x = torch.randn(3, 48)
    assert_alike(models, lambda model: gradients(model, model(x)))
    (entry,) = operators.report(models[0])
    assert (entry.taken, entry.bytes) == (True, 4 * 48 * 8)
    assert ("computed on each call" in entry.reason) == bool(weights)

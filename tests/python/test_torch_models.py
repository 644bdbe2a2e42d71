"""Swapped layers inside PyTorch's own modules and transforms."""

import pytest
import tilemma

torch = pytest.importorskip("torch")
tilemma_torch = pytest.importorskip("tilemma.torch")


@pytest.mark.parametrize("weights", [None, "int8"])
@pytest.mark.parametrize("length", [7, 5])
def test_an_encoder_calls_its_swapped_layers_in_inference(weights, length):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    model, x = torch.nn.TransformerEncoder(layer, 1).eval(), torch.randn(2, 7, 32)
    padding = torch.arange(7) >= torch.tensor([[7], [length]])
    expected = model(x, src_key_padding_mask=padding)
    tilemma_torch.swap_linear(model, weights=weights)
    with torch.no_grad(), torch.profiler.profile() as profile:
        found = model(x, src_key_padding_mask=padding)
    assert sum(event.name.startswith("tilemma::") for event in profile.events()) >= 2
    torch.testing.assert_close(found, expected, atol=0.02 if weights else 1e-5, rtol=0)


@pytest.mark.parametrize("weights", [None, "fp8"])
def test_a_forward_derivative_is_refused_and_not_zero(weights):
    layer, x = tilemma_torch.swap_linear(torch.nn.Linear(4, 4), weights=weights), torch.ones(2, 4)
    with pytest.raises(tilemma.Error, match="forward-mode"):
        torch.func.jvp(layer, (x,), (x,))


def test_a_lazy_layer_is_left():
    assert type(tilemma_torch.swap_linear(torch.nn.LazyLinear(3))) is torch.nn.LazyLinear

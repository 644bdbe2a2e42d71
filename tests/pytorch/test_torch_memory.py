"""Tensors whose memory is misaligned or missing, and whose allocator and streams must be obeyed."""

import gc

import numpy as np
import pytest
import tilemma
from twins import error, operators, torch

nn = torch.nn
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DELAY = 200_000_000  # cycles, or about 0.1 s


def misaligned(tensor):
    memory = bytearray(b"x" + tensor.detach().flatten().view(torch.uint8).numpy().tobytes())
    result = torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view(tensor.shape)
    assert result.data_ptr() % 2
    return result


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("multiply", [tilemma.matmul, operators.matmul])
def test_misaligned_tensors_are_copied(multiply, dtype):
    a, b, bias = (torch.randn(shape, dtype=dtype) for shape in [(5, 40), (9, 20), (9,)])
    found = multiply(misaligned(a)[1:, ::2], misaligned(b).T, bias=misaligned(bias))
    assert torch.equal(found, multiply(a[1:, ::2], b.T, bias=bias))


def test_a_layers_tensors_are_aligned_once():
    stock, layer, x = nn.Linear(20, 9), nn.Linear(20, 9), torch.randn(3, 20)
    state = {name: misaligned(value) for name, value in stock.state_dict().items()}
    layer.load_state_dict(state, assign=True)
    weight = layer.weight
    assert operators.swap_linear(layer).weight is weight
    for _ in range(2):
        assert [p.data_ptr() % 4 for p in layer.parameters()] == [0, 0]
        assert error(layer(x), stock(x)) < 1e-6
        layer.load_state_dict(state, assign=True)


class Hollow(torch.Tensor):
    @staticmethod
    def __new__(cls, device):
        return cls._make_wrapper_subclass(cls, (64, 64), (64, 1), 16, device=device)

    @classmethod
    def __torch_dispatch__(cls, operator, types, args, kwargs=None):
        raise tilemma.Error(f"no {operator}")


def shrunk(device, offset, size):
    whole = torch.ones(offset + 64 * 64, device=device)
    view = whole[offset:].view(64, 64)
    whole.untyped_storage().resize_(size)
    return view


WITHOUT_MEMORY = {
    "a wrapper": Hollow,
    "freed": lambda device: shrunk(device, 0, 0),
    "a view of freed storage": lambda device: shrunk(device, 4096, 0),
    "shrunk": lambda device: shrunk(device, 0, 4 * 64 * 64 - 1),
    "meta": lambda device: torch.ones(64, 64, device="meta"),
}


@pytest.mark.parametrize("kind", WITHOUT_MEMORY)
def test_tensors_without_plain_memory_are_refused(device, kind):
    bad, good = WITHOUT_MEMORY[kind](device), torch.ones(64, 64, device=device)
    layer = operators.swap_linear(nn.Linear(64, 64, device=device))
    calls = [
        lambda: tilemma.matmul(bad, good),
        lambda: tilemma.matmul(good, bad),
        lambda: tilemma.matmul(good, good, out=bad),
        lambda: tilemma.matmul(good, good, scale_b=bad, block_b=(1, 1)),
        lambda: tilemma.pack(bad),
        lambda: tilemma.quantize(bad, "fp8"),
        lambda: operators.matmul(good, bad),
        lambda: layer(bad),
    ]
    for call in calls:
        with pytest.raises(tilemma.Error):
            call()


def test_results_are_pytorchs_own(device):
    a = torch.ones(4, 4, device=device)
    for y in [tilemma.matmul(a, a), operators.matmul(a, a)]:
        assert y.resize_(64, 64)[0, 0] == 4


def test_jax_gets_the_type_that_it_asks_for_or_an_error():
    jax = pytest.importorskip("jax")
    a = jax.numpy.full((2, 2), 1 + 2**-20)
    with pytest.raises(tilemma.Error, match="float64"):
        tilemma.matmul(a, a, out_dtype="f64")
    with pytest.raises(tilemma.Error, match="immutable"):
        tilemma.matmul(a, a, out=a + 1)
    for transform in [jax.jit, jax.grad]:
        with pytest.raises(tilemma.Error):
            transform(lambda x: tilemma.matmul(x, x).sum())(a)
    with jax.enable_x64():
        assert np.asarray(tilemma.matmul(a, a, out_dtype="f64"))[0, 0] == 2 * (1 + 2**-20) ** 2


@needs_gpu
def test_cuda_record_stream_protects_a_result():
    a, side = torch.ones(1024, 1024, device="cuda"), torch.cuda.Stream()
    kept, y = torch.full_like(a, -1).copy_(a), operators.matmul(a, a)
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(DELAY)
        kept.copy_(y)
    y.record_stream(side)
    address = y.data_ptr()
    del y
    others = [torch.full_like(a, -1) for _ in range(4)]
    assert address not in [x.data_ptr() for x in others]
    torch.cuda.synchronize()
    assert kept.eq(1024).all()


@needs_gpu
def test_cuda_memory_comes_from_pytorch():
    one = torch.ones(1, 1, device="cuda", dtype=torch.bfloat16)
    with pytest.raises(torch.cuda.OutOfMemoryError):
        operators.matmul(one.expand(1 << 19, 1), one.expand(1, 1 << 19))
    a, b = one.new_ones(8192, 1025), one.new_ones(1025, 64)  # an odd pitch is copied
    torch.cuda.reset_peak_memory_stats()
    y = operators.matmul(a, b, out_dtype=torch.float32)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() >= a.nbytes
    assert y.eq(1025).all()


@needs_gpu
@pytest.mark.parametrize(
    ("weights", "block"),
    [("int8", None), ("fp8", None), ("fp8", (128, 128)), ("mxfp4", None), ("nvfp4", None),
     ("int4", None)],
)  # fmt: skip
def test_cuda_gradients_make_no_copy_of_the_weights(weights, block):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")
    stock = nn.Linear(4096, 2048, device="cuda", dtype=torch.bfloat16)
    layer = operators.swap_linear(stock, weights=weights, block=block)
    x = torch.randn(40, 4096, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    y = layer(x)
    gradient = torch.randn_like(y)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    (found,) = torch.autograd.grad(y, x, gradient)
    assert torch.cuda.max_memory_allocated() - before < 4096 * 2048 // 2
    assert error(found, gradient.double() @ layer.weight.double()) < 2**-7


@needs_gpu
def test_cuda_streams_of_two_libraries_are_ordered():
    cupy = pytest.importorskip("cupy")
    a, b = cupy.ones((256, 256), cupy.float32), torch.zeros(256, 256, device="cuda")
    tilemma.matmul(a, b), b.fill_(0), torch.cuda._sleep(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY)
        assert float(tilemma.matmul(a, b.fill_(1))[0, 0]) == 256
        torch.cuda._sleep(DELAY)
        y = tilemma.matmul(b, a)
    with cupy.cuda.Stream(non_blocking=True):
        a.fill(5)  # too early, unless the product has read it
    torch.cuda.synchronize()
    assert y.eq(256).all()


@needs_gpu
def test_cuda_results_are_ready_for_jax():
    jnp = pytest.importorskip("jax.numpy")
    a = jnp.ones((4096, 4096), jnp.float32)
    for factor in range(1, 6):
        assert float((tilemma.matmul(a, a * factor) * 2).min()) == 2 * 4096 * factor


@needs_gpu
def test_cuda_captures_survive_a_dropped_packed():
    a = torch.ones(256, 256, device="cuda", dtype=torch.bfloat16)
    packed, graph = tilemma.pack(a), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        del packed
        gc.collect()
        y = tilemma.matmul(a, a)
    graph.replay()
    assert y.eq(256).all()

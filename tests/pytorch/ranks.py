"""What each process of test_torch_distributed.py runs: torchrun ranks.py DEVICE"""

import copy
import datetime
import importlib
import os
import sys

import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from twins import error, operators, torch, twins

nn = torch.nn
DEVICE = sys.argv[1]
CASES = [(None, None), ("int8", None), ("fp8", (32, 32)), ("mxfp4", None), ("nvfp4", None)]


def network(seed=0, dtype=torch.float32, middle=192):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(96, middle), nn.Tanh(), nn.Linear(middle, 71)).to(DEVICE, dtype)


def whole(x):
    return x.full_tensor() if isinstance(x, DTensor) else x


def formats(model):
    return [entry.weights for entry in operators.report(model)]


def assert_same_step(model, stock, x):
    results = []
    for own in (model, stock):
        own.zero_grad()
        y = whole(own(given := x.clone().requires_grad_()))
        y.square().sum().backward()
        results.append(
            [y, given.grad, *(whole(p.grad) for p in own.parameters() if p.requires_grad)]
        )
    for found, expected in zip(*results, strict=True):
        assert error(found, expected) < 1e-5


def tensor_parallel(mesh, weights, block):
    x = torch.ones(2, 5, 96, device=DEVICE).cumsum(1).cumsum(2).sin()
    for middle in [192, 200, 101]:  # shards that end with a block, within one, and within a byte
        plan = {"0": ColwiseParallel(use_local_output=False), "2": RowwiseParallel()}
        first, stock = twins(network(middle=middle), weights, block=block)
        second = parallelize_module(network(middle=middle), mesh, plan)
        parallelize_module(first, mesh, plan)
        operators.swap_linear(second, weights=weights, block=block)
        for model in (first, second):
            by_rows = "float32" if weights == "nvfp4" and mesh.size() > 1 else weights
            assert middle != 192 or formats(model) == [weights or "float32", by_rows or "float32"]
            assert_same_step(model, stock, x)
            state = model.state_dict()
            assert torch.equal(state["2.weight"].full_tensor(), stock[2].weight)
            before = formats(model)
            model.load_state_dict(state)
            assert formats(model) == before


def fixed_point(mesh, weights, block):
    """A layer that is sharded along K has the bits of one process."""
    policy = "fixed_point=on"
    x = torch.ones(2, 5, 96, device=DEVICE).cumsum(1).cumsum(2).sin()
    plan = {"0": ColwiseParallel(use_local_output=False), "2": RowwiseParallel()}
    for dtype, middle in [(torch.float32, 192), (torch.bfloat16, 384), (torch.float64, 2)]:
        if weights and middle == 2:  # where a third process has nothing
            continue
        own = operators.swap_linear(network(0, dtype, middle), policy, weights=weights, block=block)
        own[1] = nn.ReLU()  # PyTorch's tanh depends on where in a vector a value lies
        model = parallelize_module(copy.deepcopy(own), mesh, plan)
        if formats(model) != formats(own):  # its shards hold the dequantised values
            own[2].weight = nn.Parameter(own[2].weight.dequantize(), requires_grad=False)
        with torch.no_grad():
            assert torch.equal(model(x.to(dtype)), own(x.to(dtype))), (weights, dtype)
        if dtype == torch.float32:
            assert_same_step(model, own, x)


def placements_of_a_product(mesh, weights, block):
    if weights:
        return
    torch.manual_seed(0)
    choices = [Replicate(), Shard(0), Shard(1), Shard(2)]
    for shape in [(7, 5), (3, 7, 5)]:
        given = [
            torch.randn(own, device=DEVICE).requires_grad_() for own in [(3, 4, 7), shape, (5,)]
        ]
        y = given[0] @ given[1] + given[2]
        expected = [y, *torch.autograd.grad(y.square().sum(), given)]
        for of_a in choices:
            for of_b in choices[: len(shape) + 1]:
                places = of_a, of_b, Replicate()
                own = [distribute_tensor(x, mesh, [p]) for x, p in zip(given, places, strict=True)]
                y = operators.matmul(*own[:2], bias=own[2]).full_tensor()
                found = [y, *map(whole, torch.autograd.grad(y.square().sum(), own))]
                assert max(map(error, found, expected)) < 1e-5, places


def data_parallel(mesh, weights, block):
    """The ranks start from different weights, and must end with rank 0's.

    DDP sends small weights as values, and an encoded weight stays quantised only for its own.
    """
    for dtype in [torch.float32, torch.bfloat16]:
        model, first = (
            operators.swap_linear(network(seed, dtype), weights=weights, block=block)
            for seed in (0 if weights == "nvfp4" else dist.get_rank(), 0)
        )
        wrapped = nn.parallel.DistributedDataParallel(model)
        assert formats(model) == formats(first)
        x = torch.randn(dist.get_world_size(), 4, 96, device=DEVICE, dtype=dtype)
        assert torch.equal(wrapped(x[dist.get_rank()]).detach(), first(x[dist.get_rank()]))
        wrapped(x[dist.get_rank()]).square().mean().backward()
        first(x).square().mean().backward()
        assert error(model[0].bias.grad, first[0].bias.grad) < 20 * torch.finfo(dtype).eps
    layer, other = (
        operators.swap_linear(network(seed)[0], weights=weights, block=block)
        for seed in (dist.get_rank(), 0)
    )
    dist.broadcast(layer.weight.data.view(-1), 0)
    assert torch.equal(layer.weight, other.weight)
    assert formats(layer) == formats(other)


def fully_sharded(mesh, weights, block):
    fsdp = importlib.import_module("torch.distributed._composable.fsdp")
    model, stock = twins(network(), weights, block=block)
    narrow, later, values = copy.deepcopy(model), copy.deepcopy(stock), stock[2].weight.clone()
    policy = fsdp.MixedPrecisionPolicy(param_dtype=torch.bfloat16)
    fsdp.fully_shard(narrow, mesh=mesh, mp_policy=policy)
    for own in (model, later, stock):
        for module in (own[0], own[2], own):
            fsdp.fully_shard(module, mesh=mesh)
    operators.swap_linear(later)
    x = torch.randn(4, 96, device=DEVICE)
    for own in [model, later] * 2:
        assert_same_step(own, stock, x)
        assert all(entry.taken for entry in operators.report(own))
    assert error(narrow(x), stock(x)) < 0.01
    state = model.state_dict()
    assert torch.equal(state["2.weight"].full_tensor(), values)
    model.load_state_dict(state)
    assert formats(model) == [weights or "float32"] * 2
    assert_same_step(model, stock, x)


if DEVICE == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(
    "nccl" if DEVICE == "cuda" else "gloo", timeout=datetime.timedelta(minutes=2)
)
processes = init_device_mesh(DEVICE, (dist.get_world_size(),))
for check in [tensor_parallel, fixed_point, placements_of_a_product, data_parallel, fully_sharded]:
    for case in CASES:
        check(processes, *case)
    if dist.get_rank() == 0:
        print("passed:", check.__name__, flush=True)
dist.barrier()
# The meshes keep gloo's threads alive, and one that frees a tensor while Python exits aborts it.
os._exit(0)

"""Shards two linear layers with DTensor, the first by columns and the second by rows.

    torchrun --nproc-per-node 2 examples/sharded_linear.py [--device cuda] [--weights fp8 mxfp4]

Tilemma multiplies each process's shards, which stay quantised, and torch.distributed does the rest:
with gloo on CPUs and NCCL on GPUs, and across machines with torchrun's own options.

Under batch_invariant a column's bits do not depend on its neighbours, so the first layer gives the
same bits as one process. The second adds the processes' rounded results, and so is only close.
With --policy fixed_point=on it adds exact sums instead, and the difference is 0.
"""

import argparse
import copy
import os
import sys

import tilemma.torch
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--weights", nargs="*", default=[], help="also try these: fp8 mxfp4")
    parser.add_argument("--policy", default="batch_invariant=on")
    options = parser.parse_args()
    if options.device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if options.device == "cuda" else "gloo")
    mesh = init_device_mesh(options.device, (dist.get_world_size(),))

    torch.manual_seed(0)
    all_right = True
    for weights in [None, *options.weights]:
        whole = nn.Sequential(nn.Linear(1024, 1536), nn.ReLU(), nn.Linear(1536, 1001))
        whole.to(options.device, torch.bfloat16)
        tilemma.torch.swap_linear(whole, options.policy, weights=weights)
        plan = {"0": ColwiseParallel(use_local_output=False), "2": RowwiseParallel()}
        sharded = parallelize_module(copy.deepcopy(whole), mesh, plan)

        x = torch.randn(40, 1024).to(options.device, torch.bfloat16)
        same = torch.equal(sharded[0](x).full_tensor(), whole[0](x))
        error = ((sharded(x) - whole(x)).float().norm() / whole(x).float().norm()).item()
        all_right &= same and error < 0.01
        held, total = (sum(x.bytes for x in tilemma.torch.report(own)) for own in (sharded, whole))
        if dist.get_rank() == 0:
            verdict = "the same bits as" if same else "DIFFERENT bits from"
            print(
                f"{weights or 'bf16'}: this process holds {held:,} of {total:,} bytes; the columns "
                f"have {verdict} one process, and the result is within {error:.1e} of it"
            )
    dist.barrier()  # lets gloo's threads release their tensors before Python exits
    dist.destroy_process_group()
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())

"""Shards a linear layer by columns: Tilemma multiplies, and torch.distributed gathers.

    torchrun --nproc-per-node 2 examples/sharded_linear.py [--device cuda] [--weights fp8]

It uses gloo on CPUs and NCCL on GPUs, and runs across machines with torchrun's own options. Under
batch_invariant a column's bits do not depend on its neighbours, so ranks with one kind of device
give the same bits as one process. Every rank checks that.
"""

import argparse
import os
import sys

import tilemma.torch
import torch
import torch.distributed as dist
from torch import Tensor, nn


class ColumnParallelLinear(nn.Module):
    """This rank's share of a layer's outputs. Shares are equal, and zeros fill the last."""

    def __init__(self, whole: nn.Linear) -> None:
        super().__init__()
        self.outputs = whole.out_features
        width = -(-self.outputs // dist.get_world_size())
        own = slice(dist.get_rank() * width, (dist.get_rank() + 1) * width)
        self.local = nn.Linear(
            whole.in_features, width, device=whole.weight.device, dtype=whole.weight.dtype
        )
        for name, share in self.local.named_parameters():
            rows = whole.get_parameter(name).data[own]
            share.data.zero_()[: len(rows)] = rows

    def forward(self, input: Tensor) -> Tensor:
        share = self.local(input)
        shares = [torch.empty_like(share) for _ in range(dist.get_world_size())]
        dist.all_gather(shares, share)
        return torch.cat(shares, dim=-1)[..., : self.outputs]


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--weights", nargs="*", default=[], help="also try these: fp8 mxfp4")
    options = parser.parse_args()
    if options.device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    else:  # the ranks on a machine share its cores
        ranks = int(os.environ["LOCAL_WORLD_SIZE"])
        tilemma.set_num_threads(max(tilemma.get_num_threads() // ranks, 1))
    dist.init_process_group("nccl" if options.device == "cuda" else "gloo")

    torch.manual_seed(0)
    all_same = True
    for weights in [None, *options.weights]:
        whole = nn.Linear(1024, 1001).to(options.device, torch.bfloat16)
        sharded = ColumnParallelLinear(whole)
        for model in [whole, sharded]:
            tilemma.torch.swap_linear(model, "batch_invariant=on", weights=weights)
        for rows in [1, 3, 40]:
            x = torch.randn(rows, 1024).to(options.device, torch.bfloat16)
            same = torch.equal(sharded(x).view(torch.int16), whole(x).view(torch.int16))
            all_same &= same
            if dist.get_rank() == 0:
                verdict = "the same bits as" if same else "DIFFERENT bits from"
                print(f"{weights or 'bf16'} weights, {rows} rows: {verdict} one process")
    dist.destroy_process_group()
    return 0 if all_same else 1


if __name__ == "__main__":
    sys.exit(main())

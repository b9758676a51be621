"""Fits a field to a made-up picture, with a share of each batch in each process.

torchrun --standalone --nproc-per-node 2 train_field.py
"""

import argparse
import math
import os

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

import gradiance.torch as gt


class Field(torch.nn.Module):
    """A hash grid and a small network, from points in the unit square to colours."""

    def __init__(self) -> None:
        super().__init__()
        table = gt.initial_table(2, 2, levels=8, log2_table_size=14, base_resolution=4, growth=1.6, seed=0)
        self.table = torch.nn.Parameter(table)
        self.weights = torch.nn.Parameter(gt.initial_weights(16, width=32, hidden_layers=2, outputs=3, seed=1))

    def forward(self, points: Tensor) -> Tensor:
        return gt.field(
            points,
            self.table,
            self.weights,
            levels=8,
            log2_table_size=14,
            base_resolution=4,
            growth=1.6,
            width=32,
            hidden_layers=2,
            outputs=3,
        )


def picture(points: Tensor) -> Tensor:
    """Rings, of another spacing in each channel."""
    return 0.5 + 0.5 * torch.sin((points - 0.5).norm(dim=1, keepdim=True) * points.new_tensor([20, 30, 45]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--batch", type=int, default=1 << 12, help="points for each process")
    parser.add_argument("--cpu", action="store_true", help="use the CPU even if there are GPUs")
    options = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("start it with torchrun")

    device = torch.device("cpu")
    if torch.cuda.is_available() and not options.cpu:
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.manual_seed(dist.get_rank())
    field = DistributedDataParallel(Field().to(device))
    adam = torch.optim.Adam(field.parameters(), lr=1e-2, betas=(0.9, 0.99), eps=1e-15)

    for step in range(1, options.steps + 1):
        points = torch.rand(options.batch, 2, device=device)
        loss = gt.loss(field(points), picture(points), penalty="l2")
        adam.zero_grad()
        loss.backward()
        adam.step()
        if dist.get_rank() == 0 and (step % 50 == 0 or step == options.steps):
            print(f"step {step}: {-10 * math.log10(loss.item()):.1f} dB")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

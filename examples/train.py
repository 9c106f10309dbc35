"""A small training loop, alone or on several ranks.

profstubs run --window step:10-20 examples/train.py
profstubs run -- torchrun --nproc-per-node 2 examples/train.py --slow-rank 1
profstubs report --by rank
"""

import argparse
import os
import time

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, Dataset

import profstubs as ps


class Waves(Dataset):
    def __len__(self):
        return 30 * 16

    @ps.annotate("load")
    def __getitem__(self, index):
        frequency = torch.tensor([1 + index % 7 / 7])
        return torch.sin(torch.linspace(0, 6, 64) * frequency), frequency


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--slow-rank", type=int, help="make this rank a straggler")
    slow_rank, rank = parser.parse_args().slow_rank, int(os.getenv("RANK", "0"))

    model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 1))
    if "RANK" in os.environ:
        distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters())

    for step, (inputs, targets) in enumerate(DataLoader(Waves(), 16, num_workers=1)):
        with ps.debug_info(step=step), ps.annotate("step"):
            with ps.annotate("prepare", inputs=inputs):
                inputs = inputs + 0.01 * torch.randn_like(inputs)
                if rank == slow_rank:
                    time.sleep(0.02)
            with ps.annotate("forward"):
                loss = nn.functional.mse_loss(model(inputs), targets)
            with ps.annotate("backward"):
                optimizer.zero_grad()
                loss.backward()
            with ps.annotate("optimize"):
                optimizer.step()
            ps.counter("loss", loss.item())

    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()

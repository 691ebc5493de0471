"""Data-parallel training, each rank on cores of its own beside its GPU.

    torchrun --nproc-per-node=8 examples/torch_bind.py

It runs unchanged under srun or mpiexec, given RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT.
"""

import os

import torch
import torch.distributed as distributed

import sysdetect
from sysdetect.plugin import format_cpu_list


def main() -> None:
    share = sysdetect.bind()
    torch.set_num_threads(share.threads or 1)
    device = torch.device("cpu") if share.device_index is None else torch.device("cuda", share.device_index)
    # NCCL refuses ranks that share a GPU.
    has_own_gpu = device.type == "cuda" and torch.cuda.device_count() >= int(os.getenv("LOCAL_WORLD_SIZE", 1))
    distributed.init_process_group("nccl" if has_own_gpu else "gloo")

    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 1).to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        inputs = torch.randn(256, 64, device=device)
        loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    place = f"CPUs {format_cpu_list(share.cpus)}, {torch.get_num_threads()} threads, {loss.device}"
    print(f"rank {share.rank}: {place}, loss {loss.item():.3f}\n", end="")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()

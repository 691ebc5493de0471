"""A small tool: it sizes a training job for the machine that it runs on."""

from typing import NamedTuple

import sysdetect

# Weights, gradients and Adam's state, in mixed precision.
BYTES_PER_PARAMETER = 16


class JobSize(NamedTuple):
    gpu_count: int
    loaders_per_gpu: int
    most_parameters: int


def size_job() -> JobSize:
    system = sysdetect.detect()
    gpus = [gpu for gpu in system.gpus if not gpu.integrated]
    memory = sum(gpu.memory_size or 0 for gpu in gpus) or system.cpu.usable_memory or 0
    loaders = (system.cpu.usable_cpu_count or 1) // max(len(gpus), 1)
    return JobSize(len(gpus), max(loaders - 1, 1), memory // BYTES_PER_PARAMETER)


if __name__ == "__main__":
    print(size_job())

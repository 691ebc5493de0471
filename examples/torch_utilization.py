"""A training step's share of the processor's peak rate, also called model FLOPs utilization (MFU)."""

import time
from collections.abc import Callable

import torch
from torch.utils.flop_counter import FlopCounterMode

import sysdetect

STEPS = 10


def time_step(step: Callable[[], None]) -> float:
    """Give the seconds of one step, after a first that warms up."""
    synchronize = torch.cuda.synchronize if torch.cuda.is_available() else torch.cpu.synchronize
    step()
    synchronize()
    start = time.perf_counter()
    for _ in range(STEPS):
        step()
    synchronize()
    return (time.perf_counter() - start) / STEPS


def main() -> None:
    system = sysdetect.detect()
    if torch.cuda.is_available():
        # PyTorch counts the devices of the runtime that it was built for, in that runtime's order.
        gpu = system.device_types["rocm" if torch.version.hip else "cuda"].devices[0]
        assert isinstance(gpu, sysdetect.Accelerator)
        name, peak, device, dtype, width = gpu.name, gpu.peak_matrix_bf16_rate, "cuda", torch.bfloat16, 8192
    else:
        name, peak, device, dtype, width = (
            system.cpu.name,
            system.cpu.peak_fp32_rate,
            "cpu",
            torch.float32,
            512,
        )

    layers = (torch.nn.Linear(width, width), torch.nn.GELU(), torch.nn.Linear(width, width))
    model = torch.nn.Sequential(*layers).to(device, dtype)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    inputs = torch.randn(2 * width, width, device=device, dtype=dtype)

    def step() -> None:
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()

    with FlopCounterMode(display=False) as counter:
        step()
    rate = counter.get_total_flops() / time_step(step)
    share = f"{rate / peak:.0%} of its peak of {peak / 1e12:.4g}" if peak else "and its peak is unknown"
    print(f"{name}: {rate / 1e12:.4g} TFLOP/s in {dtype}, {share}")


if __name__ == "__main__":
    main()

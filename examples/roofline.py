"""Each GPU's roofline, from its theoretical rates."""

import sysdetect
from sysdetect import Accelerator


def print_roofline(gpu: Accelerator) -> None:
    print(gpu.name)
    rates = {"FP32": gpu.peak_fp32_rate, "FP64": gpu.peak_fp64_rate, "BF16 matrix": gpu.peak_matrix_bf16_rate}
    for precision, rate in rates.items():
        if rate and (bandwidth := gpu.peak_memory_bandwidth):
            ceilings = f"{rate / 1e12:.1f} TFLOP/s, {bandwidth / 1e9:.0f} GB/s"
            print(f"  {precision}: {ceilings}, compute-bound from {rate / bandwidth:.1f} FLOP/byte")
        else:
            print(f"  {precision}: unknown")


def main() -> None:
    for gpu in sysdetect.detect().gpus:
        print_roofline(gpu)


if __name__ == "__main__":
    main()

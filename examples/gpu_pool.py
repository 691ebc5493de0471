"""A pool with a worker for each GPU, each on the cores beside its own."""

import multiprocessing
import time

import sysdetect
from sysdetect.plugin import format_cpu_list


def work(task: int) -> str:
    share = sysdetect.bind()  # The worker is placed already, and this returns its share.
    time.sleep(0.1)  # A real task would compute on the GPU at share.device_index.
    gpus = ", ".join(share.gpu_names) or "none"
    return f"worker {share.rank}: CPUs {format_cpu_list(share.cpus)}, GPUs {gpus}"


def main() -> None:
    workers = len(sysdetect.detect().gpus) or 1
    with multiprocessing.Pool(workers, initializer=sysdetect.pool_initializer(workers)) as pool:
        print(*sorted(set(pool.map(work, range(20 * workers), chunksize=1))), sep="\n")


if __name__ == "__main__":
    main()

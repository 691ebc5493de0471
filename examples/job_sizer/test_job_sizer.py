"""The tool's tests, on machines that its author need not own: `pytest examples/job_sizer`."""

import subprocess
import sys

import job_sizer
import pytest

from sysdetect.testing import use_machine


@pytest.mark.parametrize(
    ("sample", "gpus", "loaders", "billions"),
    [("gpu-server", 8, 15, 75), ("amd-server", 8, 15, 103), ("laptop", 1, 21, 0.54)],
)
def test_the_size(sample: str, gpus: int, loaders: int, billions: float) -> None:
    with use_machine(f"sample:{sample}"):
        assert job_sizer.size_job() == pytest.approx((gpus, loaders, billions * 1e9), rel=0.01)


def test_the_command() -> None:
    with use_machine("sample:gpu-server"):
        assert "gpu_count=8" in subprocess.check_output([sys.executable, job_sizer.__file__], text=True)

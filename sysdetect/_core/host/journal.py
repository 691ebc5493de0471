"""What one detector has told and met, for the core to judge afterwards."""

import errno
from typing import NamedTuple

from ..base.trace import Trace
from ..model.devices import Device
from ..model.status import Advice, Shortage, Status, Unavailable

# With these the kernel says that it has no such value, which is no problem.
_ABSENT = {errno.ENOTDIR, errno.EINVAL, errno.ENODEV, errno.EOPNOTSUPP, errno.EBUSY}
_MOST_FILE_PROBLEMS = 10


class Hidden(NamedTuple):
    device: Device
    # The variable that hides it. Without one, it is closed to the process.
    mask: str | None = None


class Lost(NamedTuple):
    """A device that its driver counts, and that does not answer."""

    reason: str
    error: str | None = None


class Journal:
    def __init__(self, trace: Trace | None = None) -> None:
        self.trace = trace
        # Each problem, and whether it is a fault.
        self.problems: dict[Advice, bool] = {}
        self.reasons: dict[str, str] = {}
        self.file_problem_count = 0
        self.hidden: list[Hidden] = []
        self.lost: list[Lost] = []
        # Whether the detector has seen the devices that its mask hides, and the masks that it has reported.
        self.has_seen_unmasked = False
        self.reported_masks: set[str] = set()
        self.libraries: list[str] = []
        self.missing_libraries: list[str] = []
        self.shortage: Shortage | None = None
        self.is_closed = False

    @property
    def first_fault(self) -> Advice | None:
        return next((advice for advice, is_fault in self.problems.items() if is_fault), None)

    def check_open(self) -> None:
        if self.is_closed:
            raise Unavailable(Status.TIMED_OUT, "the detection is over")

    def report(self, advice: Advice, *, is_fault: bool = False) -> None:
        self.check_open()
        self.problems.setdefault(advice, is_fault)

    def report_unreadable(self, path: str, error: Exception) -> None:
        """Note a file that cannot be read. Raises `Shortage` if the process is out of descriptors."""
        if isinstance(error, FileNotFoundError):
            return
        if shortage := Shortage.from_error(error):
            self.shortage = shortage
            raise shortage
        if not isinstance(error, OSError):
            self.report_file(f"cannot read {path!r}: {error}")
        elif error.errno not in _ABSENT:
            self.report_file(f"cannot read {path[:200]}: {error.strerror}")

    def report_file(self, problem: str) -> None:
        """Note a bad file, up to a limit, since one tends to have a twin for every CPU."""
        self.file_problem_count += 1
        is_one_too_many = self.file_problem_count > _MOST_FILE_PROBLEMS
        self.report(Advice.of("more files are unreadable or garbled" if is_one_too_many else problem))

"""A detector's access to files, and the journal of what it has met and told, which the core judges."""

import errno
import os
import time
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from ..base.trace import Trace
from ..model.devices import Device
from ..model.status import Advice, Shortage, Status, Unavailable, add_reason
from .tree import Tree

# With these the kernel says that it has no such value, which is no problem.
_ABSENT = {errno.ENOTDIR, errno.EINVAL, errno.ENODEV, errno.EOPNOTSUPP, errno.EBUSY}
_MOST_FILE_PROBLEMS = 10
T = TypeVar("T")
R = TypeVar("R")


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


class Files:
    """Gives None for a file that cannot be had. Raises only after the deadline, or without descriptors."""

    def __init__(self, tree: Tree, journal: Journal) -> None:
        self._tree = tree
        self._journal = journal
        self._read, self._list = self._traced("read", tree.read), self._traced("list", tree.list)

    @property
    def system(self) -> str:
        """The host's operating system: `linux`, `windows`, `macos`, or another's name such as `freebsd`."""
        return self._tree.system

    def ask(self, path: str, function: Callable[[], bytes]) -> bytes | None:
        """Make a call of the operating system, for what no file tells.

        A capture keeps the answer as the file `path`, and under a sysroot that file is read in the place
        of the call. An OSError is a problem, and gives None.
        """
        self._journal.check_open()
        try:
            return self._traced("ask for", self._tree.answer)(path, function)
        except (OSError, ValueError) as error:
            if self._tree.is_live and not Shortage.from_error(error):
                self.report(f"the system did not answer for {path.lstrip('/')}: {error}")
            else:
                self._journal.report_unreadable(path, error)
            return None

    def read(self, path: str, *, omit: str | None = None) -> str | None:
        """A file's text, stripped. Captures leave out what the regular expression `omit` matches."""
        return self.parse(path, str, omit=omit)

    def parse(self, path: str, parser: Callable[[str], T], *, omit: str | None = None) -> T | None:
        """A file's value. If the parser raises ValueError, the file is reported as garbled."""
        self._journal.check_open()
        try:
            data = self._read(os.fspath(path), omit)
        except (OSError, ValueError) as error:
            self._journal.report_unreadable(path, error)
            return None
        try:
            # Some kernels end their CPU masks with a NUL.
            return parser(data.decode("utf-8", "replace").rstrip("\0\n").strip())
        except ValueError as error:
            self._journal.report_file(f"{path} is garbled: {str(error)[:100]}")
            return None

    def listdir(self, path: str, prefix: str = "") -> list[str]:
        """The sorted names in a folder that start with a prefix."""
        self._journal.check_open()
        try:
            return sorted(self._list(os.fspath(path), prefix))
        except (OSError, ValueError) as error:
            self._journal.report_unreadable(path, error)
            return []

    def numbered(self, path: str, prefix: str = "") -> list[int]:
        """The sorted numbers of a folder's entries such as `cpu0` and `cpu12`."""
        suffixes = [name.removeprefix(prefix) for name in self.listdir(path, prefix)]
        return sorted(map(int, filter(str.isdecimal, suffixes)))

    def exists(self, path: str) -> bool:
        self._journal.check_open()
        try:
            return self._tree.exists(os.fspath(path))
        except (OSError, ValueError):
            return False

    def real_path(self, path: str) -> str | None:
        """Follow the links of a path, as to a device's place in the tree of buses."""
        self._journal.check_open()
        try:
            return self._tree.real_path(os.fspath(path))
        except (OSError, ValueError):
            return None

    def link_name(self, path: str) -> str | None:
        """The last name of a link's target, such as a device's driver."""
        place = self.real_path(path)
        return place and place.rpartition("/")[2]

    def report(
        self, problem: str, next_step: str | None = None, *, is_fault: bool = False, explains: str = ""
    ) -> None:
        """Add to the type's `problems`. A fault also makes `doctor` exit 1.

        `explains` names the attributes that it leaves unknown, as in "socket* cores_per_socket".
        """
        self._journal.report(advice := Advice.of(problem, next_step), is_fault=is_fault)
        self.explain(explains, advice.reason)

    def explain(self, attributes: str, reason: str) -> None:
        """Say why attributes are unknown where nothing is wrong. It adds nothing to the type's `problems`."""
        self._journal.check_open()
        add_reason(self._journal.reasons, attributes, reason)

    def _traced(self, verb: str, call: Callable[[str, Any], T]) -> Callable[[str, Any], T]:
        """Wrap a call of the tree, so that it is traced if it answers."""
        if not (trace := self._journal.trace):
            return call

        def traced(path: str, argument: object) -> T:
            began, answer = time.monotonic(), call(path, argument)
            trace(f"{verb} {path}", began)
            return answer

        return traced


class SharedFiles(Files):
    """Files that several types of a detection need. Each is read once, and so all get the same values."""

    def __init__(self, tree: Tree, journal: Journal, known: dict[Hashable, Any]) -> None:
        super().__init__(tree, journal)
        self._known = known

    def parse(self, path: str, parser: Callable[[str], T], *, omit: str | None = None) -> T | None:
        return self.once((path, parser), lambda files: Files.parse(files, path, parser, omit=omit))

    def once(self, key: Hashable, read: Callable[..., R], *args: object) -> R:
        """Keep what `read` makes of these files, unless it met problems, which each type must have too."""
        if key in self._known:
            return self._known[key]  # type: ignore[no-any-return]
        problem_count, value = self._journal.file_problem_count, read(self, *args)
        if self._journal.file_problem_count == problem_count:
            self._known[key] = value
        return value

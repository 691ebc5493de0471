"""A detector's access to files."""

import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from ..model.status import Advice, Shortage
from .journal import Journal
from .tree import Tree

T = TypeVar("T")
R = TypeVar("R")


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
            data = self._read(path, omit)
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
            return sorted(self._list(path, prefix))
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
            return self._tree.exists(path)
        except (OSError, ValueError):
            return False

    def real_path(self, path: str) -> str | None:
        """Follow the links of a path, as to a device's place in the tree of buses."""
        self._journal.check_open()
        try:
            return self._tree.real_path(path)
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
        for pattern in Advice.of(explains).reason.split():
            self._journal.reasons.setdefault(pattern, advice.reason)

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

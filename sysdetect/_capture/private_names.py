"""Hiding MAC addresses and home folders in a capture, alike in paths and in what files hold."""

import os
import re
from collections.abc import Iterable

from .._host.tree import Tree

# udev names an adapter that has no place on a bus after its MAC address.
_MAC_NAME = re.compile(r"(?<=en|wl|ww)x([0-9a-f]{12})")
_USUAL_HOME = r"(?:/home\w*|/[Uu]sers|\\Users)[/\\][^/\\\0:;\n]+"
_OWN_FOLDERS = ("/sys/", "/proc/", "/dev/")


class Anonymiser:
    def __init__(self, tree: Tree, places: Iterable[str]) -> None:
        # In their order, since interfaces are listed by name.
        addresses = sorted({address for place in places for address in _MAC_NAME.findall(place)})
        self._aliases = {address: f"x02{number:010x}" for number, address in enumerate(addresses)}
        homes, users = (
            _values(tree, names) for names in (("HOME", "USERPROFILE"), ("USER", "LOGNAME", "USERNAME"))
        )
        homes = {home.rstrip("/") for home in homes} - {""}
        users = (users | {os.path.basename(home) for home in homes}) - {"root"}
        own = [rf"(?<![\w.-]){re.escape(home)}(?![\w.-])" for home in sorted(homes, reverse=True)]
        self._home = re.compile("|".join([*own, _USUAL_HOME]))
        # Scratch and project folders are named after their users too.
        self._user = re.compile(
            "|".join(rf"(?<=[/\\]){re.escape(name)}(?![\w-])" for name in users) or "(?!)"
        )

    def place(self, place: str) -> str:
        return self._without_macs(
            place if f"{place}/".startswith(_OWN_FOLDERS) else self._without_users(place)
        )

    def content(self, place: str, data: bytes) -> bytes:
        if place.endswith(".bin"):
            return data
        text = self._without_macs(os.fsdecode(data))
        is_users = place.endswith("/environ") or not place.startswith(_OWN_FOLDERS)
        return os.fsencode(self._without_users(text) if is_users else text)

    def _without_macs(self, text: str) -> str:
        return _MAC_NAME.sub(lambda match: self._aliases.get(match[1], "x020000000000"), text)

    def _without_users(self, text: str) -> str:
        return self._user.sub("user", self._home.sub("/home/user", text))


def _values(tree: Tree, names: Iterable[str]) -> set[str]:
    """Read variables of this process and of the sysroot's, without adding them to the capture."""
    return {value for name in names for value in (os.environ.get(name), Tree.getenv(tree, name)) if value}

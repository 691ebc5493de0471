"""Differences as a few readable lines."""

import re
from collections.abc import Iterable, Iterator

from .._core.base.groups import alike
from .._core.base.record import Attr, keys_of
from .._core.base.text import humanize_attribute, listed, shorten
from .._core.model.answers import Difference
from .._core.model.pci import PciCard

_INDEX = re.compile(r"\.\d+(?=\.|$)")
_VALUE_WIDTH = 60
_MOST_NAMES = 8


def difference_lines(differences: Iterable[Difference]) -> Iterator[str]:
    """Write a line for each difference. The same attribute of many caches, nodes or devices takes one."""
    for group in alike(differences, lambda difference: _INDEX.sub(".*", difference.path)):
        for same in alike(group, _change) if group[0].device else [group]:
            yield _describe(same) + _name_devices(same)


def _describe(group: list[Difference]) -> str:
    first, change = group[0], _change(group[0])
    if len(group) == 1:
        return f"{first.path}: {change}"
    if all(_change(other) == change for other in group):
        return f"{_INDEX.sub('.*', first.path)}: {change} ({len(group)} times)"
    return f"{first.path}: {change} (and {len(group) - 1} more of its kind)"


def _name_devices(group: list[Difference]) -> str:
    changed = list(dict.fromkeys(difference.device for difference in group if difference.device))
    parts = {"on": changed, "gone:": group[0].gone, "new:": group[0].new}
    return "".join(f"; {word} {listed(list(names), _MOST_NAMES)}" for word, names in parts.items() if names)


def newly_known_note(baseline: str, paths: Iterable[str]) -> str:
    names = list(dict.fromkeys(_INDEX.sub(".*", path) for path in paths))
    return f"note: not compared, as {baseline} does not know them: {listed(names, _MOST_NAMES)}"


def _change(difference: Difference) -> str:
    before, after = difference.before, difference.after
    if _is_word_list(before) and _is_word_list(after) and set(before) != set(after):
        words = [f"-{word}" for word in before if word not in after]
        words += [f"+{word}" for word in after if word not in before]
        return shorten(" ".join(words), 2 * _VALUE_WIDTH)
    key: Attr[object] = Attr(name=difference.path.rpartition(".")[2], unit=difference.unit)
    key = keys_of(PciCard).get(key.name, key) if key.name in ("device_id", "class_code") else key
    sides = [humanize_attribute(value, key) for value in (before, after)]
    if sides[0] == sides[1]:  # The short form hides what differs.
        sides = [repr(before), repr(after)]
    return " -> ".join(shorten(side, _VALUE_WIDTH) for side in sides)


def _is_word_list(value: object) -> bool:
    return isinstance(value, tuple) and all(isinstance(item, str) for item in value)

"""Made-up systems, written as the snapshots that third-party accelerator plugins would leave."""

import json

import sysdetect
from sysdetect._formats.snapshots.declarations import InstalledDeclarations
from sysdetect._formats.snapshots.document import to_json, to_system

from . import DATA

SAMPLES = sorted((DATA / "format-1").glob("*.json"))
_DECLARATION = {"extends": "Accelerator"}


def document_of(root):
    return json.loads(to_json(sysdetect.detect(sysroot=root)))


def with_accelerators(document=None, **types):
    """Each keyword is a type's name, and its value the list of that type's devices."""
    document = document or {"format": 1, "host": {}, "device_types": {}}
    for name, devices in types.items():
        document["device_types"][name] = {"status": "ok", "devices": devices, "declaration": _DECLARATION}
    return loaded(json.dumps(document))


def loaded(text):
    return to_system(json.loads(text), InstalledDeclarations(15))


def gpu(name="GPU", **attributes):
    return {"name": name, "kind": "gpu", **attributes}


def with_cpu(**attributes):
    return json.dumps({"format": 1, "device_types": {"cpu": {"status": "ok", "devices": [attributes]}}})


def is_within(old, new):
    """Whether all that one document says stands in the other."""
    if isinstance(old, dict):
        return all(name in new and is_within(value, new[name]) for name, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return (type(old), old) == (type(new), new)

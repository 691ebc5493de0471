"""`Library`, against a C library."""

import sys
from ctypes import Structure, c_double, c_float, c_int32, c_uint32, c_uint64, c_void_p, sizeof

import pytest

from support.drivers import build
from sysdetect.driver import Library
from sysdetect.testing import detect_with

_SOURCE = """
#include <stdint.h>
struct info { uint32_t size; int32_t number; };
int echo(void *handle, uint64_t *out) { return *out = (uint64_t)handle, 0; }
int echo_int(int32_t number, int32_t *out) { return *out = number, 0; }
int scale(double factor, float offset, double *out) { return *out = 2 * factor + offset, 0; }
const char *error_text(int status) { return status ? "no such card" : 0; }
int get_info(struct info *out) { return out->number = 7, out->size != sizeof *out; }
int handles(uint32_t *count, void **out) { return *count = 1, out ? *out = (void *)0x7f0012345678 : 0, 0; }
int list(uint32_t claimed, uint32_t given, int first_status, uint32_t *count, struct info *out) {
    if (!out) return *count = claimed, first_status;
    for (uint32_t i = 0; i < *count; i++) if (get_info(out + i)) return 1;
    return *count = given, !given;
}
"""


class Info(Structure):
    _fields_ = (("size", c_uint32), ("number", c_int32))

    def __init__(self):
        super().__init__(size=sizeof(self))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    (source := tmp_path_factory.mktemp("driver") / "driver.c").write_text(_SOURCE)
    return str(build(source))


@pytest.mark.parametrize("handle", [5, 2**31, 2**32 + 5, 0x7F0012345678, 2**64 - 1])
def test_a_handle_keeps_its_bits(path, handle):
    assert Library(path).get("echo", handle, c_uint64) == handle


def test_a_small_int_keeps_its_sign(path):
    assert Library(path).get("echo_int", -5, c_int32) == -5


def test_a_structure_sets_its_own_size(path):
    assert Library(path).get("get_info", Info) == {"size": 8, "number": 7}


@pytest.mark.parametrize(
    ("claimed", "given", "first_status", "count"),
    [(3, 3, 0, 3), (3, 2, 0, 2), (2, 9, 0, 2), (2, 2, 7, 2), (0, 0, 0, 0), (0, 0, 7, None), (2, 0, 0, None)],
)
def test_a_counted_list(path, claimed, given, first_status, count):
    expected = None if count is None else [{"size": 8, "number": 7}] * count
    assert Library(path).get_list("list", claimed, given, first_status, of=Info) == expected


def test_lists_of_handles_missing_functions_and_absurd_counts(path):
    library = Library(path)
    assert library.get_list("handles", of=c_void_p) == [0x7F0012345678]
    assert library.get_list("nonesuch", of=c_void_p) is None
    with pytest.raises(ValueError, match="list claims 4294967295 items"):
        library.get_list("list", 2**32 - 1, 0, 0, of=Info)


def test_detect_with_runs_probes_if_given_an_environment(path, tmp_path, monkeypatch):
    source = """if True:
        import os
        from sysdetect import Device
        from sysdetect.plugin import Plugin, hookimpl

        def ask():
            return os.environ["ACME_NAME"]

        @hookimpl
        def sysdetect_plugin():
            return Plugin(record=Device)

        @hookimpl
        def sysdetect_detect(host):
            is_there = host.find_library(os.environ["ACME_LIBRARY"])
            return [Device(name=host.probe(ask).result(), vendor=host.read("/maker"))] if is_there else []
    """
    (tmp_path / "probing.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("ACME_LIBRARY", path)
    assert detect_with("probing", {}).status == "no_device"
    (device,) = detect_with("probing", {"/maker": "Acme"}, environment={"ACME_NAME": "Rocket"}).devices
    assert (device.name, device.vendor) == ("Rocket", "Acme")
    del sys.modules["probing"]


def test_floats_go_in_and_strings_come_out(path):
    library = Library(path)
    assert library.get("scale", 1.25, c_float(0.5), c_double) == 3.0
    assert [
        library.text(name, status) for name, status in (("error_text", 1), ("error_text", 0), ("eror", 1))
    ] == [
        "no such card",
        None,
        None,
    ]


def test_a_missing_function_differs_from_an_error(path):
    library = Library(path)
    assert (library.get("get_info", c_uint64), library.has("get_info"), library.last_status) == (
        None,
        True,
        1,
    )
    assert (library.get("get_nfo", Info), library.has("get_nfo"), library.last_status) == (None, False, None)

"""Acme's NPUs, a made-up accelerator."""

from collections.abc import Mapping
from typing import Any

from sysdetect import Accelerator, Attr, Link, Status
from sysdetect.plugin import Claim, Host, LinkKind, Plugin, attr, hookimpl, record

from ._probe import ask

MASK = "ACME_VISIBLE_DEVICES"


@record
class AcmeDevice(Accelerator):
    """One NPU. Its index is that of Acme's runtime."""

    tile_count: Attr[int | None] = attr("Matrix tiles", headline="{} tiles")


@hookimpl
def sysdetect_plugin() -> Plugin:
    cards = Claim(vendor_id=0x1F99, classes=(0x0B40,), kernel_drivers=("acme",), device_file="/dev/acme{}")
    return Plugin(
        record=AcmeDevice,
        vendor="Acme",
        title="Acme's runtime",
        noun="NPU",
        common=AcmeDevice(vendor="Acme", kind="other"),
        claims=(cards,),
        libraries={"linux": ("libacme.so.1",)},
        masks=(MASK,),
        variables=("ACME_",),
        links=(LinkKind(kind="acmelink", name="AcmeLink", symbol="AL"),),
        next_steps={Status.NO_DRIVER: "install acme-runtime"},
    )


@hookimpl
def sysdetect_detect(host: Host) -> list[AcmeDevice]:
    library = host.find_library()  # This loads nothing, and gives None under a sysroot.
    if library is None:
        return []
    return host.apply_mask(map(_device_of, host.probe(ask, library).result()))


def _device_of(answer: Mapping[str, Any] | None) -> AcmeDevice:
    if answer is None:  # It keeps its place, so that the later ones keep their indices.
        return AcmeDevice(available=False)
    link = Link(kind="acmelink", peer=answer["peer"], peer_kind="gpu", count=answer["link_count"])
    return AcmeDevice(
        name=answer["name"],
        pci_address=answer["address"],
        memory_size=answer["memory_size"],
        tile_count=answer["tile_count"],
        links=(link,) if link.count else (),
    )

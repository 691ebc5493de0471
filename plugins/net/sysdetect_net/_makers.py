"""What only an adapter's driver or its maker's marks tell."""

from sysdetect.plugin import Host, HwlocBackend

# These drivers' ports call themselves InfiniBand, Ethernet or nothing.
_LAYERS_OF_DRIVERS = {"efa": "EFA", "hfi1": "Omni-Path", "cxi_ss1": "Slingshot", "cxi_core": "Slingshot"}
# Cassini 1 and 2.
_SLINGSHOT_IDS = ("17db:0501", "1590:0371")
# The network functions of BlueField 1 to 4.
_DPU_IDS = ("15b3:a2d2", "15b3:a2d6", "15b3:a2d9", "15b3:a2dc", "15b3:a2df")
# The planes of a multi-plane port, which carry only management packets, are this and a number.
PLANE = "smi"
_SWITCH_MARK = "SMDL=SW_MNG"
# Vital product data holds serial numbers.
_BESIDE_THE_MARK = rf"(?s)\A.*?(?={_SWITCH_MARK}|\Z)|(?<={_SWITCH_MARK}).+"

# The same marks in hwloc's XML. It names no driver, so there a name or an id stands for one.
HWLOC_BACKENDS = (
    HwlocBackend(name=f"{PLANE}#", is_ignored=True),
    HwlocBackend(subtype="Slingshot", pci_ids=_SLINGSHOT_IDS, values={"link_layer": "Slingshot"}),
    HwlocBackend(pci_ids=_DPU_IDS, values={"purpose": "dpu"}),
    HwlocBackend(pci_ids=("1d0f:efa*",), values={"link_layer": _LAYERS_OF_DRIVERS["efa"]}),
    *(
        HwlocBackend(name=name, values={"link_layer": _LAYERS_OF_DRIVERS["hfi1"]})
        for name in ("hfi1*", "opa*")
    ),
)


def layer_and_purpose(
    host: Host, device: str | None, driver: str | None, layer: str | None
) -> tuple[str | None, str | None]:
    if device is None:
        return layer, None
    ids = ":".join((host.read(f"{device}/{name}") or "").removeprefix("0x") for name in ("vendor", "device"))
    layer = "Slingshot" if ids in _SLINGSHOT_IDS else _LAYERS_OF_DRIVERS.get(driver or "", layer)
    if (driver, layer) == ("mlx5_core", "InfiniBand") and _manages_switches(host, device):
        return layer, "switches"
    return layer, "dpu" if ids in _DPU_IDS else None


def _manages_switches(host: Host, device: str) -> bool:
    """Read the mark of a function that leads only to NVSwitches. Only root may, and it is slow."""
    if host.read(f"{device}/current_link_width") == "16" or host.denies(f"{device}/vpd"):
        return False
    return _SWITCH_MARK in (host.read(f"{device}/vpd", omit=_BESIDE_THE_MARK) or "")

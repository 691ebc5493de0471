"""What only an adapter's driver or its maker's marks tell."""

from sysdetect.plugin import Host

# These drivers' ports call themselves InfiniBand, Ethernet or nothing.
_LAYERS_OF_DRIVERS = {"efa": "EFA", "hfi1": "Omni-Path", "cxi_ss1": "Slingshot", "cxi_core": "Slingshot"}
# Cassini 1 and 2.
_SLINGSHOT_IDS = {("0x17db", "0x0501"), ("0x1590", "0x0371")}
# The network functions of BlueField 1 to 4.
_DPU_IDS = {("0x15b3", chip) for chip in ("0xa2d2", "0xa2d6", "0xa2d9", "0xa2dc", "0xa2df")}
_SWITCH_MARK = "SMDL=SW_MNG"
# Vital product data holds serial numbers.
_BESIDE_THE_MARK = rf"(?s)\A.*?(?={_SWITCH_MARK}|\Z)|(?<={_SWITCH_MARK}).+"


def layer_and_purpose(
    host: Host, device: str | None, driver: str | None, layer: str | None
) -> tuple[str | None, str | None]:
    if device is None:
        return layer, None
    ids = host.read(f"{device}/vendor"), host.read(f"{device}/device")
    layer = "Slingshot" if ids in _SLINGSHOT_IDS else _LAYERS_OF_DRIVERS.get(driver or "", layer)
    if (driver, layer) == ("mlx5_core", "InfiniBand") and _manages_switches(host, device):
        return layer, "switches"
    return layer, "dpu" if ids in _DPU_IDS else None


def _manages_switches(host: Host, device: str) -> bool:
    """Read the mark of a function that leads only to NVSwitches. Only root may, and it is slow."""
    if host.read(f"{device}/current_link_width") == "16" or host.denies(f"{device}/vpd"):
        return False
    return _SWITCH_MARK in (host.read(f"{device}/vpd", omit=_BESIDE_THE_MARK) or "")

"""The plugin interface: its hooks."""

from collections.abc import Iterable, Sequence

import pluggy

from ..host.host import Host
from ..model.devices import Device
from ..model.pci import PciCard
from ..model.plugin import Plugin
from ..model.status import Finding

# Raised when plugins gain something that an older core would not honour.
INTERFACE = 1

hookimpl = pluggy.HookimplMarker("sysdetect")
_hookspec = pluggy.HookspecMarker("sysdetect")


class Hooks:
    """A plugin implements the first two, and names only the arguments that it wants."""

    @_hookspec(firstresult=True)
    def sysdetect_plugin(self) -> Plugin | None:
        """Describe the device type."""

    @_hookspec(firstresult=True)
    def sysdetect_detect(self, host: Host) -> Iterable[Device] | None:
        """Give the devices that this process can use, or raise `Unavailable` with the reason."""

    @_hookspec(firstresult=True)
    def sysdetect_describe_card(self, host: Host, card: PciCard) -> Device | None:
        """Give what files tell of a claimed card that the driver does not list to this process."""

    @_hookspec(firstresult=True)
    def sysdetect_diagnose(self, host: Host, devices: tuple[Device, ...]) -> Iterable[Finding] | None:
        """Give findings for `doctor`. Runs after each detection, so that snapshots hold them."""

    @_hookspec(firstresult=True)
    def sysdetect_started_devices(self) -> Sequence[str] | None:
        """For `bind`, in the caller: None while its runtime has not yet read the masks. Start nothing.

        Else give the PCI addresses of the devices as that runtime counts them, or none if it does not tell.
        """

"""Running the plugins: all at once, each contained, under one deadline, and each ending in its handle."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Mapping
from importlib.util import find_spec
from typing import Any, NamedTuple

import attrs

from ..base.deadline import DEFAULT_TIMEOUT, Job, deadline_after, run_in_turns
from ..base.forks import HOOK_SECONDS, ForkDelay
from ..base.trace import trace_for
from ..host.bus import Bus
from ..host.files import Files, Journal
from ..host.host import Host
from ..host.machine import describe_machine
from ..host.product_names import ProductNames
from ..host.tree import Tree
from ..model.device_type import Declaration, DeviceType, declare, own_type_names
from ..model.devices import Device, Peripheral
from ..model.machine import Machine
from ..model.pci import PciCard
from ..model.plugin import Plugin
from ..model.status import Advice, Finding, NoRuntime, Shortage, Status, Unavailable
from ..probes.failures import CHECK_LOG, ProbeError
from ..probes.probes import Probes, Settings, stop_all
from .checker import DeviceChecker
from .loading import Loaded, check_value
from .mistakes import as_unavailable
from .outcome import Outcome, Withheld, settle
from .registry import entries_named

_NOT_LOADED = Plugin(record=Device)
# Lets a detector whose probe timed out still return what its other sources gave.
_GRACE_SECONDS = 0.6
_HOST_SECONDS = 0.2


class Detection:
    """Runs in a thread of its own. Whatever outcome it has by the deadline makes its handle."""

    def __init__(
        self, name: str, load: Callable[[], Loaded], bus: Bus, settings: Settings, timeout: float
    ) -> None:
        self.name = name
        self.loaded: Loaded | None = None
        self.journal = Journal(trace_for(name))
        self.probes = Probes(settings, self.journal.trace)
        self._load, self._bus = load, bus
        reason = f"the plugin did not answer within {float(timeout):g} s"
        self._outcome = Outcome(failure=Unavailable(Status.TIMED_OUT, reason, "allow a longer timeout"))

    def run(self) -> None:
        with ForkDelay(HOOK_SECONDS):
            try:
                self.loaded = self._load()
                self._run_hooks(self.loaded)
            except BaseException as error:  # A plugin's sys.exit() too ends only that plugin.
                self._outcome = Outcome(failure=as_unavailable(error))
            outcome, problems = self._outcome_so_far()
            is_faulty = any(problems.values()) or any(finding.is_fault for finding in outcome.findings)
            # Ranks must all see the same devices, sound or not.
            is_wanted = (bool(outcome.devices) and not is_faulty) or self.probes.settings.is_rank
            self.probes.finish_sharing(keep=is_wanted and not self.journal.is_closed)

    def handle(self) -> DeviceType:
        (devices, failure, hidden_devices, findings), problems = self._outcome_so_far()
        plugin = self.loaded.plugin if self.loaded else _NOT_LOADED
        status = failure.status if failure else Status.OK
        why = Advice(failure.reason, failure.next_step) if failure else Advice("")
        first = devices[0] if devices else None
        vendor_id = getattr(first, "vendor_id", None) if plugin.vendor_id is None else plugin.vendor_id
        handle = DeviceType(
            name=self.name,
            id=plugin.id,
            vendor=plugin.vendor or getattr(first, "vendor", None),
            vendor_id=vendor_id if type(vendor_id) is int else None,
            count=len(devices),
            status=status,
            message=str(why),
            is_withheld=status is Status.HIDDEN or isinstance(failure, Withheld),
            problems=tuple(map(str, problems)),
            next_steps={reason: step for reason, step in (why, *problems) if step},
            reasons=dict(self.journal.reasons) or None,
            findings=(*self._faults_among(problems), *findings),
            age=self.probes.age or 0.0,
            devices=devices,
            hidden_devices=hidden_devices,
        )
        return declare(handle, self.loaded.declaration if self.loaded else Declaration.of(Device))

    def open_host(self, plugin: Plugin) -> Host:
        return Host(self._bus, self.journal, self.probes, plugin)

    def _run_hooks(self, loaded: Loaded) -> None:
        if not loaded.plugin.title:
            loaded = loaded._replace(plugin=attrs.evolve(loaded.plugin, title=self.name))
        host = self.open_host(loaded.plugin)
        checker = DeviceChecker(host, self._bus, self.journal, self.probes, loaded)
        try:
            self._outcome = Outcome(checker.accept(ask_detector(loaded, host)))
        except NoRuntime:
            self._outcome = Outcome()
        except BaseException as error:
            self._outcome = Outcome(failure=as_unavailable(error))
        if self.journal.is_closed:
            return
        self._outcome, problems = settle(self._outcome, host, self._bus, self.journal, checker)
        for advice, is_fault in problems:
            self.journal.report(advice, is_fault=is_fault)
        try:
            told = loaded.hooks.sysdetect_diagnose(host=host, devices=self._outcome.devices)
            findings = check_value(tuple(checker.until_the_deadline(told or ())), tuple[Finding, ...])
            self._outcome = self._outcome._replace(findings=(*self._outcome.findings, *findings))
        except BaseException as error:
            with contextlib.suppress(Unavailable):
                host.report(f"its findings are missing: {as_unavailable(error)}")

    def _outcome_so_far(self) -> tuple[Outcome, dict[Advice, bool]]:
        """Give the outcome and the problems, unless this process has run short of something."""
        errors = (self.journal.shortage, *self.probes.errors)
        if shortage := next((error for error in errors if isinstance(error, Shortage)), None):
            return Outcome(failure=shortage), {}
        return self._outcome, dict(self.journal.problems)

    def _faults_among(self, problems: Mapping[Advice, bool]) -> list[Finding]:
        culprit = "probe" if any(isinstance(error, ProbeError) for error in self.probes.errors) else "driver"
        return [
            Finding.fault(f"a {culprit} is not working", advice.reason, advice.next_step or CHECK_LOG)
            for advice, is_fault in problems.items()
            if is_fault
        ]


def ask_detector(loaded: Loaded, host: Host) -> Iterable[object]:
    """Give the hook's own answer. It is not asked on a system that its runtime does not run on."""
    if loaded.plugin.libraries and host.system not in loaded.plugin.libraries:
        raise Unavailable(Status.NO_DEVICE, f"{loaded.plugin.title} does not run on {host.system}")
    for package in loaded.plugin.packages if host.is_live else ():
        if not find_spec(package.partition(".")[0]):
            next_step = (loaded.plugin.next_steps or {}).get(Status.NO_DRIVER) or f"install {package}"
            raise Unavailable(Status.NO_DRIVER, f"the Python package {package} is not installed", next_step)
    answer = loaded.hooks.sysdetect_detect(host=host)
    if not isinstance(answer, Iterable) or isinstance(answer, str | Mapping):
        raise Unavailable(Status.FAILED, f"sysdetect_detect returned {type(answer).__name__}, not devices")
    return answer


class Request(NamedTuple):
    """What to detect, and how. Without an environment, the tree is a sysroot."""

    # For each type, what loads its plugin.
    loaders: Mapping[str, Callable[[], Loaded]]
    reads_bus: bool = False
    environment: Mapping[str, str] | None = None
    timeout: float = DEFAULT_TIMEOUT
    isolate: bool = True
    max_age: float = 0
    is_rank: bool = False

    @classmethod
    def of_types(cls, *names: str, **how: Any) -> "Request":
        """Ask for these installed types; or, if none is named, for all of them and for the bus."""
        loaders = {entry.name: entry.load for entry in entries_named(names)}
        return cls(loaders=loaders, reads_bus=not own_type_names(names), **how)


def run_plugins(tree: Tree, request: Request) -> tuple[Machine, dict[str, DeviceType]]:
    deadline, bus, journal = deadline_after(request.timeout), Bus(tree), Journal(trace_for("host"))
    settings = Settings(request.environment, deadline, request.isolate, request.max_age, request.is_rank)
    detections = [Detection(*loader, bus, settings, request.timeout) for loader in request.loaders.items()]
    files, machine = Files(tree, journal), Machine()

    def describe_host() -> None:
        nonlocal machine
        # Without descriptors or time, what this does not reach stays unknown.
        with contextlib.suppress(Unavailable):
            machine = describe_machine(files, is_live=request.environment is not None)
        plugins = {each.name: each.loaded.plugin for each in detections if each.loaded}
        with contextlib.suppress(Unavailable):
            if request.reads_bus and (found := bus.cards(journal, plugins)) is not None:
                placed = [bus.placed(journal, card, plugins.values()) for card in found]
                machine = attrs.evolve(machine, pci_cards=_add_product_names(files, placed, handles.values()))

    try:
        # The CPU's turn comes last, while the others wait for their probes.
        ordered = sorted(detections, key=lambda detection: detection.name == "cpu")
        run_in_turns([Job(each.run, each.probes.is_waiting) for each in ordered], deadline + _GRACE_SECONDS)
        handles = {detection.name: detection.handle() for detection in detections}
        run_in_turns([Job(describe_host, threading.Event())], deadline + _GRACE_SECONDS + _HOST_SECONDS)
        return machine, handles
    finally:
        for each in (journal, *(detection.journal for detection in detections)):
            each.is_closed = True
        stop_all(detection.probes for detection in detections)


def _add_product_names(
    files: Files, cards: Iterable[PciCard], handles: Iterable[DeviceType]
) -> tuple[PciCard, ...]:
    """Name the cards. Only one that no type lists is looked up in pci.ids."""
    devices = (device for handle in handles for device in handle.devices if isinstance(device, Peripheral))
    listed, names = {device.pci_address: device.product_name for device in devices}, ProductNames(files)

    def name_of(address: str) -> str | None:
        return listed[address] if address in listed else names.at(address)

    return tuple(attrs.evolve(c, product_name=c.product_name or name_of(str(c.pci_address))) for c in cards)

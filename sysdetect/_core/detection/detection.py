"""One plugin's run, from loading it to its handle."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import attrs

from ..base.forks import HOOK_SECONDS, ForkDelay
from ..base.trace import trace_for
from ..host.bus import Bus
from ..host.host import Host
from ..host.journal import Journal
from ..model.device_type import Declaration, DeviceType, declare
from ..model.devices import Device
from ..model.plugin import Claim, Plugin
from ..model.status import Advice, Finding, Shortage, Status, Unavailable
from ..probes.failures import CHECK_LOG, ProbeError
from ..probes.probes import Probes, Settings
from .accounts import Accounts, Withheld
from .intake import DeviceChecker
from .loading import Loaded, as_unavailable, check_value

_NOT_LOADED = Plugin(record=Device)


class Result(NamedTuple):
    """How far a detection has come. It has either devices or a failure."""

    devices: tuple[Device, ...] = ()
    failure: Unavailable | None = None
    hidden_devices: tuple[Device, ...] = ()
    findings: tuple[Finding, ...] = ()


class Detection:
    """Runs in a thread of its own. Whatever result it has by the deadline makes its handle."""

    def __init__(
        self, name: str, load: Callable[[], Loaded], bus: Bus, settings: Settings, timeout: float
    ) -> None:
        self.name = name
        self.loaded: Loaded | None = None
        self.journal = Journal(trace_for(name))
        self.probes = Probes(settings, self.journal.trace)
        self._load, self._bus = load, bus
        reason = f"the plugin did not answer within {timeout:g} s"
        self._result = Result(failure=Unavailable(Status.TIMED_OUT, reason, "allow a longer timeout"))

    def run(self) -> None:
        with ForkDelay(HOOK_SECONDS):
            try:
                self.loaded = loaded = self._load()
                self._run_hooks(loaded)
            except BaseException as error:  # A plugin's sys.exit() too ends only that plugin.
                self._result = Result(failure=as_unavailable(error))
            result, problems = self._outcome()
            is_faulty = any(problems.values()) or any(finding.is_fault for finding in result.findings)
            # Ranks must all see the same devices, sound or not.
            is_wanted = (bool(result.devices) and not is_faulty) or self.probes.settings.is_rank
            self.probes.finish_sharing(keep=is_wanted and not self.journal.is_closed)
        self.probes.is_waiting.set()

    def _outcome(self) -> tuple[Result, dict[Advice, bool]]:
        """The result and the problems, unless this process has run short of something."""
        errors = (self.journal.shortage, *self.probes.errors)
        if shortage := next((error for error in errors if isinstance(error, Shortage)), None):
            return Result(failure=shortage), {}
        return self._result, dict(self.journal.problems)

    def handle(self) -> DeviceType:
        result, problems = self._outcome()
        culprit = "probe" if any(isinstance(error, ProbeError) for error in self.probes.errors) else "driver"
        faults = [
            Finding.fault(f"a {culprit} is not working", advice.reason, advice.next_step or CHECK_LOG)
            for advice, is_fault in problems.items()
            if is_fault
        ]
        plugin = self.loaded.plugin if self.loaded else _NOT_LOADED
        status = result.failure.status if result.failure else Status.OK
        why = Advice(result.failure.reason, result.failure.next_step) if result.failure else Advice("")
        first = result.devices[0] if result.devices else None
        vendor_id = getattr(first, "vendor_id", None) if plugin.vendor_id is None else plugin.vendor_id
        handle = DeviceType(
            name=self.name,
            id=plugin.id,
            vendor=plugin.vendor or getattr(first, "vendor", None),
            vendor_id=vendor_id if type(vendor_id) is int else None,
            count=len(result.devices),
            status=status,
            message=str(why),
            is_withheld=status is Status.HIDDEN or isinstance(result.failure, Withheld),
            problems=tuple(map(str, problems)),
            next_steps={reason: step for reason, step in (why, *problems) if step},
            reasons=dict(self.journal.reasons) or None,
            findings=(*faults, *result.findings),
            age=self.probes.age or 0.0,
            devices=result.devices,
            hidden_devices=result.hidden_devices,
        )
        return declare(handle, self.loaded.declaration if self.loaded else Declaration.of(Device))

    def open_host(self, loaded: Loaded) -> tuple[Host, DeviceChecker, Accounts]:
        def accounts_of(plugin: Plugin) -> Accounts:
            return Accounts(host, self._bus, self.journal, intake, plugin, self.name)

        def explain(vendor_id: int | None, runtime: str | None) -> Unavailable:
            own = loaded.plugin
            claims = own.claims if vendor_id is None else (Claim(vendor_id=vendor_id),)
            return accounts_of(attrs.evolve(own, claims=claims, title=runtime or own.title)).why_none()

        host = Host(self._bus, self.journal, self.probes, loaded.plugin, explain)
        intake = DeviceChecker(host, self._bus, self.journal, self.probes, loaded)
        return host, intake, accounts_of(loaded.plugin)

    def _run_hooks(self, loaded: Loaded) -> None:
        host, intake, accounts = self.open_host(loaded)
        try:
            accounts.check_system()
            answer = loaded.hooks.sysdetect_detect(host=host)
            if not isinstance(answer, Iterable) or isinstance(answer, str | Mapping):
                reason = f"sysdetect_detect returned {type(answer).__name__}, not devices"
                raise Unavailable(Status.FAILED, reason)
            self._result = Result(intake.accept(answer))
        except BaseException as error:
            self._result = Result(failure=as_unavailable(error))
        if self.journal.is_closed:
            return
        self._result = Result(*accounts.settle(self._result.devices, self._result.failure))
        try:
            told = loaded.hooks.sysdetect_diagnose(host=host, devices=self._result.devices)
            findings = check_value(tuple(intake.until_the_deadline(told or ())), tuple[Finding, ...])
            self._result = self._result._replace(findings=(*self._result.findings, *findings))
        except BaseException as error:
            with contextlib.suppress(Unavailable):
                host.report(f"its findings are missing: {as_unavailable(error)}")

"""One plugin's run, from loading it to its handle."""

import contextlib
from collections.abc import Callable, Iterable, Mapping

import attrs

from ..base.forks import HOOK_SECONDS, ForkDelay
from ..base.trace import trace_for
from ..host.bus import Bus
from ..host.host import Host
from ..host.journal import Journal
from ..model.device_type import Declaration, DeviceType, declare
from ..model.devices import Device
from ..model.plugin import Plugin
from ..model.status import Advice, Finding, Shortage, Status, Unavailable
from ..probes.failures import CHECK_LOG, ProbeError
from ..probes.probes import Probes, Settings
from .checker import DeviceChecker
from .loading import Loaded, as_unavailable, check_value
from .outcome import Outcome, Withheld, settle

_NOT_LOADED = Plugin(record=Device)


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
        loaded = loaded._replace(plugin=attrs.evolve(loaded.plugin, title=loaded.plugin.title or self.name))
        host = self.open_host(loaded.plugin)
        checker = DeviceChecker(host, self._bus, self.journal, self.probes, loaded)
        try:
            self._outcome = Outcome(checker.accept(ask_detector(loaded, host)))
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
    answer = loaded.hooks.sysdetect_detect(host=host)
    if not isinstance(answer, Iterable) or isinstance(answer, str | Mapping):
        raise Unavailable(Status.FAILED, f"sysdetect_detect returned {type(answer).__name__}, not devices")
    return answer

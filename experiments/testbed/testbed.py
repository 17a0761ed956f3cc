"""A whole trial: any workload, over any protocol, under any conditions."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any, Protocol

from experiments.testbed import background
from experiments.testbed.bench import Bench, Entrant
from experiments.testbed.events import Script
from experiments.testbed.flows import Flows
from experiments.testbed.outcome import M, Outcome
from experiments.testbed.site import Comeback, Site
from experiments.testbed.tally import Tally
from experiments.testbed.warm_up import WarmUp, warm_up
from experiments.workloads import Client, Measurement, Service, Unsupported, Workload
from experiments.workloads.reconnect import Reconnecting, Redialling, Resumable, can_resume
from experiments.workloads.workload import Origin
from protocols.defences import COUNTER
from protocols.runtime import SECOND
from sim import Host, Network, Stalled
from sim.clock import rare_collections

EARLIER_FAILED = "the earlier connection failed"
_LONG = 3600 * SECOND  # longer than any protocol keeps anything


class Observer(Protocol):
    def attach(self, network: Network) -> None:
        """The measurement starts now."""


class _NoState(Exception):
    """There is nothing to resume."""


class Testbed(Bench):
    """`run` does a trial. An experiment that measures something else uses the bench's parts."""

    __test__ = False
    stalled: Stalled | None = None
    warm_up: WarmUp | None = None
    _measured = Measurement()
    _flows: Flows | None = None
    _script: Script | None = None

    @rare_collections()
    def run(
        self, protocol: Entrant, workload: Workload[Any, M], *observers: Observer
    ) -> Outcome[M]:
        """Serve, bring the client to the workload's state, start the others, and measure."""
        self.contender = used = self.adapter(protocol)
        self._moves = any(event.new_address for event in self.conditions.events)
        if workload.state == "resumed" or self._moves:
            used.options = used.options.at(resume=True)
        self.sites = [Site(used, self.server)]
        measured = tally = None
        try:
            with self.setting_up():
                service = workload.service(self.server, self.seeds, used.offers)
                self._serve_everywhere(service)
                process = workload.run(self._client_for(workload, service), service)
            self._start_others(workload)
            tally = self._begin(observers)
            self._measured = measured = self.complete(process)
        except (Unsupported, _NoState) as why:
            self.network.settle()
            self.reset_counters()
            status = "failed" if isinstance(why, _NoState) else "unsupported"
            self._measured = Measurement(status=status, reason=str(why), close=self._measured.close)
        except Stalled as why:
            self.stalled = why
            self._measured = Measurement(status="failed", reason=str(why))
        name = protocol if isinstance(protocol, str) else used.title
        return self._outcome(name, workload, measured, tally or Tally(self.network, []))

    def finish(self) -> None:
        """After `run`: close the connection, and wait until every lifetime has passed."""
        self.client.run(self._measured.close)
        self.wait(_LONG)

    @property
    def _far_hosts(self) -> list[Host]:
        return [host for site in self.sites for host in (site.server, site.resolver) if host]

    def _serve_everywhere(self, service: Service) -> None:
        used = self.contender
        used.require(service.needs)
        self._comeback: Comeback | None = None
        if self._moves and can_resume(service, used.offers):
            self._comeback = partial(Reconnecting, self.client)
            service = Resumable.of(service)
        elif self._moves and service.needs.unordered:
            self._comeback = Redialling
        self.serve(used, service)
        for number in range(2, service.servers + 1):
            server = self.network.add_server(f"origin {number}", self.conditions.server.capacity)
            self.sites.append(Site(type(used)(used.options, self.seeds), server))
            self.sites[-1].contender.serve(server, self.service)

    def _client_for(self, workload: Workload[Any, Any], service: Service) -> Client:
        if workload.state == "cold":
            for number, site in enumerate(self.sites, 1):
                name = "resolver" if number == 1 else f"resolver {number}"
                site.publish(self.network.add_server(name), self.client)
            self.network.run_until_quiet()
        elif workload.state == "resumed":
            earlier = self._prepared_client()
            self.network.settle()
            self._measured = ending = self.complete(workload.run_earlier(earlier, service, _LONG))
            if ending.status != "ok":
                why = ending.reason if ending.status == "failed" else ending.status
                raise _NoState(f"{EARLIER_FAILED}: {why}")
            self.client.run(ending.close)
            self.network.run_until_quiet()
        return self._prepared_client()

    def _prepared_client(self) -> Client:
        origins = [site.keep_in_reach(self._origin(site), self._comeback) for site in self.sites]
        return Client(self.client, self.network, origins)

    def _origin(self, site: Site) -> Origin:
        return site.prepare(self.client)

    def _start_others(self, workload: Workload[Any, Any]) -> None:
        if self.conditions.others:
            self._flows = background.launch(self, workload.timeout)
            self.warm_up = warm_up(self, workload.start)
        else:
            self.wait(workload.start or 0)

    def _begin(self, observers: Iterable[Observer]) -> Tally:
        self.reset_counters()
        for site in self.sites:
            site.contender.fallback = None
        if self._flows:
            self._flows.start_measuring()
        if self.conditions.events:
            self._script = Script(self.network, self.conditions.events, self._move)
        for observer in observers:  # last, so that a log takes no event for the workload's doing
            observer.attach(self.network)
        return Tally(self.network, [self.client, *self._far_hosts])

    def _move(self) -> None:
        self.network.move(self.client)
        for site in self.sites:
            self.client.run(partial(site.follow, self.client))

    def _outcome(
        self, protocol: str, workload: Workload[Any, M], measurement: M | None, tally: Tally
    ) -> Outcome[M]:
        used = self.contender
        weakest = next((site.contender for site in self.sites if site.contender.fallback), used)
        ending = self._measured
        client = self.client
        servers = [site.server for site in self.sites]
        more = workload.case()
        if self._flows and self.conditions.flows and measurement:
            more |= self._flows.results(measurement.as_flow())
        if self._script:
            more["events_missed"] = len(self.conditions.events) - self._script.played
        return Outcome(
            protocol=protocol,
            trial=self.seeds.trial,
            suite=weakest.suite,
            authenticated=used.authenticated,
            post_quantum=used.post_quantum,
            post_quantum_auth=used.post_quantum_auth,
            chain=used.chain,
            chain_bytes=used.chain_bytes,
            cc=used.cc,
            initial_window=used.policy.initial_window,
            status=ending.status,
            reason=ending.reason and ending.reason + _defences_used(servers),
            fallback=weakest.fallback,
            fallback_reason=weakest.fallback_reason,
            first_send_s=ending.first_send_s,
            first_byte_s=ending.first_byte_s,
            complete_s=ending.complete_s,
            packets_up=client.packets,
            packets_down=sum(host.packets for host in self._far_hosts),
            bytes_up=client.bytes,
            bytes_down=sum(host.bytes for host in self._far_hosts),
            client_cpu_s=client.cpu.time_by_operation.total() / SECOND,
            server_cpu_s=sum(host.cpu.time_by_operation.total() for host in servers) / SECOND,
            server_peak_bytes=sum(host.memory.peak for host in servers),
            **tally.counts,
            queue_delay_s=tally.queue_delay_s,
            stall_s=ending.stall_s,
            client_cpu_by_operation=_seconds_by_operation([client]),
            server_cpu_by_operation=_seconds_by_operation(servers),
            more=more,
            measurement=measurement,
        )


def _defences_used(servers: Iterable[Host]) -> str:
    """A client that fails is seldom told why. With others about, these may have met them alone."""
    used = {name.removeprefix(COUNTER) for s in servers for name in s.counters if COUNTER in name}
    return f" (the server's defences acted: {', '.join(sorted(used))})" if used else ""


def _seconds_by_operation(hosts: Iterable[Host]) -> dict[str, float]:
    times = Counter[str]()
    for host in hosts:
        times.update(host.cpu.time_by_operation)
    return {name: time / SECOND for name, time in sorted(times.items())}

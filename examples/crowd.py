"""An experiment: how long a crowd of clients waits for one server.

It is its parameters, their values under `--quick`, a list of points, a function from a point to
rows, a summary and figures. A parameter whose text has the form `module:object` is taken for a
plug-in.
"""

from functools import partial

from matplotlib.figure import Figure

from experiments import kit


class Crowd(kit.Parameters):
    protocol: str = "tls13"
    most: int = 64


def points(crowd):
    return [{"clients": 2**n} for n in range(crowd.most.bit_length())]


def measure(crowd, point, seeds):
    network = kit.network(seeds, rtt="20ms", rate="10Mbit")
    protocol, service = kit.protocol(crowd.protocol, seeds), kit.Service(b"?", bytes(10_000))
    protocol.serve(server := network.add_server(), service)
    visits = []
    for host in [network.add_client() for _ in range(point["clients"])]:
        protocol.prepare(host, server.address)
        connect = partial(protocol.connect, host, server.address)
        visits.append(network.clock.process(kit.visit(host, connect, service, 60 * kit.SECOND)))
    network.clock.run(network.clock.all_of(visits))
    return [{"complete_s": visit.value[0].complete_s} for visit in visits]


def summary(table):
    return table.groupby("clients", as_index=False)["complete_s"].max()


def figure(table):
    axes = Figure().subplots()
    summary(table).plot(x="clients", marker="o", ylabel="The last response ends (s)", ax=axes)
    return axes.figure


EXPERIMENT = kit.Experiment(Crowd, {"most": 4}, points, measure, summary, {"crowd": figure})
